//! The guides to pinning and verifying.

use preclear_testkit::evidence::Format;
use preclear_testkit::tools::{Set, root, tool};

use super::{PINNED, first_release, manifest};
use crate::manual::{Page, Shell, read};

#[test]
fn each_way_to_pin_works_as_printed() {
    let Some(shell) = Shell::new().with(Set::Current, "kustomize") else {
        return;
    };
    let Some(mut shell) = shell.with(Set::Current, "helm") else {
        return;
    };
    let Some(helm_3) = tool(Set::Oldest, "helm") else {
        return;
    };
    shell.export("CHECKOUT", root());
    shell.export("HELM_3", helm_3);
    first_release(&shell);
    let project = &shell.project;
    shell
        .run(r#"cp -R "$CHECKOUT"/{integrations,examples/helm/chart} ."#)
        .exits(0);
    for name in ["manifests/web.json", "overlays/prod/web.json"] {
        project.write(name, manifest("v1"));
    }
    project.write(
        "overlays/prod/kustomization.yaml",
        "resources: [web.json]\n",
    );
    let guide = read("docs/pinning.md").replace("# Helm 3\nhelm", "\"$HELM_3\"");
    let mut page = Page::new(&shell, ".", &guide);

    page.step("--write").exits(0).says(PINNED);
    assert!(project.read("manifests/web.json").contains(PINNED));

    project.write("pin.yaml", read("integrations/kustomize/pin.yaml"));
    project.write(
        "kustomization.yaml",
        "resources: [overlays/prod]\ntransformers: [pin.yaml]\n",
    );
    page.step("--enable-exec").exits(0).says(PINNED);

    assert_eq!(page.step("helm").exits(0).stdout.matches(PINNED).count(), 2);

    page.step("--mutate").exits(0);
    assert!(
        project
            .read("cluster/policy/preclear-production.pin-1-of-1.yaml")
            .contains("'v1':")
    );
}

#[test]
fn each_way_to_verify_works_as_printed() {
    let mut shell = Shell::new();
    shell.export("COSIGN_PASSWORD", "");
    let release = first_release(&shell);
    shell
        .run("cp keys/gate.key cosign.key; rm -r approvals")
        .exits(0);
    shell
        .registry
        .push_signed("acme/web", "v2", &release, Format::Bundle);
    let mut page = Page::new(&shell, ".", &read("docs/verifying.md"));

    page.step("approve").exits(0).says("ghcr.io/acme/web:v2");
    page.step("--layout").exits(0);
}
