//! The emergency path and `apply`, on real API servers. No test here waits after an `apply`.

use preclear_model::approval::Approvals;
use preclear_testkit::api::{pod, pod_spec, workload};
use preclear_testkit::cluster::Cluster;
use preclear_testkit::process::{Run, eventually};
use preclear_testkit::records;
use preclear_testkit::tools::Set;
use serde_json::json;

use crate::applying::with_kubectl;
use crate::approved::{Approved, GATE, NO_IMAGES, OURS, at, digest};
use crate::common::incident::{POLICY, break_the_records, compiled};
use crate::common::repo::target;
use crate::import::define;
use crate::manual::{Page, Shell, read};
use crate::project::{MUTATE, Project, policy_text};

fn apply(cluster: &Cluster, project: &Project, arguments: &str) -> Run {
    let mut command = with_kubectl(project, &cluster.kubeconfig());
    Run::of(
        command
            .args(["apply", "--context", "test", "--format", "json"])
            .args(arguments.split(' ')),
    )
}

fn bindings(cluster: &Cluster) -> Vec<String> {
    let list = cluster
        .api
        .get("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings");
    let items = list["items"].as_array().unwrap().iter();
    items
        .map(|item| item["metadata"]["name"].as_str().unwrap().into())
        .collect()
}

/// The most of these approvals that one client-side object holds.
fn most_that_fit(project: &Approved, images: &[String]) -> usize {
    let policy = records::read_policy(&project.path(POLICY));
    let counts: Vec<_> = (700..images.len()).collect();
    let fitting = counts.partition_point(|count| {
        let approvals = Approvals::new(&policy, &records::entries(&policy, &images[..*count]));
        let (compiled, _) =
            preclear_compiler::compile(&policy, &approvals, &Default::default()).unwrap();
        !json!(preclear_compiler::Compiled::all_objects(&[compiled]))
            .to_string()
            .contains("ServerSideApply")
    });
    assert!(
        (1..counts.len()).contains(&fitting),
        "the limit is outside this range"
    );
    counts[fitting - 1]
}

#[test]
fn a_full_object_takes_revocations_and_exceptions_with_conflicted_records_and_no_key() {
    let Some(cluster) = Cluster::start(Set::Oldest) else {
        return;
    };
    let project = Approved::new(OURS, NO_IMAGES);
    // Long names fill an object with few approvals, which keeps this quick.
    let mut images: Vec<_> = (0..990)
        .map(|n| at(&format!("r.test/{n:0200}"), n))
        .collect();
    images.truncate(most_that_fit(&project, &images));
    project.set(OURS, &images);
    project.run("compile -o out").exits(0);
    cluster.kubectl(project.root(), "apply -k out").exits(0);
    break_the_records(&project);
    for key in ["gate.key", "gate.pub"] {
        std::fs::remove_file(project.path(key)).unwrap();
    }

    // Digests that were never approved free no room.
    let revoked: Vec<_> = (10_000..10_019)
        .chain([0])
        .map(|n| digest(n).to_string())
        .collect();
    let revoke = format!(
        "revoke {} --reason CVE-2026-12345,-a-backdoor-in-the-base-image -o out",
        revoked.join(" ")
    );
    project
        .run(&revoke)
        .exits(0)
        .says("cannot be trusted")
        .says(&images[0]);
    let fixes: Vec<_> = (0..5)
        .map(|n| at(&format!("r.test/fix-{n}"), 20_000 + n))
        .collect();
    for fix in fixes[1..]
        .iter()
        .map(String::as_str)
        .chain(["r.test/fix-0"])
    {
        project
            .run(&format!(
                "except {fix} -n default --until 4h --reason down -o out"
            ))
            .exits(0);
    }
    apply(&cluster, &project, "out").exits(0);

    let api = &cluster.api;
    // The gate may be the first to refuse it, as not approved. Under an exception it cannot be.
    api.dry_run(&pod("default", &images[..1]))
        .refused(digest(0).as_str());
    api.dry_run(&pod("default", &[at("r.test/fix-0", 10_018)]))
        .refused("is revoked (CVE-2026-12345");
    api.dry_run(&pod("default", &fixes)).admitted();
    api.dry_run(&pod("kube-public", &fixes))
        .refused("is not approved");
    api.dry_run(&pod("default", &[at("r.test/other-app-1", 1)]))
        .refused("is not approved");
    for standing in images[1..].chunks(100) {
        api.dry_run(&pod("default", standing)).admitted();
    }
}

#[test]
fn the_incident_page_and_apply_do_what_they_promise() {
    let Some(cluster) = Cluster::start(Set::Current) else {
        return;
    };
    follow_the_incident_page(&cluster);
    change_the_shards_of_a_policy_that_covers_no_namespace_yet(&cluster);
}

fn follow_the_incident_page(cluster: &Cluster) {
    let api = &cluster.api;
    let [bad, good, fix] = [1, 2, 3].map(|n| at("r.test/web", n));
    let mut shell = Shell::new().with_cluster(cluster);
    shell.export("DIGEST", digest(1).as_str());
    shell.export("IMAGE", &fix);
    shell.export("NAME", "policy");
    let project = &shell.project;
    let gate = project.new_key("gate");
    let scope = "namespaces: {exclude: [later]}\n";
    project.write(
        POLICY,
        policy_text("production", &format!("{GATE}{scope}{OURS}"))
            + &target("prod", "sources: [manifests], output: cluster/policy"),
    );
    let entries = records::entries(&records::read_policy(&project.path(POLICY)), [&bad, &good]);
    records::write(
        &project.path("approvals/production"),
        &entries,
        "gate",
        &gate,
    );
    api.namespace("shop", json!({}));
    api.create(&workload("Deployment", "shop", "web", pod_spec(&[&bad])))
        .admitted();
    api.create(&workload("Pod", "shop", "running", pod_spec(&[&good])))
        .admitted();
    let script =
        "preclear compile -o cluster/policy; cp -r cluster/policy .stale; kubectl apply -k .stale
        git init -b main; git add .; git commit -m First";
    shell.run(script).exits(0);
    let mut page = Page::new(&shell, ".", &read("docs/guides/incident.md"));

    page.step("preclear revoke").exits(0).says("is in force");
    api.dry_run(&pod("shop", &[&bad]))
        .refused(digest(1).as_str());
    page.step("preclear audit").exits(1).says("revoked");
    let mut reference = Page::new(&shell, ".", &read("docs/reference/audit.md"));
    reference.step("kubectl get").exits(1).says("revoked");
    let stale = apply(cluster, project, ".stale")
        .exits(1)
        .says(digest(1).as_str());
    assert_eq!(stale.json()["errors"][0]["code"], "revocation-lifted");

    api.dry_run(&pod("shop", &[&fix]))
        .refused("is not approved");
    page.step("preclear except").exits(0);
    api.dry_run(&pod("shop", &[&fix])).admitted();
    api.dry_run(&pod("default", &[&fix]))
        .refused("is not approved");

    let debug = || {
        shell.quoted(
            "kubectl debug POD --image busybox",
            &[("POD", "running -n shop")],
        )
    };
    debug().exits(1).says("matches no rule");
    page.step("--ephemeral-only").exits(0);
    debug().exits(0);
    let other = pod("shop", &["busybox"]);
    api.dry_run(&other).refused("matches no rule");

    page.step("kubectl patch").exits(0);
    let warned = eventually("warn mode", || {
        Some(api.dry_run(&other)).filter(|answer| answer.is_admitted())
    });
    assert!(warned.warnings.concat().contains("matches no rule"));
    api.dry_run(&pod("shop", &[&bad]))
        .refused("is revoked (CVE-2026-1234)");
    page.step("--enforce").exits(0);
    api.dry_run(&other).refused("matches no rule");

    for (group, kind, namespace, suspended) in [
        (
            "argoproj.io",
            "Application",
            "argocd",
            json!({"prune": true, "syncPolicy": {"automated": {"enabled": false}}}),
        ),
        (
            "kustomize.toolkit.fluxcd.io",
            "Kustomization",
            "flux-system",
            json!({"prune": true, "suspend": true}),
        ),
    ] {
        define(
            cluster,
            group,
            kind,
            &format!("{}s", kind.to_lowercase()),
            "Namespaced",
        );
        api.namespace(namespace, json!({}));
        let metadata = json!({"name": "policy", "namespace": namespace});
        let object = json!({"apiVersion": format!("{group}/v1beta1"), "kind": kind, "metadata": metadata, "spec": {"prune": true}});
        project.write("tool.json", object.to_string());
        shell.run("kubectl create -f tool.json").exits(0);
        page.step(namespace).exits(0);
        assert_eq!(
            shell.run("kubectl get -f tool.json -o json").json()["spec"],
            suspended
        );
    }
}

fn change_the_shards_of_a_policy_that_covers_no_namespace_yet(cluster: &Cluster) {
    let spec = format!("namespaces: {{selector: {{matchLabels: {{team: later}}}}}}\n{OURS}");
    let revocation = format!("revoked: [{{digest: '{}'}}]\n", digest(1));
    let project = compiled(
        &format!("mode: audit\n{revocation}{spec}"),
        &format!("{MUTATE} --server-side"),
    );
    let first = apply(cluster, &project, "out").exits(0).json();
    assert_eq!(
        (&first["deleted"], &first["others"]),
        (&json!([]), &json!(["production"]))
    );

    project.set(
        &format!(
            "mode: warn\nshards: 2\n{spec}{}",
            revocation.replace("}]", ", lifted: Mistaken.}]")
        ),
        &[at("r.test/web", 1)],
    );
    project.run("compile -o out --server-side").exits(0);
    let second = apply(cluster, &project, "out").exits(0).json();
    assert_eq!(
        second["lifted"],
        json!({"test": ["r.test/web:v1", digest(1)]})
    );
    assert_eq!(second["deleted"].as_array().unwrap().len(), 4, "{second}");
    assert_eq!(
        bindings(cluster),
        [
            "preclear-production.1-of-1",
            "preclear-production.revoked",
            "preclear-test.1-of-2",
            "preclear-test.2-of-2",
            "preclear-test.revoked"
        ]
    );

    cluster.api.namespace("later", json!({"team": "later"}));
    let warnings = |number| {
        cluster
            .api
            .dry_run(&pod("later", &[at("r.test/web", number)]))
            .warnings
    };
    assert_eq!(warnings(1), [""; 0]);
    assert!(warnings(2).concat().contains("is not approved"));
}
