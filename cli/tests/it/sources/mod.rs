//! How `sync` runs helm and kustomize.

use preclear_testkit::process::Run;

use crate::common::site::Site;

#[cfg(unix)]
#[test]
fn kustomize_and_helm_get_no_variable_that_holds_or_unlocks_a_key() {
    let Some(site) = Site::new() else { return };
    let project = &site.project;
    site.target("app, {chart: chart}");
    site.chart("chart", "", "");
    project.write("app/kustomization.yaml", "resources: []");
    for program in ["kustomize", "helm"] {
        let log = project.path(&format!("{program}.log"));
        let script = format!("bin/{program}");
        project.write_program(
            &script,
            format!("#!/bin/sh\nexport -p > '{}'\n", log.display()),
        );
    }

    let mut command = site.command("sync --signing-key env://GATE");
    command
        .env("PATH", project.path("bin"))
        .env("GATE", project.read("gate.key"));
    command
        .env("COSIGN_PASSWORD", "")
        .env("VAULT_TOKEN", "x")
        .env("HELM_DEBUG", "false");
    Run::of(&mut command)
        .exits(1)
        .says("helm printed no object");
    for seen in [project.read("kustomize.log"), project.read("helm.log")] {
        assert!(seen.contains("HELM_DEBUG"), "{seen}");
        assert!(
            !["GATE", "COSIGN_PASSWORD", "VAULT_TOKEN"]
                .iter()
                .any(|name| seen.contains(name))
        );
    }
}
