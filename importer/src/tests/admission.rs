//! Policies in CEL beside Kyverno's rules, and exceptions.

use preclear_model::policy::Verdict;

use super::NoteKind::{Skipped, Stricter, Unsupported};
use super::checks::pattern;
use super::{Import, POD, Pod, imported};

const VALIDATIONS: &str = "variables: [{name: all, expression: 'object.spec.containers'}],
    validations: [{expression: \"variables.all.all(c, c.image.startsWith('a.io/'))\"}]";

fn admission_policy(spec: &str, others: &str) -> Import {
    imported(&format!(
        "{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {{name: p}},
          spec: {{matchConstraints: {{resourceRules: [{{resources: [pods]}}]}}, {spec}}}}}{others}"
    ))
}

fn binding(spec: &str) -> String {
    format!(
        "\n---\n{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding,
          metadata: {{name: b}}, spec: {{policyName: p, {spec}}}}}"
    )
}

#[test]
fn each_binding_gives_an_admission_policy_its_scope_and_action() {
    let in_production = "validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {env: prod}}}";
    let production = Pod {
        namespace_labels: "env=prod",
        ..POD
    };
    admission_policy(
        VALIDATIONS,
        &(binding(in_production) + &binding("validationActions: [Warn]")),
    )
    .is_complete()
    .admits(production, "a.io/x")
    .denies(production, "b.io/x")
    .gives(Verdict::Warn, POD, "b.io/x");
    admission_policy(VALIDATIONS, "")
        .notes(Stricter, "no binding")
        .denies(POD, "b.io/x");
}

#[test]
fn parameters_come_from_the_input_but_never_from_a_secret() {
    let with = |kind: &str| {
        let spec = format!(
            "paramKind: {{kind: {kind}}}, validations: [{{expression: \"object.spec.containers.all(c,
             params.data.hosts.split(',').exists(host, c.image.startsWith(host.trim() + '/')))\"}}]"
        );
        let object = format!(
            "\n---\n{{apiVersion: v1, kind: {kind}, metadata: {{name: n}}, data: {{hosts: 'a.io, hidden.io'}}}}"
        );
        admission_policy(&spec, &(binding("paramRef: {name: n}") + &object))
    };
    with("ConfigMap")
        .admits(POD, "a.io/x hidden.io/x")
        .denies(POD, "b.io/x");
    assert!(
        !with("Secret")
            .notes(Unsupported, "Secret")
            .yaml
            .contains("hidden.io")
    );
}

#[test]
fn match_conditions_select_by_namespace_and_label() {
    let conditions = "matchConditions: [{expression: \"request.namespace != 'ci'\"},
        {expression: \"has(object.metadata.labels) && 'tier' in object.metadata.labels && object.metadata.labels['tier'] == 'web'\"}]";
    admission_policy(&format!("{conditions}, {VALIDATIONS}"), "")
        .is_complete()
        .denies(POD.labelled("tier=web"), "b.io/x")
        .admits(POD.labelled("tier=web"), "a.io/x")
        .admits(POD.labelled("tier=web").inside("ci"), "b.io/x")
        .admits(POD.labelled("tier=db"), "b.io/x")
        .admits(POD, "b.io/x");
    admission_policy(
        &format!(
            "matchConditions: [{{expression: \"request.userInfo.username != 'a'\"}}], {VALIDATIONS}"
        ),
        "",
    )
    .notes(Unsupported, "`userInfo`")
    .denies(POD, "a.io/x");
}

#[test]
fn kubewarden_s_cel_policy_imports_and_its_other_image_modules_refuse() {
    let module = |name: &str, settings: &str| {
        imported(&format!(
            "{{apiVersion: policies.kubewarden.io/v1, kind: ClusterAdmissionPolicy, metadata: {{name: k}},
              spec: {{module: 'registry://r.io/policies/{name}:v1', settings: {{{settings}}}}}}}"
        ))
    };
    module("cel-policy", VALIDATIONS)
        .is_complete()
        .admits(POD, "a.io/x")
        .denies(POD, "b.io/x");
    module("image-cve-policy", "maxSeverity: {}")
        .notes(Unsupported, "its code")
        .denies(POD, "a.io/x");
}

#[test]
fn a_constraint_whose_template_reads_images_is_not_skipped() {
    imported(
        "{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: OurRule, metadata: {name: a}}\n---
{apiVersion: templates.gatekeeper.sh/v1, kind: ConstraintTemplate, metadata: {name: ourrule},
 spec: {crd: {spec: {names: {kind: OurRule}}}, targets: [{rego: 'violation { container.image == \"a\" }'}]}}",
    )
    .notes(Unsupported, "Rego");
}

fn excepted(rule: &str, spec: &str) -> Import {
    imported(&format!(
        "{}\n---\n{{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {{name: e}},
          spec: {{exceptions: [{{policyName: p, ruleNames: ['{rule}']}}], {spec}}}}}",
        pattern("a.io/*")
    ))
}

const IN_CI: &str = "match: {any: [{resources: {kinds: [Pod], namespaces: [ci, build]}}]}";

#[test]
fn an_exception_for_namespaces_or_images_is_kept() {
    excepted("*", &IN_CI.replace("build", "'dev-*'"))
        .admits(POD.inside("ci"), "b.io/x")
        .admits(POD.inside("dev-1"), "b.io/x")
        .denies(POD, "b.io/x");
    let images = "conditions: {all: [{key: '{{ request.object.spec.containers[].image }}', operator: AllIn, value: ['b.io/*', 'c.io/x:1']}]}";
    excepted("r", &format!("{IN_CI}, {images}"))
        .admits(POD.inside("build"), "b.io/x c.io/x:1")
        .denies(POD.inside("build"), "c.io/x:2")
        .denies(POD, "b.io/x");
}

#[test]
fn any_other_exception_is_dropped() {
    for spec in [
        IN_CI.replace("kinds:", "names: [web], kinds:"),
        IN_CI.replace("[Pod]", "[Job]"),
        IN_CI.replace("kinds:", "selector: {matchLabels: {a: b}}, kinds:"),
        IN_CI.replace("}}]", "}, subjects: [{name: me}]}]"),
        format!(
            "{IN_CI}, conditions: {{all: [{{key: '{{{{ request.object.spec.hostPID }}}}', operator: Equals, value: true}}]}}"
        ),
    ] {
        excepted("r", &spec)
            .notes(Stricter, "`e` is dropped")
            .denies(POD.inside("ci"), "b.io/x");
    }
    excepted("other", IN_CI)
        .notes(Skipped, "`e`")
        .denies(POD.inside("ci"), "b.io/x");
}
