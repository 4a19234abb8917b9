//! An overlay, and what Flux or Argo CD adds to it.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::variables::Variables;

pub(crate) const FILE_NAMES: [&str; 3] =
    ["kustomization.yaml", "kustomization.yml", "Kustomization"];

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Build {
    pub folder: PathBuf,
    /// Fields that the deploying tool puts into the kustomization before it builds. Where the
    /// folder has none, they are the whole of it.
    pub additions: Map<String, Value>,
    /// What Flux substitutes afterwards, if it does.
    pub variables: Option<Variables>,
}

impl Build {
    pub(crate) fn of(folder: PathBuf) -> Self {
        Self {
            folder,
            additions: Map::new(),
            variables: None,
        }
    }

    /// Flux and Argo CD both replace an `images` entry of the same name, and add to other lists.
    pub(super) fn add_to(&self, kustomization: &mut Map<String, Value>) {
        for (field, added) in &self.additions {
            match (kustomization.get_mut(field), added) {
                (Some(Value::Array(list)), Value::Array(added)) => {
                    for item in added {
                        let is_same =
                            |old: &&mut Value| field == "images" && old["name"] == item["name"];
                        match list.iter_mut().find(is_same) {
                            Some(old) => *old = item.clone(),
                            None => list.push(item.clone()),
                        }
                    }
                }
                _ => drop(kustomization.insert(field.clone(), added.clone())),
            }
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
