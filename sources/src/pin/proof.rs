//! Holds a unit's new rendering against its old one, to find what changed beside the pins.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::draft::Draft;
use super::goal::{Change, Goal};
use crate::compare::{Difference, differences, snapshot, words};
use crate::json::text;
use crate::resource::is_deployer;
use crate::sources::Sources;
use crate::unit::Unit;

/// The length of the hash with which kustomize ends a generated ConfigMap's name.
const NAME_HASH: usize = 10;

/// A unit before some edits.
pub(super) struct Proof<'a> {
    pub sources: &'a Sources,
    pub goal: &'a Goal,
    pub draft: Draft,
    /// A HelmRelease and its values may change in any way: what they deploy is proved by itself.
    pub ignores_declarations: bool,
    pub unit: &'a Unit,
    before: Unit,
    objects: Vec<Value>,
    /// What differs between two renderings of the same files, such as a password that is made up.
    noise: OnceCell<HashSet<(usize, String)>>,
}

impl<'a> Proof<'a> {
    pub(super) fn new(sources: &'a Sources, unit: &'a Unit, goal: &'a Goal, draft: Draft) -> Self {
        let before = sources.following(
            sources.after(unit, &draft.edits),
            &draft.followed,
            &draft.edits,
        );
        Self {
            sources,
            goal,
            draft,
            ignores_declarations: false,
            unit,
            objects: snapshot(before.inputs()),
            before,
            noise: OnceCell::new(),
        }
    }

    /// The slots that wait for their pin before the edits.
    pub(super) fn unmet(&self) -> BTreeSet<usize> {
        self.goal.unmet(&self.before, &self.objects)
    }

    /// The unit after more edits.
    pub(super) fn render(&self, draft: &Draft) -> Unit {
        let after = self.sources.after(self.unit, &draft.edits);
        self.sources.following(after, &draft.followed, &draft.edits)
    }

    /// The slots that still wait, or what else has changed. No value is named: it may be secret.
    pub(super) fn judge(
        &self,
        after: &Unit,
        allowed: &[Change],
    ) -> Result<BTreeSet<usize>, String> {
        if after.rendered.error().is_some() && self.before.rendered.error().is_none() {
            return Err("would no longer render".into());
        }
        let objects = snapshot(after.inputs());
        let mut strays = self.strays(&objects, allowed).into_iter();
        let Some((stray, _)) = strays.find(|(stray, _)| !self.is_noise(stray)) else {
            return Ok(self.goal.unmet(after, &objects));
        };
        let object = self.objects.get(stray.object).unwrap_or(stray.after);
        let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(text);
        Err(format!("would change {kind} {name} at {:?}", stray.pointer))
    }

    /// Each difference that is not just a pin, with the new text that is to blame.
    pub(super) fn strays<'d>(
        &'d self,
        objects: &'d [Value],
        allowed: &[Change],
    ) -> Vec<(Difference<'d>, String)> {
        let found = differences(&self.objects, objects);
        let generated = found.iter().filter(|it| self.is_generated_name(it));
        let renamed: Vec<_> = generated.map(|it| (it.before, it.after)).collect();

        let mut strays = Vec::new();
        for difference in found {
            let object = self.objects.get(difference.object).unwrap_or(&Value::Null);
            let is_declaration = is_deployer(object) || object["kind"] == "ConfigMap";
            let is_slot = self.goal.slots.iter().any(|slot| {
                (slot.object, &slot.pointer) == (difference.object, &difference.pointer)
                    && *difference.after == slot.wanted
            });
            let is_expected = is_slot
                || (self.ignores_declarations && is_declaration)
                || renamed.contains(&(difference.before, difference.after));
            if !is_expected && let Some(blamed) = beside_pins(&difference, allowed) {
                strays.push((difference, blamed));
            }
        }
        strays
    }

    fn is_noise(&self, difference: &Difference<'_>) -> bool {
        let noise = self.noise.get_or_init(|| {
            let again = self
                .before
                .recipe
                .render(&self.sources.renderer, &self.draft.edits);
            let again = snapshot(&again.inputs);
            let found = differences(&self.objects, &again).into_iter();
            found.map(|each| (each.object, each.pointer)).collect()
        });
        noise.contains(&(difference.object, difference.pointer.clone()))
    }

    /// Whether it is the name of a ConfigMap that kustomize has named after its content.
    fn is_generated_name(&self, difference: &Difference<'_>) -> bool {
        let [before, after] =
            [difference.before, difference.after].map(|name| text(name).rsplit_once('-'));
        difference.pointer == "/metadata/name"
            && self.objects[difference.object]["kind"] == "ConfigMap"
            && before
                .zip(after)
                .is_some_and(|(before, after)| before.0 == after.0 && after.1.len() == NAME_HASH)
    }
}

/// What is new in a value, other than whole images that have got their pins. A tag that a chart
/// copies into a label is no whole image.
fn beside_pins(difference: &Difference<'_>, allowed: &[Change]) -> Option<String> {
    let [before, after] =
        [difference.before, difference.after].map(|it| words(text(it)).collect::<Vec<_>>());
    if before.is_empty() || before.len() != after.len() {
        return Some(difference.after.to_string());
    }
    let mut blamed = String::new();
    for (before, after) in before.into_iter().zip(after) {
        let is_pin = |change: &Change| {
            before == change.old.to_string() && change.renderings().contains(&after.into())
        };
        if before != after && !allowed.iter().any(is_pin) {
            blamed.push_str(after);
        }
    }
    Some(blamed).filter(|blamed| !blamed.is_empty())
}
