//! The Action installs only what its maker vouches for.

use std::process::Command;

use preclear_testkit::process::Run;
use preclear_testkit::tools::release_tool;
use serde_json::Value;

use crate::common::ci::{COMMIT, Event, Hosted, UPSTREAM, VERSION};
use crate::manual::{Shell, read};

fn install(hosted: &Hosted<'_>, adjust: impl FnOnce(&mut Value)) -> Run {
    hosted.github("upkeep", Event::Push("main"), |context| {
        context["with"]["command"] = "install".into();
        adjust(context);
    })
}

fn installed(hosted: &Hosted<'_>) -> Vec<String> {
    hosted.runner.write("job/temp/preclear/bin/.keep", "");
    let names = hosted.runner.tree("job/temp/preclear/bin").into_keys();
    names.filter(|name| name != ".keep").collect()
}

#[test]
fn a_download_with_another_checksum_is_not_installed() {
    let shell = Shell::new();
    let hosted = Hosted::new(&shell);
    install(&hosted, |_| {}).exits(0);
    assert_eq!(
        installed(&hosted),
        ["helm", "kubectl", "kustomize", "preclear"]
    );
    assert!(hosted.runner.read("job/path").ends_with("preclear/bin\n"));

    let disk = hosted.forge.disk.root();
    for (name, pattern) in [
        ("kustomize", "kustomize_*.gz"),
        ("kubectl", "kubectl"),
        ("helm", "helm-*.gz"),
        ("preclear", "preclear-*.gz"),
    ] {
        let damage =
            format!("find {disk:?}/files -type f -name '{pattern}' -exec truncate -s +1 {{}} +");
        shell.run(&damage).exits(0);
        install(&hosted, |_| {})
            .exits(1)
            .says(&format!("error: {name}"))
            .says("has the checksum");
        assert!(!installed(&hosted).contains(&name.into()));
    }
    hosted.forge.disk.remove_folder(&hosted.forge.release());
    install(&hosted, |_| {}).exits(1).says("cannot download");
}

#[test]
fn an_archive_needs_provenance_from_the_pinned_commit_or_else_a_given_checksum() {
    let shell = Shell::new();
    let hosted = Hosted::new(&shell);
    let asked = install(&hosted, |_| {}).exits(0).says(&format!(
        "--repo {UPSTREAM} --source-ref refs/tags/v{VERSION} --source-digest {COMMIT} \
         --signer-workflow {UPSTREAM}/.github/workflows/release.yaml --deny-self-hosted-runners"
    ));
    install(&hosted, |it| it["github"]["action_ref"] = "v1".into()).exits(0);
    install(&hosted, |it| {
        it["github"]["action_ref"] = "f".repeat(40).into()
    })
    .exits(1)
    .says("is not known to be built from");

    // The archives and their checksums agree, but no release workflow has made them.
    hosted.forge.disk.write("bin/attested", "");
    install(&hosted, |_| {})
        .exits(1)
        .says("is not known to be built from");
    assert_eq!(installed(&hosted), [""; 0]);
    let sums = hosted
        .forge
        .disk
        .read(&format!("{}/SHA256SUMS", hosted.forge.release()));
    let ours = sums.lines().find(|it| it.contains(std::env::consts::ARCH));
    install(&hosted, |it| {
        it["with"]["checksum"] = ours.unwrap()[..64].into()
    })
    .exits(0)
    .never_says("gh attestation");
    install(&hosted, |it| it["with"]["checksum"] = "0".repeat(64).into())
        .exits(1)
        .says("has the checksum");

    let Some(gh) = release_tool("gh") else { return };
    let mut help = Command::new(gh);
    help.env_clear()
        .env("HOME", hosted.runner.root())
        .env("DO_NOT_TRACK", "1")
        .args(["attestation", "verify", "--help"]);
    let help = Run::of(&mut help).exits(0).stdout;
    for flag in asked
        .stdout
        .split_whitespace()
        .filter(|it| it.starts_with("--"))
    {
        assert!(help.contains(&format!(" {flag} ")), "gh has no {flag}");
    }
}

#[test]
fn the_jobs_and_the_release_use_the_versions_that_the_tests_run() {
    let tested = read("scripts/install-tools");
    let used = read("integrations/ci/install") + &read(".github/workflows/release.yaml");
    let pins = regex::regex!(r"\b([a-z]+)==?(\d+\.\d+\.\d+)");
    let mut names = Vec::new();
    for (_, [name, version]) in pins.captures_iter(&used).map(|it| it.extract()) {
        let package = name.replace("kubectl", "kubernetes-client");
        assert!(
            tested.contains(&format!("{package}={version}")),
            "{name} {version}"
        );
        names.push(name);
    }
    assert_eq!(
        names.join(" "),
        "helm kustomize kubectl maturin uv crane syft uv"
    );
}
