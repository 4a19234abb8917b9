//! Says why an image is admitted or refused, who approved it on what evidence, and where it is
//! used. It needs no network.

pub(crate) mod uses;

use std::collections::BTreeSet;

use jiff::Timestamp;
use preclear_model::approval::{Approvals, Signed};
use preclear_model::image::{Digest, Reference, Tag};
use preclear_model::policy::{Coverage, Policy, Setting, UsedIn, Verdict};
use serde::Serialize;

pub use self::uses::{LiveUse, SourceUse};
use crate::Project;
use crate::release::check;
use crate::{Code, Context, Failure, Finding, TrustedApprovals};

/// Everything that is known of one image.
#[derive(Debug, Serialize)]
pub struct Report {
    /// As it was asked about.
    pub image: String,
    /// Where it was judged.
    pub namespace: String,
    /// The gravest of the policies' verdicts.
    pub verdict: Verdict,
    /// In order of name.
    pub policies: Vec<Judgement>,
    /// Where the Targets' sources use it.
    pub sources: Vec<SourceUse>,
    /// What was assumed, and what was not searched.
    pub findings: Vec<Finding>,
}

impl Report {
    /// Whether some policy denies the image.
    pub fn failure(&self) -> Option<Failure> {
        (self.verdict == Verdict::Deny).then_some(Failure::Refused)
    }
}

/// What one policy makes of the image.
#[derive(Debug, Serialize)]
pub struct Judgement {
    pub policy: String,
    /// What the API server does with a Pod that has the image as it is written.
    pub verdict: Verdict,
    /// The rest of a sentence that starts with the image.
    pub reason: String,
    pub rules: Vec<String>,
    /// The digest that is written, or else the one that the tag was approved as.
    pub digest: Option<Digest>,
    /// For a tag with no digest, the verdict once it is pinned to that one.
    #[serde(rename = "pinnedVerdict")]
    pub pinned_verdict: Option<Verdict>,
    /// Each record and lock entry for that digest, oldest first.
    pub approvals: Vec<Approval>,
}

/// Who approved a digest, when, and on what evidence.
#[derive(Debug, Serialize)]
pub struct Approval {
    pub approver: String,
    /// When the evidence was verified.
    pub time: Timestamp,
    /// The record or the lock.
    pub file: String,
    pub state: State,
    /// The tags that it was approved under.
    pub tags: BTreeSet<Tag>,
    /// The indexes that it was approved through.
    pub via: BTreeSet<Digest>,
    /// Who signed what. Empty if the rules asked for no signature.
    pub evidence: BTreeSet<Signed>,
}

/// Whether an approval counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Standing,
    /// It met other requirements than the policy has now.
    Stale,
    /// The digest, or the index that it came through, is revoked.
    Revoked,
}

/// Explains an image as a container of a Pod in this namespace.
pub fn explain(
    image: &Reference,
    namespace: &str,
    trusted: &TrustedApprovals<'_>,
    project: &Project,
    context: &Context<'_>,
) -> Report {
    let mut findings = Vec::new();
    let mut policies = Vec::new();
    for (policy, approvals) in trusted.iter() {
        let coverage = policy.namespaces.covers(namespace, None);
        if coverage != Coverage::NotCovered
            && (coverage == Coverage::Assumed || policy.pods != Default::default())
        {
            let message = format!(
                "policy {:?} selects by labels, and is assumed to cover the Pod",
                policy.name
            );
            findings.push(Finding::note(Code::NamespaceAssumed, message));
        }
        let setting = Setting {
            namespace,
            used_in: UsedIn::Pod,
            now: context.now,
        };
        let setting = (coverage != Coverage::NotCovered).then_some(setting);
        policies.push(judge(image, policy, approvals, setting, trusted));
    }

    let digests: BTreeSet<_> = policies.iter().flat_map(|it| &it.digest).collect();
    let mut names = BTreeSet::from([image.repository().clone()]);
    for policy in trusted.policies() {
        names.extend(policy.mirrors.all_names(image.repository()));
    }
    let is_this_image = |used: &Reference| {
        let resolved = |approvals: &Approvals| {
            let tag = used.effective_tag()?;
            approvals.resolve(used.repository(), &tag).cloned()
        };
        let has_the_tag = image.digest().is_none() && used.effective_tag() == image.effective_tag();
        let has_the_digest = match used.digest() {
            Some(digest) => digests.contains(digest),
            None => trusted
                .iter()
                .filter_map(|(_, approvals)| resolved(approvals))
                .any(|digest| digests.contains(&digest)),
        };
        names.contains(used.repository()) && (has_the_tag || has_the_digest)
    };
    let rendering = preclear_sources::Options {
        offline: true,
        ..Default::default()
    };
    let sources = uses::in_sources(project, rendering, &is_this_image, &mut findings, context);
    let verdicts = policies.iter().map(|judgement| judgement.verdict);
    Report {
        image: image.to_string(),
        namespace: namespace.into(),
        verdict: verdicts.max().unwrap_or(Verdict::Admit),
        policies,
        sources: sources.into_iter().map(|(_, used)| used).collect(),
        findings,
    }
}

/// There is no setting where the policy does not cover the namespace.
fn judge(
    image: &Reference,
    policy: &Policy,
    approvals: &Approvals,
    setting: Option<Setting<'_>>,
    trusted: &TrustedApprovals<'_>,
) -> Judgement {
    let verdict = |image: &Reference| {
        setting.map_or(Verdict::Admit, |setting| {
            policy.verdict(&policy.decide(&image.to_string(), setting, approvals))
        })
    };
    let judged = policy.judged_as(image, approvals);
    // An original's record that is stale or revoked says why a copy is not judged as that.
    let stored = |digest: &Digest| {
        let original = policy.mirrors.original_repository(image.repository());
        let names = original.iter().chain([image.repository()]);
        names
            .flat_map(|name| trusted.stored(&policy.name, name, digest))
            .collect::<Vec<_>>()
    };
    // A stale or revoked approval pins nothing, and is the very thing that needs explaining.
    let digest_of = |tag: Tag| {
        let mut recorded = approvals.all_recorded().get(image.repository())?.values();
        let holder = recorded.find(|recorded| recorded.entry.tags.contains(&tag))?;
        Some(holder.entry.digest.clone())
    };
    let written = image.digest().cloned();
    let digest = written.or_else(|| digest_of(image.effective_tag()?));

    let mut found = Vec::new();
    for stored in digest.iter().flat_map(stored) {
        let mut stale = approvals.stale().iter();
        let is_stale = stale.any(|stale| stale.image() == stored.entry.image());
        let state = match approvals.revoked().get(&stored.entry.digest) {
            Some(_) => State::Revoked,
            None if is_stale => State::Stale,
            None => State::Standing,
        };
        found.push(Approval {
            approver: stored.approver,
            time: stored.entry.verified,
            file: stored.file,
            state,
            tags: stored.entry.tags,
            via: stored.entry.via,
            evidence: stored.entry.evidence,
        });
    }
    found.sort_by_key(|approval| approval.time);
    let rules = policy.rules_for(judged.repository());
    let pin = digest.clone().filter(|_| image.digest().is_none());
    Judgement {
        policy: policy.name.clone(),
        verdict: verdict(image),
        reason: check::reason(&image.to_string(), policy, approvals, setting),
        rules: rules.iter().map(|rule| rule.name.clone()).collect(),
        pinned_verdict: pin.map(|digest| verdict(&image.pinned(digest))),
        digest,
        approvals: found,
    }
}
