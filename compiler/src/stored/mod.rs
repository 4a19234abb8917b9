//! Reads compiled output back, from a folder or from a cluster.
//!
//! When no approval can be trusted, the last output still says what was approved. An emergency
//! change is then compiled from that, and changes nothing else.

pub(crate) mod notes;
mod reach;
mod tables;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use preclear_model::approval::Approvals;
use preclear_model::approval::Snapshot;
use preclear_model::policy::Policy;
use preclear_model::{Finding, Source, yaml};
use serde_json::Value;

pub(crate) use self::reach::Reach;
use crate::drift::{self, Drift};
use crate::names::{POLICY_LABEL, Part, SHARDS_LABEL};
use crate::objects::{SERVER_SIDE_OPTIONS, SYNC_OPTIONS};
use crate::shard::Shard;
use crate::{Apply, Options};

const RESTORE: &str = "restore the compiled folder from Git, or compile it again";

/// The files that `compile` wrote into one folder.
#[derive(Debug)]
pub struct Folder {
    /// Each admission policy and binding, with the file that holds it.
    objects: Vec<(Value, Arc<Source>)>,
}

impl Folder {
    /// Takes the compiled files of a folder.
    pub fn read(files: impl IntoIterator<Item = Arc<Source>>) -> Result<Self, Finding> {
        let mut objects = Vec::new();
        for file in files {
            // Inside an expression, a conflict marker could otherwise pass for the end of the text.
            if let Some(at) = file.text().find("\n<<<<<<< ") {
                let finding = Finding::invalid("this compiled file has a merge conflict");
                return Err(finding.at(file.at(at + 1..at + 8)).help(RESTORE));
            }
            for document in yaml::documents(&file) {
                let object = document.map_err(|finding| finding.help(RESTORE))?.to_json();
                if policy_of(&object).is_some() {
                    objects.push((object, Arc::clone(&file)));
                }
            }
        }
        Ok(Self { objects })
    }

    /// Every admission policy and binding, in the order of the files.
    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.objects.iter().map(|(object, _)| object)
    }

    /// The names of the ImagePolicies that it was compiled from.
    pub fn policies(&self) -> BTreeSet<&str> {
        self.objects().filter_map(policy_of).collect()
    }

    /// How a cluster's admission policies differ from these.
    pub fn drift(&self, live: &[Value]) -> Vec<Drift> {
        drift::between(&self.objects().cloned().collect::<Vec<_>>(), live)
    }

    /// Options that give the same output as those that it was compiled with.
    pub fn options(&self) -> Options {
        let is_server_side =
            |object: &Value| object["metadata"]["annotations"][SYNC_OPTIONS] == SERVER_SIDE_OPTIONS;
        let apply = if self.objects().any(is_server_side) {
            Apply::ServerSide
        } else {
            Apply::ClientSide
        };

        let mutating = self
            .objects()
            .find(|object| object["kind"] == "MutatingAdmissionPolicy");
        let mutation = mutating.map(|object| {
            let is_beta = object["apiVersion"]
                .as_str()
                .is_some_and(|version| version.ends_with("/v1beta1"));
            if is_beta { "v1beta1" } else { "v1" }
        });
        Options {
            mutation,
            apply,
            is_emergency: false,
        }
    }

    /// The approvals that were compiled for the policy of this name, less what it now revokes.
    ///
    /// Compiling the policy with them gives this folder again, but for the edits to the policy.
    /// No revocation of the folder is lifted. The output of the first release holds no order, no
    /// index and, without mutation, no tag: see [`Approvals::lacks_links`].
    pub fn approvals(&self, policy: &Policy) -> Result<Approvals, Finding> {
        let ours: Vec<_> = self
            .objects
            .iter()
            .filter(|(object, _)| {
                policy_of(object) == Some(&policy.name) && object["spec"].get("variables").is_some()
            })
            .collect();
        let count = shard_count(ours.iter().map(|(object, _)| object), policy)?;
        let mut gate_files = Vec::new();
        for name in Shard::all(count).map(|shard| Part::Gate(shard).name(&policy.name)) {
            let gate = ours
                .iter()
                .find(|(object, _)| object["metadata"]["name"] == name);
            let missing =
                || Finding::invalid(format!("the compiled folder lacks {name}")).help(RESTORE);
            gate_files.push(&gate.ok_or_else(missing)?.1);
        }

        let mut snapshot = Snapshot::default();
        for (object, file) in &ours {
            let in_file = |finding: Finding| finding.at(file.at(0..0)).help(RESTORE);
            tables::read_revocations(object, &mut snapshot).map_err(in_file)?;
            if shards_of(object) == Some(count) {
                tables::read_approvals(object, &mut snapshot).map_err(in_file)?;
            }
        }
        snapshot.lacks_links = !notes::read(gate_files[0].text(), &mut snapshot.releases);
        Ok(Approvals::restore(policy, &snapshot))
    }
}

/// What some admission objects revoke: for each ImagePolicy, its digests and `repository:tag`s.
///
/// It takes a cluster's objects as well as a folder's, and passes over those that are not ours.
pub fn revocations<'a>(
    objects: impl IntoIterator<Item = &'a Value>,
) -> Result<BTreeMap<String, BTreeSet<String>>, Finding> {
    let mut all = BTreeMap::<_, BTreeSet<_>>::new();
    for object in objects {
        let Some(policy) = policy_of(object) else {
            continue;
        };
        let mut snapshot = Snapshot::default();
        tables::read_revocations(object, &mut snapshot)?;

        let revoked = all.entry(policy.to_owned()).or_default();
        revoked.extend(snapshot.revoked.keys().map(ToString::to_string));
        revoked.extend(
            snapshot
                .revoked_tags
                .keys()
                .map(|(repository, tag)| format!("{repository}:{tag}")),
        );
    }
    Ok(all)
}

fn policy_of(object: &Value) -> Option<&str> {
    object["metadata"]["labels"][POLICY_LABEL].as_str()
}

fn shards_of(object: &Value) -> Option<u32> {
    object["metadata"]["labels"][SHARDS_LABEL]
        .as_str()?
        .parse()
        .ok()
        .filter(|count| (1..=preclear_model::policy::MAX_SHARDS).contains(count))
}

/// While the count is being changed a folder has two sets, of which the policy names the newer.
fn shard_count<'a>(
    objects: impl Iterator<Item = &'a Value>,
    policy: &Policy,
) -> Result<u32, Finding> {
    let counts: Vec<_> = BTreeSet::from_iter(objects.filter_map(shards_of))
        .into_iter()
        .collect();
    let name = &policy.name;
    match counts[..] {
        [count] => Ok(count),
        _ if counts.contains(&policy.shards) => Ok(policy.shards),
        [] => Err(Finding::invalid(format!(
            "the compiled folder has nothing of the policy {name:?}"
        ))
        .help(RESTORE)),
        _ => Err(Finding::invalid(format!(
            "the compiled folder has several sets of shards for the policy {name:?}"
        ))
        .help("set `shards` to the count of the newest")),
    }
}
