//! `attestations`: which of them decide, and whether those pass.

use std::collections::BTreeMap;

use jiff::Timestamp;
use preclear_model::image::{Digest, Repository};
use preclear_model::policy::{self, Ground, Signer};

use super::condition::{Failure, Input};
use super::reasons::{Authorship, Reasons, Signers};
use super::{Problem, Statement};
use crate::discovery::{Attestation, Evidence, EvidenceSet, Obscure, Search};
use crate::trust::{Certainty, VerifiedSignature};

/// One attestation that a rule asks for.
#[derive(Clone, Copy)]
pub(super) struct Check<'a> {
    pub(super) alternative: &'a policy::Evidence,
    pub(super) wanted: &'a policy::Attestation,
    pub(super) signers: Signers<'a>,
    pub(super) repository: &'a Repository,
}

/// All that one check needs to remember of one attestation.
pub(super) struct Assessment<'a> {
    wanted: &'a policy::Attestation,
    label: String,
    authorship: Authorship<'a>,
    /// Absent if it is a stranger's, so that what it says does not matter.
    contents: Option<Contents>,
}

struct Contents {
    /// The hash of the statement, by which copies are known. Absent if it cannot be read.
    statement: Option<Digest>,
    /// What `timeFrom` finds, if the check has one.
    stated_time: Option<Result<Timestamp, String>>,
    condition: Result<(), Failure>,
}

/// One statement that a trusted signer made, however many copies there are.
struct Trusted<'a> {
    label: &'a str,
    contents: &'a Contents,
    signatures: Vec<&'a (&'a Signer, VerifiedSignature)>,
}

impl<'a> Check<'a> {
    /// Nothing if the attestation is of another type.
    pub(super) fn assess(
        &self,
        digest: &Digest,
        found: &Attestation<'_>,
    ) -> Option<Assessment<'a>> {
        match found {
            Attestation::Readable(evidence) => self.assess_readable(digest, evidence),
            Attestation::Obscure(obscure) => self.assess_obscure(digest, obscure),
        }
    }

    fn assess_readable(&self, digest: &Digest, evidence: &Evidence) -> Option<Assessment<'a>> {
        if evidence.claim.predicate_type != self.wanted.predicate_type {
            return None;
        }
        let authorship = self
            .signers
            .behind(&evidence.label, &evidence.envelope, digest);
        let matters =
            !authorship.signatures.is_empty() || authorship.certainty >= Certainty::Unproven;
        let contents = matters.then(|| self.read(evidence.envelope.payload(), digest));
        Some(Assessment {
            wanted: self.wanted,
            label: evidence.label.clone(),
            authorship,
            contents,
        })
    }

    fn read(&self, payload: &[u8], digest: &Digest) -> Contents {
        let mut contents = Contents {
            statement: Some(Digest::of(payload)),
            stated_time: None,
            condition: Ok(()),
        };
        if self.wanted.time_from.is_none() && self.wanted.condition.is_none() {
            return contents;
        }
        let statement = Statement::parse(payload);
        if let Some(path) = &self.wanted.time_from {
            let parsed = statement.as_ref().map_err(Clone::clone);
            contents.stated_time =
                Some(parsed.and_then(|read| read.time_at(path, self.signers.now)));
        }
        if let Some(condition) = &self.wanted.condition {
            contents.condition = statement.map_err(Failure::NotMet).and_then(|statement| {
                let input = Input::predicate(statement.into_predicate(), self.repository, digest);
                input.check(self.signers.trust, &condition.cel)
            });
        }
        contents
    }

    /// Only `where` makes an attestation a verdict. Without one, a newer could change nothing.
    fn assess_obscure(&self, digest: &Digest, obscure: &Obscure) -> Option<Assessment<'a>> {
        self.wanted.condition.as_ref()?;
        if obscure
            .stated_type
            .as_ref()
            .is_some_and(|kind| *kind != self.wanted.predicate_type)
        {
            return None;
        }
        if let Some(envelope) = &obscure.envelope {
            let authorship = self.signers.behind(&obscure.label, envelope, digest);
            if authorship.signatures.is_empty() && authorship.certainty == Certainty::Stranger {
                return None;
            }
        }
        let why = "it cannot be read. If it is no attestation, delete it from the registry";
        let condition = Err(Failure::NotMet(why.into()));
        Some(Assessment {
            wanted: self.wanted,
            label: obscure.label.clone(),
            authorship: Authorship::nobody(Certainty::Unjudged),
            contents: Some(Contents {
                statement: None,
                stated_time: None,
                condition,
            }),
        })
    }

    /// What this check has made of the attestations found so far.
    pub(super) fn assessments<'s>(
        &self,
        found: &'s EvidenceSet<Assessment<'a>>,
    ) -> Vec<&'s Assessment<'a>> {
        let is_own = |assessment: &&Assessment<'_>| std::ptr::eq(assessment.wanted, self.wanted);
        found.assessments.iter().filter(is_own).collect()
    }

    pub(super) async fn run(
        &self,
        found: &mut EvidenceSet<Assessment<'a>>,
        search: &Search<'_, Assessment<'a>>,
    ) -> Result<Vec<Ground>, Problem> {
        found.search_attestations(search).await?;
        self.decide(found)
    }

    fn decide(&self, found: &EvidenceSet<Assessment<'a>>) -> Result<Vec<Ground>, Problem> {
        let kind = &self.wanted.predicate_type;
        let assessments = self.assessments(found);
        let mut reasons = Reasons::default();
        for assessment in &assessments {
            reasons.note(&assessment.authorship);
        }
        let (trusted, unproven) = sort(&assessments);
        if trusted.is_empty() {
            let names = self.signers.names();
            let summary = format!("it has no attestation of type {kind} from {names}");
            return Err(reasons.refuse(summary, found));
        }
        let newest = trusted
            .iter()
            .filter_map(|statement| statement.time().ok())
            .max();
        let mut passed = Vec::new();
        let mut failures = Vec::new();
        for statement in &trusted {
            let label = statement.label;
            if let Some(time) = statement.time().ok().filter(|time| Some(*time) < newest) {
                reasons
                    .lines
                    .push(format!("{label}, of {time}, is superseded by a newer one"));
                continue;
            }
            match self
                .check_age(statement)
                .and(statement.contents.condition.clone())
            {
                Ok(()) => passed.push(statement),
                Err(failure) => failures.push((label.to_owned(), failure)),
            }
        }
        // Evidence that we cannot verify approves nothing, but it may be a newer failing scan, so
        // it can still refuse. That is no proof, so alone it removes no approval.
        reasons.has_doubt |= failures.is_empty();
        for (label, contents) in unproven {
            let is_older = matches!(contents.stated_time, Some(Ok(time)) if Some(time) < newest);
            if let (false, Err(failure)) = (is_older, &contents.condition) {
                failures.push((format!("{label} may be genuine and newer"), failure.clone()));
            }
        }
        if failures.is_empty() {
            let signatures = passed.iter().flat_map(|statement| &statement.signatures);
            return Ok(signatures
                .map(|(signer, signature)| self.ground(signer, signature))
                .collect());
        }
        let lines = failures
            .iter()
            .map(|(label, failure)| format!("{label}: {failure}"));
        if failures
            .iter()
            .all(|(_, failure)| matches!(failure, Failure::OverBudget(_)))
        {
            return Err(Problem::unknown(
                lines.into_iter().collect::<Vec<_>>().join("; "),
            ));
        }
        let outvoted = passed.iter().map(|statement| {
            format!(
                "{} passes, but is not known to be newer, so all must pass",
                statement.label
            )
        });
        reasons.lines.splice(0..0, lines.chain(outvoted));
        Err(reasons.refuse(
            format!("its attestation of type {kind} does not pass"),
            found,
        ))
    }

    fn check_age(&self, statement: &Trusted<'_>) -> Result<(), Failure> {
        let Some(limit) = self.wanted.max_age else {
            return Ok(());
        };
        let why = match statement.time() {
            Ok(time) if self.signers.now.duration_since(time) <= limit => return Ok(()),
            Ok(time) => format!("it dates from {time}, which is older than `maxAge` allows"),
            Err(why) => format!("`maxAge` needs a trusted time, but {why}"),
        };
        Err(Failure::NotMet(why))
    }

    fn ground(&self, signer: &Signer, signature: &VerifiedSignature) -> Ground {
        let mut ground = Ground::attestation(self.alternative, self.wanted, signer);
        ground.subject = signature.principal.subject();
        ground
    }
}

/// The trusted statements, and those that a trusted signer may have made. Copies are merged,
/// because anyone can have an old signature timestamped again today.
fn sort<'a>(
    assessments: &[&'a Assessment<'a>],
) -> (Vec<Trusted<'a>>, Vec<(&'a str, &'a Contents)>) {
    let mut trusted = BTreeMap::new();
    let mut unproven = Vec::new();
    for Assessment {
        label,
        authorship,
        contents,
        ..
    } in assessments
    {
        let Some(contents) = contents else { continue };
        if authorship.signatures.is_empty() {
            unproven.push((label.as_str(), contents));
        } else {
            let first = Trusted {
                label,
                contents,
                signatures: Vec::new(),
            };
            let statement = trusted.entry(&contents.statement).or_insert(first);
            statement.signatures.extend(&authorship.signatures);
        }
    }
    unproven.retain(|(_, contents)| !trusted.contains_key(&contents.statement));
    (trusted.into_values().collect(), unproven)
}

impl Trusted<'_> {
    /// Its trusted time, or why it has none.
    ///
    /// A key's signature can be dated again by anyone, so its earliest time counts. A keyless one
    /// cannot be dated outside its certificate's few minutes, so signing again does renew it.
    fn time(&self) -> Result<Timestamp, String> {
        if let Some(stated) = &self.contents.stated_time {
            return stated.clone();
        }
        let mut earliest: BTreeMap<&[u8], Timestamp> = BTreeMap::new();
        for (_, signature) in &self.signatures {
            if let Some(time) = signature.time {
                let known = earliest
                    .entry(signature.signing_key.as_bytes())
                    .or_insert(time);
                *known = time.min(*known);
            }
        }
        let undated = "no log or timestamp authority dates it, and there is no `timeFrom`";
        earliest.into_values().max().ok_or_else(|| undated.into())
    }
}
