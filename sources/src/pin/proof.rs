//! Says what a unit's pins must come to, and judges a new rendering against that.

use std::collections::{BTreeSet, HashSet};

use preclear_model::image::Reference;
use preclear_workloads::Splice;
use serde_json::Value;

use super::Choose;
use crate::compare::{Difference, differences, order, snapshot};
use crate::json::text;
use crate::recipe::Recipe;
use crate::repository::Edits;
use crate::resource::is_deployer;
use crate::{Sources, Unit};

/// The length of the hash with which kustomize ends a generated ConfigMap's name.
const NAME_HASH: usize = 10;

/// An image as it is rendered, and what it must become.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Change {
    pub old: Reference,
    pub new: Reference,
}

impl Change {
    /// The image's name, in the spelling that it is rendered in.
    pub(super) fn name(&self) -> String {
        name_of(&self.old)
    }

    pub(super) fn tag(&self) -> &str {
        self.new.tag().map_or("", |tag| tag.as_str())
    }

    pub(super) fn digest(&self) -> &str {
        self.new.digest().map_or("", |digest| digest.as_str())
    }

    /// What a chart may render when it is given a digest.
    fn without_tag(&self) -> String {
        format!("{}@{}", name_of(&self.new), self.digest())
    }
}

/// A string of a rendered object that holds an image, and what it must read.
struct Slot {
    /// The object's position in the unit's snapshot.
    object: usize,
    pointer: String,
    wanted: String,
    change: usize,
}

#[derive(Default)]
pub(super) struct Goal {
    pub changes: Vec<Change>,
    slots: Vec<Slot>,
}

impl Goal {
    pub(super) fn of(unit: &Unit, choose: Choose<'_>) -> Self {
        let mut goal = Self::default();
        let mut objects = Vec::new();
        for input in unit.inputs() {
            for object in preclear_workloads::objects(&input.source).flatten() {
                let mut splice = Splice::new(&input.source);
                let mut held = Vec::new();
                for (image, new) in choose(unit, &object) {
                    let Ok(old) = image.reference() else { continue };
                    let change = Change { old, new };
                    if !goal.changes.contains(&change) {
                        goal.changes.push(change.clone());
                    }
                    // Only a plain file can hold what cannot be spliced, and that is reported there.
                    drop(splice.replace(&object, &image, &change.new));
                    held.extend(goal.changes.iter().position(|known| *known == change));
                }
                for field in splice.fields(&object) {
                    let is_in_it =
                        |change: &usize| field.new.contains(goal.changes[*change].digest());
                    goal.slots
                        .extend(held.iter().copied().filter(is_in_it).map(|change| Slot {
                            object: objects.len(),
                            pointer: field.pointer.clone(),
                            wanted: field.new.clone(),
                            change,
                        }));
                }
                objects.push((order(&object), objects.len()));
            }
        }

        objects.sort();
        let mut positions = vec![0; objects.len()];
        for (sorted, (_, written)) in objects.into_iter().enumerate() {
            positions[written] = sorted;
        }
        goal.slots
            .iter_mut()
            .for_each(|slot| slot.object = positions[slot.object]);
        goal
    }

    /// Every slot.
    pub(super) fn all(&self) -> BTreeSet<usize> {
        (0..self.slots.len()).collect()
    }

    /// The changes that some of these slots wait for.
    pub(super) fn open_changes(&self, slots: &BTreeSet<usize>) -> impl Iterator<Item = &Change> {
        let open: BTreeSet<_> = slots.iter().map(|slot| self.slots[*slot].change).collect();
        open.into_iter().map(|change| &self.changes[change])
    }

    /// A chart may leave the tag out, but only if the next run can still tell which it is.
    fn unmet(&self, unit: &Unit, objects: &[Value]) -> BTreeSet<usize> {
        let is_met = |slot: &Slot| {
            let found = objects
                .get(slot.object)
                .and_then(|object| object.pointer(&slot.pointer));
            let change = &self.changes[slot.change];
            let new = change.new.to_string();
            [new.clone(), change.without_tag()].iter().any(|image| {
                found.map(text) == Some(&slot.wanted.replace(&new, image))
                    && image
                        .parse()
                        .is_ok_and(|image| unit.meant(&image) == change.new)
            })
        };
        (0..self.slots.len())
            .filter(|slot| !is_met(&self.slots[*slot]))
            .collect()
    }
}

/// A unit before some edits, to hold later renderings against.
pub(super) struct Proof<'a> {
    sources: &'a Sources,
    before: Unit,
    edits: Edits,
    objects: Vec<Value>,
    ignores_declarations: bool,
}

impl<'a> Proof<'a> {
    pub(super) fn new(sources: &'a Sources, unit: &Unit, edits: &Edits) -> Self {
        let before = sources.after(unit, edits);
        let objects = snapshot(before.inputs());
        Self {
            sources,
            before,
            edits: edits.clone(),
            objects,
            ignores_declarations: false,
        }
    }

    /// A HelmRelease and its values may change in any way: what they deploy is proved by itself.
    pub(super) fn leave_declarations_to_their_units(&mut self) {
        self.ignores_declarations = true;
    }

    /// The slots that wait for their pin before any edit.
    pub(super) fn unmet(&self, goal: &Goal) -> BTreeSet<usize> {
        goal.unmet(&self.before, &self.objects)
    }

    /// The slots that still wait, or what else has changed. No value is named: it may be secret.
    pub(super) fn judge(
        &self,
        after: &Unit,
        goal: &Goal,
        allowed: &[Change],
    ) -> Result<BTreeSet<usize>, String> {
        if after.rendered.error().is_some() && self.before.rendered.error().is_none() {
            return Err("would no longer render".into());
        }
        let objects = snapshot(after.inputs());
        let mut strays = differences(&self.objects, &objects);
        let renamed = self.generated_names(&strays);
        strays.retain(|difference| {
            let object = self.objects.get(difference.object).unwrap_or(&Value::Null);
            let is_declaration = is_deployer(object) || object["kind"] == "ConfigMap";
            let is_slot = |slot: &Slot| {
                (slot.object, &slot.pointer) == (difference.object, &difference.pointer)
                    && *difference.after == slot.wanted
            };
            !(self.ignores_declarations && is_declaration
                || renamed.contains(&(difference.before, difference.after))
                || goal.slots.iter().any(is_slot)
                || is_only_pins(difference, allowed))
        });

        // A chart may make up a password or a certificate each time. That is not the edit's doing.
        if !strays.is_empty() && !matches!(*self.before.recipe, Recipe::Files { .. }) {
            let again = self
                .before
                .recipe
                .render(&self.sources.renderer, &self.edits);
            let again = snapshot(&again.inputs);
            let noise = differences(&self.objects, &again).into_iter();
            let noise: HashSet<_> = noise.map(|each| (each.object, each.pointer)).collect();
            strays.retain(|stray| !noise.contains(&(stray.object, stray.pointer.clone())));
        }
        match strays.first() {
            None => Ok(goal.unmet(after, &objects)),
            Some(stray) => {
                let object = self.objects.get(stray.object).unwrap_or(stray.after);
                let name = text(&object["metadata"]["name"]);
                Err(format!(
                    "would change {} {name} at {:?}",
                    text(&object["kind"]),
                    stray.pointer
                ))
            }
        }
    }

    /// The old and new name of each ConfigMap that kustomize has named after its content.
    fn generated_names<'d>(&self, differences: &[Difference<'d>]) -> Vec<(&'d Value, &'d Value)> {
        let stem = |name: &'d Value| {
            text(name)
                .rsplit_once('-')
                .filter(|(_, hash)| hash.len() == NAME_HASH)
                .map(|(stem, _)| stem)
        };
        let names = differences.iter().filter(|difference| {
            difference.pointer == "/metadata/name"
                && self.objects[difference.object]["kind"] == "ConfigMap"
                && stem(difference.before)
                    .is_some_and(|before| stem(difference.after) == Some(before))
        });
        names
            .map(|difference| (difference.before, difference.after))
            .collect()
    }
}

/// Whether two strings differ only in that whole images have got their pins. A tag that a chart
/// copies into a label is no whole image.
fn is_only_pins(difference: &Difference<'_>, allowed: &[Change]) -> bool {
    let (Some(before), Some(after)) = (difference.before.as_str(), difference.after.as_str())
    else {
        return false;
    };
    let is_apart = |c: char| !(c.is_ascii_alphanumeric() || "._-/:@".contains(c));
    let [before, after] =
        [before, after].map(|text| text.split_inclusive(is_apart).collect::<Vec<_>>());
    let is_pinned = |before: &str, after: &str| {
        allowed.iter().any(|change| {
            let Some(end) = before.strip_prefix(&change.old.to_string()) else {
                return false;
            };
            let pinned = after
                .strip_suffix(end)
                .filter(|_| end.chars().all(is_apart));
            pinned.is_some_and(|pinned| {
                pinned == change.new.to_string() || pinned == change.without_tag()
            })
        })
    };
    before.len() == after.len()
        && before
            .iter()
            .zip(after)
            .all(|(before, after)| *before == after || is_pinned(before, after))
}

fn name_of(image: &Reference) -> String {
    let written = image.to_string();
    let tagged = written.split('@').next().unwrap_or_default();
    let tag = image.tag().map(|tag| format!(":{tag}")).unwrap_or_default();
    tagged.strip_suffix(&tag).unwrap_or(tagged).into()
}
