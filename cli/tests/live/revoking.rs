//! No merge undoes a revocation. This is a case of another test.

use preclear_testkit::api::pod;
use preclear_testkit::cluster::Cluster;

use crate::approved::{at, digest};

use crate::common::git::Repository;

pub(super) fn a_revocation_holds_after_a_merge_that_approves_its_digest(cluster: &Cluster) {
    let Some(repository) = Repository::new() else {
        return;
    };
    let rules = "rules: [{name: r, images: ['r.test/**'], admit: approved-tag}]\n";
    let (old, bad, good) = (
        at("r.test/a:v1", 1),
        at("r.test/a:v2", 2),
        at("r.test/a:v3", 3),
    );
    let commit = |spec: &str, images: &[&String]| {
        repository.0.set(spec, images);
        repository.0.run("compile -o out").exits(0);
        repository.commit();
    };
    commit(rules, &[&old]);
    repository.git("checkout -b release").exits(0);
    commit(rules, &[&old, &bad, &good]);
    repository.git("checkout main").exits(0);
    commit(
        &format!(
            "{rules}revoked: [{{digest: '{}', reason: CVE-1}}]",
            digest(2)
        ),
        &[&old],
    );
    repository.git("merge --no-edit release").exits(0);
    assert!(
        repository
            .0
            .read("out/preclear-test.1-of-1.yaml")
            .contains(&format!("'{bad}',"))
    );

    cluster
        .kubectl(repository.0.root(), "apply -k out")
        .exits(0);
    cluster.api.settle();
    let send = |image: &str| cluster.api.dry_run(&pod("default", &[image]));
    for (revoked, approved) in [(bad, good), (at("r.test/a", 2), at("r.test/a", 3))] {
        send(&revoked).refused("is revoked (CVE-1)");
        send(&approved).admitted();
    }
    send("r.test/a:v2").refused("is not approved");
    send("r.test/a:v3").admitted();
}
