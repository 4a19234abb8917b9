//! The Action, the GitLab component and the release's scripts. Their services are stood in for.

mod changes;
mod checkouts;
mod guards;
mod guides;
mod installing;
mod jobs;
mod lint;
mod releasing;

use crate::common::ci::Service;
use crate::manual::Shell;

const SERVICES: [Service; 2] = [Service::GitHub, Service::GitLab];
const BRANCH: &str = "renovate/web";

/// Pushes a branch that has one commit more than main.
fn propose(shell: &Shell, branch: &str, change: impl FnOnce()) {
    shell.run("git checkout --force --detach main").exits(0);
    change();
    let branch = crate::common::ci::quote(branch);
    let push = format!("git push --force origin HEAD:refs/heads/{branch}");
    shell
        .run(&format!("git add --all; git commit -m Change; {push}"))
        .exits(0);
}

/// Pushes one commit to main.
fn advance_main(shell: &Shell, change: impl FnOnce()) {
    shell.run("git checkout --force main").exits(0);
    change();
    shell
        .run("git add --all; git commit -m Advance; git push origin main")
        .exits(0);
}

fn bump(shell: &Shell, tag: &str) {
    shell.edit("manifests/web.json", ":v1@", &format!(":{tag}@"));
}
