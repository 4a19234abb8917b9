//! What reading a policy accepts, and how it reports the rest.

use crate::image::Digest;
use crate::policy::{Need, Policy};
use crate::{Finding, Source};

const SIGNERS: &str = "signers: {release: {key: a.pub}, gate: {key: b.pub}}, approvers: [gate]";

fn read_text(text: &str) -> Result<Policy, Vec<Finding>> {
    let source = Source::new("p.yaml", text);
    let read_file = |path: &str| match path.strip_suffix(".pub") {
        Some(name) => Ok(format!("-----BEGIN PUBLIC KEY-----\n{name}\n")),
        None => Err("not found".into()),
    };
    Policy::parse(&source, &read_file)
}

fn read(spec: &str) -> Result<Policy, Vec<Finding>> {
    let head = "apiVersion: preclear.dev/v1\nkind: ImagePolicy\nmetadata: {name: p}";
    read_text(&format!("{head}\nspec: {{{spec}}}"))
}

#[test]
fn errors_of_shape_and_of_meaning_come_at_once_each_with_its_place() {
    let text = "\
apiVersion: preclear.dev/v1
kind: ImagePolicy
metadata:
  name: p
spec:
  mode: enforced
  signers:
    release: {key: a.pub}
  approvers: [relase]
  rules:
    - name: a
      imges: [ghcr.io/a]
    - name: b
      images: [ghcr.io]
      signedBy: release
    - images: [redis]
";
    let errors: Vec<_> = read_text(text)
        .unwrap_err()
        .iter()
        .map(Finding::to_string)
        .collect();
    assert_eq!(
        errors,
        [
            r#"p.yaml:6:9: unknown value "enforced" (did you mean `enforce`?)"#,
            r#"p.yaml:9:15: unknown signer "relase" (did you mean `release`?)"#,
            r#"p.yaml:12:7: unknown field "imges" (did you mean `images`?)"#,
            r#"p.yaml:14:16: the pattern "ghcr.io" is only a registry (write `ghcr.io/**` for everything in it)"#,
            r#"p.yaml:15:17: expected a list here (write ["release"])"#,
            "p.yaml:16:7: the field `name` is missing",
        ]
    );
}

#[test]
fn nothing_that_would_silently_loosen_a_rule_is_accepted() {
    for (fields, error) in [
        ("signedBy: []", "this list is empty"),
        ("signedBy: ", "this list is empty"),
        ("tags: {allow: []}", "this list is empty"),
        ("tags: {deny: ['v[0-9]']}", "can match no tag"),
        (
            "admit: pinned, signedBy: [release]",
            "no effect with `admit: pinned`",
        ),
        ("admit: any, threshold: 1", "no effect with `admit: any`"),
        ("signedBy: [release], threshold: 0", "must be 1 to 1"),
        ("signedBy: [release], threshold: 2", "must be 1 to 1"),
        ("signedBy: [release, release], threshold: 2", "listed twice"),
        ("annotations: {a: b}", "needs `signedBy`"),
        ("anyOf: [{}]", "needs `signedBy` or `attestations`"),
        (
            "signedBy: [gate], anyOf: [{signedBy: [release]}]",
            "beside `anyOf`",
        ),
        (
            "attestations: [{type: vuln}]",
            "needs `signedBy`, here or on its rule",
        ),
        (
            "signedBy: [gate], attestations: [{type: vulns}]",
            "did you mean `vuln`",
        ),
        (
            "signedBy: [gate], attestations: [{type: vuln, maxAge: 30}]",
            "not a length of time",
        ),
        (
            "signedBy: [gate], attestations: [{type: vuln, where: }]",
            "give it a value",
        ),
    ] {
        let errors = read(&format!(
            "{SIGNERS}, rules: [{{name: r, images: [a], {fields}}}]"
        ));
        let errors = errors.unwrap_err();
        assert!(
            errors.len() == 1 && errors[0].to_string().contains(error),
            "{fields}: {errors:?}"
        );
    }
}

#[test]
fn bad_signers_scopes_and_exceptions_are_named() {
    for (spec, error) in [
        (
            "rules: [{name: r, images: [a]}]",
            "nobody may sign approvals off",
        ),
        (
            "signers: {s: {key: gone.pem}}, approvers: [s]",
            "cannot read gone.pem",
        ),
        ("signers: {s: {key: 'awskms://x'}}", "not a URI"),
        (
            "signers: {s: {key: '-----BEGIN PRIVATE KEY-----'}}",
            "private key",
        ),
        (
            "signers: {s: {keyless: {issuer: i}}}",
            "`subject` or `subjectRegex`",
        ),
        (
            "signers: {s: {keyless: {issuer: i, subjectRegex: 'a)|(b'}}}",
            "not a valid regex",
        ),
        (
            "signers: {s: {keyless: {issuer: i, subject: s, claims: {sourceRf: x}}}}",
            "`sourceRef`",
        ),
        (
            "namespaces: {exclude: [Kube]}",
            "cannot be a namespace's name",
        ),
        (
            "namespaces: {exclude: ['kube.*']}",
            "cannot be a glob over namespaces",
        ),
        ("namespaces: {exclude: ['*']}", "matches every namespace"),
        (
            "namespaces: {exclude: ['kube-*'], includeKubeSystem: true}",
            "remove one of the two",
        ),
        (
            "rules: [{name: r, images: [a], admit: any, onlyIn: []}]",
            "this list is empty",
        ),
        (
            "exceptions: [{images: [a], namespaces: ['a*'], reason: r}]",
            "cannot be a namespace's",
        ),
        (
            "exceptions: [{images: [' '], reason: r}]",
            "add `templatesOnly: true`",
        ),
        (
            "exceptions: [{images: [a], templatesOnly: true, ephemeralOnly: true, reason: r}]",
            "has no ephemeral",
        ),
        (
            &format!("help: {}", "a".repeat(401)),
            "longer than 400 bytes",
        ),
        (
            &format!("revoked: [{{digest: '{}', children: [a]}}]", Digest::of("")),
            "not a digest",
        ),
        (
            &format!("revoked: [{{digest: '{}', tags: [v1]}}]", Digest::of("")),
            "with a tag",
        ),
        (
            "namespaces: {exclude: [kube-system], includeKubeSystem: true}",
            "remove one of the two",
        ),
        (
            "namespaces: {selector: {matchLabels: {'a b': c}}}",
            "cannot be a label's key",
        ),
        (
            "pods: {selector: {matchExpressions: [{key: a, operator: In}]}}",
            "needs `values`",
        ),
        (
            "exceptions: [{images: [a], namespaces: [], reason: r}]",
            "this list is empty",
        ),
        (
            "exceptions: [{images: [a], until: soon, reason: r}]",
            "not a time",
        ),
        ("exceptions: [{images: ['a/*:v1'], reason: r}]", "has a tag"),
        ("exceptions: [{images: [a]}]", "`reason` is missing"),
        ("revoked: [{digest: 'sha256:12'}]", "not a digest"),
        (
            &format!("revoked: [{{digest: 'sha256:{:064}', lifted: ' '}}]", 0),
            "a lift needs a reason",
        ),
        ("help: \"\\uFFFE\"", "U+FFFE, which is not a character"),
        ("shards: 0", "must be 1 to"),
    ] {
        let errors = read(spec).unwrap_err();
        assert!(
            errors.len() == 1 && errors[0].to_string().contains(error),
            "{spec}: {errors:?}"
        );
    }
}

#[test]
fn an_exception_that_looks_like_a_registry_with_a_port_gets_a_warning() {
    let warnings = |image: &str| {
        read(&format!("exceptions: [{{images: ['{image}'], reason: r}}]"))
            .unwrap()
            .warnings()
    };
    for host in ["registry.example:5000", "localhost:5000"] {
        assert!(
            warnings(host)[0]
                .text()
                .contains(&format!("write `{host}/**`"))
        );
    }
    for meant in [
        "registry:2",
        "registry.example:5000/**",
        "r.example/a.b:5000",
        "node.js:v1",
    ] {
        assert!(warnings(meant).is_empty(), "{meant}");
    }
}

#[test]
fn a_tag_that_looks_like_a_number_keeps_its_text() {
    let policy = read("rules: [{name: r, images: [a], admit: any, tags: {deny: [1.10]}}]").unwrap();
    assert!(!policy.rules[0].permits_tag(&"1.10".parse().unwrap()));
    assert!(policy.rules[0].permits_tag(&"1.1".parse().unwrap()));
}

#[test]
fn the_requirements_hash_follows_what_is_trusted_and_nothing_else() {
    let hash = |signers: &str, rule: &str, more: &str| {
        let spec = format!("{signers}, rules: [{{images: [a], {rule}}}], {more}");
        let policy = read(&spec).unwrap();
        let Need::Approval(requirements) = policy.need(&"a".parse().unwrap()) else {
            panic!()
        };
        requirements.hash().to_string()
    };
    let base = hash(SIGNERS, "name: r, signedBy: [release]", "");
    // Stored locks hold this value, so it must never change.
    assert_eq!(
        base,
        "sha256:0be36d6217cc88650f12981d7cc3e37796d86e3de8db3d6b22d9c05a216a8689"
    );

    let renamed = SIGNERS.replace("release", "ship");
    let emergency = "mode: warn, exceptions: [{images: [a], reason: r}]";
    assert_eq!(
        base,
        hash(
            &renamed,
            "name: s, signedBy: [ship], tags: {deny: [x]}",
            emergency
        )
    );

    let placed = "name: r, signedBy: [release], admit: approved-tag, onlyIn: [shop]";
    assert_eq!(base, hash(SIGNERS, placed, "help: Ask us."));

    assert_ne!(
        base,
        hash(
            &SIGNERS.replace("a.pub", "c.pub"),
            "name: r, signedBy: [release]",
            ""
        )
    );
    assert_ne!(
        base,
        hash(SIGNERS, "name: r, signedBy: [release, gate]", "")
    );
    assert_ne!(
        base,
        hash(
            SIGNERS,
            "name: r, signedBy: [release], annotations: {a: b}",
            ""
        )
    );
    assert_ne!(
        hash(SIGNERS, "name: r", ""),
        hash(SIGNERS, "name: r, admit: pinned", "")
    );

    let with = |fields: &str| {
        hash(
            SIGNERS,
            &format!("name: r, signedBy: [release], {fields}"),
            "",
        )
    };
    let denying = |fields: &str| with(&format!("vulnerabilities: {{deny: {fields}}}"));
    assert_eq!(
        denying("high"),
        denying("high, ignore: [{id: CVE-1, reason: r}]")
    );
    let all = [
        base,
        with("minAge: 1d"),
        with("minAge: 2d"),
        denying("high"),
        denying("low"),
        denying("high, onlyFixable: true"),
        denying("high, maxAge: 1d"),
        denying("high, signedBy: [gate]"),
        denying("high, vexSignedBy: [gate]"),
    ];
    assert_eq!(
        all.iter().collect::<std::collections::BTreeSet<_>>().len(),
        all.len()
    );
}
