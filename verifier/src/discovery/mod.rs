//! Finding the evidence for one digest, wherever cosign or Notation may have put it.
//!
//! Signatures are small, and are kept. An attestation may be a scan of many megabytes, so each is
//! assessed as soon as it arrives and only the assessment is kept.

mod attached;
mod listing;
mod reading;

use std::collections::BTreeSet;

pub(crate) use attached::Attachments;
use preclear_model::image::{Digest, Repository};
use preclear_model::policy::predicate;
use preclear_model::words::shown;
pub(crate) use reading::MemoryBudget;

use self::attached::Attachment;
use crate::Problem;
use crate::evidence::{Claim, Envelope};
use crate::store::{FetchError, Store};

/// Requests in flight for one image.
const AT_ONCE: usize = 4;
const MAX_IN_ONE_PLACE: usize = 2000;

/// A place to look.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum EvidenceLocation {
    /// Bundles that the run was given.
    Files,
    Referrers,
    /// Where referrers are listed in a registry that lacks the API, or once lacked it.
    FallbackTag,
    SignatureTag,
    AttestationTag,
}

impl EvidenceLocation {
    /// In this order, a signature in either of cosign's layouts takes four requests or fewer.
    pub(crate) const OF_SIGNATURES: [Self; 4] = [
        Self::Files,
        Self::Referrers,
        Self::FallbackTag,
        Self::SignatureTag,
    ];
    pub(crate) const OF_ATTESTATIONS: [Self; 4] = [
        Self::Files,
        Self::Referrers,
        Self::FallbackTag,
        Self::AttestationTag,
    ];

    pub(crate) fn is_legacy(self) -> bool {
        matches!(self, Self::SignatureTag | Self::AttestationTag)
    }
}

/// A signature or an attestation that says it is about the digest. Nobody has vouched for it yet.
pub(crate) struct Evidence {
    pub(crate) label: String,
    pub(crate) envelope: Envelope,
    pub(crate) claim: Claim,
}

/// Something that may be an attestation about the digest, and that cannot be read.
pub(crate) struct Obscure {
    pub(crate) label: String,
    pub(crate) why: String,
    /// The predicate type that it, or its label, states.
    pub(crate) stated_type: Option<String>,
    /// Present if only the statement inside is unreadable, so that its signer can still be found.
    pub(crate) envelope: Option<Envelope>,
}

impl Obscure {
    /// Something of which nothing at all could be read.
    fn new(label: String, why: impl Into<String>) -> Self {
        Self {
            label,
            why: why.into(),
            stated_type: None,
            envelope: None,
        }
    }
}

/// A statement about the digest, and what may show who made it.
pub(crate) struct Attested<'a> {
    pub(crate) label: &'a str,
    pub(crate) predicate_type: &'a str,
    pub(crate) payload: Payload<'a>,
    pub(crate) envelopes: Vec<&'a Envelope>,
    /// What the envelopes are about: the image, or the manifest that attaches a file to it.
    pub(crate) signed: &'a Digest,
}

#[derive(Clone, Copy)]
pub(crate) enum Payload<'a> {
    /// An in-toto statement.
    Statement(&'a [u8]),
    /// An attached file, which stands for the predicate.
    File(&'a [u8]),
}

impl Payload<'_> {
    /// What copies of it are known by.
    pub(crate) fn digest(self) -> Digest {
        let (Self::Statement(bytes) | Self::File(bytes)) = self;
        Digest::of(bytes)
    }
}

pub(crate) enum Attestation<'a> {
    Readable(&'a Attested<'a>),
    Obscure(&'a Obscure),
}

/// Makes what is to be kept of an attestation about a digest.
pub(crate) type Assess<'a, T> = &'a dyn Fn(&Digest, &Attestation<'_>) -> Vec<T>;

/// What the searches for one image share.
pub(crate) struct Search<'a, T> {
    pub(crate) store: &'a Store,
    pub(crate) memory: &'a MemoryBudget,
    /// The attestations that are asked for.
    pub(crate) predicate_types: Vec<&'a str>,
    /// Notation's signatures are downloaded only for a policy that could accept one.
    pub(crate) wants_notation: bool,
    /// Whether a signer of the rules may have made a signature of a digest.
    pub(crate) may_be_trusted: &'a dyn Fn(&Digest, &Envelope) -> bool,
    pub(crate) assess: Assess<'a, T>,
}

/// Everything found so far for one digest in one repository.
pub(crate) struct EvidenceSet<T> {
    repository: Repository,
    digest: Digest,
    searched: BTreeSet<EvidenceLocation>,
    opened: BTreeSet<Digest>,
    bytes: u64,
    pub(crate) signatures: Vec<Evidence>,
    pub(crate) assessments: Vec<T>,
    /// Signed things that cannot count for any signer, each with the reason.
    pub(crate) discarded: Vec<String>,
    /// Other things that are attached to the image, which someone may have taken for evidence.
    pub(crate) foreign: Vec<String>,
    /// Whether something was discarded only because its format is not supported.
    pub(crate) has_unreadable: bool,
    /// What could not be fetched. Evidence may be hidden there.
    gaps: Vec<(EvidenceLocation, String)>,
    /// How the referrers API declined, if that may or may not mean that the registry lacks it.
    pub(crate) unlisted: Option<String>,
    /// The referrers that are no evidence themselves, and have not been looked into.
    attachments: Vec<Attachment>,
    /// The predicate type of each thing about the digest, from anyone, and where it was.
    sighted: BTreeSet<(String, EvidenceLocation)>,
}

impl<T> EvidenceSet<T> {
    pub(crate) fn new(repository: Repository, digest: Digest) -> Self {
        Self {
            repository,
            digest,
            searched: BTreeSet::new(),
            opened: BTreeSet::new(),
            bytes: 0,
            signatures: Vec::new(),
            assessments: Vec::new(),
            discarded: Vec::new(),
            foreign: Vec::new(),
            has_unreadable: false,
            gaps: Vec::new(),
            unlisted: None,
            attachments: Vec::new(),
            sighted: BTreeSet::new(),
        }
    }

    pub(crate) fn digest(&self) -> &Digest {
        &self.digest
    }

    /// Adds what is in one place, unless that has been searched already.
    pub(crate) async fn search(&mut self, place: EvidenceLocation, search: &Search<'_, T>) {
        if !self.searched.insert(place) {
            return;
        }
        match self.list(place, search).await {
            Ok(layers) => self.read(place, layers, search).await,
            Err(FetchError::Absent(_)) => {}
            Err(FetchError::Unsupported(why)) if place == EvidenceLocation::Referrers => {
                self.unlisted = Some(why)
            }
            Err(error) => self.gaps.push((place, error.to_string())),
        }
    }

    /// Fails if a place could not be searched in full, since what is there may be the newest.
    pub(crate) async fn search_attestations(
        &mut self,
        search: &Search<'_, T>,
    ) -> Result<(), Problem> {
        for place in EvidenceLocation::OF_ATTESTATIONS {
            self.search(place, search).await;
        }
        let gap = self.gap_in(&EvidenceLocation::OF_ATTESTATIONS);
        gap.map_or(Ok(()), |why| Err(Problem::unknown(why)))
    }

    /// Fails if something may be there that was not listed, where the newest would decide.
    pub(crate) fn check_listed_in_full(&self) -> Result<(), Problem> {
        match &self.unlisted {
            Some(why) => Err(Problem::unknown(why)),
            None => Ok(()),
        }
    }

    /// The places that have something of one of these predicate types, from anyone.
    pub(crate) fn places_of(&self, predicate_types: &[&str]) -> BTreeSet<EvidenceLocation> {
        let sighted = self
            .sighted
            .iter()
            .filter(|(found, _)| predicate::is_any(found, predicate_types));
        sighted.map(|(_, place)| *place).collect()
    }

    /// Why one of these places could not be searched in full, if that is so.
    pub(crate) fn gap_in(&self, places: &[EvidenceLocation]) -> Option<&str> {
        let gap = self.gaps.iter().find(|(place, _)| places.contains(place));
        gap.map(|(_, why)| why.as_str())
    }

    /// What cannot be read may be the newest scan, so it is assessed and not only listed.
    fn add_obscure(&mut self, obscure: Obscure, search: &Search<'_, T>) {
        self.has_unreadable = true;
        let assessments = (search.assess)(&self.digest, &Attestation::Obscure(&obscure));
        self.assessments.extend(assessments);
        self.discarded
            .push(format!("{}: {}", obscure.label, obscure.why));
    }

    fn cap<I>(&mut self, place: EvidenceLocation, items: &mut Vec<I>) {
        if items.len() > MAX_IN_ONE_PLACE {
            items.truncate(MAX_IN_ONE_PLACE);
            self.gaps.push((
                place,
                format!("it has over {MAX_IN_ONE_PLACE} pieces of evidence"),
            ));
        }
    }
}

fn label(kind: &str, digest: impl std::fmt::Display) -> String {
    shown(format!("{kind} {digest:.19}"))
}

fn unwanted(predicate_type: &str) -> String {
    let predicate_type = shown(predicate_type);
    format!("it is an attestation of type {predicate_type}, which is not asked for")
}
