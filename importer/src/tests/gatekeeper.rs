//! Gatekeeper's constraints.

use preclear_model::policy::{Mode, Verdict};

use super::NoteKind::{Info, Looser, Stricter, Unsupported};
use super::{Import, POD, Pod, imported};

pub(super) fn constraint(kind: &str, spec: &str) -> Import {
    imported(&format!(
        "apiVersion: constraints.gatekeeper.sh/v1beta1\nkind: {kind}\nmetadata: {{name: c}}\nspec: {{{spec}}}"
    ))
}

#[test]
fn allowed_repos_admit_by_prefix_and_need_no_lock() {
    let import = constraint(
        "K8sAllowedRepos",
        "parameters: {repos: [ghcr.io/acme/, acme/, quay.io/tools/kube]}",
    );
    import
        .is_complete()
        .admits(
            POD,
            "ghcr.io/acme/a/b:1 acme/web quay.io/tools/kubectl@D quay.io/tools/kube/x",
        )
        .denies(
            POD,
            "ghcr.io/acme-evil/a evil.io/acme/web nginx quay.io/tools/helm",
        )
        .notes(Looser, "every spelling");
    assert!(!import.policies[0].needs_approvals() && import.policies[0].signers.is_empty());
}

#[test]
fn a_prefix_that_stops_inside_the_registry_keeps_its_reach_and_says_so() {
    constraint(
        "K8sAllowedRepos",
        "parameters: {repos: [ghcr.io, 'r.example:5000']}",
    )
    .admits(POD, "ghcr.io/a ghcr.io.evil.example/a r.example:5000/a")
    .denies(POD, "quay.io/ghcr.io r.example/a")
    .notes(Info, "any registry whose name starts with `ghcr.io`");
    constraint(
        "K8sDisallowedRepos",
        "parameters: {repos: [k8s, 'registry:5000', 'mirror:']}",
    )
    .denies(
        POD,
        "k8s.gcr.io/pause k8s/pause k8stool k8s:80/a registry:5000/a mirror:80/a mirror:1",
    )
    .admits(POD, "registry.k8s.io/pause registry:2");
}

#[test]
fn a_prefix_that_runs_into_the_tag_limits_tags() {
    constraint(
        "K8sAllowedRepos",
        "parameters: {repos: ['a.io/x:1.', 'a.io/x:2.', 'b.io/y@', 'c.io/z:1', c.io/]}",
    )
    .admits(POD, "a.io/x:1.5 a.io/x:2.0@D b.io/y@D c.io/z:9")
    .denies(POD, "a.io/x:3.0 a.io/x a.io/xy:1.5 b.io/y:1");
    constraint("K8sDisallowedRepos", "parameters: {repos: ['a.io/x:1.']}")
        .denies(POD, "a.io/x:1.5 a.io/x:1.5@D")
        .admits(POD, "a.io/x:2.0 a.io/y:1.5");
}

#[test]
fn version_two_matches_exactly_unless_an_entry_ends_in_a_star() {
    constraint(
        "K8sAllowedReposv2",
        "parameters: {allowedImages: ['a.io/*', 'ubuntu:22.04', b.io/db, b.io/x@D, 'c.io/*/y']}",
    )
    .admits(POD, "a.io/b/c:1 ubuntu:22.04 b.io/db b.io/x@D")
    .denies(
        POD,
        "ubuntu:22.10 ubuntu:22.04@D b.io/db:15 b.io/x@E c.io/a/y",
    )
    .notes(Info, "`c.io/*/y` can match no image");
    constraint("K8sAllowedReposv2", "").denies(POD, "nginx");
}

#[test]
fn an_exemption_is_never_widened() {
    constraint(
        "K8sImageDigests",
        "parameters: {exemptImages: ['a.io/dev/*', 'a.io/x:1', 'a.io/y:1*']}",
    )
    .admits(POD, "nginx@D a.io/dev/a:1 a.io/x:1")
    .denies(POD, "nginx:1 a.io/x:2 a.io/y:2 a.io/y:1")
    .notes(Stricter, "`a.io/y:1*` has no exact equal");
}

#[test]
fn disallowed_tags_also_refuse_an_image_with_no_tag() {
    constraint(
        "K8sDisallowedTags",
        "parameters: {tags: [dev, 1.10], exemptImages: ['a.io/x:dev']}",
    )
    .admits(POD, "nginx:1.1 nginx@D a.io/x:dev")
    .denies(POD, "nginx:dev nginx:1.10 nginx a.io/y:dev")
    .notes(Stricter, "means `latest`");
}

#[test]
fn the_match_becomes_the_scope_and_kube_system_stays_covered() {
    constraint("K8sImageDigests", "").denies(POD.inside("kube-system"), "nginx");
    constraint("K8sImageDigests", "match: {namespaces: [shop, pay]}")
        .denies(POD.inside("pay"), "nginx")
        .admits(POD.inside("dev"), "nginx");
    constraint(
        "K8sImageDigests",
        "match: {excludedNamespaces: ['kube-*', dev]}",
    )
    .admits(POD.inside("kube-system"), "nginx")
    .admits(POD.inside("dev"), "nginx")
    .admits(POD.inside("kube-flannel"), "nginx")
    .denies(POD.inside("kubeflow"), "nginx");
    let prod = Pod {
        namespace_labels: "env=prod",
        ..POD
    };
    constraint("K8sImageDigests", "match: {namespaceSelector: {matchLabels: {env: prod}}, labelSelector: {matchLabels: {tier: web}}}")
        .denies(prod.labelled("tier=web"), "nginx")
        .admits(prod, "nginx")
        .admits(POD.labelled("tier=web"), "nginx");
}

#[test]
fn the_labels_of_a_deployment_do_not_narrow_the_pods() {
    constraint("K8sImageDigests", "match: {kinds: [{apiGroups: [apps], kinds: [Deployment]}], labelSelector: {matchLabels: {a: b}}}")
        .denies(POD, "nginx")
        .notes(Stricter, "pods.selector");
}

#[test]
fn a_scope_that_cannot_be_said_refuses() {
    constraint("K8sImageDigests", "match: {namespaces: ['prod-*']}")
        .notes(
            Unsupported,
            "in.yaml:4:29: not imported: the API server cannot select namespaces",
        )
        .denies(POD.inside("prod-1"), "nginx@D");
    constraint("K8sImageDigests", "match: {name: web}")
        .notes(Unsupported, "live object")
        .denies(POD, "nginx@D");
    for (kind, spec) in [
        ("K8sImageAllowList", ""),
        ("K8sExternalDataCosign", ""),
        ("RatifyVerification", ""),
        ("K8sTrustedSources", "parameters: {repos: [ghcr.io/acme/]}"),
    ] {
        constraint(kind, spec)
            .notes(Unsupported, "Rego")
            .denies(POD, "nginx@D");
    }
}

#[test]
fn the_enforcement_action_becomes_the_mode() {
    constraint("K8sImageDigests", "enforcementAction: warn").gives(Verdict::Warn, POD, "nginx");
    let mode = |spec| constraint("K8sImageDigests", spec).policies[0].mode;
    assert_eq!(mode("enforcementAction: dryrun"), Mode::Audit);
    let scoped = "enforcementAction: scoped, scopedEnforcementActions: [
        {action: deny, enforcementPoints: [{name: audit.gatekeeper.sh}]},
        {action: warn, enforcementPoints: [{name: validation.gatekeeper.sh}]}]";
    assert_eq!(mode(scoped), Mode::Warn);
}
