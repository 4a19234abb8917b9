//! Decides what one image becomes, under every policy that covers its object.

use jiff::Timestamp;
use preclear_model::approval::Approvals;
use preclear_model::image::{Digest, Reference, Tag};
use preclear_model::policy::{Decision, Lookup, Policy, Refusal, Setting, Verdict};
use preclear_model::{Finding, Severity};
use preclear_workloads::{Image, Object};

use super::Options;

/// A policy, with what it may take from its locks.
type Trusted<'a> = (&'a Policy, &'a Approvals);

pub(super) struct Chooser<'a> {
    pub policies: Vec<Trusted<'a>>,
    pub object: &'a Object,
    pub namespace: &'a str,
    pub options: &'a Options,
}

impl Chooser<'_> {
    /// The replacement, if one is due. A finding says why there is none, and may be a warning.
    pub(super) fn choose(&self, image: &Image) -> Result<Option<Reference>, Finding> {
        let parsed = image.reference();
        let is_skipped = |skip: &super::Skip| skip.matches(image.text(), parsed.as_ref().ok());
        if self.policies.is_empty() || !image.may_pin() || self.options.skip.iter().any(is_skipped)
        {
            return Ok(None);
        }
        if self.object.is_parameter(image) {
            let text = image.text();
            return Err(Finding::warning(
                crate::Code::CannotPin,
                format!("{text:?} is a template placeholder, left as it is"),
            )
            .help("the Pod is judged when it is made, so pass an approved digest as the value"));
        }
        let image = parsed?;
        let is_due = image.digest().is_none() || self.options.update;
        let Some(tag) = image.effective_tag().filter(|_| is_due) else {
            return Ok(None);
        };

        let mut chosen: Option<(&Digest, &str)> = None;
        let mut warning = None;
        for trusted @ (policy, _) in &self.policies {
            match (self.digest_under(*trusted, &image, &tag), chosen) {
                (Ok(Some(digest)), Some((other, by))) if digest != other => {
                    return Err(Finding::invalid(format!(
                        "cannot pin {image}: policy {by:?} has {other} for it, and policy {:?} has {digest}",
                        policy.name
                    ))
                    .help("run `preclear approve` with both policies"));
                }
                (Ok(digest), _) => chosen = digest.map(|digest| (digest, &*policy.name)).or(chosen),
                (Err(finding), _) if finding.severity == Severity::Error => return Err(finding),
                (Err(finding), _) => warning = Some(finding),
            }
        }
        match (chosen, warning) {
            // One policy's new digest must not replace a digest on which all had agreed.
            (_, Some(warning)) if chosen.is_none() || image.digest().is_some() => Err(warning),
            _ => {
                let pinned = chosen.map(|(digest, _)| image.pinned(digest.clone()));
                pinned
                    .filter(|pinned| *pinned != image)
                    .map(|pinned| self.no_worse(&image, pinned))
                    .transpose()
            }
        }
    }

    /// One policy may want a digest where another excepts only the bare tag.
    fn no_worse(&self, image: &Reference, pinned: Reference) -> Result<Reference, Finding> {
        if self.policies.len() == 1 {
            return Ok(pinned);
        }
        let gravest = |image| {
            let each = self.policies.iter().map(|trusted @ (policy, _)| {
                (
                    policy.verdict(&self.decide(*trusted, image, Timestamp::MIN)),
                    &policy.name,
                )
            });
            each.max()
        };
        match gravest(image).zip(gravest(&pinned)) {
            Some(((before, _), (after, by))) if after > before => {
                let message = format!("{image} is left as it is: policy {by:?} refuses {pinned}");
                Err(Finding::warning(crate::Code::CannotPin, message)
                    .help("except its repository there, not only its tag"))
            }
            _ => Ok(pinned),
        }
    }

    fn digest_under<'a>(
        &self,
        trusted @ (policy, approvals): Trusted<'a>,
        image: &Reference,
        tag: &Tag,
    ) -> Result<Option<&'a Digest>, Finding> {
        let lookup = policy.lookup(image, self.namespace, self.object.used_in());
        let digest = approvals.resolve(image.repository(), tag);
        let cannot = |severity| {
            let (why, help) = self.why_not(trusted, image, tag);
            let verb = if image.digest().is_some() {
                "update"
            } else {
                "pin"
            };
            Err(Finding::new(
                severity,
                crate::Code::CannotPin,
                format!("cannot {verb} {image}: {why}"),
            )
            .help(help))
        };
        match (lookup, digest) {
            (Lookup::Skip, _) if image.digest().is_some() => Ok(None),
            // No lock can hold an image that the policy has no place for.
            (Lookup::Skip, _) => match self.decide(trusted, image, Timestamp::MIN) {
                decision @ (Decision::Unmatched
                | Decision::Refused(_, Refusal::Never | Refusal::Namespace)) => {
                    match policy.verdict(&decision) {
                        Verdict::Admit => Ok(None),
                        Verdict::Warn => cannot(Severity::Warning),
                        Verdict::Deny => cannot(Severity::Error),
                    }
                }
                _ => Ok(None),
            },
            (Lookup::Required(_), Some(digest)) => Ok(Some(digest)),
            (Lookup::Required(_), None) if image.digest().is_none() => cannot(Severity::Error),
            // An exception for a tag does not cover it beside a digest, so pinning could end it.
            (Lookup::IfPossible(_), Some(digest))
                if !matches!(
                    self.decide(trusted, &image.pinned(digest.clone()), Timestamp::MIN),
                    Decision::Refused(..)
                ) =>
            {
                Ok(Some(digest))
            }
            _ => cannot(Severity::Warning),
        }
    }

    /// Why a policy has no digest for a tag, and the remedy.
    fn why_not(
        &self,
        trusted: Trusted<'_>,
        image: &Reference,
        tag: &Tag,
    ) -> (String, &'static str) {
        const OR_SKIP: &str = "change the image or the policy, or pass --skip";
        let (policy, approvals) = trusted;
        let (name, repository) = (&policy.name, image.repository());
        match self.decide(trusted, image, Timestamp::MAX) {
            Decision::Unmatched => {
                return (format!("no rule of policy {name:?} matches it"), OR_SKIP);
            }
            Decision::Refused(rule, _) if !rule.permits_namespace(self.namespace) => {
                let why = format!(
                    "rule {:?} does not allow it in namespace {:?}",
                    rule.name, self.namespace
                );
                return (why, OR_SKIP);
            }
            Decision::Refused(rule, Refusal::Never) => {
                return (format!("rule {:?} never admits it", rule.name), OR_SKIP);
            }
            Decision::Refused(rule, Refusal::Tag) => {
                return (
                    format!("rule {:?} does not allow the tag {tag}", rule.name),
                    OR_SKIP,
                );
            }
            _ => {}
        }
        let mut conflicts = approvals.conflicts().iter();
        let mut stale = approvals.stale().iter().map(|stale| &stale.entry);
        if policy.approvers.is_empty() {
            (
                format!("policy {name:?} has no approvers, so it keeps no lock of tags"),
                "name a signer in `approvers` and run `preclear approve`, or add the digest by hand",
            )
        } else if let Some(conflict) =
            conflicts.find(|conflict| conflict.repository == *repository && conflict.tag == *tag)
        {
            let [(_, one), (_, other)] = &conflict.sides;
            (
                format!("{one} and {other} disagree on its digest"),
                "approve it again in the older lock",
            )
        } else if stale.any(|entry| entry.repository == *repository && entry.tags.contains(tag)) {
            (
                format!("its approval is stale, because policy {name:?} has changed since"),
                "run `preclear approve` to verify it again",
            )
        } else {
            (
                format!("no lock of policy {name:?} has a usable digest for this tag"),
                "run `preclear approve` on these manifests",
            )
        }
    }

    /// The result must not depend on the clock, so `now` is before or after every exception's end.
    fn decide<'a>(&self, trusted: Trusted<'a>, image: &Reference, now: Timestamp) -> Decision<'a> {
        let setting = Setting {
            namespace: self.namespace,
            used_in: self.object.used_in(),
            now,
        };
        let (policy, approvals) = trusted;
        policy.decide(&image.to_string(), setting, approvals)
    }
}
