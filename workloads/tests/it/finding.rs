//! Where images are found, and where they are not.

use preclear_workloads::Role;

use crate::{declared, images, object, pod, texts};

const SPEC: &str = "{containers: [{name: c, image: a}], initContainers: [{name: i, image: b}], \
    ephemeralContainers: [{name: e, image: c}], \
    volumes: [{name: t, emptyDir: {}}, {name: v, image: {reference: d}}]}";

#[test]
fn every_place_in_every_built_in_kind_is_found() {
    let template = format!("{{template: {{spec: {SPEC}}}}}");
    for text in [
        pod(SPEC),
        object("v1", "ReplicationController", &template),
        object("apps/v1", "Deployment", &template),
        object("apps/v1", "ReplicaSet", &template),
        object("apps/v1", "StatefulSet", &template),
        object("apps/v1", "DaemonSet", &template),
        object("batch/v1", "Job", &template),
        object(
            "batch/v1",
            "CronJob",
            &format!("{{jobTemplate: {{spec: {template}}}}}"),
        ),
    ] {
        let found = images(&text, &[]).unwrap();
        assert_eq!(
            found
                .iter()
                .map(|image| (image.role(), image.name(), image.text()))
                .collect::<Vec<_>>(),
            [
                (Role::Container, "c", "a"),
                (Role::InitContainer, "i", "b"),
                (Role::EphemeralContainer, "e", "c"),
                (Role::Volume, "v", "d"),
            ]
        );
    }
}

#[test]
fn known_custom_resources_give_their_images() {
    let template = "{template: {spec: {containers: [{image: a}, {image: b}]}}}";
    let workflow = "{templates: [{container: {image: a}, sidecars: [{image: b}]}, \
        {script: {image: c}, initContainers: [{image: d}]}, \
        {containerSet: {containers: [{image: e}]}}, {steps: [[{inline: {script: {image: f}}}]]}, \
        {dag: {tasks: [{inline: {container: {image: g}}}]}}, {script: {image: ''}}]}";
    let task = "{steps: [{image: a}, {ref: {}}], stepTemplate: {image: b}, sidecars: [{image: c}]}";
    let pipeline = format!("{{tasks: [{{taskSpec: {task}}}], finally: [{{taskSpec: {task}}}]}}");
    let monitoring = "{image: a, thanos: {image: b}, containers: [{name: n}, {image: c}]}";
    for (group, kind, spec, expected) in [
        ("argoproj.io", "Rollout", template, "a b"),
        ("argoproj.io", "Rollout", "{workloadRef: {name: x}}", ""),
        (
            "argoproj.io",
            "Experiment",
            &format!("{{templates: [{template}]}}"),
            "a b",
        ),
        (
            "argoproj.io",
            "AnalysisTemplate",
            &format!("{{metrics: [{{provider: {{job: {{spec: {template}}}}}}}]}}"),
            "a b",
        ),
        ("argoproj.io", "WorkflowTemplate", workflow, "a b c d e f g"),
        (
            "argoproj.io",
            "CronWorkflow",
            &format!("{{workflowSpec: {workflow}}}"),
            "a b c d e f g",
        ),
        ("serving.knative.dev", "Service", template, "a b"),
        ("tekton.dev", "Task", task, "a b c"),
        (
            "tekton.dev",
            "TaskRun",
            &format!("{{taskSpec: {task}}}"),
            "a b c",
        ),
        (
            "tekton.dev",
            "PipelineRun",
            &format!("{{pipelineSpec: {pipeline}}}"),
            "a b c a b c",
        ),
        ("tekton.dev", "StepAction", "{image: a}", "a"),
        ("monitoring.coreos.com", "Prometheus", monitoring, "a b c"),
        ("monitoring.coreos.com", "Alertmanager", "{image: a}", "a"),
    ] {
        assert_eq!(
            texts(&object(&format!("{group}/v1"), kind, spec), &[]),
            expected,
            "{kind}"
        );
    }
}

#[test]
fn a_key_named_image_means_nothing_elsewhere() {
    for text in [
        object(
            "kyverno.io/v1",
            "ClusterPolicy",
            "{rules: [{containers: [{image: 'eu.example/*'}]}]}",
        ),
        object(
            "batch.volcano.sh/v1",
            "Job",
            &format!("{{template: {{spec: {SPEC}}}}}"),
        ),
        pod("{image: a, containers: [{env: [{name: image, value: a}]}]}"),
    ] {
        assert_eq!(texts(&text, &[]), "");
    }
}

#[test]
fn declared_places_reach_arguments_variables_and_config_map_keys() {
    let paths = declared(
        r#"{kind: Pod, path: 'spec.containers[*].args', argument: --helper},
           {kind: Pod, group: '', path: 'spec.containers[*].env[name=*_IMAGE].value'},
           {kind: Pod, path: 'spec.containers[*].image'},
           {kind: Pod, name: other, path: metadata.name},
           {kind: Pod, group: apps, path: metadata.name},
           {kind: ConfigMap, path: 'data["one.image"]'},
           {kind: ConfigMap, path: data.*, regex: 'proxy: ([a-z]+)'}"#,
    );
    let text = pod(
        "{containers: [{image: a, env: [{name: X_IMAGE, value: e}, {name: X, value: z}], \
        args: [--helper=b, --helper, c, --helper-cpu=z, --no--helper=z, 1, 'run --helper \"d\" z']}]}",
    );
    assert_eq!(texts(&text, &paths), "a b c d e");
    let in_pod: Vec<_> = images(&text, &paths)
        .unwrap()
        .iter()
        .map(|it| it.is_in_pod())
        .collect();
    assert_eq!(in_pod, [true, false, false, false, false]);

    let text = "apiVersion: v1\nkind: ConfigMap\ndata:\n  one.image: |\n    a\n  \
        file: | # b:1\n    was: b:1\n    proxy: b:1\n    also: b:1\n";
    assert_eq!(texts(text, &paths), "a b:1");
    assert_eq!(
        images(text, &paths).unwrap()[1].location().to_string(),
        "f:8:12"
    );
}

#[test]
fn a_declared_path_to_something_else_is_an_error() {
    let text = object("x.example/v1", "App", "{image: {repository: a}}");
    let error = images(&text, &declared("{kind: App, path: spec.image}")).unwrap_err();
    assert_eq!(
        error.message,
        "`spec.image` leads to a mapping, not to a string"
    );
}

#[test]
fn a_placeholder_is_told_from_a_malformed_image() {
    let error = |image: &str| {
        let found = images(
            &pod(&format!("{{containers: [{{image: '{image}'}}]}}")),
            &[],
        )
        .unwrap();
        found[0].reference().unwrap_err().to_string()
    };
    for image in [
        "{{inputs.image}}",
        "$(params.image)",
        "app:${TAG}",
        "<image>",
        "ko://a/b",
    ] {
        assert!(
            error(image).contains("is a template placeholder"),
            "{image}"
        );
    }
    assert!(error("{{ .Values.image }}").contains("helm template"));
    assert!(error("a@b@c").contains("is not an image reference"));
}
