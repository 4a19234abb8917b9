//! An overlay, and what Flux or Argo CD adds to it.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::images::Images;
use super::variables::Variables;
use crate::artifact::Artifact;
use crate::repository::KUSTOMIZATION_NAMES;

pub(crate) const FILE_NAMES: [&str; 3] = KUSTOMIZATION_NAMES;

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Build {
    /// In the checkout.
    pub folder: PathBuf,
    /// The files that it is built among, and its path there, unless they are laid out as in the
    /// checkout.
    pub layout: Option<(Artifact, PathBuf)>,
    /// Fields that the deploying tool puts into the kustomization before it builds. Where the
    /// folder has none, they are the whole of it.
    pub additions: Map<String, Value>,
    pub images: Option<Images>,
    /// What Argo CD gives to `helmCharts` in the place of their own.
    pub kubernetes: Option<String>,
    pub api_versions: Vec<String>,
    /// What Flux substitutes afterwards, if it does.
    pub variables: Option<Variables>,
}

impl Build {
    pub(crate) fn of(folder: PathBuf) -> Self {
        Self {
            folder,
            ..Self::default()
        }
    }

    /// Takes a field of the deploying object, if it says anything.
    pub(crate) fn add(&mut self, field: &str, value: &Value) {
        if !crate::json::is_zero(value) {
            self.additions.insert(field.into(), value.clone());
        }
    }

    pub(super) fn add_to(&self, kustomization: &mut Map<String, Value>) {
        for (field, added) in &self.additions {
            match (kustomization.entry(field).or_insert(Value::Null), added) {
                (Value::Array(list), Value::Array(added)) => list.extend_from_slice(added),
                (old, added) => crate::json::merge(old, added),
            }
        }
        if let Some(images) = &self.images {
            images.add_to(kustomization);
        }
    }
}

/// The kustomization of a folder.
pub(crate) fn file_in(folder: &Path) -> Option<PathBuf> {
    FILE_NAMES
        .iter()
        .map(|name| folder.join(name))
        .find(|path| path.is_file())
}
