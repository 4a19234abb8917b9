//! Pins in files that come to be shared, and in lists that another tool rewrites.

use super::charts::{AS_A_HOOK, TAG};
use super::gitops::{application, helm_release};
use super::*;

/// The Target `prod` has pinned a base that was its own, and now `dev` reads that base too.
fn newly_shared(base: &str) -> Option<Checkout> {
    let mut checkout = Checkout::new("sources: [prod]")?;
    checkout
        .chart("web", TAG)
        .write(
            "web/values.yaml",
            "image: {repository: r.example/web, tag: ''}",
        )
        .write("base/web.yaml", base)
        .write("base/kustomization.yaml", "resources: [web.yaml]\n");
    for overlay in ["dev", "prod"] {
        let text = format!("namespace: {overlay}\nresources: [../base]\n");
        checkout.write(&format!("{overlay}/kustomization.yaml"), &text);
    }
    checkout.sync();
    assert!(checkout.read("base/web.yaml").contains("v1@<web:v1>"));
    checkout.targets.push("sources: [dev]".into());
    Some(checkout)
}

#[test]
fn a_pin_in_a_base_that_has_come_to_be_shared_is_mended_there_when_its_tag_is_raised() {
    for base in [
        pod("web", "r.example/web:v1"),
        helm_release("web", "web", "  values:\n    image: {tag: v1}"),
    ] {
        let Some(checkout) = newly_shared(&base) else {
            return;
        };
        checkout.replace("base/web.yaml", "v1@", "v2@");
        let pinned = checkout.pin();
        assert_eq!(images(&pinned.units), ["web:v2@<web:v2>"; 2]);
        assert_eq!(pinned.edits.len(), 1);
        assert!(checkout.read("base/web.yaml").contains("v2@<web:v2>"));
    }
}

#[test]
fn a_shared_digest_stays_while_another_source_runs_its_tag() {
    let spec = "sources: [{chart: web, values: [all.yaml]}, {chart: web, release: b, values: [all.yaml, b.yaml]}]";
    let Some(checkout) = Checkout::new(spec) else {
        return;
    };
    let shared = "image: {tag: v1, digest: '<web:v1>'}";
    checkout
        .chart("web", &format!("{TAG}@{{{{ .Values.image.digest }}}}"))
        .write("all.yaml", shared)
        .write("b.yaml", "image:\n  tag: v2\n");
    assert_eq!(checkout.sync(), ["web:v1@<web:v1>", "web:v2@<web:v2>"]);
    assert_eq!(checkout.read("all.yaml"), shared);
}

#[test]
fn a_second_target_follows_the_chart_too_and_its_patch_is_written_as_lines() {
    let Some(mut checkout) = Checkout::new("sources: [prod]") else {
        return;
    };
    checkout
        .chart("web", TAG)
        .write("base/web.yaml", &helm_release("web", "web", ""))
        .write("base/kustomization.yaml", "resources: [web.yaml]\n")
        .replace("web/templates/pod.yaml", "metadata:", AS_A_HOOK);
    let patches = "patches: [{target: {kind: None}, path: none.yaml}] # ours\n";
    for overlay in ["dev", "prod"] {
        let text = format!("namespace: {overlay}\nresources: [../base]\n{patches}");
        checkout.write(&format!("{overlay}/kustomization.yaml"), &text);
        checkout.write(&format!("{overlay}/none.yaml"), &pod("none", "none"));
    }
    checkout.sync();
    checkout.targets.push("sources: [dev]".into());

    checkout.assert_follows_the_chart_to_v3();
    let written = checkout.read("dev/kustomization.yaml");
    assert!(
        written.contains("patches: # ours\n  - {target: {kind: None}, path: none.yaml}\n"),
        "{written}"
    );
    assert!(
        written.matches("patch: |").count() == 1 && !written.contains("\\n"),
        "{written}"
    );
}

#[test]
fn an_entry_of_ours_is_used_again_after_renovate_has_raised_it_with_the_base() {
    let Some(checkout) = Checkout::new("sources: [dev, prod]") else {
        return;
    };
    checkout
        .write("base/web.yaml", &pod("web", "r.example/web:v1"))
        .write("base/kustomization.yaml", "resources: [web.yaml]\n")
        .write("dev/kustomization.yaml", "resources: [../base]\n")
        .write("prod/kustomization.yaml", "resources: [../base]\n");
    checkout.sync();
    let before = checkout.read("prod/kustomization.yaml");

    checkout.replace("base/web.yaml", "web:v1", "web:v2");
    checkout.replace("prod/kustomization.yaml", "v1@<web:v1>", "v2@<web:v2>");
    assert_eq!(checkout.sync(), ["web:v2@<web:v2>"; 2]);
    assert_eq!(
        checkout.read("prod/kustomization.yaml"),
        before.replace("v1", "v2")
    );
}

#[test]
fn a_transformer_pins_an_image_that_gets_its_name_after_the_list_of_images() {
    let Some(checkout) = Checkout::new("sources: [dev, prod]") else {
        return;
    };
    let renaming = "{apiVersion: builtin, kind: ImageTagTransformer, metadata: {name: r}, imageTag: {name: web, newName: r.example/web}}";
    checkout
        .write(
            "base/web.yaml",
            &[pod("web", "web:v1"), pod("old", "web:v0")].join("---\n"),
        )
        .write("base/kustomization.yaml", "resources: [web.yaml]\n");
    for overlay in ["dev", "prod"] {
        checkout.write(
            &format!("{overlay}/kustomization.yaml"),
            &format!("resources: [../base]\ntransformers: [{renaming:?}]\n"),
        );
    }
    assert_eq!(
        checkout.sync()[1..3],
        ["web:v0@<web:v0>", "web:v1@<web:v1>"]
    );
    let before = checkout.read("prod/kustomization.yaml");
    assert!(
        before.contains("  - |\n    apiVersion: builtin\n"),
        "{before}"
    );

    checkout.replace("base/web.yaml", "web:v1", "web:v2");
    assert_eq!(checkout.sync()[2..], ["web:v2@<web:v2>"; 2]);
    assert_eq!(
        checkout.read("prod/kustomization.yaml"),
        before.replace("v1", "v2")
    );
}

#[test]
fn a_post_renderer_pins_the_teams_tag_where_the_chart_copies_it_into_a_label() {
    let Some(checkout) = Checkout::new("sources: [web.yaml]") else {
        return;
    };
    let labelled = "metadata:\n  labels: {version: '{{ .Values.image.tag }}'}";
    checkout
        .chart("web", TAG)
        .write(
            "web.yaml",
            &helm_release("web", "web", "  values:\n    image: {tag: v5}"),
        )
        .replace("web/templates/pod.yaml", "metadata:", labelled);
    assert_eq!(checkout.sync(), ["web:v5@<web:v5>"]);
    assert!(checkout.read("web.yaml").contains("postRenderers"));
    assert!(checkout.pin().edits.is_empty());
}

#[test]
fn a_pin_lands_although_argo_cd_sorts_the_overlays_images_or_sets_only_a_tag() {
    for (argument, old) in [("other:v9", "base/web.yaml"), ("web=*:v1", "apps.yaml")] {
        let Some(checkout) = Checkout::new("sources: [apps.yaml, dev]") else {
            return;
        };
        let source = format!("    path: prod\n    kustomize: {{images: [{argument:?}]}}");
        checkout
            .write("apps.yaml", &application("web", &source))
            .write("base/web.yaml", &pod("web", "web:v1"))
            .write("base/kustomization.yaml", "resources: [web.yaml]\n")
            .write(
                "prod/kustomization.yaml",
                "resources: [../base]\nimages:\n- {name: web, newName: r.example/copy/web}\n",
            );
        // With this overlay, the base is shared.
        checkout.write("dev/kustomization.yaml", "resources: [../base]\n");
        assert_eq!(checkout.sync()[0], "copy/web:v1@<web:v1>", "{argument}");
        let lines = checkout.read("prod/kustomization.yaml").lines().count();

        checkout.replace(old, ":v1", ":v2");
        assert_eq!(checkout.sync()[0], "copy/web:v2@<web:v2>", "{argument}");
        assert_eq!(
            checkout.read("prod/kustomization.yaml").lines().count(),
            lines
        );
    }
}
