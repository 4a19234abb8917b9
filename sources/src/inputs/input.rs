//! The text of one file of manifests.

use std::path::PathBuf;
use std::sync::Arc;

use preclear_model::text::Encoding;
use preclear_model::{Source, yaml};
use preclear_workloads::Object;

use crate::{Code, Coded, Finding};

/// The decoded text of one file of manifests.
#[derive(Debug, Clone)]
pub struct Input {
    pub source: Arc<Source>,
    pub encoding: Encoding,
    /// Absent for text that is in no file.
    pub path: Option<PathBuf>,
    /// Its path below the folder that was given, or else its file name.
    pub relative: PathBuf,
}

impl Input {
    /// Manifests that are in no file, such as those that a tool has rendered. Messages call them
    /// by `name`.
    pub fn from_text(name: &str, text: impl Into<String>) -> Self {
        let source = Source::new(name, text);
        Self {
            source,
            encoding: Encoding::default(),
            path: None,
            relative: name.into(),
        }
    }

    /// Its text and name.
    pub fn source(&self) -> &Arc<Source> {
        &self.source
    }

    /// Its text in the encoding of its file.
    pub fn bytes(&self) -> Vec<u8> {
        self.encoding.encode(self.source.text())
    }

    /// An error if this is a kustomization that does more than list files.
    pub fn unrendered(&self) -> Option<Finding> {
        const INERT: [&str; 5] = ["apiVersion", "kind", "metadata", "resources", "sortOptions"];
        self.relative
            .file_stem()
            .filter(|stem| *stem == "kustomization")?;
        let document = yaml::documents(&self.source).next()?.ok()?;
        let mut keys = document.entries()?.iter().map(|(key, _)| key);
        let key = keys.find(|key| !INERT.contains(&key.text().unwrap_or_default()))?;
        let message = "this changes the manifests, and it was not applied to them";
        let help = "the folder must be built: name it in a Target and run `preclear sync`, or \
                    render first: `kustomize build DIR | preclear … -`";
        Some(
            Finding::error(Code::Unrendered, message)
                .at(key.location())
                .help(help),
        )
    }
}

/// Each Kubernetes object of the inputs, or why it cannot be read.
pub fn objects(inputs: &[Input]) -> impl Iterator<Item = Result<Object, Finding>> {
    let objects = inputs
        .iter()
        .flat_map(|input| preclear_workloads::objects(&input.source));
    objects.map(|object| object.coded(Code::InvalidInput))
}
