//! Where a compiled gate applies, and what it does there.

use preclear_model::Finding;
use preclear_model::policy::{Policy, Selector};
use serde_json::Value;

use super::{Folder, RESTORE};
use crate::cel::{Named, VARIABLES};
use crate::generate::{CHANGED, NAMESPACE_IS_COVERED};
use crate::names::Part;
use crate::objects::{Action, Admission, Effect};
use crate::shard::Shard;

/// What an object that is added beside a gate must share with it. The policy's file cannot say: it
/// may have a `mode` or an exclusion that was never compiled.
pub(crate) struct Reach {
    action: Action,
    namespaces: Selector,
    /// The CEL that leaves out namespaces by glob, if the gate has any.
    namespace_is_covered: Option<String>,
    /// The CEL that selects Pods, unless it is in the form that can crash an API server.
    changed: Option<String>,
}

impl Reach {
    pub(crate) fn of(folder: &Folder, policy: &Policy) -> Result<Self, Finding> {
        let gate = Shard::all(policy.shards)
            .next()
            .map(|shard| Part::Gate(shard).name(&policy.name));
        let gate = gate.unwrap_or_default();
        let damaged = || {
            Finding::invalid(format!("the compiled folder has only a part of {gate}")).help(RESTORE)
        };
        let field = |path: &str| {
            let mut named = folder
                .objects()
                .filter(|object| object["metadata"]["name"] == gate);
            named.find_map(|object| object.pointer(path))
        };

        let action = match field("/spec/validationActions/0").and_then(Value::as_str) {
            Some("Deny") => Action::Deny,
            Some("Warn") => Action::Warn,
            Some("Audit") => Action::Audit,
            _ => return Err(damaged()),
        };
        let selector = field("/spec/matchConstraints/namespaceSelector").ok_or_else(damaged)?;
        Ok(Self {
            action,
            namespaces: serde_json::from_value(selector.clone()).map_err(|_| damaged())?,
            namespace_is_covered: expression(field("/spec/matchConditions"), NAMESPACE_IS_COVERED),
            changed: expression(field("/spec/variables"), CHANGED)
                .filter(|cel| cel.contains(VARIABLES)),
        })
    }

    pub(crate) fn impose_on(&self, admission: &mut Admission) {
        if let Effect::Validate { action, .. } = &mut admission.effect {
            *action = self.action;
        }
        admission.namespaces = self.namespaces.clone();
        admission
            .conditions
            .retain(|named| named.name != NAMESPACE_IS_COVERED);
        admission
            .conditions
            .extend(self.namespace_is_covered.clone().map(|cel| Named {
                name: NAMESPACE_IS_COVERED.into(),
                comment: "The namespaces that the gate leaves out by glob.",
                cel,
            }));
        let changed = admission
            .variables
            .iter_mut()
            .find(|named| named.name == CHANGED);
        if let Some((variable, cel)) = changed.zip(self.changed.clone()) {
            variable.cel = cel;
        }
    }
}

fn expression(list: Option<&Value>, name: &str) -> Option<String> {
    let named = list?
        .as_array()?
        .iter()
        .find(|named| named["name"] == name)?;
    named["expression"].as_str().map(Into::into)
}
