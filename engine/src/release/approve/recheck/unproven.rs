//! Asks the registry about the tags and indexes that an unsigned or damaged file claims.

use jiff::Timestamp;
use preclear_model::approval::Entry;
use preclear_model::image::{Digest, Reference, Tag};
use preclear_model::policy::Policy;
use preclear_verifier::{Platform, Problem, ProblemKind, Resolved};

use super::claim::{Claim, Origin};
use crate::release::approve::lookup::{Name, Registries};
use crate::release::approve::report::{Report, Status, Subject};
use crate::release::approve::requests::platform_of_tag;

/// Keeps an index in `via` only if the entry is its child for that platform. Otherwise a line that
/// names a revoked digest there would be signed, and would revoke the entry.
pub(super) fn confirm_indexes(
    registries: &Registries<'_>,
    claims: &mut [Claim<'_>],
    report: &mut Report,
) {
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
pub(super) fn resolve_tags(
    registries: &Registries<'_>,
    claims: &mut Vec<Claim<'_>>,
    report: &mut Report,
    now: Timestamp,
) {
    let tag_name = |policy: &Policy, entry: &Entry, tag: &Tag| {
        let (image, platform) = name(entry, Some(tag), None);
        (
            image,
            platform_of_tag(policy, &entry.repository, platform.as_ref()),
        )
    };
    let names = claims.iter().flat_map(|Claim { policy, entry, .. }| {
        entry
            .tags
            .iter()
            .map(|tag| (tag_name(policy, entry, tag), Vec::new()))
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
            let name = tag_name(policy, entry, &tag);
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
pub(super) fn lost(problem: Problem) -> Status {
    if problem.kind == ProblemKind::Refused {
        Status::Dropped(problem)
    } else {
        Status::Failed(problem)
    }
}
