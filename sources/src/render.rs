//! What every rendering works with, and what it gives.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::cache::{self, Cache, CacheUse, Charts};
use crate::fetch::Remote;
use crate::helm::{Definitions, KnownCharts};
use crate::inputs::Input;
use crate::release::{Installed, pinned_tag};
use crate::repository::Repository;
use crate::resource::{self, Resource, is_deployer};
use crate::{Context, Finding, Options};

pub(super) struct Renderer {
    pub repository: Repository,
    pub options: Options,
    pub charts: Arc<Charts>,
    pub cache: Arc<Cache>,
    pub known_charts: Arc<KnownCharts>,
}

impl Renderer {
    pub(super) fn new(repository: Repository, options: Options, context: &Context<'_>) -> Self {
        let location = cache::location(context);
        Self {
            charts: Arc::new(Charts::new(location.as_deref())),
            cache: Cache::new(location.as_deref(), &options),
            known_charts: Arc::default(),
            repository,
            options,
        }
    }

    /// One that reads an unpacked artifact in the place of the checkout.
    pub(super) fn of_artifact(&self, folder: &Path) -> Self {
        Self {
            repository: Repository::of_artifact(folder),
            options: self.options.clone(),
            charts: Arc::clone(&self.charts),
            cache: Arc::clone(&self.cache),
            known_charts: Arc::clone(&self.known_charts),
        }
    }
}

#[derive(Default)]
pub(super) struct Rendered {
    pub inputs: Vec<Input>,
    /// The repository's files that went into it. One that overrides another comes first.
    pub reads: Vec<PathBuf>,
    /// The charts and artifacts that went into it.
    pub fetched: Vec<Remote>,
    pub findings: Vec<Finding>,
    /// As [`Unit::guessed`](crate::Unit::guessed).
    pub guessed: Vec<Finding>,
    pub charts: Vec<Installed>,
    pub cache: CacheUse,
    /// The same rendered by this run, if it came from the cache.
    pub afresh: OnceLock<Arc<Rendered>>,
    pub definitions: OnceLock<Definitions>,
    resources: OnceLock<Vec<Resource>>,
}

impl Rendered {
    pub(super) fn new(cache: CacheUse) -> Self {
        Self {
            cache,
            ..Self::default()
        }
    }

    /// Its Flux and Argo CD objects, and the kinds that those refer to.
    pub(super) fn resources(&self) -> &[Resource] {
        self.resources
            .get_or_init(|| resource::resources(&self.inputs))
    }

    /// Gives it resources that are in none of its inputs, as a helmfile's releases are.
    pub(super) fn declare(&mut self, resources: Vec<Resource>) {
        self.resources = resources.into();
    }

    /// Whether it has a Flux or Argo CD object that deploys something.
    pub(super) fn deploys(&self) -> bool {
        self.resources()
            .iter()
            .any(|resource| is_deployer(&resource.json))
    }

    /// Each `tag@digest` in the values of its charts.
    pub(super) fn pinned_tags(&self) -> impl Iterator<Item = &str> {
        let pins = self.charts.iter().flat_map(|chart| &chart.written.pins);
        pins.filter_map(|value| pinned_tag(value))
    }

    pub(super) fn error(&self) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.is_error())
    }
}
