//! Finds the edits that pin a unit's images, by trying likely places and rendering again.

mod automation;
mod draft;
mod echo;
mod entries;
mod generated;
mod goal;
mod mentions;
mod patches;
mod placeless;
mod places;
mod probe;
mod proof;
mod search;
mod tables;
mod values;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use preclear_model::image::Digest;
use preclear_model::{Location, Severity, Source};
use preclear_workloads::Splice;
use rayon::prelude::*;

use self::automation::Automation;
use self::draft::Draft;
use self::goal::{Change, Choose, Goal};
use self::places::Places;
use self::proof::Proof;
use crate::gitops::Holders;
use crate::inputs::Input;
use crate::listed::List;
use crate::recipe::Recipe;
use crate::repository::{Edits, rewritten};
use crate::sources::Sources;
use crate::unit::Unit;
use crate::{Code, Context, Error, Finding, Result, files};

/// The new content of one file. It is right by itself, whichever others have been written.
pub struct FileEdit {
    pub path: PathBuf,
    /// The hash of what the file held when it was read, if it was there. If it holds anything else,
    /// the edit is stale.
    pub before: Option<Digest>,
    pub after: Input,
}

pub struct Pinned {
    pub edits: Vec<FileEdit>,
    /// All units, in the same order, as they are once the edits are written.
    pub units: Vec<Unit>,
    /// A warning for each image that no place would take.
    pub unplaced: Vec<Finding>,
}

/// What the search for one unit's places came to.
#[derive(Default)]
struct Placed {
    draft: Draft,
    unplaced: Vec<Finding>,
    /// The slots of the goal that the edits leave as they were.
    left: BTreeSet<usize>,
    /// Each plain file as its own splice left it, which proves that only its pins have changed.
    spliced: Vec<Arc<Source>>,
}

impl Placed {
    /// Whether a unit's files are just as its own splices left them.
    fn is_spliced_to(&self, after: &Unit) -> bool {
        let texts = after.inputs().iter().map(|file| file.source.text());
        !self.spliced.is_empty() && texts.eq(self.spliced.iter().map(|source| source.text()))
    }
}

impl Sources {
    /// Works out the edits that pin the chosen images of the units that are due. It changes no file.
    pub fn pin(
        &self,
        is_due: impl Fn(&Unit) -> bool + Sync,
        choose: Choose<'_>,
        context: &Context<'_>,
    ) -> Result<Pinned> {
        let goal = |unit| {
            if is_due(unit) {
                Goal::of(unit, choose)
            } else {
                Goal::default()
            }
        };
        let goals: Vec<_> = self.units.par_iter().map(goal).collect();
        // A prediction is wrong where a patch overrides the edited field with the value that it had.
        self.reach(&goals, choose, Holders::Predicted, context)
            .or_else(|_| self.reach(&goals, choose, Holders::Rendered, context))
    }

    fn reach(
        &self,
        goals: &[Goal],
        choose: Choose<'_>,
        holders: Holders,
        context: &Context<'_>,
    ) -> Result<Pinned> {
        let draft = |edits: &Edits| Draft {
            edits: edits.clone(),
            holders,
            ..Draft::default()
        };
        let behind = goals.iter().filter(|goal| !goal.changes.is_empty());
        let mut placed: Vec<_> = context.step("Pinning", behind.count(), |advance| {
            let alone = |(unit, goal): (&Unit, &Goal)| {
                if goal.changes.is_empty() {
                    return Placed::default();
                }
                let placed = self.place(unit, goal, choose, draft(&Edits::new()));
                advance();
                placed
            };
            self.units.par_iter().zip(goals).map(alone).collect()
        });

        let mut edits = Edits::new();
        let mut unplaced = Vec::new();
        for (index, placed) in placed.iter_mut().enumerate() {
            // Two units that edit one file must do it one after the other.
            if placed
                .draft
                .edits
                .keys()
                .any(|path| edits.contains_key(path))
            {
                let followed = std::mem::take(&mut placed.draft.followed);
                let spliced = std::mem::take(&mut placed.spliced);
                *placed = self.place(&self.units[index], &goals[index], choose, draft(&edits));
                placed.draft.followed.extend(followed);
                // Only the first splice started from the files that the unit was rendered from.
                placed.spliced = spliced;
            }
            edits.append(&mut placed.draft.edits);
            unplaced.append(&mut placed.unplaced);
        }

        let changes: Vec<_> = goals.iter().flat_map(|goal| goal.changes.clone()).collect();
        let confirm =
            |index: usize| self.confirm(index, &goals[index], &placed[index], &edits, &changes);
        let units: Vec<_> = (0..goals.len()).into_par_iter().map(confirm).collect();
        Error::all(units.iter().filter_map(|unit| unit.as_ref().err().cloned()))?;

        let mut units: Vec<_> = units.into_iter().flatten().collect();
        let automation = Automation::new(self, &edits);
        units
            .par_iter_mut()
            .for_each(|unit| unit.conflicts = automation.conflicts(unit));

        let repository = &self.renderer.repository;
        let mut file_edits = Vec::new();
        for (path, after) in edits {
            file_edits.push(FileEdit {
                path: repository.shown(&path).into(),
                before: repository.original_bytes(&path)?.map(Digest::of),
                after: repository.as_saved(&path, after),
            });
        }
        Ok(Pinned {
            edits: file_edits,
            units,
            unplaced,
        })
    }

    /// As [`Self::locate`], for an image whose place among the unit's inputs is known. A plain file
    /// is its own rendering, and a search of it for each image would take time by the square.
    pub fn locate_at(&self, unit: &Unit, image: &str, rendered: &Location) -> Location {
        match *unit.recipe {
            Recipe::Files { .. } => rendered.clone(),
            _ => self.locate(unit, image),
        }
    }

    /// Where the repository names a rendered image, or else the line that asks for its unit.
    pub fn locate(&self, unit: &Unit, image: &str) -> Location {
        let Ok(old) = image.parse() else {
            return unit.location.clone();
        };
        let change = Change {
            new: unit.meant(&old),
            old,
        };
        let places = Places::anywhere(self, unit);
        let found =
            entries::locate(&places, &change).or_else(|| mentions::locate(&places, &change));
        found.unwrap_or_else(|| unit.location.clone())
    }

    fn place(&self, unit: &Unit, goal: &Goal, choose: Choose<'_>, draft: Draft) -> Placed {
        let edits = &draft.edits;
        if let Recipe::Files { .. } = *unit.recipe {
            return self.splice(unit, goal, choose, edits);
        }
        if let Recipe::List(list) = &*unit.recipe {
            return self.rewrite_list(unit, list, goal, edits);
        }
        let (draft, left) = placeless::search_unless_known(self, unit, goal, draft);
        let open = goal.open_changes(&left).into_iter();
        let unplaced = open
            .map(|change| self.no_place(unit, &goal.changes[change]))
            .collect();
        Placed {
            draft,
            unplaced,
            left,
            ..Placed::default()
        }
    }

    /// A unit after all the edits, if they do to it what its own did and nothing else.
    fn confirm(
        &self,
        index: usize,
        goal: &Goal,
        placed: &Placed,
        edits: &Edits,
        changes: &[Change],
    ) -> Result<Unit, Finding> {
        let before = &self.units[index];
        let mut after = self.after(before, edits, Holders::Rendered);
        let is_unchanged = Arc::ptr_eq(&before.rendered, &after.rendered);
        if !is_unchanged || !placed.draft.followed.is_empty() {
            after = self.following(after, &placed.draft.followed, edits);
        }
        let open = goal.open_changes(&placed.left).into_iter();
        after.unplaced = open
            .map(|change| goal.changes[change].old.clone())
            .collect();
        if (is_unchanged && placed.left.len() == goal.slots.len()) || placed.is_spliced_to(&after) {
            return Ok(after);
        }
        let mut proof = Proof::new(self, before, goal, Draft::default());
        proof.ignores_declarations = before.rendered.deploys()
            || self.units.iter().any(|unit| unit.needs().contains(&index));
        let why = match proof.judge(&after, changes) {
            Ok(unmet) if unmet.is_subset(&placed.left) => return Ok(after),
            Ok(_) => "needs another digest there".into(),
            Err(stray) => stray,
        };
        let message = format!(
            "{} shares a file with a source that is being pinned, and {why}",
            before.name
        );
        let help = "give each source an overlay or a file of values of its own";
        Err(Finding::error(Code::NoPlaceToPin, message)
            .at(before.location.clone())
            .help(help))
    }

    fn rewrite_list(&self, unit: &Unit, list: &List, goal: &Goal, edits: &Edits) -> Placed {
        let repository = &self.renderer.repository;
        let mut placed = Placed::default();
        let mut file = repository.read(&list.file, edits).ok();
        for change in &goal.changes {
            file = file.and_then(|file| list.pin(repository, file, &change.old, &change.new));
        }
        match file {
            Some(file) => drop(placed.draft.edits.insert(list.file.clone(), file)),
            None => {
                let warning = Finding::warning(
                    Code::NoPlaceToPin,
                    "this list of images cannot take its digests",
                );
                placed.unplaced.push(
                    warning
                        .at(unit.location.clone())
                        .help("write each image out plainly, with no anchor or alias"),
                );
                placed.left = (0..goal.slots.len()).collect();
            }
        }
        placed
    }

    /// In plain files, each image is its own place.
    fn splice(&self, unit: &Unit, goal: &Goal, choose: Choose<'_>, edits: &Edits) -> Placed {
        let mut placed = Placed::default();
        let mut refusals = Vec::new();
        for file in self.after(unit, edits, Holders::Rendered).inputs() {
            let mut splice = Splice::new(&file.source);
            for object in preclear_workloads::objects(&file.source).flatten() {
                for (image, reference) in choose(unit, &object) {
                    refusals.extend(splice.replace(&object, &image, &reference).err());
                }
            }
            let mut result = Arc::clone(&file.source);
            match splice.finish() {
                Ok(None) => {}
                Ok(Some(source)) => {
                    result = Arc::clone(&source);
                    let path = files::identity(file.path.as_ref().unwrap_or(&file.relative));
                    placed.draft.edits.insert(path, rewritten(file, source));
                }
                Err(findings) => refusals.extend(findings),
            }
            placed.spliced.push(result);
        }
        for refusal in refusals {
            placed.unplaced.push(
                refusal
                    .with_code(Code::NoPlaceToPin)
                    .with_severity(Severity::Warning),
            );
            placed.left = (0..goal.slots.len()).collect();
        }
        placed
    }

    fn no_place(&self, unit: &Unit, change: &Change) -> Finding {
        let is_flux = unit
            .declaration
            .as_ref()
            .is_some_and(|by| by.kind == "HelmRelease");
        let first = match *unit.recipe {
            Recipe::Chart(_) if is_flux => {
                "give the image a tag in the values; for a hook, use a chart with a value for its \
                 image, or set `postRenderStrategy: combined` if your Flux has it"
            }
            Recipe::Chart(_)
                if generated::set_of(self, unit)
                    .is_some_and(|set| set.kind == "ApplicationSet") =>
            {
                "give the template a file of values for each Application, such as \
                 `$values/{{name}}.yaml`, with `ignoreMissingValueFiles: true`"
            }
            Recipe::Chart(_) => {
                "give the release a file of values of its own, and a chart whose values can carry a \
                 digest; or install it through an overlay's `helmCharts` or a HelmRelease"
            }
            Recipe::Unpacked(_) => {
                "pin it before the artifact is pushed, or deploy the artifact with a kustomization"
            }
            _ if change.old.tag().is_none() => "write its tag out",
            _ => "name the image in a patch of the overlay's own",
        };
        let message = format!("{}: no place takes the digest of {}", unit.name, change.old);
        let help = format!("{first}; or set `mutate` in the Target");
        Finding::warning(Code::NoPlaceToPin, message)
            .at(self.locate(unit, &change.old.to_string()))
            .help(help)
    }
}
