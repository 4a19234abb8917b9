//! Images that are admitted whatever the rules say.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;

use super::UsedIn;
use crate::image::{Digest, Pattern, Reference, Repository, Tag};
use crate::{Finding, Location};

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Exception {
    pub location: Location,
    pub images: Vec<Excepted>,
    /// Empty for every namespace.
    pub namespaces: BTreeSet<String>,
    /// The first whole second at which it no longer applies.
    pub until: Option<Timestamp>,
    pub templates_only: bool,
    pub reason: String,
}

impl Exception {
    /// Whether it applies here, leaving `until` aside.
    pub fn covers(&self, image: &Reference, namespace: &str, used_in: UsedIn) -> bool {
        (used_in == UsedIn::Template || !self.templates_only)
            && (self.namespaces.is_empty() || self.namespaces.contains(namespace))
            && self.images.iter().any(|excepted| excepted.matches(image))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Excepted {
    Repositories(Pattern),
    /// Only without a digest: beside one, a runtime ignores the tag.
    Tag(Repository, Tag),
    Digest(Repository, Digest),
}

impl Excepted {
    pub fn matches(&self, image: &Reference) -> bool {
        match self {
            Self::Repositories(pattern) => pattern.matches(image.repository()),
            Self::Tag(repository, tag) => {
                image.repository() == repository
                    && image.digest().is_none()
                    && image.effective_tag().as_ref() == Some(tag)
            }
            Self::Digest(repository, digest) => {
                image.repository() == repository && image.digest() == Some(digest)
            }
        }
    }
}

impl FromStr for Excepted {
    type Err = Finding;

    fn from_str(text: &str) -> Result<Self, Finding> {
        let exact = text.parse::<Reference>().ok().and_then(|image| {
            let repository = image.repository().clone();
            match (image.digest(), image.tag()) {
                (Some(digest), _) => Some(Self::Digest(repository, digest.clone())),
                (None, Some(tag)) => Some(Self::Tag(repository, tag.clone())),
                (None, None) => None,
            }
        });
        exact.map_or_else(|| text.parse().map(Self::Repositories), Ok)
    }
}

impl fmt::Display for Excepted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Repositories(pattern) => pattern.fmt(f),
            Self::Tag(repository, tag) => write!(f, "{repository}:{tag}"),
            Self::Digest(repository, digest) => write!(f, "{repository}@{digest}"),
        }
    }
}
