//! Checks on names, tags and digests, in each form that Kyverno has.

use serde_json::{Value, json};

use super::cluster_policy;
use crate::import::DIGEST;
use crate::project::documents;

const PATTERNS: [&str; 17] = [
    "r.test/* | quay.test/acme/*",
    "*.corp.test/*",
    "r.test:5000/?*",
    "docker.io/* | r.test/acme/web*",
    "acme/* | nginx:*",
    "!r.test/other/*",
    "!*:dev & !*:*-rc*",
    "!*debug*",
    "*:?*",
    "*@sha256:*",
    "r.test/*@* | quay.test/*",
    "r.test/acme/*:v1.* | quay.test/*:v2*",
    "r.test/acme/web:v1.2 | nginx:1.25 | r.test/acme/web@DIGEST",
    "!r.test/acme/web@DIGEST",
    "r.test/* & !*/other/* & !*:latest",
    "!r.test/* | *web*",
    "*/acme/*",
];

/// The key, operator and value of a condition that refuses.
const CONDITIONS: [(&str, &str, &str); 9] = [
    (
        "images.containers.*.registry",
        "AnyNotIn",
        "[r.test, docker.io, '*.corp.test']",
    ),
    ("images.*.*.tag[]", "AnyIn", "[latest, dev, 'v2*']"),
    ("images.containers.*.tag", "AnyNotIn", "['v1.*', '1.25']"),
    ("images.containers.*.path", "AnyNotIn", "['acme/*', nginx]"),
    ("images.containers.*.name", "AnyIn", "[web, 'debug*']"),
    (
        "images.containers.*.reference",
        "AnyNotIn",
        "['docker.io/nginx:1*', 'r.test/*@*']",
    ),
    (
        "images.containers.*.referenceWithTag",
        "AnyIn",
        "['r.test/*:dev']",
    ),
    (
        "request.object.spec.[containers, initContainers][].image",
        "AnyNotIn",
        "'r.test/acme/*'",
    ),
    (
        "length(request.object.spec.containers[?!contains(image, '@')])",
        "GreaterThan",
        "0",
    ),
];

/// Whole rules.
const RULES: &str = r#"
- validate: {anyPattern: [{spec: {containers: [{image: 'r.test/*'}]}}, {spec: {containers: [{image: '*@*'}]}}]}
- validate: {pattern: {spec: {containers: [{name: '*', (image): 'r.test/*', image: '*@*'}]}}}
- validate:
    foreach:
      - list: request.object.spec.[initContainers, containers][]
        preconditions: {all: [{key: '{{ element.image }}', operator: NotEquals, value: 'quay.test/*'}]}
        deny: {conditions: {any: [{key: "{{ regex_match('@sha256:[0-9a-f]{64}$', '{{ element.image }}') }}", operator: Equals, value: false}]}}
- validate:
    foreach:
      - list: request.object.spec.containers
        deny:
          conditions:
            all:
              - {key: '{{ images.containers."{{element.name}}".registry }}', operator: Equals, value: r.test}
              - {key: '{{ images.containers."{{element.name}}".name }}', operator: Equals, value: web}
- validate: {foreach: [{list: images.containers.*, deny: {conditions: {any: [{key: "{{ element.digest || '' }}", operator: Equals, value: ''}]}}}]}
- validate: {foreach: [{list: images.containers.*, deny: {conditions: {any: [{key: '{{ element.tag }}', operator: NotEquals, value: 'v*'}]}}}]}
- context: [{name: allowed, variable: {value: [r.test, quay.test]}}]
  preconditions:
    all:
      - {key: '{{ request.operation }}', operator: NotEquals, value: DELETE}
      - {key: '{{ request.namespace }}', operator: NotEquals, value: 'dev-*'}
      - {key: '{{ images.containers.*.registry }}', operator: AnyNotIn, value: '{{ allowed }}'}
  validate: {deny: {}}
- exclude: {any: [{resources: {namespaces: ['dev-*']}}]}
  validate: {pattern: {spec: {containers: [{image: 'r.test/*'}]}}}
- match: {any: [{resources: {kinds: [Pod], namespaces: [pay]}}]}
  validate: {pattern: {spec: {containers: [{image: '*@*'}]}}}
- validate:
    failureAction: Enforce
    failureActionOverrides: [{action: Audit, namespaces: ['dev-*']}]
    pattern: {spec: {containers: [{image: 'r.test/*'}]}}
- validate:
    cel:
      expressions:
        - expression: "!has(object.spec.initContainers) || object.spec.initContainers.all(c, c.image.startsWith('r.test/'))"
        - expression: "!object.spec.containers.exists(c, !c.image.startsWith('r.test/'))"
"#;

/// Conditions on each container `c`.
const EXPRESSIONS: [&str; 5] = [
    r"c.image.matches('^(r|quay).test/acme/') && !c.image.matches(':(dev|latest)$')",
    "c.image.split('/')[0] in ['r.test', 'eu.corp.test']",
    "image(c.image).registry() == 'r.test' ? image(c.image).containsDigest() : image(c.image).tag() != 'latest'",
    "c.image.split('/')[c.image.split('/').size() - 1].split(':')[0] == 'web'",
    "c.image.startsWith('r.test/') || (c.image.startsWith('quay.test/') && object.metadata.namespace.startsWith('dev-'))",
];

const WITH_EXCEPTIONS: &str = r#"
- apiVersion: kyverno.io/v2
  kind: PolicyException
  metadata: {name: by-namespace, namespace: kyverno}
  spec:
    exceptions: [{policyName: excepted, ruleNames: [excepted]}]
    match: {any: [{resources: {kinds: [Pod], namespaces: ['dev-*']}}]}
- apiVersion: kyverno.io/v2
  kind: PolicyException
  metadata: {name: by-image, namespace: kyverno}
  spec:
    exceptions: [{policyName: excepted, ruleNames: ['*']}]
    match: {any: [{resources: {kinds: [Pod], namespaces: [shop]}}]}
    conditions: {any: [{key: '{{ request.object.spec.containers[].image }}', operator: AnyIn, value: ['quay.test/*', 'nginx:1.25']}]}
"#;

const OTHER_KINDS: &str = r#"
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata: {name: native}
  spec:
    matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
    variables: [{name: images, expression: 'object.spec.containers.map(c, c.image)'}]
    validations: [{expression: "variables.images.all(i, ['r.test/', 'quay.test/'].exists(r, i.startsWith(r)))"}]
"#;

fn yaml(text: &str) -> Value {
    documents(text).remove(0)
}

fn list(text: &str) -> Vec<Value> {
    yaml(text).as_array().unwrap().clone()
}

fn pattern(image: &str) -> Value {
    let each = json!([{"image": image.replace("DIGEST", DIGEST)}]);
    json!({"validate": {"pattern": {"spec": {"containers": each, "=(initContainers)": each}}}})
}

fn validating_policy(name: &str, condition: &str) -> Value {
    let pods = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let spec = json!({
        "validationActions": ["Deny"],
        "autogen": {"podControllers": {"controllers": []}},
        "matchConstraints": {"resourceRules": [pods]},
        "validations": [{"expression": format!("object.spec.containers.all(c, {condition})")}],
    });
    json!({"apiVersion": "policies.kyverno.io/v1", "kind": "ValidatingPolicy", "metadata": {"name": name}, "spec": spec})
}

/// Each policy, with the exceptions to it.
pub(super) fn all() -> Vec<(Value, Vec<Value>)> {
    let conditions = CONDITIONS.map(|(key, operator, value)| {
        let condition =
            json!({"key": format!("{{{{ {key} }}}}"), "operator": operator, "value": yaml(value)});
        json!({"validate": {"deny": {"conditions": {"any": [condition]}}}})
    });
    let rules = PATTERNS
        .map(pattern)
        .into_iter()
        .chain(conditions)
        .chain(list(RULES));
    let mut policies: Vec<_> = rules
        .enumerate()
        .map(|(index, rule)| cluster_policy(&format!("rule{index}"), rule))
        .collect();
    for (index, condition) in EXPRESSIONS.into_iter().enumerate() {
        policies.push(validating_policy(&format!("cel{index}"), condition));
    }
    policies.extend(list(OTHER_KINDS));

    let mut all: Vec<_> = policies
        .into_iter()
        .map(|policy| (policy, Vec::new()))
        .collect();
    all.push((
        cluster_policy("excepted", pattern("r.test/*")),
        list(WITH_EXCEPTIONS),
    ));
    all
}
