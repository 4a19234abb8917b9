//! The CEL of one admission policy, and the scope that a policy puts around it.

use std::collections::BTreeMap;

use preclear_model::policy::Policy;
use preclear_model::workload::KINDS;

use crate::cel::{Named, Variables, name};
use crate::names::Part;
use crate::objects::{Admission, EPHEMERAL_CONTAINERS, Effect};

pub(crate) const NAMESPACE_IS_COVERED: &str = "namespace-is-covered";

/// The CEL of one admission policy.
pub(super) struct Body {
    pub conditions: Vec<Named>,
    pub variables: Variables,
    pub effect: Effect,
}

pub(super) fn admission(policy: &Policy, part: Part, body: Body) -> Admission {
    let mutates = matches!(body.effect, Effect::Mutate { .. });
    let mut resources = BTreeMap::<_, Vec<_>>::new();
    for kind in KINDS.iter().filter(|kind| kind.top_level || !mutates) {
        resources.entry(kind.group).or_default().push(kind.resource);
    }
    if !mutates {
        resources.entry("").or_default().push(EPHEMERAL_CONTAINERS);
    }

    let outside_globs = policy.namespaces.exclude_globs.glob_regex().map(|regex| {
        let comment = "The globs of `namespaces.exclude`, which no selector can say.";
        let is_excluded = name("request").field("namespace").matches(regex);
        Named::new(NAMESPACE_IS_COVERED, comment, &!is_excluded)
    });
    Admission {
        name: part.name(&policy.name),
        part,
        policy: policy.name.clone(),
        help: policy.help.clone(),
        // On the policy and not the binding, so that scope and rules change in one write.
        namespaces: policy.namespaces.to_selector(),
        resources,
        conditions: outside_globs.into_iter().chain(body.conditions).collect(),
        variables: body.variables.into_printed(),
        effect: body.effect,
    }
}
