//! `attestations`: which of them decide, and whether those pass.

use jiff::Timestamp;
use preclear_model::image::{Digest, Repository};
use preclear_model::policy::{self, Ground, predicate};

use super::age::earliest;
use super::assessment::{Assessment, Found};
use super::condition::{Failure, Input};
use super::reasons::{Reasons, Signers};
use super::succession::Platforms;
use super::testimony::{self, Testimony, Trusted, UNREADABLE, Unproven, check_max_age};
use super::{Outcome, Problem, Statement};
use crate::discovery::{Attachments, Attestation, Attested, Search};
use crate::report::{self, Document, Scanned};

/// One attestation that a rule asks for.
#[derive(Clone, Copy)]
pub(super) struct Check<'a> {
    pub(super) alternative: &'a policy::Evidence,
    pub(super) wanted: &'a policy::Attestation,
    pub(super) signers: Signers<'a>,
    pub(super) repository: &'a Repository,
}

pub(super) struct Contents {
    /// What `timeFrom` finds, if the check has one.
    stated_time: Option<Result<Timestamp, String>>,
    condition: Result<(), Failure>,
    /// An image's contents never change, so a newer SBOM takes back nothing that an older one lists.
    is_sbom: bool,
    scanned: Scanned,
}

impl<'a> Check<'a> {
    /// Nothing if the attestation is of another type.
    pub(super) fn assess(
        &self,
        digest: &Digest,
        found: &Attestation<'_>,
    ) -> Option<Assessment<'a>> {
        let wanted_type = self.wanted.predicate_type.as_str();
        let testimony = match found {
            Attestation::Readable(attested)
                if predicate::is(attested.predicate_type, wanted_type) =>
            {
                Testimony::of(self.signers, attested, || Some(self.read(attested, digest)))
            }
            // Only `where` makes an attestation a verdict. Without one, a newer could change nothing.
            Attestation::Obscure(obscure) if self.wanted.condition.is_some() => {
                let contents = Contents::failing(UNREADABLE.into());
                Testimony::of_obscure(self.signers, obscure, digest, &[wanted_type], contents)?
            }
            _ => return None,
        };
        Some(Assessment::Attestation(self.wanted, testimony))
    }

    fn read(&self, attested: &Attested<'_>, digest: &Digest) -> Contents {
        let wanted = self.wanted;
        let mut contents = Contents {
            stated_time: None,
            condition: Ok(()),
            is_sbom: predicate::is_any(attested.predicate_type, predicate::SBOMS),
            scanned: Scanned::default(),
        };
        if wanted.time_from.is_none() && wanted.condition.is_none() && wanted.max_age.is_none() {
            return contents;
        }
        let statement = Statement::read(attested.payload);
        if let Some(path) = &wanted.time_from {
            let parsed = statement.as_ref().map_err(Clone::clone);
            contents.stated_time =
                Some(parsed.and_then(|read| read.time_at(path, self.signers.now)));
        }
        let predicate = statement.map(Statement::into_predicate);
        if let Ok(predicate) = &predicate
            && !contents.is_sbom
            && let Some(document) = Document::read(&report::inside(predicate))
        {
            contents.is_sbom = !document.is_scan();
            contents.scanned = document.scanned;
        }
        if let Some(condition) = &wanted.condition {
            contents.condition = predicate.map_err(Failure::NotMet).and_then(|predicate| {
                Input::predicate(predicate, self.repository, digest)
                    .check(self.signers.trust, &condition.cel)
            });
        }
        contents
    }

    /// What this check has made of the attestations found so far.
    fn testimonies<'s>(&self, found: &'s Found<'a>) -> Vec<&'s Testimony<'a, Contents>> {
        let own = found
            .assessments
            .iter()
            .filter_map(|assessment| match assessment {
                Assessment::Attestation(wanted, testimony)
                    if std::ptr::eq(*wanted, self.wanted) =>
                {
                    Some(testimony)
                }
                _ => None,
            });
        own.collect()
    }

    pub(super) async fn run(
        &self,
        found: &mut Found<'a>,
        platforms: Platforms,
        search: &Search<'_, Assessment<'a>>,
    ) -> Outcome {
        found.search_attestations(search).await?;
        let is_verdict = self.wanted.condition.is_some();
        let predicate_type = self.wanted.predicate_type.as_str();
        if predicate::may_be_attached(predicate_type) {
            // An image that passes pays only for attachments that look as if they could refuse it.
            if self.decide(found, platforms).is_err() {
                found.search_attachments(Attachments::All, search).await?;
            } else if is_verdict {
                found
                    .search_attachments(Attachments::Resembling(predicate_type), search)
                    .await?;
            }
        }
        if is_verdict {
            found.check_listed_in_full()?;
        }
        self.decide(found, platforms)
    }

    fn decide(&self, found: &Found<'a>, platforms: Platforms) -> Outcome {
        let kind = &self.wanted.predicate_type;
        let testimonies = self.testimonies(found);
        let mut reasons = Reasons::default();
        for testimony in &testimonies {
            reasons.note(&testimony.authorship);
        }
        let (trusted, unproven) = testimony::sort(&testimonies);
        if trusted.is_empty() {
            let names = self.signers.names();
            let summary = format!("it has no attestation of type {kind} from {names}");
            return Err(reasons.refuse(summary, found));
        }
        let times: Vec<_> = trusted.iter().map(time_of).collect();
        let has_newer = |contents: &Contents, time: Timestamp| {
            trusted.iter().zip(&times).any(|(other, other_time)| {
                other_time
                    .as_ref()
                    .is_ok_and(|other_time| *other_time > time)
                    && platforms.are_same(&contents.scanned, &other.contents.scanned)
            })
        };

        let mut passed = Vec::new();
        let mut failures = Vec::new();
        for (statement, time) in trusted.iter().zip(&times) {
            let Trusted {
                label, contents, ..
            } = statement;
            let verdict = match time {
                Ok(time) if has_newer(contents, *time) && !contents.is_sbom => {
                    reasons
                        .lines
                        .push(format!("{label}, of {time}, is superseded by a newer one"));
                    continue;
                }
                // Only the newest SBOM has to be fresh, or attesting again could never help.
                Ok(time) if has_newer(contents, *time) => contents.condition.clone(),
                _ => check_max_age(self.wanted.max_age, time, self.signers.now)
                    .map_err(Failure::NotMet)
                    .and(contents.condition.clone()),
            };
            match verdict {
                Ok(()) => passed.push(statement),
                Err(failure) => failures.push((label.to_string(), failure)),
            }
        }
        // Evidence that we cannot verify approves nothing, but it may be a newer failing scan, so
        // it can still refuse. That is no proof, so alone it removes no approval.
        reasons.has_doubt |= failures.is_empty();
        for Unproven { label, contents } in unproven {
            let is_superseded = !contents.is_sbom
                && matches!(contents.stated_time, Some(Ok(time)) if has_newer(contents, time));
            if let (false, Err(failure)) = (is_superseded, &contents.condition) {
                failures.push((format!("{label} may be genuine and newer"), failure.clone()));
            }
        }
        if !failures.is_empty() {
            return Err(self.refusal(&failures, &passed, reasons, found));
        }
        let first_seen = earliest(trusted.iter().map(Trusted::first_seen));
        let ground = |signer: &_| Ground::attestation(self.alternative, self.wanted, signer);
        Ok(passed
            .iter()
            .flat_map(|statement| statement.passed(first_seen, ground))
            .collect())
    }

    fn refusal(
        &self,
        failures: &[(String, Failure)],
        passed: &[&Trusted<'_, Contents>],
        mut reasons: Reasons,
        found: &Found<'a>,
    ) -> Problem {
        let mut lines: Vec<_> = failures
            .iter()
            .map(|(label, failure)| format!("{label}: {failure}"))
            .collect();
        if failures
            .iter()
            .all(|(_, failure)| matches!(failure, Failure::OverBudget(_)))
        {
            return Problem::unknown(lines.join("; "));
        }
        for Trusted {
            label, contents, ..
        } in passed
        {
            lines.push(if contents.is_sbom {
                format!("{label} passes, but no SBOM replaces another, so all must pass")
            } else {
                format!("{label} passes, but is not known to be newer and of the same platform, so all must pass")
            });
        }
        reasons.lines.splice(0..0, lines);
        let kind = &self.wanted.predicate_type;
        reasons.refuse(
            format!("its attestation of type {kind} does not pass"),
            found,
        )
    }
}

impl Contents {
    fn failing(why: String) -> Self {
        Self {
            stated_time: None,
            condition: Err(Failure::NotMet(why)),
            is_sbom: false,
            scanned: Scanned::default(),
        }
    }
}

/// Its trusted time, or why it has none.
fn time_of(statement: &Trusted<'_, Contents>) -> Result<Timestamp, String> {
    if let Some(stated) = &statement.contents.stated_time {
        return stated.clone();
    }
    let undated = "no log or timestamp authority dates it, and there is no `timeFrom`";
    statement.signed_at().ok_or_else(|| undated.into())
}
