//! Which objects a file holds.

use preclear_model::Source;
use preclear_workloads::{Object, objects};

use crate::{images, object, pod, texts};

fn read(text: &str) -> Vec<Object> {
    objects(&Source::new("f", text))
        .map(Result::unwrap)
        .collect()
}

const POD: &str = "{apiVersion: v1, kind: Pod, spec: {containers: [{image: a}]}}";

#[test]
fn lists_are_unwrapped_as_kubectl_does() {
    let list =
        |kind: &str, items: &str| format!("{{apiVersion: v1, kind: {kind}, items: [{items}]}}");
    assert_eq!(
        texts(&list("List", &format!("{POD}, {}", list("List", POD))), &[]),
        "a a"
    );
    assert_eq!(
        texts(&list("ConfigMap", POD), &[]),
        "a",
        "kubectl goes by `items`, not by kind"
    );
    let typed = read(&list("PodList", "{metadata: {name: x}}"));
    assert_eq!((typed.len(), typed[0].name()), (1, "x"));
    assert_eq!(typed[0].to_json()["kind"], "Pod");
    assert!(read(&list("RoleList", "")).is_empty());
}

#[test]
fn a_stray_items_key_does_not_hide_a_workload() {
    assert_eq!(
        texts(&(pod("{containers: [{image: a}]}") + "items: null"), &[]),
        "a"
    );
}

#[test]
fn documents_that_are_no_object_are_passed_over() {
    for text in [
        "kind: Deployment\nimage: {repository: a}",
        "apiVersion: v2\nname: chart",
        "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization",
        "apiVersion: preclear.dev/v1\nkind: ImagePolicy",
        "- {op: remove, path: /a}",
        "just text",
        "image: {repository: a}\nitems: [{name: a}, b]",
        "apiVersion: v1\nreplicas: 2\nitems: [a]",
    ] {
        assert!(read(text).is_empty(), "{text}");
    }
}

#[test]
fn what_may_be_a_workload_but_cannot_be_read_is_an_error() {
    for (text, expected) in [
        (
            pod("{}").replace("apiVersion", "apiversion"),
            "f:1:1: this object has no `apiVersion`",
        ),
        (pod("{}").replace("kind", "Kind"), "has no `kind`"),
        (
            object("v1", "pod", "{containers: []}"),
            "did you mean `Pod` in `v1`?",
        ),
        (
            object("extensions/v1beta1", "Deployment", "{template: {spec: {}}}"),
            "in `apps/v1`?",
        ),
        (format!("[{POD}]"), "a bare list of objects"),
        (
            "{apiVersion: v1, kind: List, items: [{spec: {}}]}".into(),
            "has no `kind`",
        ),
        (
            "{apiVersion: v1, kind: List, items: {}}".into(),
            "must be a list",
        ),
        (
            "{apiVersion: v1, kind: PodList, metadata: {continue: x}, items: []}".into(),
            "one page",
        ),
        (
            pod("{}").replace("name: x", "namespace: 12"),
            "a namespace is a string",
        ),
        (
            pod("{containers: {image: a}}"),
            "f:4:20: `containers[*]` needs a list here",
        ),
        (
            pod("{containers: [a]}"),
            "needs a mapping here, not a string",
        ),
        (
            pod("{containers: [{image: 1.5}]}"),
            "an image is a string, not a number",
        ),
        (
            pod("{volumes: [{image: a}]}"),
            "`image.reference` needs a mapping",
        ),
    ] {
        let found = images(&text, &[]).unwrap_err().to_string();
        assert!(found.contains(expected), "{found}");
    }
}

#[test]
fn a_yaml_dump_that_is_cut_off_anywhere_before_its_kind_is_an_error_that_names_the_file() {
    let item = "- apiVersion: v1\n  kind: Pod\n  spec:\n    containers:\n    - image: a\n";
    let dump = format!("apiVersion: v1\nitems:\n{item}{item}kind: List\n");
    for end in "apiVersion: v1".len()..dump.find("List").unwrap() {
        let error = images(&dump[..end], &[]).unwrap_err();
        assert_eq!(error.location.unwrap().file(), "f");
    }
    let between_items = &dump[..dump.rfind("- apiVersion").unwrap()];
    assert!(
        images(between_items, &[])
            .unwrap_err()
            .message
            .starts_with("f is cut off")
    );
    assert_eq!(texts(&dump, &[]), "a a");
}

#[test]
fn a_template_is_named_as_one() {
    let error = |spec| images(&pod(spec), &[]).unwrap_err().to_string();
    let helm = error("\n  {{- with .Values.nodeSelector }}\n  a: b\n  {{- end }}");
    assert!(
        helm.starts_with("f:5:3: this is an unrendered Helm template"),
        "{helm}"
    );
    assert!(helm.contains("helm template"));
    assert!(error("{containers: [{image: {{ image }}}]}").contains("template placeholder"));
}

#[test]
fn an_object_knows_its_controller_and_the_labels_of_its_pods() {
    let spec = "{jobTemplate: {spec: {template: {metadata: {labels: {app: web}}}}}}";
    let owned = |owner: &str| {
        let text = object("batch/v1", "CronJob", spec);
        read(&text.replace("name: x", &format!("ownerReferences: [{owner}]"))).remove(0)
    };
    assert!(owned("{controller: true}").controller().is_some());
    assert!(owned("{controller: false}").controller().is_none());
    assert_eq!(
        owned("").pod_labels(),
        [("app".into(), "web".into())].into()
    );
}
