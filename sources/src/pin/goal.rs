//! What a unit's pins must come to: which string of which object must hold which image.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use preclear_model::image::Reference;
use preclear_workloads::{Image, Object, Splice};
use regex::regex;
use serde_json::Value;

use crate::compare::{Identity, identity, words};
use crate::unit::Unit;

/// Gives the images of an object that must change, each with what it must become.
pub(super) type Choose<'a> = &'a (dyn Fn(&Unit, &Object) -> Vec<(Image, Reference)> + Sync);

/// An image as it is rendered, and what it must become.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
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

    pub(super) fn hex(&self) -> &str {
        self.digest().rsplit(':').next().unwrap_or_default()
    }

    pub(super) fn pinned_tag(&self) -> String {
        format!("{}@{}", self.tag(), self.digest())
    }

    /// The new image without its digest.
    pub(super) fn tagged(&self) -> String {
        self.new.unpinned().to_string()
    }

    /// How the pinned image may be rendered: a chart that is given a digest may leave the tag out.
    pub(super) fn renderings(&self) -> [String; 2] {
        [
            self.new.to_string(),
            format!("{}@{}", name_of(&self.new), self.digest()),
        ]
    }
}

/// A string of a rendered object that holds an image, and what it must read.
pub(super) struct Slot {
    /// The object's position in the unit's snapshot.
    pub object: usize,
    pub pointer: String,
    pub wanted: String,
    pub change: usize,
}

impl Slot {
    pub(super) fn text_in<'a>(&self, objects: &'a [Value]) -> Option<&'a str> {
        objects.get(self.object)?.pointer(&self.pointer)?.as_str()
    }
}

#[derive(Default)]
pub(super) struct Goal {
    pub changes: Vec<Change>,
    /// The order of the objects in each snapshot.
    pub order: Vec<Identity>,
    pub slots: Vec<Slot>,
}

impl Goal {
    pub(super) fn of(unit: &Unit, choose: Choose<'_>) -> Self {
        let mut objects = Vec::new();
        let mut distinct = HashSet::new();
        for input in unit.inputs() {
            for object in preclear_workloads::objects(&input.source).flatten() {
                let mut splice = Splice::new(&input.source);
                let mut changes = Vec::new();
                for (image, new) in choose(unit, &object) {
                    let Ok(old) = image.reference() else { continue };
                    // Only a plain file can hold what cannot be spliced, and that is reported there.
                    drop(splice.replace(&object, &image, &new));
                    let change = Arc::new(Change { old, new });
                    distinct.insert(Arc::clone(&change));
                    changes.extend(distinct.get(&change).cloned());
                }
                // An object's tree is many times the size of its text, so it is not kept.
                let fields = splice.fields(&object).into_boxed_slice();
                objects.push((identity(&object), changes.into_boxed_slice(), fields));
            }
        }
        objects.sort_by(|(a, ..), (b, ..)| a.cmp(b));

        let mut goal = Self::default();
        let mut positions = HashMap::new();
        for (position, (identity, changes, fields)) in objects.into_iter().enumerate() {
            goal.order.push(identity);
            let mut held = BTreeSet::new();
            for change in changes {
                held.insert(*positions.entry(change).or_insert_with_key(|change| {
                    goal.changes.push(Change::clone(change));
                    goal.changes.len() - 1
                }));
            }
            for field in fields {
                // Copies of one image in two repositories have one digest, so the name comes first.
                let names =
                    |change: &usize| field.new.contains(&goal.changes[*change].new.to_string());
                let names_any = held.iter().any(names);
                for &change in &held {
                    if names(&change)
                        || (!names_any && field.new.contains(goal.changes[change].digest()))
                    {
                        let (pointer, wanted) = (field.pointer.clone(), field.new.clone());
                        goal.slots.push(Slot {
                            object: position,
                            pointer,
                            wanted,
                            change,
                        });
                    }
                }
            }
        }
        goal
    }

    /// The images with a slot that no entry of kustomize's `images` reaches.
    pub(super) fn beyond_containers(&self) -> Vec<Reference> {
        let in_container = regex!(r"/(containers|initContainers)/\d+/image$");
        let slots = self
            .slots
            .iter()
            .filter(|slot| !in_container.is_match(&slot.pointer));
        slots
            .map(|slot| self.changes[slot.change].old.clone())
            .collect()
    }

    /// The changes that some of these slots wait for.
    pub(super) fn open_changes(&self, slots: &BTreeSet<usize>) -> BTreeSet<usize> {
        slots.iter().map(|slot| self.slots[*slot].change).collect()
    }

    /// The slots that wait. A chart may leave a tag out only if the next run can tell which it is.
    pub(super) fn unmet(&self, unit: &Unit, objects: &[Value]) -> BTreeSet<usize> {
        let is_unmet = |index: &usize| {
            let slot = &self.slots[*index];
            let change = &self.changes[slot.change];
            self.pin_in(slot, change, objects)
                .is_none_or(|image| unit.meant(&image) != change.new)
        };
        (0..self.slots.len()).filter(is_unmet).collect()
    }

    /// The image in a slot, if it has the digest of `change`, which may be a marker.
    pub(super) fn pin_in(
        &self,
        slot: &Slot,
        change: &Change,
        objects: &[Value],
    ) -> Option<Reference> {
        let found = slot.text_in(objects)?;
        let wanted = slot
            .wanted
            .replace(self.changes[slot.change].hex(), change.hex());
        let has = |image: &str| words(found).any(|word| word == image);
        let is_there = |image: &String| {
            found == wanted.replace(&change.new.to_string(), image)
                || (has(image) && !has(&change.old.to_string()))
        };
        change.renderings().into_iter().find(is_there)?.parse().ok()
    }
}

/// What follows the last `/` of an image.
pub(super) fn last_part(image: &str) -> &str {
    image.rsplit('/').next().unwrap_or_default()
}

fn name_of(image: &Reference) -> String {
    let tagged = image.unpinned().to_string();
    let tag = image.tag().map(|tag| format!(":{tag}")).unwrap_or_default();
    tagged.strip_suffix(&tag).unwrap_or(&tagged).into()
}
