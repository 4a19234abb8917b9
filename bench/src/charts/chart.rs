//! Makes charts with the sizes and habits of widely used ones.
//!
//! 22 public charts have 68 files and 1.1 MB on average, and print 58 KB beside their CRDs. One in
//! five prints about a megabyte of CRDs, and as many have a `crds` folder. Half ask which APIs the
//! cluster has, and one in ten whether it is an upgrade.

use std::fmt::Write;

use crate::site::HOST;

const OBJECTS: usize = 56;

/// How a release comes to have its images' tags, and so where their pins go.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// The release's values set a tag for each.
    OwnTags,
    /// They share the chart's tag, which is a label too. Each has a value for its digest.
    DigestValues,
    /// They have the chart's tag, and no value takes a digest.
    ChartsTag,
}

#[derive(Clone, Copy)]
pub struct Chart(pub usize);

impl Chart {
    pub fn name(self) -> String {
        format!("app-{}", self.0)
    }

    pub fn shape(self) -> Shape {
        [Shape::OwnTags, Shape::DigestValues, Shape::ChartsTag][self.0 % 3]
    }

    /// The repository of each of its images, below the registry.
    pub fn repositories(self) -> Vec<String> {
        let count = [1, 1, 2, 3, 4, 8, 1][self.0 % 7];
        let repository = |part| format!("team-{}/{}-part{part}", self.0 % 50, self.name());
        (0..count).map(repository).collect()
    }

    /// Each file of one version, whose images have the tag `vVERSION`.
    pub fn files(self, version: usize) -> Vec<(String, String)> {
        let about = format!(
            "apiVersion: v2\nname: {}\nversion: {version}.0.0\nappVersion: v{version}\n",
            self.name()
        );
        let mut files = vec![
            ("Chart.yaml".into(), about),
            ("values.yaml".into(), self.values()),
            (
                "README.md".into(),
                "| A value | What it does | Its default |\n".repeat(8_000),
            ),
            ("templates/_helpers.tpl".into(), HELPERS.into()),
        ];
        let mut add = |name: &str, text: String| files.push((name.into(), text));
        for part in 0..self.repositories().len() {
            add(&format!("templates/part{part}.yaml"), self.deployment(part));
        }
        for number in 0..OBJECTS {
            add(
                &format!("templates/object{number}.yaml"),
                OBJECT.replace("NUMBER", &number.to_string()),
            );
        }
        for number in 0..5 {
            match self.0 % 5 {
                0 => add(
                    &format!("templates/crd{number}.yaml"),
                    self.definition(number, 1_000),
                ),
                1 => add(
                    &format!("crds/crd{number}.yaml"),
                    self.definition(number, 2_000),
                ),
                _ => {}
            }
        }
        if self.0.is_multiple_of(2) {
            add("templates/monitor.yaml", MONITOR.into());
        }
        if self.0 % 4 == 1 {
            add("templates/secret.yaml", SECRET.into());
        }
        if self.0 % 10 == 7 {
            add(
                "templates/NOTES.txt",
                "{{ if .Release.IsUpgrade }}It was upgraded.{{ end }}".into(),
            );
        }
        files
    }

    fn values(self) -> String {
        let mut values = String::new();
        let digest = if self.shape() == Shape::DigestValues {
            ", digest: ''"
        } else {
            ""
        };
        for (part, repository) in self.repositories().iter().enumerate() {
            let image = format!("{{repository: {HOST}/{repository}, tag: ''{digest}}}");
            writeln!(values, "part{part}:\n  replicas: 2\n  image: {image}").unwrap();
        }
        for number in 0..OBJECTS {
            writeln!(
                values,
                "object{number}:\n  enabled: {}\n  settings:",
                number % 4 > 0
            )
            .unwrap();
            for setting in 0..24 {
                writeln!(values, "    # -- What this does, and why one might change it.\n    setting{setting}: the value of setting {setting}").unwrap();
            }
        }
        values
    }

    fn deployment(self, part: usize) -> String {
        let digest = match self.shape() {
            Shape::DigestValues => "{{ with $image.digest }}@{{ . }}{{ end }}",
            _ => "",
        };
        let label = match self.shape() {
            Shape::DigestValues => ", version: {{ $tag | quote }}",
            _ => "",
        };
        DEPLOYMENT
            .replace("PART", &format!("part{part}"))
            .replace("DIGEST", digest)
            .replace("LABEL", label)
    }

    fn definition(self, number: usize, fields: usize) -> String {
        let group = if self.0 == 1 {
            "monitoring.coreos.com".into()
        } else {
            format!("{}.example.com", self.name())
        };
        let kind = if number == 0 {
            "ServiceMonitor".into()
        } else {
            format!("Kind{number}")
        };
        let mut text = format!(
            "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: kinds{number}.{group}}}
spec:
  group: {group}
  names: {{kind: {kind}, plural: kinds{number}}}
  versions:
  - name: v1
    served: true
    schema:
      openAPIV3Schema:
        properties:\n"
        );
        for field in 0..fields {
            let description = "It says what the operator does with this field, at some length.";
            writeln!(text, "          field{field}:\n            description: |-\n              {description}\n              {description}\n            type: string").unwrap();
        }
        text
    }
}

const HELPERS: &str = r#"
{{- define "name" }}{{ printf "%s-%s" .Release.Name .Chart.Name | trunc 50 | trimSuffix "-" }}{{ end }}
{{- define "labels" -}}
app.kubernetes.io/name: {{ include "name" . }}
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}
"#;

const DEPLOYMENT: &str = r#"
{{- $image := .Values.PART.image }}
{{- $tag := $image.tag | default .Chart.AppVersion }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "name" . }}-PART
  labels: {{- include "labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.PART.replicas }}
  selector: {matchLabels: {app: PART}}
  template:
    metadata:
      labels: {app: PARTLABEL}
    spec:
      containers:
      - name: main
        image: {{ $image.repository }}:{{ $tag }}DIGEST
        env:
        {{- range $name, $value := .Values.object1.settings }}
        - name: {{ upper $name }}
          value: {{ quote $value }}
        {{- end }}
"#;

const OBJECT: &str = r#"
{{- if .Values.objectNUMBER.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "name" . }}-NUMBER
  labels: {{- include "labels" . | nindent 4 }}
data: {{- tpl (toYaml .Values.objectNUMBER.settings) . | nindent 2 }}
{{- end }}
"#;

const MONITOR: &str = r#"
{{- if .Capabilities.APIVersions.Has "monitoring.coreos.com/v1/ServiceMonitor" }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: {{ include "name" . }}}
spec: {endpoints: [{port: metrics}]}
{{- end }}
"#;

const SECRET: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: {{ include "name" . }}}
data: {password: {{ randAlphaNum 24 | b64enc }}}
"#;
