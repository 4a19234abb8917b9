//! The guides and reference pages whose commands need no cluster.

use preclear_testkit::evidence::Format;
use preclear_testkit::tools::{Set, root, tool};

use super::{PINNED, first_release, first_sync, manifest};
use crate::common::examples::TARGET;
use crate::manual::{Page, Shell, blocks, read, section};
use crate::project::policy_text;

const POLICY: &str = "preclear.yaml";

fn with_renderers() -> Option<Shell> {
    Shell::new()
        .with(Set::Current, "kustomize")?
        .with(Set::Current, "helm")
}

#[test]
fn each_stage_works_as_printed() {
    let (Some(mut shell), Some(helm_3)) = (with_renderers(), tool(Set::Oldest, "helm")) else {
        return;
    };
    shell.export("CHECKOUT", root());
    shell.export("HELM_3", helm_3);
    first_release(&shell);
    let project = &shell.project;
    let prepare =
        r#"cp -R "$CHECKOUT"/{integrations,examples/helm/chart} .; rm -r approvals cluster"#;
    shell.run(prepare).exits(0);
    for name in ["manifests/web.json", "overlays/prod/web.json"] {
        project.write(name, manifest("v1"));
    }
    project.write(
        "overlays/prod/kustomization.yaml",
        "resources: [web.json]\n",
    );
    let mut page = Page::new(&shell, ".", &read("docs/guides/stages.md"));

    page.step("--write")
        .exits(0)
        .says("1 approved")
        .says("1 admitted");
    assert!(project.read("manifests/web.json").contains(PINNED));
    page.step("--check").exits(0).says("is up to date");
    assert!(project.read("preclear.sarif").contains("\"2.1.0\""));
    page.step("preclear build").exits(0);
    assert!(project.read("dist/workloads/web.json").contains(PINNED));

    page.step("preclear pin -").exits(0).says(PINNED);
    project.write("pin.yaml", read("integrations/kustomize/pin.yaml"));
    project.write(
        "kustomization.yaml",
        "resources: [overlays/prod]\ntransformers: [pin.yaml]\n",
    );
    page.step("--enable-exec").exits(0).says(PINNED);

    page.step("plugin install").exits(0).says(PINNED);
    shell.run(r#"ln -sf "$HELM_3" "$HOME/bin/helm""#).exits(0);
    page.step("preclear-post-renderer").exits(0).says(PINNED);

    page.step("--save-evidence").exits(0);
    shell.registry.take_requests();
    page.step("--layout").exits(0).says("signed by release");
    assert!(shell.registry.take_requests().is_empty());
}

#[test]
fn pinning_in_the_cluster_compiles_as_printed() {
    let shell = Shell::new();
    first_release(&shell);
    let mut page = Page::new(&shell, ".", &read("docs/reference/pinning.md"));
    page.step("--mutate").exits(0);
    let pins = "cluster/policy/preclear-production.pin-1-of-1.yaml";
    assert!(shell.project.read(pins).contains("'v1':"));
}

#[test]
fn an_image_is_refused_until_cosign_has_signed_it_as_the_guide_says() {
    let Some(mut shell) = Shell::new().with(Set::Current, "cosign") else {
        return;
    };
    // cosign takes no mirror, so the images have the registry's own name. It must use no public log.
    let host = shell.registry.host();
    let digest = shell.registry.push_image("acme/web", "v1");
    shell.export("IMAGE", format!("{host}/acme/web@{digest}"));
    shell.export("COSIGN_PASSWORD", "");
    shell.export("COSIGN_USE_SIGNING_CONFIG", "false");
    shell.export("COSIGN_TLOG_UPLOAD", "false");
    let spec = blocks(&read("docs/guides/signing.md"), "yaml")[0].replace("ghcr.io", &host);
    shell.project.write(
        POLICY,
        format!("{TARGET}{}{spec}", policy_text("production", "")),
    );
    shell.project.write(
        "manifests/web.json",
        manifest("v1").replace("ghcr.io", &host),
    );
    shell.run("preclear init --key-only").exits(0);
    let mut page = Page::new(&shell, ".", &read("docs/guides/signing.md"));

    page.step("generate-key-pair").exits(0);
    page.block("preclear verify")
        .exits(1)
        .says("it is unsigned");
    page.step("cosign sign").exits(0);
    page.block("preclear verify")
        .exits(0)
        .says("signed by release");
    page.step("preclear sync").exits(0).says("1 admitted");
}

#[test]
fn cosign_checks_a_sign_off_as_printed_and_refuses_an_edited_record() {
    let Some(mut shell) = Shell::new().with(Set::Current, "cosign") else {
        return;
    };
    first_sync(&shell);
    shell.export("RECORD", shell.project.records().remove(0));
    shell.export("SIGN_OFF", shell.project.sign_offs().remove(0));
    let mut page = Page::new(&shell, ".", &read("docs/reference/files.md"));
    page.step("verify-blob-attestation")
        .exits(0)
        .says("Verified OK");
    shell
        .project
        .edit_records(|text| text.replace("- v1", "- v2"));
    page.block("verify-blob-attestation")
        .exits(1)
        .says("digest");
}

#[test]
fn the_target_in_the_guide_pins_each_kind_of_source() {
    let Some(mut shell) = with_renderers() else {
        return;
    };
    shell.export("CHECKOUT", root());
    first_sync(&shell);
    let project = &shell.project;
    let target = blocks(&read("docs/guides/sources.md"), "yaml")
        .remove(0)
        .unwrap();
    shell.edit(POLICY, TARGET, &format!("{target}---\n"));
    shell
        .run(r#"mkdir charts; cp -R "$CHECKOUT/examples/helm/chart" charts/web"#)
        .exits(0);
    project
        .write("prod/web.yaml", "replicas: 2\n")
        .write("apps/web/base/web.json", manifest("v1"))
        .write(
            "apps/web/base/kustomization.yaml",
            "resources: [web.json]\n",
        )
        .write(
            "apps/web/overlays/prod/kustomization.yaml",
            "resources: [../../base]\n",
        );

    let mut page = Page::new(&shell, ".", &read("docs/guides/sources.md"));
    page.step("sync").exits(0).says("3 admitted");
    for folder in ["apps/web", "charts/web"] {
        let is_pinned = project
            .tree(folder)
            .values()
            .any(|text| text.contains("sha256:"));
        assert!(is_pinned, "{folder}");
    }
}

#[test]
fn a_registry_source_is_read_only_by_the_command_in_the_guide() {
    let shell = Shell::new();
    let release = first_sync(&shell);
    shell.edit(
        POLICY,
        "[manifests]",
        "[manifests, {registry: ghcr.io/acme/jobs/etl}]",
    );
    shell
        .registry
        .push_signed("acme/jobs/etl", "v7", &release, Format::Bundle);
    shell.run("preclear sync").exits(0).never_says("etl:v7");
    let mut page = Page::new(&shell, ".", &read("docs/guides/outside-git.md"));
    page.step("--live").exits(0).says("etl:v7");
}

#[test]
fn a_pull_request_fails_its_check_until_the_job_with_the_key_has_run() {
    let mut shell = Shell::new();
    let release = first_sync(&shell);
    shell.export("PRECLEAR_SIGNING_KEY", shell.project.read("keys/gate.key"));
    shell
        .run("git update-ref refs/remotes/origin/main HEAD")
        .exits(0);
    shell
        .registry
        .push_signed("acme/web", "v2", &release, Format::Bundle);
    shell.edit("manifests/web.json", ":v1@", ":v2@");

    let mut page = Page::new(
        &shell,
        ".",
        &section("docs/guides/releasing.md", "Pull requests"),
    );
    page.block("--check").exits(1).says("web:v2");
    page.block("PRECLEAR_SIGNING_KEY").exits(0).says("web:v2");
    page.block("--check").exits(0);
}

#[test]
fn the_cases_in_the_guide_pass_and_its_diff_finds_a_loosening() {
    let shell = Shell::new();
    let start = "mkdir work; cd work; preclear init key-signed --key; cp keys/gate.pub keys/release.pub
        git init -b main; git add .; git commit -m First; git update-ref refs/remotes/origin/main HEAD";
    shell.run(start).exits(0);
    let cases = blocks(&read("docs/guides/testing.md"), "yaml");
    shell.project.write("work/preclear.test.yaml", &cases[0]);

    let mut page = Page::new(&shell, "work", &read("docs/guides/testing.md"));
    page.step("preclear test").exits(0).says("3 passed");
    shell.edit(
        "work/preclear.yaml",
        "  rules:",
        "  unmatched: allow\n  rules:",
    );
    page.step("preclear diff")
        .exits(0)
        .says("Loosens the policy")
        .says("unmatched");
}
