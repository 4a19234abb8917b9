//! Which files a unit's pins may go in, and in which order their places are tried.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::ops::Range;
use std::path::PathBuf;

use preclear_model::Location;
use preclear_model::yaml::{self, Node};
use serde_json::Value;

use super::patches::Patched;
use super::proof::Change;
use super::{entries, mentions, values};
use crate::helm::{Chart, Release};
use crate::inputs::Input;
use crate::kustomize::{self, FILE_NAMES};
use crate::recipe::Recipe;
use crate::repository::{Edits, rewritten};
use crate::{Sources, Unit, files};

/// One file, with a pin in one place.
pub(super) type Candidate = (PathBuf, Input);

/// Gives the candidates of one kind. It runs only if those before it have all failed.
type Stage<'a> = fn(&Places<'a>, &[File], &Change) -> Vec<Candidate>;

/// A file that may be edited for a unit.
pub(super) struct File {
    pub path: PathBuf,
    pub input: Input,
    /// The documents that are the unit's HelmRelease, Kustomization or Application.
    pub declaring: Vec<Node>,
    /// The parts in which the unit's images may be named.
    pub spans: Vec<Range<usize>>,
    /// Whether it is a kustomization that the unit is built from.
    pub is_kustomization: bool,
    /// Whether its declaring documents only patch an object that another file has.
    pub is_patch: bool,
}

impl File {
    pub(super) fn text(&self) -> &str {
        self.input.source.text()
    }

    pub(super) fn with(&self, text: String) -> Candidate {
        (self.path.clone(), rewritten(&self.input, text))
    }

    pub(super) fn first_document(&self) -> Option<Node> {
        yaml::manifests(&self.input.source).next()?.ok()
    }
}

pub(super) struct Places<'a> {
    sources: &'a Sources,
    unit: &'a Unit,
    /// What overrides another comes first. With each, whether the unit itself reads it.
    paths: Vec<(&'a PathBuf, bool)>,
    /// The file that has the unit's object itself, and the name that it has there.
    original: Option<(&'a PathBuf, String)>,
    all_values: OnceCell<Value>,
}

impl<'a> Places<'a> {
    pub(super) fn new(sources: &'a Sources, unit: &'a Unit) -> Self {
        let lineage = sources.lineage(unit);
        let is_stranger = |other: &&Unit| !lineage.iter().any(|own| is_same_source(own, other));
        let shared = sources
            .units
            .iter()
            .filter(is_stranger)
            .flat_map(|other| &other.rendered.reads);
        let shared: HashSet<_> = shared.collect();
        // An overlay has no other place than its kustomization, even if another builds on it.
        let home = home(unit);
        let mut places = Self::anywhere(sources, unit);
        places.original = places.paths.iter().rev().find_map(|(path, _)| {
            let file = sources.renderer.repository.read(path, &Edits::new()).ok()?;
            let name = sources
                .declaring(unit, &file)
                .pop()?
                .at("metadata.name")?
                .text()?
                .to_owned();
            Some((*path, name))
        });
        places
            .paths
            .retain(|(path, _)| !shared.contains(path) || home.as_ref() == Some(path));
        if let Recipe::Chart(release) = &*unit.recipe {
            places
                .paths
                .retain(|(path, is_own)| !is_own || !is_a_dependencys(path, release));
        }
        places
    }

    /// With the files that other sources share, too.
    fn anywhere(sources: &'a Sources, unit: &'a Unit) -> Self {
        let own: HashSet<_> = unit.rendered.reads.iter().collect();
        let inherited = sources
            .lineage(unit)
            .into_iter()
            .skip(1)
            .flat_map(|unit| &unit.rendered.reads);
        let mut seen = HashSet::new();
        let paths = inherited
            .filter(|path| !own.contains(path))
            .chain(&unit.rendered.reads);
        let paths = paths
            .filter(|path| seen.insert(*path))
            .map(|path| (path, own.contains(path)));
        Self {
            sources,
            unit,
            paths: paths.collect(),
            original: None,
            all_values: OnceCell::new(),
        }
    }

    /// Where the team names the image comes first. A place that we would add comes last.
    pub(super) fn of<'s>(
        &'s self,
        change: &'s Change,
        edits: &Edits,
    ) -> impl Iterator<Item = Candidate> + use<'s, 'a> {
        let files = self.files(edits);
        let stages: [Stage<'a>; 3] = match &*self.unit.recipe {
            Recipe::Chart(_) => [Self::named, Self::tags, Self::added_to_chart],
            _ => [Self::named, Self::added_to_overlay, Self::tags],
        };
        stages
            .into_iter()
            .flat_map(move |stage| stage(self, &files, change))
    }

    fn named(&self, files: &[File], change: &Change) -> Vec<Candidate> {
        let mut candidates = entries::existing(files, change);
        candidates.extend(mentions::of_image(files, change));
        candidates
    }

    fn tags(&self, files: &[File], change: &Change) -> Vec<Candidate> {
        mentions::of_tag(files, change)
    }

    fn added_to_overlay(&self, files: &[File], change: &Change) -> Vec<Candidate> {
        entries::added(files, home(self.unit).as_deref(), change, self.unit)
    }

    /// A `digest` value says most plainly what it is. A post-renderer leaves the chart's choice of
    /// tag alone. Any other value has to repeat that tag.
    fn added_to_chart(&self, files: &[File], change: &Change) -> Vec<Candidate> {
        let Recipe::Chart(release) = &*self.unit.recipe else {
            return Vec::new();
        };
        let all_values = self.all_values.get_or_init(|| {
            release
                .all_values(&self.sources.renderer, &Edits::new())
                .unwrap_or_default()
        });
        let set = |setting: &values::Setting| values::set(files, release, setting, change);
        let patched = self.patched_release(files);
        let digests = values::digests(all_values, change);

        let mut candidates: Vec<_> = digests.iter().flat_map(set).collect();
        candidates.extend(entries::added(files, None, change, self.unit));
        if let Some(patched) = patched {
            candidates.extend(patched.with_post_renderer(change, self.unit));
            candidates.extend(
                digests
                    .iter()
                    .filter_map(|digest| patched.with_value(digest, change)),
            );
        }
        candidates.extend(values::tags(all_values, change).iter().flat_map(set));
        candidates
    }

    /// The unit's HelmRelease, if an overlay builds it and so can patch it.
    fn patched_release<'f>(&'f self, files: &'f [File]) -> Option<Patched<'f>> {
        let declaration = self
            .unit
            .declaration
            .as_ref()
            .filter(|by| by.kind == "HelmRelease")?;
        let home = home(&self.sources.units[declaration.needs[0]])?;
        let kustomization = files.iter().find(|file| file.path == home)?;
        let name = self
            .original
            .as_ref()
            .map_or(&declaration.name, |(_, name)| name);
        Some(Patched {
            kustomization,
            name,
        })
    }

    fn files(&self, edits: &Edits) -> Vec<File> {
        let file = |&(path, is_own): &(&PathBuf, bool)| {
            let input = self.sources.renderer.repository.read(path, edits).ok()?;
            // SOPS signs all of a file, so any edit would break it.
            if input.source.text().contains("mac: ENC[") {
                return None;
            }
            let declaring = self.sources.declaring(self.unit, &input);
            let whole = std::iter::once(0..input.source.text().len()).collect();
            let documents = (!is_own).then(|| self.sources.renderer.repository.documents(&input));
            let spans = documents
                .flatten()
                .map_or(whole, |all| inherited_spans(&input, &all, &declaring));
            let is_patch = self
                .original
                .as_ref()
                .is_some_and(|(original, _)| *original != path);
            let is_kustomization = is_own && FILE_NAMES.iter().any(|name| path.ends_with(name));
            Some(File {
                path: path.clone(),
                input,
                declaring,
                spans,
                is_kustomization,
                is_patch,
            })
        };
        self.paths.iter().filter_map(file).collect()
    }
}

impl Sources {
    /// Where the repository names a rendered image, or else the line that asks for its unit.
    pub fn locate(&self, unit: &Unit, image: &str) -> Location {
        let files = Places::anywhere(self, unit).files(&Edits::new());
        let found = image
            .parse()
            .ok()
            .and_then(|old: preclear_model::image::Reference| {
                let change = Change {
                    new: unit.meant(&old),
                    old,
                };
                entries::locate(&files, &change).or_else(|| mentions::locate(&files, &change))
            });
        found.unwrap_or_else(|| unit.location.clone())
    }
}

/// In a file of a unit's parent, other objects name their own images. What is left is the unit's
/// object, ConfigMaps, kustomizations and files of values.
fn inherited_spans(input: &Input, documents: &[Node], declaring: &[Node]) -> Vec<Range<usize>> {
    let starts = documents.iter().map(|document| document.span().start);
    let ends = starts.skip(1).chain([input.source.text().len()]);
    let spans = documents.iter().zip(ends).filter(|(document, _)| {
        matches!(
            document.get("kind").and_then(Node::text),
            None | Some("ConfigMap" | "Kustomization" | "Component")
        ) || declaring.iter().any(|own| own.span() == document.span())
    });
    spans
        .map(|(document, end)| document.span().start..end)
        .collect()
}

/// The kustomization that a unit is built from.
fn home(unit: &Unit) -> Option<PathBuf> {
    unit.recipe
        .source()
        .and_then(kustomize::file_in)
        .map(|file| files::identity(&file))
}

/// Whether two units are one source of the team's, as when two clusters deploy the same folder.
fn is_same_source(first: &Unit, second: &Unit) -> bool {
    let holds = |outer: &std::path::Path, inner: &std::path::Path| {
        outer == inner || (inner.starts_with(outer) && kustomize::file_in(outer).is_none())
    };
    match (&*first.recipe, &*second.recipe) {
        (Recipe::Chart(first), Recipe::Chart(second)) => is_same_release(first, second),
        (first, second) => first
            .source()
            .zip(second.source())
            .is_some_and(|(a, b)| holds(a, b) || holds(b, a)),
    }
}

/// A dependency's values are overridden from above. One outside the chart is packed into it
/// later, perhaps from another version, so none of its files is a place.
fn is_a_dependencys(path: &PathBuf, release: &Release) -> bool {
    let Chart::Local(chart) = &release.chart else {
        return false;
    };
    let is_inner_values = path.starts_with(chart.join("charts")) && path.ends_with("values.yaml");
    (is_inner_values || !path.starts_with(chart)) && !release.value_files().any(|own| own == path)
}

fn is_same_release(first: &Release, second: &Release) -> bool {
    first.chart == second.chart
        && first.values == second.values
        && first.parameters == second.parameters
}
