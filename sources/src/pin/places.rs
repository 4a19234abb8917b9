//! The files that a unit's pins may go in.

use std::cell::OnceCell;
use std::collections::HashSet;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use preclear_model::yaml::Node;

use serde_json::Value;

use super::draft::{Candidate, Edit};
use crate::files;
use crate::inputs::Input;
use crate::kustomize::{self, FILE_NAMES};
use crate::recipe::Recipe;
use crate::release::{Chart, Release};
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
}

impl File {
    pub(super) fn text(&self) -> &str {
        self.input.source.text()
    }

    /// Whether it is a kustomization that the unit is built from.
    pub(super) fn is_kustomization(&self) -> bool {
        self.is_own && FILE_NAMES.iter().any(|name| self.path.ends_with(name))
    }

    /// Whether the unit's images may be named at an offset. In a file of a unit's parent, other
    /// objects name their own. That leaves its object, ConfigMaps, kustomizations and values.
    pub(super) fn concerns_the_unit(&self, at: usize) -> bool {
        let later = self.documents.partition_point(|it| it.span().start <= at);
        let Some(position) = later.checked_sub(1).filter(|_| !self.is_own) else {
            return true;
        };
        let kind = self.documents[position].get("kind").and_then(Node::text);
        matches!(
            kind,
            None | Some("ConfigMap" | "Kustomization" | "Component")
        ) || self.declaring.contains(&position)
    }

    pub(super) fn get<'a>(&'a self, document: usize, keys: &'a [String]) -> Option<&'a Node> {
        self.documents.get(document)?.along(keys)
    }

    pub(super) fn with(&self, edit: Edit) -> Candidate {
        Candidate {
            path: self.path.clone(),
            edit,
            follows: None,
        }
    }
}

pub(super) struct Places<'a> {
    pub sources: &'a Sources,
    pub unit: &'a Unit,
    /// What overrides another comes first.
    pub files: Vec<File>,
    /// The file that has the unit's object itself, and the name that it has there.
    pub original: Option<(PathBuf, String)>,
    all_values: OnceCell<Value>,
}

impl<'a> Places<'a> {
    /// The files that no other source reads.
    pub(super) fn new(sources: &'a Sources, unit: &'a Unit, edits: &Edits) -> Self {
        let lineage = sources.lineage(unit);
        let mut shared = HashSet::new();
        for other in &sources.units {
            if !lineage.iter().any(|own| is_same_source(own, other)) {
                shared.extend(&other.rendered.reads);
            }
        }
        // An overlay has no other place than its kustomization, even if another builds on it.
        let home = home(unit);
        let mut places = Self::anywhere(sources, unit);
        places
            .files
            .retain(|file| !shared.contains(&file.path) || home.as_ref() == Some(&file.path));
        if let Some(release) = places.release() {
            places
                .files
                .retain(|file| !file.is_own || !is_a_dependencys(&file.path, release));
        }
        places.reread(edits);
        places
    }

    /// With the files that other sources share, too.
    pub(super) fn anywhere(sources: &'a Sources, unit: &'a Unit) -> Self {
        let own: HashSet<_> = unit.rendered.reads.iter().collect();
        let above = sources.lineage(unit).into_iter().skip(1);
        let inherited = above.flat_map(|unit| &unit.rendered.reads);
        let mut seen = HashSet::new();
        let mut places = Self {
            sources,
            unit,
            files: Vec::new(),
            original: None,
            all_values: OnceCell::new(),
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
                let file = places.file(path, input, own.contains(path));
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
        for index in 0..self.files.len() {
            let File { path, is_own, .. } = &self.files[index];
            if let Some(input) = edits.get(path) {
                self.files[index] = self.file(path, input.clone(), *is_own);
            }
        }
    }

    pub(super) fn release(&self) -> Option<&'a Release> {
        match &*self.unit.recipe {
            Recipe::Chart(release) => Some(release),
            _ => None,
        }
    }

    /// Every value that the unit's chart sees.
    pub(super) fn all_values(&self) -> &Value {
        let ask_helm = || self.release()?.all_values(&self.sources.renderer).ok();
        self.all_values
            .get_or_init(|| ask_helm().unwrap_or_default())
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

    fn file(&self, path: &Path, input: Input, is_own: bool) -> File {
        let documents = self
            .sources
            .renderer
            .repository
            .documents(&input)
            .unwrap_or_default();
        let position = |node: &Node| documents.iter().position(|it| it.span() == node.span());
        let declaring = self
            .sources
            .declaring(self.unit, &input)
            .iter()
            .filter_map(position)
            .collect();
        File {
            path: path.into(),
            input,
            documents,
            declaring,
            is_own,
        }
    }
}

/// The kustomization that a unit is built from.
pub(super) fn home(unit: &Unit) -> Option<PathBuf> {
    Some(files::identity(&kustomize::file_in(unit.recipe.source()?)?))
}

/// Whether two units are one source of the team's, as when two clusters deploy the same folder.
fn is_same_source(first: &Unit, second: &Unit) -> bool {
    if let (Recipe::Chart(a), Recipe::Chart(b)) = (&*first.recipe, &*second.recipe) {
        return (&a.chart, &a.values, &a.parameters) == (&b.chart, &b.values, &b.parameters);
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
