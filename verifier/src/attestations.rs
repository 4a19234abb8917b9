//! Handing a caller the trusted attestations of an image, one at a time.

use std::cell::RefCell;
use std::collections::BTreeSet;

use jiff::Timestamp;
use preclear_model::image::Digest;
use preclear_model::policy::{Signer, predicate};

use crate::discovery::{Attestation, Attested, EvidenceSet, Search};
use crate::requirement::{Run, Statement};
use crate::store::Name;
use crate::trust::Certainty;
use crate::{Candidate, Problem};

/// A statement about an image that a trusted signer made.
#[derive(Debug)]
pub struct TrustedAttestation {
    /// The image, an index that holds it, or one of its children.
    pub subject: Digest,
    pub predicate_type: String,
    /// The signer's name in the policy.
    pub signer: String,
    /// The earliest time that a log or a timestamp authority vouches for.
    pub time: Option<Timestamp>,
    pub predicate: serde_json::Value,
}

/// What became of one attestation.
enum Fate {
    Delivered,
    /// A trusted signer may have made it, but it cannot be verified or read.
    Withheld(String),
}

/// See [`crate::Verifier::attestations`].
pub(crate) async fn stream(
    run: &Run,
    candidate: &Candidate<'_>,
    predicate_types: &[&str],
    deliver: &dyn Fn(TrustedAttestation),
) -> Result<(), Problem> {
    let (repository, digest) = (candidate.repository, candidate.digest);
    let reader = Reader {
        run,
        candidate,
        predicate_types,
        deliver,
        delivered: RefCell::default(),
    };
    let search = Search {
        store: &run.images.store,
        memory: &run.memory,
        predicate_types: predicate_types.to_vec(),
        wants_notation: candidate.has_notation_signer(),
        may_be_trusted: &|digest, envelope| candidate.may_trust(digest, envelope, run.now()),
        assess: &|subject, found| reader.read(subject, found).into_iter().collect(),
    };
    let alternatives = candidate
        .demands
        .iter()
        .flat_map(|demand| demand.alternatives());
    let repositories: BTreeSet<_> = alternatives
        .map(|evidence| evidence.signature_repository.as_ref().unwrap_or(repository))
        .collect();

    let image = run.images.get(repository, Name::Digest(digest)).await?;
    let mut wholes = vec![image.digest.clone()];
    for index in &candidate.via {
        let index = run.images.get(repository, Name::Digest(index)).await?;
        if index.listing(digest).is_some() {
            wholes.push(index.digest.clone());
        }
    }
    let children = image.runnable_children()?;
    let mut attested = BTreeSet::new();
    let mut problems = Vec::new();
    for subject in wholes.iter().chain(&children) {
        for kept_in in &repositories {
            let mut found = EvidenceSet::new((*kept_in).clone(), subject.clone());
            problems.extend(found.search_everything(&search).await.err());
            if *kept_in != repository && search.store.lacks_credentials(kept_in) {
                problems.push(Problem::unknown(format!(
                    "{kept_in} was asked without credentials"
                )));
            }
            for fate in found.assessments {
                match fate {
                    Fate::Delivered => drop(attested.insert(subject)),
                    Fate::Withheld(why) => problems.push(Problem::doubtful(why)),
                }
            }
        }
    }
    // What some platforms hold says nothing of the rest.
    if !attested.is_empty() && !wholes.iter().any(|whole| attested.contains(whole)) {
        for child in children.iter().filter(|child| !attested.contains(child)) {
            problems.push(Problem::doubtful(format!(
                "{} has none",
                image.name_of(child)
            )));
        }
    }
    if problems.is_empty() {
        return Ok(());
    }
    Err(Problem::of_all(
        "some of its attestations cannot be read",
        problems,
    ))
}

struct Reader<'a> {
    run: &'a Run,
    candidate: &'a Candidate<'a>,
    predicate_types: &'a [&'a str],
    deliver: &'a dyn Fn(TrustedAttestation),
    /// The hashes of the statements, since one may be in several places.
    delivered: RefCell<BTreeSet<Digest>>,
}

impl Reader<'_> {
    /// Nothing for a stranger's attestation, or for one of another type.
    fn read(&self, subject: &Digest, found: &Attestation<'_>) -> Option<Fate> {
        let evidence = match found {
            Attestation::Readable(evidence) => evidence,
            Attestation::Obscure(obscure) => {
                let stated = obscure.stated_type.as_deref();
                let may_be_wanted =
                    stated.is_none_or(|kind| predicate::is_any(kind, self.predicate_types));
                return may_be_wanted
                    .then(|| Fate::Withheld(format!("{}: {}", obscure.label, obscure.why)));
            }
        };
        let mut doubt = None;
        for demand in &self.candidate.demands {
            for signer in demand.signers() {
                for envelope in &evidence.envelopes {
                    match demand
                        .trust
                        .verify(signer, envelope, evidence.signed, self.run.now())
                    {
                        Ok(signature) => {
                            return Some(self.deliver(subject, evidence, signer, signature.time));
                        }
                        Err(rejection) if rejection.certainty >= Certainty::Unproven => {
                            doubt = Some(format!("{}: {}", evidence.label, rejection.why));
                        }
                        Err(_) => {}
                    }
                }
            }
        }
        doubt.map(Fate::Withheld)
    }

    fn deliver(
        &self,
        subject: &Digest,
        evidence: &Attested<'_>,
        signer: &Signer,
        time: Option<Timestamp>,
    ) -> Fate {
        match Statement::read(evidence.payload) {
            Ok(_)
                if !self
                    .delivered
                    .borrow_mut()
                    .insert(evidence.payload.digest()) => {}
            Ok(statement) => (self.deliver)(TrustedAttestation {
                subject: subject.clone(),
                predicate_type: evidence.predicate_type.into(),
                signer: signer.name.clone(),
                time,
                predicate: statement.into_predicate(),
            }),
            Err(why) => return Fate::Withheld(format!("{}: {why}", evidence.label)),
        }
        Fate::Delivered
    }
}
