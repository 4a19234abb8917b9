//! Puts a folder's revocations in force, and keeps it from ending the cluster's by accident.

use std::collections::{BTreeMap, BTreeSet};

use preclear_compiler::stored::{Folder, Set, holds_revocations};
use preclear_compiler::{Compiled, Revocations, compile_revocations};
use serde_json::Value;

use super::requests::{Snapshot, is_binding};
use crate::words::count;
use crate::{Code, Coded, Error, Finding, Result};

/// How many revocations a refusal lists.
const MOST_LISTED: usize = 10;

/// The objects that deny all that either the folder or the cluster revokes, where the cluster's own
/// do not. They end nothing, so they are safe to write whatever is wrong with the rest of the folder.
pub(super) fn to_write_first(folder: &Folder, snapshot: &Snapshot) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for policy in folder.policies() {
        let (ours, theirs) = (folder.set(policy), Set::among(snapshot.objects(), policy));
        let both = in_folder(&ours)?.and(&in_cluster(&theirs)?);
        let wanted = both.refused();
        if wanted.is_empty() {
            continue;
        }
        // The folder's scope may be out of date, so it counts only where the cluster has none.
        let compiled =
            compile_revocations(&both, &theirs).or_else(|_| compile_revocations(&both, &ours));
        let pair = Compiled::all_objects(&[compiled.coded(Code::InvalidInput)?]);

        let held = in_cluster(&Set::among(
            snapshot.objects().filter(|it| holds_revocations(it)),
            policy,
        ))?;
        let refused = held.refused();
        let is_held = held.lost_from(&both).is_empty()
            && wanted.keys().all(|name| refused.contains_key(name));
        let is_bound = pair
            .iter()
            .any(|object| is_binding(object) && snapshot.has(object));
        if !(is_held && is_bound) {
            objects.extend(pair);
        }
    }
    Ok(objects)
}

/// For each policy, what the folder ends on purpose. It fails if the folder merely lacks something,
/// which is the mark of a pipeline that checked out before an incident and finished after it.
pub(super) fn lifted(
    folder: &Folder,
    snapshot: &Snapshot,
) -> Result<BTreeMap<String, BTreeSet<String>>> {
    let mut lifted = BTreeMap::<_, BTreeSet<_>>::new();
    let mut errors = Vec::new();
    for policy in folder.policies() {
        let ours = in_folder(&folder.set(policy))?;
        let theirs = in_cluster(&Set::among(snapshot.objects(), policy))?;
        let lost = ours.lost_from(&theirs);
        if !lost.is_empty() {
            errors.push(would_lose(policy, &lost, &theirs));
        }
        let kept = ours.refused();
        for name in theirs
            .refused()
            .into_keys()
            .filter(|name| !kept.contains_key(name))
        {
            lifted
                .entry(policy.to_owned())
                .or_default()
                .insert(name.clone());
        }
    }
    Error::all(errors)?;
    Ok(lifted)
}

/// A folder that an earlier release compiled has no object for its revocations, and gets one.
pub(super) fn missing_from(folder: &Folder) -> Result<Vec<Value>> {
    let mut compiled = Vec::new();
    for policy in folder.policies() {
        let set = folder.set(policy);
        if !set.has_object_for_revocations() {
            compiled.push(compile_revocations(&in_folder(&set)?, &set).coded(Code::InvalidInput)?);
        }
    }
    Ok(Compiled::all_objects(&compiled))
}

fn in_folder(set: &Set<'_>) -> Result<Revocations> {
    let revocations = set.revocations().coded(Code::InvalidInput);
    Ok(revocations.map_err(|error| error.help("restore the folder from Git"))?)
}

fn in_cluster(set: &Set<'_>) -> Result<Revocations> {
    set.revocations().map_err(|why| {
        let message = format!("cannot tell what the cluster revokes: {}", why.message);
        let help = "see that the folder has every revocation, delete that object with kubectl, and apply again";
        Error::refused([Finding::error(Code::RevocationLifted, message).help(help)])
    })
}

fn would_lose(policy: &str, lost: &BTreeSet<String>, in_cluster: &Revocations) -> Error {
    let reasons = in_cluster.refused();
    let described = lost.iter().take(MOST_LISTED).map(|name| {
        format!(
            "{name} ({:?})",
            reasons.get(name).map_or("", |reason| reason.as_str())
        )
    });
    let message = format!(
        "the folder was not applied, because policy {policy:?} would lose {} that the cluster has: {}",
        count(lost.len(), "revocation"),
        described.collect::<Vec<_>>().join(", "),
    );
    let help = "pull, and apply the newest output. To end a revocation, keep its entry and its reason in `revoked`, and add `lifted: WHY`";
    Error::refused([Finding::error(Code::RevocationLifted, message).help(help)])
}
