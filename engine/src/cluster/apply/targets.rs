//! Applies each Target's folder to each of its clusters.

use std::path::PathBuf;

use preclear_model::shape::not_one_of;
use preclear_model::target::Target;
use preclear_model::yaml::Node;
use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

use super::{Options, Report, apply};
use crate::cluster::kubectl::Cluster;
use crate::project::documents::{self, Role};
use crate::{Code, Context, Error, Finding, Result};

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

/// Those of one Target in a project's files, or of all. A `context` picks among a Target's clusters,
/// and stands for the current one where it names none.
pub fn destinations(
    project: &[PathBuf],
    target: Option<&str>,
    context: Option<&str>,
) -> Result<Vec<Destination>> {
    let targets = read_targets(project, target)?;
    let mut all: Vec<(&Target, Destination)> = Vec::new();
    for (target, folder) in &targets {
        let is_named =
            |name| target.contexts.is_empty() || target.contexts.iter().any(|it| it == name);
        let contexts = match context {
            None => target.contexts.clone(),
            Some(name) if is_named(name) => vec![name.into()],
            Some(_) => continue,
        };
        for cluster in Cluster::each(&contexts) {
            let mut same_cluster = all.iter().filter(|(_, its)| its.cluster == cluster);
            if let Some((other, _)) = same_cluster.find(|(other, _)| !may_share(target, other)) {
                let message = format!(
                    "Targets {:?} and {:?} would be applied to the same cluster",
                    other.name, target.name
                );
                let error = Finding::error(Code::InvalidUsage, message).at(target.location.clone());
                return Err(error
                    .help("give each its own `contexts`, or choose one with --target")
                    .into());
            }
            all.push((
                target,
                Destination {
                    target: target.name.clone(),
                    folder: folder.clone(),
                    cluster,
                },
            ));
        }
    }
    if all.is_empty() {
        let message = match context {
            Some(name) if !targets.is_empty() => {
                format!("no chosen Target has the context {name:?}")
            }
            _ => "there is no Target, so there is nothing to apply".into(),
        };
        let error = Finding::error(Code::InvalidUsage, message);
        return Err(error
            .help("name a compiled folder: `preclear apply DIR`")
            .into());
    }
    Ok(all
        .into_iter()
        .map(|(_, destination)| destination)
        .collect())
}

/// Each with its compiled folder. No policy, key or other Target is read, so none can hold up a
/// revocation.
fn read_targets(project: &[PathBuf], wanted: Option<&str>) -> Result<Vec<(Target, PathBuf)>> {
    let files = documents::read(project)?;
    let (mut targets, mut names) = (Vec::new(), Vec::new());
    for file in &files {
        for document in file.each(Role::Target) {
            let name = document
                .at("metadata.name")
                .and_then(Node::as_str)
                .unwrap_or_default();
            names.push(name);
            if wanted.is_none_or(|wanted| wanted == name) {
                let target = Target::read(&file.source, document)
                    .map_err(|findings| Error::invalid(Code::InvalidTarget, findings))?;
                let folder = file.path.with_file_name(&target.output.text);
                targets.push((target, folder));
            }
        }
    }
    match wanted {
        Some(name) if targets.is_empty() => Err(not_one_of("Target", name, &names)
            .with_code(Code::InvalidUsage)
            .into()),
        _ => Ok(targets),
    }
}

/// Two Targets share a cluster only if both say so, and neither would replace the other's objects.
fn may_share(one: &Target, other: &Target) -> bool {
    let (Some(ours), Some(theirs)) = (&one.policies, &other.policies) else {
        return false;
    };
    let is_theirs = |name: &str| theirs.iter().any(|it| it.text == name);
    !one.contexts.is_empty()
        && !other.contexts.is_empty()
        && !ours.iter().any(|it| is_theirs(&it.text))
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
