//! What `sync` and `prune` keep, as a cluster sees it.

use preclear_testkit::api::pod;
use preclear_testkit::cluster::Cluster;
use preclear_testkit::process::Run;
use preclear_testkit::tools::Set;

use crate::common::repo::Repo;

/// One API server for both, since starting it takes longer than either.
#[test]
fn retention_keeps_what_a_cluster_needs() {
    let Some(cluster) = Cluster::start(Set::Current) else {
        return;
    };
    cluster.api.namespace("shop", serde_json::json!({}));
    what_a_live_cluster_runs_is_kept_and_a_cluster_that_does_not_answer_prunes_nothing(&cluster);
    forty_branches_merge_and_each_release_and_its_predecessor_is_admitted(&cluster);
}

fn forty_branches_merge_and_each_release_and_its_predecessor_is_admitted(cluster: &Cluster) {
    let repo = Repo::new("retention: {keep: 2, days: 0}");
    let apps: Vec<_> = (0..40).map(|number| format!("app-{number:02}")).collect();
    let release_all = |tag: &str| {
        let images: Vec<_> = apps
            .iter()
            .map(|app| format!("r.test/{app}:{tag}@{}", repo.publish(app, tag)))
            .collect();
        apps.iter()
            .for_each(|app| repo.deploy(app, &format!("r.test/{app}:{tag}")));
        repo.sync().exits(0);
        images
    };
    let pruned = release_all("v1");
    let predecessors = release_all("v2");
    repo.git("init --quiet --initial-branch main").exits(0);
    repo.commit();

    let released: Vec<_> = apps
        .iter()
        .map(|app| repo.on_branch(app, || repo.release(app, app, "v3")))
        .collect();
    for app in &apps {
        repo.git(&format!("merge --quiet --no-edit {app}")).exits(0);
    }
    repo.run("sync --check").exits(0);
    assert_eq!(repo.records().len(), 80);

    cluster.kubectl(repo.root(), "apply -k out").exits(0);
    cluster
        .api
        .until_refused(&pod("shop", &pruned[..1]), "is not approved");
    for image in released.iter().chain(&predecessors) {
        cluster.api.dry_run(&pod("shop", &[image])).admitted();
    }
}

fn what_a_live_cluster_runs_is_kept_and_a_cluster_that_does_not_answer_prunes_nothing(
    cluster: &Cluster,
) {
    let repo = Repo::new("");
    let images = ["v1", "v2", "v3", "v4"].map(|tag| repo.release("web", "web", tag));
    cluster.api.create(&pod("shop", &[&images[0]])).admitted();
    let prune = |flags: &str| {
        let mut command = repo.command();
        command
            .env(
                "PATH",
                preclear_testkit::tools::root().join(".tools/current/bin"),
            )
            .env("KUBECONFIG", cluster.kubeconfig());
        Run::of(
            command
                .args(["prune", "--keep", "1", "--live"])
                .args(flags.split_whitespace()),
        )
    };
    prune("--context missing").exits(3);
    assert_eq!(repo.records().len(), 4);
    prune("").exits(0).says("Removed 1 approval");
    repo.check(&images[0]).exits(0);
    repo.check(&images[1]).exits(1).says("is not approved");
    cluster
        .kubectl(repo.root(), "delete pod probe -n shop")
        .exits(0);
}
