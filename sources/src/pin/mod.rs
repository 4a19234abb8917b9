//! Finds the edits that pin a unit's images, by trying each likely place and rendering again.

mod entries;
mod mentions;
mod patches;
mod places;
mod proof;
mod values;
mod yaml_edit;

use std::collections::BTreeSet;
use std::path::PathBuf;

use preclear_model::image::Reference;
use preclear_workloads::{Image, Object, Splice};
use rayon::prelude::*;

use self::places::Places;
use self::proof::{Change, Goal, Proof};
use super::recipe::Recipe;
use super::repository::Edits;
use super::{Sources, Unit};
use crate::inputs::Input;
use crate::{Code, Context, Error, Finding, Result};

/// Each try costs a rendering. The right place is nearly always among the first three.
const MOST_TRIES: usize = 40;

/// Gives the images of an object that must change, each with what it must become.
pub(crate) type Choose<'a> = &'a (dyn Fn(&Unit, &Object) -> Vec<(Image, Reference)> + Sync);

/// The new content of one file. It is right by itself, whichever others have been written.
pub struct FileEdit {
    pub path: PathBuf,
    /// What the file held when it was read.
    pub before: Vec<u8>,
    pub bytes: Vec<u8>,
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
    edits: Edits,
    unplaced: Vec<Finding>,
    /// The slots of the goal that the edits leave as they were.
    left: BTreeSet<usize>,
}

impl Sources {
    /// Works out the edits that pin the chosen images. It changes no file.
    pub fn pin(&self, choose: Choose<'_>, context: &Context<'_>) -> Result<Pinned> {
        let goals: Vec<_> = self
            .units
            .par_iter()
            .map(|unit| Goal::of(unit, choose))
            .collect();
        let behind: Vec<_> = (0..goals.len())
            .filter(|index| !goals[*index].changes.is_empty())
            .collect();
        let place = |index: usize, edits: &Edits| match &*self.units[index].recipe {
            Recipe::Files { .. } => self.splice(&self.units[index], &goals[index], choose, edits),
            _ => self.search(&self.units[index], &goals[index], edits),
        };
        let alone: Vec<_> = context.step("Pinning", behind.len(), |advance| {
            behind
                .par_iter()
                .map(|index| place(*index, &Edits::new()))
                .inspect(|_| advance())
                .collect()
        });

        let mut edits = Edits::new();
        let mut unplaced = Vec::new();
        let mut left = vec![BTreeSet::new(); goals.len()];
        for (index, mut placed) in behind.into_iter().zip(alone) {
            // Two units that edit one file must do it one after the other.
            if placed.edits.keys().any(|path| edits.contains_key(path)) {
                placed = place(index, &edits);
            }
            edits.extend(placed.edits);
            unplaced.extend(placed.unplaced);
            left[index] = placed.left;
        }

        let units: Vec<_> = self
            .units
            .par_iter()
            .map(|unit| self.after(unit, &edits))
            .collect();
        let changes: Vec<_> = goals
            .iter()
            .flat_map(|goal| goal.changes.iter().cloned())
            .collect();
        let clashes = (0..units.len()).into_par_iter().filter_map(|index| {
            self.confirm(index, &units[index], &goals[index], &left[index], &changes)
                .err()
        });
        Error::all(clashes.collect::<Vec<_>>())?;

        let repository = &self.renderer.repository;
        let bytes = |file: &Input| file.encoding.encode(file.source.text());
        let mut file_edits = Vec::new();
        for (path, file) in edits {
            file_edits.push(FileEdit {
                path: repository.shown(&path).into(),
                before: bytes(&repository.read(&path, &Edits::new())?),
                bytes: bytes(&file),
            });
        }
        Ok(Pinned {
            edits: file_edits,
            units,
            unplaced,
        })
    }

    /// Checks that all the edits together do to a unit what its own did, and nothing else.
    fn confirm(
        &self,
        index: usize,
        after: &Unit,
        goal: &Goal,
        left: &BTreeSet<usize>,
        changes: &[Change],
    ) -> Result<(), Finding> {
        let before = &self.units[index];
        if std::sync::Arc::ptr_eq(&before.rendered, &after.rendered) {
            return Ok(());
        }
        let mut proof = Proof::new(self, before, &Edits::new());
        if before.rendered.deploys() || self.units.iter().any(|unit| unit.needs().contains(&index))
        {
            proof.leave_declarations_to_their_units();
        }
        let why = match proof.judge(after, goal, changes) {
            Ok(unmet) if unmet.is_subset(left) => return Ok(()),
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

    /// In plain files, each image is its own place.
    fn splice(&self, unit: &Unit, goal: &Goal, choose: Choose<'_>, edits: &Edits) -> Placed {
        let mut placed = Placed::default();
        let now = self.after(unit, edits);
        let warning = |finding: Finding| {
            finding
                .with_code(Code::NoPlaceToPin)
                .with_severity(preclear_model::Severity::Warning)
        };
        for file in now.inputs() {
            let mut splice = Splice::new(&file.source);
            for object in preclear_workloads::objects(&file.source).flatten() {
                for (image, reference) in choose(unit, &object) {
                    placed.unplaced.extend(
                        splice
                            .replace(&object, &image, &reference)
                            .err()
                            .map(warning),
                    );
                }
            }
            match splice.finish() {
                Ok(None) => {}
                Ok(Some(source)) => {
                    let path = crate::files::identity(file.path.as_ref().unwrap_or(&file.relative));
                    placed.edits.insert(
                        path,
                        Input {
                            source,
                            ..file.clone()
                        },
                    );
                }
                Err(findings) => placed.unplaced.extend(findings.into_iter().map(warning)),
            }
        }
        if !placed.unplaced.is_empty() {
            placed.left = goal.all();
        }
        placed
    }

    /// Tries places for each change, on top of the edits so far.
    fn search(&self, unit: &Unit, goal: &Goal, edits: &Edits) -> Placed {
        let proof = Proof::new(self, unit, edits);
        let places = Places::new(self, unit);
        let attempt = |edits: &Edits| {
            let outcome = proof.judge(&self.after(unit, edits), goal, &goal.changes);
            outcome
                .inspect_err(|why| tracing::debug!("{} with a pin there {why}", unit.name))
                .ok()
        };
        let mut edits = edits.clone();
        let mut left = proof.unmet(goal);

        // The likeliest places are usually right, and one rendering then proves them all.
        let open: Vec<_> = goal.open_changes(&left).collect();
        if open.len() > 1 {
            let mut all = edits.clone();
            for change in open {
                let first = places.of(change, &all).next();
                all.extend(first);
            }
            if attempt(&all).is_some_and(|unmet| unmet.is_empty()) {
                return Placed {
                    edits: all,
                    ..Placed::default()
                };
            }
        }

        let mut unplaced = Vec::new();
        for change in &goal.changes {
            while goal.open_changes(&left).any(|open| open == change) {
                let better = places
                    .of(change, &edits)
                    .take(MOST_TRIES)
                    .find_map(|(path, file)| {
                        tracing::debug!("trying {} in {}", change.new, file.source.name());
                        let mut tried = edits.clone();
                        tried.insert(path, file);
                        let unmet = attempt(&tried)?;
                        (unmet.is_subset(&left) && unmet.len() < left.len())
                            .then_some((tried, unmet))
                    });
                let Some(better) = better else {
                    unplaced.push(self.no_place(unit, change));
                    break;
                };
                (edits, left) = better;
            }
        }
        Placed {
            edits,
            unplaced,
            left,
        }
    }

    fn no_place(&self, unit: &Unit, change: &Change) -> Finding {
        let first = match (
            &*unit.recipe,
            unit.declaration.as_ref().map(|by| by.kind.as_str()),
        ) {
            (Recipe::Chart(_), Some("HelmRelease")) => {
                "give the image a tag in the values; for a hook, which `postRenderers` do not reach, \
                 use a chart with a value for its image"
            }
            (Recipe::Chart(_), _) => {
                "give the release a file of values of its own, and a chart whose values can carry a \
                 digest; or install it through an overlay's `helmCharts` or a HelmRelease"
            }
            _ if change.old.tag().is_none() => "write its tag out",
            _ => "name the image in a patch of the overlay's own",
        };
        let message = format!("{}: no place takes the digest of {}", unit.name, change.old);
        let help = format!(
            "{first}; or give its rule `admit: approved-tag`; or set `mutate` in the Target"
        );
        Finding::warning(Code::NoPlaceToPin, message)
            .at(self.locate(unit, &change.old.to_string()))
            .help(help)
    }
}
