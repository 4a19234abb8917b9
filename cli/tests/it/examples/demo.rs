//! The README's first command, its picture, and the other uses of the quickstart's images.

use preclear_testkit::tools::root;

use super::clone;
use crate::manual::{Page, read, section};
use crate::project::BINARY;

#[test]
fn the_first_command_does_the_whole_job_twice_with_no_network_and_leaves_nothing() {
    let mut shell = clone();
    // This cargo puts the binary under test where the real one puts what it builds.
    let cargo = format!("#!/bin/sh\nmkdir -p target/debug && ln -sf '{BINARY}' target/debug/\n");
    shell.project.write("cargo", cargo);
    shell
        .run("chmod +x cargo; mv cargo ~/bin; mkdir tmp")
        .exits(0);
    shell.export("PRECLEAR", "");
    shell.export("TMPDIR", shell.project.path("tmp"));
    let before = shell.project.tree("examples");

    for _ in 0..2 {
        let mut page = Page::new(&shell, ".", &section("README.md", ""));
        let run = page.step("demo").exits(0);
        let run = run.says("approved ghcr.io/acme/web:v1@sha256:");
        let run = run.says("image signed by release").says("2 admitted");
        let run = run.says("image: ghcr.io/acme/web:v1@sha256:");
        let run = run.says("preclear-quickstart.1-of-1.yaml");
        run.says("is not approved").says("1 denied");
    }
    assert_eq!(shell.project.tree("examples"), before);
    let left = shell.project.tree("tmp").into_keys();
    assert_eq!(left.filter(|it| !it.ends_with(".lock")).count(), 0);
    assert!(shell.registry.take_requests().is_empty());
}

#[test]
fn the_first_command_fails_if_another_key_signed_the_images() {
    let shell = clone();
    let swap = "cd examples/quickstart; cp keys/gate.pub keys/release.pub; ./demo";
    shell.run(swap).exits(1).says("not signed with that key");
}

#[test]
fn the_picture_is_of_what_the_first_command_prints() {
    let shell = clone();
    let script = root().join("scripts/draw-demo");
    let drawn = shell.run(&format!("'{}'", script.display())).exits(0);
    assert!(
        drawn.stdout == read("examples/quickstart/demo.svg"),
        "run `scripts/draw-demo >examples/quickstart/demo.svg`. It now draws:\n{}",
        drawn.stdout
    );
}

#[test]
fn the_quickstart_still_builds_from_the_top_with_no_key() {
    let shell = clone();
    let build = "preclear build examples/quickstart/manifests -p examples/quickstart/preclear.yaml \
                 --layout examples/quickstart/images -o dist";
    shell.run(build).exits(0).says("2 admitted");
    assert!(
        shell
            .project
            .path("dist/policy/kustomization.yaml")
            .exists()
    );
}

#[test]
fn the_example_of_the_library_approves_a_signed_image() {
    let mut shell = clone();
    shell.export("TMPDIR", shell.project.path(""));
    let mut page = Page::new(&shell, ".", &read("docs/reference/library.md"));
    let run = page.step("approve").exits(0).says("5 passed");
    run.says("approved ghcr.io/acme/web:v1@sha256:")
        .says("image signed by release");
}
