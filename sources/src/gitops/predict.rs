//! Tells what an edit will do to a HelmRelease or an Application, without building its overlay.
//!
//! The search for a pin's place tries several edits for each release. One overlay may hold hundreds
//! of releases, so building it for each try would take time in the square of their number. What the
//! search finds is confirmed afterwards, with one real build.

use std::sync::Arc;

use preclear_model::yaml::Node;
use serde_json::Value;

use crate::compare::differences;
use crate::recipe::Recipe;
use crate::render::Rendered;
use crate::repository::Edits;
use crate::resource::{Resource, is_deployer};
use crate::{Sources, Unit};

/// How the units that hold a unit's object are brought up to date with some edits.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Holders {
    #[default]
    Rendered,
    Predicted,
}

impl Sources {
    pub(super) fn holder_after(&self, holder: &Unit, edits: &Edits, holders: Holders) -> Unit {
        if holders == Holders::Predicted
            && let Some(resources) = self.predicted_resources(holder, edits)
        {
            let mut rendered = Rendered::default();
            rendered.declare(resources);
            return Unit {
                rendered: Arc::new(rendered),
                ..holder.clone()
            };
        }
        self.after(holder, edits, holders)
    }

    /// They are absent unless the edits change only fields that the overlay leaves as written.
    fn predicted_resources(&self, overlay: &Unit, edits: &Edits) -> Option<Vec<Resource>> {
        let is_edited = |path| edits.contains_key(path);
        let lineage = self.lineage(overlay);
        let inherited = lineage[1..].iter().flat_map(|above| above.reads());
        if !matches!(*overlay.recipe, Recipe::Build(_))
            || !overlay.rendered.reads.iter().any(is_edited)
            || inherited.chain(&overlay.planned_from).any(is_edited)
        {
            return None;
        }

        let repository = &self.renderer.repository;
        // The cache has only an outline of a Secret, from which the unit may take values.
        let mut resources = overlay.afresh(&self.renderer).resources().to_vec();
        for path in overlay.rendered.reads.iter().filter(|it| is_edited(it)) {
            let old = repository.documents(&repository.read(path, &Edits::new()).ok()?)?;
            let new = repository.documents(&edits[path])?;
            if old.len() != new.len() {
                return None;
            }
            for (old, new) in old.iter().zip(new.iter()) {
                carry_over(old, new, &mut resources)?;
            }
        }
        Some(resources)
    }
}

/// Makes the changes between two versions of a document in the resource that it becomes.
fn carry_over(old: &Node, new: &Node, resources: &mut [Resource]) -> Option<()> {
    let (before, after) = ([old.to_json()], [new.to_json()]);
    if before == after {
        return Some(());
    }
    let mut written =
        (0..resources.len()).filter(|at| resources[*at].is_written_in(old, resources));
    let (Some(position), None) = (written.next(), written.next()) else {
        return None;
    };
    let built = &mut resources[position].json;
    if !is_deployer(built) {
        return None;
    }
    for difference in differences(&before, &after) {
        let (parent, last) = difference.pointer.rsplit_once('/')?;
        let field = match built.pointer_mut(parent)? {
            Value::Object(fields) => {
                let key = last.replace("~1", "/").replace("~0", "~");
                fields.entry(key).or_insert(Value::Null)
            }
            list => list.pointer_mut(&format!("/{last}"))?,
        };
        // Flux would fill a variable in.
        if field != difference.before || difference.after.to_string().contains("${") {
            return None;
        }
        field.clone_from(difference.after);
    }
    Some(())
}
