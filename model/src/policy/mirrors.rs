//! The other names that images have in a cluster where something rewrites them to a cache.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use super::Revocation;
use crate::Finding;
use crate::image::{Pattern, Reference, Repository, is_host};

/// A registry, or a path in one, in the normal spelling. It stands for whole segments.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Prefix(String);

impl Prefix {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// What follows this prefix in a name: nothing, or a slash and more.
    fn rest_of<'a>(&self, name: &'a str) -> Option<&'a str> {
        let rest = name.strip_prefix(&self.0)?;
        (rest.is_empty() || rest.starts_with('/')).then_some(rest)
    }

    fn join(&self, rest: &str) -> Option<Repository> {
        let name = format!("{self}{rest}");
        // A host alone would read as an image on Docker Hub.
        if !name.contains('/') {
            return None;
        }
        name.parse().ok()
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.rest_of(&other.0).is_some() || other.rest_of(&self.0).is_some()
    }

    pub fn holds(&self, repository: &Repository) -> bool {
        self.rest_of(repository.as_str()).is_some()
    }

    /// Whether a pattern could match a repository under this prefix. In doubt, yes.
    pub(crate) fn may_hold(&self, pattern: &Pattern) -> bool {
        let stem = pattern.stem();
        self.rest_of(stem).is_some() || (!pattern.is_exact() && self.0.starts_with(stem))
    }
}

impl FromStr for Prefix {
    type Err = Finding;

    fn from_str(text: &str) -> Result<Self, Finding> {
        // With two more segments, Docker Hub's `library/` is never put in.
        const PADDING: &str = "/a/a";
        let starts_with_host = text.split('/').next().is_some_and(is_host);
        match format!("{text}{PADDING}").parse::<Repository>() {
            Ok(padded) if starts_with_host => {
                let padded = padded.as_str();
                Ok(Self(padded[..padded.len() - PADDING.len()].into()))
            }
            _ => Err(Finding::invalid(format!("{text:?} is not a registry, or a path in one"))
                .help("write a host and perhaps a path, such as `harbor.example/hub`, with no scheme, wildcard, tag or last slash")),
        }
    }
}

impl fmt::Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Each mirror's prefix, with the original's. No two mirrors overlap, so a name has one original.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Mirrors(pub(super) BTreeMap<Prefix, Prefix>);

impl Mirrors {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each mirror with its original.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Prefix, &Prefix)> {
        self.0.iter()
    }

    /// The same tag and digest under the original's name, for an image under a mirror's prefix.
    pub fn original(&self, image: &Reference) -> Option<Reference> {
        let original = self.original_repository(image.repository())?;
        Some(Reference::new(
            original,
            image.tag().cloned(),
            image.digest().cloned(),
        ))
    }

    pub fn original_repository(&self, repository: &Repository) -> Option<Repository> {
        self.iter()
            .find_map(|(mirror, original)| original.join(mirror.rest_of(repository.as_str())?))
    }

    /// Every repository of which this one is the original.
    pub fn copies_of(&self, repository: &Repository) -> BTreeSet<Repository> {
        // Some rewriters write Docker Hub's `library/` out, and some do not.
        let short = repository
            .as_str()
            .replacen("docker.io/library/", "docker.io/", 1);
        let mut copies = BTreeSet::new();
        for (mirror, original) in self.iter() {
            for name in [repository.as_str(), &short] {
                copies.extend(original.rest_of(name).and_then(|rest| mirror.join(rest)));
            }
        }
        copies.retain(|copy| self.original_repository(copy).as_ref() == Some(repository));
        copies
    }

    /// A repository, its original if it has one, and the copies of both.
    pub fn all_names(&self, repository: &Repository) -> BTreeSet<Repository> {
        let mut names = self.copies_of(repository);
        names.insert(repository.clone());
        if let Some(original) = self.original_repository(repository) {
            names.extend(self.copies_of(&original));
            names.insert(original);
        }
        names
    }

    /// The same revocation, with each of its tags under every name.
    pub fn widen(&self, mut revocation: Revocation) -> Revocation {
        for (repository, tag) in revocation.tags.clone() {
            for name in self.all_names(&repository) {
                revocation.tags.insert((name, tag.clone()));
            }
        }
        revocation
    }
}
