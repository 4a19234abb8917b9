//! Checks on names, tags and digests, in patterns, conditions and CEL. The real Kyverno judges many
//! more, in the command line's tests.

use preclear_model::policy::{Mode, Verdict};
use serde_json::json;

use super::NoteKind::{Looser, Skipped, Stricter, Unsupported};
use super::kyverno::{ENFORCE, PODS, SIGNED, policy};
use super::{Import, POD, error, imported};

pub(super) fn validate(check: &str) -> String {
    policy(ENFORCE, &format!("{PODS}, validate: {{{check}}}"))
}

pub(super) fn pattern(image: &str) -> String {
    validate(&format!(
        "pattern: {{spec: {{containers: [{{image: '{image}'}}]}}}}"
    ))
}

fn cel(expression: &str) -> Import {
    imported(&validate(&format!(
        "cel: {{expressions: [{{expression: {}}}]}}",
        json!(expression)
    )))
}

fn each(condition: &str) -> Import {
    cel(&format!("object.spec.containers.all(c, {condition})"))
}

/// What is printed, but for the comments.
fn rules(import: &Import) -> Vec<&str> {
    import
        .is_complete()
        .yaml
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'))
        .collect()
}

#[test]
fn every_way_to_write_a_check_gives_the_same_rules() {
    let wanted = imported(&pattern("a.io/* | b.io/x/*"));
    wanted
        .admits(POD, "a.io/x b.io/x/y:1")
        .denies(POD, "nginx a.io.evil.test/x b.io/xy/z");
    let conditions =
        "deny: {conditions: {any: [{key: '{{ request.object.spec.containers[].image }}',
        operator: AnyNotIn, value: ['a.io/*', 'b.io/x/*']}]}}";
    for import in [
        imported(&validate(conditions)),
        imported(&pattern("a.io/?*|b.io/x/**")),
        each("c.image.startsWith('a.io/') || c.image.startsWith(\"b.io/\" + 'x/')"),
        each("['a.io/', 'b.io/x/'].exists(start, c['image'].startsWith(start))"),
        each(r"c.image.matches('^(a\\.io|b[.]io/x)/.+$')"),
        each("c.image.startsWith('a.io/') ? true : c.image.startsWith('b.io/x/') == true"),
        cel(
            "!object.spec.containers.exists(c, !c.image.startsWith('a.io/') && !c.image.startsWith('b.io/x/'))",
        ),
        cel(
            "object.spec.containers.map(c, c.image).filter(i, !i.matches('^a[.]io/|^b[.]io/x/')).size() == 0",
        ),
    ] {
        assert_eq!(rules(&import), rules(&wanted));
    }
}

#[test]
fn exact_references_become_exceptions_that_no_other_check_shares() {
    let two = "cel: {expressions: [{expression: \"object.spec.containers.all(c, c.image in ['a.io/x:1', 'a.io/x:2'])\"},
        {expression: \"object.spec.containers.all(c, !c.image.endsWith(':2'))\"}]}";
    imported(&validate(two))
        .admits(POD, "a.io/x:1")
        .denies(POD, "a.io/x:2 a.io/x:3 a.io/x@D a.io/x:1@D");
}

#[test]
fn registries_by_namespace_use_only_in_or_a_policy_for_those_namespaces() {
    let import = each(
        "c.image.startsWith('a.io/') || (c.image.startsWith('b.io/') && request.namespace.startsWith('pay-'))",
    );
    import
        .admits(POD.inside("pay-1"), "a.io/x b.io/x")
        .denies(POD.inside("pay-1"), "c.io/x");
    import.admits(POD, "a.io/x").denies(POD, "b.io/x");
    assert!(
        import.yaml.contains("onlyIn") && import.policies.len() == 1,
        "{}",
        import.yaml
    );

    each("object.metadata.namespace in ['pay', 'tax'] ? c.image.contains('@') : c.image.startsWith('a.io/')")
        .admits(POD.inside("tax"), "b.io/x@D")
        .denies(POD.inside("tax"), "a.io/x:1")
        .admits(POD, "a.io/x:1")
        .denies(POD, "b.io/x@D");
}

#[test]
fn a_check_that_no_rule_can_say_refuses_everything_and_says_why() {
    for (import, said) in [
        (
            each("c.image.contains('@') || c.imagePullPolicy == 'Always'"),
            "`imagePullPolicy`",
        ),
        (
            each("c.name == 'debug' || c.image.contains('@')"),
            "container's name",
        ),
        (each("c.image.matches(':v[0-9]+$')"), "regex"),
        (each("!c.image.contains('@')"), "for having a digest"),
        (
            each("c.image.contains('@') || !request.namespace.startsWith('pay-')"),
            "`pay-*`",
        ),
        (
            each("!c.image.contains(':rc') || c.image.contains(':rc-final')"),
            "only some",
        ),
        (
            each("c.image.startsWith(params.data.registry)"),
            "parameters",
        ),
        (
            each("object.spec.containers.all(d, d.image.contains('@') || c.image.contains('@'))"),
            "with others",
        ),
        (each("c.image.startsWith("), "not valid CEL"),
        (
            cel("object.spec.containers.exists(c, c.image.startsWith('a.io/'))"),
            "has some image",
        ),
        (
            cel("object.spec.containers[0].image.contains('@')"),
            "position",
        ),
        (
            cel(
                "!has(object.spec.initContainers) && object.spec.containers.all(c, c.image.contains('@'))",
            ),
            "which lists",
        ),
        (
            imported(&validate(
                "pattern: {spec: {^(containers): [{image: 'a.io/*'}]}}",
            )),
            "anchor",
        ),
        (
            imported(&pattern("{{ request.namespace }}/*")),
            "known only in the cluster",
        ),
    ] {
        import.notes(Unsupported, said).denies(POD, "a.io/x:v1@D");
    }
}

#[test]
fn an_expression_that_is_too_large_is_refused() {
    let doubled: Vec<_> = (1..60)
        .map(|n| {
            format!(
                "{{name: v{n}, expression: 'variables.v{m} + variables.v{m}'}}",
                m = n - 1
            )
        })
        .collect();
    let growing = format!(
        "cel: {{variables: [{{name: v0, expression: '[1]'}}, {}], expressions: [{{expression: 'object.spec.containers.all(c, c.image in variables.v59)'}}]}}",
        doubled.join(", ")
    );
    imported(&validate(&growing)).notes(Unsupported, "too large");
    each(&format!("c.image == {}'a'", "'a' + ".repeat(3000))).notes(Unsupported, "too large");
    each(&format!("{}c.image{}", "(".repeat(3000), ")".repeat(3000)))
        .notes(Unsupported, "cannot become");
    imported(&pattern(&format!("{{{{ {}a }}}}", "(".repeat(1000)))).notes(Unsupported, "JMESPath");
    imported(&pattern(&"*a".repeat(17))).notes(Unsupported, "too many wildcards");
}

#[test]
fn a_check_on_images_in_preconditions_or_context_is_imported() {
    let in_preconditions = "preconditions: {any: [{key: '{{ images.containers.*.registry }}', operator: AnyIn, value: [b.io]}]},
        validate: {deny: {}}";
    let in_context =
        "context: [{name: hosts, variable: {jmesPath: 'images.containers.*.registry'}}],
        validate: {deny: {conditions: [{key: b.io, operator: AnyIn, value: '{{ hosts }}'}]}}";
    for rule in [in_preconditions, in_context] {
        imported(&policy(ENFORCE, &format!("{PODS}, {rule}")))
            .is_complete()
            .denies(POD, "b.io/x")
            .admits(POD, "a.io/x");
    }
}

#[test]
fn a_list_in_a_config_map_is_copied_if_the_input_has_it() {
    let rule = "context: [{name: list, configMap: {name: hosts, namespace: ops}}], validate: {deny: {conditions: {any: [
        {key: '{{ images.containers.*.registry }}', operator: AnyNotIn, value: '{{ list.data.hosts }}'}]}}}";
    let with_config_map = |namespace| {
        let config_map = format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: hosts, namespace: {namespace}}}, data: {{hosts: '[\"a.io\"]'}}}}"
        );
        imported(&format!(
            "{}\n---\n{config_map}",
            policy(ENFORCE, &format!("{PODS}, {rule}"))
        ))
    };
    with_config_map("ops")
        .admits(POD, "a.io/x")
        .denies(POD, "b.io/x");
    with_config_map("shop")
        .notes(Unsupported, "ConfigMap `hosts`")
        .denies(POD, "a.io/x");
}

#[test]
fn a_mutation_of_images_is_unsupported_and_any_other_is_skipped() {
    let mutate = |change: &str| policy(ENFORCE, &format!("{PODS}, mutate: {{{change}}}"));
    for change in [
        "patchStrategicMerge: {spec: {containers: [{(name): '*', image: 'a.io/x'}]}}",
        "patchesJson6902: '[{op: replace, path: /spec/containers/0/image, value: x}]'",
        "foreach: [{list: a, context: [{name: b, imageRegistry: {reference: c}}]}]",
    ] {
        imported(&mutate(change))
            .notes(Unsupported, "sets or looks up images")
            .denies(POD, "a.io/x");
    }
    let adds_secret = "patchStrategicMerge: {spec: {containers: [{<(image): 'a.io/*'}], imagePullSecrets: [{name: s}]}}";
    assert!(error(&mutate(adds_secret)).contains("skipped"));
}

#[test]
fn a_policy_on_how_images_are_pulled_is_skipped() {
    for source in [
        validate("message: Always pull the image, pattern: {spec: {containers: [{imagePullPolicy: Always}]}}"),
        validate("cel: {expressions: [{expression: 'has(object.spec.imagePullSecrets)', message: no image secret}]}"),
        "{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: K8sImagePullPolicy, metadata: {name: a}}".into(),
        "{apiVersion: policies.kubewarden.io/v1, kind: ClusterAdmissionPolicy, metadata: {name: a},
          spec: {module: 'r.io/image-pull-secrets-policy:v1'}}".into(),
    ] {
        let import = imported(&format!("{source}\n---\n{}", pattern("a.io/*")));
        import.is_complete().notes(Skipped, "").admits(POD, "a.io/x");
    }
}

#[test]
fn preconditions_on_the_operation_are_ignored_and_those_on_namespaces_are_kept() {
    let signed_if = |key: &str, operator: &str, value: &str| {
        let condition =
            format!("{{key: \"{{{{ {key} }}}}\", operator: {operator}, value: {value}}}");
        imported(&policy(
            ENFORCE,
            &format!("{PODS}, preconditions: {{all: [{condition}]}}, {SIGNED}"),
        ))
    };
    let always = imported(&policy(ENFORCE, &format!("{PODS}, {SIGNED}")));
    assert_eq!(
        signed_if("request.operation", "NotEquals", "DELETE").yaml,
        always.yaml
    );
    assert_eq!(
        signed_if(
            "request.operation || 'BACKGROUND'",
            "AnyIn",
            "[CREATE, UPDATE]"
        )
        .yaml,
        always.yaml
    );
    signed_if("request.namespace", "AnyNotIn", "[ci, 'dev-*']")
        .admits(POD.inside("dev-1"), "nginx")
        .denies(POD, "nginx");
    signed_if("images.containers.*.name", "AnyIn", "[web]").notes(Unsupported, "live object");
}

#[test]
fn the_first_failure_action_decides_for_every_entry_of_verify_images() {
    let with = |first: &str, second: &str| {
        let entry =
            |host, action| format!("{{imageReferences: ['{host}/*'], required: false, {action}}}");
        let entries = format!(
            "verifyImages: [{}, {}]",
            entry("a.io", first),
            entry("b.io", second)
        );
        imported(&policy("background: false", &format!("{PODS}, {entries}")))
    };
    with("failureAction: Enforce", "").denies(POD, "a.io/x:1 b.io/x:1");
    let import = with("", "failureAction: Enforce");
    assert!(
        import
            .policies
            .iter()
            .all(|policy| policy.mode == Mode::Audit)
    );
    import.notes(super::NoteKind::Info, "Kyverno ignores this action");
}

#[test]
fn a_rule_s_own_overrides_spare_namespaces() {
    let overrides = "failureAction: Enforce, failureActionOverrides: [{action: Audit, namespaces: [ci, 'dev-*']}]";
    imported(&pattern("a.io/*").replace("validate: {", &format!("validate: {{{overrides}, ")))
        .denies(POD, "nginx")
        .gives(Verdict::Admit, POD.inside("dev-1"), "nginx");
}

#[test]
fn a_selector_that_moves_from_a_workload_to_its_template_is_looser() {
    let selecting = |kinds| {
        let filter = format!(
            "match: {{resources: {{kinds: {kinds}, selector: {{matchLabels: {{a: b}}}}}}}}"
        );
        imported(&policy(ENFORCE, &format!("{filter}, {SIGNED}")))
    };
    selecting("[Pod, Deployment]")
        .notes(Looser, "pod template")
        .denies(POD.labelled("a=b"), "nginx");
    selecting("[Deployment]")
        .notes(Stricter, "every Pod is covered")
        .denies(POD, "nginx");
    assert!(!selecting("[Pod]").yaml.contains("pod template"));
}
