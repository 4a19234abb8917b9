//! Trouble with the machine or the checkout is named, and does not pass for trouble with an image.

use jiff::{SignedDuration, Timestamp};

use super::compiled;
use crate::approved::{OURS, digest};

#[test]
fn a_record_that_is_an_hour_ahead_of_this_clock_names_the_clock_and_stops_no_revocation() {
    let project = compiled(OURS, "");
    let mut entries = project.entries();
    entries[0].verified = Timestamp::now() + SignedDuration::from_hours(1);
    project.approve(&entries);
    project
        .run("compile -o out")
        .exits(1)
        .says("this machine's clock says")
        .says("if this clock is slow, set it");
    project
        .run(&format!("revoke {} --reason r", digest(1)))
        .exits(0);
}

#[test]
fn a_link_among_the_records_is_an_error_and_not_fewer_approvals() {
    let project = compiled(OURS, "");
    let before = project.tree("out");
    std::fs::rename(
        project.path("approvals/test/r.test"),
        project.path("elsewhere"),
    )
    .unwrap();
    std::os::unix::fs::symlink(
        project.path("elsewhere"),
        project.path("approvals/test/r.test"),
    )
    .unwrap();
    project
        .run("compile -o out")
        .exits(2)
        .says("approvals/test/r.test is a symbolic link");
    assert_eq!(project.tree("out"), before);
}

#[test]
fn a_folder_that_looks_like_a_flag_is_printed_so_that_it_applies() {
    compiled(OURS, "")
        .run("compile --output=-x")
        .exits(0)
        .says("preclear apply ./-x");
}
