//! Decides what to look up for each image, and what it becomes, from the approvals and from what
//! its source had before. It reads no file, registry or clock.

mod pin;
mod request;
mod taking;
#[cfg(test)]
mod tests;

use jiff::Timestamp;
use preclear_model::image::{Reference, Tag};
use preclear_model::policy::{Decision, Policy, Refusal};

pub(crate) use self::pin::{Pin, Resolved};
pub(crate) use self::request::{Request, Step, TagClaim, admits_tags};
pub(crate) use self::taking::{History, Taking};
use super::state::Pins;
use super::survey::ImageUse;
use crate::{Code, Finding, LoadedPolicy, TrustedApprovals};

pub(crate) struct Planner<'a, 'run> {
    pub trusted: &'run TrustedApprovals<'a>,
    pub now: Timestamp,
    /// Whether every tag is followed, whatever digest stands beside it.
    pub update: bool,
}

/// What whoever wrote an image means by it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Intent {
    /// It has no digest yet.
    Tag,
    /// The digest is to run.
    Digest,
    /// The tag was raised, and the digest of the one before still stands beside it.
    RaisedTag,
    /// The tag stayed, and another tag's digest was put beside it. Only one of them can be meant.
    EditedDigest,
    /// The run follows every tag.
    Update,
}

impl<'a> Planner<'a, '_> {
    /// `earlier` has what the source had of the image's repository. Only a Target's sources have that.
    fn intent(&self, used: &ImageUse<'a>, earlier: Option<&Pins>) -> Intent {
        let Some(digest) = used.image.digest() else {
            return Intent::Tag;
        };
        let Some(tag) = used.image.tag().filter(|_| used.may_pin) else {
            return Intent::Digest;
        };
        if self.update {
            return Intent::Update;
        }
        let known_as = self.known_tags(used, earlier);
        if known_as.is_empty() || known_as.contains(&tag) {
            return Intent::Digest;
        }

        let had = || earlier.into_iter().flat_map(Pins::now);
        let had_the_tag = had().any(|image| image.tag() == Some(tag));
        let had_the_digest = had().any(|image| image.digest() == Some(digest));
        if had_the_tag && !had_the_digest {
            Intent::EditedDigest
        } else {
            Intent::RaisedTag
        }
    }

    /// The tags that an image's digest has been approved or pinned under.
    fn known_tags<'s>(&'s self, used: &'s ImageUse<'a>, earlier: Option<&'s Pins>) -> Vec<&'s Tag> {
        let Some(digest) = used.image.digest() else {
            return Vec::new();
        };
        let recorded = self.trusted.iter().filter_map(|(policy, approvals)| {
            approvals.recorded(
                policy.judged_as(&used.image, approvals).repository(),
                digest,
            )
        });
        let pinned = earlier
            .into_iter()
            .flat_map(Pins::all)
            .filter(|image| image.digest() == Some(digest));
        recorded
            .flat_map(|recorded| &recorded.known_as)
            .chain(pinned.filter_map(Reference::tag))
            .chain(&used.tags_elsewhere)
            .collect()
    }

    /// The image to release: as it is written, or else its tag alone.
    fn wanted(used: &ImageUse<'a>, intent: Intent) -> Reference {
        match intent {
            Intent::Tag | Intent::Digest => used.identity(),
            _ => Reference::new(
                used.image.repository().clone(),
                used.image.tag().cloned(),
                None,
            ),
        }
    }

    /// An error if what would run is not the image that the tag names.
    pub(crate) fn tag_mismatch(
        &self,
        used: &ImageUse<'a>,
        earlier: Option<&Pins>,
    ) -> Option<Finding> {
        let (Intent::RaisedTag | Intent::EditedDigest) = self.intent(used, earlier) else {
            return None;
        };
        if !used.is_tracked() {
            return None;
        }
        let (image, tag, other) = (
            &used.image,
            used.image.tag()?,
            *self.known_tags(used, earlier).first()?,
        );
        let message =
            format!("{image} has the digest of the tag {other}, and the digest is what runs");
        let release = match (used.demanding().next(), used.originals().next()) {
            (None, Some(original)) => format!(
                "approve {}:{tag}, and write its digest here",
                original.repository()
            ),
            _ => "remove the digest and run `preclear sync`".into(),
        };
        let help = format!("to release {tag}, {release}. To run {other}, write that tag");
        Some(
            Finding::error(Code::TagMismatch, message)
                .help(help)
                .at(used.location.clone()),
        )
    }

    /// What a policy would say of an image in the place where another is used.
    fn decide<'s>(
        &'s self,
        policy: &'a LoadedPolicy,
        used: &ImageUse<'a>,
        image: &Reference,
        now: Timestamp,
    ) -> Decision<'s> {
        policy.decide(
            &image.to_string(),
            used.setting(now),
            self.trusted.of(policy),
        )
    }
}

/// Why no approval could get an image admitted, if that is so.
fn beyond_approval(policy: &Policy, decision: &Decision<'_>) -> Option<String> {
    Some(match decision {
        Decision::Revoked { reason } => format!("it is revoked: {reason}"),
        Decision::Unmatched => format!(
            "no rule of policy {:?} matches it. Add a rule or an exception, or pass --skip",
            policy.name
        ),
        Decision::Refused(rule, Refusal::Namespace) => {
            format!("rule {:?} does not admit it in this namespace", rule.name)
        }
        Decision::Refused(rule, Refusal::Never) => format!("rule {:?} never admits it", rule.name),
        Decision::Refused(rule, Refusal::Tag) => {
            format!("rule {:?} does not allow its tag", rule.name)
        }
        _ => return None,
    })
}
