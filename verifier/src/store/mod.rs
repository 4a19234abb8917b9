//! Where images and their evidence are read from: registries, or OCI layouts.

mod access;
mod bundles;

use std::fmt;

pub use access::Access;
pub(crate) use access::{file_error, read_text};
use bundles::Bundles;
use preclear_model::Finding;
use preclear_model::image::{Digest, Repository, Tag};

use crate::layout::{Layouts, Saver};
use crate::oci::{Descriptor, MAX_BLOB, Manifest};
use crate::registry::Registries;

/// The digest is what is checked, so a small blob may be longer than its descriptor says.
const SMALL_BLOB: u64 = 256 << 10;

/// Why some content was not read. These must never be confused: only the first says that
/// there is nothing.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum FetchError {
    #[error("{0}")]
    Absent(String),
    /// Another try, or a setting, may get it.
    #[error("{0}")]
    Unavailable(String),
    /// It is there, in a form that can never be verified.
    #[error("{0}")]
    Unsupported(String),
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Name<'a> {
    Tag(&'a Tag),
    Digest(&'a Digest),
}

impl Name<'_> {
    pub(crate) fn as_str(&self) -> &str {
        match self {
            Self::Tag(tag) => tag.as_str(),
            Self::Digest(digest) => digest.as_str(),
        }
    }

    /// Whether it is one of the tags under which evidence for a digest is kept.
    pub(crate) fn is_evidence_tag(&self) -> bool {
        self.as_str().starts_with("sha256-")
    }
}

/// Prints as the end of a reference.
impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tag(tag) => write!(f, ":{tag}"),
            Self::Digest(digest) => write!(f, "@{digest}"),
        }
    }
}

/// A manifest, with the digest that its bytes hash to.
#[derive(Debug)]
pub(crate) struct Fetched {
    pub(crate) digest: Digest,
    pub(crate) bytes: Vec<u8>,
}

impl Fetched {
    pub(crate) fn new(bytes: Vec<u8>) -> Self {
        let digest = Digest::of(&bytes);
        Self { digest, bytes }
    }

    pub(crate) fn parse(&self) -> Result<Manifest, String> {
        Manifest::parse(&self.bytes)
    }
}

enum Origin {
    Registries(Box<Registries>),
    Layouts(Box<Layouts>),
}

pub(crate) struct Store {
    origin: Origin,
    bundles: Bundles,
    saver: Option<Saver>,
}

impl Store {
    /// `repositories` are all those whose tags will be looked up.
    pub(crate) fn open(access: &Access, repositories: &[&Repository]) -> Result<Self, Finding> {
        let origin = if access.layouts.is_empty() {
            Origin::Registries(Box::new(Registries::new(access)?))
        } else {
            Origin::Layouts(Box::new(Layouts::open(&access.layouts, repositories)?))
        };
        let bundles = Bundles::open(&access.bundles)?;
        let folder = access.save_evidence.as_deref();
        let saver = folder.map(Saver::open).transpose()?;
        Ok(Self {
            origin,
            bundles,
            saver,
        })
    }

    /// Where a tag is said to point. It is cheap and unchecked, so it only ever confirms an
    /// approval that exists.
    pub(crate) async fn peek(
        &self,
        at: &Repository,
        tag: &Tag,
    ) -> Result<Option<Digest>, FetchError> {
        match &self.origin {
            Origin::Registries(registries) => registries.head(at, tag).await,
            Origin::Layouts(layouts) => {
                Ok(layouts.find(at, Name::Tag(tag)).ok().map(|it| it.digest))
            }
        }
    }

    pub(crate) async fn tags(&self, at: &Repository) -> Result<Vec<Tag>, FetchError> {
        match &self.origin {
            Origin::Registries(registries) => registries.tags(at).await,
            Origin::Layouts(_) => Err(FetchError::Unavailable(
                "a layout does not have a repository's whole list of tags".into(),
            )),
        }
    }

    /// The manifest of an image. What a layout lacks may still exist, as may what a registry
    /// hides from those who have not logged in.
    pub(crate) async fn image(
        &self,
        at: &Repository,
        name: Name<'_>,
    ) -> Result<Fetched, FetchError> {
        match (self.manifest(at, name).await, &self.origin) {
            (Err(FetchError::Absent(why)), Origin::Layouts(_)) => Err(FetchError::Unavailable(why)),
            (Err(FetchError::Absent(why)), _) if self.lacks_credentials(at) => Err(
                FetchError::Unavailable(format!("{why}, asked without credentials")),
            ),
            (found, _) => found,
        }
    }

    /// The registry that answers for a repository.
    pub(crate) fn host_of(&self, at: &Repository) -> String {
        match &self.origin {
            Origin::Registries(registries) => registries.host_of(at),
            Origin::Layouts(_) => at.host().into(),
        }
    }

    /// Whether a repository was asked anonymously only because its login could not be had.
    pub(crate) fn lacks_credentials(&self, at: &Repository) -> bool {
        matches!(&self.origin, Origin::Registries(all) if all.lacks_credentials(at))
    }

    pub(crate) async fn manifest(
        &self,
        at: &Repository,
        name: Name<'_>,
    ) -> Result<Fetched, FetchError> {
        let fetched = match &self.origin {
            Origin::Registries(registries) => registries.manifest(at, name).await?,
            Origin::Layouts(layouts) => layouts.find(at, name)?,
        };
        if let Some(saver) = &self.saver {
            saver.manifest(at, name, &fetched);
        }
        Ok(fetched)
    }

    /// The bundles in the run's own files that are about a digest. [`Self::blob`] has their bytes.
    pub(crate) fn given_bundles(&self, at: &Repository, subject: &Digest) -> Vec<Descriptor> {
        let layers = self.bundles.about(subject);
        if let Some(saver) = &self.saver {
            layers
                .iter()
                .for_each(|layer| saver.attach(at, subject, layer));
        }
        layers
    }

    /// What the referrers API lists. A registry without that API lists nothing.
    pub(crate) async fn referrers(
        &self,
        at: &Repository,
        subject: &Digest,
    ) -> Result<Vec<Descriptor>, FetchError> {
        match &self.origin {
            Origin::Registries(registries) => registries.referrers(at, subject).await,
            Origin::Layouts(layouts) => layouts.referrers(at, subject),
        }
    }

    pub(crate) async fn blob(
        &self,
        at: &Repository,
        digest: &Digest,
        size: u64,
    ) -> Result<Vec<u8>, FetchError> {
        if size > MAX_BLOB {
            let limit = MAX_BLOB >> 20;
            return Err(FetchError::Unavailable(format!(
                "{digest} is over the limit of {limit} MiB"
            )));
        }
        let bytes = match (self.bundles.get(digest), &self.origin) {
            (Some(given), _) => given.into(),
            (None, Origin::Registries(registries)) => {
                registries.blob(at, digest, size.max(SMALL_BLOB)).await?
            }
            (None, Origin::Layouts(layouts)) => layouts.blob(digest)?,
        };
        if let Some(saver) = &self.saver {
            saver.blob(digest, &bytes);
        }
        Ok(bytes)
    }

    /// Completes any saved layout, and returns the warnings of the run. What an `incomplete` run
    /// could not read would look absent in a layout, so such a run adds nothing to one.
    pub(crate) fn close(self, incomplete: bool) -> Result<Vec<String>, Finding> {
        let mut warnings = match self.origin {
            Origin::Registries(registries) => registries.warnings(),
            Origin::Layouts(_) => Vec::new(),
        };
        match self.saver {
            Some(_) if incomplete => {
                warnings.push("no evidence was saved, because some could not be read".into());
            }
            Some(saver) => saver.finish()?,
            None => {}
        }
        Ok(warnings)
    }
}
