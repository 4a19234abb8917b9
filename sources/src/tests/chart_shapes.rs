//! The ways in which public charts put an image together, each as a small chart.

use super::charts::{DIGEST_OR_TAG, TAG};
use super::*;

/// A release of the chart `web`, whose own files are no place, since another release reads them.
struct Shape(Checkout);

impl Shape {
    fn new(defaults: &str, image: &str) -> Option<Self> {
        let mut checkout = Checkout::new("sources: [{chart: web, values: [prod.yaml]}]")?;
        checkout
            .chart("web", image)
            .write("web/values.yaml", defaults);
        checkout
            .write("prod.yaml", "")
            .write("off.yaml", "isOff: true");
        checkout
            .targets
            .push("sources: [{chart: web, values: [off.yaml]}]".into());
        let shape = Self(checkout);
        shape.template("pod", &shape.0.read("web/templates/pod.yaml"));
        Some(shape)
    }

    fn template(&self, name: &str, text: &str) -> &Self {
        let text = format!("{{{{ if not .Values.isOff }}}}\n{text}\n{{{{ end }}}}");
        self.0.write(&format!("web/templates/{name}.yaml"), &text);
        self
    }

    /// Adds a line to the Pod's `metadata`.
    fn metadata(&self, line: &str) -> &Self {
        let new = format!("metadata:\n  {line}");
        self.0.replace("web/templates/pod.yaml", "metadata:", &new);
        self
    }

    fn values(&self, text: &str) -> &Self {
        self.0.write("prod.yaml", text);
        self
    }

    /// The chart's next version, in which each `v1` of its own is `v2`.
    fn raise(&self) {
        for name in ["web/Chart.yaml", "web/values.yaml"] {
            self.0.write(name, &self.0.read(name).replace("v1", "v2"));
        }
    }

    /// Pins the release to these images and values. Then they follow the chart, and stay.
    #[track_caller]
    fn follows(&self, images: &[&str], values: &str) {
        assert_eq!(self.0.sync(), images);
        assert_eq!(self.0.read("prod.yaml"), values);
        self.raise();
        assert_eq!(
            self.0.sync().join(" "),
            images.join(" ").replace("v1", "v2")
        );
        assert_eq!(self.0.read("prod.yaml"), values.replace("v1", "v2"));
        assert!(self.0.pin().edits.is_empty());
    }

    #[track_caller]
    fn has_no_place(&self) {
        let pinned = self.0.pin();
        assert!(pinned.edits.is_empty(), "{}", self.0.read("prod.yaml"));
        assert_reports(
            &pinned.unplaced,
            &[(Code::NoPlaceToPin, "r.example/web:v1")],
        );
    }
}

const PLAIN: &str = "image: {repository: r.example/web, tag: ''}";
const FOLLOWED: &str = "image:\n  tag: v1@<web:v1>\n";
const PINNED: &[&str] = &["web:v1@<web:v1>"];

fn config_map(data: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c}}\ndata:\n  values: {data}")
}

/// As Istio's, whose injector gives `global.tag` to every sidecar.
#[test]
fn a_copy_of_the_values_may_take_the_images_own_tag_but_never_a_global_one() {
    let defaults = "image: web\ntag: ''\nglobal: {hub: r.example, tag: v1}";
    let image = "{{ .Values.global.hub }}/{{ .Values.image }}:{{ .Values.tag | default .Values.global.tag }}";
    let copy = config_map("{{ toPrettyJson .Values | quote }}");
    let Some(shape) = Shape::new(defaults, image) else {
        return;
    };
    shape
        .template("copy", &copy)
        .follows(PINNED, "tag: v1@<web:v1>\n");

    let Some(shape) = Shape::new(defaults, image) else {
        return;
    };
    shape
        .template("copy", &copy)
        .values("global: {tag: v5}\n")
        .0
        .sync();
    shape.0.replace("prod.yaml", "{tag: v5}", "{tag: v6}");
    assert_eq!(shape.0.sync(), ["web:v6@<web:v6>"]);
    assert_eq!(
        shape.0.read("prod.yaml"),
        "global: {tag: v6}\ntag: v6@<web:v6>\n"
    );

    let Some(shape) = Shape::new(defaults, &image.replace(".Values.tag | default ", "")) else {
        return;
    };
    shape.template("copy", &copy).has_no_place();
}

/// As Istio's with a `variant`, which would come after the digest.
#[test]
fn a_tag_with_a_suffix_is_pinned_as_a_whole_image() {
    let image = "{{ if contains `/` .Values.image }}{{ .Values.image }}{{ else }}{{ .Values.hub }}/{{ .Values.image }}:{{ .Values.tag }}.slim{{ end }}";
    let Some(shape) = Shape::new("image: web\nhub: r.example\ntag: v1", image) else {
        return;
    };
    shape.template("copy", &config_map("{{ toYaml .Values | quote }}"));
    shape.follows(
        &["web:v1.slim@<web:v1.slim>"],
        "image: r.example/web:v1.slim@<web:v1.slim>\n",
    );

    shape
        .0
        .replace("web/values.yaml", "r.example", "r.example/moved");
    assert_eq!(shape.0.sync(), ["moved/web:v2.slim@<web:v2.slim>"]);
}

/// As Linkerd's.
#[test]
fn a_version_that_is_copied_annotated_and_hashed_is_pinned() {
    let defaults = "version: v1\nwebImage: r.example/web\nwebImageVersion: ''\nproxy: {image: {name: r.example/proxy, version: ''}}";
    let image = "{{ .Values.webImage }}:{{ .Values.webImageVersion | default .Values.version }}";
    let proxy = "{{ .Values.proxy.image.version | default .Values.version }}";
    let Some(shape) = Shape::new(defaults, image) else {
        return;
    };
    shape
        .metadata("labels: {version: '{{ .Values.version }}'}")
        .metadata(&format!(
            "annotations: {{proxy: '{proxy}', sum: 'a{{{{ toYaml .Values | sha256sum }}}}'}}"
        ))
        .template(
            "proxy",
            &pod(
                "proxy",
                &format!("'{{{{ .Values.proxy.image.name }}}}:{proxy}'"),
            ),
        )
        .template("copy", &config_map("{{ toYaml .Values | quote }}"))
        .template(
            "secret",
            &config_map("{{ toYaml .Values | b64enc }}").replace("ConfigMap", "Secret"),
        );
    shape.follows(
        &["proxy:v1@<proxy:v1>", "web:v1@<web:v1>"],
        "proxy:\n  image:\n    version: v1@<proxy:v1>\nwebImageVersion: v1@<web:v1>\n",
    );
}

/// As kube-prometheus-stack's.
#[test]
fn a_digest_may_also_fill_a_field_beside_its_image_but_none_elsewhere() {
    let defaults = "image: {repository: r.example/web, tag: v1, sha: ''}";
    let resource = "\
apiVersion: monitoring.coreos.com/v1
kind: Alertmanager
metadata: {name: a}
spec:
  image: {{ .Values.image.repository }}:{{ .Values.image.tag }}{{ with .Values.image.sha }}@sha256:{{ . }}{{ end }}
  version: {{ .Values.image.tag }}
  sha: '{{ .Values.image.sha }}'";
    let Some(shape) = Shape::new(defaults, "") else {
        return;
    };
    assert_eq!(shape.template("pod", resource).0.sync(), PINNED);
    assert!(shape.0.read("prod.yaml").starts_with("image:\n  sha: "));
    shape.raise();
    assert_eq!(shape.0.sync(), ["web:v2@<web:v2>"]);

    let Some(shape) = Shape::new(defaults, "") else {
        return;
    };
    shape
        .template("pod", &resource.replace("  sha:", "  sidecar:\n    sha:"))
        .has_no_place();
}

/// As Envoy Gateway's with `global.imageRegistry`.
#[test]
fn a_whole_image_whose_registry_is_swapped_keeps_its_own_in_the_values() {
    let image = "{{ .Values.registry }}/{{ (splitn `/` 2 .Values.images.web.image)._1 }}";
    let Some(shape) = Shape::new("images: {web: {image: 'hub.example/web:v1'}}", image) else {
        return;
    };
    shape.values("registry: r.example\n").follows(
        PINNED,
        "registry: r.example\nimages:\n  web:\n    image: hub.example/web:v1@<web:v1>\n",
    );
}

/// As Envoy Gateway's older ones, which cut the whole image at its second colon.
#[test]
fn a_repository_and_a_tag_that_count_only_together_are_both_written_and_both_follow() {
    let defaults = "global: {image: 'r.example/web:v1'}\napp: {deployment: {image: {repository: '', tag: ''}}}";
    let image = "{{ with .Values.app.deployment.image }}{{ if .repository }}{{ .repository }}:{{ .tag }}{{ else }}{{ $parts := split `:` $.Values.global.image }}{{ $parts._0 }}:{{ $parts._1 }}{{ end }}{{ end }}";
    let Some(shape) = Shape::new(defaults, image) else {
        return;
    };
    let values = "app:\n  deployment:\n    image:\n      repository: r.example/web\n      tag: v1@<web:v1>\n";
    shape.follows(PINNED, values);

    shape
        .0
        .replace("web/values.yaml", "r.example", "r.example/moved");
    assert_eq!(shape.0.sync(), ["moved/web:v2@<web:v2>"]);
}

/// As Cilium's.
#[test]
fn a_digest_behind_a_switch_is_written_with_the_switch() {
    let defaults = "image: {repository: r.example/web, tag: v1, digest: '', useDigest: false}";
    let image = format!(
        "{TAG}{{{{ if .Values.image.useDigest }}}}@{{{{ .Values.image.digest }}}}{{{{ end }}}}"
    );
    let Some(shape) = Shape::new(defaults, &image) else {
        return;
    };
    shape.follows(PINNED, "image:\n  digest: <web:v1>\n  useDigest: true\n");
}

/// As Traefik's.
#[test]
fn a_digest_is_found_where_every_default_is_null() {
    let image = "r.example/web{{ with .Values.image.digest }}@{{ . }}{{ else }}:{{ .Chart.AppVersion }}{{ end }}";
    let Some(shape) = Shape::new(
        "image: {repository: null, digest: null, pullPolicy: Always}",
        image,
    ) else {
        return;
    };
    shape.follows(&["web@<web:v1>"], "image:\n  digest: <web:v1>\n");
}

/// As cert-manager's.
#[test]
fn a_digest_that_only_a_schema_lists_is_found_and_seen_through() {
    let schema = r#"{"properties": {"image": {"additionalProperties": false,
        "properties": {"repository": {}, "tag": {}, "digest": {"type": "string", "minLength": 1}}}}}"#;
    let Some(shape) = Shape::new("image: {repository: r.example/web, tag: v1}", DIGEST_OR_TAG)
    else {
        return;
    };
    shape.0.write("web/values.schema.json", schema);
    shape.follows(&["web@<web:v1>"], "image:\n  digest: <web:v1>\n");
}

/// As Argo CD's.
#[test]
fn a_label_takes_a_pin_only_if_it_stays_valid_nothing_selects_it_and_no_other_place_works() {
    let raw = "labels: {version: '{{ .Values.image.tag | default .Chart.AppVersion }}'}";
    let valid = raw.replace(" }}", " | replace `@` `-` | replace `:` `-` | trunc 63 }}");
    let Some(shape) = Shape::new(PLAIN, TAG) else {
        return;
    };
    shape.metadata(&valid).follows(PINNED, FOLLOWED);

    let Some(shape) = Shape::new(PLAIN, TAG) else {
        return;
    };
    shape.metadata(raw).has_no_place();

    let Some(shape) = Shape::new(PLAIN, TAG) else {
        return;
    };
    let service =
        "apiVersion: v1\nkind: Service\nmetadata: {name: s}\nspec: {selector: {version: v1}}";
    shape
        .metadata(&valid)
        .template("service", service)
        .has_no_place();

    let Some(shape) = Shape::new(PLAIN, DIGEST_OR_TAG) else {
        return;
    };
    shape
        .metadata(&valid)
        .values("image:\n  tag: v3\n")
        .0
        .sync();
    assert_eq!(
        shape.0.read("prod.yaml"),
        "image:\n  tag: v3\n  digest: <web:v3>\n"
    );
}

#[test]
fn a_pin_never_reaches_a_variable_another_image_or_an_objects_name() {
    let tag = "{{ .Values.image.tag | default .Chart.AppVersion }}";
    for template in [
        format!(
            "{}    env: [{{name: AGENT_TAG, value: '{tag}'}}]",
            pod("other", "\"\"")
        ),
        config_map(&format!("'agent: r.example/agent:{tag}'")),
        config_map(&format!("'agentTag: {tag}'")),
        config_map("x").replace(
            "name: c",
            "name: 'c-{{ .Values.image.tag | sha256sum | trunc 8 }}'",
        ),
        format!(
            "{{{{ if .Values.image.tag }}}}\n{}\n{{{{ end }}}}",
            config_map("x")
        ),
    ] {
        let Some(shape) = Shape::new(PLAIN, TAG) else {
            return;
        };
        shape.template("other", &template).has_no_place();
    }
}

#[test]
fn a_chart_that_comes_to_need_the_followed_pin_is_reported() {
    let Some(shape) = Shape::new(PLAIN, TAG) else {
        return;
    };
    shape.0.sync();
    shape.template("demand", "# {{ required `give a tag` .Values.image.tag }}");
    assert_reports(
        &shape.0.render().units()[0].findings(),
        &[(Code::NotRendered, "those tags were not seen")],
    );
}

/// As Qdrant's.
#[test]
fn a_tag_that_must_be_a_version_has_no_place() {
    let Some(shape) = Shape::new(PLAIN, TAG) else {
        return;
    };
    shape.metadata("labels: {new: 'a{{ semverCompare `>=1` (.Values.image.tag | default `1`) }}'}");
    shape.has_no_place();
}

/// As ingress-nginx's.
#[test]
fn the_digest_that_a_chart_ships_does_not_stay_under_the_teams_tag() {
    let defaults = "image: {repository: r.example/web, tag: v1, digest: '<web:v1>'}";
    for image in [
        &format!("{TAG}@{{{{ .Values.image.digest }}}}"),
        DIGEST_OR_TAG,
    ] {
        let Some(shape) = Shape::new(defaults, image) else {
            return;
        };
        let asked_for = |values| {
            let sources = shape.values(values).0.render();
            let unit = &sources.units()[0];
            labelled(
                &unit
                    .meant(&crate::compare::images(unit.inputs())[0])
                    .to_string(),
            )
        };
        assert_eq!(
            asked_for("image:\n  tag: v1\n"),
            "r.example/web:v1@<web:v1>"
        );
        assert_eq!(asked_for("image:\n  tag: v2\n"), "r.example/web:v2");
        assert!(shape.0.sync()[0].ends_with("@<web:v2>"));
        assert_eq!(
            shape.0.read("prod.yaml"),
            "image:\n  tag: v2\n  digest: <web:v2>\n"
        );
        assert!(shape.0.pin().edits.is_empty());
    }
}

/// As cert-manager's solver.
#[test]
fn a_pin_follows_the_chart_in_an_argument_and_in_json_whatever_else_the_new_tag_changes() {
    let deployment = format!(
        "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: {{version: '{{{{ (split `@` (.Values.image.tag | default .Chart.AppVersion))._0 }}}}'}}
spec:
  template:
    spec:
      containers:
      - name: main
        args:
        - --acme-http01-solver-image={TAG}
        {{{{- if hasPrefix `v2` (.Values.image.tag | default .Chart.AppVersion) }}}}
        - --new-in-v2
        {{{{- end }}}}"
    );
    let Some(shape) = Shape::new(PLAIN, "") else {
        return;
    };
    shape.template("pod", &deployment).values("{\"a\": 1}");
    shape.follows(PINNED, r#"{"a": 1, "image": {"tag": "v1@<web:v1>"}}"#);
}

#[test]
fn a_tag_is_pinned_at_its_anchor_and_in_a_block_scalar_and_stays_the_teams() {
    for values in [
        "release: &v v5\nimage:\n  tag: *v\n",
        "image:\n  tag: >-\n    v5\n",
    ] {
        let Some(shape) = Shape::new(PLAIN, TAG) else {
            return;
        };
        shape.values(values).0.sync();
        shape.raise();
        assert_eq!(shape.0.sync(), ["web:v5@<web:v5>"]);
        assert_eq!(
            shape.0.read("prod.yaml"),
            values.replace("v5", "v5@<web:v5>")
        );
        shape.0.replace("prod.yaml", "v5@", "v6@");
        assert_eq!(shape.0.sync(), ["web:v6@<web:v6>"]);
    }
}

#[test]
fn an_alias_is_never_cut_off_from_its_anchor() {
    let Some(shape) = Shape::new(PLAIN, TAG) else {
        return;
    };
    shape.metadata("labels: {version: '{{ .Values.version }}'}");
    shape
        .values("version: &v v1\nimage:\n  tag: *v\n")
        .has_no_place();
}

#[cfg(unix)]
#[test]
fn sixty_components_that_share_a_labelled_tag_take_a_few_renderings() {
    use std::os::unix::fs::PermissionsExt;

    let component =
        |at| format!("  c{at}: {{image: {{repository: r.example/c{at}, digest: ''}}}}\n");
    let defaults = format!("parts:\n{}", (0..60).map(component).collect::<String>());
    let image =
        "'{{ .image.repository }}:{{ $.Values.tag }}{{ with .image.digest }}@{{ . }}{{ end }}'";
    let each = pod("'{{ $name }}'", image).replace(
        "metadata:",
        "metadata:\n  labels: {version: '{{ $.Values.tag }}'}",
    );
    let Some(mut shape) = Shape::new(&defaults, "") else {
        return;
    };
    shape.values("tag: v1\n").template(
        "pod",
        &format!("{{{{ range $name, $_ := .Values.parts }}}}\n---\n{each}{{{{ end }}}}"),
    );

    let (folder, helm) = (
        shape.0.folder.path().to_owned(),
        tool(Set::Current, "helm").unwrap(),
    );
    let script = format!("#!/bin/sh\necho >> {folder:?}/runs\nexec {helm:?} \"$@\"\n");
    fs::write(folder.join("helm"), script).unwrap();
    fs::set_permissions(folder.join("helm"), fs::Permissions::from_mode(0o755)).unwrap();
    shape.0.options.path = Some(folder.clone().into());

    let images = shape.0.sync();
    assert_eq!(images.iter().filter(|it| it.contains(":v1@<c")).count(), 60);
    let runs = fs::read_to_string(folder.join("runs")).unwrap().len();
    assert!(runs <= 7, "{runs} runs of helm");
}
