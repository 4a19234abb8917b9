//! Nothing stands in the way of a revocation, and nothing undoes it. These are cases of one test.

use preclear_testkit::api::pod;
use preclear_testkit::cluster::Cluster;

use super::install;
use crate::approved::{Approved, OURS, at, digest};
use crate::common::full::{emergency, fullest};
use crate::common::git::Repository;

pub(super) fn a_full_object_takes_20_revocations_and_5_exceptions(cluster: &Cluster) {
    let images = fullest(OURS);
    let project = Approved::new(&format!("{OURS}{}", emergency(0)), &images);
    install(cluster, &project, "");

    let send = |image: &str| cluster.api.dry_run(&pod("default", &[image]));
    send(&images[20]).admitted();
    send(&at("registry.example.com/platform-team/hotfix", 9_004)).admitted();
    send(&at("registry.example.com/platform-team/hotfix", 9_005)).refused("matches no rule");

    // Two objects refuse a revoked image, and the API server quotes one of them at random. So each
    // is asked alone, which also shows that neither relies on the other.
    let revoked = &images[19];
    send(revoked).refused(revoked);
    for (without, reason) in [
        ("1-of-1", "is revoked (A long account"),
        ("revoked-1-of-1", "is not approved"),
    ] {
        cluster.kubectl(project.root(), "apply -k out").exits(0);
        let delete = format!("delete -f out/preclear-test.{without}.yaml");
        cluster.kubectl(project.root(), &delete).exits(0);
        cluster.api.settle();

        send(revoked).refused(reason);
        send(&images[20]).admitted();
    }
}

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
