//! What is being looked for, and which packages and vulnerabilities count as it.

use std::fmt;

use packageurl::PackageUrl;
use preclear_verifier::report::Item;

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
        let text = match text.trim().parse::<PackageUrl<'_>>() {
            Ok(url) => url
                .version()
                .map_or(full_name(&url), |it| format!("{}@{it}", full_name(&url))),
            Err(_) => text.trim().into(),
        };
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
            Self::Vulnerability(id) => f.write_str(id),
            Self::Package { name, version } => match version {
                Some(version) => write!(f, "{name}@{version}"),
                None => f.write_str(name),
            },
        }
    }
}

/// Tools spell one package differently, so each of its names counts, and so does the end of one
/// after a group or a path. An npm scope is part of the name: `@types/react` is not `react`.
fn is_named(item: &Item<'_>, wanted: &str) -> bool {
    let mut names = vec![item.name.clone()];
    names.extend(item.source.map(String::from));
    if let Some(Ok(url)) = item.url.map(str::parse::<PackageUrl<'_>>) {
        names.push(full_name(&url));
        if let Some(upstream) = url.qualifiers().get("upstream") {
            let name = upstream.split('@').next().unwrap_or_default();
            names.push(without_rpm_suffix(name).into());
        }
    }
    names
        .iter()
        .any(|name| match folded(name).strip_suffix(wanted) {
            Some(start) => start.is_empty() || (start.ends_with('/') && !start.starts_with('@')),
            None => false,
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

/// `NAMESPACE/NAME`.
fn full_name(url: &PackageUrl<'_>) -> String {
    match url.namespace() {
        Some(namespace) => format!("{namespace}/{}", url.name()),
        None => url.name().into(),
    }
}
