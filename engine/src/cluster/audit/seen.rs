//! The images and exceptions that an audit has met.

use std::collections::{BTreeMap, BTreeSet};

use preclear_model::image::Reference;
use preclear_model::policy::{Decision, Policy, Setting};

/// What the covered workloads of all the clusters use.
#[derive(Default)]
pub(super) struct Seen {
    pub has_workloads: bool,

    /// By a policy's name and an exception's position, the namespaces that use that exception.
    pub exceptions: BTreeMap<(String, usize), BTreeSet<String>>,
    /// By image, why it is admitted or not.
    pub grounds: BTreeMap<String, BTreeSet<String>>,
}

impl Seen {
    pub(super) fn note_grounds(&mut self, policy: &Policy, image: &str, decision: &Decision<'_>) {
        let grounds = self.grounds.entry(image.into()).or_default();
        grounds.insert(format!("{}: {}", policy.name, in_words(decision)));
    }

    /// Gives whether any exception covers an image under one of its names, even one that has ended.
    pub(super) fn note_exceptions(
        &mut self,
        policy: &Policy,
        names: [&Reference; 2],
        setting: Setting<'_>,
    ) -> bool {
        let mut is_covered = false;
        for (position, exception) in policy.exceptions.iter().enumerate() {
            if names
                .iter()
                .any(|image| exception.covers(image, setting.namespace, setting.used_in))
            {
                let key = (policy.name.clone(), position);
                let users = self.exceptions.entry(key).or_default();
                users.insert(setting.namespace.into());
                is_covered = true;
            }
        }
        is_covered
    }
}

fn in_words(decision: &Decision<'_>) -> String {
    match decision {
        Decision::Malformed(_) => "malformed".into(),
        Decision::Revoked { .. } => "revoked".into(),
        Decision::Excepted(exception) => format!("the exception at {}", exception.location),
        Decision::Unmatched => "matches no rule".into(),
        Decision::Refused(rule, _) => format!("refused by rule {}", rule.name),
        Decision::Met(rules) => {
            let names: Vec<_> = rules.iter().map(|rule| rule.name.as_str()).collect();
            format!("meets rule {}", names.join(" and "))
        }
    }
}
