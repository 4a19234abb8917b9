//! Holds a unit's new rendering against its old one, to find what changed beside the pins.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::draft::Draft;
use super::echo::{Echoes, Labels};
use super::goal::{Change, Goal};
use crate::cache::CacheUse;
use crate::compare::{Difference, differences, snapshot};
use crate::inputs::Input;
use crate::json::text;
use crate::recipe::Recipe;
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
    pub labels: Labels,
    pub unit: &'a Unit,
    before: Unit,
    objects: Vec<Value>,
    /// The objects without the pins that the chart's tag has left behind, if there are any. What
    /// the chart does for its new tag is then no side effect of the new pin.
    raised: Option<Vec<Value>>,
    /// What differs between two renderings of the same files, such as a password that is made up.
    noise: OnceCell<HashSet<(usize, String)>>,
}

impl<'a> Proof<'a> {
    pub(super) fn new(sources: &'a Sources, unit: &'a Unit, goal: &'a Goal, draft: Draft) -> Self {
        let mut before = sources.after(unit, &draft.edits, draft.holders);
        // A pin may change objects of which the cache has only an outline.
        before.rendered = Arc::clone(before.afresh(&sources.renderer));
        let before = sources.following(before, &draft.followed, &draft.edits);
        let raised = without_outdated_pins(sources, &before, goal, &draft);
        Self {
            sources,
            goal,
            draft,
            ignores_declarations: false,
            labels: Labels::MayChange,
            unit,
            objects: snapshot(before.inputs(), &goal.order),
            raised: raised.map(|inputs| snapshot(&inputs, &goal.order)),
            before,
            noise: OnceCell::new(),
        }
    }

    /// The same after more edits, which are proved.
    pub(super) fn with(self, draft: Draft) -> Self {
        Self {
            noise: self.noise,
            ..Self::new(self.sources, self.unit, self.goal, draft)
        }
    }

    /// The slots that wait for their pin before the edits.
    pub(super) fn unmet(&self) -> BTreeSet<usize> {
        self.goal.unmet(&self.before, &self.objects)
    }

    /// The unit after more edits.
    pub(super) fn render(&self, draft: &Draft) -> Unit {
        let after = self.sources.after(self.unit, &draft.edits, draft.holders);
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
        let objects = snapshot(after.inputs(), &self.goal.order);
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
        let baseline = self.raised.as_ref().unwrap_or(&self.objects);
        let echoes = Echoes {
            sources: self.sources,
            unit: self.unit,
            goal: self.goal,
            objects: baseline,
            allowed,
            labels: self.labels,
        };
        let found = differences(baseline, objects);
        let generated = found.iter().filter(|it| is_generated_name(it, baseline));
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
                || object.pointer(&difference.pointer) == Some(difference.after)
                || (self.ignores_declarations && is_declaration)
                || renamed.contains(&(difference.before, difference.after));
            if !is_expected {
                let blamed = echoes.blame(&difference);
                strays.push((difference, blamed));
            }
        }
        strays.retain(|(_, blamed)| !blamed.is_empty());
        strays
    }

    fn is_noise(&self, difference: &Difference<'_>) -> bool {
        let noise = self.noise.get_or_init(|| {
            let again = self.before.recipe.render(
                &self.sources.renderer,
                &self.draft.edits,
                CacheUse::default(),
            );
            let again = snapshot(&again.inputs, &self.goal.order);
            let found = differences(&self.objects, &again).into_iter();
            found.map(|each| (each.object, each.pointer)).collect()
        });
        noise.contains(&(difference.object, difference.pointer.clone()))
    }
}

/// Whether it is the name of a ConfigMap that kustomize has named after its content.
fn is_generated_name(difference: &Difference<'_>, objects: &[Value]) -> bool {
    let [before, after] =
        [difference.before, difference.after].map(|name| text(name).rsplit_once('-'));
    difference.pointer == "/metadata/name"
        && objects[difference.object]["kind"] == "ConfigMap"
        && before
            .zip(after)
            .is_some_and(|(before, after)| before.0 == after.0 && after.1.len() == NAME_HASH)
}

fn without_outdated_pins(
    sources: &Sources,
    unit: &Unit,
    goal: &Goal,
    draft: &Draft,
) -> Option<Vec<Input>> {
    let (Recipe::Chart(_), [installed]) = (&*unit.recipe, &unit.rendered.charts[..]) else {
        return None;
    };
    let mut outdated = unit.followed.clone();
    outdated.retain(|pin| {
        let mut digests = goal.changes.iter().filter_map(|it| it.old.digest());
        digests.any(|digest| pin.ends_with(digest.as_str()))
    });
    let left_out = installed.followed_values(&outdated);
    if left_out.is_empty() {
        return None;
    }
    Some(installed.without(left_out, &sources.renderer, &draft.edits)).filter(|it| !it.is_empty())
}
