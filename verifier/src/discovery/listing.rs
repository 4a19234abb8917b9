//! Listing the blobs in one place that may be evidence, and noting what else is there.

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};
use preclear_model::image::{Digest, Tag};
use preclear_model::words::shown;

use super::{AT_ONCE, Attachment, EvidenceLocation, EvidenceSet, Obscure, Search, label, unwanted};
use crate::evidence::{BUNDLE_PREFIX, Format, SIGNATURE_PREDICATE, notation};
use crate::oci::{Descriptor, Manifest};
use crate::store::{FetchError, Name};

const PREDICATE_LABEL: &str = "dev.sigstore.bundle.predicateType";
const LEGACY_PREDICATE_LABEL: &str = "predicateType";

/// A blob that may be evidence.
pub(super) struct Layer {
    pub(super) format: Format,
    pub(super) descriptor: Descriptor,
    /// The predicate type that it is labelled with. Nobody signs a label.
    pub(super) labelled_type: Option<String>,
}

/// What a referrer's artifact type says of it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Artifact {
    Bundle,
    /// What cosign 2 attaches with `--registry-referrers-mode oci-1-1`.
    LegacySignature,
    Attestation,
    Notation,
    /// Under the fallback tag, cosign lists a bundle by the type of its empty config.
    Unstated,
    Other,
}

impl Artifact {
    fn of(artifact_type: &str) -> Self {
        match artifact_type {
            ""
            | "application/vnd.oci.empty.v1+json"
            | "application/vnd.oci.image.config.v1+json" => Self::Unstated,
            "application/vnd.dev.cosign.artifact.sig.v1+json" => Self::LegacySignature,
            "application/vnd.dev.cosign.artifact.att.v1+json"
            | "application/vnd.dsse.envelope.v1+json" => Self::Attestation,
            notation::ARTIFACT_TYPE => Self::Notation,
            _ if artifact_type.starts_with(BUNDLE_PREFIX) => Self::Bundle,
            _ if artifact_type.starts_with("application/vnd.in-toto") => Self::Attestation,
            _ => Self::Other,
        }
    }
}

impl<T> EvidenceSet<T> {
    pub(super) async fn list(
        &mut self,
        place: EvidenceLocation,
        search: &Search<'_, T>,
    ) -> Result<Vec<Layer>, FetchError> {
        let (store, at, digest) = (search.store, &self.repository, &self.digest);
        let referrers = match place {
            EvidenceLocation::Referrers => store.referrers(at, digest).await?,
            EvidenceLocation::FallbackTag => self.tagged("", search).await?.manifests,
            EvidenceLocation::Files => {
                let layers = store.given_bundles(at, digest);
                return Ok(self.classify(layers, Some(Format::Bundle), None));
            }
            EvidenceLocation::SignatureTag => {
                let layers = self.tagged(".sig", search).await?.layers;
                return Ok(self.classify(layers, None, None));
            }
            // Whatever its media type, a layer here is meant as an attestation.
            EvidenceLocation::AttestationTag => {
                let layers = self.tagged(".att", search).await?.layers;
                return Ok(self.classify(layers, Some(Format::LegacyAttestation), None));
            }
        };
        Ok(self.open(place, &referrers, search).await)
    }

    async fn tagged(&self, suffix: &str, search: &Search<'_, T>) -> Result<Manifest, FetchError> {
        let tag = format!("{}{suffix}", self.digest.as_str().replace(':', "-"));
        let tag: Tag = tag.parse().map_err(|_| FetchError::Absent(String::new()))?;
        let fetched = search
            .store
            .manifest(&self.repository, Name::Tag(&tag))
            .await?;
        let unreadable = |why| FetchError::Unavailable(format!("{}:{tag}: {why}", self.repository));
        fetched.parse().map_err(unreadable)
    }

    /// The layers of those referrers that may hold what is searched for.
    async fn open(
        &mut self,
        place: EvidenceLocation,
        referrers: &[Descriptor],
        search: &Search<'_, T>,
    ) -> Vec<Layer> {
        let mut unopened = Vec::new();
        for referrer in referrers {
            let name = label("referrer", &referrer.digest);
            let artifact_type = referrer.artifact_type.as_deref().unwrap_or_default();
            if !self.is_wanted(&name, artifact_type, &referrer.annotations, search) {
                if let Some(digest) = referrer.sha256() {
                    self.note_attachment(place, digest, artifact_type);
                }
                continue;
            }
            match referrer.sha256() {
                Some(digest) if self.opened.insert(digest.clone()) => unopened.push(digest),
                Some(_) => {}
                None => self.add_obscure(Obscure::new(name, "its digest is not SHA-256"), search),
            }
        }
        self.cap(place, &mut unopened);
        let repository = self.repository.clone();
        let fetch = async |digest: &Digest| {
            let fetched = search.store.manifest(&repository, Name::Digest(digest));
            (digest.clone(), fetched.await.map(|it| it.parse()))
        };
        let mut manifests = stream::iter(&unopened).map(fetch).buffered(AT_ONCE);
        let mut layers = Vec::new();
        while let Some((digest, fetched)) = manifests.next().await {
            let name = label("referrer", &digest);
            match fetched {
                Ok(Ok(manifest)) => {
                    self.note_attachment(place, digest, manifest.kind());
                    layers.extend(self.layers_of(&name, manifest, search));
                }
                Ok(Err(why)) => self.add_obscure(Obscure::new(name, why), search),
                // Deleting a referrer leaves it listed under the fallback tag. The API lists only
                // what exists, so there a 404 is a replica that lags.
                Err(FetchError::Absent(_)) if place == EvidenceLocation::FallbackTag => {
                    self.discarded.push(format!("{name}: it has been deleted"));
                }
                Err(error) => self.gaps.push((place, error.to_string())),
            }
        }
        layers
    }

    fn note_attachment(&mut self, place: EvidenceLocation, digest: Digest, artifact_type: &str) {
        if Artifact::of(artifact_type) == Artifact::Other
            && self.attachments.iter().all(|known| known.digest != digest)
        {
            self.attachments.push(Attachment {
                digest,
                artifact_type: artifact_type.to_lowercase(),
                place,
            });
        }
    }

    fn layers_of(&mut self, name: &str, manifest: Manifest, search: &Search<'_, T>) -> Vec<Layer> {
        let artifact_type = manifest.kind();
        let artifact = Artifact::of(artifact_type);
        // Some tools put evidence in a manifest of any type. It has been paid for, so it is read.
        let holds_evidence = artifact == Artifact::Other
            && manifest
                .layers
                .iter()
                .any(|layer| Format::of(&layer.media_type).is_some());
        let artifact_type = if holds_evidence { "" } else { artifact_type };
        if !self.is_wanted(name, artifact_type, &manifest.annotations, search) {
            return Vec::new();
        }
        let usual = (artifact == Artifact::Bundle).then_some(Format::Bundle);
        let layers = self.classify(
            manifest.layers,
            usual,
            manifest.annotations.get(PREDICATE_LABEL),
        );
        if artifact == Artifact::Notation && layers.is_empty() {
            self.discarded.push(format!(
                "{name}: it is invalid, with no JWS or COSE envelope"
            ));
        }
        let is_wanted = |layer: &Layer| match layer.format {
            Format::Bundle | Format::LegacySignature => true,
            Format::LegacyAttestation => !search.predicate_types.is_empty(),
            Format::NotationJws | Format::NotationCose => search.wants_notation,
        };
        layers.into_iter().filter(is_wanted).collect()
    }

    /// Whether a referrer is worth a request. If not, the reason is noted.
    fn is_wanted(
        &mut self,
        name: &str,
        artifact_type: &str,
        labels: &BTreeMap<String, String>,
        search: &Search<'_, T>,
    ) -> bool {
        let only_signatures = search.predicate_types.is_empty();
        let labelled_type = labels
            .get(PREDICATE_LABEL)
            .filter(|kind| *kind != SIGNATURE_PREDICATE);
        let (list, note) = match (Artifact::of(artifact_type), labelled_type) {
            (Artifact::Other, _) => (
                &mut self.foreign,
                format!("{name} is not evidence: it is {}", shown(artifact_type)),
            ),
            (Artifact::Attestation, _) if only_signatures => (
                &mut self.foreign,
                format!("{name} is an attestation, and not a signature"),
            ),
            (Artifact::Notation, _) if !search.wants_notation => {
                let why = "it is a Notation signature, and no `notation` signer is asked for";
                (&mut self.discarded, format!("{name}: {why}"))
            }
            // The label spares a search for signatures from downloading SBOMs. It is not signed, so
            // it is never allowed to hide an attestation.
            (_, Some(kind)) if only_signatures => {
                (&mut self.discarded, format!("a bundle: {}", unwanted(kind)))
            }
            _ => return true,
        };
        list.push(note);
        false
    }

    /// `usual` is the format of a layer whose media type is not known.
    fn classify(
        &mut self,
        layers: Vec<Descriptor>,
        usual: Option<Format>,
        labelled_type: Option<&String>,
    ) -> Vec<Layer> {
        let mut known = Vec::new();
        for descriptor in layers {
            let Some(format) = Format::of(&descriptor.media_type).or(usual) else {
                let name = label("layer", &descriptor.digest);
                let media_type = shown(&descriptor.media_type);
                self.foreign
                    .push(format!("{name} is not signed evidence: it is {media_type}"));
                continue;
            };
            let labelled_type =
                labelled_type.or(descriptor.annotations.get(LEGACY_PREDICATE_LABEL));
            known.push(Layer {
                format,
                labelled_type: labelled_type.cloned(),
                descriptor,
            });
        }
        known
    }
}
