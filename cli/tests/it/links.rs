//! A commit cannot have a file outside the checkout read or written, and a user can.

use crate::common::examples::{first_sync, manifest};
use crate::manual::Shell;

const SECRET: &str = "hunter2";
const LEAVES: &str = "leads out of the checkout";

/// A checkout that is in sync. Its user's home, which is outside it, has a file with a secret.
fn checkout() -> Shell {
    let shell = Shell::new();
    first_sync(&shell);
    let write = format!("echo 'token: [{SECRET}' | tee ~/private >.git/private");
    shell.run(&write).exits(0);
    shell
}

/// Puts one change on top of the first commit, and has Git track it.
fn change(shell: &Shell, script: &str) {
    let script = format!("git reset --hard; git clean -fd; {script}; git add --all");
    shell.run(&script).exits(0);
}

#[test]
fn no_file_of_a_project_is_read_through_a_tracked_link_that_leaves_the_checkout() {
    let shell = checkout();
    let sign_off = shell.project.sign_offs().remove(0);
    for (file, command) in [
        ("preclear.yaml", "sync --check"),
        ("preclear.yaml", "apply"),
        ("preclear.yaml", "revoke ghcr.io/acme/web:v1 --reason Test"),
        ("target.yaml", "sync --check -p ."),
        ("keys/gate.pub", "sync --check"),
        ("preclear.lock", "sync --check"),
        (&sign_off, "sync --check"),
        ("cluster/policy/pins.txt", "sync --check"),
        (
            "cluster/policy/kustomization.yaml",
            "compile -o cluster/policy",
        ),
        ("preclear.test.yaml", "test"),
        ("manifests/web.json", "check manifests"),
        ("dump.json", "audit dump.json"),
        ("old.yaml", "import old.yaml"),
        ("bundle.json", "verify --bundle bundle.json"),
        ("index.json", "verify --layout ."),
    ] {
        change(&shell, &format!("ln -sf ~/private {file}"));
        let run = shell.run(&format!("preclear {command}"));
        run.never_says(SECRET)
            .says(&format!("{file} {LEAVES}"))
            .exits(2);
    }

    let record = shell.project.records().remove(0);
    change(&shell, &format!("ln -sf ~/private {record}"));
    let run = shell.run("preclear sync --check").exits(2);
    run.says("is a symbolic link").never_says(SECRET);
}

#[test]
fn nor_by_a_longer_way_nor_from_gits_own_folder() {
    let shell = checkout();
    for (script, policy) in [
        ("ln -sf .git/private preclear.yaml", "preclear.yaml"),
        (
            "ln -s ~ home; ln -sf home/private preclear.yaml",
            "preclear.yaml",
        ),
        ("ln -s ~ policies", "policies/"),
        ("ln -sf /dev/stdin preclear.yaml", "preclear.yaml"),
        (
            r#"ln -sf ~/private preclear.yaml; ln -s "$PWD/preclear.yaml" ~/mine.yaml"#,
            "~/mine.yaml",
        ),
    ] {
        change(&shell, script);
        let run = shell.run(&format!(
            "preclear sync --check -p {policy} < <(cat ~/private)"
        ));
        run.exits(2).says(LEAVES).never_says(SECRET);
    }

    change(&shell, "ln -sf ~/private preclear.yaml");
    let without_git = shell.run(r#"PATH=~/bin "$PRECLEAR" test"#);
    without_git.exits(2).says(LEAVES).never_says(SECRET);
}

#[test]
fn a_trust_root_that_is_only_a_token_is_not_quoted() {
    let shell = checkout();
    shell.project.write("token.json", format!("{SECRET:?}"));
    let signer = "{trustRoot: token.json, keyless: {issuer: 'https://ci.test', subject: ci}}";
    shell.edit("preclear.yaml", "{key: keys/release.pub}", signer);
    let run = shell.run("preclear sync --check").exits(2);
    run.says("token.json is not a JSON object")
        .never_says(SECRET);
}

#[test]
fn nothing_is_written_through_a_tracked_link_that_leaves_the_checkout() {
    let shell = checkout();
    change(&shell, "mkdir ~/empty; ln -s ~/empty out");
    for command in ["compile -o out/policy", "init --key-only -o out"] {
        shell
            .run(&format!("preclear {command}"))
            .exits(2)
            .says(LEAVES);
    }
    assert_eq!(shell.run("ls -A ~/empty").exits(0).stdout, "");
}

#[test]
fn a_link_that_stays_inside_or_is_the_users_own_is_followed() {
    let shell = checkout();
    change(&shell, "mv keys/gate.pub gate.pub; ln -s ../gate.pub keys/");
    shell.run("preclear sync --check").exits(0);

    // A build tool leaves such a link to its output.
    shell.project.write("unpinned.json", manifest("v1"));
    shell
        .run("mkdir ~/built; mv unpinned.json ~/built; ln -s ~/built result")
        .exits(0);
    for input in ["~/built", "result", "result/unpinned.json"] {
        let run = shell.run(&format!("preclear check {input}"));
        run.exits(1).says("has no digest");
    }
    shell
        .run("git add result; preclear check result")
        .exits(2)
        .says(LEAVES);

    // The checkout lies under a linked folder, first in no repository and then in one of dotfiles.
    let through_link = "cd /; preclear sync --check -p ~/work/preclear.yaml";
    shell.run(r#"ln -s "$PWD" ~/work"#).exits(0);
    shell.run(through_link).exits(0);
    shell.run("git init ~").exits(0);
    shell.run(through_link).exits(0);
}
