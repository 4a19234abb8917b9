//! Reads what records and locks say, whoever wrote them. Nothing here may ever admit an image.

use std::path::Path;

use preclear_model::Source;
use preclear_model::approval::Entry;
use preclear_model::compiled::Side;
use preclear_model::policy::{DEFAULT_LOCK, Policy};
use walkdir::WalkDir;

use super::lock;
use super::record::{Record, plain_text};
use crate::files;

/// Every entry that can be read at all, from both sides of a merge conflict. `file` is the policy's.
pub(crate) fn claims(policy: &Policy, file: &Path) -> Vec<Entry> {
    let places = policy
        .locks
        .iter()
        .map(String::as_str)
        .chain([policy.approvals.trim_end_matches('/'), DEFAULT_LOCK]);
    let found = places
        .flat_map(|place| WalkDir::new(file.with_file_name(place)).sort_by_file_name())
        .flatten();

    let mut entries = Vec::new();
    for path in found
        .filter(|it| {
            it.file_type().is_file() && it.path().extension().is_none_or(|it| it != "json")
        })
        .map(walkdir::DirEntry::into_path)
    {
        let Some(text) = files::read(&path).ok().and_then(plain_text) else {
            continue;
        };
        let mut sides = vec![Side::Head.of(&text), Side::Incoming.of(&text)];
        sides.dedup();
        for side in sides {
            match Record::parse(&Source::new("", side.clone())) {
                Ok(record) => entries.push(record.entry),
                Err(_) => entries.extend(lock::parse(&path, side).unwrap_or_default()),
            }
        }
    }
    entries
}
