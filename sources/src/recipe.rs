//! Turns a recipe into objects.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use preclear_model::image::Digest;

use crate::cache::CacheUse;
use crate::fetch::Remote;
use crate::helm::Release;
use crate::helmfile::{Helmfile, is_helmfile};
use crate::kustomize::Build;
use crate::listed::List;
use crate::render::{Rendered, Renderer};
use crate::repository::Edits;
use crate::sets::{ApplicationSet, ResourceSet};
use crate::{Code, Finding};

/// All that decides a unit's objects, beside the repository's files. Its paths are resolved.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Recipe {
    /// What is deployed cannot be known here.
    Nothing,
    /// A chart or a helmfile among loose files. Only a release says what it makes.
    LooseChart(PathBuf),
    Files {
        source: PathBuf,
        files: Vec<PathBuf>,
    },
    Build(Box<Build>),
    Chart(Box<Release>),
    List(List),
    ApplicationSet(Box<ApplicationSet>),
    ResourceSet(Box<ResourceSet>),
    Helmfile(Helmfile),
    Unpacked(Box<Unpacked>),
}

/// What is rendered from the files of an OCI artifact, none of which can take a pin.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Unpacked {
    pub artifact: Remote,
    pub folder: PathBuf,
    pub recipe: Recipe,
}

impl Unpacked {
    fn render(&self, renderer: &Renderer, cache: CacheUse) -> Rendered {
        let renderer = renderer.of_artifact(&self.folder);
        let mut rendered = self.recipe.render(&renderer, &Edits::new(), cache);
        rendered.fetched.push(self.artifact.clone());
        rendered.reads.clear();
        rendered.charts.clear();
        for input in &mut rendered.inputs {
            input.path = None;
        }
        rendered
    }
}

impl Recipe {
    /// The file or folder that it deploys.
    pub(super) fn source(&self) -> Option<&Path> {
        match self {
            Self::Files { source, .. } => Some(source),
            Self::Build(build) => Some(&build.folder),
            Self::Helmfile(helmfile) => Some(&helmfile.path),
            _ => None,
        }
    }

    /// The overlay that it builds, in the checkout or in an artifact.
    pub(super) fn build(&self) -> Option<&Build> {
        match self {
            Self::Build(build) => Some(build),
            Self::Unpacked(unpacked) => unpacked.recipe.build(),
            _ => None,
        }
    }

    pub(super) fn render(&self, renderer: &Renderer, edits: &Edits, cache: CacheUse) -> Rendered {
        let mut rendered = Rendered::new(cache);
        let outcome = match self {
            Self::Nothing => Ok(()),
            Self::Unpacked(unpacked) => return unpacked.render(renderer, rendered.cache),
            Self::LooseChart(path) if is_helmfile(path) => {
                let warning =
                    Finding::warning(Code::NotRendered, "no source renders this helmfile");
                Err(warning.help("name it in a `helmfile` source, or in `exclude`"))
            }
            Self::LooseChart(_) => {
                let warning = Finding::warning(Code::NotRendered, "no source installs this chart");
                Err(warning.help("name it in a `chart` source, or in `exclude`"))
            }
            Self::Build(build) => build.render(renderer, edits, &mut rendered),
            Self::Chart(release) => release.render(renderer, edits, &mut rendered),
            Self::List(list) => list.render(&renderer.repository, edits, &mut rendered),
            Self::ApplicationSet(set) => set.render(renderer, edits, &mut rendered),
            Self::ResourceSet(set) => set.render(renderer, &mut rendered),
            Self::Helmfile(helmfile) => helmfile.render(renderer, edits, &mut rendered),
            Self::Files { files, .. } => {
                rendered.reads.clone_from(files);
                for path in files {
                    match renderer.repository.read(path, edits) {
                        Ok(file) => rendered.inputs.push(file),
                        Err(error) => rendered.findings.push(error),
                    }
                }
                Ok(())
            }
        };
        rendered.findings.extend(outcome.err());
        rendered
    }
}

/// A recipe, and a hash of each edited file that it reads.
pub(super) type Key = (Arc<Recipe>, Vec<(PathBuf, Digest)>);

pub(super) fn key(recipe: &Arc<Recipe>, edits: &Edits) -> Key {
    let hashes = edits
        .iter()
        .map(|(path, file)| (path.clone(), Digest::of(file.source.text())));
    (Arc::clone(recipe), hashes.collect())
}
