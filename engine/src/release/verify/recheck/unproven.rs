//! Asks the registry about the tags and indexes that an unsigned or damaged record claims.

use jiff::Timestamp;
use preclear_model::approval::Entry;
use preclear_model::image::{Digest, Reference, Tag};
use preclear_verifier::{Platform, Problem, ProblemKind, Resolved};

use super::claim::{Claim, Origin};
use crate::release::verify::lookup::{Name, Registries, name};
use crate::release::verify::report::{Report, Status, Subject, code_of};

impl Claim<'_> {
    fn platform(&self) -> Option<Platform> {
        self.entry.platform.as_ref()?.parse().ok()
    }

    fn index_name(&self, index: &Digest) -> Name {
        (
            Reference::new(self.entry.repository.clone(), None, Some(index.clone())),
            self.platform(),
        )
    }

    fn tag_name(&self, tag: &Tag) -> Name {
        name(
            self.policy,
            &self.entry.repository,
            tag,
            self.platform().as_ref(),
        )
    }
}

/// Keeps an index in `via` only if the entry is its child for that platform. Otherwise a line that
/// names a revoked digest there would be signed, and would revoke the entry.
pub(super) fn confirm_indexes(
    registries: &Registries<'_>,
    claims: &mut [Claim<'_>],
    report: &mut Report,
) {
    let names = claims
        .iter()
        .flat_map(|claim| claim.entry.via.iter().map(|index| claim.index_name(index)));
    let resolved = registries.resolve(names.map(|name| (name, Vec::new())).collect());
    for claim in claims {
        for index in std::mem::take(&mut claim.entry.via) {
            let name = claim.index_name(&index);
            let problem = match resolved.get(&name) {
                Some(Ok(Resolved::Found { digest, via }))
                    if via.is_some() && *digest == claim.entry.digest =>
                {
                    claim.entry.via.insert(index);
                    continue;
                }
                Some(Err(problem)) => problem.clone(),
                _ => Problem::refused(format!("it does not list {}", claim.entry.digest)),
            };
            report.add(Subject::stored(claim.policy, &name.0), lost(problem));
        }
    }
}

/// Takes every tag off its entry, and puts it where the registry says that it points. Otherwise a
/// line could pin a tag to any other image that passes.
pub(super) fn resolve_tags(
    registries: &Registries<'_>,
    claims: &mut Vec<Claim<'_>>,
    report: &mut Report,
    now: Timestamp,
) {
    let names = claims
        .iter()
        .flat_map(|claim| claim.entry.tags.iter().map(|tag| claim.tag_name(tag)));
    let resolved = registries.resolve(names.map(|name| (name, Vec::new())).collect());
    let mut moved = Vec::new();
    for claim in claims.iter_mut() {
        for tag in std::mem::take(&mut claim.entry.tags) {
            let name = claim.tag_name(&tag);
            let (policy, entry) = (claim.policy, &mut claim.entry);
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
                        entry,
                        grounds: [].into(),
                        origin: Origin::MovedTag(tag),
                    });
                }
                Some(Err(problem)) => {
                    report.add(Subject::stored(policy, &name.0), lost(problem.clone()))
                }
                Some(Ok(Resolved::Unchanged)) | None => {}
            }
        }
    }
    claims.extend(moved);
}

/// A tag or an index that leads nowhere good leaves the record. Its digest is judged on its own.
pub(super) fn lost(problem: Problem) -> Status {
    match problem.kind {
        ProblemKind::Refused => Status::Dropped(problem),
        _ => Status::Failed(code_of(&problem), problem),
    }
}
