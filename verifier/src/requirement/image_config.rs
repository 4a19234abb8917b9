//! `imageConfig`: what the config file of an image, or of each of an index's children, must say.

use std::collections::BTreeSet;

use preclear_model::image::{Digest, Repository};
use preclear_model::policy::Ground;
use preclear_model::words::shown;
use serde_json::Value;

use super::condition::{Failure, Input};
use super::statement::time_in;
use super::{Demand, Problem, Run};
use crate::images::{Image, MAX_CHILDREN};
use crate::oci::{Descriptor, MAX_MANIFEST};
use crate::spelling;
use crate::store::Name;

/// Makes no request unless a rule has `imageConfig`.
pub(super) async fn check(
    run: &Run,
    repository: &Repository,
    image: &Image,
    demand: Demand<'_>,
) -> Result<Vec<Ground>, Problem> {
    let wanted = demand.requirements.image_configs();
    let grounds: Vec<_> = wanted.map(Ground::image_config).collect();
    if grounds.is_empty() {
        return Ok(grounds);
    }
    let mut pending = image.runnable_children()?;
    if !image.is_index() {
        pending.push(image.digest.clone());
    }
    let mut visited = BTreeSet::new();
    let mut problems = Vec::new();
    while let Some(digest) = pending.pop() {
        if !visited.insert(digest.clone()) {
            continue;
        }
        if visited.len() > MAX_CHILDREN {
            return Err(Problem::refused(format!(
                "it holds over {MAX_CHILDREN} images"
            )));
        }
        match check_one(run, repository, &digest, demand).await {
            Ok(children) => pending.extend(children),
            Err(problem) if image.is_index() => {
                problems.push(problem.about(&image.name_of(&digest)))
            }
            Err(problem) => problems.push(problem),
        }
    }
    Problem::of_any(problems).map_or(Ok(grounds), Err)
}

/// Checks an image. For an index inside an index, gives the children that are to be checked.
async fn check_one(
    run: &Run,
    repository: &Repository,
    digest: &Digest,
    demand: Demand<'_>,
) -> Result<Vec<Digest>, Problem> {
    let (fetched, parsed) = run.images.fetch(repository, Name::Digest(digest)).await?;
    if !parsed.manifests.is_empty() {
        return Image::new(fetched, &parsed).runnable_children();
    }
    let manifest: Value = serde_json::from_slice(&fetched.bytes).unwrap_or_default();
    spelling::check_manifest(&manifest)?;
    let config = read_config(run, repository, parsed.config.as_ref()).await?;
    let now = run.now();
    let mut problems = Vec::new();
    for rule in demand.requirements.rules() {
        let Some(wanted) = &rule.image_config else {
            continue;
        };
        let too_old = wanted.max_age.and_then(|limit| {
            let why = match time_in(&config["created"], &[], "config.created", now) {
                Ok(time) if now.duration_since(time) <= limit => return None,
                Ok(time) => {
                    format!("it was created at {time}, which is older than `maxAge` allows")
                }
                Err(why) => format!("`maxAge` needs a time, but {why}"),
            };
            Some(Failure::NotMet(why))
        });
        let not_met = wanted.condition.as_ref().and_then(|condition| {
            let input = Input::image_config(config.clone(), manifest.clone(), repository, digest);
            input.check(demand.trust, &condition.cel).err()
        });
        for failure in too_old.into_iter().chain(not_met) {
            let problem = match failure {
                Failure::NotMet(why) => {
                    Problem::refused(format!("its config does not pass: {why}"))
                }
                Failure::OverBudget(why) => Problem::unknown(why),
            };
            problems.push(problem.about(&format!("rule {:?}", rule.name)));
        }
    }
    Problem::of_any(problems).map_or(Ok(Vec::new()), Err)
}

async fn read_config(
    run: &Run,
    repository: &Repository,
    listed: Option<&Descriptor>,
) -> Result<Value, Problem> {
    let listed = listed.and_then(|config| Some((config.sha256()?, config.size.try_into().ok()?)));
    let (digest, size) = listed.ok_or_else(|| Problem::refused("it has no config file"))?;
    if size > MAX_MANIFEST {
        return Err(Problem::refused(format!(
            "its config is over {} MiB",
            MAX_MANIFEST >> 20
        )));
    }
    // A registry keeps the blobs of a manifest that it has, so a 404 is a fault too.
    let bytes = run
        .images
        .store
        .blob(repository, &digest, size)
        .await
        .map_err(Problem::unknown)?;
    let config = serde_json::from_slice(&bytes)
        .map_err(|cause| Problem::refused(format!("its config is not JSON: {}", shown(cause))))?;
    spelling::check_config(&config)?;
    Ok(config)
}
