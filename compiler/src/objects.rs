//! An admission policy with its binding, and the two Kubernetes objects that say it.

use std::collections::BTreeMap;

use preclear_model::policy::Selector;
use preclear_model::yaml::Literal;
use serde::Serialize;

use crate::Apply;
use crate::cel;
use crate::names::{POLICY_LABEL, Part, REVOCATIONS_LABEL, SHARDS_LABEL};

pub(crate) const GROUP: &str = "admissionregistration.k8s.io";
pub(crate) const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
pub(crate) const CLIENT_SIDE_OPTIONS: &str = "PruneLast=true";
pub(crate) const SERVER_SIDE_OPTIONS: &str = "PruneLast=true,ServerSideApply=true";
/// Where `kubectl debug` adds a container.
pub(crate) const EPHEMERAL_CONTAINERS: &str = "pods/ephemeralcontainers";

/// How the static message ends, before the policy's `help`.
pub(crate) const SEE_WHICH: &str = "Run `preclear check` to see which.";

#[derive(Debug)]
pub(crate) struct Admission {
    pub name: String,
    /// The ImagePolicy that it is compiled from.
    pub policy: String,
    pub part: Part,
    pub help: Option<String>,
    pub namespaces: Selector,
    /// For each API group, the resources that it sees created and updated.
    pub resources: BTreeMap<&'static str, Vec<&'static str>>,
    pub conditions: Vec<cel::Named>,
    pub variables: Vec<cel::Named>,
    pub effect: Effect,
}

#[derive(Debug)]
pub(crate) enum Effect {
    Validate {
        expression: String,
        message: String,
        action: Action,
    },
    Mutate {
        api_version: &'static str,
        patch: String,
    },
}

/// What the API server does when a validation fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Audit,
    Warn,
    Deny,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Object<'a> {
    api_version: String,
    kind: String,
    metadata: Metadata<'a>,
    spec: Spec<'a>,
}

#[derive(Serialize)]
struct Metadata<'a> {
    name: &'a str,
    labels: BTreeMap<&'static str, String>,
    annotations: BTreeMap<&'static str, &'static str>,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
#[expect(
    clippy::large_enum_variant,
    reason = "one of each is made, printed and dropped"
)]
enum Spec<'a> {
    Policy {
        failure_policy: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        reinvocation_policy: Option<&'static str>,
        match_constraints: Constraints<'a>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        match_conditions: Vec<Named<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        validations: Option<[Validation; 1]>,
        #[serde(skip_serializing_if = "Option::is_none")]
        mutations: Option<[Mutation; 1]>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        variables: Vec<Named<'a>>,
    },
    Binding {
        policy_name: &'a str,
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        validation_actions: &'static [&'static str],
    },
}

/// It spells out what the API server would fill in, so that the stored policy equals this one.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Constraints<'a> {
    match_policy: &'static str,
    namespace_selector: &'a Selector,
    object_selector: Selector,
    resource_rules: Vec<ResourceRule<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ResourceRule<'a> {
    api_groups: [&'a str; 1],
    api_versions: [&'static str; 1],
    operations: [&'static str; 2],
    resources: &'a [&'static str],
    scope: &'static str,
}

#[derive(Serialize)]
struct Named<'a> {
    name: &'a str,
    expression: Literal,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Validation {
    expression: Literal,
    message_expression: Literal,
    message: String,
    reason: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Mutation {
    patch_type: &'static str,
    json_patch: BTreeMap<&'static str, Literal>,
}

impl Admission {
    /// What the API server says when it cannot use the message expression.
    pub(crate) fn static_message(&self) -> String {
        let policy = &self.policy;
        self.with_help(format!("An image breaks the policy {policy}. {SEE_WHICH}"))
    }

    pub(crate) fn with_help(&self, message: String) -> String {
        match &self.help {
            Some(help) => format!("{message} {help}"),
            None => message,
        }
    }

    /// The bytes of the policy as kubectl writes it.
    pub(crate) fn size(&self) -> usize {
        json_size(&self.marked(Apply::ClientSide)[0])
    }

    /// The policy, then its binding. Only the policy is marked for server-side apply because of its
    /// size, so the binding tells what was asked for.
    pub(crate) fn objects(&self, apply: Apply) -> [Object<'_>; 2] {
        let [mut policy, binding] = self.marked(apply);
        if json_size(&policy) > Apply::ClientSide.max_size() {
            policy
                .metadata
                .annotations
                .insert(SYNC_OPTIONS, SERVER_SIDE_OPTIONS);
        }
        [policy, binding]
    }

    fn marked(&self, apply: Apply) -> [Object<'_>; 2] {
        let (mut validations, mut mutations) = (None, None);
        // Validation comes first, so that a tag is never pinned to a digest that is still unknown.
        let (kind, version, wave, validation_actions): (_, _, _, &[_]) = match &self.effect {
            Effect::Validate {
                expression,
                message,
                action,
            } => {
                validations = Some([Validation {
                    expression: literal(expression),
                    message_expression: literal(message),
                    message: self.static_message(),
                    reason: "Forbidden",
                }]);
                let actions: &[_] = match action {
                    Action::Deny => &["Deny"],
                    // Nobody reads the warnings that a controller gets.
                    Action::Warn => &["Warn", "Audit"],
                    Action::Audit => &["Audit"],
                };
                // A gate that an earlier release compiled holds revocations, which must not lapse.
                let wave = if self.part == Part::Revoked {
                    "-101"
                } else {
                    "-100"
                };
                ("ValidatingAdmissionPolicy", "v1", wave, actions)
            }
            Effect::Mutate { api_version, patch } => {
                let json_patch = [("expression", literal(patch))].into();
                mutations = Some([Mutation {
                    patch_type: "JSONPatch",
                    json_patch,
                }]);
                ("MutatingAdmissionPolicy", *api_version, "-99", &[])
            }
        };
        let rules = self
            .resources
            .iter()
            .map(|(group, resources)| ResourceRule {
                api_groups: [group],
                api_versions: ["v1"],
                operations: ["CREATE", "UPDATE"],
                resources,
                scope: "*",
            });
        let policy = Spec::Policy {
            failure_policy: "Fail",
            reinvocation_policy: mutations.as_ref().map(|_| "IfNeeded"),
            match_constraints: Constraints {
                match_policy: "Equivalent",
                namespace_selector: &self.namespaces,
                object_selector: Selector::default(),
                resource_rules: rules.collect(),
            },
            match_conditions: named(&self.conditions),
            validations,
            mutations,
            variables: named(&self.variables),
        };
        let binding = Spec::Binding {
            policy_name: &self.name,
            validation_actions,
        };
        let [policy, mut binding] =
            [("", policy), ("Binding", binding)].map(|(suffix, spec)| Object {
                api_version: format!("{GROUP}/{version}"),
                kind: format!("{kind}{suffix}"),
                metadata: self.metadata(wave, apply),
                spec,
            });
        if self.part == Part::Revoked {
            let labels = [
                (POLICY_LABEL, String::new()),
                (REVOCATIONS_LABEL, self.policy.clone()),
            ];
            binding.metadata.labels = labels.into();
        }
        [policy, binding]
    }

    fn metadata(&self, wave: &'static str, apply: Apply) -> Metadata<'_> {
        let mut labels = BTreeMap::from([(POLICY_LABEL, self.policy.clone())]);
        labels.extend(
            self.part
                .shards()
                .map(|count| (SHARDS_LABEL, count.to_string())),
        );
        let options = match apply {
            Apply::ClientSide => CLIENT_SIDE_OPTIONS,
            Apply::ServerSide => SERVER_SIDE_OPTIONS,
        };
        let annotations = [
            (SYNC_OPTIONS, options),
            ("argocd.argoproj.io/sync-wave", wave),
        ];
        Metadata {
            name: &self.name,
            labels,
            annotations: annotations.into(),
        }
    }
}

pub(crate) fn json_size(value: &impl Serialize) -> usize {
    let json = serde_json::to_vec(value).unwrap_or_default();
    // Go writes each of these as six bytes.
    json.len() + 5 * json.iter().filter(|byte| b"<>&".contains(byte)).count()
}

fn literal(cel: &str) -> Literal {
    Literal(cel.into())
}

fn named(expressions: &[cel::Named]) -> Vec<Named<'_>> {
    expressions
        .iter()
        .map(|named| Named {
            name: &named.name,
            expression: literal(&named.cel),
        })
        .collect()
}
