//! ApplicationSets and ResourceSets.

use serde_json::{Value, json};

use super::charts::{DIGEST_OR_TAG, TAG};
use super::gitops::object;
use super::*;

const HERE: &str = "repoURL: 'https://git.example/acme/deploy.git'";

fn set(spec: &str) -> String {
    object(
        "argoproj.io/v1alpha1",
        "ApplicationSet",
        "set",
        &format!("spec:\n{spec}"),
    )
}

/// What a template gives for each Application of these generators.
fn filled(checkout: &Checkout, is_go: bool, generators: &str, template: &str) -> Vec<String> {
    let template = json!({"metadata": {"name": "app"}, "spec": {"project": template}});
    let spec = format!("  goTemplate: {is_go}\n  generators: {generators}\n  template: {template}");
    checkout.write("set.yaml", &set(&spec));
    let sources = checkout.render();
    let unit = &sources.units()[1];
    assert_reports(&unit.findings(), &[]);
    let project = |object: Object| object.to_json()["spec"]["project"].as_str().unwrap().into();
    inputs::objects(unit.inputs())
        .flatten()
        .map(project)
        .collect()
}

#[test]
fn the_plain_language_trims_keys_and_leaves_unknown_ones() {
    let Some(checkout) = Checkout::new("sources: [set.yaml]") else {
        return;
    };
    let list = "[{list: {elements: [{a: x, values: {b: z}}], elementsYaml: '[{a: w}]'}}]";
    assert_eq!(
        filled(&checkout, false, list, "{{a}} {{ values.b }} {{ .c }}"),
        ["x z {{ .c }}", "w {{ values.b }} {{ .c }}"]
    );
}

#[test]
fn go_templates_have_sprig_and_argos_own_functions_with_either_helm() {
    for helm in [Set::Current, Set::Oldest] {
        let Some(checkout) = Checkout::with_helm(helm, "sources: [set.yaml]") else {
            return;
        };
        let list = "[{list: {elements: [{a: Feature/Long_Branch.name, normalize: {b: [1, 2]}}]}}]";
        let template = r#"{{ normalize .a }} {{ .a | slugify }} {{ slugify 14 .a }} {{ .a | slugify 14 false }} {{ "normalize }}" | upper }} {{ index .normalize.b 1 }} {{ .c }} {{ (fromYaml "k: v").k }}"#;
        assert_eq!(
            filled(&checkout, true, list, template),
            [
                "feature-long-branch.name feature-long-branch-name feature-long feature-long-b NORMALIZE }} 2 <no value> v"
            ]
        );
    }
}

#[test]
fn git_folders_match_one_level_without_hidden_or_excluded_ones() {
    let Some(checkout) = Checkout::new("sources: [set.yaml]") else {
        return;
    };
    for folder in ["apps/A_b/deep", "apps/old", "apps/.hidden", "other"] {
        checkout.write(&format!("{folder}/file"), "");
    }
    let git = format!(
        "[{{git: {{{HERE}, directories: [{{path: apps/old, exclude: true}}, {{path: 'apps/**'}}]}}}}]"
    );
    assert_eq!(
        filled(
            &checkout,
            false,
            &git,
            "{{path}} {{path[0]}} {{path.basenameNormalized}}"
        ),
        ["apps/A_b apps a-b"]
    );
    let git = git.replace(
        "directories",
        "pathParamPrefix: p, values: {v: '{{.p.path.basename}}'}, directories",
    );
    assert_eq!(
        filled(
            &checkout,
            true,
            &git,
            "{{.p.path.path}} {{index .p.path.segments 0}} {{.values.v}}"
        ),
        ["apps/A_b apps A_b"]
    );
}

#[test]
fn git_files_match_at_any_depth_and_hold_an_object_or_a_list() {
    let Some(checkout) = Checkout::new("sources: [set.yaml]") else {
        return;
    };
    checkout.git("init -q");
    checkout
        .write("envs/a/config.json", r#"{"env": {"size": 1.0}}"#)
        .write(
            "envs/b/c/config.json",
            r#"[{"env": {"size": 2}}, {"env": {"size": 3}}]"#,
        )
        .write("envs/ignored/config.json", "{}")
        .write(".gitignore", "ignored");
    let git = format!("[{{git: {{{HERE}, files: [{{path: 'envs/*/config.json'}}]}}}}]");
    assert_eq!(
        filled(
            &checkout,
            false,
            &git,
            "{{path}} {{path.filename}} {{env.size}}"
        ),
        [
            "envs/a config.json 1",
            "envs/b/c config.json 2",
            "envs/b/c config.json 3"
        ]
    );
}

#[test]
fn clusters_come_from_the_target_and_from_secrets_and_an_empty_selector_adds_the_local_one() {
    let Some(checkout) = Checkout::new(
        "sources: [set.yaml], argoClusters: [{name: eu, server: 'https://eu.example', labels: {env: prod}}]",
    ) else {
        return;
    };
    assert_eq!(
        filled(&checkout, false, "[{clusters: {}}]", "{{name}}"),
        ["eu", "in-cluster"]
    );

    let secret = "  labels: {argocd.argoproj.io/secret-type: cluster, env: dev}\nstringData: {name: lab, server: 'https://lab.example'}";
    let spec = "  goTemplate: true
  generators: [{clusters: {selector: {matchExpressions: [{key: env, operator: Exists}]}}}]
  template: {metadata: {name: '{{.name}}-{{.metadata.labels.env}}'}, spec: {}}";
    checkout.write(
        "set.yaml",
        &(set(spec) + &object("v1", "Secret", "lab", secret)),
    );
    assert_eq!(
        names(&checkout.render())[2..],
        ["Application shop/eu-prod", "Application shop/lab-dev"]
    );
}

#[test]
fn a_matrix_templates_its_second_generator_and_a_merge_overrides_its_first() {
    let Some(checkout) = Checkout::new("sources: [set.yaml]") else {
        return;
    };
    checkout
        .write("a/one/file", "")
        .write("b/two/file", "")
        .write("b/three/file", "");
    for (is_go, dot, basename) in [(false, "", "path.basename"), (true, ".", ".path.basename")] {
        let merge = "{merge: {mergeKeys: [top], generators: [
          {list: {elements: [{top: a, size: s}, {top: b, size: s}, {top: c, size: off-duty}]}},
          {list: {elements: [{top: b, size: l}, {top: d, size: l}]}}]},
          selector: {matchExpressions: [{key: size, operator: NotIn, values: [off-duty]}]}}";
        let git = format!("{{git: {{{HERE}, directories: [{{path: '{{{{{dot}top}}}}/*'}}]}}}}");
        let matrix = format!("[{{matrix: {{generators: [{merge}, {git}]}}}}]");
        let template = format!("{{{{{basename}}}}} {{{{{dot}size}}}}");
        assert_eq!(
            filled(&checkout, is_go, &matrix, &template),
            ["one s", "three l", "two l"]
        );
    }
}

#[test]
fn a_generators_template_overrides_the_sets_and_the_patch_comes_last() {
    let Some(checkout) = Checkout::new("sources: [set.yaml]") else {
        return;
    };
    let spec = format!(
        "  goTemplate: true
  generators:
  - list:
      elements: [{{name: a, tag: ''}}, {{name: b, tag: v3}}]
      template: {{metadata: {{}}, spec: {{project: '', source: {{path: web}}}}}}
  template:
    metadata: {{name: '{{{{ .name }}}}'}}
    spec: {{source: {{{HERE}, path: absent, helm: {{valuesObject: {{image: {{tag: v2}}}}}}}}}}
  templatePatch: |
    {{{{ if .tag }}}}
    spec: {{source: {{helm: {{valuesObject: {{image: {{tag: {{{{ .tag }}}} }} }} }} }} }}
    {{{{ end }}}}"
    );
    checkout.chart("web", TAG).write("set.yaml", &set(&spec));
    assert_eq!(checkout.images(), ["web:v2", "web:v3"]);
}

#[test]
fn what_a_set_cannot_know_here_is_a_finding_and_its_other_generators_go_on() {
    let Some(mut checkout) = Checkout::new("sources: [set.yaml]") else {
        return;
    };
    let spec = format!(
        "  generators:
  - pullRequest: {{}}
  - clusters: {{selector: {{matchLabels: {{env: prod}}}}}}
  - git: {{{HERE}, revision: v1.0.0, files: [{{path: a}}]}}
  - list: {{elements: [{{name: a, metadata.annotations.folder: web}}], shuffle: true}}
  template:
    metadata: {{name: '{{{{name}}}}'}}
    spec: {{source: {{{HERE}, path: '{{{{metadata.annotations.folder}}}}'}}}}"
    );
    checkout.chart("web", TAG).write("set.yaml", &set(&spec));
    let others = [
        (
            Code::ApplicationSet,
            "set.yaml:5:9: ApplicationSet shop/set: what its `pullRequest` generator",
        ),
        (Code::NotRendered, "the revision \"v1.0.0\""),
        (Code::NotRendered, "`generators.list.shuffle`"),
    ];
    assert_reports(
        &checkout.findings(),
        &[
            &others[..],
            &[(Code::ApplicationSet, "the sources have no cluster")],
        ]
        .concat(),
    );
    assert_eq!(images(checkout.render().units()), ["web:v1"]);

    checkout.targets[0] += ", argoClusters: [{name: eu, labels: {env: prod}}]";
    let lacking = (
        Code::ApplicationSet,
        "a cluster has no `metadata.annotations.folder`",
    );
    assert_reports(&checkout.findings(), &[&others[..], &[lacking]].concat());
}

#[test]
fn a_template_that_fails_is_an_error_that_quotes_go() {
    let Some(checkout) = Checkout::new("sources: [set.yaml]") else {
        return;
    };
    let spec = "  goTemplate: true\n  generators: [{list: {elements: [{a: b}]}}]\n  template: {metadata: {name: '{{ env \"HOME\" }}'}}";
    checkout.write("set.yaml", &set(spec));
    assert_reports(
        &checkout.findings(),
        &[(Code::RenderFailed, "function \"env\" not defined")],
    );
}

#[test]
fn each_application_is_pinned_where_its_own_tag_is_written() {
    let Some(checkout) = Checkout::new("sources: [set.yaml]") else {
        return;
    };
    let spec = format!(
        "  generators:
  - list:
      elements:
      - {{name: a, tag: v2}}
      - {{name: b, tag: v3}}
  - git: {{{HERE}, files: [{{path: 'envs/*.yaml'}}]}}
  template:
    metadata: {{name: '{{{{name}}}}'}}
    spec: {{source: {{{HERE}, path: web, helm: {{parameters: [{{name: image.tag, value: '{{{{tag}}}}'}}]}}}}}}"
    );
    checkout
        .chart("web", TAG)
        .write("set.yaml", &set(&spec))
        .write("envs/c.yaml", "name: c\ntag: v2\n")
        .write("envs/d.yaml", "name: d\ntag: v4\n");
    assert_eq!(
        checkout.sync(),
        [
            "web:v2@<web:v2>",
            "web:v2@<web:v2>",
            "web:v3@<web:v3>",
            "web:v4@<web:v4>"
        ]
    );
    assert!(
        checkout
            .read("set.yaml")
            .contains("{name: b, tag: v3@<web:v3>}")
    );
    assert_eq!(checkout.read("envs/d.yaml"), "name: d\ntag: v4@<web:v4>\n");

    checkout.replace("envs/c.yaml", "v2@", "v5@");
    assert_eq!(
        checkout.sync(),
        [
            "web:v2@<web:v2>",
            "web:v3@<web:v3>",
            "web:v4@<web:v4>",
            "web:v5@<web:v5>"
        ]
    );
}

#[test]
fn a_pin_that_has_no_file_yet_gets_one_that_belongs_to_its_application_alone() {
    let Some(mut checkout) = Checkout::new("sources: [set.yaml]") else {
        return;
    };
    checkout
        .chart("web", TAG)
        .chart("api", DIGEST_OR_TAG)
        .write("common.yaml", "a: b\n");
    let server = checkout.publish("web");
    let spec = format!(
        "  generators: [{{list: {{elements: [{{name: a, api: v7}}, {{name: b, api: v8}}]}}}}]
  template:
    metadata: {{name: '{{{{name}}}}'}}
    spec:
      sources:
      - {{{HERE}, ref: values}}
      - repoURL: '{}/charts'
        chart: web
        targetRevision: 1.0.0
        helm: {{ignoreMissingValueFiles: true, valueFiles: [$values/common.yaml, '$values/{{{{name}}}}/values.yaml']}}
      - {{{HERE}, path: api, helm: {{parameters: [{{name: image.tag, value: '{{{{api}}}}'}}]}}}}",
        server.host()
    );
    checkout.write("set.yaml", &set(&spec));
    let pinned = [
        "api@<api:v7>",
        "api@<api:v8>",
        "web:v1@<web:v1>",
        "web:v1@<web:v1>",
    ];
    assert_eq!(checkout.sync(), pinned);
    assert_eq!(checkout.read("set.yaml"), set(&spec));
    assert_eq!(checkout.read("common.yaml"), "a: b\n");
    assert!(checkout.read("b/values.yaml").contains("v1@<web:v1>"));
    assert!(
        checkout
            .read("api/.argocd-source-b.yaml")
            .contains("<api:v8>")
    );
    assert_eq!(checkout.images(), pinned);
    assert!(checkout.pin().edits.is_empty());

    checkout.replace("set.yaml", "api: v8", "api: v9");
    assert_eq!(checkout.sync()[..2], ["api@<api:v7>", "api@<api:v9>"]);
}

#[test]
fn a_template_takes_a_pin_only_while_all_its_applications_have_the_same_images() {
    let Some(mut checkout) = Checkout::new("sources: [set.yaml]") else {
        return;
    };
    checkout.chart("web", TAG);
    let server = checkout.publish("web");
    let spec = format!(
        "  generators: [{{list: {{elements: [{{name: a, image: web}}, {{name: b, image: web}}]}}}}]
  template:
    metadata: {{name: '{{{{name}}}}'}}
    spec:
      source:
        repoURL: '{}/charts'
        chart: web
        targetRevision: 1.0.0
        helm:
          valuesObject:
            image:
              repository: 'r.example/{{{{image}}}}'",
        server.host()
    );
    checkout.write("set.yaml", &set(&spec));
    assert_eq!(checkout.sync(), ["web:v1@<web:v1>", "web:v1@<web:v1>"]);

    checkout.write(
        "set.yaml",
        &set(&spec.replacen("image: web", "image: api", 1)),
    );
    let pinned = checkout.pin();
    assert!(pinned.edits.is_empty());
    assert_reports(
        &pinned.unplaced,
        &[(Code::NoPlaceToPin, "a file of values for each Application"); 2],
    );
}

fn resource_set(spec: &str) -> String {
    object(
        "fluxcd.controlplane.io/v1",
        "ResourceSet",
        "apps",
        &format!("spec:\n{spec}"),
    )
}

#[test]
fn a_resource_set_makes_objects_from_its_inputs_and_those_take_the_pins() {
    let Some(checkout) = Checkout::new("sources: [set.yaml]") else {
        return;
    };
    let spec = r#"  inputs:
  - {team: Team A, tag: v2, job: 'r.example/job:v1', count: 2}
  - {team: b, tag: v3, job: 'r.example/job:v4', count: 3}
  resources:
  - apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: << inputs.team | slugify >>, namespace: << inputs.provider.namespace >>}
    spec:
      chart: {spec: {chart: web, sourceRef: {kind: GitRepository, name: flux-system}}}
      values: {count: << inputs.count | int >>, text: '{{ kept }}', image: {tag: << inputs.tag | quote >>}}
  resourcesTemplate: |
    << if eq inputs.team "b" >>
    {apiVersion: v1, kind: Pod, metadata: {name: job}, spec: {containers: [{name: a, image: "<< inputs.job >>"}]}}
    << end >>"#;
    checkout
        .chart("web", TAG)
        .write("set.yaml", &resource_set(spec));
    let sources = checkout.render();
    assert_eq!(
        names(&sources)[1..],
        [
            "ResourceSet shop/apps",
            "HelmRelease shop/team-a",
            "HelmRelease shop/b"
        ]
    );
    let first: Value = sources.units()[1].rendered.resources()[0].json["spec"]["values"].clone();
    assert_eq!(
        first,
        json!({"count": 2, "text": "{{ kept }}", "image": {"tag": "v2"}})
    );
    assert_eq!(
        checkout.sync(),
        ["job:v4@<job:v4>", "web:v2@<web:v2>", "web:v3@<web:v3>"]
    );
    assert!(
        checkout
            .read("set.yaml")
            .contains("tag: v3@<web:v3>, job: 'r.example/job:v4@<job:v4>'")
    );

    checkout.write(
        "set.yaml",
        &resource_set(&format!("  inputsFrom: [{{name: pulls}}]\n{spec}")),
    );
    assert_reports(
        &checkout.findings(),
        &[(Code::NotRendered, "its providers")],
    );
    assert_eq!(images(checkout.render().units()).len(), 3);
}

#[test]
fn a_default_file_of_values_takes_no_pin_although_only_one_cluster_is_known() {
    let Some(checkout) = Checkout::new("sources: [set.yaml]") else {
        return;
    };
    let spec = format!(
        "  generators: [{{clusters: {{}}}}]
  template:
    metadata: {{name: web}}
    spec:
      source:
        {HERE}
        path: web
        helm: {{ignoreMissingValueFiles: true, valueFiles: [/weak.yaml, /default.yaml, '/{{{{name}}}}.yaml']}}"
    );
    checkout
        .chart("web", TAG)
        .write("default.yaml", "a: b\n")
        .write("set.yaml", &set(&spec));
    assert_eq!(checkout.sync(), ["web:v1@<web:v1>"]);
    assert_eq!(checkout.read("default.yaml"), "a: b\n");

    checkout.write("in-cluster.yaml", "");
    assert_eq!(checkout.sync(), ["web:v1@<web:v1>"]);
    assert!(checkout.read("in-cluster.yaml").contains("<web:v1>"));
    assert!(!checkout.path("weak.yaml").exists());
}

#[test]
fn all_that_a_cluster_lacks_is_named_at_once_in_both_languages() {
    let spec = "sources: [set.yaml], argoClusters: [{name: eu, labels: {env: prod}}]";
    let Some(checkout) = Checkout::new(spec) else {
        return;
    };
    for (is_go, dot) in [(false, ""), (true, ".")] {
        let keys = ["labels.env", "labels.region", "annotations.folder"];
        let path = keys
            .map(|key| format!("{{{{{dot}metadata.{key}}}}}"))
            .join("/");
        let template =
            format!("{{metadata: {{name: a}}, spec: {{source: {{{HERE}, path: '{path}'}}}}}}");
        let spec = format!(
            "  goTemplate: {is_go}\n  generators: [clusters: {{}}]\n  template: {template}"
        );
        let both = "a cluster has no `metadata.annotations.folder` or `metadata.labels.region`";
        assert_reports(
            &checkout.write("set.yaml", &set(&spec)).findings(),
            &[(Code::ApplicationSet, both)],
        );
    }
}

#[test]
fn a_set_without_a_namespace_is_the_one_that_its_root_deploys_to_argo_cds_own() {
    let Some(checkout) = Checkout::new("sources: [bootstrap]") else {
        return;
    };
    let spec = format!(
        "  generators: [list: {{elements: [name: web]}}]
  template: {{metadata: {{name: web}}, spec: {{source: {{{HERE}, path: web}}}}}}"
    );
    let root = super::gitops::application("root", "    path: bootstrap/sets");
    checkout
        .chart("web", TAG)
        .write("bootstrap/root.yaml", &root.replace("store", "argocd"))
        .write(
            "bootstrap/sets/set.yaml",
            &set(&spec).replace("  namespace: shop\n", ""),
        );

    let sources = checkout.render();
    assert!(names(&sources).contains(&"Application argocd/web"));
    assert_eq!(images(sources.units()), ["web:v1"]);
}

#[test]
fn a_generators_values_take_the_place_of_the_sets() {
    let Some(checkout) = Checkout::new("sources: [set.yaml]") else {
        return;
    };
    let spec = format!(
        "  generators:
  - list:
      elements: [{{name: a}}]
      template: {{spec: {{source: {{helm: {{valuesObject: {{debug: false}}}}}}}}}}
  template:
    metadata: {{name: '{{{{name}}}}'}}
    spec: {{source: {{{HERE}, path: web, helm: {{valuesObject: {{image: {{tag: v2}}}}}}}}}}"
    );
    checkout.chart("web", TAG).write("set.yaml", &set(&spec));
    assert_eq!(checkout.images(), ["web:v1"]);
}

#[test]
fn the_selector_of_a_matrixs_second_generator_is_no_template() {
    let Some(checkout) = Checkout::new("sources: [set.yaml]") else {
        return;
    };
    let generators = "[{matrix: {generators: [
      {list: {elements: [{env: prod}]}},
      {list: {elements: [{stage: prod}, {stage: dev}]},
       selector: {matchExpressions: [{key: stage, operator: NotIn, values: ['{{env}}']}]}}]}}]";
    assert_eq!(
        filled(&checkout, false, generators, "{{stage}}"),
        ["prod", "dev"]
    );
}
