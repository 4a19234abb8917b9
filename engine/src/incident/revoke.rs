//! Revokes digests, with the children and the tags that came from them.

use std::collections::{BTreeMap, BTreeSet};

use preclear_model::approval::Approvals;
use preclear_model::image::{Digest, Repository, Tag};
use preclear_model::policy::Admit;
use preclear_model::policy::Policy;
use serde::Serialize;
use serde_json::{Value, json};

use super::output::Change;
use super::standing::Standing;
use super::{Files, Report};
use crate::approvals::releases_and_stale;
use crate::words::one_line;
use crate::{Code, Context, Finding, Project, Result, TrustedApprovals};

/// What to revoke.
#[derive(Debug, Clone)]
pub struct Revocation {
    /// Each is refused under every name.
    pub digests: BTreeSet<Digest>,
    /// Refusals quote this.
    pub reason: String,
}

impl Revocation {
    /// These digests, for this reason.
    pub fn new(digests: impl IntoIterator<Item = Digest>, reason: &str) -> Self {
        Self {
            digests: digests.into_iter().collect(),
            reason: one_line(reason),
        }
    }
}

/// What a revocation did.
#[derive(Debug, Serialize)]
pub struct Revoked {
    /// The approvals that admit nothing any more, in order.
    pub affected: Vec<Affected>,
    /// The files that changed.
    #[serde(flatten)]
    pub report: Report,
}

/// An approval that a revocation ends.
#[derive(Debug, Serialize)]
pub struct Affected {
    /// The name of the policy that had it.
    pub policy: String,
    /// Where it was approved.
    pub repository: Repository,
    /// A revoked digest, or a child of one.
    pub digest: Digest,
    /// The tags that it was approved under.
    pub tags: BTreeSet<Tag>,
    /// The indexes that it was approved through.
    pub via: BTreeSet<Digest>,
}

/// Adds the revocation to every policy, and to the compiled folders. Doing it again changes nothing.
pub fn revoke(revocation: &Revocation, files: &Files, context: &Context<'_>) -> Result<Revoked> {
    let with_keys = Project::load(&files.policies);
    let mut standing = Standing::read(files, &with_keys, context)?;
    let affected = affected(&standing, &revocation.digests);

    for digest in &revocation.digests {
        let children = affected
            .iter()
            .filter(|approval| approval.via.contains(digest));
        let children = BTreeSet::from_iter(children.map(|approval| &approval.digest));
        for index in 0..standing.files.policies.len() {
            let policy = &standing.files.policies[index].after;
            let tags = approved_tags(policy, &standing.approvals_of(policy), digest, &children);
            if let Some(entry) = entry(policy, digest, &revocation.reason, &children, &tags) {
                standing.files.add(index, "revoked", &entry)?;
            }
        }
    }
    let limits = limits(&standing, &revocation.digests, &affected);
    standing.findings.extend(limits);
    Ok(Revoked {
        affected,
        report: standing.write(Change::Revocation)?,
    })
}

fn affected(standing: &Standing<'_>, revoked: &BTreeSet<Digest>) -> Vec<Affected> {
    let mut known = BTreeMap::<_, (BTreeSet<Tag>, BTreeSet<Digest>)>::new();
    for policy in standing.files.policies.iter().map(|draft| &draft.before) {
        let accounts = standing.approvals_of(policy).into_iter();
        for (repository, release) in accounts.flat_map(releases_and_stale) {
            if revoked.contains(&release.digest) || !revoked.is_disjoint(&release.via) {
                let key = (&policy.name, repository, release.digest.clone());
                let (tags, via) = known.entry(key).or_default();
                tags.extend(release.tags.iter().cloned());
                via.extend(release.via.iter().cloned());
            }
        }
    }
    let each = known
        .into_iter()
        .map(|((policy, repository, digest), (tags, via))| Affected {
            policy: policy.clone(),
            repository: repository.clone(),
            digest,
            tags,
            via,
        });
    each.collect()
}

/// The bare tags that this policy admits on the strength of a digest or its children. Under another
/// policy the same tag may stand for another digest.
fn approved_tags(
    policy: &Policy,
    approvals: &[&Approvals],
    digest: &Digest,
    children: &BTreeSet<&Digest>,
) -> BTreeSet<(Repository, Tag)> {
    let pins = approvals.iter().flat_map(|approvals| approvals.pins());
    let tags = pins.filter(|(repository, _, pinned)| {
        (*pinned == digest || children.contains(pinned))
            && policy
                .rules_for(repository)
                .iter()
                .any(|rule| rule.admit == Admit::ApprovedTag)
    });
    tags.map(|(repository, tag, _)| (repository.clone(), tag.clone()))
        .collect()
}

/// What the policy lacks of a revocation, if anything.
fn entry(
    policy: &Policy,
    digest: &Digest,
    reason: &str,
    children: &BTreeSet<&Digest>,
    tags: &BTreeSet<(Repository, Tag)>,
) -> Option<Value> {
    let children: Vec<_> = children
        .iter()
        .filter(|child| !policy.revoked.contains_key(**child))
        .collect();
    let tags = tags
        .iter()
        .filter(|tag| !policy.revoked_tags.contains_key(*tag));
    let tags: Vec<_> = tags
        .map(|(repository, tag)| format!("{repository}:{tag}"))
        .collect();
    let earlier_reason = policy.revoked.get(digest).map(String::as_str);
    if earlier_reason.is_some() && children.is_empty() && tags.is_empty() {
        return None;
    }
    let mut entry = json!({"digest": digest, "reason": earlier_reason.unwrap_or(reason)});
    if !children.is_empty() {
        entry["children"] = json!(children);
    }
    if !tags.is_empty() {
        entry["tags"] = json!(tags);
    }
    Some(entry)
}

/// Where a revocation may not reach.
fn limits(
    standing: &Standing<'_>,
    revoked: &BTreeSet<Digest>,
    affected: &[Affected],
) -> Vec<Finding> {
    let incomplete = |message: String| Finding::warning(Code::RevocationIncomplete, message);
    let policies: Vec<_> = standing
        .files
        .policies
        .iter()
        .map(|draft| &draft.before)
        .collect();
    let mut findings = Vec::new();

    for policy in policies.iter().filter(|policy| policy.needs_approvals()) {
        if standing
            .approvals_of(policy)
            .iter()
            .all(|approvals| approvals.lacks_links())
        {
            let message = format!(
                "nothing that can be trusted says which children and tags policy {:?} approved \
                 through these digests, so none was added",
                policy.name
            );
            findings.push(
                incomplete(message).help("revoke each child that was approved with --platform too"),
            );
        }
    }

    let in_records = standing
        .trusted
        .as_ref()
        .map(TrustedApprovals::indexes_and_children)
        .unwrap_or_default();
    for (repository, index, child) in holders(standing, &in_records, revoked, affected) {
        let message = format!(
            "{repository}@{index} is an approved index that holds {child}, so a node can still \
             run that through it"
        );
        findings.push(incomplete(message).help(format!("revoke {index} too")));
    }

    for (repository, index, child) in in_records {
        if revoked.contains(index) && !revoked.contains(child) {
            let message = format!(
                "{repository}@{index} was approved on its children's evidence, so {child} can be \
                 approved again, alone or in another index"
            );
            findings.push(incomplete(message).help(format!("revoke {child} too")));
        }
    }

    for digest in revoked {
        let is_known = affected
            .iter()
            .any(|approval| approval.digest == *digest || approval.via.contains(digest));
        if !is_known
            && !policies
                .iter()
                .all(|policy| policy.revoked.contains_key(digest))
        {
            let message = format!(
                "no approval has {digest}. It is refused by that digest, but an index that holds \
                 it, or a tag that a rule admits as it is, can still lead to it"
            );
            findings.push(incomplete(message).help(
                "if a node reported it, revoke the digest in the Pod's `image` too: `preclear explain IMAGE` shows it",
            ));
        }
    }
    findings
}

/// Indexes, each with its repository before it and one of its children after it.
type Links<'a> = BTreeSet<(&'a Repository, &'a Digest, &'a Digest)>;

/// The indexes that stay approved and hold a revoked child.
fn holders<'a>(
    standing: &Standing<'_>,
    in_records: &Links<'a>,
    revoked: &BTreeSet<Digest>,
    affected: &'a [Affected],
) -> Links<'a> {
    let policies = standing.files.policies.iter().map(|draft| &draft.before);
    let accounts: Vec<_> = policies
        .flat_map(|policy| standing.approvals_of(policy))
        .collect();
    let mut holders = BTreeSet::new();
    for Affected {
        repository,
        digest,
        via,
        ..
    } in affected
    {
        let is_approved = |index: &&Digest| {
            accounts
                .iter()
                .any(|approvals| approvals.approves(repository, index))
        };
        holders.extend(
            via.iter()
                .filter(is_approved)
                .map(|index| (repository, index, digest)),
        );
    }
    holders.extend(
        in_records
            .iter()
            .filter(|(.., child)| revoked.contains(*child)),
    );
    holders.retain(|(_, index, _)| !revoked.contains(*index));
    holders
}
