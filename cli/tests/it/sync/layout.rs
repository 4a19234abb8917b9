//! Where Targets, sources and output may lie.

use super::{Repo, deployment, target};

#[test]
fn a_target_in_a_file_of_its_own_is_read_when_that_file_is_named() {
    let repo = Repo::new("");
    let digest = repo.publish("web", "v1");
    repo.deploy("web", "r.test/web:v1");
    repo.write("eu.yaml", target("eu", "sources: [eu], output: eu-out"));
    repo.write("eu/app.yaml", deployment("web", "r.test/web:v1"));
    repo.online("sync --signing-key gate.key -p preclear.yaml -p eu.yaml")
        .exits(0);
    assert!(repo.read("eu/app.yaml").contains(digest.as_str()));

    repo.run("sync -p eu.yaml")
        .exits(2)
        .says("eu.yaml holds no ImagePolicy");
}

#[test]
fn a_manifest_in_the_output_folder_is_an_error_and_never_passed_over() {
    let repo = Repo::new("");
    repo.release("web", "web", "v1");
    repo.write("out/README.md", "Generated.");
    repo.sync().exits(0);

    repo.edit("preclear.yaml", "['apps/*']", "['apps/*', 'approvals/*']");
    repo.sync().exits(2).says("where no source is read");
    repo.edit("preclear.yaml", "'approvals/*'", "'*/web'");
    repo.write("out/web/app.yaml", deployment("web", "r.test/web:unsigned"));
    repo.sync()
        .exits(2)
        .says("app.yaml is in the output folder")
        .says("preclear.yaml:");
}
