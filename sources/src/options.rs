//! What rendering needs to know beside the Targets.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::Arc;

use preclear_model::image::{Digest, Reference};
use preclear_model::policy::ImagePath;

use crate::{Finding, Reuse};

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Folders of Preclear's own, such as those of records. Each Target's `output` is added.
    pub leave_out: Vec<PathBuf>,
    /// More variables to keep from kustomize and helm, such as one that holds a key.
    pub hidden_variables: Vec<String>,
    /// The registries from which charts are fetched without TLS.
    pub plain_http: Vec<String>,
    /// Whether a source that needs the network is left unrendered, with a warning.
    pub offline: bool,
    pub reuse: Reuse,
    /// Without them, neither an artifact nor a chart under a tag that is no version is rendered.
    pub registries: Option<Arc<dyn Registries>>,
    /// Where the policies say that images are. The cache keeps all of an object that one names.
    pub image_paths: Vec<ImagePath>,
    /// Where kustomize and helm are looked for. Default: `PATH`.
    pub path: Option<OsString>,
    /// What [`Unit::followed`](crate::Unit::followed) gave in the last run.
    pub followed: Vec<Followed>,
    /// The Targets whose state does not say that yet, so that comments in their values do. Each has
    /// the images that its last run left, since a team may have raised both a tag and its comment.
    pub reads_tag_comments: BTreeMap<usize, Vec<Reference>>,
}

/// A pin that repeats its chart's tag only to carry a digest, and so moves when that tag does.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Followed {
    /// Its Target's position among those that are given.
    pub target: usize,
    /// The name of its unit.
    pub source: String,
    /// `tag@digest`, or `name:tag@digest` where the name had to be written as a value too.
    pub pin: String,
}

/// What helm cannot do with a registry.
pub trait Registries: Debug + Send + Sync {
    /// The digest of a tag. helm finds that only for a tag that is a version.
    fn resolve(&self, chart: &Reference) -> Result<Digest, Finding>;

    /// The layer of an artifact that `choose` picks by the media types of all, if it picks one.
    fn layer(
        &self,
        artifact: &Reference,
        choose: &dyn Fn(&[&str]) -> Option<usize>,
    ) -> Result<Option<Vec<u8>>, Finding>;
}
