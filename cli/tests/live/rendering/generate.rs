//! Makes up charts, values, overlays and helmfiles.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::project::Project;

const POD: &str = r#"apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-NAME
  NAMESPACE
  annotations: {seen: {{ toJson .Values.image | quote }}, HOOK}
spec:
  containers:
  - name: main
    image: "{{ (.Values.global).registry | default "r.test" }}/NAME:TAG"
  {{- range .Values.extras }}
  - {name: {{ . }}, image: "r.test/{{ . }}:v1"}
  {{- end }}
"#;

const TAGS: [&str; 4] = [
    "{{ (.Values.image).tag | default .Chart.AppVersion }}",
    "{{ (.Values.image).tag }}-{{ kindOf (.Values.image).tag }}",
    "{{ .Release.Namespace }}",
    "{{ if (.Values.image).debug }}debug{{ else }}v1{{ end }}",
];

/// Only a cluster makes `helm` answer these as we do.
const TAGS_FROM_THE_CLUSTER: [&str; 2] = [
    "{{ .Capabilities.KubeVersion.Version }}",
    r#"{{ .Capabilities.APIVersions.Has "batch/v1/Job" }}"#,
];

pub(super) struct Generator<'a> {
    pub rng: Rng,
    pub project: &'a Project,
    pub asks_the_cluster: bool,
}

impl Generator<'_> {
    fn one<T: Clone>(&mut self, choices: &[T]) -> T {
        self.rng.choice(choices).unwrap().clone()
    }

    /// A mapping with about half of these entries.
    fn some(&mut self, entries: Value) -> Value {
        let Value::Object(mut entries) = entries else {
            return entries;
        };
        entries.retain(|_, _| self.rng.bool());
        entries.into()
    }

    /// A chart with a subchart, a hook and a test.
    pub(super) fn chart(&mut self, folder: &str) {
        let dependencies = "dependencies: [{name: db, version: 1.0.0, condition: db.enabled}]";
        for (folder, name, more) in [
            (folder.into(), "web", dependencies),
            (format!("{folder}/charts/db"), "db", ""),
        ] {
            let about =
                format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\nappVersion: v0\n{more}");
            self.project.write(&format!("{folder}/Chart.yaml"), about);
            self.project.write(
                &format!("{folder}/values.yaml"),
                "image: {tag: own, debug: false}",
            );
            self.template(&folder, name, "");
        }
        self.template(folder, "hook", "helm.sh/hook: pre-install");
        self.template(folder, "test", "helm.sh/hook: test");
    }

    fn template(&mut self, folder: &str, name: &str, hook: &str) {
        let tag = if self.asks_the_cluster && self.rng.bool() {
            self.one(&TAGS_FROM_THE_CLUSTER)
        } else {
            self.one(&TAGS)
        };
        let namespace = self.one(&[
            "",
            "namespace: {{ .Release.Namespace }}",
            "namespace: fixed",
        ]);
        let pod = POD
            .replace("NAMESPACE", namespace)
            .replace("NAME", name)
            .replace("HOOK", hook)
            .replace("TAG", tag);
        self.project
            .write(&format!("{folder}/templates/{name}.yaml"), pod);
    }

    fn image(&mut self) -> Value {
        let tag = self.one(&[
            json!("v2"),
            json!("v3"),
            json!("1.10"),
            json!(7),
            json!(""),
            Value::Null,
        ]);
        let debug = self.rng.bool();
        self.some(json!({"tag": tag, "debug": debug}))
    }

    fn values(&mut self) -> Value {
        let db = json!({"enabled": self.rng.u8(..4) > 0, "image": self.image()});
        let values = json!({
            "image": self.image(),
            "db": self.some(db),
            "global": {"registry": self.one(&["a.test", "b.test"])},
            "extras": self.one(&[json!([]), json!(["log"]), json!(["proxy", "cache"])]),
        });
        self.some(values)
    }

    /// Writes a file of values, and gives its name.
    pub(super) fn file(&mut self, folder: &str) -> String {
        let name = format!("values-{}.yaml", self.rng.u32(..));
        let values = self.values();
        self.project
            .write(&format!("{folder}/{name}"), values.to_string());
        name
    }

    /// `top`, on a base that installs a chart.
    pub(super) fn overlays(&mut self) {
        self.chart("base/charts/web");
        let chart = json!({
            "releaseName": "shop",
            "namespace": "of-chart",
            "valuesFile": self.file("base"),
            "valuesInline": self.values(),
            "valuesMerge": self.one(&["merge", "override", "replace"]),
            "additionalValuesFiles": [self.file("base")],
            "skipHooks": self.rng.bool(),
            "skipTests": self.rng.bool(),
        });
        let mut chart = self.some(chart);
        chart["name"] = "web".into();
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "plain"},
            "spec": {"containers": [{"name": "main", "image": "r.test/web:v1"}]},
        });
        self.project.write("base/pod.yaml", pod.to_string());
        let mut base = self.changes("base");
        base["resources"] = json!(["pod.yaml"]);
        base["helmCharts"] = json!([chart]);
        self.project
            .write("base/kustomization.yaml", base.to_string());
        let mut top = self.changes("top");
        top[self.one(&["resources", "Resources", "bases"])] = json!(["../base"]);
        self.project
            .write("top/kustomization.yaml", top.to_string());
    }

    fn changes(&mut self, name: &str) -> Value {
        let mut image = self.some(json!({"newName": "r.test/copy", "newTag": name}));
        image["name"] = self.one(&["r.test/web", "r.test/db", "r.test/copy"]).into();
        let patch = json!([{"op": "add", "path": "/spec/initContainers", "value": [{"name": name, "image": "r.test/db:v9"}]}]);
        let changes = json!({
            "namespace": name,
            "namePrefix": format!("{name}-"),
            self.one(&["images", "imageTags"]): [image],
            "labels": [{"pairs": {name: "yes"}}],
            "patches": [{"target": {"kind": "Pod", "name": ".*web"}, "patch": patch.to_string()}],
        });
        self.some(changes)
    }

    /// `helmfile.yaml.gotmpl`, with the environment `prod`.
    pub(super) fn helmfile(&mut self) {
        self.chart("web");
        self.project.write(
            "prod.yaml",
            json!({"tag": self.one(&["v5", "v6"]), "second": {"enabled": self.rng.bool()}})
                .to_string(),
        );
        self.project.write(
            "image.yaml.gotmpl",
            "image: {tag: {{ .Values.tag }}-{{ .Release.Name }} }",
        );
        let mut releases = Vec::new();
        for name in ["a", "b"] {
            let mut layers = [
                json!(self.file(".")),
                self.values(),
                json!("image.yaml.gotmpl"),
                json!("absent.yaml"),
            ];
            self.rng.shuffle(&mut layers);
            let set = [
                json!({"name": "image.tag", "value": self.one(&["v8", "12", "null"])}),
                json!({"name": "extras", "values": ["one", "two"]}),
            ];
            let mut release = json!({
                "namespace": "shop",
                "values": layers[..self.rng.usize(1..=4)],
                "set": [self.one(&set)],
                "setString": [{"name": "db.image.tag", "value": "34"}],
                "condition": if name == "a" { "" } else { "second.enabled" },
            });
            release = self.some(release);
            self.add_to_release(&mut release, name);
            release["name"] = name.into();
            release["chart"] = "./web".into();
            release["missingFileHandler"] = "Debug".into();
            releases.push(release);
        }
        let releases = serde_json::to_string_pretty(&json!({"releases": releases})).unwrap();
        self.project.write(
            "helmfile.yaml.gotmpl",
            format!("environments: {{prod: {{values: [prod.yaml]}} }}\n---\n{releases}\n"),
        );
    }

    /// What helmfile itself does to a chart. Two patches set one key, so that their order shows.
    fn add_to_release(&mut self, release: &mut Value, name: &str) {
        let own = format!("{name}-marker");
        let marker = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "{{ .Release.Name }}-marker"}});
        self.project
            .write("web/templates/marker.yaml", marker.to_string());
        let transformer = json!({
            "apiVersion": "builtin",
            "kind": "ImageTagTransformer",
            "metadata": {"name": "tag"},
            "imageTag": {"name": "r.test/web", "newTag": "v9"},
        });
        self.project
            .write("transformer.yaml", transformer.to_string());
        self.project.write(
            "extra/Chart.yaml",
            "{apiVersion: v2, name: extra, version: 1.0.0}",
        );
        self.project.write(
            "extra/templates/all.yaml",
            "apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Chart.Name }}
",
        );

        let addition = self.one(&[
            json!({}),
            json!({"transformers": ["transformer.yaml"]}),
            json!({"dependencies": [{"chart": "./extra", "version": "1.0.0", "alias": "more"}]}),
            json!({
                "strategicMergePatches": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": own}, "data": {"by": "merge"}}],
                "jsonPatches": [{
                    "target": {"version": "v1", "kind": "ConfigMap", "name": own},
                    "patch": [{"op": "add", "path": "/data", "value": {"by": "json"}}],
                }],
            }),
        ]);
        for (field, value) in addition.as_object().unwrap() {
            release[field] = value.clone();
        }
    }
}
