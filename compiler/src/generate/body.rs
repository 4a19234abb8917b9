//! The CEL of one admission policy, and the scope that a policy puts around it.

use std::collections::BTreeMap;

use preclear_model::policy::{Policy, Selector};
use preclear_model::workload::{KINDS, Kind};

use super::pod;
use crate::cel::{Named, Variables, name};
use crate::names::Part;
use crate::objects::{Admission, EPHEMERAL_CONTAINERS, Effect};

pub(crate) const NAMESPACE_IS_COVERED: &str = "namespace-is-covered";

type Resources = BTreeMap<&'static str, Vec<&'static str>>;

/// The CEL of one admission policy.
pub(super) struct Body {
    pub conditions: Vec<Named>,
    pub variables: Variables,
    pub effect: Effect,
}

/// Where a policy's objects apply. It can also be read from a compiled gate.
pub(crate) struct Scope {
    pub policy: String,
    pub help: Option<String>,
    pub namespaces: Selector,
    /// The CEL that leaves out namespaces by glob, if there are any.
    pub namespace_is_covered: Option<String>,
    /// The CEL of the variable [`pod::CHANGED`], which selects Pods.
    pub changed: String,
}

impl Scope {
    pub(crate) fn of(policy: &Policy) -> Self {
        let globs = policy.namespaces.exclude_globs.glob_regex();
        let is_covered = globs.map(|regex| !name("request").field("namespace").matches(regex));
        Self {
            policy: policy.name.clone(),
            help: policy.help.clone(),
            namespaces: policy.namespaces.to_selector(),
            namespace_is_covered: is_covered.map(|condition| condition.print()),
            changed: pod::changed(&policy.pods).print(),
        }
    }

    pub(super) fn around(&self, part: Part, body: Body) -> Admission {
        let resources = match body.effect {
            Effect::Validate { .. } => validated_resources(),
            Effect::Mutate { .. } => resources(|kind| kind.top_level),
        };
        let outside_globs = self.namespace_is_covered.clone().map(|cel| Named {
            name: NAMESPACE_IS_COVERED.into(),
            comment: "The globs of `namespaces.exclude`, which no selector can say.",
            cel,
        });
        Admission {
            name: part.name(&self.policy),
            part,
            policy: self.policy.clone(),
            help: self.help.clone(),
            // On the policy and not the binding, so that scope and rules change in one write.
            namespaces: self.namespaces.clone(),
            resources,
            conditions: outside_globs.into_iter().chain(body.conditions).collect(),
            variables: body.variables.into_printed(),
            effect: body.effect,
        }
    }
}

pub(super) fn admission(policy: &Policy, part: Part, body: Body) -> Admission {
    Scope::of(policy).around(part, body)
}

pub(crate) fn validated_resources() -> Resources {
    let mut all = resources(|_| true);
    all.entry("").or_default().push(EPHEMERAL_CONTAINERS);
    all
}

fn resources(is_wanted: fn(&Kind) -> bool) -> Resources {
    let mut all = Resources::new();
    for kind in KINDS.iter().filter(|kind| is_wanted(kind)) {
        all.entry(kind.group).or_default().push(kind.resource);
    }
    all
}
