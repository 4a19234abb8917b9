//! Images that no manifest shows, through the example jobs of the loop, with real controllers.

use preclear_testkit::api::{Answer, Api, pod, pod_spec, workload};
use preclear_testkit::cluster::Cluster;
use preclear_testkit::evidence::Format;
use preclear_testkit::keys::Key;
use preclear_testkit::process::eventually;
use preclear_testkit::tools::Set;
use preclear_testkit::webhook;
use serde_json::{Value, json};

use crate::common::ci::{Event, Hosted, Service};
use crate::manual::{Shell, blocks, read};

const HOST: &str = "registry.example.com";
const NOT_APPROVED: &str = "is not approved";

const LOOP: Event<'_> = Event::Schedule("preclear live");

#[test]
fn one_cycle_admits_what_is_signed_and_has_no_manifest() {
    let Some(mut cluster) = Cluster::start(Set::Current) else {
        return;
    };
    cluster.start_controllers();
    let (api, release) = (&cluster.api, Key::generate());
    let shell = Shell::new().with_cluster(&cluster);
    let jobs = start_project(&shell, &release);
    let sign = |name, tag| {
        shell
            .registry
            .push_signed(name, tag, &release, Format::Bundle)
    };
    for namespace in ["previews", "jobs", "mesh", "add-on"] {
        api.namespace(namespace, json!({}));
    }
    inject_sidecars(api);

    let app = format!("{HOST}/web:pr-1@{}", sign("web", "pr-1"));
    sign("tagged/etl", "v1");
    sign("tagged/add-on", "v1");
    let add_on = deployment("add-on", "add-on", &tagged("add-on:v1"));
    api.create(&add_on).admitted();
    jobs.run(Service::GitLab, "live", LOOP)
        .exits(0)
        .says("is in force");
    api.dry_run(&pod("add-on", &[tagged("add-on:v1")]))
        .admitted();

    // Each of the four comes with an unsigned twin, and all are refused at first.
    let digests = [
        ("pr-2", sign("web", "pr-2")),
        ("pr-3", shell.registry.push_image("web", "pr-3")),
    ];
    let previews = digests
        .map(|(tag, digest)| deployment("previews", tag, &format!("{HOST}/web:{tag}@{digest}")));
    for name in ["tagged/etl", "tagged/proxy", "tagged/add-on"] {
        sign(name, "signed");
        shell.registry.push_image(name, "unsigned");
    }
    let bare_pod = |tag: &str| api.create(&pod("jobs", &[tagged(&format!("etl:{tag}"))]));
    for (preview, tag) in previews.iter().zip(["signed", "unsigned"]) {
        api.create(preview).refused(NOT_APPROVED);
        bare_pod(tag).refused(NOT_APPROVED);
        upgrade_itself(api, &add_on, tag).refused(NOT_APPROVED);
        api.create(&deployment("mesh", tag, &app)).admitted();
        let refusal = format!("proxy:{tag} {NOT_APPROVED}");
        eventually("the controller's Event", || {
            let events = Value::from(api.list("Event", "mesh")).to_string();
            events.contains(&refusal).then_some(())
        });
    }
    assert_eq!(images_in(api, "mesh"), [""; 0]);
    shell.registry.push_image("tagged/miner", "v1");
    let forged = pod("jobs", &[tagged("miner:v1")]);
    record_event(
        api,
        "jobs",
        "forged",
        api.dry_run(&forged).refused(NOT_APPROVED).message(),
    );

    jobs.run(Service::GitHub, "live", LOOP)
        .exits(0)
        .says(r#"web:pr-3: rule "key-signed": it is unsigned"#)
        .says(r#"etl:unsigned: rule "tagged": it is unsigned"#)
        .says(r#"proxy:unsigned: rule "tagged": it is unsigned"#)
        .says(r#"add-on:unsigned: rule "tagged": it is unsigned"#)
        .says(r#"miner:v1: rule "tagged": it is unsigned"#);

    api.create(&previews[1]).refused(NOT_APPROVED);
    bare_pod("unsigned").refused(NOT_APPROVED);
    set_image(api, &add_on, "unsigned").refused(NOT_APPROVED);
    api.dry_run(&workload("Pod", "mesh", "unsigned", pod_spec(&[&app])))
        .refused(&format!("proxy:unsigned {NOT_APPROVED}"));
    api.dry_run(&forged).refused(NOT_APPROVED);

    api.create(&previews[0]).admitted();
    bare_pod("signed").admitted();
    upgrade_itself(api, &add_on, "signed").admitted();
    for (namespace, image) in [
        ("previews", "web:pr-2@"),
        ("add-on", "add-on:signed"),
        ("mesh", "proxy:signed"),
    ] {
        eventually(image, || {
            images_in(api, namespace)
                .iter()
                .any(|it| it.contains(image))
                .then_some(())
        });
    }
    assert_eq!(images_in(api, "mesh"), [app, tagged("proxy:signed")]);

    a_cycle_keeps_the_manuals_switch_to_warn(&shell, &jobs, api, &forged);
}

fn a_cycle_keeps_the_manuals_switch_to_warn(
    shell: &Shell,
    jobs: &Hosted<'_>,
    api: &Api,
    refused: &Value,
) {
    let steps = blocks(&read("docs/guides/incident.md"), "sh");
    let switch = steps
        .iter()
        .find(|it| it.contains("kubectl patch"))
        .unwrap();
    shell
        .run(&switch.replace("=production", "=key-signed"))
        .exits(0);
    jobs.run(Service::GitLab, "live", LOOP)
        .exits(0)
        .says("was switched to warn by hand");
    assert!(
        api.dry_run(refused)
            .warnings
            .concat()
            .contains(NOT_APPROVED)
    );
    // The controller may have got the unsigned sidecar in meanwhile.
    jobs.github("apply", Event::ByHand, |context| {
        context["with"]["arguments"] = "--enforce --allow-refusals".into();
    })
    .exits(0);
    api.dry_run(refused).refused(NOT_APPROVED);
    jobs.run(Service::GitLab, "apply", Event::Push("main"))
        .exits(0)
        .says("is in force");
}

/// A project with no manifest. `web` runs by digest, and what is under `tagged/` by tag.
fn start_project<'a>(shell: &'a Shell, release: &Key) -> Hosted<'a> {
    shell
        .run("preclear init key-signed --key --cluster")
        .exits(0);
    shell
        .project
        .write("keys/release.pub", release.public_pem());
    shell.edit("preclear.yaml", "/**\"]", "/web\"]");
    let rule = format!(
        "{{name: tagged, images: ['{HOST}/tagged/*'], signedBy: [release], admit: approved-tag}}"
    );
    shell.edit(
        "preclear.yaml",
        "  rules:\n",
        &format!("  rules:\n    - {rule}\n"),
    );
    let sources = format!(
        "    - {{registry: {HOST}/web, tags: ['pr-*']}}\n    - {{registry: {HOST}/tagged/etl}}\n"
    );
    shell.edit(
        "preclear.yaml",
        "  sources:\n",
        &format!("  sources:\n{sources}"),
    );
    Hosted::new(shell)
}

fn tagged(name: &str) -> String {
    format!("{HOST}/tagged/{name}")
}

fn deployment(namespace: &str, name: &str, image: &str) -> Value {
    workload("Deployment", namespace, name, pod_spec(&[image]))
}

/// The image of each container of each Pod.
fn images_in(api: &Api, namespace: &str) -> Vec<String> {
    let pods = api.list("Pod", namespace);
    let containers = pods
        .iter()
        .flat_map(|pod| pod["spec"]["containers"].as_array().unwrap());
    containers
        .map(|it| it["image"].as_str().unwrap().to_owned())
        .collect()
}

/// Adds a proxy to each Pod in `mesh`, with the Pod's `app` label as its tag.
fn inject_sidecars(api: &Api) {
    let client = webhook::start(|review| {
        let review: Value = serde_json::from_str(review).unwrap();
        let tag = review["request"]["object"]["metadata"]["labels"]["app"].as_str()?;
        let proxy = json!({"name": "proxy", "image": tagged(&format!("proxy:{tag}"))});
        Some(json!([{"op": "add", "path": "/spec/containers/-", "value": proxy}]))
    });
    api.create(&json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "mesh"},
        "webhooks": [{
            "name": "mesh.example.com",
            "clientConfig": client,
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "mesh"}},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }],
    }))
    .admitted();
    eventually("the injector", || {
        let answer = api.dry_run(&pod("mesh", &["nginx"]));
        (answer.body["spec"]["containers"][1]["name"] == "proxy").then_some(())
    });
}

/// As an operator does: it changes its own Deployment, and records a failure as an Event.
fn upgrade_itself(api: &Api, add_on: &Value, tag: &str) -> Answer {
    let answer = set_image(api, add_on, tag);
    if !answer.is_admitted() {
        record_event(api, "add-on", tag, answer.message());
    }
    answer
}

fn set_image(api: &Api, add_on: &Value, tag: &str) -> Answer {
    let spec = pod_spec(&[tagged(&format!("add-on:{tag}"))]);
    api.patch(add_on, "", &json!({"spec": {"template": {"spec": spec}}}))
}

fn record_event(api: &Api, namespace: &str, name: &str, message: &str) {
    api.create(&json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name, "namespace": namespace},
        "involvedObject": {"kind": "Deployment", "name": name, "namespace": namespace},
        "type": "Warning",
        "message": message,
    }))
    .admitted();
}
