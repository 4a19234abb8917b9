//! What a policy means for one image, in plain Rust. The generated CEL is tested against this.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Admit, BLANK_IMAGE, Excepted, Exception, Mode, Need, Policy, Requirements, Rule, Unmatched,
};
use crate::approval::Approvals;
use crate::image::{Malformed, Reference};

/// In order, from the mildest to the gravest.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Admit,
    Warn,
    Deny,
}

/// What kind of object the API server meets an image in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum UsedIn {
    Pod,
    /// A container that `kubectl debug` adds to a Pod.
    EphemeralContainer,
    Template,
}

/// Where and when an image is used.
#[derive(Debug, Clone, Copy)]
pub struct Setting<'a> {
    pub namespace: &'a str,
    pub used_in: UsedIn,
    pub now: Timestamp,
}

#[derive(Debug, Clone)]
pub enum Decision<'a> {
    Malformed(Malformed),
    Revoked {
        reason: &'a str,
    },
    Excepted(&'a Exception),
    Unmatched,
    Refused(&'a Rule, Refusal),
    /// Every rule that matches is met.
    Met(Vec<&'a Rule>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    Never,
    /// The rule's `onlyIn` leaves this namespace out.
    Namespace,
    Tag,
    NoDigest,
    NotApproved,
}

/// Whether `approve` looks an image up, and `pin` rewrites it.
#[derive(Debug, Clone)]
pub enum Lookup<'a> {
    /// A lasting exception covers it, or its rules need no lock.
    Skip,
    /// An exception that will end covers it, so a failure is only a warning.
    IfPossible(Requirements<'a>),
    Required(Requirements<'a>),
}

impl Policy {
    /// Revoked beats an exception, which beats the rules.
    pub fn decide<'a>(
        &'a self,

        text: &str,
        setting: Setting<'_>,
        approvals: &'a Approvals,
    ) -> Decision<'a> {
        let mut in_force = self.exceptions.iter().filter(|exception| {
            exception.reaches(setting.namespace, setting.used_in)
                && exception.until.is_none_or(|until| setting.now < until)
        });
        let image: Reference = match text.parse() {
            Ok(image) => image,
            Err(why) => {
                let blank = in_force.find(|exception| {
                    text == BLANK_IMAGE && exception.images.contains(&Excepted::Blank)
                });
                return blank.map_or(Decision::Malformed(why), Decision::Excepted);
            }
        };
        if let Some(reason) = approvals.revocation_of(&image) {
            return Decision::Revoked { reason };
        }
        // An exception for the name as written must not end when the original is approved.
        let written = image;
        let image = self.judged_as(&written, approvals);
        if let Some(exception) = in_force.find(|it| it.names(&image) || it.names(&written)) {
            return Decision::Excepted(exception);
        }
        let rules = self.rules_for(image.repository());
        if rules.is_empty() {
            return Decision::Unmatched;
        }
        let refused = rules.iter().find_map(|rule| {
            refusal(rule, &image, setting.namespace, approvals)
                .map(|refusal| Decision::Refused(rule, refusal))
        });
        refused.unwrap_or(Decision::Met(rules))
    }

    /// The original of an image under a mirror's prefix, if its digest is approved for that.
    ///
    /// Whoever can push to a mirror chooses what its tags hold, so only a digest shows a copy.
    pub fn approved_original(&self, image: &Reference, approvals: &Approvals) -> Option<Reference> {
        let digest = image.digest()?;
        let original = self.mirrors.original(image)?;
        approvals
            .approves(original.repository(), digest)
            .then_some(original)
    }

    /// The image that the rules see: its approved original, or else itself.
    pub fn judged_as(&self, image: &Reference, approvals: &Approvals) -> Reference {
        self.approved_original(image, approvals)
            .unwrap_or_else(|| image.clone())
    }

    /// What the API server does about a decision. A revocation denies in every mode.
    pub fn verdict(&self, decision: &Decision<'_>) -> Verdict {
        if matches!(decision, Decision::Revoked { .. }) {
            return Verdict::Deny;
        }
        let strictest = match self.mode {
            Mode::Enforce => Verdict::Deny,
            Mode::Warn => Verdict::Warn,
            Mode::Audit => Verdict::Admit,
        };
        strictest.min(self.enforced_verdict(decision))
    }

    /// What the API server would do about a decision in enforce mode.
    fn enforced_verdict(&self, decision: &Decision<'_>) -> Verdict {
        match (decision, self.unmatched) {
            (Decision::Excepted(_) | Decision::Met(_), _) => Verdict::Admit,
            (Decision::Unmatched, Unmatched::Allow) => Verdict::Admit,
            (Decision::Unmatched, Unmatched::Warn) => Verdict::Warn,
            _ => Verdict::Deny,
        }
    }

    /// The caller has already found that the policy covers this namespace and Pod.
    pub fn lookup(&self, image: &Reference, namespace: &str, used_in: UsedIn) -> Lookup<'_> {
        let Need::Approval(requirements) = self.need(image.repository()) else {
            return Lookup::Skip;
        };
        let covering = || {
            self.exceptions
                .iter()
                .filter(|it| it.covers(image, namespace, used_in))
        };
        if covering().any(|exception| exception.until.is_none()) {
            Lookup::Skip
        } else if covering().next().is_some() {
            Lookup::IfPossible(requirements)
        } else {
            Lookup::Required(requirements)
        }
    }
}

fn refusal(
    rule: &Rule,
    image: &Reference,
    namespace: &str,
    approvals: &Approvals,
) -> Option<Refusal> {
    if rule.admit == Admit::Never {
        return Some(Refusal::Never);
    }
    if !rule.permits_namespace(namespace) {
        return Some(Refusal::Namespace);
    }
    if image
        .effective_tag()
        .is_some_and(|tag| !rule.permits_tag(&tag))
    {
        return Some(Refusal::Tag);
    }
    match (rule.admit, image.digest()) {
        (Admit::ApprovedTag, None) => {
            let tag = image.effective_tag();
            let is_approved =
                tag.is_some_and(|tag| approvals.approves_tag(image.repository(), &tag));
            (!is_approved).then_some(Refusal::NotApproved)
        }
        (Admit::Pinned | Admit::Approved, None) => Some(Refusal::NoDigest),
        (Admit::Approved | Admit::ApprovedTag, Some(digest))
            if !approvals.approves(image.repository(), digest) =>
        {
            Some(Refusal::NotApproved)
        }
        _ => None,
    }
}
