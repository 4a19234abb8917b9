//! Pins on lines that Flux's image automation writes.

use super::charts::DIGEST_OR_TAG;
use super::*;

fn marker(part: &str) -> String {
    format!(r#"# {{"$imagepolicy": "flux:web{part}"}}"#)
}

fn checkout(sources: &str, reflection: &str) -> Option<Checkout> {
    let checkout = Checkout::new(&format!("sources: [policy.yaml, {sources}]"))?;
    let policy = format!(
        "{{apiVersion: image.toolkit.fluxcd.io/v1, kind: ImagePolicy, metadata: {{name: web, namespace: flux}},
          spec: {{digestReflectionPolicy: {reflection}}}}}"
    );
    checkout.write("policy.yaml", &policy);
    Some(checkout)
}

#[track_caller]
fn assert_conflict(checkout: &Checkout, expected: Option<[&str; 2]>) {
    let units = checkout.pin().units;
    let found: Vec<_> = units.iter().flat_map(Unit::conflicts).cloned().collect();
    let Some([harm, remedy]) = expected else {
        return assert_reports(&found, &[]);
    };
    assert_reports(&found, &[(Code::CannotPin, harm)]);
    assert!(
        found[0].is_error() && found[0].to_string().contains(remedy),
        "{}",
        found[0]
    );
}

#[test]
fn a_marked_image_keeps_its_marker_and_needs_a_policy_that_finds_digests() {
    for (reflection, conflict) in [
        ("Always", None),
        (
            "Never",
            Some(["would drop the pin", "digestReflectionPolicy: IfNotPresent"]),
        ),
    ] {
        let Some(checkout) = checkout("web.yaml", reflection) else {
            return;
        };
        let marked = |image| pod("web", &format!("r.example/{image} {}", marker("")));
        checkout.write("web.yaml", &marked("web:v1"));
        assert_conflict(&checkout, conflict);
        assert_eq!(checkout.read("web.yaml"), marked("web:v1@<web:v1>"));
    }
}

#[test]
fn a_marked_tag_needs_a_marked_digest() {
    let (tag, digest) = (marker(":tag"), marker(":digest"));
    for (rest, conflict) in [
        (format!("digest: <web:v0> {digest}"), None),
        (
            "digest: <web:v0>".into(),
            Some(["leave the old digest", &digest]),
        ),
        (String::new(), Some(["would drop the pin", &digest])),
    ] {
        let Some(checkout) = checkout("app", "IfNotPresent") else {
            return;
        };
        let overlay = format!(
            "resources: [pod.yaml]\nimages:\n- name: r.example/web\n  newTag: v1 {tag}\n  {rest}\n"
        );
        checkout
            .write("app/pod.yaml", &pod("web", "r.example/web"))
            .write("app/kustomization.yaml", &overlay);
        assert_conflict(&checkout, conflict);
    }
}

#[test]
fn a_charts_pin_goes_in_the_marked_digest_and_not_in_the_marked_tag() {
    let Some(checkout) = checkout("{chart: web, values: [prod.yaml]}", "Always") else {
        return;
    };
    let values = |digest| {
        format!(
            "image:\n  tag: v1 {}\n  digest: \"{digest}\" {}\n",
            marker(":tag"),
            marker(":digest")
        )
    };
    checkout
        .chart("web", DIGEST_OR_TAG)
        .write("prod.yaml", &values(""));
    assert_conflict(&checkout, None);
    assert_eq!(checkout.read("prod.yaml"), values("<web:v1>"));
}
