//! Keeps a switch to warn that was made by hand, so that no pipeline brings an outage back.

use std::collections::BTreeSet;

use preclear_compiler::stored::{holds_revocations, policy_of};
use serde_json::Value;

use super::requests::{Snapshot, id, is_binding};
use crate::{Code, Finding};

/// Says why a binding does not deny, where its field managers would mislead.
pub(super) const WARNS_BECAUSE: &str = "preclear.dev/warns-because";
/// A binding that `apply` made during a switch has no trace of the person who switched.
const SWITCHED: &str = "switched";
/// The policy's own `mode` has taken over from a switch, and will end it too.
const MODE: &str = "mode";
/// Any other manager installs what a folder says, so its `Warn` is only an earlier `mode`.
const BY_HAND: [&str; 2] = ["kubectl-patch", "kubectl-edit"];
const ACTIONS: &str = "validationActions";

/// Gives the wanted bindings the actions that a person has set, and names the policies that has
/// kept from denying. The binding of the revocations always denies.
pub(super) fn keep(wanted: &mut [Value], snapshot: &Snapshot) -> BTreeSet<String> {
    let mut kept = BTreeSet::new();
    for binding in wanted.iter_mut().filter(|it| can_switch(it)) {
        let Some(policy) = policy_of(binding).map(String::from) else {
            continue;
        };
        let live = snapshot.objects().find(|it| id(it) == id(binding));
        if !denies(binding) {
            if live.is_some_and(|live| is_set_by_hand(live) || reason(live).is_some()) {
                binding["metadata"]["annotations"][WARNS_BECAUSE] = MODE.into();
            }
            continue;
        }
        // A new shard follows the policy's others.
        let model = live.or_else(|| {
            let mut all = snapshot.objects();
            all.find(|it| policy_of(it) == Some(&policy) && is_switched(it))
        });
        if let Some(model) = model.filter(|it| is_switched(it)) {
            binding["spec"][ACTIONS] = model["spec"][ACTIONS].clone();
            binding["metadata"]["annotations"][WARNS_BECAUSE] = SWITCHED.into();
            kept.insert(policy);
        }
    }
    kept
}

pub(super) fn warning(policy: &str) -> Finding {
    let message = format!(
        "policy {policy:?} was switched to warn by hand, and still refuses only what is revoked"
    );
    Finding::warning(Code::SwitchedToWarn, message)
        .help("to switch it back, run this again with --enforce")
}

fn is_switched(live: &Value) -> bool {
    if !can_switch(live) || denies(live) {
        return false;
    }
    match reason(live) {
        Some(reason) => reason == SWITCHED,
        None => is_set_by_hand(live),
    }
}

fn can_switch(object: &Value) -> bool {
    is_binding(object) && object["spec"][ACTIONS].is_array() && !holds_revocations(object)
}

fn denies(binding: &Value) -> bool {
    let mut actions = binding["spec"][ACTIONS].as_array().into_iter().flatten();
    actions.any(|action| action == "Deny")
}

fn reason(live: &Value) -> Option<&str> {
    live["metadata"]["annotations"][WARNS_BECAUSE].as_str()
}

fn is_set_by_hand(live: &Value) -> bool {
    let managers = live["metadata"]["managedFields"].as_array();
    managers.into_iter().flatten().any(|entry| {
        BY_HAND.iter().any(|name| entry["manager"] == *name)
            && entry["fieldsV1"]["f:spec"]["f:validationActions"].is_object()
    })
}
