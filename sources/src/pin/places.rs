//! The files that a unit's pins may go in.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use preclear_model::image::Reference;
use preclear_model::yaml::Node;

use super::draft::{Candidate, Edit};
use super::generated::set_of;
use super::goal::Change;
use crate::files;
use crate::inputs::Input;
use crate::kustomize::{self, FILE_NAMES};
use crate::recipe::Recipe;
use crate::release::{Chart, Release, pinned_tag};
use crate::repository::Edits;
use crate::sources::Sources;
use crate::unit::Unit;

/// A file that may be edited for a unit.
pub(super) struct File {
    pub path: PathBuf,
    pub input: Input,
    pub documents: Arc<[Node]>,
    /// The positions of the unit's HelmRelease, Kustomization or Application, and of patches of it.
    pub declaring: Vec<usize>,
    /// Whether the unit itself reads it, and not only a unit that it was declared in.
    is_own: bool,
    /// Whether all of it went into the recipe, as a patch of a helmfile's release does.
    is_planned_from: bool,
    /// The kind of the set that has made the unit's object, if one has.
    made_by: Option<String>,
}

impl File {
    fn new(sources: &Sources, unit: &Unit, path: &Path, input: Input, is_own: bool) -> Self {
        let documents = sources.renderer.repository.documents(&input);
        let documents = documents.unwrap_or_default();
        let position = |node: &Node| documents.iter().position(|it| it.span() == node.span());
        let declaring = sources.declaring(unit, &input);
        Self {
            path: path.into(),
            declaring: declaring.iter().filter_map(position).collect(),
            input,
            documents,
            is_own,
            is_planned_from: unit.planned_from.iter().any(|it| it == path),
            made_by: set_of(sources, unit).map(|set| set.kind.clone()),
        }
    }

    pub(super) fn text(&self) -> &str {
        self.input.source.text()
    }

    /// Whether it is a kustomization that the unit is built from.
    pub(super) fn is_kustomization(&self) -> bool {
        self.is_own && FILE_NAMES.iter().any(|name| self.path.ends_with(name))
    }

    /// Whether the unit's images may be named at an offset. In a file of a unit's parent, other
    /// objects name their own. That leaves its object or set, ConfigMaps, kustomizations and values.
    pub(super) fn concerns_the_unit(&self, at: usize) -> bool {
        let later = self.documents.partition_point(|it| it.span().start <= at);
        let Some(position) = later
            .checked_sub(1)
            .filter(|_| !self.is_own && !self.is_planned_from)
        else {
            return true;
        };
        let kind = self.documents[position].get("kind").and_then(Node::text);
        matches!(
            kind,
            None | Some("ConfigMap" | "Kustomization" | "Component")
        ) || kind == self.made_by.as_deref()
            || self.declaring.contains(&position)
    }

    /// The same, and the offset is not in the name or the version of the unit's chart.
    pub(super) fn is_about_images(&self, at: usize) -> bool {
        let objects = self.declaring.iter().map(|it| &self.documents[*it]);
        let mut charts = objects.filter_map(|object| object.at("spec.chart"));
        self.concerns_the_unit(at)
            && !self.path.ends_with("Chart.yaml")
            && !charts.any(|chart| chart.span().contains(&at))
    }

    pub(super) fn get<'a>(&'a self, document: usize, keys: &'a [String]) -> Option<&'a Node> {
        self.documents.get(document)?.along(keys)
    }

    pub(super) fn with(&self, edit: Edit) -> Candidate {
        Candidate {
            path: self.path.clone(),
            edits: vec![edit],
            follows: None,
        }
    }
}

pub(super) struct Places<'a> {
    pub sources: &'a Sources,
    pub unit: &'a Unit,
    /// What overrides another comes first.
    pub files: Vec<File>,
    /// The files that would be among them, but that another source reads.
    pub shared: Vec<File>,
    /// The file that has the unit's object itself, and the name that it has there.
    pub original: Option<(PathBuf, String)>,
    /// The images that must also be pinned where a post-renderer may not reach.
    pub beyond_containers: Vec<Reference>,
}

impl<'a> Places<'a> {
    /// The files that no other source reads.
    pub(super) fn new(sources: &'a Sources, unit: &'a Unit, edits: &Edits) -> Self {
        let lineage = sources.lineage(unit);
        let mut shared = HashSet::new();
        for other in &sources.units {
            if !lineage.iter().any(|own| is_same_source(own, other)) {
                shared.extend(
                    other
                        .reads()
                        .filter(|path| !only_carries(other, path, unit)),
                );
            }
        }
        // An overlay has no other place than its kustomization, even if another builds on it.
        let home = home(unit);
        let mut places = Self::anywhere(sources, unit);

        if let Some(release) = places.release() {
            places.files.retain(|file| {
                !file.is_own || (release.takes_edits && !is_a_dependencys(&file.path, release))
            });
        }
        let is_shared =
            |file: &mut File| shared.contains(&file.path) && home.as_ref() != Some(&file.path);
        places.shared = places.files.extract_if(.., is_shared).collect();
        places.reread(edits);
        places
    }

    /// With the files that other sources share, too.
    pub(super) fn anywhere(sources: &'a Sources, unit: &'a Unit) -> Self {
        let own: HashSet<_> = unit.rendered.reads.iter().collect();
        let above = sources.lineage(unit).into_iter().skip(1);
        let inherited = unit.planned_from.iter().chain(above.flat_map(Unit::reads));
        let mut seen = HashSet::new();
        let mut places = Self {
            sources,
            unit,
            files: Vec::new(),
            shared: Vec::new(),
            original: None,
            beyond_containers: Vec::new(),
        };
        for path in inherited
            .filter(|path| !own.contains(path))
            .chain(&unit.rendered.reads)
        {
            // SOPS signs all of a file, so any edit would break it.
            if seen.insert(path)
                && let Ok(input) = sources.renderer.repository.read(path, &Edits::new())
                && !input.source.text().contains("mac: ENC[")
            {
                let file = File::new(sources, unit, path, input, own.contains(path));
                let last = file.declaring.last().map(|at| &file.documents[*at]);
                if let Some(name) = last.and_then(|object| object.at("metadata.name")?.text()) {
                    places.original = Some((path.clone(), name.into()));
                }
                places.files.push(file);
            }
        }
        places
    }

    pub(super) fn reread(&mut self, edits: &Edits) {
        let reread = |file: File| match edits.get(&file.path) {
            Some(input) => File::new(
                self.sources,
                self.unit,
                &file.path,
                input.clone(),
                file.is_own,
            ),
            None => file,
        };
        self.files = self.files.drain(..).map(reread).collect();
        self.shared = self.shared.drain(..).map(reread).collect();
    }

    /// Whether an image's old pin is a value that follows the chart's tag. The new one must take its
    /// place. In an entry of `images` it would only cover that value, which would then stay for good.
    pub(super) fn follows(&self, change: &Change) -> bool {
        let old = change.old.to_string();
        let mut pins = self.unit.followed.iter().filter_map(|pin| pinned_tag(pin));
        pins.any(|pin| old.ends_with(pin))
    }

    pub(super) fn release(&self) -> Option<&'a Release> {
        match &*self.unit.recipe {
            Recipe::Chart(release) => Some(release),
            _ => None,
        }
    }

    /// Each document that is the unit's object or a patch of it, with its file and position.
    pub(super) fn declaring(&self) -> impl Iterator<Item = (&File, usize)> {
        self.files
            .iter()
            .flat_map(|file| file.declaring.iter().map(move |at| (file, *at)))
    }

    pub(super) fn at(&self, path: &Path) -> Option<&File> {
        self.files.iter().find(|file| file.path == path)
    }
}

/// The kustomization that a unit is built from.
pub(super) fn home(unit: &Unit) -> Option<PathBuf> {
    Some(files::identity(&kustomize::file_in(unit.recipe.source()?)?))
}

/// Whether a file of `unit`'s values is among what `other` reads only because it lies in its chart's
/// folder, as a values-prod.yaml does. Should a template read it, the proof shows that.
fn only_carries(other: &Unit, path: &Path, unit: &Unit) -> bool {
    let (Recipe::Chart(theirs), Recipe::Chart(own)) = (&*other.recipe, &*unit.recipe) else {
        return false;
    };
    let takes = |release: &Release| release.value_files().any(|file| file == path);
    let is_a_charts_own =
        path.ends_with("values.yaml") && path.with_file_name("Chart.yaml").exists();
    takes(own)
        && !takes(theirs)
        && !is_a_charts_own
        && !other.planned_from.iter().any(|it| it == path)
}

/// Whether two units are one source of the team's, as when two clusters deploy the same folder.
fn is_same_source(first: &Unit, second: &Unit) -> bool {
    if let (Recipe::Chart(a), Recipe::Chart(b)) = (&*first.recipe, &*second.recipe) {
        return (&a.chart, &a.values, &a.parameters) == (&b.chart, &b.values, &b.parameters);
    }
    if let (Recipe::ApplicationSet(a), Recipe::ApplicationSet(b)) =
        (&*first.recipe, &*second.recipe)
    {
        return a.spec == b.spec;
    }
    let (Some(a), Some(b)) = (first.recipe.source(), second.recipe.source()) else {
        return false;
    };
    let holds = |outer: &Path, inner: &Path| {
        inner.starts_with(outer) && kustomize::file_in(outer).is_none()
    };
    a == b || holds(a, b) || holds(b, a)
}

/// A dependency's values are overridden from above. One outside the chart is packed into it
/// later, perhaps from another version, so none of its files is a place.
fn is_a_dependencys(path: &Path, release: &Release) -> bool {
    let Chart::Local(chart) = &release.chart else {
        return false;
    };
    let is_inner_values = path.starts_with(chart.join("charts")) && path.ends_with("values.yaml");
    (is_inner_values || !path.starts_with(chart)) && !release.value_files().any(|own| own == path)
}
