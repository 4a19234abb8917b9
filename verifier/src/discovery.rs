//! Finding the evidence for one digest, wherever cosign may have put it.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::StreamExt;
use futures_util::stream;
use preclear_model::image::{Digest, Repository, Tag};
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};

use crate::evidence::{
    BUNDLE_PREFIX, Claim, LEGACY_ATTESTATION, LEGACY_SIGNATURE, SIGNATURE_PREDICATE, Signed,
    Unreadable,
};
use crate::oci::{Descriptor, MAX_BLOB, Manifest};
use crate::store::{FetchError, Name, Store};
use crate::text::shown;

const PREDICATE_LABEL: &str = "dev.sigstore.bundle.predicateType";
/// What cosign 2 attaches with `--registry-referrers-mode oci-1-1`.
const LEGACY_REFERRER: &str = "application/vnd.dev.cosign.artifact.sig.v1+json";
const AT_ONCE: usize = 4;
const MAX_PIECES: usize = 2000;
const MAX_TOTAL: u64 = 1 << 30;
/// Few images at a time may hold a blob above this size, which bounds the memory of a run.
const LARGE: u64 = 4 << 20;

/// A place to look.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place {
    Referrers,
    /// Where referrers are listed in a registry that lacks the API, or once lacked it.
    FallbackTag,
    SignatureTag,
    AttestationTag,
}

/// Evidence that says it is about the digest. Nobody has vouched for it yet.
pub(crate) struct Piece {
    pub(crate) label: String,
    pub(crate) signed: Signed,
    pub(crate) claim: Claim,
}

/// What one image's searches share.
pub(crate) struct Search<'a> {
    pub(crate) store: &'a Store,
    /// The predicate types to keep, beside signatures.
    pub(crate) wanted: BTreeSet<&'a str>,
    pub(crate) large_blobs: &'a Semaphore,
    pub(crate) permit: OnceCell<Option<SemaphorePermit<'a>>>,
}

/// Everything found so far for one digest in one repository.
pub(crate) struct EvidenceSet {
    repository: Repository,
    digest: Digest,
    searched: BTreeSet<Place>,
    opened: BTreeSet<Digest>,
    bytes: u64,
    pub(crate) pieces: Vec<Piece>,
    /// What was found and cannot count for any signer, with the reason.
    pub(crate) discarded: Vec<String>,
    /// Whether something was discarded only because its format is not supported.
    pub(crate) doubtful: bool,
    /// What could not be read. Evidence may be hidden there.
    pub(crate) gaps: Vec<(Place, String)>,
}

impl EvidenceSet {
    pub(crate) fn new(repository: Repository, digest: Digest) -> Self {
        Self {
            repository,
            digest,
            searched: BTreeSet::new(),
            opened: BTreeSet::new(),
            bytes: 0,
            pieces: Vec::new(),
            discarded: Vec::new(),
            doubtful: false,
            gaps: Vec::new(),
        }
    }

    pub(crate) fn digest(&self) -> &Digest {
        &self.digest
    }

    pub(crate) async fn search(&mut self, place: Place, search: &Search<'_>) {
        if self.searched.insert(place) {
            match self.layers(place, search).await {
                Ok(layers) => self.read(place, layers, search).await,
                Err(FetchError::Absent(_)) => {}
                Err(FetchError::Unavailable(why)) => self.gaps.push((place, why)),
            }
        }
    }

    async fn layers(
        &mut self,
        place: Place,
        search: &Search<'_>,
    ) -> Result<Vec<Descriptor>, FetchError> {
        let referrers = match place {
            Place::Referrers => search.store.referrers(&self.repository, &self.digest).await?,
            Place::FallbackTag => self.tagged("", search).await?.manifests,
            Place::SignatureTag => return Ok(self.tagged(".sig", search).await?.layers),
            Place::AttestationTag => return Ok(self.tagged(".att", search).await?.layers),
        };
        let mut unopened = Vec::new();
        for referrer in referrers.iter().filter(|it| may_be_evidence(it)) {
            if !self.labelled_as_unwanted(&referrer.annotations, search) {
                unopened.extend(referrer.sha256().filter(|it| self.opened.insert(it.clone())));
            }
        }
        self.cap(place, &mut unopened);
        let (store, repository) = (search.store, self.repository.clone());
        let open = async |digest| (digest, store.manifest(&repository, Name::Digest(digest)).await);
        let mut manifests = stream::iter(&unopened).map(open).buffered(AT_ONCE);
        let mut layers = Vec::new();
        while let Some((digest, fetched)) = manifests.next().await {
            match fetched.map(|fetched| fetched.parse()) {
                Ok(Ok(manifest)) if self.labelled_as_unwanted(&manifest.annotations, search) => {}
                Ok(Ok(manifest)) => layers.extend(manifest.layers),
                Ok(Err(why)) => {
                    self.discarded.push(format!("{}: {why}", label("referrer", digest)))
                }
                // Deleting a referrer leaves it listed under the fallback tag.
                Err(FetchError::Absent(_)) => self
                    .discarded
                    .push(format!("{}: it has been deleted", label("referrer", digest))),
                Err(FetchError::Unavailable(why)) => self.gaps.push((place, why)),
            }
        }
        Ok(layers)
    }

    async fn tagged(&mut self, suffix: &str, search: &Search<'_>) -> Result<Manifest, FetchError> {
        let tag = format!("{}{suffix}", self.digest.as_str().replace(':', "-"));
        let tag: Tag = tag.parse().map_err(|_| FetchError::Absent(String::new()))?;
        let fetched = search.store.manifest(&self.repository, Name::Tag(&tag)).await?;
        fetched
            .parse()
            .map_err(|why| FetchError::Unavailable(format!("{}:{tag}: {why}", self.repository)))
    }

    /// The label spares a search for signatures from downloading SBOMs. It is not signed, so it is
    /// never allowed to hide an attestation.
    fn labelled_as_unwanted(
        &mut self,
        labels: &BTreeMap<String, String>,
        search: &Search<'_>,
    ) -> bool {
        let other = labels.get(PREDICATE_LABEL).filter(|kind| *kind != SIGNATURE_PREDICATE);
        let other = other.filter(|_| search.wanted.is_empty());
        self.discarded.extend(other.map(|kind| format!("a bundle: {}", unwanted(kind))));
        other.is_some()
    }

    async fn read(&mut self, place: Place, mut layers: Vec<Descriptor>, search: &Search<'_>) {
        layers.retain(|layer| match place {
            Place::Referrers | Place::FallbackTag => {
                layer.media_type.starts_with(BUNDLE_PREFIX) || layer.media_type == LEGACY_SIGNATURE
            }
            Place::SignatureTag => layer.media_type == LEGACY_SIGNATURE,
            Place::AttestationTag => layer.media_type == LEGACY_ATTESTATION,
        });
        self.cap(place, &mut layers);
        // Every signer of an image signs the same payload, which is then fetched once. Smallest
        // first, so that a huge foreign blob cannot use up the allowance of a good one.
        let mut blobs: BTreeMap<(u64, Digest), Vec<Descriptor>> = BTreeMap::new();
        for layer in layers {
            let Some(digest) = layer.sha256() else { continue };
            blobs.entry((layer.size.try_into().unwrap_or(0), digest)).or_default().push(layer);
        }
        blobs.retain(|(size, _), users| {
            let total = self.bytes.saturating_add(size.saturating_mul(users.len() as u64));
            if total > MAX_TOTAL {
                self.gaps.push((place, format!("its evidence is over {} MiB", MAX_TOTAL >> 20)));
            } else if *size <= MAX_BLOB {
                self.bytes = total;
            }
            total <= MAX_TOTAL
        });
        if blobs.keys().any(|(size, _)| *size > LARGE) {
            search.permit.get_or_init(async || search.large_blobs.acquire().await.ok()).await;
        }
        let (store, repository) = (search.store, self.repository.clone());
        let fetch = async |((size, digest), users): ((u64, Digest), Vec<Descriptor>)| {
            (store.blob(&repository, &digest, size).await, digest, users)
        };
        let mut fetched = stream::iter(blobs).map(fetch).buffered(AT_ONCE);
        while let Some((bytes, digest, users)) = fetched.next().await {
            match bytes {
                Ok(bytes) => users.iter().for_each(|it| self.add(&digest, it, &bytes, search)),
                // A registry keeps the blobs of a manifest that it has, so a 404 is a fault too.
                Err(error) => self.gaps.push((place, error.to_string())),
            }
        }
    }

    fn add(&mut self, blob: &Digest, layer: &Descriptor, bytes: &[u8], search: &Search<'_>) {
        let (kind, signed) = match layer.media_type.as_str() {
            LEGACY_SIGNATURE => (
                "legacy signature",
                Signed::from_legacy_signature(bytes.into(), &layer.annotations),
            ),
            LEGACY_ATTESTATION => (
                "legacy attestation",
                Signed::from_legacy_attestation(bytes.into(), &layer.annotations),
            ),
            _ => ("bundle", Signed::from_bundle(bytes)),
        };
        let label = label(kind, blob);
        let read = signed.and_then(|signed| Ok((Claim::of(&signed)?, signed)));
        self.doubtful |= read.as_ref().is_err_and(Unreadable::is_unsupported);
        let why = match read {
            Err(why) => why.to_string(),
            Ok((claim, _)) if claim.about(&self.digest).is_none() => {
                format!("it is for another image, {}", claim.subject())
            }
            Ok((claim, _)) if !search.keeps(&claim) => unwanted(&claim.predicate_type),
            Ok((claim, signed)) => return self.pieces.push(Piece { label, signed, claim }),
        };
        self.discarded.push(format!("{label}: {why}"));
    }

    fn cap<T>(&mut self, place: Place, items: &mut Vec<T>) {
        if items.len() > MAX_PIECES {
            items.truncate(MAX_PIECES);
            self.gaps.push((place, format!("it has over {MAX_PIECES} pieces of evidence")));
        }
    }
}

impl Search<'_> {
    fn keeps(&self, claim: &Claim) -> bool {
        let kind = claim.predicate_type.as_str();
        kind == SIGNATURE_PREDICATE || self.wanted.contains(kind)
    }
}

/// Under the fallback tag, cosign lists a bundle by the type of its empty config.
fn may_be_evidence(referrer: &Descriptor) -> bool {
    let kind = referrer.artifact_type.as_deref().unwrap_or_default();
    let vague =
        ["", "application/vnd.oci.empty.v1+json", "application/vnd.oci.image.config.v1+json"];
    kind.starts_with(BUNDLE_PREFIX) || kind == LEGACY_REFERRER || vague.contains(&kind)
}

fn label(kind: &str, digest: &Digest) -> String {
    format!("{kind} {digest:.19}")
}

fn unwanted(predicate_type: &str) -> String {
    format!("it is an attestation of type {}, which is not asked for", shown(predicate_type))
}
