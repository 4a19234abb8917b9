//! What a run found for each image.

use std::collections::{BTreeSet, HashSet};

use preclear_model::approval::Signed;
use preclear_model::image::{Digest, Reference};
use preclear_model::policy::Policy;
use preclear_model::{Location, Severity};
use preclear_verifier::{Problem, ProblemKind};
use preclear_workloads::Image;

use crate::approvals::promotion::PROMOTION;
use crate::release::plan::Request;
use crate::{Code, Failure, Finding, LoadedPolicy, Project};

/// What became of an image. They are in the order in which a summary counts them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Outcome {
    /// It passes, and its approval is new.
    Approved,
    /// Its evidence was checked, and passes.
    Verified,
    /// It was already approved.
    Unchanged,
    /// It needs no approval.
    Skipped,
    /// It failed, and that does not stop the run.
    Warned,
    /// It failed, and its approval was removed.
    Dropped,
    /// It does not meet the policy.
    Refused,
    /// It could not be checked.
    Unknown,
}

impl Outcome {
    /// The word for it in text and JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Approved => "approved",
            Self::Verified => "verified",
            Self::Unchanged => "unchanged",
            Self::Skipped => "skipped",
            Self::Warned => "warned",
            Self::Dropped => "dropped",
            Self::Refused => "refused",
            Self::Unknown => "unknown",
        }
    }
}

/// One image under one policy.
#[derive(Debug, Clone)]
pub struct ImageResult {
    /// The policy's name.
    pub policy: String,
    /// The image as it is written.
    pub image: String,
    /// Where it is first written.
    pub location: Option<Location>,
    /// Its digest, where that became known.
    pub digest: Option<Digest>,
    /// What became of it.
    pub outcome: Outcome,
    /// What it was approved or verified on.
    pub evidence: BTreeSet<Signed>,
    /// Why it failed.
    pub problem: Option<Problem>,
    /// The code of that problem.
    pub code: Option<Code>,
}

impl ImageResult {
    /// The image as it is written, with the digest that was found.
    pub fn pinned(&self) -> String {
        match &self.digest {
            Some(digest) => {
                format!(
                    "{}@{digest}",
                    self.image.split('@').next().unwrap_or_default()
                )
            }
            None => self.image.clone(),
        }
    }

    /// What it was approved or verified on, in words.
    pub fn describe_evidence(&self) -> String {
        let each =
            self.evidence
                .iter()
                .map(|Signed { signer, signed, .. }| match signed.as_str() {
                    PROMOTION => format!("promoted from {signer}"),
                    _ => format!("{signed} signed by {signer}"),
                });
        let each: Vec<_> = each.collect();
        if each.is_empty() {
            "rests on no evidence".into()
        } else {
            each.join(", ")
        }
    }
}

/// An image that has no outcome yet.
pub(super) struct Subject {
    policy: String,
    image: String,
    location: Option<Location>,
    digest: Option<Digest>,
}

impl Subject {
    pub(super) fn of(request: &Request<'_>, digest: Option<&Digest>) -> Self {
        Self {
            policy: request.policy.name.clone(),
            image: request.text.clone(),
            location: request.location.clone(),
            digest: digest.cloned(),
        }
    }

    /// An image that an approval names.
    pub(super) fn stored(policy: &Policy, image: &Reference) -> Self {
        Self {
            policy: policy.name.clone(),
            image: image.to_string(),
            location: None,
            digest: image.digest().cloned(),
        }
    }
}

/// An [`Outcome`] with what goes with it.
pub(super) enum Status {
    Approved(BTreeSet<Signed>),
    Verified(BTreeSet<Signed>),
    Unchanged,
    Skipped,
    Warned(Code, Problem),
    Dropped(Problem),
    Failed(Code, Problem),
}

impl Status {
    pub(super) fn failed(request: &Request<'_>, problem: Problem) -> Self {
        Self::failed_as(code_of(&problem), request, problem)
    }

    pub(super) fn failed_as(code: Code, request: &Request<'_>, problem: Problem) -> Self {
        if request.is_optional {
            Self::Warned(code, problem)
        } else {
            Self::Failed(code, problem)
        }
    }

    pub(super) fn passes(&self) -> bool {
        matches!(
            self,
            Self::Approved(_) | Self::Verified(_) | Self::Unchanged | Self::Skipped
        )
    }
}

pub(super) fn code_of(problem: &Problem) -> Code {
    match problem.kind {
        ProblemKind::Unknown => Code::CouldNotVerify,
        _ => Code::ImageRefused,
    }
}

/// What a run against the registries found.
#[derive(Debug)]
pub struct Report {
    /// An image that is used many times is here once for each policy.
    pub results: Vec<ImageResult>,
    /// What needs attention beside the images.
    pub warnings: Vec<Finding>,
    /// The files that were written.
    pub written: Vec<String>,
    seen: HashSet<(String, String, Outcome)>,
    has_several_policies: bool,
}

impl Report {
    pub(crate) fn new(project: &Project) -> Self {
        Self {
            results: Vec::new(),
            warnings: Vec::new(),
            written: Vec::new(),
            seen: HashSet::new(),
            has_several_policies: project.policies().len() > 1,
        }
    }

    pub(super) fn add(&mut self, subject: Subject, status: Status) {
        let none = BTreeSet::new();
        let (outcome, evidence, failure) = match status {
            Status::Approved(evidence) => (Outcome::Approved, evidence, None),
            Status::Verified(evidence) => (Outcome::Verified, evidence, None),
            Status::Unchanged => (Outcome::Unchanged, none, None),
            Status::Skipped => (Outcome::Skipped, none, None),
            Status::Warned(code, problem) => (Outcome::Warned, none, Some((code, problem))),
            Status::Dropped(problem) => {
                (Outcome::Dropped, none, Some((code_of(&problem), problem)))
            }
            Status::Failed(code @ Code::CouldNotVerify, problem) => {
                (Outcome::Unknown, none, Some((code, problem)))
            }
            Status::Failed(code, problem) => (Outcome::Refused, none, Some((code, problem))),
        };
        let (code, problem) = failure.unzip();
        let Subject {
            policy,
            image,
            location,
            digest,
        } = subject;
        if self.seen.insert((policy.clone(), image.clone(), outcome)) {
            self.results.push(ImageResult {
                policy,
                image,
                location,
                digest,
                outcome,
                evidence,
                problem,
                code,
            });
        }
    }

    /// Text that is no image fails under each of these policies.
    pub(crate) fn add_malformed(
        &mut self,
        policies: &[&LoadedPolicy],
        image: &Image,
        problem: &Problem,
    ) {
        for policy in policies {
            let subject = Subject {
                policy: policy.name.clone(),
                image: image.text().into(),
                location: Some(image.location()),
                digest: None,
            };
            self.add(subject, Status::Failed(Code::ImageRefused, problem.clone()));
        }
    }

    /// Nothing that passed was recorded, so nothing may be called approved or dropped.
    pub(crate) fn nothing_was_written(&mut self) {
        for result in &mut self.results {
            result.outcome = match result.outcome {
                Outcome::Approved => Outcome::Verified,
                Outcome::Dropped => Outcome::Warned,
                other => other,
            };
        }
    }

    /// The gravest way in which an image failed, if any did.
    pub fn failure(&self) -> Option<Failure> {
        let failures = self
            .results
            .iter()
            .filter_map(|result| match result.outcome {
                Outcome::Refused => Some(Failure::Refused),
                Outcome::Unknown => Some(Failure::Unknown),
                _ => None,
            });
        failures.min()
    }

    /// A result's image and digest, with its policy where the run has several.
    pub fn title(&self, result: &ImageResult) -> String {
        if self.has_several_policies {
            format!("{} (policy {:?})", result.pinned(), result.policy)
        } else {
            result.pinned()
        }
    }

    /// Each image's problem, and then the warnings.
    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        let problems = self.results.iter().filter_map(|result| {
            let problem = result.problem.as_ref()?;
            let finding = Finding {
                code: result.code?,
                severity: match result.outcome {
                    Outcome::Refused | Outcome::Unknown => Severity::Error,
                    _ => Severity::Warning,
                },
                message: format!("{}: {}", self.title(result), problem.summary),
                help: (!problem.details.is_empty()).then(|| problem.details.join("\n")),
                location: result.location.clone(),
            };
            Some(finding)
        });
        problems.chain(self.warnings.iter().cloned())
    }
}
