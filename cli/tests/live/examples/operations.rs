//! The guides to releasing and to maintenance, from top to bottom, on a real API server.

use preclear_testkit::api::{first_image, pod};
use preclear_testkit::cluster::Cluster;
use preclear_testkit::evidence::{Evidence, Format};
use preclear_testkit::keys::Key;
use preclear_testkit::tools::Set;
use serde_json::json;

use super::applies_in_the_order_that_flux_is_given;
use crate::common::examples::first_sync;
use crate::manual::{Page, Shell, read, section};

const POLICY: &str = "preclear.yaml";
const WEB: &str = "ghcr.io/acme/web";

#[test]
fn every_step_of_the_guide_has_the_effect_that_it_promises() {
    let Some(cluster) = Cluster::start(Set::Current) else {
        return;
    };
    let shell = Shell::new().with_cluster(&cluster);
    let (api, project, registry) = (&cluster.api, &shell.project, &shell.registry);

    let running =
        || first_image(&api.get("/apis/apps/v1/namespaces/shop/deployments/web")).to_owned();
    let in_shop = |image: &str| pod("shop", &[image]);

    api.namespace("shop", json!({}));
    let release = first_sync(&shell);
    shell
        .run("kubectl apply -k cluster/policy; kubectl apply -f manifests")
        .exits(0);
    api.settle();
    let v1 = running();

    // Release, and roll back.
    let digest = registry.push_signed("acme/web", "v2", &release, Format::Bundle);
    let v2 = format!("{WEB}:v2@{digest}");
    shell.edit("manifests/web.json", ":v1@", ":v2@");
    let mut page = Page::new(&shell, ".", &section("docs/guides/releasing.md", "Release"));
    page.step("git commit").exits(0);
    api.dry_run(&in_shop(&v2)).refused("is not approved");
    page.step("apply").exits(0);
    assert_eq!(running(), v2);
    let mut page = Page::new(
        &shell,
        ".",
        &section("docs/guides/releasing.md", "Roll back"),
    );
    page.step("git restore").exits(0);
    assert_eq!(running(), v1);
    shell
        .run("preclear sync --check; git restore --source HEAD~1 manifests; preclear sync")
        .exits(0);

    let mut page = Page::new(&shell, ".", &read("docs/guides/maintenance.md"));
    page.step("verify").exits(0);

    // Rotate the sign-off key.
    page.step("init").exits(0);
    shell.edit(
        POLICY,
        "  approvers: [gate]",
        "    next: {key: next/keys/gate.pub}\n  approvers: [gate, next]",
    );
    page.step("--reverify").exits(0);
    shell.edit(POLICY, "[gate, next]", "[next]");
    shell.edit(POLICY, "    gate: {key: keys/gate.pub}\n", "");
    shell.run("preclear sync --check").exits(0);

    // Rotate the key that signs images. Only v2 is signed again.
    let v3 = registry
        .push_signed("acme/web", "v3", &release, Format::Bundle)
        .to_string();
    shell
        .run(&format!(
            "preclear approve --image {WEB}:v3 --signing-key next/keys/gate.key"
        ))
        .exits(0);
    let successor = Key::generate();
    project.write("keys/successor.pub", successor.public_pem());
    shell.edit(
        POLICY,
        "  signers:\n",
        "  signers:\n    successor: {key: keys/successor.pub}\n",
    );
    shell.edit(POLICY, "[release]", "[release, successor]");
    shell.run("preclear sync").exits(0);
    registry.attach(
        "acme/web",
        &digest,
        &Evidence::signature(&successor, &digest),
        Format::Legacy,
    );
    shell.edit(POLICY, "[release, successor]", "[successor]");
    shell.run("preclear sync --check").exits(1).says("stale");
    page.step("--drop-failed").exits(0).says(&v3);

    page.step("prune").exits(0);

    // Change the shard count with `apply`, and then as Argo CD or Flux would.
    let enforces = |policies: usize| {
        api.settle();
        let names =
            shell.run("kubectl get validatingadmissionpolicy -l preclear.dev/shards -o name");
        assert_eq!(names.exits(0).stdout.lines().count(), policies);
        api.dry_run(&in_shop(&v2)).admitted();
        api.dry_run(&in_shop(&format!("{WEB}@{v3}")))
            .refused("is not approved");
    };
    shell.edit(POLICY, "  approvals:", "  shards: 2\n  approvals:");
    // The cluster still runs v1, which the new key has not signed.
    shell
        .run("preclear sync; preclear apply cluster/policy")
        .exits(1)
        .says("Deployment web");
    shell.run("kubectl apply -f manifests").exits(0);
    page.step("apply").exits(0).says("Deleted");
    enforces(2);
    let sync = "kubectl apply -k cluster/policy --prune -l preclear.dev/policy \
        --prune-allowlist admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy \
        --prune-allowlist admissionregistration.k8s.io/v1/ValidatingAdmissionPolicyBinding";
    shell.edit(POLICY, "shards: 2", "shards: 3");
    page.step("--keep-old-files").exits(0);
    shell.run("preclear sync --check --keep-old-files").exits(0);
    shell.run(sync).exits(0);
    enforces(2 + 3);
    page.step("sync").exits(0);
    shell.run(sync).exits(0);
    enforces(3);

    // Uninstall.
    shell
        .run("preclear compile -o out --mutate --kubernetes 1.34; kubectl apply -k out")
        .exits(0);
    page.step("delete validating").exits(0);
    page.step("delete mutating").exits(0).says("deleted");
    api.until_admitted(&in_shop(&v1));

    // A cluster is slow to start, so this one serves the GitOps example too.
    shell.run("kubectl delete -f manifests").exits(0);
    applies_in_the_order_that_flux_is_given(&cluster);
}
