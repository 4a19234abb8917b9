//! What changed between two versions of some policies and their approvals.
//!
//! The comparison errs on one side only: a change that cannot be shown to admit nothing new is
//! called a loosening.

mod approvals;
mod describe;
mod exceptions;
mod implies;
mod mirrors;
mod rules;
mod scope;
#[cfg(test)]
mod tests;
mod trust;

use std::collections::BTreeSet;
use std::fmt::Display;

use serde::Serialize;

use crate::approval::Approvals;
use crate::policy::Policy;

/// One version of a policy, with its approvals.
#[derive(Debug, Clone, Copy)]
pub struct Version<'a> {
    pub policy: &'a Policy,
    pub approvals: &'a Approvals,
}

/// In the order in which a reviewer should read them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    /// The policy may admit, or trust, something that it did not.
    Loosens,
    /// A digest is newly approved.
    Admitted,
    /// A digest is no longer approved.
    Refused,
    /// A tag pins to something else.
    Moved,
    Revoked,
    Tightens,
    /// No verdict depends on it.
    Other,
}

/// It reads as a sentence: noun, subject, what, then before and after. The fixed words are kept
/// apart from those of the user, which a renderer must treat as text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Change {
    pub effect: Effect,
    pub policy: String,
    pub noun: &'static str,
    pub subject: String,
    pub what: &'static str,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// Every change, with loosenings first. Policies are paired by name.
pub fn compare(old: &[Version<'_>], new: &[Version<'_>]) -> Vec<Change> {
    let names: BTreeSet<_> = old.iter().chain(new).map(|it| &it.policy.name).collect();
    let mut all = Vec::new();
    for name in names {
        let mut changes = Changes {
            policy: name,
            all: &mut all,
        };
        let is_named = |it: &&Version<'_>| it.policy.name == *name;
        match (old.iter().find(is_named), new.iter().find(is_named)) {
            (Some(old), Some(new)) => {
                scope::compare(old.policy, new.policy, &mut changes);
                rules::compare(old.policy, new.policy, &mut changes);
                mirrors::compare(old.policy, new.policy, &mut changes);
                trust::compare_trust(old.policy, new.policy, &mut changes);
                exceptions::compare(old.policy, new.policy, &mut changes);
                approvals::compare(*old, *new, &mut changes);
            }
            (Some(_), None) => {
                changes.add(Effect::Loosens, "policy", name, "is removed");
            }
            (None, _) => {
                changes.add(Effect::Tightens, "policy", name, "is added");
            }
        }
    }
    all.sort_by_key(|change| change.effect);
    all
}

struct Changes<'a> {
    policy: &'a str,
    all: &'a mut Vec<Change>,
}

impl Changes<'_> {
    fn add(
        &mut self,
        effect: Effect,
        noun: &'static str,
        subject: impl Display,
        what: &'static str,
    ) -> &mut Change {
        let (policy, subject) = (self.policy.into(), subject.to_string());
        self.all.push_mut(Change {
            effect,
            policy,
            noun,
            subject,
            what,
            before: None,
            after: None,
        })
    }
}

impl Change {
    fn was(&mut self, before: impl Display) -> &mut Self {
        self.before = Some(before.to_string()).filter(|text| !text.is_empty());
        self
    }

    fn now(&mut self, after: impl Display) -> &mut Self {
        self.after = Some(after.to_string()).filter(|text| !text.is_empty());
        self
    }
}

impl Effect {
    fn loosens_if(looser: bool) -> Self {
        if looser {
            Self::Loosens
        } else {
            Self::Tightens
        }
    }
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}
