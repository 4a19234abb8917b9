//! Which images a run looks up, and under which policies.

use std::collections::BTreeMap;

use jiff::Timestamp;
use preclear_model::Location;
use preclear_model::approval::Approvals;
use preclear_model::image::{Reference, Repository, Tag};
use preclear_model::policy::{self, Decision, Need, Policy, Refusal, Setting, Unmatched, Verdict};
use preclear_verifier::{Platform, Problem};
use preclear_workloads::{Image, Object, Scope};

use super::report::{Report, Status, Subject};
use super::{Images, Lookup, NamedImage};
use crate::approvals::Store;
use crate::project::policies::PolicyId;
use crate::release::hidden::Places;
use crate::{Code, Context, Error, Finding, LoadedPolicy, Result, TrustedApprovals, inputs};

/// One image to look up under one policy, however often it is used.
pub(crate) struct ImageRequest<'a> {
    pub policy: &'a LoadedPolicy,
    /// In the normal spelling, with a digest or else a tag.
    pub image: Reference,
    /// The tag that is written beside the digest. It is recorded if it proves to point there.
    pub claimed_tag: Option<Tag>,
    pub platform: Option<Platform>,
    pub subject: Subject,
    /// An exception admits it for now, so a failure is only a warning.
    pub is_optional: bool,
}

impl<'a> ImageRequest<'a> {
    /// A runtime ignores the tag beside a digest, so that is neither looked up nor recorded.
    pub(crate) fn new(
        policy: &'a LoadedPolicy,
        image: &Reference,
        platform: Option<&Platform>,
        subject: Subject,
    ) -> Self {
        let platform = match image.digest() {
            Some(_) => platform.cloned(),
            None => platform_of_tag(policy, image.repository(), platform),
        };
        Self {
            policy,
            image: image.normal(),
            claimed_tag: None,
            platform,
            subject,
            is_optional: false,
        }
    }
}

/// The requests of a run, in order of image.
#[derive(Default)]
pub(crate) struct Requests<'a>(BTreeMap<(Reference, Option<Platform>, PolicyId), ImageRequest<'a>>);

impl<'a> Requests<'a> {
    /// An image that no approval could get admitted goes to the report instead.
    pub(super) fn of(
        images: &Images,
        store: &Store<'a>,
        trusted: &TrustedApprovals<'a>,
        lookup: &Lookup,
        report: &mut Report,
        context: &Context<'_>,
    ) -> Result<Self> {
        let mut collector = Collector {
            images,
            store,
            trusted,
            platform: lookup.platform.as_ref(),
            now: context.now,
            report,
            requests: Self::default(),
            has_seen_an_image: !images.named.is_empty(),
        };
        collector.manifests()?;
        for NamedImage { image, location } in &images.named {
            if !collector.is_skipped(&image.to_string(), Some(image)) {
                collector.named(image, location.as_ref());
            }
        }
        let Collector {
            requests,
            has_seen_an_image,
            ..
        } = collector;
        report.warnings.extend(images.manifests.unrendered());
        if !has_seen_an_image && !images.manifests.inputs.is_empty() {
            let message = "the input names no image, so nothing was checked";
            report
                .warnings
                .push(Finding::warning(Code::NothingChecked, message));
        }
        Ok(requests)
    }

    /// Each tag that an `approved-tag` rule admits bare, which must not have moved.
    pub(super) fn of_admitted_tags(trusted: &TrustedApprovals<'a>) -> Self {
        let mut requests = Self::default();
        for (policy, approvals) in trusted.loaded() {
            for (repository, tag, _) in approvals
                .pins()
                .filter(|(repository, ..)| admits_tags(policy, repository))
            {
                let image = Reference::new(repository.clone(), Some(tag.clone()), None);
                let subject = Subject::new(policy, &image, None);
                requests.add(ImageRequest::new(policy, &image, None, subject));
            }
        }
        requests
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &ImageRequest<'a>> {
        self.0.values()
    }

    /// Of two requests for one image, the one that must succeed stays.
    pub(crate) fn add(&mut self, request: ImageRequest<'a>) {
        let key = (
            request.image.clone(),
            request.platform.clone(),
            request.policy.id,
        );
        if self
            .0
            .get(&key)
            .is_none_or(|known| known.is_optional && !request.is_optional)
        {
            self.0.insert(key, request);
        }
    }
}

impl<'a> Extend<ImageRequest<'a>> for Requests<'a> {
    fn extend<I: IntoIterator<Item = ImageRequest<'a>>>(&mut self, requests: I) {
        requests.into_iter().for_each(|request| self.add(request));
    }
}

struct Collector<'a, 'run> {
    images: &'run Images,
    store: &'run Store<'a>,
    trusted: &'run TrustedApprovals<'a>,
    platform: Option<&'run Platform>,
    now: Timestamp,
    report: &'run mut Report,
    requests: Requests<'a>,
    has_seen_an_image: bool,
}

impl<'a> Collector<'a, '_> {
    fn is_skipped(&self, text: &str, image: Option<&Reference>) -> bool {
        self.images
            .skip
            .iter()
            .any(|skip| skip.matches(text, image))
    }

    fn manifests(&mut self) -> Result<()> {
        let manifests = &self.images.manifests;
        let scope = manifests.scope(self.trusted.policies());
        let mut errors = Vec::new();
        let mut has_objects = false;
        for object in inputs::objects(&manifests.inputs) {
            has_objects = true;
            errors.extend(object.and_then(|object| self.object(&object, &scope)).err());
        }
        if !has_objects && !manifests.inputs.is_empty() {
            let help =
                "check the command that rendered it. A plain list of images goes to --image-list";
            errors.push(
                Finding::error(Code::NothingChecked, "the input holds no Kubernetes object")
                    .help(help),
            );
            errors.extend(manifests.unrendered());
        }
        Error::all(errors)
    }

    fn object(&mut self, object: &Object, scope: &Scope) -> Result<(), Finding> {
        self.report
            .warnings
            .extend(Places::Declared.warnings(object, self.trusted.image_paths()));
        for image in Places::Declared.images(object, self.trusted.image_paths())? {
            self.has_seen_an_image = true;
            if object.is_parameter(&image)
                || self.is_skipped(image.text(), image.reference().ok().as_ref())
            {
                continue;
            }
            if !self.images.update {
                self.report
                    .warnings
                    .extend(self.store.tag_mismatch(image.text(), || image.location()));
            }
            let setting = Setting {
                namespace: scope.namespace(object),
                used_in: object.used_in(),
                now: self.now,
            };
            for (policy, approvals) in self.trusted.loaded() {
                if scope.covers(policy, object) {
                    self.used(&image, setting, policy, approvals);
                }
            }
        }
        Ok(())
    }

    fn used(
        &mut self,
        written: &Image,
        setting: Setting<'_>,
        policy: &'a LoadedPolicy,
        approvals: &Approvals,
    ) {
        let subject = Subject::new(policy, written.text(), Some(written.location()));
        let mut image = match written.reference() {
            Ok(image) => image,
            Err(why) => {
                return self
                    .report
                    .add(subject, Status::Failed(Problem::refused(why.text())));
            }
        };
        let lookup = |image: &Reference| policy.lookup(image, setting.namespace, setting.used_in);
        if self.images.update
            && image.tag().is_some()
            && !matches!(lookup(&image), policy::Lookup::Skip)
        {
            image = Reference::new(image.repository().clone(), image.tag().cloned(), None);
        }
        let decision = policy.decide(&image.to_string(), setting, approvals);
        if let Some(problem) = beyond_approval(policy, &decision) {
            match policy.verdict(&decision) {
                Verdict::Deny => return self.report.add(subject, Status::Failed(problem)),
                Verdict::Warn => self.report.add(subject.clone(), Status::Warned(problem)),
                Verdict::Admit => {}
            }
        }
        let is_optional = match lookup(&image) {
            policy::Lookup::Skip => return,
            // An exception that has ended excuses nothing.
            policy::Lookup::IfPossible(_) => matches!(decision, Decision::Excepted(_)),
            policy::Lookup::Required(_) => false,
        };
        // A digest in a manifest is what will run, so no platform is chosen from it.
        let platform = self.platform.filter(|_| image.digest().is_none());
        self.requests.add(ImageRequest {
            is_optional,
            ..ImageRequest::new(policy, &image, platform, subject)
        });
    }

    /// The image goes to each policy that has a use for an approval of it, and is refused if no
    /// policy admits it.
    fn named(&mut self, image: &Reference, location: Option<&Location>) {
        let mut unneeded = Vec::new();
        let mut refusals = Vec::new();
        let mut is_requested = false;
        for (policy, approvals) in self.trusted.loaded() {
            let subject = Subject::new(policy, image, location.cloned());
            let objection = objection_by_name(policy, approvals, image);
            if let Some(problem) = objection.and_then(|decision| beyond_approval(policy, &decision))
            {
                refusals.push((subject, Status::Failed(problem)));
            } else if matches!(policy.need(image.repository()), Need::Approval(_)) {
                self.requests
                    .add(ImageRequest::new(policy, image, self.platform, subject));
                is_requested = true;
            } else {
                unneeded.push((subject, Status::Skipped));
            }
        }
        if !is_requested {
            for (subject, status) in if unneeded.is_empty() {
                refusals
            } else {
                unneeded
            } {
                self.report.add(subject, status);
            }
        }
    }
}

/// Whether a rule admits a repository's approved tags without their digest.
pub(super) fn admits_tags(policy: &Policy, repository: &Repository) -> bool {
    policy
        .rules_for(repository)
        .iter()
        .any(|rule| rule.admit == preclear_model::policy::Admit::ApprovedTag)
}

/// A tag that is admitted bare runs on every platform, so no child may be approved in its place.
pub(super) fn platform_of_tag(
    policy: &Policy,
    repository: &Repository,
    wanted: Option<&Platform>,
) -> Option<Platform> {
    wanted.filter(|_| !admits_tags(policy, repository)).cloned()
}

/// What a policy has against an image in every namespace, leaving exceptions aside.
fn objection_by_name<'a>(
    policy: &'a Policy,
    approvals: &'a Approvals,
    image: &Reference,
) -> Option<Decision<'a>> {
    let revoked = image
        .digest()
        .and_then(|digest| approvals.revoked().get(digest));
    let tag = image.effective_tag();
    let mut rules = policy.rules_for(image.repository()).into_iter();
    let forbids_tag = rules.find(|rule| tag.iter().any(|tag| !rule.permits_tag(tag)));
    match (revoked, policy.need(image.repository()), forbids_tag) {
        (Some(reason), ..) => Some(Decision::Revoked { reason }),
        (_, Need::Never(rule), _) => Some(Decision::Refused(rule, Refusal::Never)),
        (_, _, Some(rule)) => Some(Decision::Refused(rule, Refusal::Tag)),
        (_, Need::Unmatched, _) if policy.unmatched == Unmatched::Deny => Some(Decision::Unmatched),
        _ => None,
    }
}

/// Why no approval could get an image admitted, if that is so.
fn beyond_approval(policy: &Policy, decision: &Decision<'_>) -> Option<Problem> {
    let why = match decision {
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
    };
    Some(Problem::refused(why))
}
