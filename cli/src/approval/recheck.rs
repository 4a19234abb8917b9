//! Checks the entries of a lock again, from their evidence.

use std::collections::BTreeMap;

use jiff::Timestamp;
use preclear_model::Finding;
use preclear_model::image::{Digest, Reference, Tag};
use preclear_model::lock::{Approvals, Entry};
use preclear_model::policy::Need;
use preclear_verifier::{Platform, Problem, ProblemKind, Resolved, Verifier};

use super::admit::record;
use super::ask::{self, Case};
use super::report::{Report, Status, Subject};
use crate::failure::Result;
use crate::locks::{Drafts, LockFile};
use crate::policies::Loaded;

pub(super) struct Recheck<'a> {
    pub verifier: &'a Verifier,
    pub drop_failed: bool,
}

/// An entry to verify.
struct Item<'a> {
    policy: usize,
    entry: Entry,
    /// It is not from the lock: a tag there proves to point here now.
    moved_tag: Option<&'a Tag>,
}

impl Recheck<'_> {
    /// Brings one draft up to date. An untrusted lock's draft gets only what passes here.
    pub(super) fn run(
        &self,
        drafts: &mut Drafts<'_>,
        at: usize,
        approvals: &[Approvals],
        report: &mut Report,
    ) -> Result<()> {
        let locks = drafts.locks;
        let file = &locks.files[at];
        let mut items = Vec::new();
        for entry in file.lock.entries() {
            let reader = file.readers.iter().find(|it| locks.policies[**it].name == entry.policy);
            match reader {
                None if file.trusted => {}
                None => return Err(file.holds_entries_of(&entry.policy).into()),
                // It admits nothing, and its evidence may well have been withdrawn.
                Some(policy)
                    if file.trusted && approvals[*policy].revoked().contains_key(&entry.digest) => {
                }
                Some(policy) => {
                    items.push(Item { policy: *policy, entry: entry.clone(), moved_tag: None })
                }
            }
        }
        if !file.trusted {
            self.confirm_indexes(locks.policies, &mut items, report);
            self.resolve_tags(file, locks.policies, &mut items, report);
        }
        let mut cases = Vec::new();
        for item in items {
            let (policy, Entry { repository, digest, via, .. }) =
                (&locks.policies[item.policy], item.entry.clone());
            if let Need::Lock(requirements) = policy.need(&repository) {
                let trust = &policy.trust;
                cases.push((item, Case { trust, requirements, repository, digest, via }));
            } else if !file.trusted {
                let problem = Problem::refused("the policy has no use for an entry for it");
                report.add(subject(policy, &item), Status::Dropped(problem));
            }
        }
        let answers =
            ask::verify(self.verifier, &Vec::from_iter(cases.iter().map(|(_, case)| case)));
        let (draft, mut unproven) = (&mut drafts.drafts[at], Vec::new());
        for ((item, case), answer) in cases.into_iter().zip(answers) {
            let subject = subject(&locks.policies[item.policy], &item);
            let status = match answer {
                Ok(evidence) => {
                    unproven.extend(evidence.is_empty().then(|| item.entry.image().to_string()));
                    let verified = item.entry.verified.min(Timestamp::now());
                    let requirements = case.requirements.hash();
                    record(
                        draft,
                        Entry { evidence: evidence.clone(), requirements, verified, ..item.entry },
                    );
                    Status::Verified(evidence)
                }
                Err(problem) if item.moved_tag.is_some() => lost(problem),
                Err(problem) if self.drop_failed && problem.kind == ProblemKind::Refused => {
                    draft.remove(&item.entry);
                    Status::Dropped(problem)
                }
                Err(problem) => Status::Failed(problem),
            };
            report.add(subject, status);
        }
        if !file.trusted && !unproven.is_empty() {
            report.warnings.push(
                Finding::warning(format!(
                    "these entries of {} rest on no evidence, so only their existence was checked",
                    file.name
                ))
                .help(format!("make sure that you know each of them:\n{}", unproven.join("\n"))),
            );
        }
        Ok(())
    }

    /// Keeps an index in `via` only if the entry is its child for that platform. Otherwise a line
    /// that names a revoked digest there would be signed, and would revoke the entry.
    fn confirm_indexes(&self, policies: &[Loaded], items: &mut [Item<'_>], report: &mut Report) {
        let target = |entry: &Entry, index: &Digest| {
            (Reference::new(entry.repository.clone(), None, Some(index.clone())), platform(entry))
        };
        let entries = items.iter().map(|item| &item.entry);
        let targets = entries.flat_map(|it| it.via.iter().map(|via| (target(it, via), Vec::new())));
        let resolved = ask::resolve(self.verifier, targets.collect());
        for Item { policy, entry, .. } in items {
            for index in std::mem::take(&mut entry.via) {
                let target = target(entry, &index);
                let problem = match resolved.get(&target) {
                    Some(Ok(Resolved::Found { digest, via: Some(_) }))
                        if *digest == entry.digest =>
                    {
                        entry.via.insert(index);
                        continue;
                    }
                    Some(Err(problem)) => problem.clone(),
                    _ => Problem::refused(format!("it does not list {}", entry.digest)),
                };
                report.add(Subject::new(&policies[*policy], target.0, None), lost(problem));
            }
        }
    }

    /// Takes every tag off its entry, and puts it where the registry says that it points.
    fn resolve_tags<'a>(
        &self,
        file: &'a LockFile,
        policies: &[Loaded],
        items: &mut Vec<Item<'a>>,
        report: &mut Report,
    ) {
        let target = |entry: &Entry, tag: &Tag| {
            (Reference::new(entry.repository.clone(), Some(tag.clone()), None), platform(entry))
        };
        let tagged =
            || file.lock.entries().flat_map(|entry| entry.tags.iter().map(move |tag| (entry, tag)));
        let targets: BTreeMap<_, _> =
            tagged().map(|(entry, tag)| (target(entry, tag), Vec::new())).collect();
        let resolved = ask::resolve(self.verifier, targets);
        let mut moved = Vec::new();
        for (item, entry) in items.iter_mut().zip(file.lock.entries()) {
            item.entry.tags.clear();
            for tag in &entry.tags {
                let target = target(entry, tag);
                match resolved.get(&target) {
                    Some(Ok(Resolved::Found { digest, via })) if *digest == entry.digest => {
                        item.entry.tags.insert(tag.clone());
                        item.entry.via.extend(via.clone());
                    }
                    Some(Ok(Resolved::Found { digest, via })) => moved.push(Item {
                        policy: item.policy,
                        entry: Entry {
                            digest: digest.clone(),
                            tags: [tag.clone()].into(),
                            via: via.iter().cloned().collect(),
                            platform: entry.platform.clone().filter(|_| via.is_some()),
                            verified: Timestamp::now(),
                            ..entry.clone()
                        },
                        moved_tag: Some(tag),
                    }),
                    Some(Err(problem)) => {
                        let subject = Subject::new(&policies[item.policy], target.0, None);
                        report.add(subject, lost(problem.clone()));
                    }
                    Some(Ok(Resolved::Unchanged)) | None => {}
                }
            }
        }
        items.extend(moved);
    }
}

fn platform(entry: &Entry) -> Option<Platform> {
    entry.platform.as_ref()?.parse().ok()
}

/// A tag or an index that leads nowhere good leaves the lock. Its digest is judged on its own.
fn lost(problem: Problem) -> Status {
    if problem.kind == ProblemKind::Refused {
        Status::Dropped(problem)
    } else {
        Status::Failed(problem)
    }
}

fn subject(policy: &Loaded, item: &Item<'_>) -> Subject {
    let Entry { repository, digest, .. } = &item.entry;
    let image = Reference::new(repository.clone(), item.moved_tag.cloned(), Some(digest.clone()));
    Subject { digest: Some(digest.clone()), ..Subject::new(policy, image, None) }
}
