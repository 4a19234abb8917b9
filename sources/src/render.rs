//! What every rendering works with, and what it gives.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::OnceLock;

use preclear_model::image::Reference;

use crate::fetch::Charts;
use crate::inputs::Input;
use crate::repository::Repository;
use crate::resource::{self, Resource, is_deployer};
use crate::{Finding, Options};

pub(super) struct Renderer {
    pub repository: Repository,
    pub options: Options,
    pub charts: Charts,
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
            .get_or_init(|| resource::resources(&self.inputs))
    }

    /// Whether it has a Flux or Argo CD object that deploys something.
    pub(super) fn deploys(&self) -> bool {
        self.resources()
            .iter()
            .any(|resource| is_deployer(&resource.json))
    }

    pub(super) fn error(&self) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.is_error())
    }
}
