//! Which images and kinds of evidence each registry has shown in this run.
//!
//! A proxy cache that hides referrers answers just as a registry with no evidence does, and a broken
//! mirror as one with no images. One image cannot tell them apart, but it is not chance when every
//! image loses the same thing at once.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;

use preclear_model::image::Digest;

use crate::discovery::EvidenceLocation;
use crate::sync::locked;

/// One kind of evidence that an approval rests on.
pub struct Held<'a> {
    /// `image`, `vulnerabilities` or a predicate type.
    pub checked: &'a str,
    /// Whether it is known to have been under a `.sig` or `.att` tag.
    pub is_legacy: bool,
}

/// By the host that was asked.
#[derive(Default)]
pub(crate) struct Sightings(Mutex<HashMap<String, Registry>>);

#[derive(Default)]
struct Registry {
    has_images: bool,
    /// By [`Held::checked`], for each kind that was looked for.
    evidence: HashMap<String, Kind>,
}

/// Where one kind of evidence was seen, from anyone.
#[derive(Default)]
struct Kind {
    among_referrers: bool,
    under_legacy_tags: bool,
    /// Whether each image that was searched had any.
    images: HashMap<Digest, bool>,
}

impl Sightings {
    pub(crate) fn note_image(&self, host: String, is_there: bool) {
        locked(&self.0).entry(host).or_default().has_images |= is_there;
    }

    pub(crate) fn note_evidence(
        &self,
        host: String,
        image: &Digest,
        checked: &str,
        places: &BTreeSet<EvidenceLocation>,
    ) {
        let mut all = locked(&self.0);
        let kind = all
            .entry(host)
            .or_default()
            .evidence
            .entry(checked.into())
            .or_default();
        *kind.images.entry(image.clone()).or_default() |= !places.is_empty();
        for place in places {
            match place {
                EvidenceLocation::Files => {}
                EvidenceLocation::Referrers | EvidenceLocation::FallbackTag => {
                    kind.among_referrers = true
                }
                EvidenceLocation::SignatureTag | EvidenceLocation::AttestationTag => {
                    kind.under_legacy_tags = true
                }
            }
        }
    }

    /// Whether images were asked of a registry, and it had none of them.
    pub(crate) fn is_empty(&self, host: &str) -> bool {
        locked(&self.0)
            .get(host)
            .is_some_and(|registry| !registry.has_images)
    }

    /// Whether an image shows nothing of a kind, and no other image shows that it would be served.
    pub(crate) fn is_gone(&self, host: &str, image: &Digest, held: &Held<'_>) -> bool {
        let all = locked(&self.0);
        let Some(kind) = all.get(host).and_then(|it| it.evidence.get(held.checked)) else {
            return false;
        };
        let is_served = if held.is_legacy {
            // One missing tag, on a registry that shows every other image's evidence, was deleted.
            let lacking = kind.images.values().filter(|has_any| !**has_any).count();
            kind.under_legacy_tags || (kind.among_referrers && lacking == 1)
        } else {
            kind.among_referrers
        };
        !is_served && kind.images.get(image) == Some(&false)
    }
}
