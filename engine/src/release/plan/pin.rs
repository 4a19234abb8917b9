//! Decides what an image becomes, under every policy that covers its object.

use std::collections::BTreeMap;

use jiff::Timestamp;
use preclear_model::Severity;
use preclear_model::image::{Digest, Reference};
use preclear_model::policy::{Decision, Lookup, Verdict};

use super::{Intent, Planner, beyond_approval};
use crate::project::PolicyId;
use crate::release::state::Pins;
use crate::release::survey::ImageUse;
use crate::{Code, Finding, LoadedPolicy};

/// The digest of each tag that a run has looked up. A policy with no approver keeps it nowhere else.
pub(crate) type Resolved = BTreeMap<(PolicyId, Reference), Digest>;

pub(crate) enum Pin {
    /// It is right as it is.
    Keep,
    To(Reference),
    /// There is no digest for its tag, so it stays and is judged as it is.
    Missing(Finding),
    /// Whatever was written, something other than what is meant could run.
    Refused(Finding),
}

/// A pin must not depend on the clock, so it is decided as if no exception had ended.
const BEFORE_ANY_END: Timestamp = Timestamp::MIN;

impl<'a> Planner<'a, '_> {
    pub(crate) fn pin(
        &self,
        used: &ImageUse<'a>,
        earlier: Option<&Pins>,
        resolved: &Resolved,
    ) -> Pin {
        let intent = self.intent(used, earlier);
        if used.has_moved && intent == Intent::Digest {
            return after_a_move(used, resolved);
        }
        if !used.may_pin || intent == Intent::Digest {
            return Pin::Keep;
        }
        let wanted = Self::wanted(used, intent);
        match (self.pin_tag(used, &wanted, resolved), intent) {
            (Pin::To(pinned), _) if pinned == used.image => Pin::Keep,
            (Pin::To(_), Intent::EditedDigest) => self
                .tag_mismatch(used, earlier)
                .map_or(Pin::Keep, Pin::Refused),
            // Otherwise the old image would stay for good, while the release passed for done.
            (Pin::Missing(mut why), Intent::RaisedTag | Intent::EditedDigest) => {
                why.message += ", and the digest beside it is another tag's";
                let help = "the digest is what runs. Remove it, to release the tag";
                Pin::Refused(why.with_severity(Severity::Error).help(help))
            }
            (pin, _) => pin,
        }
    }

    fn pin_tag(&self, used: &ImageUse<'a>, wanted: &Reference, resolved: &Resolved) -> Pin {
        let verb = if self.update && used.image.digest().is_some() {
            "update"
        } else {
            "pin"
        };
        let cannot = |severity, why: &str| {
            let message = format!("cannot {verb} {}: {why}", used.image);
            Finding::new(severity, Code::CannotPin, message).at(used.location.clone())
        };

        let mut digests = Vec::new();
        let mut obstacles = Vec::new();
        for &policy in &used.policies {
            let approved = wanted
                .tag()
                .and_then(|tag| self.trusted.of(policy).resolve(wanted.repository(), tag));
            let digest = resolved.get(&(policy.id, wanted.clone())).or(approved);
            match (used.lookup(policy), digest) {
                (Lookup::Skip, _) if used.image.digest().is_some() => {}
                (Lookup::Required(_) | Lookup::IfPossible(_), Some(digest)) => {
                    digests.push((&policy.name, digest))
                }
                _ => obstacles.extend(self.obstacle(policy, used, wanted)),
            }
        }

        // One policy's new digest must not replace a digest on which all had agreed.
        let may_go_on = !digests.is_empty() && used.image.digest().is_none();
        if let Some((severity, why, help)) = obstacles.into_iter().max()
            && (severity == Severity::Error || !may_go_on)
        {
            return Pin::Missing(cannot(severity, &why).help(help));
        }
        let Some(&(first, digest)) = digests.first() else {
            return Pin::Keep;
        };
        if let Some((second, other)) = digests.iter().find(|(_, other)| *other != digest) {
            let why =
                format!("policy {first:?} has {digest} for it, and policy {second:?} has {other}");
            let help = format!(
                "run `preclear approve --image {wanted}` with both policies, or write the digest that is meant"
            );
            return Pin::Refused(cannot(Severity::Error, &why).help(help));
        }

        // An exception for a tag does not cover it beside a digest, so pinning could end it.
        let pinned = used.image.pinned(digest.clone());
        for policy in &used.policies {
            let [before, after] =
                [wanted, &pinned].map(|image| self.decide(policy, used, image, BEFORE_ANY_END));
            if matches!(before, Decision::Excepted(_)) && policy.verdict(&after) != Verdict::Admit {
                let why = format!(
                    "only an exception admits it, and policy {:?} refuses {pinned}",
                    policy.name
                );
                return Pin::Missing(
                    cannot(Severity::Warning, &why)
                        .help("except its repository there, not only its tag"),
                );
            }
        }
        Pin::To(pinned)
    }

    /// Why a policy has no digest for a tag, how grave that is, and the remedy.
    fn obstacle(
        &self,
        policy: &'a LoadedPolicy,
        used: &ImageUse<'a>,
        wanted: &Reference,
    ) -> Option<(Severity, String, &'static str)> {
        let lookup = used.lookup(policy);
        let decision = self.decide(policy, used, wanted, BEFORE_ANY_END);
        let severity = match (&lookup, policy.verdict(&decision)) {
            (Lookup::Skip, Verdict::Admit) => return None,
            (Lookup::Skip, Verdict::Deny) => Severity::Error,
            (Lookup::Required(_), _) if used.image.digest().is_none() => Severity::Error,
            _ => Severity::Warning,
        };
        if let Some(why) =
            beyond_approval(policy, &self.decide(policy, used, wanted, Timestamp::MAX))
        {
            return Some((
                severity,
                why,
                "change the image or the policy, or pass --skip",
            ));
        }

        let name = &policy.name;
        let mut stale = self.trusted.of(policy).stale().iter();
        let is_stale = stale.any(|entry| {
            entry.repository == *wanted.repository()
                && wanted.tag().is_some_and(|tag| entry.tags.contains(tag))
        });
        let (why, help) = match lookup {
            Lookup::Skip => return None,
            _ if policy.approvers.is_empty() => (
                format!("policy {name:?} has no approvers, so it keeps no record of tags"),
                "run `preclear sync` or `preclear build`, which look the tag up, or add the digest by hand",
            ),
            _ if is_stale => (
                format!("its approval is stale, because policy {name:?} has changed since"),
                "run `preclear approve` to verify it again",
            ),
            _ => (
                format!("no approval of policy {name:?} has a usable digest for this tag"),
                "run `preclear approve` on these manifests",
            ),
        };
        Some((severity, why, help))
    }
}

/// An image that has moved to another repository takes the digest that its tag was found to have there.
fn after_a_move(used: &ImageUse<'_>, resolved: &Resolved) -> Pin {
    let mut policies = used.policies.iter();
    match policies.find_map(|policy| resolved.get(&(policy.id, used.identity()))) {
        Some(digest) if used.image.digest() != Some(digest) => {
            Pin::To(used.image.pinned(digest.clone()))
        }
        _ => Pin::Keep,
    }
}
