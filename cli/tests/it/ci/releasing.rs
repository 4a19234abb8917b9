//! The release's scripts, with the binary under test. `scripts/check-install` does the wheel.

use preclear_testkit::evidence::{Evidence, Format, Signer};
use preclear_testkit::sigstore::{Identity, Instance};
use preclear_testkit::tools::{Set, root};
use serde_json::{Value, json};

use crate::common::ci::{Forge, UPSTREAM, VERSION};
use crate::manual::{Shell, read};

const IMAGE: &str = "up.stream/preclear";

/// A shell whose `dist/` has a whole release, with this program as the binary for this machine.
fn released(binary: &str) -> Option<Shell> {
    let mut shell = Shell::new()
        .with(Set::Current, "crane")?
        .with(Set::Current, "syft")?;
    let forge = Forge::start();
    forge.publish_downloads(&shell);
    shell.export("PRECLEAR_DOWNLOAD_MIRROR", forge.url());
    shell.export("SCRIPTS", root().join("scripts/release"));
    shell.export("HOST", shell.registry.host());
    shell.project.write("base/etc/os-release", "ID=base\n");
    let script = format!(
        r#"tar -cf base.tar -C base etc
        crane append --oci-empty-base --new_layer base.tar --new_tag "$HOST/base:plain"
        for arch in amd64 arm64; do
          crane mutate "$HOST/base:plain" --set-platform "linux/$arch" --tag "$HOST/base:$arch"
        done
        crane index append -m "$HOST/base:amd64" -m "$HOST/base:arm64" --tag "$HOST/base:1"

        for machine in x86_64 aarch64; do
          "$SCRIPTS/archive" dist "$HOME/bin/preclear" "$machine-unknown-linux-gnu"
        done
        "$SCRIPTS/archive" dist "{binary}" "$(uname -m)-unknown-linux-gnu"
        "$SCRIPTS/image" dist "$HOST/base:1" "$HOST/{IMAGE}:{VERSION}" https://example.com/source >digest
        "$SCRIPTS/describe" dist {UPSTREAM} "$HOST/{IMAGE}@$(cat digest)""#
    );
    shell.run(&script).exits(0);
    Some(shell)
}

#[test]
fn the_image_runs_the_main_job_and_the_release_is_described() {
    let Some(shell) = released("$PRECLEAR") else {
        return;
    };
    let unpack = format!(
        r#"for arch in amd64 arm64; do
          mkdir "$arch"; crane export --platform "linux/$arch" "$HOST/{IMAGE}:{VERSION}" | tar -x -C "$arch"
          test -s "$arch/etc/os-release"
          for name in helm kubectl kustomize; do
            test -x "$arch/usr/local/bin/$name"; grep -q "for $arch" "$arch/usr/local/bin/$name"
          done
        done
        ln -s "$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')" image"#
    );
    shell.run(&unpack).exits(0);
    shell
        .run(r#""$SCRIPTS/main-job" image/usr/local/bin/preclear"#)
        .exits(0)
        .says("runs the main job");
    shell.run(r#""$SCRIPTS/main-job" /bin/true"#).exits(2);
    let job = "CI_PROJECT_DIR=. CI_PROJECT_ID=7 CI_PROJECT_PATH=a/b CI_SERVER_URL=http://localhost CI_JOB_TOKEN=t \
               CI_PIPELINE_SOURCE=push image/usr/local/lib/preclear/gitlab check";
    shell.run(job).exits(2).says("only for a merge request");

    let sums = shell.run("cd dist; sha256sum --check SHA256SUMS").exits(0);
    assert_eq!(sums.stdout.lines().count(), 6, "{}", sums.stdout);
    let sbom: Value = serde_json::from_str(&shell.project.read("dist/preclear.spdx.json")).unwrap();
    let packages = sbom["packages"].as_array().unwrap();
    for name in ["preclear-engine", "sigstore-verify"] {
        assert!(packages.iter().any(|it| it["name"] == name), "{name}");
    }
}

#[test]
fn the_images_policy_admits_only_what_the_release_workflow_built_for_a_tag() {
    let Some(shell) = released("$HOME/bin/preclear") else {
        return;
    };
    let instance = Instance::with_logs();
    shell
        .project
        .write("dist/root.json", instance.trusted_root());
    shell
        .run("cd dist; preclear init --key-only; preclear test -p preclear-image.yaml preclear-image.test.yaml")
        .exits(0)
        .says("3 passed");
    let keyless = "      keyless:";
    let own_root = format!("      trustRoot: root.json\n{keyless}");
    shell.edit("dist/preclear-image.yaml", keyless, &own_root);

    let ours = format!("https://github.com/{UPSTREAM}");
    let workflow = format!("{ours}/.github/workflows/release.yaml@refs/tags/v1.0.0");
    let attest = |digest, subject: &str, source: &str, runner: &str| {
        let identity = Identity::new("https://token.actions.githubusercontent.com", subject)
            .claim("sourceRepository", source);
        let predicate = json!({"buildDefinition": {"internalParameters": {"github": {"runner_environment": runner}}}});
        let signer = Signer::Keyless(&instance, &identity);
        let evidence =
            Evidence::attestation(signer, &digest, "https://slsa.dev/provenance/v1", predicate);
        shell
            .registry
            .attach(IMAGE, &digest, &evidence, Format::Bundle);
    };
    let verify = |tag: &str| {
        shell.run(&format!(
            "preclear verify -p dist/preclear-image.yaml --image ghcr.io/{IMAGE}:{tag}"
        ))
    };
    verify(VERSION).exits(1).says("slsa.dev/provenance");
    let digest = shell.project.read("digest").trim().parse().unwrap();
    attest(digest, &workflow, &ours, "github-hosted");
    verify(VERSION).exits(0);

    for (tag, subject, source, runner, reason) in [
        (
            "a",
            workflow.replace("tags/v1.0.0", "heads/main"),
            ours.as_str(),
            "github-hosted",
            "heads/main",
        ),
        (
            "b",
            workflow.replace("release.", "ci."),
            &ours,
            "github-hosted",
            "ci.yaml",
        ),
        (
            "c",
            workflow.replace("Up.Stream", "Up-Stream"),
            &ours,
            "github-hosted",
            "Up-Stream",
        ),
        (
            "d",
            workflow.clone(),
            "https://github.com/other/caller",
            "github-hosted",
            "sourceRepository",
        ),
        ("e", workflow.clone(), &ours, "self-hosted", "where"),
    ] {
        attest(
            shell.registry.push_image(IMAGE, tag),
            &subject,
            source,
            runner,
        );
        verify(tag).exits(1).says(reason);
    }
}

#[test]
fn a_tag_must_be_the_version_and_have_its_notes() {
    let shell = Shell::new();
    shell
        .project
        .write("scripts/release/version", read("scripts/release/version"))
        .write("Cargo.toml", read("Cargo.toml"))
        .write("CHANGELOG.md", "## Unreleased\n\nLater.\n");
    let version = |tag: &str| shell.run(&format!("bash scripts/release/version {tag}"));
    assert_eq!(version("").exits(0).stdout.trim(), VERSION);
    version("v99.0.0").exits(1).says("but Cargo.toml has");
    version(&format!("v{VERSION}"))
        .exits(1)
        .says("has no section");
    let changelog = format!(
        "## Unreleased\n\nLater.\n\n## {VERSION}\n\n### New\n\nThis.\n\n## 0.0.1\n\nEarlier.\n"
    );
    shell.project.write("CHANGELOG.md", changelog);
    let notes = version(&format!("v{VERSION}")).exits(0).stdout;
    assert_eq!(notes.trim(), "### New\n\nThis.");
}
