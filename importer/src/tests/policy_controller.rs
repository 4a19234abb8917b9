//! policy-controller's ClusterImagePolicy and its settings.

use preclear_model::policy::{SignerKind, TrustRoot, Verdict};

use super::NoteKind::{Info, Stricter, Unsupported};
use super::{POD, Pod, imported};

const OPTED_IN: Pod<'static> = Pod {
    namespace_labels: "policy.sigstore.dev/include=true",
    ..POD
};
const A: &str = r#"{key: {data: "KEY_A"}}"#;
const B: &str = r#"{key: {data: "KEY_B"}}"#;
const PASS: &str = "{static: {action: pass}}";

fn policy(name: &str, glob: &str, authorities: &str, more: &str) -> String {
    format!(
        "---\napiVersion: policy.sigstore.dev/v1beta1\nkind: ClusterImagePolicy\nmetadata: {{name: {name}}}\n\
         spec: {{images: [{{glob: '{glob}'}}], authorities: [{authorities}], {more}}}\n"
    )
}

fn no_match(setting: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: config-policy-controller}}, data: {{no-match-policy: {setting}}}}}\n"
    )
}

fn for_pods(labels: &str) -> String {
    format!("match: [{{resource: pods, version: v1, selector: {{matchLabels: {{{labels}}}}}}}]")
}

#[test]
fn all_matching_policies_must_pass_by_any_one_authority_each() {
    let import = imported(
        &(policy("all", "a.io/**", &format!("{A}, {B}"), "")
            + &policy("pay", "a.io/pay*", r#"{key: {data: "KEY_C"}}"#, "")),
    );
    import
        .is_complete()
        .admits(OPTED_IN.with("B"), "a.io/web@D a.io/pay/x@D")
        .denies(OPTED_IN.with("B"), "a.io/pay@D a.io/web:1 nginx@D")
        .denies(OPTED_IN.with("C"), "a.io/pay@D")
        .admits(OPTED_IN.with("A C"), "a.io/pay@D");
    assert_eq!(import.policies.len(), 1);
}

#[test]
fn only_namespaces_that_opted_in_are_covered_and_kube_system_may_be_one() {
    let text = policy("p", "**", A, "");
    imported(&text)
        .admits(POD, "nginx")
        .denies(OPTED_IN.inside("kube-system"), "nginx");
    let webhook = "---\n{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: policy.sigstore.dev},
        webhooks: [{namespaceSelector: {matchExpressions: [{key: skip, operator: DoesNotExist}]}}]}";
    imported(&(text + webhook)).denies(POD, "nginx").admits(
        Pod {
            namespace_labels: "skip=1",
            ..POD
        },
        "nginx",
    );
}

#[test]
fn a_digest_is_demanded_under_every_no_match_setting() {
    for (setting, verdict) in [
        ("deny", Verdict::Deny),
        ("warn", Verdict::Warn),
        ("allow", Verdict::Admit),
    ] {
        let import = imported(&(policy("p", "a.io/**", PASS, "") + &no_match(setting)));
        import
            .gives(verdict, OPTED_IN, "nginx@D")
            .admits(OPTED_IN, "a.io/x@D")
            .denies(OPTED_IN, "nginx:1 a.io/x:1");
        assert!(
            !import
                .policies
                .iter()
                .any(|policy| policy.needs_approvals())
        );
    }
}

#[test]
fn a_star_stops_at_a_slash_and_a_bare_one_is_the_library() {
    imported(&policy("p", "*", PASS, ""))
        .admits(OPTED_IN, "nginx@D")
        .denies(OPTED_IN, "acme/web@D a.io/x@D")
        .notes(Info, "library");
    imported(&policy("p", "*/*", PASS, ""))
        .admits(OPTED_IN, "acme/web@D")
        .denies(OPTED_IN, "a.io/x@D");
    imported(&policy("p", "a.io/*@*", PASS, ""))
        .admits(OPTED_IN, "a.io/x@D")
        .denies(OPTED_IN, "a.io/x/y@D");
}

#[test]
fn a_policy_that_only_warns_still_counts_as_a_match() {
    imported(&(policy("new", "a.io/**", A, "mode: warn") + &policy("pay", "a.io/pay*", B, "")))
        .gives(Verdict::Warn, OPTED_IN, "a.io/web@D")
        .admits(OPTED_IN.with("A"), "a.io/web@D")
        .denies(OPTED_IN.with("A"), "a.io/pay@D a.io/web:1 nginx@D");
}

#[test]
fn pods_that_no_selector_selects_get_the_no_match_setting() {
    let teams = policy("one", "a.io/**", A, &for_pods("team: a, env: prod"))
        + &policy("two", "**", B, &for_pods("team: b"));
    imported(&teams)
        .is_complete()
        .admits(OPTED_IN.labelled("team=a env=prod").with("A"), "a.io/x@D")
        .admits(OPTED_IN.labelled("team=b").with("B"), "a.io/x@D")
        .denies(OPTED_IN.labelled("team=b").with("A"), "a.io/x@D")
        .denies(OPTED_IN.labelled("team=a").with("A B"), "a.io/x@D")
        .denies(OPTED_IN.labelled("team=a env=prod").with("A B"), "nginx@D");
    imported(&(teams.clone() + &no_match("allow"))).admits(OPTED_IN, "a.io/x@D");
    imported(&(teams + &policy("rest", "**", PASS, "")))
        .admits(OPTED_IN, "a.io/x@D")
        .denies(OPTED_IN.labelled("team=b"), "a.io/x@D");
}

#[test]
fn widening_refuses_where_it_would_escape_the_no_match_setting() {
    for (text, said) in [
        (policy("p", "a.io/x@D", A, ""), "every tag and digest"),
        (
            policy("p", "a.io/x*", A, "match: [{resource: jobs, group: batch}]"),
            "always judges Pods",
        ),
    ] {
        imported(&text)
            .notes(Unsupported, "no-match")
            .denies(OPTED_IN.with("A"), "a.io/x@E");
        imported(&(text + &no_match("allow")))
            .is_complete()
            .notes(Stricter, said)
            .admits(OPTED_IN.with("A"), "a.io/x@E")
            .denies(OPTED_IN, "a.io/x@E");
    }
}

#[test]
fn identity_regexes_stay_unanchored() {
    for (regex, passes, fails) in [
        ("acme", "x-acme-x", "acne"),
        ("^acme$", "acme", "acme2"),
        ("^a|b$", "xb", "xa"),
        (r"a\$", "a$x", "a"),
        (r"a\.*", "ax", "x"),
    ] {
        imported(&policy(
            "p",
            "**",
            &format!("{{keyless: {{identities: [{{issuer: i, subjectRegExp: '{regex}'}}]}}}}"),
            "",
        ))
        .admits(OPTED_IN.with(&format!("i|{passes}")), "nginx@D")
        .denies(OPTED_IN.with(&format!("i|{fails} j|{passes}")), "nginx@D");
    }
}

#[test]
fn each_authority_keeps_its_own_attestations() {
    let attesting = r#"{key: {data: "KEY_B"}, attestations: [{predicateType: 'x:sbom'}, {predicateType: 'x:scan',
        policy: {type: cue, data: "predicateType: \"x:scan\"\n"}}]}"#;
    imported(&policy("p", "**", &format!("{A}, {attesting}"), ""))
        .admits(OPTED_IN.with("A"), "nginx@D")
        .admits(OPTED_IN.with("x:sbom=B x:scan=B"), "nginx@D")
        .denies(OPTED_IN.with("B x:sbom=B x:scan=A"), "nginx@D");
}

#[test]
fn static_authorities_pass_or_fail() {
    let fail = "{static: {action: fail}}";
    imported(&policy("p", "**", fail, ""))
        .is_complete()
        .denies(OPTED_IN, "nginx@D");
    imported(&policy("p", "**", &format!("{A}, {PASS}"), "")).admits(OPTED_IN, "nginx@D");
    imported(&policy("p", "**", &format!("{fail}, {A}"), ""))
        .admits(OPTED_IN.with("A"), "nginx@D")
        .denies(OPTED_IN, "nginx@D");
}

#[test]
fn ctlog_means_rekor_and_a_source_moves_the_signatures() {
    let logged = r#"{key: {data: "KEY_A"}, ctlog: {url: 'https://rekor.sigstore.dev'}, source: [{oci: b.io/sigs}]}"#;
    let import = imported(&policy("p", "**", &format!("{logged}, {B}"), ""));
    let [logged, plain] = import.policies[0].rules[0].evidence.as_slice() else {
        panic!("{}", import.yaml)
    };
    assert!(matches!(
        logged.signed_by[0].kind,
        SignerKind::Key {
            require_log: true,
            ..
        }
    ));
    assert!(matches!(
        plain.signed_by[0].kind,
        SignerKind::Key {
            require_log: false,
            ..
        }
    ));
    assert_eq!(
        logged.signature_repository.as_ref().unwrap().as_str(),
        "b.io/sigs"
    );
}

#[test]
fn a_trust_root_is_found_by_name() {
    let text = policy(
        "p",
        "**",
        "{keyless: {trustRootRef: r, identities: [{issuer: i, subject: s}]}, rfc3161timestamp: {trustRootRef: r}}",
        "",
    );
    let root = |mirror| {
        format!(
            "---\n{{apiVersion: policy.sigstore.dev/v1alpha1, kind: TrustRoot, metadata: {{name: r}}, spec: {{remote: {{mirror: '{mirror}'}}}}}}"
        )
    };
    let import = imported(&(text.clone() + &root("https://tuf-repo.github.com")));
    assert_eq!(
        import.is_complete().policies[0].rules[0].evidence[0].signed_by[0].trust_root,
        TrustRoot::GitHub
    );
    imported(&(text.clone() + &root("https://tuf.example")))
        .notes(Unsupported, "TUF")
        .denies(OPTED_IN.with("i|s"), "nginx@D");
    let of_tenant =
        root("https://tuf-repo.github.com/', trustedRootTarget: 'acme.trusted_root.json");
    imported(&(text.clone() + &of_tenant))
        .notes(Unsupported, "GHE.com")
        .denies(OPTED_IN.with("i|s"), "nginx@D");
    imported(&text).notes(Unsupported, "TrustRoot `r` is not in the input");
}

#[test]
fn what_cannot_be_carried_over_refuses_and_leaves_other_rules_alone() {
    let with_policy = |policy| {
        format!(
            r#"{{key: {{data: "KEY_A"}}, attestations: [{{predicateType: vuln, policy: {policy}}}]}}"#
        )
    };
    for (authority, more, said) in [
        (
            "{key: {kms: 'gcpkms://k'}}".into(),
            "",
            "in.yaml:5:84: not imported: this key is held in a KMS",
        ),
        ("{key: {secretRef: {name: k}}}".into(), "", "Secret"),
        (
            "{keyless: {url: 'https://fulcio.example'}}".into(),
            "",
            "private Sigstore",
        ),
        (
            "{keyless: {ca-cert: {data: x}}}".into(),
            "",
            "private Sigstore",
        ),
        (with_policy("{type: rego, data: x}"), "", "Rego"),
        (
            with_policy(r#"{type: cue, data: "predicateType: \"x:other\""}"#),
            "",
            "CUE",
        ),
        (
            PASS.into(),
            "policy: {type: cue, includeSpec: true}",
            "live object",
        ),
    ] {
        let text = policy(
            "p",
            "a.io/**",
            &format!("{{static: {{action: fail}}}}, {authority}, {A}"),
            more,
        );
        imported(&(text + &policy("q", "b.io/**", A, "")))
            .notes(Unsupported, said)
            .denies(OPTED_IN.with("A"), "a.io/x@D")
            .admits(OPTED_IN.with("A"), "b.io/x@D");
    }
}
