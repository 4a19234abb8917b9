//! The manifests that a run has seen, so that each is fetched once.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use preclear_model::image::{Digest, Repository};
use preclear_model::words::shown;

use crate::Problem;
use crate::oci::{Descriptor, Manifest, Platform};
use crate::spelling;
use crate::store::{FetchError, Fetched, Name, Store};
use crate::sync::locked;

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

    /// Every digest that an index holds, at any depth. Only an index inside it costs a request.
    pub(crate) async fn descendants(
        &self,
        at: &Repository,
        digest: &Digest,
    ) -> Result<BTreeSet<Digest>, Problem> {
        let mut all = BTreeSet::new();
        let mut indexes = BTreeSet::new();
        let mut pending = vec![digest.clone()];
        while let Some(index) = pending.pop() {
            for child in &self.get(at, Name::Digest(&index)).await?.children {
                let Ok(digest) = child.digest.parse::<Digest>() else {
                    continue;
                };
                if child.is_index() && indexes.insert(digest.clone()) {
                    pending.push(digest.clone());
                }
                all.insert(digest);
            }
            if indexes.len() > MAX_CHILDREN {
                return Err(Problem::refused(format!(
                    "it holds over {MAX_CHILDREN} indexes"
                )));
            }
        }
        Ok(all)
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

    pub(crate) fn holds_an_index(&self) -> bool {
        self.children.iter().any(Descriptor::is_index)
    }

    /// Every child that some runtime could choose. One that states no platform fits them all.
    /// Only an image has none.
    pub(crate) fn runnable_children(&self) -> Result<Vec<Digest>, Problem> {
        match &self.kind {
            Kind::Image => return Ok(Vec::new()),
            Kind::Index(bytes) => {
                spelling::check_manifest(&serde_json::from_slice(bytes).unwrap_or_default())?;
            }
            Kind::Both => return Err(Problem::refused("it is both an index and an image")),
        }
        let runs = |child: &&Descriptor| child.platform.as_ref().is_none_or(Platform::runs);
        let digests = self.children.iter().filter(runs).map(Descriptor::sha256);
        let why = match digests.collect::<Option<Vec<_>>>() {
            None => "one of its children has no SHA-256 digest".into(),
            // "Every child passes" must not be true of an index for having none.
            Some(none) if none.is_empty() => "it has no child that can run".into(),
            Some(many) if many.len() > MAX_CHILDREN => {
                format!("it has over {MAX_CHILDREN} children")
            }
            Some(children) => return Ok(children),
        };
        Err(Problem::refused(why))
    }

    /// How it lists a child, if it does.
    pub(crate) fn listing(&self, child: &Digest) -> Option<&Descriptor> {
        self.children.iter().find(|it| it.digest == child.as_str())
    }

    /// What a message calls one of its children.
    pub(crate) fn name_of(&self, child: &Digest) -> String {
        match self
            .listing(child)
            .and_then(|listed| listed.platform.as_ref())
        {
            Some(platform) => format!("its {} child {child}", shown(platform)),
            None => format!("its child {child}"),
        }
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
