//! The jobs check out a repository that has submodules, or files in Git LFS.

use super::{BRANCH, SERVICES, advance_main, propose};
use crate::common::ci::{Event, Hosted, Service};
use crate::common::examples::{first_sync, manifest};
use crate::manual::Shell;

const REQUEST: Event<'_> = Event::PullRequest(BRANCH);

/// The server also has the repository `acme/shared`, with an image that is not approved.
fn beside_a_shared_repository(shell: &Shell) -> Hosted<'_> {
    first_sync(shell);
    let hosted = Hosted::new(shell);
    hosted.runner.write("shared/web.json", manifest("v9"));
    let publish = format!(
        "cd {:?}; git init -b main; git add .; git commit -m Shared; git clone --bare . {:?}",
        hosted.runner.path("shared"),
        hosted.forge.repository("acme/shared"),
    );
    shell.run(&publish).exits(0);
    hosted
}

fn add_submodule(hosted: &Hosted<'_>, address: &str) {
    let shared = hosted.forge.repository("acme/shared");
    let script = format!(
        "git -c protocol.file.allow=always submodule add {shared:?} manifests/shared
        git config --file .gitmodules submodule.manifests/shared.url {address}"
    );
    hosted.shell.run(&script).exits(0);
}

#[test]
fn a_private_submodule_is_fetched_whatever_the_form_of_its_address() {
    let shell = Shell::new();
    let hosted = beside_a_shared_repository(&shell);
    let host = hosted.forge.url().replace("http://", "");
    let addresses = [&format!("git@{host}:acme/shared.git"), "../shared.git"];
    for (service, address) in SERVICES.into_iter().zip(addresses) {
        propose(&shell, BRANCH, || add_submodule(&hosted, address));
        hosted
            .run(service, "check", REQUEST)
            .exits(1)
            .says("web:v9");
        shell.run("rm -rf manifests/shared .git/modules").exits(0);
    }
}

#[test]
fn a_submodule_that_a_change_removes_is_not_judged() {
    let shell = Shell::new();
    let hosted = beside_a_shared_repository(&shell);
    advance_main(&shell, || add_submodule(&hosted, "../shared.git"));
    propose(&shell, BRANCH, || {
        drop(shell.run("git rm manifests/shared").exits(0))
    });
    hosted
        .run(Service::GitHub, "check", REQUEST)
        .exits(0)
        .never_says("web:v9");
}

#[test]
fn a_file_in_git_lfs_is_not_downloaded() {
    let mut shell = Shell::new();
    first_sync(&shell);
    // This filter stands in for Git LFS with no login, as GitHub's runners have it.
    let filter =
        "[filter \"lfs\"]\nrequired\nclean = cat\nsmudge = test $GIT_LFS_SKIP_SMUDGE && cat\n";
    shell
        .project
        .write("runner.gitconfig", filter)
        .write(".gitattributes", "*.png filter=lfs\n")
        .write("logo.png", "A pointer\n");
    shell.export("GIT_CONFIG_SYSTEM", shell.project.path("runner.gitconfig"));
    let hosted = Hosted::new(&shell);
    shell
        .run("rm logo.png; git restore logo.png")
        .exits(128)
        .says("smudge filter lfs failed");
    hosted
        .run(Service::GitHub, "verify", Event::Schedule(""))
        .exits(0);
}
