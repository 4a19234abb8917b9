//! Releases meet in real Git.

use std::process::Command;

use preclear_testkit::api::pod;
use preclear_testkit::cluster::Cluster;
use preclear_testkit::process::Run;
use preclear_testkit::tools::Set;

use super::{Repo, deployment};

impl Repo {
    fn git(&self, arguments: &str) -> Run {
        let mut git = Command::new("git");
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").args([
            "-c",
            "user.name=Test",
            "-c",
            "user.email=test@example.com",
        ]);
        self.here(git.args(arguments.split_whitespace()))
    }

    fn commit(&self) {
        self.git("add --all").exits(0);
        self.git("commit --quiet --message release").exits(0);
    }

    /// Commits what `change` does on a new branch from main, and comes back.
    fn on_branch<T>(&self, name: &str, change: impl FnOnce() -> T) -> T {
        self.git(&format!("switch --quiet --create {name} main"))
            .exits(0);
        let result = change();
        self.commit();
        self.git("switch --quiet main").exits(0);
        result
    }
}

#[test]
fn forty_branches_from_one_commit_merge_and_the_cluster_admits_each_release_and_its_predecessor() {
    let repo = Repo::new("retention: {keep: 2}");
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

    let Some(cluster) = Cluster::start(Set::Current) else {
        return;
    };
    cluster.api.namespace("shop", serde_json::json!({}));
    cluster.kubectl(repo.root(), "apply -k out").exits(0);
    cluster
        .api
        .until_refused(&pod("shop", &pruned[..1]), "is not approved");
    for image in released.iter().chain(&predecessors) {
        cluster.api.dry_run(&pod("shop", &[image])).admitted();
    }
}

#[test]
fn sync_repairs_a_merge_of_two_releases_of_one_repository_and_of_two_new_ones_with_no_key() {
    let repo = Repo::new("retention: {keep: 1}");
    for tag in ["v1", "v2"] {
        repo.release("web", "web", tag);
    }
    repo.git("init --quiet --initial-branch main").exits(0);
    repo.commit();
    let ours = repo.on_branch("ours", || {
        [
            repo.release("web", "web", "v3"),
            repo.release("x", "x", "v1"),
        ]
    });
    let theirs = repo.on_branch("theirs", || {
        [
            repo.release("web", "web", "v4"),
            repo.release("y", "y", "v1"),
        ]
    });
    repo.git("merge --quiet ours").exits(0);
    repo.git("merge --no-edit theirs").exits(1);
    assert!(repo.read("out/pins.txt").contains("<<<<<<<"));

    // Which tag the app runs is the one thing that a person decides.
    repo.write("apps/web/app.yaml", deployment("web", &theirs[0]));
    repo.run("sync --check").exits(1);
    repo.run("sync").exits(0);
    assert!(repo.files().values().all(|text| !text.contains("<<<<<<<")));
    repo.commit();
    repo.run("sync --check").exits(0);
    for image in ours.iter().chain(&theirs) {
        repo.check(image).exits(0);
    }
}
