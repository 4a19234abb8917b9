//! What is being looked for, and which packages and vulnerabilities count as it.

use std::fmt;

use super::document::Item;
use crate::{Code, Finding};

/// What to look for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Question {
    /// A package, in one version or in any.
    Package {
        /// Such as `openssl`, `@babel/core` or `org.apache.logging.log4j:log4j-core`.
        name: String,
        /// Without the distribution's epoch and revision, it matches each of them.
        version: Option<String>,
    },
    /// A CVE's or an advisory's ID.
    Vulnerability(String),
}

impl Question {
    /// Reads `NAME[@VERSION]`, or a package URL.
    pub fn package(text: &str) -> Result<Self, Finding> {
        let text = from_package_url(text).unwrap_or_else(|| text.trim().into());
        // The `@` of an npm scope comes first.
        let (name, version) = match text.rsplit_once('@').filter(|(name, _)| !name.is_empty()) {
            Some((name, version)) => (name, Some(version)),
            None => (text.as_str(), None),
        };
        // Matching either literally would call every image clean.
        let is_range = version.is_some_and(|version| {
            version.is_empty() || version.ends_with(".x") || version.starts_with('~')
        });
        if name.is_empty() || is_range || text.contains(['*', '<', '>', '=', '^', ',']) {
            let error = Finding::error(Code::InvalidUsage, format!("{text:?} is not a package"));
            return Err(
                error.help("write a name, alone or with one exact version, such as xz@5.6.1")
            );
        }
        Ok(Self::Package {
            name: name.into(),
            version: version.map(Into::into),
        })
    }

    /// Reads one ID, such as `CVE-2021-44228` or `GHSA-jfh8-c2jp-5v3q`.
    pub fn vulnerability(id: &str) -> Result<Self, Finding> {
        let id = id.trim();
        let is_id = id.starts_with(|c: char| c.is_ascii_alphabetic())
            && id
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_:.".contains(c));
        if !is_id {
            let error = Finding::error(Code::InvalidUsage, format!("{id:?} is not an ID"));
            return Err(error.help("write one, such as CVE-2021-44228"));
        }
        Ok(Self::Vulnerability(id.into()))
    }

    pub(super) fn is_answered_by(&self, item: &Item<'_>) -> bool {
        match self {
            Self::Vulnerability(id) => item.ids.iter().any(|known| known.eq_ignore_ascii_case(id)),
            Self::Package { name, version } => {
                // A package whose version is not stated may be the one.
                let versions = version.as_deref().zip(item.version);
                is_named(item, &folded(name))
                    && versions.is_none_or(|(wanted, found)| is_version(found, wanted))
            }
        }
    }
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Package {
                name,
                version: Some(version),
            } => write!(f, "{name}@{version}"),
            Self::Package {
                name,
                version: None,
            }
            | Self::Vulnerability(name) => f.write_str(name),
        }
    }
}

/// Tools spell one package differently, so each of its names counts, and so does the end of one
/// after a group or a path. An npm scope is part of the name: `@types/react` is not `react`.
fn is_named(item: &Item<'_>, wanted: &str) -> bool {
    let in_url = item.url.and_then(from_package_url);
    let in_url = in_url.as_deref().map(|text| {
        text.rsplit_once('@')
            .filter(|(name, _)| !name.is_empty())
            .map_or(text, |(name, _)| name)
    });
    let upstream = item.url.and_then(|url| {
        url.split(['?', '&'])
            .find_map(|part| part.strip_prefix("upstream="))
    });
    let upstream = upstream
        .and_then(|text| text.split(['%', '@']).next())
        .map(without_rpm_suffix);

    [Some(item.name.as_str()), in_url, upstream, item.source]
        .into_iter()
        .flatten()
        .map(folded)
        .any(|name| {
            name.strip_suffix(wanted).is_some_and(|start| {
                start.is_empty() || (start.ends_with('/') && !start.starts_with('@'))
            })
        })
}

/// Case and `-`, `_` and `.` make no difference on PyPI, and Maven's `group:name` is a path in a URL.
fn folded(name: &str) -> String {
    name.to_lowercase()
        .replace(['_', '.'], "-")
        .replace(':', "/")
}

/// The name in `NAME-VERSION-RELEASE.src.rpm`.
fn without_rpm_suffix(source: &str) -> &str {
    source
        .strip_suffix(".src.rpm")
        .and_then(|source| source.rsplitn(3, '-').nth(2))
        .unwrap_or(source)
}

fn is_version(found: &str, wanted: &str) -> bool {
    fn bare(version: &str) -> &str {
        let without_epoch = version.split_once(':').map_or(version, |(_, rest)| rest);
        without_epoch
            .trim_start_matches("go")
            .trim_start_matches('v')
    }
    bare(found)
        .strip_prefix(bare(wanted))
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '+', '~']))
}

/// `NAMESPACE/NAME@VERSION` from `pkg:TYPE/NAMESPACE/NAME@VERSION?QUALIFIERS#SUBPATH`.
fn from_package_url(url: &str) -> Option<String> {
    let (_, rest) = url
        .strip_prefix("pkg:")?
        .split(['?', '#'])
        .next()?
        .split_once('/')?;
    Some(
        percent_encoding::percent_decode_str(rest)
            .decode_utf8_lossy()
            .into_owned(),
    )
}
