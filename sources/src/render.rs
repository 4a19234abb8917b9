//! Turns a recipe into objects, and remembers the result so that nothing is rendered twice.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use preclear_model::image::Reference;

use super::Options;
use super::gitops::{self, Resource};
use super::helm::{Charts, Release};
use super::kustomize::Build;
use super::repository::{Edits, Repository, lock};
use crate::inputs::Input;
use crate::{Code, Finding};

/// All that decides a unit's objects, beside the repository's files. Its paths are resolved.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Recipe {
    /// What is deployed cannot be known here.
    Nothing,
    /// A chart among loose files. Only a release says what it makes.
    LooseChart(PathBuf),
    Files {
        source: PathBuf,
        files: Vec<PathBuf>,
    },
    Build(Box<Build>),
    Chart(Box<Release>),
}

impl Recipe {
    /// The file or folder that it deploys.
    pub(super) fn source(&self) -> Option<&Path> {
        match self {
            Self::Files { source, .. } => Some(source),
            Self::Build(build) => Some(&build.folder),
            Self::Nothing | Self::LooseChart(_) | Self::Chart(_) => None,
        }
    }
}

#[derive(Default)]
pub(super) struct Rendered {
    pub inputs: Vec<Input>,
    /// The repository's files that went into it. One that overrides another comes first.
    pub reads: Vec<PathBuf>,
    pub findings: Vec<Finding>,
    /// See [`Unit::meant`](super::Unit::meant).
    pub meant: HashMap<Reference, Reference>,
    resources: OnceLock<Vec<Resource>>,
}

impl Rendered {
    /// Its Flux and Argo CD objects, and the kinds that those refer to.
    pub(super) fn resources(&self) -> &[Resource] {
        self.resources
            .get_or_init(|| gitops::resources(&self.inputs))
    }

    /// Whether it has a Flux or Argo CD object that deploys something.
    pub(super) fn deploys(&self) -> bool {
        self.resources().iter().any(Resource::is_deployer)
    }

    pub(super) fn error(&self) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.is_error())
    }
}

/// A recipe, and the text of each edited file that it reads.
type Key = (Arc<Recipe>, Vec<(PathBuf, String)>);

pub(super) struct Renderer {
    pub repository: Repository,
    pub options: Options,
    pub charts: Charts,
    done: Mutex<HashMap<Key, Arc<OnceLock<Arc<Rendered>>>>>,
}

impl Renderer {
    pub(super) fn new(repository: Repository, options: Options) -> Self {
        Self {
            repository,
            options,
            charts: Charts::default(),
            done: Mutex::default(),
        }
    }

    pub(super) fn render(&self, recipe: &Arc<Recipe>, edits: &Edits) -> Arc<Rendered> {
        let texts = edits
            .iter()
            .map(|(path, file)| (path.clone(), file.source.text().to_owned()));
        let key = (Arc::clone(recipe), texts.collect());
        let slot = Arc::clone(lock(&self.done).entry(key).or_default());
        Arc::clone(slot.get_or_init(|| Arc::new(self.render_anew(recipe, edits))))
    }

    pub(super) fn render_anew(&self, recipe: &Recipe, edits: &Edits) -> Rendered {
        let mut rendered = Rendered::default();
        let outcome = match recipe {
            Recipe::Nothing => Ok(()),
            Recipe::LooseChart(_) => {
                let warning = Finding::warning(Code::NotRendered, "no source installs this chart");
                Err(warning.help("name it in a `chart` source, or in `exclude`"))
            }
            Recipe::Build(build) => build.render(self, edits, &mut rendered),
            Recipe::Chart(release) => release.render(self, edits, &mut rendered),
            Recipe::Files { files, .. } => {
                rendered.reads.clone_from(files);
                for path in files {
                    match self.repository.read(path, edits) {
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
