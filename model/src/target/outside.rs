//! The sources for images that never pass through a manifest in Git.

use schemars::JsonSchema;
use serde::Deserialize;

use super::TargetSource;
use crate::image::{Pattern, Reference, Repository};
use crate::policy::{NamespaceList, TagGlobs, namespace_list, tag_globs};
use crate::shape::Place;
use crate::{Finding, Location};

/// The tags of one repository, which are approved before anyone asks for them.
#[derive(Debug, Clone)]
pub struct RegistrySource {
    pub repository: Repository,
    /// `None` means every tag.
    pub tags: Option<TagGlobs>,
    /// Only so many, from the highest version down.
    pub newest: Option<usize>,
    pub location: Location,
}

/// What the Target's clusters run, hold in templates, and have been refused.
#[derive(Debug, Clone)]
pub struct ClusterSource {
    /// `None` means every namespace.
    pub namespaces: Option<NamespaceList>,
    /// The repositories that may be approved although their rules ask for no signature.
    pub approve: Vec<Pattern>,
    pub location: Location,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RawImages {
    /// Images that no manifest shows, such as an injected sidecar's. They are pinned in this list.
    images: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RawRegistry {
    /// A repository whose tags `sync --live` approves.
    registry: String,
    /// Globs of the tags to follow. Default: all.
    tags: Option<Vec<String>>,
    /// Follow only so many of them, from the highest version down.
    newest: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RawCluster {
    /// What `sync --live` finds in the Target's clusters. `{}` takes every namespace.
    cluster: RawClusterFields,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RawClusterFields {
    /// The names or globs of the namespaces to read. Default: all.
    namespaces: Option<Vec<String>>,
    /// Patterns of the repositories that may be approved although no signature is asked of them.
    #[serde(default)]
    approve: Vec<String>,
}

impl RawImages {
    pub(super) fn validate(self, at: &Place<'_>) -> TargetSource {
        let at = at.field("images");
        for (text, at) in at.items(self.images) {
            if let Err(why) = text.parse::<Reference>() {
                at.error(Finding::invalid(format!("this is not an image: {why}")));
            }
        }
        TargetSource::Images(at.location())
    }
}

impl RawRegistry {
    pub(super) fn validate(self, at: &Place<'_>) -> Option<TargetSource> {
        if self.newest == Some(0) {
            at.field("newest")
                .error(Finding::invalid("this follows no tag").help("write 1 or more"));
        }
        let tags = self
            .tags
            .and_then(|globs| tag_globs(globs, &at.field("tags")));
        let at = at.field("registry");
        let repository = at.check(self.registry.parse().map_err(|why| {
            Finding::invalid(format!("this is not a repository: {why}"))
                .help("name one repository, and put tags in `tags`")
        }))?;
        let newest = self.newest.map(|newest| newest as usize);
        Some(TargetSource::Registry(RegistrySource {
            repository,
            tags,
            newest,
            location: at.location(),
        }))
    }
}

impl RawCluster {
    pub(super) fn validate(self, at: &Place<'_>) -> TargetSource {
        let at = at.field("cluster");
        let namespaces = self
            .cluster
            .namespaces
            .map(|names| namespace_list(names, &at.field("namespaces")));
        let mut approve = Vec::new();
        for (text, at) in at.field("approve").items(self.cluster.approve) {
            approve.extend(at.check(text.parse::<Pattern>().and_then(with_host)));
        }
        TargetSource::Cluster(ClusterSource {
            namespaces,
            approve,
            location: at.location(),
        })
    }
}

/// Whoever can create a Pod would otherwise choose which host the job contacts.
fn with_host(pattern: Pattern) -> Result<Pattern, Finding> {
    if pattern.host().is_some() {
        return Ok(pattern);
    }
    let error = Finding::invalid(format!("{pattern} does not spell out its registry"));
    Err(error.help("write the host with no wildcard, as in ghcr.io/acme/**"))
}
