//! Images that are admitted whatever the rules say.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;

use super::UsedIn;
use crate::image::{Digest, Pattern, Reference, Repository, Tag, is_host};
use crate::{Code, Finding, Location};

/// What OpenShift's templates hold until a trigger fills the image in.
pub const BLANK_IMAGE: &str = " ";

#[derive(Debug, Clone)]
pub struct Exception {
    pub location: Location,
    pub images: Vec<Excepted>,

    /// Empty for every namespace.
    pub namespaces: BTreeSet<String>,
    /// The first whole second at which it no longer applies.
    pub until: Option<Timestamp>,
    pub templates_only: bool,
    /// Whether it is only for the containers that `kubectl debug` adds.
    pub ephemeral_only: bool,
    pub reason: String,
}

impl Exception {
    /// Whether it applies here, leaving `until` aside.
    pub fn covers(&self, image: &Reference, namespace: &str, used_in: UsedIn) -> bool {
        self.reaches(namespace, used_in) && self.names(image)
    }

    pub(super) fn reaches(&self, namespace: &str, used_in: UsedIn) -> bool {
        (used_in == UsedIn::Template || !self.templates_only)
            && (used_in == UsedIn::EphemeralContainer || !self.ephemeral_only)
            && (self.namespaces.is_empty() || self.namespaces.contains(namespace))
    }

    pub(super) fn names(&self, image: &Reference) -> bool {
        self.images.iter().any(|excepted| excepted.matches(image))
    }

    /// One for each image that looks like a registry with a port.
    pub(super) fn warnings(&self) -> impl Iterator<Item = Finding> {
        self.images.iter().filter_map(|image| {
            let Excepted::Tag(repository, tag) = image else {
                return None;
            };
            let name = repository.as_str().strip_prefix("docker.io/library/")?;
            let is_port = tag.as_str().parse::<u16>().is_ok();
            (is_port && is_host(name) && !name.contains('/')).then(|| {
                let message =
                    format!("`{name}:{tag}` means the tag {tag} of {repository}, not a registry");
                Finding::warning(Code::PolicyWarning, message)
                    .at(self.location.clone())
                    .help(format!(
                        "write `{name}:{tag}/**` for everything in that registry"
                    ))
            })
        })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Excepted {
    Repositories(Pattern),
    /// Only without a digest: beside one, a runtime ignores the tag.
    Tag(Repository, Tag),
    Digest(Repository, Digest),
    /// [`BLANK_IMAGE`], which only an exception for templates can name.
    Blank,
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
            Self::Blank => false,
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
            Self::Blank => f.write_str("a blank image"),
        }
    }
}
