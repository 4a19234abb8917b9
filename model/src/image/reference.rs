//! An image as written in a manifest: a repository, perhaps a tag, perhaps a digest.

use std::fmt;
use std::str::FromStr;

use super::{Digest, Repository, checked_text, grammar};

/// Why some text is not an image reference.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("it is empty")]
    Empty,
    #[error("the repository is longer than {} characters", grammar::MAX_REPOSITORY)]
    TooLong,
    #[error("a repository's path must be in lower case")]
    Capitals,
    #[error(
        "a repository is an optional host[:port] and a path of lower-case letters and digits, joined by `.`, `_`, `-` or `/`"
    )]
    Name,
    #[error("64 hex digits are an image ID, not a repository")]
    ImageId,
    #[error(
        "a tag is up to 128 letters, digits, `_`, `.` and `-`, and starts with neither `.` nor `-`"
    )]
    Tag,
    #[error("a digest is `sha256:` and 64 lower-case hex digits")]
    Digest,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tag(String);
checked_text!(Tag);

impl Tag {
    pub fn latest() -> Self {
        Self("latest".into())
    }
}

impl FromStr for Tag {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        if grammar::IS_TAG.is_match(text) {
            Ok(Self(text.into()))
        } else {
            Err(Malformed::Tag)
        }
    }
}

/// A well-formed reference. It prints as it was written.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reference {
    repository: Repository,
    tag: Option<Tag>,
    digest: Option<Digest>,
    written_name: String,
}

impl Reference {
    /// A reference in the normal spelling.
    pub fn new(repository: Repository, tag: Option<Tag>, digest: Option<Digest>) -> Self {
        Self {
            written_name: repository.to_string(),
            repository,
            tag,
            digest,
        }
    }

    pub fn repository(&self) -> &Repository {
        &self.repository
    }

    /// The tag as written.
    pub fn tag(&self) -> Option<&Tag> {
        self.tag.as_ref()
    }

    /// The tag as written, or `latest` when there is neither tag nor digest.
    pub fn effective_tag(&self) -> Option<Tag> {
        self.tag
            .clone()
            .or_else(|| self.digest.is_none().then(Tag::latest))
    }

    pub fn digest(&self) -> Option<&Digest> {
        self.digest.as_ref()
    }

    /// What a runtime pulls, in the normal spelling: the digest, or else the tag.
    #[must_use]
    pub fn normal(&self) -> Self {
        let tag = self.effective_tag().filter(|_| self.digest.is_none());
        Self::new(self.repository.clone(), tag, self.digest.clone())
    }

    /// The same spelling with this digest. An implied `latest` is written out, so that pinning
    /// cannot carry an image past a rule that denies that tag.
    #[must_use]
    pub fn pinned(&self, digest: Digest) -> Self {
        Self {
            tag: self.effective_tag(),
            digest: Some(digest),
            ..self.clone()
        }
    }

    /// The same spelling with no digest.
    #[must_use]
    pub fn unpinned(&self) -> Self {
        Self {
            digest: None,
            ..self.clone()
        }
    }
}

impl FromStr for Reference {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        if text.is_empty() {
            return Err(Malformed::Empty);
        }
        if text.len() > grammar::MAX_REFERENCE {
            return Err(Malformed::TooLong);
        }
        if grammar::IS_IMAGE_ID.is_match(text) {
            return Err(Malformed::ImageId);
        }
        let (name, tag, digest) = grammar::split(text);
        Ok(Self {
            repository: name.parse()?,
            tag: tag.map(str::parse).transpose()?,
            digest: digest.map(str::parse).transpose()?,
            written_name: name.into(),
        })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written_name)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest
            .iter()
            .try_for_each(|digest| write!(f, "@{digest}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn repository(text: &str) -> String {
        text.parse::<Reference>().unwrap().repository().to_string()
    }

    #[test]
    fn every_spelling_of_a_repository_has_one_identity_that_parses_to_itself() {
        for (written, normal) in [
            ("nginx", "docker.io/library/nginx"),
            ("docker.io/nginx:1", "docker.io/library/nginx"),
            ("index.docker.io/library/nginx", "docker.io/library/nginx"),
            ("Registry-1.Docker.io:443/nginx", "docker.io/library/nginx"),
            ("other/nginx", "docker.io/other/nginx"),
            ("ghcr.io", "docker.io/library/ghcr.io"),
            ("localhost:5000", "docker.io/library/localhost"),
            ("GHCR.io:443/acme/web", "ghcr.io/acme/web"),
            ("ghcr.io:4430/acme/web", "ghcr.io:4430/acme/web"),
            ("localhost:443/a", "localhost/a"),
            (
                &format!("r.example/{}", "a".repeat(255)),
                &format!("r.example/{}", "a".repeat(255)),
            ),
            ("[::1]:5000/a:b", "[::1]:5000/a"),
            ("Intranet/app", "intranet:443/app"),
            ("intranet:443/app", "intranet:443/app"),
        ] {
            assert_eq!(repository(written), normal);
            assert_eq!(repository(normal), normal);
        }
    }

    #[test]
    fn malformed_references_say_which_part_is_wrong() {
        for (text, why) in [
            ("", Malformed::Empty),
            ("a/b:feature/x", Malformed::Name),
            ("a/b:x:0.1", Malformed::Name),
            ("a@b@c", Malformed::Digest),
            ("é", Malformed::Name),
            ("a'b\"c", Malformed::Name),
            ("nginx\n", Malformed::Name),
            ("r.example:0443/a", Malformed::Name),
            ("ghcr.io/Acme/web", Malformed::Capitals),
            ("a:-x", Malformed::Tag),
            ("a:", Malformed::Tag),
            ("a@sha256:abc", Malformed::Digest),
            (&"0".repeat(64), Malformed::ImageId),
            (
                &format!("r.example/{}", "a".repeat(256)),
                Malformed::TooLong,
            ),
            (&"a".repeat(250), Malformed::TooLong),
        ] {
            assert_eq!(text.parse::<Reference>(), Err(why), "{text}");
        }
    }

    #[test]
    fn pinning_keeps_the_spelling_and_writes_out_an_implied_latest() {
        let digest = Digest::of("");
        let pin = |text: &str| {
            text.parse::<Reference>()
                .unwrap()
                .pinned(digest.clone())
                .to_string()
        };
        assert_eq!(pin("redis"), format!("redis:latest@{digest}"));
        assert_eq!(pin("GHCR.io/a:v1"), format!("GHCR.io/a:v1@{digest}"));
        assert_eq!(
            pin(&format!("redis@{}", Digest::of("x"))),
            format!("redis@{digest}")
        );
    }
}
