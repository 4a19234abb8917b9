//! The lock: which digests met which policy's requirements, as sorted text.

mod approvals;
mod merge;
mod prune;
mod release;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

pub use approvals::{Approvals, Conflict, Stale};
use jiff::Timestamp;
pub use prune::Retention;
pub use release::{Release, Snapshot};
use serde::{Deserialize, Serialize};

use crate::image::{Digest, Reference, Repository, Tag};
use crate::{Finding, Source, yaml};

const VERSION: i64 = 1;
const HEADER: &str = "# Written by `preclear approve`. Any edit breaks its sign-off.\n";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub policy: String,
    pub repository: Repository,
    pub digest: Digest,
    /// The tags that pointed here when they were last resolved.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub tags: BTreeSet<Tag>,
    /// The indexes on whose evidence this child was approved. Revoking one revokes the child.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub via: BTreeSet<Digest>,
    /// What this digest holds, at any depth, if it is an index. Revoking one of them revokes it.
    /// Absent where an earlier release did not look.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub children: Option<BTreeSet<Digest>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub platform: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub evidence: BTreeSet<Signed>,
    /// When it entered the lock or last gained a tag. Verifying it again leaves this alone, since
    /// pruning goes by it.
    pub verified: Timestamp,
    /// The hash of the requirements that it met.
    pub requirements: Digest,
}

impl Entry {
    /// `repository@digest`.
    pub fn image(&self) -> Reference {
        Reference::new(self.repository.clone(), None, Some(self.digest.clone()))
    }
}

/// Who signed what.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signed {
    /// The signer's name in the policy.
    pub signer: String,
    /// `image`, or an attestation's predicate type.
    pub signed: String,
    /// A keyless certificate's subject.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
}

type Key = (String, Repository, Digest);

/// For a policy, a repository and a tag, the digests whose entries have had that tag.
type Holders = HashMap<(String, Repository, Tag), Vec<Digest>>;

#[derive(Debug, Clone, Default)]
pub struct Lock {
    entries: BTreeMap<Key, Entry>,
    /// Made by the first insertion, so that moving a tag need not look at every entry.
    holders: Option<Holders>,
}

impl PartialEq for Lock {
    fn eq(&self, other: &Self) -> bool {
        self.entries == other.entries
    }
}

impl Eq for Lock {}

impl Lock {
    /// In order of policy, repository and digest.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    pub fn get(&self, policy: &str, repository: &Repository, digest: &Digest) -> Option<&Entry> {
        self.entries
            .get(&(policy.into(), repository.clone(), digest.clone()))
    }

    /// Adds or replaces an entry. Its tags leave the digests that they pointed to before.
    pub fn insert(&mut self, entry: Entry) {
        let key = key(&entry);
        let held = self.entries.get(&key).map(|old| &old.tags);
        if entry
            .tags
            .iter()
            .any(|tag| held.is_none_or(|held| !held.contains(tag)))
        {
            let holders = self.holders.get_or_insert_with(|| holders(&self.entries));
            let (policy, repository) = (&entry.policy, &entry.repository);
            for tag in &entry.tags {
                let holder = vec![entry.digest.clone()];
                let earlier =
                    holders.insert((policy.clone(), repository.clone(), tag.clone()), holder);
                for digest in earlier.into_iter().flatten() {
                    if let Some(other) =
                        self.entries
                            .get_mut(&(policy.clone(), repository.clone(), digest))
                    {
                        other.tags.remove(tag);
                    }
                }
            }
        }
        self.entries.insert(key, entry);
    }

    pub fn remove(&mut self, entry: &Entry) {
        self.entries.remove(&key(entry));
    }

    pub fn parse(source: &Arc<Source>) -> Result<Self, Finding> {
        let not_a_lock = || Finding::invalid("this is not a Preclear lock").at(source.at(0..0));
        let mut documents = yaml::documents(source);
        let document = documents.next().ok_or_else(not_a_lock)??;
        let version = document.get("version").ok_or_else(not_a_lock)?;
        if version.as_i64() != Some(VERSION) {
            return Err(
                Finding::invalid("this lock has a format that this release cannot read")
                    .at(source.at(version.span()))
                    .help("upgrade Preclear"),
            );
        }
        let entries = document
            .get("entries")
            .and_then(yaml::Node::items)
            .ok_or_else(not_a_lock)?;
        if documents.next().is_some() {
            return Err(not_a_lock());
        }
        let each = entries.iter().map(|node| {
            serde_json::from_value(node.to_json()).map_err(|error| {
                Finding::invalid(format!("bad entry: {error}")).at(source.at(node.span()))
            })
        });
        each.collect()
    }

    pub fn to_text(&self) -> Result<String, Finding> {
        #[derive(Serialize)]
        struct File<'a> {
            version: i64,
            entries: Vec<&'a Entry>,
        }
        let file = File {
            version: VERSION,
            entries: self.entries().collect(),
        };
        Ok(format!("{HEADER}{}", yaml::to_string(&file)?))
    }
}

fn holders(entries: &BTreeMap<Key, Entry>) -> Holders {
    let mut holders = Holders::new();
    for entry in entries.values() {
        for tag in &entry.tags {
            let tag = (entry.policy.clone(), entry.repository.clone(), tag.clone());
            holders.entry(tag).or_default().push(entry.digest.clone());
        }
    }
    holders
}

fn key(entry: &Entry) -> Key {
    (
        entry.policy.clone(),
        entry.repository.clone(),
        entry.digest.clone(),
    )
}

/// Takes entries as they are, without moving tags.
impl FromIterator<Entry> for Lock {
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Self {
        Self {
            entries: entries
                .into_iter()
                .map(|entry| (key(&entry), entry))
                .collect(),
            holders: None,
        }
    }
}
