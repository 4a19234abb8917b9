//! Which images a run looks up, and under which policies.

use std::collections::BTreeMap;

use jiff::Timestamp;
use preclear_model::image::Reference;
use preclear_model::lock::Approvals;
use preclear_model::policy::{
    Decision, Lookup, Need, Policy, Refusal, Setting, Unmatched, Verdict,
};
use preclear_model::{Finding, Location};
use preclear_verifier::{Platform, Problem};
use preclear_workloads::{Image, Object, Scope};

use super::Images;
use super::report::{Report, Status, Subject};
use crate::failure::Result;
use crate::inputs;
use crate::policies::Loaded;

/// One image under one policy, however often it is used.
pub(super) struct Wanted {
    pub policy: usize,
    /// In the normal spelling, with a digest or else a tag.
    pub image: Reference,
    pub platform: Option<Platform>,
    pub subject: Subject,
    /// A failure is only a warning.
    pub optional: bool,
}

pub(super) struct Collector<'a> {
    pub policies: &'a [Loaded],
    pub approvals: &'a [Approvals],
    pub platform: Option<&'a Platform>,
    pub report: &'a mut Report,
    pub wanted: BTreeMap<(Reference, Option<Platform>, usize), Wanted>,
}

impl Collector<'_> {
    pub(super) fn collect(mut self, images: &Images<'_>) -> Result<Vec<Wanted>> {
        let skipped = |text: &str, image: Option<&Reference>| {
            images.skip.iter().any(|skip| skip.matches(text, image))
        };
        let policies = self.policies;
        let scope = inputs::scope(images.manifests, images.namespace, policies);
        let (mut unreadable, mut any) = (Vec::new(), false);
        for object in inputs::objects(images.manifests) {
            any = true;
            let declared = policies.iter().flat_map(|policy| &policy.image_paths);
            let (found, object) = match object.and_then(|it| Ok((it.images(declared)?, it))) {
                Ok(read) => read,
                Err(error) => {
                    unreadable.push(error);
                    continue;
                }
            };
            for image in found.iter().filter(|image| !object.is_parameter(image)) {
                if !skipped(image.text(), image.reference().ok().as_ref()) {
                    self.used(&scope, &object, image, images.update);
                }
            }
        }
        if !any && !images.manifests.is_empty() {
            unreadable.push(Finding::error("the input holds no Kubernetes object").help(
                "check the command that rendered it. A plain list of images goes to --image-list",
            ));
        }
        for (image, location) in &images.named {
            if !skipped(&image.to_string(), Some(image)) {
                self.named(image, location.as_ref());
            }
        }
        if unreadable.is_empty() {
            Ok(self.wanted.into_values().collect())
        } else {
            Err(unreadable.into())
        }
    }

    fn used(&mut self, scope: &Scope, object: &Object, image: &Image, update: bool) {
        let used_in = object.used_in();
        let setting = Setting { namespace: scope.namespace(object), used_in, now: Timestamp::MIN };
        let policies = self.policies.iter().enumerate();
        for (index, policy) in policies.filter(|(_, policy)| scope.covers(policy, object)) {
            let subject = Subject::new(policy, image.text(), Some(image.location()));
            let parsed = match image.reference() {
                Ok(parsed) => parsed,
                Err(why) => {
                    let why = Finding { location: None, ..why }.to_string();
                    return self.report.add(subject, Status::Failed(Problem::refused(why)));
                }
            };
            let is_left_alone =
                || matches!(policy.lookup(&parsed, setting.namespace, used_in), Lookup::Skip);
            let parsed = match parsed.tag().filter(|_| update && !is_left_alone()) {
                Some(tag) => Reference::new(parsed.repository().clone(), Some(tag.clone()), None),
                None => parsed,
            };
            let decision = policy.decide(&parsed.to_string(), setting, &self.approvals[index]);
            if let Some(why) = hopeless(policy, &decision) {
                match policy.verdict(&decision) {
                    Verdict::Deny => {
                        self.report.add(subject, Status::Failed(Problem::refused(why)));
                        continue;
                    }
                    Verdict::Warn => {
                        self.report.add(subject.clone(), Status::Warned(Problem::refused(why)))
                    }
                    Verdict::Admit => {}
                }
            }
            // A digest in a manifest is what will run, so no platform is chosen from it.
            let platform = self.platform.filter(|_| parsed.digest().is_none());
            match policy.lookup(&parsed, setting.namespace, used_in) {
                Lookup::Skip => {}
                Lookup::IfPossible(_) => self.want(index, &parsed, platform, subject, true),
                Lookup::Required(_) => self.want(index, &parsed, platform, subject, false),
            }
        }
    }

    /// It goes to each policy that has a use for a lock entry, and is refused if none admits it.
    fn named(&mut self, image: &Reference, location: Option<&Location>) {
        let (mut unneeded, mut refusals, mut taken) = (Vec::new(), Vec::new(), false);
        for (index, policy) in self.policies.iter().enumerate() {
            let subject = Subject::new(policy, image, location.cloned());
            let tag = image.effective_tag();
            let revoked = image.digest().and_then(|it| self.approvals[index].revoked().get(it));
            let rules = policy.rules_for(image.repository());
            let denies_tag =
                rules.into_iter().find(|it| tag.iter().any(|tag| !it.permits_tag(tag)));
            let decision = match (revoked, policy.need(image.repository()), denies_tag) {
                (Some(reason), ..) => Decision::Revoked { reason },
                (_, Need::Never(rule), _) => Decision::Refused(rule, Refusal::Never),
                (_, _, Some(rule)) => Decision::Refused(rule, Refusal::Tag),
                (_, Need::Unmatched, _) if policy.unmatched == Unmatched::Deny => {
                    Decision::Unmatched
                }
                (_, Need::Unmatched | Need::Nothing, _) => {
                    unneeded.push((subject, Status::Skipped));
                    continue;
                }
                (_, Need::Lock(_), _) => {
                    self.want(index, image, self.platform, subject, false);
                    taken = true;
                    continue;
                }
            };
            let why = hopeless(policy, &decision).unwrap_or_default();
            refusals.push((subject, Status::Failed(Problem::refused(why))));
        }
        if !taken {
            let outcomes = if unneeded.is_empty() { refusals } else { unneeded };
            outcomes.into_iter().for_each(|(subject, status)| self.report.add(subject, status));
        }
    }

    fn want(
        &mut self,
        policy: usize,
        image: &Reference,
        platform: Option<&Platform>,
        subject: Subject,
        optional: bool,
    ) {
        // A runtime ignores the tag beside a digest, so it is neither looked up nor recorded.
        let image = image.normal();
        let key = (image.clone(), platform.cloned(), policy);
        if self.wanted.get(&key).is_none_or(|known| known.optional && !optional) {
            let platform = platform.cloned();
            self.wanted.insert(key, Wanted { policy, image, platform, subject, optional });
        }
    }
}

/// Why no approval could get an image admitted.
fn hopeless(policy: &Policy, decision: &Decision<'_>) -> Option<String> {
    match decision {
        Decision::Revoked { reason } => Some(format!("it is revoked: {reason}")),
        Decision::Unmatched => Some(format!(
            "no rule of policy {:?} matches it. Add a rule or an exception, or pass --skip",
            policy.name
        )),
        Decision::Refused(rule, Refusal::Never) => {
            Some(format!("rule {:?} never admits it", rule.name))
        }
        Decision::Refused(rule, Refusal::Tag) => {
            Some(format!("rule {:?} does not allow its tag", rule.name))
        }
        _ => None,
    }
}
