//! Downloading listed blobs within a bound on memory, and sorting what they turn out to be.

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};
use preclear_model::image::Digest;
use preclear_model::policy::predicate;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::listing::Layer;
use super::{
    AT_ONCE, Attestation, Attested, Evidence, EvidenceLocation, EvidenceSet, Obscure, Payload,
    Search, label, unwanted,
};
use crate::evidence::{Claim, Envelope, SIGNATURE_PREDICATE};
use crate::oci::MAX_BLOB;

pub(super) const MAX_TOTAL: u64 = 1 << 30;

/// The bytes of evidence that a whole run may hold at once. A larger blob is held alone.
pub(crate) struct MemoryBudget(Semaphore);

impl MemoryBudget {
    const BYTES: u32 = 8 << 20;

    pub(crate) fn new() -> Self {
        Self(Semaphore::new(Self::BYTES as usize))
    }

    pub(super) async fn reserve(&self, bytes: u64) -> Option<SemaphorePermit<'_>> {
        self.0
            .acquire_many(bytes.min(Self::BYTES.into()) as u32)
            .await
            .ok()
    }
}

impl<T> EvidenceSet<T> {
    pub(super) async fn read(
        &mut self,
        place: EvidenceLocation,
        mut layers: Vec<Layer>,
        search: &Search<'_, T>,
    ) {
        self.cap(place, &mut layers);
        // Every signer of an image signs the same payload, which is then fetched once. Smallest
        // first, so that a huge foreign blob cannot use up the allowance of a good one.
        let mut blobs: BTreeMap<(u64, Digest), Vec<Layer>> = BTreeMap::new();
        for layer in layers {
            let size = layer.descriptor.size.try_into().unwrap_or(0);
            match layer.descriptor.sha256() {
                Some(digest) => blobs.entry((size, digest)).or_default().push(layer),
                None => {
                    self.add_unreadable(&layer, "its digest is not SHA-256".into(), None, search)
                }
            }
        }
        blobs.retain(|(size, _), users| {
            let total = self
                .bytes
                .saturating_add(size.saturating_mul(users.len() as u64));
            if total > MAX_TOTAL {
                self.gaps.push((
                    place,
                    format!("its evidence is over {} MiB", MAX_TOTAL >> 20),
                ));
            } else if *size <= MAX_BLOB {
                self.bytes = total;
            }
            total <= MAX_TOTAL
        });
        let repository = self.repository.clone();
        let fetch = async |((size, digest), users): ((u64, Digest), Vec<Layer>)| {
            // Reservations are granted in order, so a later blob never waits on an earlier one's.
            let reservation = search.memory.reserve(size).await;
            let bytes = search.store.blob(&repository, &digest, size).await;
            (reservation, bytes, users)
        };
        let mut fetched = stream::iter(blobs).map(fetch).buffered(AT_ONCE);
        while let Some((_reservation, bytes, users)) = fetched.next().await {
            match bytes {
                Ok(bytes) => users
                    .iter()
                    .for_each(|layer| self.add(place, layer, &bytes, search)),
                // A registry keeps the blobs of a manifest that it has, so a 404 is a fault too.
                Err(error) => self.gaps.push((place, error.to_string())),
            }
        }
    }

    fn add(
        &mut self,
        place: EvidenceLocation,
        layer: &Layer,
        bytes: &[u8],
        search: &Search<'_, T>,
    ) {
        let envelope = match layer.format.read(bytes, &layer.descriptor.annotations) {
            Ok(envelope) => envelope,
            Err(why) => return self.add_unreadable(layer, why, None, search),
        };
        let claim = match envelope.claim() {
            Ok(claim) => claim,
            Err(why) => return self.add_unreadable(layer, why, Some(envelope), search),
        };
        let label = label(layer.format.name(), &layer.descriptor.digest);
        let predicate_type = claim.predicate_type.as_str();
        // A genuine signature can be copied beside any image. Only what it says counts.
        if claim.about(&self.digest).is_none() {
            self.discarded.push(format!(
                "{label}: it is for another image, {}",
                claim.subject()
            ));
            return;
        }
        let is_signature = predicate_type == SIGNATURE_PREDICATE;
        let is_asked_for = predicate::is_any(predicate_type, &search.predicate_types);
        if !is_signature && !is_asked_for {
            self.discarded
                .push(format!("{label}: {}", unwanted(predicate_type)));
            return;
        }
        self.sighted.insert((predicate_type.into(), place));
        if is_asked_for {
            let attested = Attested {
                label: &label,
                predicate_type,
                payload: Payload::Statement(envelope.payload()),
                envelopes: vec![&envelope],
                signed: &self.digest,
            };
            self.assessments.extend((search.assess)(
                &self.digest,
                &Attestation::Readable(&attested),
            ));
        }
        if is_signature {
            self.signatures.push(Evidence {
                label,
                envelope,
                claim,
            });
        }
    }

    fn add_unreadable(
        &mut self,
        layer: &Layer,
        why: String,
        envelope: Option<Envelope>,
        search: &Search<'_, T>,
    ) {
        let label = label(layer.format.name(), &layer.descriptor.digest);
        // A bundle that signs a file has no payload, and so no statement.
        let is_empty = envelope
            .as_ref()
            .is_some_and(|envelope| envelope.payload().is_empty());
        if is_empty || !layer.format.may_hold_attestation() {
            return self.discarded.push(format!("{label}: {why}"));
        }
        let stated_type = match &envelope {
            Some(envelope) => Claim::stated_type(envelope.payload()),
            // cosign 2 may label by a short name, such as `vuln`.
            None => layer
                .labelled_type
                .as_deref()
                .and_then(|name| predicate::uri(name).ok()),
        };
        let obscure = Obscure {
            label,
            why,
            stated_type,
            envelope,
        };
        self.add_obscure(obscure, search);
    }
}
