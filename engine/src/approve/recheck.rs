//! Checks approvals again, from their evidence.

use std::collections::BTreeMap;

use jiff::Timestamp;
use preclear_model::image::{Digest, Reference, Tag};
use preclear_model::lock::Entry;
use preclear_model::policy::Need;
use preclear_verifier::{Platform, Problem, ProblemKind, Resolved};

use super::lookup::{Case, Name, Registries};
use super::report::{Report, Status, Subject};
use crate::store::{Drafts, LockFile, LockId};
use crate::{Code, Context, Diagnostic, LoadedPolicy, Result, TrustedApprovals};

/// Which approvals a run checks again.
pub(super) struct Recheck {
    pub locks: Vec<LockId>,
    pub drop_failed: bool,
}

/// An entry to verify.
struct Claim<'a> {
    policy: &'a LoadedPolicy,
    lock: LockId,
    entry: Entry,
    origin: Origin,
}

#[derive(Clone, PartialEq)]
enum Origin {
    Trusted,
    /// It is in an unsigned or damaged lock.
    Untrusted,
    /// It is in no lock: an untrusted one has this tag, which proves to point here now.
    MovedTag(Tag),
}

impl Recheck {
    /// Brings the drafts up to date. An untrusted lock's draft gets only what passes here.
    pub(super) fn carry_out(
        &self,
        registries: &Registries<'_>,
        drafts: &mut Drafts<'_>,
        report: &mut Report,
        context: &Context<'_>,
    ) -> Result<()> {
        if self.locks.is_empty() {
            return Ok(());
        }
        let trusted = drafts.approvals();
        let mut claims = Vec::new();
        let mut untrusted = Vec::new();
        for file in self.locks.iter().map(|id| &drafts.locks[*id]) {
            claims.extend(trusted_claims(file, &trusted));
            untrusted.extend(untrusted_claims(file)?);
        }
        confirm_indexes(registries, &mut untrusted, report);
        resolve_tags(registries, &mut untrusted, report, context.now);
        claims.extend(untrusted);

        let mut cases = Vec::new();
        for claim in claims {
            let Entry { repository, digest, via, .. } = claim.entry.clone();
            if let Need::Lock(requirements) = claim.policy.need(&repository) {
                cases.push((
                    Case { policy: claim.policy, requirements, repository, digest, via },
                    claim,
                ));
            } else if claim.origin != Origin::Trusted {
                let problem = Problem::refused("the policy has no use for an entry for it");
                report.add(claim.subject(), Status::Dropped(problem));
            }
        }
        let answers = registries.verify(&cases.iter().map(|(case, _)| case).collect::<Vec<_>>());
        let mut unproven: BTreeMap<LockId, Vec<String>> = BTreeMap::new();
        for ((case, claim), answer) in cases.into_iter().zip(answers) {
            let subject = claim.subject();
            let status = match answer {
                Ok(verified) => {
                    let evidence = verified.into_evidence();
                    if evidence.is_empty() && claim.origin != Origin::Trusted {
                        unproven
                            .entry(claim.lock)
                            .or_default()
                            .push(claim.entry.image().to_string());
                    }
                    let entry = Entry {
                        evidence: evidence.clone(),
                        requirements: case.requirements.hash(),
                        verified: claim.entry.verified.min(context.now),
                        ..claim.entry
                    };
                    drafts.add(claim.lock, entry);
                    Status::Verified(evidence)
                }
                Err(problem) if matches!(claim.origin, Origin::MovedTag(_)) => lost(problem),
                Err(problem) if self.drop_failed && problem.kind == ProblemKind::Refused => {
                    drafts.edit(claim.lock).remove(&claim.entry);
                    Status::Dropped(problem)
                }
                Err(problem) => Status::Failed(problem),
            };
            report.add(subject, status);
        }
        for (lock, images) in unproven {
            let name = &drafts.locks[lock].name;
            let message = format!(
                "these entries of {name} rest on no evidence, so only their existence was checked"
            );
            let help = format!("make sure that you know each of them:\n{}", images.join("\n"));
            report.warnings.push(Diagnostic::warning(Code::NoEvidence, message).help(help));
        }
        Ok(())
    }
}

fn trusted_claims<'a>(file: &LockFile<'a>, trusted: &TrustedApprovals<'_>) -> Vec<Claim<'a>> {
    let mut claims = Vec::new();
    for entry in file.trusted().into_iter().flat_map(|lock| lock.entries()) {
        let Some(policy) = file.reader(&entry.policy) else { continue };
        // A revoked entry admits nothing, and its evidence may well have been withdrawn.
        if !trusted
            .of(policy)
            .is_some_and(|approvals| approvals.revoked().contains_key(&entry.digest))
        {
            claims.push(Claim {
                policy,
                lock: file.id,
                entry: entry.clone(),
                origin: Origin::Trusted,
            });
        }
    }
    claims
}

fn untrusted_claims<'a>(file: &LockFile<'a>) -> Result<Vec<Claim<'a>>, Diagnostic> {
    let claims = file.claims()?.unwrap_or_default();
    let claim = |entry: &Entry| {
        let policy =
            file.reader(&entry.policy).ok_or_else(|| file.holds_entries_of(&entry.policy))?;
        Ok(Claim { policy, lock: file.id, entry: entry.clone(), origin: Origin::Untrusted })
    };
    claims.entries().map(claim).collect()
}

/// Keeps an index in `via` only if the entry is its child for that platform. Otherwise a line that
/// names a revoked digest there would be signed, and would revoke the entry.
fn confirm_indexes(registries: &Registries<'_>, claims: &mut [Claim<'_>], report: &mut Report) {
    let index_name = |entry: &Entry, index: &Digest| name(entry, None, Some(index));
    let entries = claims.iter().map(|claim| &claim.entry);
    let names = entries
        .flat_map(|entry| entry.via.iter().map(|index| (index_name(entry, index), Vec::new())));
    let resolved = registries.resolve(names.collect());
    for Claim { policy, entry, .. } in claims {
        for index in std::mem::take(&mut entry.via) {
            let name = index_name(entry, &index);
            let problem = match resolved.get(&name) {
                Some(Ok(Resolved::Found { digest, via: Some(_) })) if *digest == entry.digest => {
                    entry.via.insert(index);
                    continue;
                }
                Some(Err(problem)) => problem.clone(),
                _ => Problem::refused(format!("it does not list {}", entry.digest)),
            };
            report.add(Subject::new(policy, name.0, None), lost(problem));
        }
    }
}

/// Takes every tag off its entry, and puts it where the registry says that it points. Otherwise a
/// line could pin a tag to any other image that passes.
fn resolve_tags(
    registries: &Registries<'_>,
    claims: &mut Vec<Claim<'_>>,
    report: &mut Report,
    now: Timestamp,
) {
    let tag_name = |entry: &Entry, tag: &Tag| name(entry, Some(tag), None);
    let entries = claims.iter().map(|claim| &claim.entry);
    let names =
        entries.flat_map(|entry| entry.tags.iter().map(|tag| (tag_name(entry, tag), Vec::new())));
    let resolved = registries.resolve(names.collect());
    let mut moved = Vec::new();
    for Claim { policy, lock, entry, .. } in claims.iter_mut() {
        for tag in std::mem::take(&mut entry.tags) {
            let name = tag_name(entry, &tag);
            match resolved.get(&name) {
                Some(Ok(Resolved::Found { digest, via })) if *digest == entry.digest => {
                    entry.tags.insert(tag);
                    entry.via.extend(via.clone());
                }
                Some(Ok(Resolved::Found { digest, via })) => {
                    let entry = Entry {
                        digest: digest.clone(),
                        tags: [tag.clone()].into(),
                        via: via.iter().cloned().collect(),
                        platform: entry.platform.clone().filter(|_| via.is_some()),
                        verified: now,
                        ..entry.clone()
                    };
                    moved.push(Claim { policy, lock: *lock, entry, origin: Origin::MovedTag(tag) });
                }
                Some(Err(problem)) => {
                    report.add(Subject::new(policy, name.0, None), lost(problem.clone()))
                }
                Some(Ok(Resolved::Unchanged)) | None => {}
            }
        }
    }
    claims.extend(moved);
}

fn name(entry: &Entry, tag: Option<&Tag>, digest: Option<&Digest>) -> Name {
    let platform = entry.platform.as_ref().and_then(|platform| platform.parse::<Platform>().ok());
    (Reference::new(entry.repository.clone(), tag.cloned(), digest.cloned()), platform)
}

/// A tag or an index that leads nowhere good leaves the lock. Its digest is judged on its own.
fn lost(problem: Problem) -> Status {
    if problem.kind == ProblemKind::Refused {
        Status::Dropped(problem)
    } else {
        Status::Failed(problem)
    }
}

impl Claim<'_> {
    fn subject(&self) -> Subject {
        let Entry { repository, digest, .. } = &self.entry;
        let tag = match &self.origin {
            Origin::MovedTag(tag) => Some(tag.clone()),
            Origin::Trusted | Origin::Untrusted => None,
        };
        let image = Reference::new(repository.clone(), tag, Some(digest.clone()));
        Subject::new(self.policy, image, None).with_digest(Some(digest))
    }
}
