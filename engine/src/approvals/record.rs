//! One approval as a file: its text, its name, and whether it still meets the policy.

use std::collections::BTreeSet;
use std::sync::Arc;

use preclear_model::approval::Entry;
use preclear_model::image::{Digest, Repository};
use preclear_model::policy::{Ground, Requirements};
use preclear_model::{Finding, Source, yaml};
use serde::{Deserialize, Serialize};

use super::promotion;

const VERSION: u64 = 1;
const HEADER: &str = "# An approval, written by Preclear. Any edit breaks its sign-off.\n";
/// Hex digits of a content's hash in a file's name. The sign-off has the whole hash.
const NAME_DIGITS: usize = 32;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Record {
    #[serde(flatten)]
    pub entry: Entry,
    /// The name of the signer who signed it off. Until then it is empty.
    pub approver: String,
    /// The keys and conditions that it rests on. One that came from a lock has none.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub grounds: BTreeSet<Ground>,
}

impl Record {
    /// Its approver is filled in when it is signed.
    pub(crate) fn new(entry: Entry, grounds: BTreeSet<Ground>) -> Self {
        Self {
            entry,
            approver: String::new(),
            grounds,
        }
    }

    pub(crate) fn parse(source: &Arc<Source>) -> Result<Self, Finding> {
        let invalid = |why: &dyn std::fmt::Display| {
            Finding::invalid(format!(
                "this is not an approval that this release can read: {why}"
            ))
            .at(source.at(0..0))
            .help("upgrade Preclear")
        };
        let document = yaml::documents(source)
            .next()
            .ok_or_else(|| invalid(&"it is empty"))??;
        let mut fields = document.to_json();
        let mut take = |name| {
            fields
                .as_object_mut()
                .and_then(|fields| fields.swap_remove(name))
        };
        if take("version").and_then(|version| version.as_u64()) != Some(VERSION) {
            return Err(invalid(&"its `version` is unknown"));
        }
        let approver = String::deserialize(take("approver").unwrap_or_default());
        let grounds = take("grounds").map(BTreeSet::deserialize).transpose();
        Ok(Self {
            approver: approver.map_err(|why| invalid(&why))?,
            grounds: grounds.map_err(|why| invalid(&why))?.unwrap_or_default(),
            entry: Entry::deserialize(fields).map_err(|why| invalid(&why))?,
        })
    }

    pub(crate) fn to_text(&self) -> Result<String, Finding> {
        Ok(format!(
            "{HEADER}version: {VERSION}\n{}",
            yaml::to_string(self)?
        ))
    }

    /// Whether the very keys and conditions that it names meet these requirements, although they
    /// are not those that it was approved under.
    pub(crate) fn still_meets(&self, requirements: &Requirements<'_>) -> bool {
        requirements.is_met_by(&self.grounds)
            && promotion::required(requirements)
                .all(|wanted| promotion::is_recorded(wanted, &self.entry))
    }
}

/// A signed file's text as it was written. Git or an editor may have saved it in another way since.
pub(super) fn plain_text(bytes: Vec<u8>) -> Option<String> {
    let (source, _) = preclear_model::text::decode("", bytes).ok()?;
    Some(source.text().replace("\r\n", "\n"))
}

/// The path of a record from its folder, with `/` between the parts.
pub(crate) fn path_of(repository: &Repository, content: &Digest) -> String {
    let folders: String = repository
        .as_str()
        .split('/')
        .map(|segment| portable(segment) + "/")
        .collect();
    format!("{folders}{}.yaml", short_name(content))
}

pub(crate) fn short_name(content: &Digest) -> &str {
    &content.sha256_hex().unwrap_or_default()[..NAME_DIGITS]
}

/// A segment of a repository as a name that Windows allows. Repositories are in lower case, and no
/// segment has a `+` or starts with `_`, so two never get the same folder.
fn portable(segment: &str) -> String {
    let stem = segment.split('.').next().unwrap_or_default();
    let is_numbered_device = |device| {
        stem.strip_prefix(device)
            .is_some_and(|rest: &str| matches!(rest.as_bytes(), [b'0'..=b'9']))
    };
    let is_device = ["con", "prn", "aux", "nul"].contains(&stem)
        || ["com", "lpt"].into_iter().any(is_numbered_device);
    format!(
        "{}{}",
        if is_device { "_" } else { "" },
        segment.replace(':', "+")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_valid_on_windows() {
        for (repository, folder) in [
            ("GHCR.io/acme/web", "ghcr.io/acme/web/"),
            ("redis", "docker.io/library/redis/"),
            ("localhost:5000/a", "localhost+5000/a/"),
            ("[::1]:5000/a", "[++1]+5000/a/"),
            (
                "aux.example/con/nul.x/com1/com10/console",
                "_aux.example/_con/_nul.x/_com1/com10/console/",
            ),
        ] {
            let path = path_of(&repository.parse().unwrap(), &Digest::of(""));
            assert_eq!(
                path,
                format!("{folder}e3b0c44298fc1c149afbf4c8996fb924.yaml")
            );
        }
    }
}
