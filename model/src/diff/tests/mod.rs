//! Each kind of change, and which way it counts.

mod property;

use serde_json::{Value, json};

use super::*;
use crate::image::Digest;
use crate::{Source, yaml};

fn read(spec: &Value) -> Policy {
    let mut spec = spec.clone();
    let signers = json!({"gate": {"key": "gate"}, "one": {"key": "one"}, "two": {"key": "two"}});
    for (field, default) in [("signers", signers), ("approvers", json!(["gate"]))] {
        spec.as_object_mut()
            .unwrap()
            .entry(field)
            .or_insert(default);
    }
    let policy = json!({"apiVersion": "preclear.dev/v1", "kind": "ImagePolicy", "metadata": {"name": "p"}, "spec": spec});
    let source = Source::new("p.yaml", policy.to_string());
    Policy::parse(&source, &|name| Ok(name.into())).unwrap()
}

fn between(old: (&Policy, &Approvals), new: (&Policy, &Approvals)) -> Vec<Change> {
    let [old, new] = [old, new].map(|(policy, approvals)| Version { policy, approvals });
    compare(&[old], &[new])
}

/// Two specs in flow YAML, with no approvals.
fn changes(old: &str, new: &str) -> Vec<Change> {
    let [old, new] = [old, new].map(|spec| {
        let source = Source::new("spec", format!("{{{spec}}}"));
        read(&yaml::documents(&source).next().unwrap().unwrap().to_json())
    });
    between(
        (&old, &Approvals::assuming(&old, &[])),
        (&new, &Approvals::assuming(&new, &[])),
    )
}

fn loosens(changes: &[Change]) -> bool {
    changes
        .iter()
        .any(|change| change.effect == Effect::Loosens)
}

#[test]
fn a_loosening_is_reported_and_its_reverse_is_a_tightening() {
    let rule = |fields: &str| format!("rules: [{{name: r, images: ['a.io/**'], {fields}}}]");
    let scan = |fields: &str| {
        rule(&format!(
            "attestations: [{{type: vuln, signedBy: [one], {fields}}}]"
        ))
    };
    let denying = |fields: &str| {
        rule(&format!(
            "signedBy: [one], vulnerabilities: {{deny: {fields}}}"
        ))
    };
    let ignoring = |until: &str| {
        denying(&format!(
            "high, ignore: [{{id: CVE-1, reason: r, {until}}}]"
        ))
    };
    let notation = |crls: &str| {
        format!("signers: {{gate: {{key: gate}}, one: {{notation: {{roots: r, {crls}}}}}}}")
    };
    let except = |fields: &str| format!("exceptions: [{{images: [redis], reason: r, {fields}}}]");
    let revoked = |fields: &str| format!("revoked: [{{digest: '{}', {fields}}}]", Digest::of("a"));
    let both = "rules: [{name: r, images: ['**'], admit: any}, {name: s, images: [redis]}]";
    for (strict, loose) in [
        ("mode: enforce".into(), "mode: warn".into()),
        ("unmatched: warn".into(), "unmatched: allow".into()),
        (
            "namespaces: {includeKubeSystem: true}".into(),
            String::new(),
        ),
        (
            String::new(),
            "namespaces: {selector: {matchLabels: {env: prod}}}".into(),
        ),
        (
            String::new(),
            "pods: {selector: {matchLabels: {env: prod}}}".into(),
        ),
        (String::new(), rule("admit: any")),
        (
            both.into(),
            "rules: [{name: r, images: ['**'], admit: any}]".into(),
        ),
        (rule("exclude: [a.io/x]"), rule("")),
        (rule(""), rule("admit: pinned")),
        (rule("tags: {deny: [latest]}"), rule("")),
        (
            rule("tags: {allow: ['v1.*']}"),
            rule("tags: {allow: ['v*']}"),
        ),
        (rule("signedBy: [one]"), rule("")),
        (rule("signedBy: [one]"), rule("signedBy: [one, two]")),
        (
            rule("signedBy: [one, two], threshold: 2"),
            rule("signedBy: [one, two]"),
        ),
        (
            rule("signedBy: [one, two], threshold: 2"),
            rule("signedBy: [one]"),
        ),
        (
            rule("signedBy: [one], annotations: {a: b}"),
            rule("signedBy: [one]"),
        ),
        (
            rule("signedBy: [one]"),
            rule("anyOf: [{signedBy: [one]}, {signedBy: [two]}]"),
        ),
        (scan("maxAge: 7d"), scan("maxAge: 30d")),
        (scan("where: 'false'"), scan("")),
        (denying("high"), rule("signedBy: [one]")),
        (denying("high"), denying("critical")),
        (denying("high"), denying("high, onlyFixable: true")),
        (denying("high, maxAge: 7d"), denying("high")),
        (denying("high"), denying("high, vexSignedBy: [two]")),
        (denying("high"), ignoring("until: 2030-01-01")),
        (ignoring("until: 2030-01-01"), ignoring("until: 2031-01-01")),
        (ignoring("until: 2030-01-01"), ignoring("")),
        (rule("minAge: 3d"), rule("minAge: 1d")),
        (rule("minAge: 3d"), rule("")),
        (notation(""), notation("crls: skip")),
        (String::new(), "approvers: [gate, one]".into()),
        (
            "approvers: [{signer: gate, images: [redis]}]".into(),
            String::new(),
        ),
        (String::new(), "locks: [preclear.lock, more/]".into()),
        (String::new(), except("")),
        (rule(""), rule("") + ", mirrors: {a.io: [m.io/a]}"),
        (except("until: 2030-01-01"), except("until: 2031-01-01")),
        (except("until: 2030-01-01"), except("")),
        (except("namespaces: [a]"), except("namespaces: [a, b]")),
        (except("templatesOnly: true"), except("")),
        (except("ephemeralOnly: true"), except("")),
        (
            String::new(),
            "exceptions: [{images: [' '], templatesOnly: true, reason: r}]".into(),
        ),
        (rule(""), rule("admit: approved-tag")),
        (rule("admit: approved-tag"), rule("admit: any")),
        (rule("onlyIn: [shop]"), rule("")),
        (
            rule("onlyIn: [shop-a, 'shop-b*']"),
            rule("onlyIn: ['shop-*']"),
        ),
        (
            "namespaces: {exclude: ['gke-m*']}".into(),
            "namespaces: {exclude: ['gke-*']}".into(),
        ),
        (revoked("tags: ['redis:7']"), revoked("")),
        (
            revoked("reason: r"),
            revoked("reason: r, lifted: A false alarm."),
        ),
        (
            revoked(&format!("children: ['{}']", Digest::of("b"))),
            revoked(""),
        ),
        (
            format!("revoked: [{{digest: '{}'}}]", Digest::of("a")),
            String::new(),
        ),
    ] {
        let (forth, back) = (changes(&strict, &loose), changes(&loose, &strict));
        assert_eq!(
            forth.first().map(|it| it.effect),
            Some(Effect::Loosens),
            "{strict} to {loose}"
        );
        assert!(
            !back.is_empty() && !loosens(&back),
            "{loose} to {strict}: {back:?}"
        );
    }
}

#[test]
fn trusting_something_else_loosens_in_both_directions() {
    let signers = |one: &str| format!("signers: {{gate: {{key: gate}}, one: {one}}}");
    let keyless = |subject| signers(&format!("{{keyless: {{issuer: i, subject: {subject}}}}}"));
    let rule = |fields: &str| format!("rules: [{{name: r, images: ['**'], {fields}}}]");
    let scan = |by: &str, cel: &str| {
        rule(&format!(
            "attestations: [{{type: vuln, signedBy: [{by}], where: {cel}}}]"
        ))
    };
    for (one, other) in [
        (signers("{key: one}"), signers("{key: another}")),
        (keyless("a"), keyless("b")),
        (rule("admit: pinned"), rule("admit: approved-tag")),
        (rule("signedBy: [one]"), rule("signedBy: [two]")),
        (
            rule("signedBy: [one]"),
            rule("signedBy: [one], signatureRepository: a.io/s"),
        ),
        (scan("one", "a"), scan("one", "b")),
        (scan("one", "a"), scan("one, two", "a")),
    ] {
        assert!(
            loosens(&changes(&one, &other)) && loosens(&changes(&other, &one)),
            "{other}"
        );
    }
}

#[test]
fn removing_a_mirror_loosens_where_its_images_may_be_admitted_as_written() {
    for (rest, is_loosening) in [
        ("unmatched: allow", true),
        ("mode: warn", true),
        ("rules: [{name: r, images: ['m.io/**'], admit: any}]", true),
        (
            "rules: [{name: r, images: [m.io/a/web], admit: pinned}]",
            true,
        ),
        ("exceptions: [{images: ['m.io/a/web:v1'], reason: r}]", true),
        (
            "rules: [{name: r, images: ['m.io/ab/**'], admit: any}]",
            false,
        ),
        (
            "rules: [{name: r, images: ['m.io/**'], admit: never}]",
            false,
        ),
    ] {
        let found = changes(&format!("{rest}, mirrors: {{a.io: [m.io/a]}}"), rest);
        assert_eq!((found.len(), loosens(&found)), (1, is_loosening), "{rest}");
    }
}

#[test]
fn renaming_and_regrouping_loosen_nothing() {
    let old = "rules: [{name: r, images: [redis], signedBy: [one]}], exceptions: [{images: [a.io/x], namespaces: [a, b], reason: r}]";
    let new = "signers: {gate: {key: gate}, uno: {key: one}, two: {key: two}}, rules: [{name: s, images: [docker.io/redis], signedBy: [uno]}], \
               exceptions: [{images: [a.io/x], namespaces: [b], reason: r}, {images: [a.io/x], namespaces: [a], reason: r}]";
    let effects: Vec<_> = changes(old, new).iter().map(|it| it.effect).collect();
    assert_eq!(effects, [Effect::Other; 3]);
}
