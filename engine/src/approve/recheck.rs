//! Checks approvals again, from their evidence.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use jiff::Timestamp;
use preclear_model::image::{Digest, Reference, Repository, Tag};
use preclear_model::lock::Entry;
use preclear_model::policy::{Ground, Need};
use preclear_verifier::{Platform, Problem, ProblemKind, Resolved};

use super::lookup::{Case, Name, Registries};
use super::report::{Report, Status, Subject};
use crate::promotion::{self, Gate};
use crate::store::{LockFile, Place, Record, Records, Store};
use crate::{Code, Context, Diagnostic, LoadedPolicy, Result};

/// Which approvals a run checks again.
#[derive(Default)]
pub(crate) struct Recheck {
    pub places: Vec<Place>,
    pub drop_failed: bool,
}

/// The entries to verify.
#[derive(Default)]
pub(super) struct Claims<'a> {
    trusted: Vec<Claim<'a>>,
    /// Those of unsigned or damaged files.
    unproven: Vec<Claim<'a>>,
}

struct Claim<'a> {
    policy: &'a LoadedPolicy,
    place: Place,
    /// The record that holds it.
    file: Option<PathBuf>,
    entry: Entry,
    origin: Origin,
}

#[derive(Clone, PartialEq)]
enum Origin {
    Trusted,
    Untrusted,
    /// It is in no file: an untrusted one has this tag, which proves to point here now.
    MovedTag(Tag),
}

impl Recheck {
    pub(super) fn claims<'a>(&self, store: &Store<'a>) -> Result<Claims<'a>> {
        let mut claims = Claims::default();
        for place in &self.places {
            match place {
                Place::Lock(id) => claims.add_lock(&store.drafts.locks[*id])?,
                Place::Records(id) => store
                    .records(*id)
                    .into_iter()
                    .for_each(|records| claims.add_records(records)),
            }
        }
        Ok(claims)
    }

    /// Brings the store up to date. Of what was untrusted, it gets only what passes here.
    pub(super) fn carry_out<'a>(
        &self,
        claims: Claims<'a>,
        registries: &Registries<'_>,
        store: &mut Store<'a>,
        report: &mut Report,
        context: &Context<'_>,
    ) -> Result<()> {
        if self.places.is_empty() {
            return Ok(());
        }
        let Claims {
            trusted: mut claims,
            mut unproven,
        } = claims;
        confirm_indexes(registries, &mut unproven, report);
        resolve_tags(registries, &mut unproven, report, context.now);
        claims.extend(unproven);

        let trusted = store.approvals();
        let mut cases = Vec::new();
        for claim in claims {
            let Entry {
                repository,
                digest,
                via,
                ..
            } = claim.entry.clone();
            let is_revoked = trusted
                .of(claim.policy)
                .is_some_and(|approvals| approvals.revoked().contains_key(&digest));
            match (claim.policy.need(&repository), &claim.origin) {
                (Need::Lock(requirements), origin) if !is_revoked || *origin != Origin::Trusted => {
                    cases.push((
                        Case {
                            policy: claim.policy,
                            requirements,
                            repository,
                            digest,
                            via,
                        },
                        claim,
                    ));
                }
                // It admits nothing, and its evidence may well have been withdrawn.
                (_, Origin::Trusted) => claim.carry_over(store),
                _ => report.add(
                    claim.subject(),
                    Status::Dropped(Problem::refused(
                        "the policy has no use for an entry for it",
                    )),
                ),
            }
        }
        let answers = registries.verify(&cases.iter().map(|(case, _)| case).collect::<Vec<_>>());
        let mut without_evidence: BTreeMap<Place, Vec<String>> = BTreeMap::new();
        for ((case, claim), mut answer) in cases.into_iter().zip(answers) {
            let is_trusted = claim.origin == Origin::Trusted;
            if is_trusted {
                answer = answer.map_err(|problem| registries.unless_hidden(&claim.entry, problem));
            }
            for wanted in promotion::required(&case.requirements) {
                let gate = Gate {
                    store,
                    trusted: &trusted,
                    now: context.now,
                };
                if !(is_trusted && promotion::is_recorded(wanted, &claim.entry))
                    && let Some(problem) = gate.objection(wanted, &case.repository, &case.digest)?
                {
                    answer = Err(problem);
                }
            }
            let subject = claim.subject();
            let status = match answer {
                Ok(verified) => {
                    let grounds = verified.grounds().clone();
                    let mut evidence = verified.into_evidence();
                    if evidence.is_empty() && !is_trusted {
                        without_evidence
                            .entry(claim.place)
                            .or_default()
                            .push(claim.entry.image().to_string());
                    }
                    evidence.extend(
                        promotion::required(&case.requirements).map(promotion::as_evidence),
                    );
                    let entry = Entry {
                        evidence: evidence.clone(),
                        requirements: case.requirements.hash(),
                        verified: claim.entry.verified.min(context.now),
                        ..claim.entry.clone()
                    };
                    claim.restate(entry, grounds, store);
                    Status::Verified(evidence)
                }
                Err(problem) if matches!(claim.origin, Origin::MovedTag(_)) => lost(problem),
                Err(problem) if self.drop_failed && problem.kind == ProblemKind::Refused => {
                    claim.remove(store);
                    Status::Dropped(problem)
                }
                Err(problem) => Status::Failed(problem),
            };
            report.add(subject, status);
        }
        for (place, images) in without_evidence {
            let name = store.name(place);
            let message = format!(
                "these entries of {name} rest on no evidence, so only their existence was checked"
            );
            let help = format!(
                "make sure that you know each of them:\n{}",
                images.join("\n")
            );
            report
                .warnings
                .push(Diagnostic::warning(Code::NoEvidence, message).help(help));
        }
        for place in &self.places {
            store.renew(*place);
        }
        Ok(())
    }
}

impl<'a> Claims<'a> {
    /// Their tags will be resolved again.
    pub(super) fn unproven_repositories(&self) -> impl Iterator<Item = &Repository> {
        self.unproven.iter().map(|claim| &claim.entry.repository)
    }

    fn add_lock(&mut self, file: &LockFile<'a>) -> Result<(), Diagnostic> {
        let claim = |entry: &Entry, origin| {
            let policy = file.reader(&entry.policy)?;
            Some(Claim {
                policy,
                place: Place::Lock(file.id),
                file: None,
                entry: entry.clone(),
                origin,
            })
        };
        let entries = file.trusted().into_iter().flat_map(|lock| lock.entries());
        self.trusted
            .extend(entries.filter_map(|entry| claim(entry, Origin::Trusted)));
        for entry in file.claims()?.unwrap_or_default().entries() {
            self.unproven.push(
                claim(entry, Origin::Untrusted)
                    .ok_or_else(|| file.holds_entries_of(&entry.policy))?,
            );
        }
        Ok(())
    }

    fn add_records(&mut self, records: &Records<'a>) {
        let policy = records.policy;
        let claim = |path: &PathBuf, record: &Record, origin| Claim {
            policy,
            place: Place::Records(policy.id),
            file: Some(path.clone()),
            entry: record.entry.clone(),
            origin,
        };
        self.trusted.extend(
            records
                .stored()
                .map(|stored| claim(&stored.path, &stored.record, Origin::Trusted)),
        );
        let rejected = records.rejected().iter();
        self.unproven.extend(rejected.filter_map(|rejected| {
            Some(claim(
                &rejected.path,
                rejected.claim.as_ref()?,
                Origin::Untrusted,
            ))
        }));
    }
}

/// Keeps an index in `via` only if the entry is its child for that platform. Otherwise a line that
/// names a revoked digest there would be signed, and would revoke the entry.
fn confirm_indexes(registries: &Registries<'_>, claims: &mut [Claim<'_>], report: &mut Report) {
    let index_name = |entry: &Entry, index: &Digest| name(entry, None, Some(index));
    let entries = claims.iter().map(|claim| &claim.entry);
    let names = entries.flat_map(|entry| {
        entry
            .via
            .iter()
            .map(|index| (index_name(entry, index), Vec::new()))
    });
    let resolved = registries.resolve(names.collect());
    for Claim { policy, entry, .. } in claims {
        for index in std::mem::take(&mut entry.via) {
            let name = index_name(entry, &index);
            let problem = match resolved.get(&name) {
                Some(Ok(Resolved::Found {
                    digest,
                    via: Some(_),
                })) if *digest == entry.digest => {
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
    let names = entries.flat_map(|entry| {
        entry
            .tags
            .iter()
            .map(|tag| (tag_name(entry, tag), Vec::new()))
    });
    let resolved = registries.resolve(names.collect());
    let mut moved = Vec::new();
    for Claim {
        policy,
        place,
        entry,
        ..
    } in claims.iter_mut()
    {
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
                    moved.push(Claim {
                        policy,
                        place: *place,
                        file: None,
                        entry,
                        origin: Origin::MovedTag(tag),
                    });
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
    let platform = entry
        .platform
        .as_ref()
        .and_then(|platform| platform.parse::<Platform>().ok());
    (
        Reference::new(entry.repository.clone(), tag.cloned(), digest.cloned()),
        platform,
    )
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
    /// Puts what has been proved in its place, with the time that it had.
    fn restate(self, entry: Entry, grounds: BTreeSet<Ground>, store: &mut Store<'_>) {
        match (self.place, store.records_mut(self.policy.id)) {
            (Place::Records(_), Some(records)) => {
                records.restate(Record::new(entry, grounds), self.file)
            }
            _ => store.add(self.place, entry, grounds),
        }
    }

    /// Has a trusted record that admits nothing signed again unverified, as it would be in a lock.
    /// Otherwise it would stop every run once the old key has left `approvers`.
    fn carry_over(self, store: &mut Store<'_>) {
        if let (Place::Records(id), Some(file)) = (self.place, self.file)
            && let Some(records) = store.records_mut(id)
        {
            // It must never come to count on this signature, if the revocation is lifted.
            let entry = Entry {
                requirements: Digest::of("not verified"),
                ..self.entry
            };
            records.restate(Record::new(entry, BTreeSet::new()), Some(file));
        }
    }

    fn remove(self, store: &mut Store<'_>) {
        match (self.file, store.records_mut(self.policy.id)) {
            (Some(file), Some(records)) => records.remove_file(file),
            _ => drop(store.remove(self.place, &self.entry)),
        }
    }

    fn subject(&self) -> Subject {
        let Entry {
            repository, digest, ..
        } = &self.entry;
        let tag = match &self.origin {
            Origin::MovedTag(tag) => Some(tag.clone()),
            Origin::Trusted | Origin::Untrusted => None,
        };
        let image = Reference::new(repository.clone(), tag, Some(digest.clone()));
        Subject::new(self.policy, image, None).with_digest(Some(digest))
    }
}
