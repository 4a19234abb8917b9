//! `apply` keeps a switch to warn that was made by hand. These cases share the cluster of `stranding`.

use preclear_testkit::api::pod;
use preclear_testkit::cluster::Cluster;

use super::{Team, web};
use crate::approved::digest;

const KEPT: &str = "switched-to-warn";

fn switch(team: &Team<'_>, part: &str) {
    let binding = format!(
        "validatingadmissionpolicybinding preclear-{}.{part}",
        team.name
    );
    let patch = r#"{"spec":{"validationActions":["Warn","Audit"]}}"#;
    let command = format!("patch {binding} --type merge -p {patch}");
    team.cluster.kubectl(team.project.root(), &command).exits(0);
}

pub(super) fn a_switch_by_hand_lasts_until_it_is_ended(cluster: &Cluster) {
    let team = Team::new(cluster, "switched");
    let spec = format!("revoked: [{{digest: '{}'}}]\n", digest(3));
    team.compile("out", &spec, &[1])
        .apply("out")
        .exits(0)
        .never_says(KEPT);
    switch(&team, "1-of-1");
    switch(&team, "revoked");
    let unapproved = pod(&team.name, &[web(2)]);
    cluster.api.until_admitted(&unapproved);
    cluster.api.create(&unapproved).admitted();

    // The second run finds only bindings that the first has made.
    team.compile("out", &format!("shards: 2\n{spec}"), &[1]);
    for _ in 0..2 {
        team.apply("out").exits(0).says(KEPT);
        let warnings = team.send(&web(4)).warnings;
        assert!(warnings.concat().contains("is not approved"));
        team.send(&web(3)).refused("is revoked");
    }

    team.apply("out --enforce")
        .exits(1)
        .says("workload-stranded");
    team.apply("out --enforce --allow-refusals")
        .exits(0)
        .never_says(KEPT);
    team.send(&web(4)).refused("is not approved");
}

pub(super) fn a_mode_takes_over_from_a_switch_by_hand(cluster: &Cluster) {
    let team = Team::new(cluster, "released");
    team.compile("enforce", "", &[1])
        .compile("warn", "mode: warn\n", &[1]);
    team.apply("enforce").exits(0);
    switch(&team, "1-of-1");
    team.apply("warn").exits(0).never_says(KEPT);
    team.send(&web(2)).admitted();
    team.apply("enforce").exits(0).never_says(KEPT);
    team.send(&web(2)).refused("is not approved");

    switch(&team, "1-of-1");
    team.apply("enforce").exits(0).says(KEPT);
    team.send(&web(2)).admitted();
}
