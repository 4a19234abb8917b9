//! Kyverno's `verifyImages` rules.

use preclear_model::policy::{Mode, SignerKind, Verdict};

use super::NoteKind::{Looser, Skipped, Stricter, Unsupported};
use super::{Import, POD, Pod, imported};

pub(super) const PODS: &str = "match: {any: [{resources: {kinds: [Pod]}}]}";
pub(super) const SIGNED: &str = r#"verifyImages: [{imageReferences: ['*'], attestors: [{entries: [{keys: {publicKeys: "KEY_A"}}]}]}]"#;
pub(super) const ENFORCE: &str = "validationFailureAction: Enforce";

pub(super) fn policy(spec: &str, rule: &str) -> String {
    format!(
        "apiVersion: kyverno.io/v1\nkind: ClusterPolicy\nmetadata: {{name: p}}\nspec: {{{spec}, rules: [{{name: r, {rule}}}]}}"
    )
}

pub(super) fn entry(entry: &str) -> String {
    policy(ENFORCE, &format!("{PODS}, verifyImages: [{entry}]"))
}

/// Attestors in which `<A>` is an entry with that key.
fn attestors(sets: &str) -> Import {
    let sets = sets
        .replace('<', "{keys: {publicKeys: \"KEY_")
        .replace('>', "\"}}");
    imported(&entry(&format!(
        "{{imageReferences: ['a.io/*'], attestors: [{sets}]}}"
    )))
}

fn references(fields: &str) -> Import {
    imported(&entry(&format!(
        r#"{{{fields}, attestors: [{{entries: [{{keys: {{publicKeys: "KEY_A"}}}}]}}]}}"#
    )))
}

fn scoped(rule: &str) -> Import {
    imported(&policy(ENFORCE, &format!("{rule}, {SIGNED}")))
}

#[test]
fn a_star_crosses_slashes_and_unmatched_images_are_admitted() {
    references("imageReferences: ['a.io/acme/*', 'b.io/web*', 'c.io/*/db:*']")
        .is_complete()
        .denies(POD, "a.io/acme/x/y@D b.io/web-2/x@D c.io/a/b/db@D")
        .admits(POD.with("A"), "a.io/acme/x/y@D")
        .denies(POD.with("A"), "a.io/acme/x:1")
        .admits(POD, "nginx a.io/other/x:1 c.io/a/dbx");
}

#[test]
fn a_pattern_that_demands_is_widened_and_says_so() {
    references("imageReferences: ['a.io/x:v1*', 'b.io/app-?', 'c.io/*-prod', 'acme/*']")
        .denies(POD, "a.io/x:v2 b.io/app-1:1 c.io/y:1-prod acme/web")
        .notes(Stricter, "`a.io/x:v1*` now covers every tag")
        .notes(Stricter, "`acme/*` is read as `docker.io/acme/**`");
    references("imageReferences: ['*a.io:*']").denies(POD, "eu.a.io:5000/x@D");
    references("imageReferences: ['a.io/*-prod*']")
        .notes(Looser, "by the tag")
        .denies(POD, "a.io/x-prod@D");
}

#[test]
fn a_pattern_that_skips_is_never_widened() {
    references("imageReferences: ['*'], skipImageReferences: ['a.io/dev/*', 'a.io/x:1', 'a.io/y:1*', 'a.io/app-?:*', 'acme/*', a.io/z]")
        .admits(POD, "a.io/dev/a/b:1 a.io/x:1")
        .denies(POD, "a.io/x:2 a.io/x:1@D a.io/y:2 a.io/app-22:1 acme/web a.io/z")
        .notes(Stricter, "`a.io/app-?:*` has no exact equal");
}

#[test]
fn what_one_entry_skips_another_still_judges() {
    let signed = |key, skip| {
        format!(
            r#"{{imageReferences: ['*'], skipImageReferences: [{skip}], attestors: [{{entries: [{{keys: {{publicKeys: "{key}"}}}}]}}]}}"#
        )
    };
    imported(&entry(&format!(
        "{}, {}",
        signed("KEY_A", "a.io/x@D"),
        signed("KEY_B", "")
    )))
    .admits(POD.with("B"), "a.io/x@D")
    .denies(POD, "a.io/x@D");
}

#[test]
fn attestors_pass_for_exactly_the_signatures_that_kyverno_takes() {
    type Passes = fn([bool; 4]) -> bool;
    let cases: [(&str, Passes); 7] = [
        ("{entries: [<A>, <B>]}", |[a, b, ..]| a && b),
        ("{count: 1, entries: [<A>, <B>]}", |[a, b, ..]| a || b),
        ("{count: 2, entries: [<AKEY_BKEY_C>]}", |[a, b, c, _]| {
            (a && b) || (c && (a || b))
        }),
        (
            "{count: 1, entries: [<A>, <B>]}, {entries: [<C>]}",
            |[a, b, c, _]| (a || b) && c,
        ),
        (
            "{count: 1, entries: [<A>, {attestor: {entries: [<B>, <C>]}}]}",
            |[a, b, c, _]| a || (b && c),
        ),
        (
            "{count: 2, entries: [<A>, <B>, {attestor: {count: 1, entries: [<C>, <D>]}}]}",
            |[a, b, c, d]| (a && b) || ((c || d) && (a || b)),
        ),
        ("{count: 2, entries: [<A>, <A>, <B>]}", |[a, ..]| a),
    ];
    for (sets, passes) in cases {
        let import = attestors(sets);
        for bits in 0..16 {
            let has = [0, 1, 2, 3].map(|bit| bits >> bit & 1 == 1);
            let letters = ["A ", "B ", "C ", "D "]
                .into_iter()
                .zip(has)
                .filter(|(_, has)| *has);
            let evidence: String = letters.map(|(letter, _)| letter).collect();
            let wanted = if passes(has) {
                Verdict::Admit
            } else {
                Verdict::Deny
            };
            import
                .is_complete()
                .gives(wanted, POD.with(&evidence), "a.io/x@D");
        }
    }
}

#[test]
fn a_key_needs_a_log_entry_unless_that_is_waived() {
    let requires_log = |rekor: &str| {
        let import = attestors(&format!(
            r#"{{entries: [{{keys: {{publicKeys: "KEY_A", {rekor}}}}}]}}"#
        ));
        let key = import.policies[0].rules[0].evidence[0].signed_by[0].clone();
        matches!(
            key.kind,
            SignerKind::Key {
                require_log: true,
                ..
            }
        )
    };
    assert!(requires_log("") && !requires_log("rekor: {ignoreTlog: true}"));
}

#[test]
fn a_subject_is_a_whole_wildcard_and_a_regex_is_unanchored() {
    attestors("{entries: [{keyless: {issuer: i, subject: 'https://g.io/acme/*'}}]}")
        .admits(POD.with("i|https://g.io/acme/web/ci"), "a.io/x@D")
        .denies(
            POD.with("i|x-https://g.io/acme/web i|https://gxio/acme/web j|https://g.io/acme/web"),
            "a.io/x@D",
        );
    attestors("{entries: [{keyless: {issuer: i, subjectRegExp: acme}}]}")
        .admits(POD.with("i|an-acme-job"), "a.io/x@D");
}

#[test]
fn an_attestation_is_demanded_beside_the_signature() {
    references(r#"imageReferences: ['*'], attestations: [{type: 'x:sbom', attestors: [{count: 1, entries: [{keys: {publicKeys: "KEY_B"}}, {keys: {publicKeys: "KEY_C"}}]}]}]"#)
        .admits(POD.with("A x:sbom=C"), "nginx@D")
        .denies(POD.with("A B"), "nginx@D")
        .denies(POD.with("x:sbom=B"), "nginx@D");
    imported(&entry(
        r#"{image: 'a.io/*', key: "KEY_A", attestations: [{predicateType: 'x:sbom'}]}"#,
    ))
    .admits(POD.with("x:sbom=A"), "a.io/x@D")
    .denies(POD.with("A"), "a.io/x@D");
}

#[test]
fn what_lives_in_the_cluster_refuses_only_its_own_images() {
    for (attestor, said) in [
        ("{keys: {kms: 'awskms:///k'}}", "cosign public-key"),
        ("{keys: {secret: {name: k}}}", "Secret"),
        ("{keys: {publicKeys: 'k8s://ns/k'}}", "Secret"),
        ("{keys: {publicKeys: '{{ keys.data.a }}'}}", "variable"),
        ("{certificates: {cert: x}}", "X.509"),
        (
            "{keyless: {issuer: i, subject: '{{ request.namespace }}'}}",
            "variable",
        ),
        (
            "{keyless: {issuer: i, subject: s, rekor: {url: 'https://rekor.example'}}}",
            "trustRoot",
        ),
        (
            "{keyless: {issuer: i, subject: s, additionalExtensions: {githubWorkflowRef: 'refs/*'}}}",
            "wildcard",
        ),
        (
            "{keyless: {issuer: i, subject: s, newDemand: 1}}",
            "nothing like `newDemand`",
        ),
    ] {
        attestors(&format!("{{count: 1, entries: [<A>, {attestor}]}}"))
            .notes(Unsupported, said)
            .denies(POD.with("A i|s"), "a.io/x@D")
            .admits(POD, "b.io/x");
    }
    references("imageReferences: ['{{ registry }}/*']")
        .notes(Unsupported, "variable")
        .denies(POD.with("A"), "b.io/x@D");
    references("imageReferences: ['*'], annotations: {a: b}, attestations: [{type: 'x:y'}]")
        .notes(Unsupported, "annotations");
    references("imageReferences: ['*'], type: Notary")
        .notes(Unsupported, "Notary")
        .denies(POD.with("A"), "b.io/x@D");
}

#[test]
fn a_rule_that_asks_only_for_a_digest_needs_no_lock() {
    let import = imported(&entry("{imageReferences: ['*'], required: false}"));
    import
        .is_complete()
        .admits(POD, "nginx@D")
        .denies(POD, "nginx:1");
    assert!(!import.policies[0].needs_approvals());
    imported(&entry("{imageReferences: ['*']}"))
        .notes(Unsupported, "`required`")
        .denies(POD, "nginx@D");
    references("imageReferences: ['*'], mutateDigest: false, verifyDigest: false")
        .notes(Stricter, "need a digest");
}

#[test]
fn any_is_a_union_and_all_an_intersection() {
    let filters = "[{resources: {kinds: [Pod], namespaces: [pay]}}, {resources: {kinds: [Pod], selector: {matchLabels: {tier: '*'}}}}]";
    scoped(&format!("match: {{any: {filters}}}"))
        .denies(POD.inside("pay"), "nginx")
        .denies(POD.labelled("tier=web"), "nginx")
        .admits(POD, "nginx");
    scoped(&format!("match: {{all: {filters}}}"))
        .denies(POD.inside("pay").labelled("tier=web"), "nginx")
        .admits(POD.inside("pay"), "nginx");
    scoped(PODS).denies(POD.inside("kube-system"), "nginx");
}

#[test]
fn an_exclusion_is_kept_whole_or_dropped() {
    let exclude = "exclude: {any: [{resources: {namespaces: [kube-system]}}, {resources: {namespaceSelector: {matchLabels: {env: dev}}}},
        {resources: {namespaces: [pay], names: [debug]}}, {resources: {namespaces: [ci]}, subjects: [{name: me}]},
        {resources: {kinds: [Job], namespaces: [jobs]}}, {resources: {selector: {matchLabels: {a: b, c: d}}}}]}";
    let import = scoped(&format!("{PODS}, {exclude}"));
    import
        .admits(POD.inside("kube-system"), "nginx")
        .admits(
            Pod {
                namespace_labels: "env=dev",
                ..POD
            },
            "nginx",
        )
        .denies(POD.labelled("a=b"), "nginx")
        .notes(Stricter, "exclusion on line 5 is dropped");
    for namespace in ["pay", "ci", "jobs"] {
        import.denies(POD.inside(namespace), "nginx");
    }
}

#[test]
fn a_check_on_the_live_object_refuses() {
    for rule in [
        &format!("{PODS}, preconditions: {{all: [{{key: a}}]}}"),
        "match: {resources: {kinds: [Pod], names: [web]}}",
    ] {
        scoped(rule)
            .notes(Unsupported, "live object")
            .denies(POD.with("A"), "nginx@D");
    }
    imported(&policy(
        ENFORCE,
        &format!("{PODS}, validate: {{pattern: {{spec: {{containers: [{{image: 'a.io/*', name: web}}]}}}}}}"),
    ))
    .notes(Unsupported, "write it as a rule")
    .denies(POD, "nginx@D");
    scoped(&format!(
        "{PODS}, validate: {{pattern: {{metadata: {{}}}}}}}}, {{name: s, {PODS}"
    ))
    .is_complete()
    .notes(Skipped, "`r`");
}

#[test]
fn the_default_action_is_audit_and_overrides_split_the_policy() {
    let with = |spec| imported(&policy(spec, &format!("{PODS}, {SIGNED}")));
    assert_eq!(with("background: false").policies[0].mode, Mode::Audit);
    with("emitWarning: true").gives(Verdict::Warn, POD, "nginx");
    with("validationFailureActionOverrides: [{action: Enforce, namespaces: [pay]}]")
        .denies(POD.inside("pay"), "nginx")
        .admits(POD, "nginx");
    with("validationFailureActionOverrides: [{action: Enforce, namespaces: ['pay-*']}]")
        .denies(POD.inside("pay-1"), "nginx")
        .notes(Stricter, "enforced everywhere");
    imported(&policy(
        "background: false",
        &format!(
            "{PODS}, {}",
            SIGNED.replace("[{image", "[{failureAction: Enforce, image")
        ),
    ))
    .denies(POD, "nginx");
}

#[test]
fn the_empty_fields_of_a_policy_read_from_a_cluster_ask_for_nothing() {
    scoped(&format!("{PODS}, exclude: {{resources: {{}}}}, mutate: {{}}, generate: {{clone: {{}}}}, preconditions: {{}}"))
        .is_complete()
        .admits(POD.with("A"), "nginx@D")
        .denies(POD, "nginx@D");
}
