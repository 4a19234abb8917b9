//! Turns any mix of "all of", "any of" and "n of" into what a policy can say: rules that must all be
//! met, each with alternatives.

use preclear_model::image::Pattern;
use preclear_model::policy::Admit;

use super::draft::Rule;
use super::evidence::Evidence;
use super::note::Notes;
use super::signer::{Signer, Text, Who};
use crate::input::Field;

/// The most rules that one count of signers may become.
const MAX_RULES: usize = 64;

/// Each inner list is one rule's alternatives. The default asks for nothing.
#[derive(Clone, Default)]
pub(crate) struct Demand(Vec<Vec<Evidence>>);

impl From<Evidence> for Demand {
    fn from(evidence: Evidence) -> Self {
        Self(vec![vec![evidence]])
    }
}

impl Demand {
    pub(crate) fn impossible() -> Self {
        Self(vec![Vec::new()])
    }

    pub(crate) fn is_nothing(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut rules: Vec<Vec<Evidence>> = Vec::new();
        for rule in parts.into_iter().flat_map(|part| part.0) {
            let joins = |old: &mut Vec<Evidence>| match (old.as_mut_slice(), rule.as_slice()) {
                ([old], [new])
                    if new.signed_by.is_empty()
                        && old.repository == new.repository
                        && (old.scan().is_none() || new.scan().is_none()) =>
                {
                    old.attestations.extend(new.attestations.iter().cloned());
                    true
                }
                _ => false,
            };
            if !rules.contains(&rule) && !rules.iter_mut().any(joins) {
                rules.push(rule);
            }
        }
        Self(rules)
    }

    pub(crate) fn at_least(
        count: usize,
        parts: Vec<Self>,
        at: Field<'_>,
        notes: &mut Notes,
    ) -> Self {
        if count > parts.len() {
            return Self::impossible();
        }
        if let Some(evidence) = threshold(count, &parts) {
            return evidence.into();
        }
        if count == parts.len() {
            return Self::all(parts);
        }
        spell_out(count, &parts).unwrap_or_else(|| {
            let message = format!("this choice of signers would take more than {MAX_RULES} rules");
            notes.unsupported(at, message, "say it with `signedBy` and `threshold`");
            Self::impossible()
        })
    }

    /// `otherwise` is what a rule admits when no evidence is asked for.
    pub(crate) fn rules(self, name: &str, images: Vec<Pattern>, otherwise: Admit) -> Vec<Rule> {
        if self.is_nothing() {
            return vec![Rule::new(name, images, otherwise)];
        }
        if self.0.iter().any(Vec::is_empty) {
            return vec![Rule::new(name, images, Admit::Never)];
        }
        let rule = |evidence| Rule {
            evidence,
            ..Rule::new(name, images.clone(), Admit::Approved)
        };
        self.0.into_iter().map(rule).collect()
    }

    fn either(&self, other: &Self) -> Option<Self> {
        if self.0.len() * other.0.len() > MAX_RULES {
            return None;
        }
        let mut rules = Vec::new();
        for a in &self.0 {
            for b in &other.0 {
                rules.push(b.iter().cloned().fold(a.clone(), add_alternative));
            }
        }
        Some(Self(rules))
    }
}

/// Plain signatures that differ only in their signers are one alternative.
fn add_alternative(mut alternatives: Vec<Evidence>, new: Evidence) -> Vec<Evidence> {
    if let Some(old) = alternatives.iter_mut().find(|old| are_alike(old, &new)) {
        old.signed_by.extend(new.signed_by);
    } else if !alternatives.contains(&new) {
        alternatives.push(new);
    }
    alternatives
}

fn are_alike(a: &Evidence, b: &Evidence) -> bool {
    let is_plain =
        |evidence: &Evidence| evidence.attestations.is_empty() && evidence.threshold.is_none();
    is_plain(a) && is_plain(b) && a.annotations == b.annotations && a.repository == b.repository
}

/// `threshold` counts distinct signers, so it fits only where no signature could count twice.
fn threshold(count: usize, parts: &[Demand]) -> Option<Evidence> {
    let mut joined: Option<Evidence> = None;
    for part in parts {
        let [rule] = part.0.as_slice() else {
            return None;
        };
        let [evidence] = rule.as_slice() else {
            return None;
        };
        let [signer] = evidence.signed_by.as_slice() else {
            return None;
        };
        let joined = joined.get_or_insert_with(|| Evidence {
            signed_by: Vec::new(),
            ..evidence.clone()
        });
        let mut earlier = joined.signed_by.iter();
        let could_count_twice = earlier.any(|earlier| may_be_one(earlier, signer));
        if could_count_twice || !are_alike(joined, evidence) {
            return None;
        }
        joined.signed_by.push(signer.clone());
    }
    let mut joined = joined.filter(|_| count > 1)?;
    joined.threshold = Some(count);
    Some(joined)
}

fn may_be_one(a: &Signer, b: &Signer) -> bool {
    match (&a.who, &b.who) {
        (Who::Key(a, _), Who::Key(b, _)) => a == b,
        (Who::Keyless { subject: a, .. }, Who::Keyless { subject: b, .. }) => {
            a == b || matches!(a, Text::Regex(_)) || matches!(b, Text::Regex(_))
        }
        (Who::Notation { .. }, Who::Notation { .. }) => true,
        // A certificate can be for any key, or be Fulcio's.
        (Who::Certificate(..), _) | (_, Who::Certificate(..)) => true,
        _ => false,
    }
}

/// At least n of the parts so far hold if n of the earlier ones do, or n - 1 of those and this one.
/// As n implies n - 1, that is: n - 1 of the earlier ones, and either n of them or this one.
fn spell_out(count: usize, parts: &[Demand]) -> Option<Demand> {
    let mut at_least = vec![Demand::impossible(); count + 1];
    at_least[0] = Demand::default();
    for part in parts {
        for n in (1..=count).rev() {
            let rules = [at_least[n - 1].0.clone(), at_least[n].either(part)?.0].concat();
            let is_impossible = rules.iter().any(Vec::is_empty);
            at_least[n] = if is_impossible {
                Demand::impossible()
            } else {
                Demand(rules)
            };
        }
    }
    at_least.pop().map(|demand| Demand::all([demand]))
}
