//! The objects that one policy has in a folder or in a cluster.

use preclear_model::Finding;
use serde_json::Value;

use super::{RESTORE, policy_of, tables};
use crate::cel::{Named, VARIABLES};
use crate::generate::{self, CHANGED, NAMESPACE_IS_COVERED, Scope};
use crate::names::Part;
use crate::objects::{Action, Admission, Effect, SEE_WHICH, SERVER_SIDE_OPTIONS, SYNC_OPTIONS};
use crate::{Apply, Options, Revocations};

/// One policy's admission policies and bindings.
pub struct Set<'a> {
    policy: &'a str,
    objects: Vec<&'a Value>,
}

impl<'a> Set<'a> {
    pub fn among(objects: impl IntoIterator<Item = &'a Value>, policy: &'a str) -> Self {
        let ours = objects
            .into_iter()
            .filter(|object| policy_of(object) == Some(policy));
        Self {
            policy,
            objects: ours.collect(),
        }
    }

    /// What it revokes. An earlier release kept that in its gates.
    pub fn revocations(&self) -> Result<Revocations, Finding> {
        tables::revocations(&self.objects)
    }

    pub fn has_object_for_revocations(&self) -> bool {
        self.objects
            .iter()
            .any(|object| part_of(object) == Some(Part::Revoked))
    }

    /// Whether its gates see some requests and not others by the labels of a Pod.
    pub fn selects_pods(&self) -> bool {
        let mut changed = self
            .objects
            .iter()
            .filter_map(|it| expression(it, "variables", CHANGED));
        changed.any(|cel| cel.contains("labels"))
    }

    pub(crate) fn options(&self) -> Options {
        options(self.objects.iter().copied())
    }

    /// Where its gates apply.
    pub(crate) fn scope(&self) -> Result<Scope, Finding> {
        let damaged = |what: &str| {
            Finding::invalid(format!("the policy {:?} {what}", self.policy)).help(RESTORE)
        };
        let gate = self
            .gates()
            .next()
            .ok_or_else(|| damaged("has lost its gate"))?;
        let selector = gate["spec"]["matchConstraints"]["namespaceSelector"].clone();
        // Any other form of reading a variable can crash an API server.
        let changed = expression(gate, "variables", CHANGED).filter(|cel| cel.contains(VARIABLES));
        let (Ok(namespaces), Some(changed)) = (serde_json::from_value(selector), changed) else {
            return Err(damaged("has a gate that is not as Preclear writes it"));
        };
        let message = gate["spec"]["validations"][0]["message"]
            .as_str()
            .unwrap_or_default();
        let help = message
            .split_once(SEE_WHICH)
            .and_then(|(_, help)| help.strip_prefix(' '));
        Ok(Scope {
            policy: self.policy.into(),
            help: help.map(Into::into),
            namespaces,
            namespace_is_covered: expression(gate, "matchConditions", NAMESPACE_IS_COVERED)
                .map(Into::into),
            changed: changed.into(),
        })
    }

    /// The admission policies that are bound so that they deny.
    pub(super) fn denying(&self) -> impl Iterator<Item = &'a Value> {
        self.objects.iter().copied().filter(|policy| {
            policy["kind"] == "ValidatingAdmissionPolicy"
                && self.objects.iter().any(|binding| {
                    let spec = &binding["spec"];
                    spec["policyName"] == policy["metadata"]["name"]
                        && spec["validationActions"][0] == "Deny"
                        && spec["matchResources"].is_null()
                })
        })
    }

    /// The same, ready to be run. One that refuses nothing is left out.
    pub(crate) fn admissions(&self) -> Vec<Admission> {
        let refusing = self
            .denying()
            .filter(|object| expression(object, "variables", CHANGED).is_some());
        refusing
            .filter_map(|object| self.admission(object))
            .collect()
    }

    fn admission(&self, object: &Value) -> Option<Admission> {
        let spec = &object["spec"];
        let text = |value: &Value| value.as_str().map(String::from);
        let list = |field: &str| -> Option<Vec<Named>> {
            let each = spec[field].as_array().into_iter().flatten();
            each.map(|it| {
                Some(Named {
                    name: text(&it["name"])?,
                    comment: "",
                    cel: text(&it["expression"])?,
                })
            })
            .collect()
        };
        Some(Admission {
            name: text(&object["metadata"]["name"])?,
            policy: self.policy.into(),
            // An earlier release had one object of revocations for each shard.
            part: part_of(object).unwrap_or(Part::Revoked),
            help: None,
            namespaces: serde_json::from_value(
                spec["matchConstraints"]["namespaceSelector"].clone(),
            )
            .ok()?,
            resources: generate::validated_resources(),
            conditions: list("matchConditions")?,
            variables: list("variables")?,
            effect: Effect::Validate {
                expression: text(&spec["validations"][0]["expression"])?,
                message: text(&spec["validations"][0]["messageExpression"])?,
                action: Action::Deny,
            },
        })
    }

    fn gates(&self) -> impl Iterator<Item = &'a Value> {
        self.objects.iter().copied().filter(|it| is_gate(it))
    }
}

pub(super) fn options<'a>(objects: impl Iterator<Item = &'a Value>) -> Options {
    let mut options = Options::default();
    for binding in objects.filter(|object| object["spec"]["policyName"].is_string()) {
        if binding["metadata"]["annotations"][SYNC_OPTIONS] == SERVER_SIDE_OPTIONS {
            options.apply = Apply::ServerSide;
        }
        if binding["kind"] == "MutatingAdmissionPolicyBinding" {
            let is_beta = binding["apiVersion"]
                .as_str()
                .is_some_and(|version| version.ends_with("/v1beta1"));
            options.mutation = Some(if is_beta { "v1beta1" } else { "v1" });
        }
    }
    options
}

pub(super) fn part_of(object: &Value) -> Option<Part> {
    Part::of_name(object["metadata"]["name"].as_str()?)
}

pub(super) fn is_gate(object: &Value) -> bool {
    object["kind"] == "ValidatingAdmissionPolicy" && matches!(part_of(object), Some(Part::Gate(_)))
}

fn expression<'a>(object: &'a Value, list: &str, name: &str) -> Option<&'a str> {
    let named = object["spec"][list]
        .as_array()?
        .iter()
        .find(|named| named["name"] == name)?;
    named["expression"].as_str()
}
