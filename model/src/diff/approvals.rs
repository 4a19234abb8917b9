//! Compares where approvals come from, and what they are.

use std::collections::{BTreeMap, BTreeSet};

use super::{Changes, Effect, Version, list};
use crate::approval::Approvals;
use crate::image::{Digest, Repository, Tag};
use crate::policy::{Need, Policy, Unmatched};

pub(super) fn compare(old: Version<'_>, new: Version<'_>, changes: &mut Changes<'_>) {
    let (was, is) = (stores(old.policy), stores(new.policy));
    for (noun, path) in is.difference(&was) {
        changes.add(Effect::Loosens, noun, path, "is now read");
    }
    for (noun, path) in was.difference(&is) {
        changes.add(Effect::Tightens, noun, path, "is no longer read");
    }
    lifts(old.policy, new.policy, changes);
    let (was, is) = (old.approvals.revoked(), new.approvals.revoked());
    for (digest, reason) in was.iter().filter(|(digest, _)| !is.contains_key(digest)) {
        changes
            .add(Effect::Loosens, "digest", digest, "is no longer revoked")
            .was(reason);
    }
    for (digest, reason) in is.iter().filter(|(digest, _)| !was.contains_key(digest)) {
        changes
            .add(Effect::Revoked, "digest", digest, "is revoked")
            .now(reason);
    }
    let (was, is) = (old.approvals.revoked_tags(), new.approvals.revoked_tags());
    for ((name, tag), reason) in was.iter().filter(|(tag, _)| !is.contains_key(tag)) {
        changes
            .add(
                Effect::Loosens,
                "tag",
                format!("{name}:{tag}"),
                "is no longer revoked",
            )
            .was(reason);
    }
    for ((name, tag), reason) in is.iter().filter(|(tag, _)| !was.contains_key(tag)) {
        changes
            .add(
                Effect::Revoked,
                "tag",
                format!("{name}:{tag}"),
                "is revoked",
            )
            .now(reason);
    }
    approvals(old.approvals, new, changes);
    tags(old.approvals, new.approvals, changes);
}

/// The paths that a policy reads approvals from, each with what it is called.
fn stores(policy: &Policy) -> BTreeSet<(&'static str, &str)> {
    let locks = policy.locks.iter().map(|path| ("lock", path.as_str()));
    let records = ("folder of records", policy.approvals.as_str());
    locks.chain([records]).collect()
}

/// An entry that arrives lifted counts too: it would end the same entry in a cluster that has it.
fn lifts(old: &Policy, new: &Policy, changes: &mut Changes<'_>) {
    let mut known: Vec<_> = old
        .revocations
        .iter()
        .filter(|it| !it.is_in_force())
        .collect();
    for revocation in &new.revocations {
        let Some(why) = &revocation.lifted else {
            continue;
        };
        let position = known
            .iter()
            .position(|it| (&it.digest, &it.reason) == (&revocation.digest, &revocation.reason));
        if let Some(position) = position {
            known.swap_remove(position);
        } else {
            changes
                .add(
                    Effect::Loosens,
                    "revocation of",
                    &revocation.digest,
                    "is lifted",
                )
                .was(&revocation.reason)
                .now(why);
        }
    }
}

fn approvals(old: &Approvals, new: Version<'_>, changes: &mut Changes<'_>) {
    let (old_tags, new_tags) = (tags_by_digest(old), tags_by_digest(new.approvals));
    let shown = |tags: Option<&Vec<&Tag>>| list(tags.into_iter().flatten());
    for image @ (repository, digest) in new.approvals.approved() {
        if !old.approves(repository, digest) {
            let subject = format!("{repository}@{digest}");
            changes
                .add(Effect::Admitted, "image", subject, "is approved")
                .now(shown(new_tags.get(&image)));
        }
    }
    let stale = new
        .approvals
        .stale()
        .iter()
        .map(|it| (&it.repository, &it.digest));
    let stale = BTreeSet::from_iter(stale);
    for image @ (repository, digest) in old
        .approved()
        .filter(|(name, digest)| !new.approvals.approves(name, digest))
    {
        let what = match new.policy.need(repository) {
            _ if new.approvals.revoked().contains_key(digest) => "is revoked",
            Need::Never(_) => "is under a rule that admits nothing",
            Need::Unmatched if new.policy.unmatched == Unmatched::Deny => "matches no rule",
            Need::Approval(wanted) if wanted.needs_approval() => match stale.contains(&image) {
                true => "is stale until it is verified again",
                false => "is no longer approved",
            },
            // It needs no approval now, which a change to the rules has said.
            _ => continue,
        };
        let subject = format!("{repository}@{digest}");
        changes
            .add(Effect::Refused, "image", subject, what)
            .was(shown(old_tags.get(&image)));
    }
}

fn tags_by_digest(approvals: &Approvals) -> BTreeMap<(&Repository, &Digest), Vec<&Tag>> {
    let mut tags = BTreeMap::<_, Vec<_>>::new();
    for (repository, tag, digest) in approvals.pins() {
        tags.entry((repository, digest)).or_default().push(tag);
    }
    tags
}

/// A tag that comes or goes with its digest's approval is told with that.
fn tags(old: &Approvals, new: &Approvals, changes: &mut Changes<'_>) {
    let all: BTreeSet<_> = old
        .pins()
        .chain(new.pins())
        .map(|(name, tag, _)| (name, tag))
        .collect();
    for (name, tag) in all {
        let is_told = |digest| old.approves(name, digest) != new.approves(name, digest);
        let subject = format_args!("{name}:{tag}");
        match (old.resolve(name, tag), new.resolve(name, tag)) {
            (Some(was), Some(is)) if was != is => changes
                .add(Effect::Moved, "tag", subject, "moves")
                .was(was)
                .now(is),
            (None, Some(is)) if !is_told(is) => changes
                .add(Effect::Moved, "tag", subject, "is now locked")
                .now(is),
            (Some(was), None) if !is_told(was) => changes
                .add(Effect::Moved, "tag", subject, "is no longer locked")
                .was(was),
            _ => continue,
        };
    }
}
