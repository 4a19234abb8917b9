//! The one identity of a repository, however it was spelt.

use std::str::FromStr;

use super::grammar::{self, DOCKER_HUB, DOCKER_HUB_ALIASES, MAX_REPOSITORY};
use super::{Malformed, checked_text};

/// A normalised `host/path`. Parsing its text again gives the same repository.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Repository(String);
checked_text!(Repository);

impl Repository {
    /// The registry, with its port if it has one. Docker Hub is `docker.io`.
    pub fn host(&self) -> &str {
        self.0.split_once('/').map_or("", |(host, _)| host)
    }

    pub fn path(&self) -> &str {
        self.0.split_once('/').map_or("", |(_, path)| path)
    }
}

impl FromStr for Repository {
    type Err = Malformed;

    fn from_str(name: &str) -> Result<Self, Malformed> {
        if !grammar::IS_NAME.is_match(name) {
            let lower_case_would_do = grammar::IS_NAME.is_match(&name.to_ascii_lowercase());
            return Err(if lower_case_would_do {
                Malformed::Capitals
            } else {
                Malformed::Name
            });
        }
        let (host, path) = split_host(name);
        let host = host.map_or(DOCKER_HUB.into(), normal_host);
        let library = if host == DOCKER_HUB && !path.contains('/') {
            "library/"
        } else {
            ""
        };
        if library.len() + path.len() > MAX_REPOSITORY || name.len() > grammar::MAX_REFERENCE {
            return Err(Malformed::TooLong);
        }
        Ok(Self(format!("{host}/{library}{path}")))
    }
}

/// Whether a first segment names a registry, not an account on Docker Hub.
pub fn is_host(segment: &str) -> bool {
    segment == "localhost" || segment.contains(|c: char| matches!(c, '.' | ':' | 'A'..='Z'))
}

pub(super) fn split_host(name: &str) -> (Option<&str>, &str) {
    match name.split_once('/') {
        Some((first, path)) if is_host(first) => (Some(first), path),
        _ => (None, name),
    }
}

pub(super) fn normal_host(host: &str) -> String {
    let folded = host.to_ascii_lowercase();
    let bare = folded.strip_suffix(":443").unwrap_or(&folded);
    if DOCKER_HUB_ALIASES.contains(&bare) {
        DOCKER_HUB.into()
    } else if is_host(bare) {
        bare.into()
    } else {
        // Without its port, `Intranet/app` would read as the Docker Hub account `intranet`.
        format!("{bare}:443")
    }
}
