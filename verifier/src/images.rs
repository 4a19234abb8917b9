//! The manifests that a run has seen, so that each is fetched once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use preclear_model::image::{Digest, Repository};

use crate::Problem;
use crate::oci::{Descriptor, Manifest, Platform};
use crate::spelling;
use crate::store::{FetchError, Fetched, Name, Store};
use crate::sync::locked;
use crate::text::shown;

/// More than any real index has, and few enough that one image cannot hold up a run.
pub(crate) const MAX_CHILDREN: usize = 256;

/// An image or an index.
pub(crate) struct Image {
    pub(crate) digest: Digest,
    /// Empty unless it is an index.
    pub(crate) children: Vec<Descriptor>,
    kind: Kind,
}

enum Kind {
    Image,
    /// With its bytes, in which a runtime might read other children than we do.
    Index(Vec<u8>),
    /// A runtime might run its layers while we judge its children (CVE-2021-41190).
    Both,
}

pub(crate) struct Images {
    pub(crate) store: Store,
    seen: Mutex<HashMap<(Repository, Digest), Arc<Image>>>,
}

impl Images {
    pub(crate) fn new(store: Store) -> Self {
        Self {
            store,
            seen: Mutex::default(),
        }
    }

    pub(crate) async fn get(&self, at: &Repository, name: Name<'_>) -> Result<Arc<Image>, Problem> {
        if let Name::Digest(digest) = name
            && let Some(image) = locked(&self.seen).get(&(at.clone(), digest.clone()))
        {
            return Ok(Arc::clone(image));
        }
        let (fetched, manifest) = self.fetch(at, name).await?;
        let image = Arc::new(Image::new(fetched, &manifest));
        locked(&self.seen).insert((at.clone(), image.digest.clone()), Arc::clone(&image));
        Ok(image)
    }

    /// The whole manifest, which is not kept.
    pub(crate) async fn fetch(
        &self,
        at: &Repository,
        name: Name<'_>,
    ) -> Result<(Fetched, Manifest), Problem> {
        if matches!(name, Name::Digest(digest) if digest.sha256_hex().is_none()) {
            return Err(Problem::refused("only a SHA-256 digest can be approved"));
        }
        let fetched = self.store.image(at, name).await?;
        // Its bytes have the digest that they should, so asking again would change nothing.
        let manifest = fetched.parse().map_err(FetchError::Unsupported)?;
        Ok((fetched, manifest))
    }
}

impl Image {
    pub(crate) fn new(fetched: Fetched, manifest: &Manifest) -> Self {
        let kind = if manifest.manifests.is_empty() {
            Kind::Image
        } else if manifest.is_index() {
            Kind::Index(fetched.bytes)
        } else {
            Kind::Both
        };
        Self {
            digest: fetched.digest,
            children: manifest.manifests.clone(),
            kind,
        }
    }

    pub(crate) fn is_index(&self) -> bool {
        !self.children.is_empty()
    }

    /// Every child that some runtime could choose. One that states no platform fits them all.
    pub(crate) fn runnable_children(&self) -> Result<Vec<Digest>, Problem> {
        match &self.kind {
            Kind::Image => {}
            Kind::Index(bytes) => {
                spelling::check_manifest(&serde_json::from_slice(bytes).unwrap_or_default())?;
            }
            Kind::Both => return Err(Problem::refused("it is both an index and an image")),
        }
        let runs = |child: &&Descriptor| child.platform.as_ref().is_none_or(Platform::runs);
        let digests = self.children.iter().filter(runs).map(Descriptor::sha256);
        match digests.collect::<Option<Vec<_>>>() {
            None => Err(Problem::refused(
                "one of its children has no SHA-256 digest",
            )),
            // "Every child passes" must not be true of an index for having none.
            Some(none) if none.is_empty() => Err(Problem::refused("it has no child that can run")),
            Some(many) if many.len() > MAX_CHILDREN => Err(Problem::refused(format!(
                "it has over {MAX_CHILDREN} children"
            ))),
            Some(children) => Ok(children),
        }
    }

    /// What a message calls one of its children.
    pub(crate) fn name_of(&self, child: &Digest) -> String {
        let listed = self
            .children
            .iter()
            .find(|listed| listed.digest == child.as_str());
        match listed.and_then(|listed| listed.platform.as_ref()) {
            Some(platform) => format!("its {} child {child}", shown(platform)),
            None => format!("its child {child}"),
        }
    }

    /// The children that fit a platform. A runtime would choose the first.
    pub(crate) fn children_for(&self, wanted: &Platform) -> Vec<(&Platform, Digest)> {
        self.platforms()
            .filter(|(offered, _)| offered.fits(wanted))
            .collect()
    }

    pub(crate) fn platforms(&self) -> impl Iterator<Item = (&Platform, Digest)> {
        let all = self.children.iter();
        let stated = all.filter_map(|child| Some((child.platform.as_ref()?, child.sha256()?)));
        stated.filter(|(platform, _)| platform.runs())
    }

    /// BuildKit lists its provenance and SBOM in the index, and signs neither.
    pub(crate) fn has_buildkit_attestations(&self) -> bool {
        let kind = |child: &Descriptor| {
            child.annotation("vnd.docker.reference.type") == Some("attestation-manifest")
        };
        self.children.iter().any(kind)
    }
}
