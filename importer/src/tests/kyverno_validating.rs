//! Kyverno's ImageValidatingPolicy.

use preclear_model::policy::Verdict;
use serde_json::json;

use super::NoteKind::{Stricter, Unsupported};
use super::kyverno_conditions::holds;
use super::{Import, POD, imported};

const SIGNED: &str = "images.containers.map(image, verifyImageSignatures(image, [attestors.a, attestors.b])).all(e ,e > 0)";

fn policy(expression: &str, more: &str) -> Import {
    imported(&format!(
        r#"{{apiVersion: policies.kyverno.io/v1alpha1, kind: ImageValidatingPolicy, metadata: {{name: p}}, spec: {{
        matchConstraints: {{resourceRules: [{{resources: [pods]}}]}},
        matchImageReferences: [{{glob: 'a.io/*'}}, {{expression: "image.registry == 'b.io'"}}],
        attestors: [{{name: a, cosign: {{key: {{data: "KEY_A"}}}}}}, {{name: n, notary: {{certs: {{value: x}}}}}},
          {{name: b, cosign: {{keyless: {{identities: [{{issuer: i, subject: s}}, {{issuer: i, subjectRegExp: '^t'}}]}}}}}}],
        attestations: [{{name: sbom, intoto: {{type: 'x:sbom'}}}}],
        validations: [{{expression: {}}}], {more}}}}}"#,
        json!(expression)
    ))
}

#[test]
fn a_count_of_signatures_is_demanded_of_matching_images() {
    policy(SIGNED, "")
        .is_complete()
        .admits(POD.with("A"), "a.io/x/y@D")
        .admits(POD.with("i|two"), "b.io/x@D")
        .denies(POD.with("B i|ss"), "a.io/x@D b.io/x@D")
        .notes(Stricter, "init containers");
    policy("(images.containers + images.initContainers).all(i, verifyImageSignatures(i, [attestors.a, attestors['b']]) >= 2)", "")
        .admits(POD.with("A i|s"), "a.io/x@D")
        .denies(POD.with("i|s i|two"), "a.io/x@D");
    policy(SIGNED, "validationActions: [Audit, Warn]").gives(Verdict::Warn, POD, "a.io/x@D");
}

#[test]
fn an_image_that_is_not_matched_has_no_signatures_unless_the_expression_passes_it_over() {
    policy(SIGNED, "")
        .denies(POD.with("A"), "nginx@D c.io/x@D")
        .notes(Stricter, "Kyverno 1.18");
    policy(
        &SIGNED.replace(".map(", ".filter(i, i.startsWith('a.io/')).map("),
        "",
    )
    .is_complete()
    .admits(POD, "nginx b.io/x")
    .admits(POD.with("A"), "a.io/x@D")
    .denies(POD, "a.io/x@D");
}

#[test]
fn variables_and_a_choice_between_counts_are_followed() {
    let expression = "variables.all.all(i, 1 <= verifyImageSignatures(i, [attestors.a]) || verifyImageSignatures(i, [attestors.b]) != 0)";
    policy(
        expression,
        "variables: [{name: all, expression: 'images.containers + images.initContainers'}]",
    )
    .admits(POD.with("i|s"), "a.io/x@D")
    .denies(POD.with("B"), "a.io/x@D");
}

#[test]
fn a_comparison_on_an_attestation_becomes_its_where() {
    let import = policy(
        "images.containers.map(i, verifyAttestationSignatures(i, attestations.sbom, [attestors.a])).all(e, e > 0) &&
         images.containers.map(i, extractPayload(i, attestations.sbom).predicate.format == 'Cyclone DX').all(e, e)",
        "",
    );
    import
        .admits(POD.with("x:sbom=A"), "a.io/x@D")
        .denies(POD.with("A"), "a.io/x@D");
    assert!(
        holds(&import, &json!({"format": "Cyclone DX"}))
            && !holds(&import, &json!({"format": "CycloneDX"}))
    );
}

#[test]
fn any_other_expression_refuses() {
    for expression in [
        format!("{SIGNED} && object.metadata.name != 'x'"),
        format!("object.spec.hostPID || {SIGNED}"),
        SIGNED.replace("e > 0", "e == 1"),
        SIGNED.replace("e > 0", "e > 0 || true"),
        SIGNED.replace("(image, [", "('other', ["),
        SIGNED.replace("attestors.b", "attestors.unknown"),
    ] {
        policy(&expression, "")
            .notes(Unsupported, "this expression")
            .denies(POD.with("A"), "a.io/x@D")
            .admits(POD, "nginx");
    }
    policy(&SIGNED.replace(".b]", ".n]"), "")
        .notes(Unsupported, "Notary")
        .denies(POD.with("A"), "a.io/x@D");
    policy(SIGNED, "matchConditions: [{name: a}]").notes(Unsupported, "live object");
}
