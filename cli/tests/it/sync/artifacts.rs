//! OCI artifacts of manifests, under Flux and Argo CD.

use std::process::Command;

use preclear_testkit::process::Run;
use preclear_testkit::tools::{Set, tool};

use super::{Repo, deployment};

const FLUX_LAYER: &str = "application/vnd.cncf.flux.content.v1.tar+gzip";
const TAR: &str = "application/vnd.oci.image.layer.v1.tar";

/// The folder `vendor` has `web` in `plain`, `api` in an overlay, and `job` in a folder below.
fn repo() -> Option<Repo> {
    tool(Set::Current, "helm")?;
    let repo = Repo::new("");
    repo.write("vendor/plain/web.yaml", deployment("web", "r.test/web:v1"));
    repo.write(
        "vendor/plain/tests/job.yaml",
        deployment("job", "r.test/job:v1"),
    );
    repo.write(
        "vendor/overlay/api.yaml",
        deployment("api", "r.test/api:v1"),
    );
    repo.write("vendor/overlay/kustomization.yaml", "resources: [api.yaml]");
    Some(repo)
}

/// helm, which is asked whether an artifact is a chart, expects TLS on loopback too.
fn sync(repo: &Repo) -> Run {
    let host = repo.registry.host();
    repo.online(&format!("sync --signing-key gate.key --plain-http {host}"))
}

fn archive(repo: &Repo, arguments: &str) -> Vec<u8> {
    let mut tar = Command::new("tar");
    tar.args(["-cf", "vendor.tar"]).args(arguments.split(' '));
    repo.here(&mut tar).exits(0);
    std::fs::read(repo.path("vendor.tar")).unwrap()
}

fn flux(repo: &Repo, source: &str, path: &str) {
    let objects = format!(
        "apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {{name: vendor}}
spec: {{url: 'oci://{}/vendor', {source}}}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {{name: vendor}}
spec:
  sourceRef: {{kind: OCIRepository, name: vendor}}
  path: {path}
",
        repo.registry.host()
    );
    repo.write("apps/vendor/all.yaml", objects);
}

fn argo(repo: &Repo, revision: &str, path: &str) {
    let application = format!(
        "apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {{name: vendor}}
spec:
  source:
    repoURL: oci://{}/vendor
    targetRevision: '{revision}'
    path: {path}
",
        repo.registry.host()
    );
    repo.write("apps/vendor/all.yaml", application);
}

#[test]
fn flux_pins_an_artifacts_images_in_its_kustomization_and_follows_the_next_version() {
    let Some(repo) = repo() else { return };
    repo.edit(
        "preclear.yaml",
        "output: out",
        "output: out, exclude: [tests]",
    );
    repo.publish("job", "v1");

    for (version, tag) in [("1.0.0", "v1"), ("2.0.0", "v2")] {
        let digest = repo.publish("web", tag);
        let image = format!("r.test/web:{tag}");
        repo.write("vendor/plain/web.yaml", deployment("web", &image));
        let files = archive(&repo, "-z -C vendor .");
        repo.registry
            .push_artifact("vendor", version, &[(FLUX_LAYER, &files)]);
        match tag {
            "v1" => flux(&repo, "ref: {tag: 1.0.0}", "./plain"),
            _ => repo.edit("apps/vendor/all.yaml", "1.0.0", version),
        }

        repo.online("sync --check").exits(1).says(&image);
        sync(&repo).exits(0).says("2 workloads: 2 admitted");
        let written = repo.read("apps/vendor/all.yaml");
        assert!(written.contains(&format!("{tag}@{digest}")), "{written}");
        assert_eq!(written.matches("name: r.test/web").count(), 1, "{written}");
    }

    repo.registry.take_requests();
    repo.online("sync --check").exits(0);
    assert!(repo.registry.take_requests().is_empty());
}

#[test]
fn an_artifact_that_was_replaced_is_fetched_again_before_its_images_are_approved() {
    let Some(repo) = repo() else { return };
    let push = |tag: &str| {
        let image = format!("r.test/web:{tag}");
        repo.publish("web", tag);
        repo.write("vendor/plain/web.yaml", deployment("web", &image));
        let files = archive(&repo, "-C vendor/plain web.yaml");
        repo.registry
            .push_artifact("vendor", "1.0.0", &[(TAR, &files)]);
    };
    push("v1");
    flux(&repo, "ref: {tag: 1.0.0}", ".");
    repo.online("sync --check").exits(1).says("r.test/web:v1");

    push("v2");
    let run = sync(&repo).exits(0).says("web:v2").never_says("web:v1");
    run.never_says("hidden-image");
    let again = repo.online("sync --check -v").exits(0);
    again.never_says(r#"running kustomize "build""#);
}

#[test]
fn flux_takes_the_layer_that_is_selected_without_the_files_that_are_ignored() {
    let Some(repo) = repo() else { return };
    repo.publish("web", "v1");
    let (other, files) = (
        archive(&repo, "-z -C vendor/overlay ."),
        archive(&repo, "-z -C vendor/plain ."),
    );
    let layers = [(TAR, &other[..]), (FLUX_LAYER, &files[..])];
    let digest = repo.registry.push_artifact("vendor", "any", &layers);

    let source = format!("ref: {{tag: latest, digest: '{digest}'}}, ignore: tests/");
    flux(&repo, &source, ".");
    sync(&repo).exits(1).says("r.test/api:v1");
    flux(
        &repo,
        &format!("{source}, layerSelector: {{mediaType: {FLUX_LAYER}}}"),
        ".",
    );
    sync(&repo).exits(0).says("1 workload: 1 admitted");

    argo(&repo, digest.as_str(), ".");
    sync(&repo).exits(1).says("has no one layer of manifests");
}

#[test]
fn argo_cd_reads_an_artifact_as_a_folder_and_pins_an_overlay_in_the_application() {
    let Some(repo) = repo() else { return };
    let (web, api) = (repo.publish("web", "v1"), repo.publish("api", "v1"));
    let pinned = deployment("web", &format!("r.test/web:v1@{web}"));
    repo.write("vendor/web.yaml", pinned);
    let files = archive(&repo, "-C vendor .");
    repo.registry
        .push_artifact("vendor", "1.0.0", &[(TAR, &files)]);

    argo(&repo, "1.0.0", ".");
    sync(&repo).exits(0).says("1 workload: 1 admitted");
    repo.registry.take_requests();
    repo.online("sync --check").exits(0);
    assert!(repo.registry.take_requests().is_empty());

    argo(&repo, "1.0.0", "overlay");
    sync(&repo).exits(0);
    let written = repo.read("apps/vendor/all.yaml");
    assert!(
        written.contains(&format!("r.test/api:v1@{api}")),
        "{written}"
    );

    argo(&repo, "1.0.0", "plain");
    sync(&repo)
        .exits(1)
        .says("pin it before the artifact is pushed");
    argo(&repo, "1.0.0", "absent");
    sync(&repo).exits(1).says("its artifact has no absent");
}

#[test]
fn an_artifact_under_a_tag_that_moves_is_not_fetched_and_one_that_is_missing_is_no_verdict() {
    let Some(repo) = repo() else { return };
    for source in ["ref: {tag: latest}", "ref: {semver: 1.x}"] {
        flux(&repo, source, ".");
        sync(&repo)
            .exits(1)
            .says("by neither version nor digest")
            .says("code: not-rendered");
    }
    assert!(repo.registry.take_requests().is_empty());

    flux(&repo, "ref: {tag: 1.0.0}", ".");
    sync(&repo).exits(3).says("cannot fetch the artifact");
}

#[test]
fn nothing_of_an_artifact_leads_out_of_it() {
    let Some(repo) = repo() else { return };
    let push = |version, arguments| {
        let files = archive(&repo, arguments);
        repo.registry
            .push_artifact("vendor", version, &[(TAR, &files)]);
    };

    push(
        "1.0.0",
        "--absolute-names -C vendor/plain ../overlay/api.yaml",
    );
    flux(&repo, "ref: {tag: 1.0.0}", ".");
    sync(&repo).exits(2).says("is outside it");

    let link = repo.path("vendor/overlay/link.yaml");
    std::os::unix::fs::symlink(repo.path("vendor/plain/web.yaml"), link).unwrap();
    push("2.0.0", "-C vendor/overlay link.yaml");
    argo(&repo, "2.0.0", ".");
    sync(&repo).exits(1).says("\"link.yaml\" is a link");

    flux(&repo, "ref: {tag: 2.0.0}", "../..");
    sync(&repo).exits(1).says("code: nothing-checked");
}

#[test]
fn no_file_is_lost_to_a_gzip_member_to_exclude_or_to_a_sourceignore_that_flux_does_not_read() {
    let Some(repo) = repo() else { return };
    repo.edit(
        "preclear.yaml",
        "output: out",
        "output: out, exclude: [plain]",
    );
    repo.publish("web", "v1");
    repo.publish("job", "v1");
    repo.write("vendor/.sourceignore", "tests/");
    let files = archive(&repo, "-C vendor .sourceignore plain");
    // The first member ends with the first file, after a block each for its header and its text.
    let mut members = Vec::new();
    for part in [&files[..1024], &files[1024..]] {
        repo.write("part", part);
        repo.here(Command::new("gzip").args(["--force", "part"]))
            .exits(0);
        members.extend(std::fs::read(repo.path("part.gz")).unwrap());
    }
    repo.registry
        .push_artifact("vendor", "1.0.0", &[(FLUX_LAYER, &members)]);

    flux(&repo, "ref: {tag: 1.0.0}", "./plain");
    sync(&repo).exits(0).says("1 workload: 1 admitted");
    flux(
        &repo,
        "ref: {tag: 1.0.0}, layerSelector: {operation: copy}",
        "./plain",
    );
    sync(&repo).exits(0).says("2 workloads: 2 admitted");
}
