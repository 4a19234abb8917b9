//! Revokes images, under every name that is known for them.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use preclear_model::approval::Links;
use preclear_model::image::{Digest, Reference, Repository, Tag};
use preclear_model::policy::{self, Admit, Policy};
use serde::Serialize;
use serde_json::{Value, json};

use super::emergency::{Change, Emergency};
use super::gaps::gaps;
use super::known::Known;
use super::{Files, Report};
use crate::words::one_line;
use crate::{Code, Context, Finding, Result};

/// An image to revoke.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Image {
    /// With the tag that was written beside it, if any.
    Digest(Digest, Option<(Repository, Tag)>),
    /// The digest that this tag is approved for.
    Tag(Repository, Tag),
}

impl FromStr for Image {
    type Err = Finding;

    fn from_str(text: &str) -> Result<Self, Finding> {
        if let Ok(digest) = text.parse() {
            return Ok(Self::Digest(digest, None));
        }
        // A digest that is cut short would read as a tag of the repository `sha256`.
        let image = text
            .parse::<Reference>()
            .ok()
            .filter(|_| !text.starts_with("sha256:"));
        let tag = image
            .as_ref()
            .and_then(|image| Some((image.repository().clone(), image.tag()?.clone())));
        match (image.as_ref().and_then(Reference::digest), tag) {
            (Some(digest), tag) => Ok(Self::Digest(digest.clone(), tag)),
            (None, Some((repository, tag))) => Ok(Self::Tag(repository, tag)),
            (None, None) => Err(Finding::invalid(
                "write `name:tag`, or `sha256:` and all 64 digits",
            )),
        }
    }
}

/// What to revoke.
#[derive(Debug, Clone)]
pub struct Revocation {
    pub images: Vec<Image>,
    /// Refusals quote this.
    pub reason: String,
}

/// What a revocation did.
#[derive(Debug, Serialize)]
pub struct Revoked {
    /// The digests that were named, or that the tags stand for.
    pub digests: BTreeSet<Digest>,
    /// The approvals that admit nothing any more, in order.
    pub affected: Vec<Affected>,
    /// The files that changed.
    #[serde(flatten)]
    pub report: Report,
}

/// An approval that a revocation ends.
#[derive(Debug, Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Affected {
    /// The name of the policy that had it.
    pub policy: String,
    /// Where it was approved.
    pub repository: Repository,
    /// A revoked digest, a child of one, or an index that holds one.
    pub digest: Digest,
    /// The tags that it was approved under.
    pub tags: BTreeSet<Tag>,
    /// The indexes that it was approved through.
    pub via: BTreeSet<Digest>,
}

/// Adds the revocation to every policy, and to every compiled folder of the project. Doing it again
/// changes nothing.
pub fn revoke(revocation: &Revocation, files: &Files, context: &Context<'_>) -> Result<Revoked> {
    let mut emergency = Emergency::read(files, context)?;
    let wanted = resolve(revocation, &emergency.known)?;
    let reached: BTreeSet<_> = wanted
        .iter()
        .flat_map(policy::Revocation::digests)
        .collect();
    let affected = affected(&emergency, &reached);
    let gaps = gaps(&emergency, &wanted, &reached);
    emergency.findings.extend(gaps);

    let all: Vec<_> = (0..emergency.known.len()).collect();
    for &index in &all {
        let (policy, links) = (
            &emergency.files.policies[index].before,
            emergency.known[index].links(),
        );
        let entries: Vec<_> = wanted
            .iter()
            .filter_map(|wanted| entry(policy, wanted, &links))
            .collect();
        emergency.files.add(index, "revoked", &entries)?;
    }
    let digests = wanted.iter().map(|it| it.digest.clone()).collect();
    Ok(Revoked {
        digests,
        affected,
        report: emergency.write(&all, Change::Revocation)?,
    })
}

/// One for each digest, with the children and the indexes that any policy knows for it. Its tags
/// are only those that were named: under another policy, a tag may stand for another digest.
fn resolve(revocation: &Revocation, known: &[Known]) -> Result<Vec<policy::Revocation>, Finding> {
    let mut by_tag = BTreeMap::<_, Vec<_>>::new();
    let mut links = Links::default();
    for known in known {
        known.add_to(&mut links);
        for (repository, digest, tags, _) in known.each() {
            for name in known.mirrors.all_names(repository) {
                for tag in tags {
                    by_tag.entry((name.clone(), tag)).or_default().push(digest);
                }
            }
        }
    }

    let mut named = BTreeMap::<&Digest, BTreeSet<_>>::new();
    for image in &revocation.images {
        match image {
            Image::Digest(digest, tag) => {
                // A tag that has a record is refused for as long as it stands for the digest.
                let unrecorded = tag
                    .iter()
                    .filter(|(repository, tag)| !by_tag.contains_key(&(repository.clone(), tag)));
                named.entry(digest).or_default().extend(unrecorded.cloned());
            }
            Image::Tag(repository, tag) => {
                let digests = by_tag.get(&(repository.clone(), tag)).ok_or_else(|| {
                    let error = Finding::error(Code::InvalidUsage, format!("no approval has the tag {repository}:{tag}, so its digest is unknown"));
                    error.help(format!("write `{repository}:{tag}@sha256:…`. A Pod's status has the digest as `imageID`"))
                })?;
                for digest in digests {
                    named.entry(digest).or_default();
                }
            }
        }
    }
    let reason = one_line(&revocation.reason);
    let each = named.into_iter().map(|(digest, tags)| policy::Revocation {
        tags,
        ..links.widen(&policy::Revocation::new(digest.clone(), &reason))
    });
    Ok(each.collect())
}

/// What the policy lacks of a revocation, if anything. With it written out, deleting a record
/// brings nothing back.
fn entry(policy: &Policy, wanted: &policy::Revocation, links: &Links<'_>) -> Option<Value> {
    let admits_tags = |repository| {
        policy
            .rules_for(repository)
            .iter()
            .any(|rule| rule.admit == Admit::ApprovedTag)
    };
    let recorded = links.widen(wanted).tags;
    let tags = recorded
        .iter()
        .filter(|tag| wanted.tags.contains(tag) || admits_tags(&tag.0));
    let tags = tags.filter(|tag| !policy.revoked_tags.contains_key(tag));
    let unlisted = |digests: &BTreeSet<Digest>| {
        digests
            .iter()
            .filter(|it| !policy.revoked.contains_key(it))
            .map(ToString::to_string)
            .collect()
    };
    let lists: [(_, Vec<_>); 3] = [
        ("children", unlisted(&wanted.children)),
        ("indexes", unlisted(&wanted.indexes)),
        (
            "tags",
            tags.map(|(repository, tag)| format!("{repository}:{tag}"))
                .collect(),
        ),
    ];

    let earlier = policy
        .revocations
        .iter()
        .find(|it| it.digest == wanted.digest && it.is_in_force());
    if earlier.is_some() && lists.iter().all(|(_, list)| list.is_empty()) {
        return None;
    }
    let mut entry = json!({"digest": wanted.digest, "reason": earlier.unwrap_or(wanted).reason});
    for (field, list) in lists.into_iter().filter(|(_, list)| !list.is_empty()) {
        entry[field] = list.into();
    }
    Some(entry)
}

fn affected(emergency: &Emergency<'_>, reached: &BTreeSet<&Digest>) -> Vec<Affected> {
    let mut affected = Vec::new();
    for (draft, known) in emergency.files.policies.iter().zip(&emergency.known) {
        for (repository, digest, tags, via) in known
            .each()
            .filter(|(_, digest, ..)| reached.contains(digest))
        {
            affected.push(Affected {
                policy: draft.before.name.clone(),
                repository: repository.clone(),
                digest: digest.clone(),
                tags: tags.clone(),
                via: via.clone(),
            });
        }
    }
    affected.sort();
    affected.dedup_by(|a, b| {
        (&a.policy, &a.repository, &a.digest) == (&b.policy, &b.repository, &b.digest)
    });
    affected
}
