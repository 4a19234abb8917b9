//! What `apply` needs of a cluster, and what it leaves there.

use preclear_testkit::api::{first_image, pod, pod_spec, workload};
use preclear_testkit::cluster::Cluster;
use preclear_testkit::process::{Run, eventually};
use preclear_testkit::tools::Set;
use serde_json::json;

use super::{Team, side_by_side, web};
use crate::common::repo::target;
use crate::manual::{Page, Shell, read};
use crate::project::{MUTATE, documents};

#[test]
fn apply_fits_the_cluster_that_it_meets() {
    let Some(cluster) = Cluster::start(Set::Current) else {
        return;
    };
    side_by_side(
        &cluster,
        &[
            the_manuals_account_can_apply_whatever_kuberc_says_and_do_nothing_else,
            each_way_to_install_that_a_sentence_quotes_works,
            the_stored_objects_are_the_compiled_ones,
            a_mutation_goes_in_the_version_that_the_server_has,
            an_object_past_the_client_side_limit_needs_no_flag,
            each_context_of_a_target_is_reported_and_one_that_is_down_stops_no_other,
        ],
    );
}

/// Follows the manual, and gives the kubeconfig that it makes.
fn account_for_ci(cluster: &Cluster) -> String {
    let mut shell = Shell::new().with_cluster(cluster);
    shell.export("KUBECONFIG", "admin");
    // Like a real administrator's, this one checks the server's certificate.
    let trust = format!(
        "cp {:?} admin; kubectl config set-cluster test --certificate-authority {:?}",
        cluster.kubeconfig(),
        cluster.path("certs/apiserver.crt"),
    );
    shell.run(&trust).exits(0);
    let as_ci =
        |command: &str| shell.run(&format!("kubectl --kubeconfig ~/ci.kubeconfig {command}"));

    let mut page = Page::new(&shell, ".", &read("docs/reference/apply.md"));
    page.step("--print-role").exits(0);
    page.block("create token").exits(0);
    as_ci("auth whoami")
        .exits(0)
        .says("system:serviceaccount:kube-system:preclear");
    for command in [
        "get secrets -A",
        "get events -A",
        "create deployment web --image web",
    ] {
        as_ci(command).exits(1).says("forbidden");
    }
    page.step("events").exits(0);
    eventually("the right to list Events", || {
        (as_ci("get events -A").code == Some(0)).then_some(())
    });
    shell
        .run("kubectl delete clusterrolebinding preclear-events")
        .exits(0);
    shell.run("cat ~/ci.kubeconfig").exits(0).stdout
}

fn the_manuals_account_can_apply_whatever_kuberc_says_and_do_nothing_else(cluster: &Cluster) {
    let team = Team::new(cluster, "rights");
    let (project, root) = (&team.project, team.project.root());
    project.write("deployer", account_for_ci(cluster));
    let interactive =
        json!({"command": "delete", "options": [{"name": "interactive", "default": "true"}]});
    project.write(".kube/kuberc", json!({"apiVersion": "kubectl.config.k8s.io/v1beta1", "kind": "Preference", "defaults": [interactive]}).to_string());
    let apply = || team.apply_with(&project.path("deployer"), "out");

    team.compile_with("out", "", &[1], MUTATE);

    apply().exits(0);

    // It reads workloads, replaces what somebody has edited, applies, and deletes.
    let selector =
        json!({"spec": {"matchResources": {"objectSelector": {"matchLabels": {"no": "pod"}}}}});
    cluster.kubectl(root, &format!("patch validatingadmissionpolicybinding preclear-rights.1-of-1 --type merge -p {selector}")).exits(0);
    apply().exits(0);
    team.send(&web(2)).refused("is not approved");
    team.compile_with("out", "shards: 2", &[1], MUTATE);
    assert_eq!(
        apply().exits(0).json()["deleted"].as_array().unwrap().len(),
        4
    );
    assert_eq!(
        team.parts("validatingadmissionpolicies"),
        ["1-of-2", "2-of-2", "revoked"]
    );

    cluster
        .kubectl(root, "delete clusterrolebinding preclear-apply")
        .exits(0);
    let refused = eventually("the end of its rights", || {
        Some(apply()).filter(|run| run.code != Some(0))
    });
    refused.exits(3).says("forbidden");
}

fn each_way_to_install_that_a_sentence_quotes_works(cluster: &Cluster) {
    let team = Team::new(cluster, "quoted");
    let shell = Shell::new().with_cluster(cluster);
    let targets = target("prod", "sources: [apps], output: cluster/policy");
    let release = |number, install: &dyn Fn() -> Run| {
        team.compile("cluster/policy", "", &[number]);
        shell
            .project
            .restore("cluster/policy", &team.project.tree("cluster/policy"));
        shell
            .project
            .write("preclear.yaml", team.project.read("quoted.yaml") + &targets);
        install().exits(0);
        cluster.api.until_admitted(&pod("quoted", &[web(number)]));
        team.send(&web(number - 1)).refused("is not approved");
    };
    release(1, &|| {
        shell.quoted("preclear apply --target NAME", &[("NAME", "prod")])
    });
    release(2, &|| {
        shell.quoted("preclear apply DIR", &[("DIR", "cluster/policy")])
    });
    release(3, &|| {
        shell.quoted(
            "kubectl apply --server-side --force-conflicts -k cluster/policy",
            &[],
        )
    });

    let damage = "git init; git add .; echo '[' >cluster/policy/preclear-quoted.1-of-1.yaml";
    shell.run(damage).exits(0);
    let apply = || shell.quoted("preclear apply cluster/policy", &[]);
    apply().exits(2).says("invalid-input");
    shell.quoted("git restore cluster/policy", &[]).exits(0);
    apply().exits(0);
}

fn the_stored_objects_are_the_compiled_ones(cluster: &Cluster) {
    let team = Team::new(cluster, "equal");
    team.compile_with("out", "unmatched: warn", &[1], MUTATE)
        .apply("out")
        .exits(0);
    let texts = team.project.tree("out").into_values();
    let compiled: Vec<_> = texts
        .flat_map(|text| documents(&text))
        .filter(|it| it["spec"].is_object())
        .collect();
    assert_eq!(compiled.len(), 8);
    for object in compiled {
        assert_eq!(
            cluster.api.get(&preclear_testkit::api::path(&object))["spec"],
            object["spec"]
        );
    }
    // They are owned as plain server-side apply would own them, so that meets no conflict.
    team.compile_with("out", "unmatched: warn", &[1, 2], MUTATE);
    cluster
        .kubectl(team.project.root(), "apply --server-side -k out")
        .exits(0);
}

fn a_mutation_goes_in_the_version_that_the_server_has(cluster: &Cluster) {
    let team = Team::new(cluster, "versions");
    team.compile_with("out", "", &[1], "--mutate --kubernetes 1.36");
    cluster
        .kubectl(team.project.root(), "apply --dry-run=server -k out")
        .exits(1)
        .says("no matches for kind");
    team.apply("out").exits(0);
    let deployment = workload(
        "Deployment",
        "versions",
        "web",
        pod_spec(&["r.test/web:v1"]),
    );
    assert_eq!(
        first_image(&cluster.api.dry_run(&deployment).admitted()),
        web(1)
    );
}

fn an_object_past_the_client_side_limit_needs_no_flag(cluster: &Cluster) {
    let team = Team::new(cluster, "growing");
    team.compile("out", "", &[0]);
    cluster
        .kubectl(team.project.root(), "apply -k out")
        .exits(0);
    team.compile("out", "", &(0..4_200).collect::<Vec<_>>());
    assert!(
        team.project
            .read("out/preclear-growing.1-of-1.yaml")
            .contains("ServerSideApply=true")
    );
    team.apply("out").exits(0);
    team.send(&web(4_199)).admitted();
    team.send(&web(4_200)).refused("is not approved");
}

fn each_context_of_a_target_is_reported_and_one_that_is_down_stops_no_other(cluster: &Cluster) {
    let team = Team::new(cluster, "fleet");
    team.compile("out", "", &[1]);
    let spec = json!({"sources": ["apps"], "output": "out", "contexts": ["gone", "test"]});
    let target = json!({"apiVersion": "preclear.dev/v1", "kind": "Target", "metadata": {"name": "prod"}, "spec": spec});
    team.project.write("target.json", target.to_string());
    std::fs::remove_file(team.project.path("gate.pub")).unwrap();

    let run = team
        .apply("-p fleet.yaml -p target.json")
        .exits(3)
        .says("Applied to 1 of 2 clusters");
    let clusters = &run.json()["clusters"];
    assert_eq!(
        (&clusters[0]["context"], &clusters[0]["errors"][0]["code"]),
        (&json!("gone"), &json!("tool-failed"))
    );
    assert_eq!(
        (&clusters[1]["context"], &clusters[1]["policies"]),
        (&json!("test"), &json!(["fleet"]))
    );
    team.send(&web(2)).refused("is not approved");
    team.apply("-p fleet.yaml -p target.json --target prod --context test")
        .exits(0);
}
