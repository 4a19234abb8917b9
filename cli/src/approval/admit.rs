//! Resolves and verifies the wanted images, and works out their lock entries.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{Timestamp, Unit};
use preclear_model::image::Digest;
use preclear_model::lock::{Approvals, Entry, Lock, Signed};
use preclear_model::policy::Need;
use preclear_verifier::{Problem, Resolved, Verifier};

use super::ask::{self, Case, Target};
use super::report::{Report, Status, Subject};
use super::wanted::Wanted;
use crate::locks::Drafts;

pub(super) struct Admission<'a> {
    pub verifier: &'a Verifier,
    pub drafts: &'a Drafts<'a>,
    pub approvals: &'a [Approvals],
    /// Check the evidence of what is already approved, too.
    pub afresh: bool,
}

/// An image whose digest is known.
struct Located<'a> {
    wanted: &'a Wanted,
    case: Case<'a>,
    /// The index that it was just chosen from.
    chosen_from: Option<Digest>,
    /// The evidence on which a lock already approves it.
    standing: Option<BTreeSet<Signed>>,
}

impl<'a> Admission<'a> {
    /// Returns each new or changed entry, with the index of its policy.
    pub(super) fn run(&self, wanted: &'a [Wanted], report: &mut Report) -> Vec<(usize, Entry)> {
        let resolved = ask::resolve(self.verifier, self.targets(wanted));
        let mut located = Vec::new();
        for wanted in wanted {
            match self.locate(wanted, resolved.get(&target(wanted))) {
                Ok(found) => located.push(found),
                Err((digest, status)) => {
                    report.add(Subject { digest, ..wanted.subject.clone() }, *status)
                }
            }
        }
        let is_due = |it: &Located<'_>| self.afresh || it.standing.is_none();
        let due: Vec<_> = located.iter().filter(|it| is_due(it)).map(|it| &it.case).collect();
        let mut answers = ask::verify(self.verifier, &due).into_iter();
        // Finer than a second, so that `prune` can tell quick releases apart.
        let now = Timestamp::now().round(Unit::Millisecond).unwrap_or_else(|_| Timestamp::now());
        let mut entries = Vec::new();
        for it in &located {
            let answer = if is_due(it) { answers.next() } else { it.standing.clone().map(Ok) };
            let status = match answer.unwrap_or_else(|| Err(Problem::unknown("it was not checked")))
            {
                Err(problem) => failure(it.wanted, problem),
                Ok(evidence) if self.is_recorded(it) && self.afresh => Status::Verified(evidence),
                Ok(_) if self.is_recorded(it) => Status::Unchanged,
                Ok(evidence) => {
                    entries.push((it.wanted.policy, self.entry(it, evidence.clone(), now)));
                    Status::Approved(evidence)
                }
            };
            let digest = Some(it.case.digest.clone());
            report.add(Subject { digest, ..it.wanted.subject.clone() }, status);
        }
        entries
    }

    /// What needs resolving, each with the digests that would leave every policy as it is.
    fn targets(&self, wanted: &[Wanted]) -> BTreeMap<Target, Vec<Digest>> {
        let mut targets = BTreeMap::new();
        for wanted in
            wanted.iter().filter(|it| it.image.digest().is_none() || it.platform.is_some())
        {
            let known = if self.afresh { Vec::new() } else { self.known(wanted) };
            let shared: &mut Vec<_> =
                targets.entry(target(wanted)).or_insert_with(|| known.clone());
            shared.retain(|digest| known.contains(digest));
        }
        targets
    }

    fn known(&self, wanted: &Wanted) -> Vec<Digest> {
        let Some(digest) = self.pin(wanted) else { return Vec::new() };
        let platform = wanted.platform.as_ref().map(ToString::to_string);
        let entries = self.drafts.entries(wanted.policy, wanted.image.repository(), digest);
        let alike = entries.into_iter().filter(|entry| entry.platform == platform);
        match platform {
            Some(_) => alike.flat_map(|entry| entry.via.iter().cloned()).collect(),
            None => alike.map(|entry| entry.digest.clone()).collect(),
        }
    }

    /// Where the locks say that a wanted tag points.
    fn pin(&self, wanted: &Wanted) -> Option<&Digest> {
        self.approvals[wanted.policy].resolve(wanted.image.repository(), wanted.image.tag()?)
    }

    /// An error is the image's final status, which need not be a failure.
    fn locate(
        &self,
        wanted: &'a Wanted,
        resolved: Option<&Result<Resolved, Problem>>,
    ) -> Result<Located<'a>, (Option<Digest>, Box<Status>)> {
        let (repository, policy) = (wanted.image.repository(), wanted.policy);
        let (digest, chosen_from) = match (resolved, wanted.image.digest()) {
            (Some(Ok(Resolved::Found { digest, via })), _) => (digest.clone(), via.clone()),
            (Some(Ok(Resolved::Unchanged)), _) => {
                return Err((self.pin(wanted).cloned(), Status::Unchanged.into()));
            }
            (Some(Err(problem)), _) => return Err((None, failure(wanted, problem.clone()).into())),
            (None, Some(digest)) => (digest.clone(), None),
            (None, None) => {
                return Err((None, failure(wanted, Problem::unknown("no lookup")).into()));
            }
        };
        let revoked = self.approvals[policy].revoked();
        let reason = chosen_from.iter().chain([&digest]).find_map(|it| revoked.get(it));
        if let Some(reason) = reason {
            let problem = Problem::refused(format!("it is revoked: {reason}"));
            return Err((Some(digest), failure(wanted, problem).into()));
        }
        let requirements = match self.drafts.locks.policies[policy].need(repository) {
            Need::Lock(it) if it.needs_approval() || wanted.image.digest().is_none() => it,
            _ => return Err((Some(digest), Status::Skipped.into())),
        };
        let (entries, hash) =
            (self.drafts.entries(policy, repository, &digest), requirements.hash());
        let standing = entries.iter().find(|entry| entry.requirements == hash);
        let standing = standing.map(|entry| entry.evidence.clone());
        let via =
            entries.iter().flat_map(|entry| &entry.via).chain(&chosen_from).cloned().collect();
        let trust = &self.drafts.locks.policies[policy].trust;
        let case = Case { trust, requirements, repository: repository.clone(), digest, via };
        Ok(Located { wanted, case, chosen_from, standing })
    }

    /// Whether some lock already says all that an entry for this would.
    fn is_recorded(&self, it: &Located<'_>) -> bool {
        let entries = self.drafts.entries(it.wanted.policy, &it.case.repository, &it.case.digest);
        it.standing.is_some()
            && (it.wanted.image.tag().is_none() || self.pin(it.wanted) == Some(&it.case.digest))
            && it
                .chosen_from
                .iter()
                .all(|index| entries.iter().any(|entry| entry.via.contains(index)))
    }

    fn entry(&self, it: &Located<'_>, evidence: BTreeSet<Signed>, now: Timestamp) -> Entry {
        let platform = it.wanted.platform.as_ref().filter(|_| it.chosen_from.is_some());
        Entry {
            policy: self.drafts.locks.policies[it.wanted.policy].name.clone(),
            repository: it.case.repository.clone(),
            digest: it.case.digest.clone(),
            tags: it.wanted.image.tag().cloned().into_iter().collect(),
            via: it.case.via.clone(),
            platform: platform.map(ToString::to_string),
            evidence,
            verified: now,
            requirements: it.case.requirements.hash(),
        }
    }
}

/// Adds an entry to a lock, keeping the tags and indexes that its digest already has there.
pub(super) fn record(lock: &mut Lock, mut entry: Entry) {
    if let Some(old) = lock.get(&entry.policy, &entry.repository, &entry.digest) {
        if entry.tags.is_subset(&old.tags) {
            entry.verified = old.verified;
        }
        entry.tags.extend(old.tags.iter().cloned());
        entry.via.extend(old.via.iter().cloned());
        entry.platform = entry.platform.or(old.platform.clone());
    }
    lock.insert(entry);
}

fn target(wanted: &Wanted) -> Target {
    (wanted.image.clone(), wanted.platform.clone())
}

fn failure(wanted: &Wanted, problem: Problem) -> Status {
    if wanted.optional { Status::Warned(problem) } else { Status::Failed(problem) }
}
