//! Works out what a repository deploys, for a project that has no Target yet.
//!
//! Each overlay, chart, helmfile and folder of manifests is a part. All are rendered, with no
//! network, and a part that another one deploys is no source of its own. Where Flux or Argo CD
//! objects lead to the rest, only those are.

mod inventory;
mod naming;
mod part;
mod reach;

use std::collections::HashSet;
use std::path::Path;

use serde_json::Value;

use self::inventory::Inventory;
use self::naming::Namer;
use self::part::{Part, label};
use self::reach::Reach;
use crate::render::Renderer;
use crate::repository::Repository;
use crate::resource::GitOps;
use crate::{Context, Finding, Options, Result, files};

/// What [`discover`] found. Sources are entries for a Target's `sources`.
#[derive(Debug, Default)]
pub struct Discovery {
    /// One for each cluster that can be told apart. There is none if nothing is deployed.
    pub targets: Vec<FoundTarget>,
    /// What could be deployed, and seems not to be.
    pub left_out: Vec<Value>,
    /// The noun for each part that the Targets name, such as `overlay`.
    pub nouns: Vec<&'static str>,
    /// Without this program, parts that another one deploys may have been taken for sources.
    pub missing_tool: Option<Finding>,
}

#[derive(Debug)]
pub struct FoundTarget {
    /// A DNS label, where there are several Targets.
    pub name: Option<String>,
    pub sources: Vec<Value>,
}

/// Looks through `top`, for Targets whose file will be in `folder`.
pub fn discover(
    top: &Path,
    folder: &Path,
    options: Options,
    context: &Context<'_>,
) -> Result<Discovery> {
    let options = Options {
        offline: true,
        ..options
    };
    let renderer = Renderer::new(Repository::around(folder, &[]), options.clone(), context);
    let (top, folder) = (renderer.repository.resolve(top)?, files::identity(folder));
    let Inventory {
        parts,
        mut doubtful,
    } = Inventory::of(&top, &renderer);
    if !parts.iter().any(Part::may_run_images) {
        return Ok(Discovery::default());
    }

    let (reaches, missing_tool) = Reach::of_each(parts, &folder, options, context)?;
    let (mut kept, unused) = reach::outermost(reaches);
    doubtful.retain(|part| !kept.iter().any(|reach| reach.reads(part)));
    doubtful.extend(unused);
    if kept.iter().any(|reach| reach.leads_into_repository) {
        let others = kept.extract_if(.., |reach| reach.tool.is_none());
        doubtful.extend(others.map(|reach| reach.part));
    }

    doubtful.extend(kept.iter().filter_map(|it| it.part.without_environments()));
    doubtful.sort_by(|a, b| a.place().cmp(b.place()));

    let namer = Namer::new(&top, &folder, &renderer);
    let mut targets = Vec::new();
    if are_clusters(&kept) {
        for (name, reach) in cluster_names(&kept).into_iter().zip(&kept) {
            targets.push(FoundTarget {
                name: Some(name),
                sources: reach.part.sources(&folder),
            });
        }
    } else if !kept.is_empty() {
        let parts: Vec<_> = kept.iter().map(|reach| &reach.part).collect();
        targets.push(FoundTarget {
            name: None,
            sources: namer.sources(&parts),
        });
    }
    Ok(Discovery {
        targets,
        left_out: namer.sources(&doubtful.iter().collect::<Vec<_>>()),
        nouns: kept.iter().map(Reach::noun).collect(),
        missing_tool,
    })
}

/// Whether each part is the root of a cluster of its own: they are the folders of `clusters`, or
/// are Flux's and give two objects one name, which no one cluster could hold.
fn are_clusters(reaches: &[Reach]) -> bool {
    if reaches.len() < 2 || reaches.iter().any(|reach| reach.tool.is_none()) {
        return false;
    }
    let is_in_clusters = |reach: &Reach| {
        let parent = cluster_folder(&reach.part).parent();
        parent.is_some_and(|parent| parent.ends_with("clusters"))
    };
    let mut seen = HashSet::new();
    let mut names = reaches.iter().flat_map(|reach| &reach.declared);
    let is_flux = |reach: &Reach| reach.tool == Some(GitOps::Flux);
    reaches.iter().all(is_in_clusters)
        || (reaches.iter().all(is_flux) && names.any(|name| !seen.insert(name)))
}

/// Flux keeps its own objects one folder below a cluster's.
fn cluster_folder(part: &Part) -> &Path {
    match part.place().parent() {
        Some(parent) if part.place().ends_with("flux-system") => parent,
        _ => part.place(),
    }
}

fn cluster_names(reaches: &[Reach]) -> Vec<String> {
    let mut names = Vec::new();
    for reach in reaches {
        let folder = cluster_folder(&reach.part).file_name().unwrap_or_default();
        let stem = label(&folder.to_string_lossy());
        let mut name = stem.clone();
        for number in 2.. {
            if !names.contains(&name) {
                break;
            }
            name = format!("{stem}-{number}");
        }
        names.push(name);
    }
    names
}
