//! Applies each Target's folder to each of its clusters.

use std::path::PathBuf;

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

use super::{Options, Report, apply};
use crate::cluster::kubectl::Cluster;
use crate::{Code, Context, Finding, LoadedTarget, Project, Result};

/// Most of an `apply` is waiting, and one cluster that is down must not hold up a revocation.
const AT_ONCE: usize = 16;

/// A compiled folder, and one cluster that it is for.
#[derive(Debug)]
pub struct Destination {
    /// The name of its Target.
    pub target: String,
    pub folder: PathBuf,
    pub cluster: Cluster,
}

/// Those of one Target, or of all. A `context` picks among a Target's clusters, and stands for the
/// current one where it names none.
pub fn destinations(
    project: &Project,
    target: Option<&str>,
    context: Option<&str>,
) -> Result<Vec<Destination>> {
    let targets = match target {
        Some(name) => std::slice::from_ref(project.target(name)?),
        None => project.targets()?,
    };
    let mut all: Vec<(&LoadedTarget, Cluster)> = Vec::new();
    for target in targets {
        let contexts = match context {
            None => target.contexts.clone(),
            Some(name)
                if target.contexts.is_empty() || target.contexts.iter().any(|it| it == name) =>
            {
                vec![name.into()]
            }
            Some(_) => continue,
        };
        for cluster in Cluster::each(&contexts) {
            if let Some((other, _)) = all
                .iter()
                .find(|(other, its)| *its == cluster && may_not_share(target, other))
            {
                let message = format!(
                    "Targets {:?} and {:?} would be applied to the same cluster",
                    other.name, target.name
                );
                let error = Finding::error(Code::InvalidUsage, message).at(target.location.clone());
                return Err(error
                    .help("give each its own `contexts`, or choose one with --target")
                    .into());
            }
            all.push((target, cluster));
        }
    }
    if all.is_empty() {
        let message = match context {
            Some(name) if !targets.is_empty() => {
                format!("no chosen Target has the context {name:?}")
            }
            _ => "there is no Target, so there is nothing to apply".into(),
        };
        return Err(Finding::error(Code::InvalidUsage, message)
            .help("name a compiled folder: `preclear apply DIR`")
            .into());
    }
    let each = all.into_iter().map(|(target, cluster)| Destination {
        target: target.name.clone(),
        folder: target.output_folder(),
        cluster,
    });
    Ok(each.collect())
}

/// Two Targets share a cluster only if both say so, and neither would replace the other's objects.
fn may_not_share(one: &LoadedTarget, other: &LoadedTarget) -> bool {
    let theirs = other.policies();
    one.contexts.is_empty()
        || other.contexts.is_empty()
        || one
            .policies()
            .iter()
            .any(|ours| theirs.iter().any(|it| it.name == ours.name))
}

/// The result for each, in their order. One that fails stops no other.
pub fn apply_each(
    destinations: &[Destination],
    options: &Options,
    context: &Context<'_>,
) -> Vec<Result<Report>> {
    let started = std::time::Instant::now();
    context.step("Applying", destinations.len(), |done| {
        let apply_to = |to: &Destination| {
            let result = apply(
                &to.folder,
                &to.cluster,
                options,
                &Context::at(context.now + started.elapsed()),
            );
            done();
            result
        };
        match ThreadPoolBuilder::new()
            .num_threads(AT_ONCE.min(destinations.len()))
            .build()
        {
            Ok(pool) => pool.install(|| {
                destinations
                    .par_iter()
                    .with_max_len(1)
                    .map(apply_to)
                    .collect()
            }),
            Err(_) => destinations.iter().map(apply_to).collect(),
        }
    })
}
