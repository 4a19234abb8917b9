//! Reads a lock: one signed file of many approvals, which earlier releases wrote.

use std::path::{Path, PathBuf};

use preclear_model::approval::Entry;

use preclear_model::policy::{Approver, DEFAULT_LOCK};
use preclear_model::{Source, yaml};
use preclear_verifier::sign_off::SignOff;
use serde::Deserialize;

use super::record::{Record, plain_text};
use crate::{Code, Coded, Error, Finding, LoadedPolicy, Result, files};

/// What `migrate` leaves of a lock that `locks` names. It approves nothing, so it needs no sign-off.
pub(super) const EMPTY: &str = "version: 1\nentries: []\n";

pub(super) struct Lock {
    pub path: PathBuf,
    /// The entries of the policy that it was read for.
    pub records: Vec<Record>,
    /// The other policies that have entries in it.
    pub shared_with: Vec<String>,
}

#[derive(Deserialize)]
struct Contents {
    entries: Vec<Entry>,
}

/// A policy's locks, each under the sign-off of an approver of all its entries.
pub(super) fn read_all(policy: &LoadedPolicy) -> Result<Vec<Lock>> {
    Error::collect(paths(policy)?.into_iter().map(|path| read(path, policy)))
}

/// The sign-off, and the one that a killed run may have left in its place.
pub(super) fn sign_off_paths(lock: &Path) -> [PathBuf; 2] {
    ["sigstore.json", "sigstore.json.next"].map(|extension| lock.with_added_extension(extension))
}

/// The error of a job that would have to change a lock's entries.
pub(crate) fn needs_migrating(lock: &Path) -> Finding {
    let message = format!(
        "{} would have to change, and a lock is only read",
        lock.display()
    );
    Finding::error(Code::NeedsMigrating, message)
        .help("move its entries into records with `preclear migrate --signing-key KEY`")
}

fn paths(policy: &LoadedPolicy) -> Result<Vec<PathBuf>, Finding> {
    let mut paths = Vec::new();
    let default = policy.path.with_file_name(DEFAULT_LOCK);
    if policy.locks.is_empty() && default.exists() {
        paths.push(default);
    }
    for path in policy
        .locks
        .iter()
        .map(|name| policy.path.with_file_name(name))
    {
        if path.is_dir() {
            let is_lock = |file: &PathBuf| {
                file.extension()
                    .is_some_and(|extension| extension == "lock")
            };
            paths.extend(files::list(&path)?.into_iter().filter(is_lock));
        } else if path.exists() {
            paths.push(path);
        } else if policy.needs_approvals() {
            let message = format!(
                "policy {:?} names a lock, and there is none at {}",
                policy.name,
                path.display()
            );
            return Err(Finding::error(Code::LockMissing, message)
                .help("restore it from Git, or remove it from `locks`"));
        }
    }
    Ok(paths)
}

fn read(path: PathBuf, policy: &LoadedPolicy) -> Result<Lock> {
    let untrusted = |why: String| {
        let error = Finding::error(
            Code::LockUntrusted,
            format!("{} is not trusted: {why}", path.display()),
        );
        Error::refused([error.help("restore it and its sign-off from Git. Or delete both, and `preclear sync` approves again what the sources use")])
    };
    let mut lock = Lock {
        path: path.clone(),
        records: Vec::new(),
        shared_with: Vec::new(),
    };
    let text = plain_text(files::read(&path)?).unwrap_or_default();
    if text == EMPTY {
        return Ok(lock);
    }

    // The lock is not even parsed until an approver is known to have signed it.
    let [usual, interrupted] =
        sign_off_paths(&path).map(|sign_off| signers(&sign_off, &text, policy));
    let signers = interrupted.or(usual).map_err(untrusted)?;
    for entry in parse(&path, text).coded(Code::InvalidLock)? {
        if entry.policy != policy.name {
            lock.shared_with.push(entry.policy);
            continue;
        }
        // Otherwise one team's approver could approve another team's repository.
        let Some(approver) = signers
            .iter()
            .find(|signer| signer.may_approve(&entry.repository))
        else {
            let name = &signers[0].signer.name;
            return Err(untrusted(format!(
                "it was signed off by {name:?}, who may not approve {}",
                entry.repository
            )));
        };
        lock.records.push(Record {
            entry,
            approver: approver.signer.name.clone(),
            grounds: [].into(),
        });
    }
    Ok(lock)
}

/// The approvers whose sign-off covers this text, of whom there is at least one, or why it does not.
fn signers<'a>(
    path: &Path,
    text: &str,
    policy: &'a LoadedPolicy,
) -> Result<Vec<&'a Approver>, String> {
    let bundle =
        files::read(path).map_err(|error| format!("it is unsigned ({})", error.message))?;
    let bundle = plain_text(bundle).unwrap_or_default();
    let sign_off =
        SignOff::read(bundle.as_bytes(), text.as_bytes()).map_err(|why| why.to_string())?;
    sign_off
        .approvers(policy, &policy.trust)
        .map_err(|reasons| {
            format!(
                "it was signed off by someone who is no approver of policy {:?} ({})",
                policy.name,
                reasons.join("; ")
            )
        })
}

pub(super) fn parse(path: &Path, text: String) -> Result<Vec<Entry>, Finding> {
    let source = Source::new(path.display().to_string(), text);
    let unreadable = |why: &dyn std::fmt::Display| {
        Finding::invalid(format!(
            "this is not a lock that this release can read: {why}"
        ))
        .at(source.at(0..0))
    };
    let document = yaml::documents(&source)
        .next()
        .ok_or_else(|| unreadable(&"it is empty"))??
        .to_json();
    if document["version"] != 1 {
        return Err(unreadable(&"its `version` is unknown"));
    }
    Contents::deserialize(document)
        .map(|contents| contents.entries)
        .map_err(|why| unreadable(&why))
}
