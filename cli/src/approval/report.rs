//! What a run found for each image, as text or JSON.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt::Write;

use preclear_model::image::Digest;
use preclear_model::lock::Signed;
use preclear_model::policy::Policy;
use preclear_model::{Finding, Location, Severity};
use preclear_verifier::{Problem, ProblemKind};
use serde_json::json;

use crate::failure::{Exit, Result};
use crate::ui::{self, Format};

#[derive(Clone)]
pub(super) struct Subject {
    pub policy: String,
    /// As written.
    pub image: String,
    pub location: Option<Location>,
    pub digest: Option<Digest>,
}

impl Subject {
    pub(super) fn new(policy: &Policy, image: impl ToString, location: Option<Location>) -> Self {
        Self { policy: policy.name.clone(), image: image.to_string(), location, digest: None }
    }

    fn pinned(&self) -> String {
        match &self.digest {
            Some(digest) if !self.image.ends_with(digest.as_str()) => {
                format!("{}@{digest}", self.image.split('@').next().unwrap_or_default())
            }
            _ => self.image.clone(),
        }
    }
}

pub(super) enum Status {
    /// It passes, and is new to the lock.
    Approved(BTreeSet<Signed>),
    /// Its evidence was checked, and passes.
    Verified(BTreeSet<Signed>),
    Unchanged,
    /// It needs no approval.
    Skipped,
    Failed(Problem),
    /// It failed, and that does not stop the run.
    Warned(Problem),
    /// It failed, and leaves the lock.
    Dropped(Problem),
}

/// A [`Status`] without its details, in the order in which the summary counts them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Outcome {
    Approved,
    Verified,
    Unchanged,
    Skipped,
    Warned,
    Dropped,
    Refused,
    Unknown,
}

impl Outcome {
    fn word(self) -> &'static str {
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

impl Status {
    fn outcome(&self) -> Outcome {
        match self {
            Self::Approved(_) => Outcome::Approved,
            Self::Verified(_) => Outcome::Verified,
            Self::Unchanged => Outcome::Unchanged,
            Self::Skipped => Outcome::Skipped,
            Self::Failed(problem) if problem.kind == ProblemKind::Unknown => Outcome::Unknown,
            Self::Failed(_) => Outcome::Refused,
            Self::Warned(_) => Outcome::Warned,
            Self::Dropped(_) => Outcome::Dropped,
        }
    }

    fn evidence(&self) -> Option<&BTreeSet<Signed>> {
        match self {
            Self::Approved(evidence) | Self::Verified(evidence) => Some(evidence),
            _ => None,
        }
    }

    fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Failed(problem) | Self::Warned(problem) | Self::Dropped(problem) => Some(problem),
            _ => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Report {
    results: Vec<(Subject, Status)>,
    seen: HashSet<(String, String, Outcome)>,
    pub(super) warnings: Vec<Finding>,
    /// The names of the locks.
    pub(super) written: Vec<String>,
    pub(super) several_policies: bool,
}

impl Report {
    /// An image that is used many times is reported once.
    pub(super) fn add(&mut self, subject: Subject, status: Status) {
        if self.seen.insert((subject.policy.clone(), subject.image.clone(), status.outcome())) {
            self.results.push((subject, status));
        }
    }

    /// A definite refusal outranks an unknown, since trying again would not help.
    pub(crate) fn exit(&self) -> Exit {
        let any = |outcome| self.results.iter().any(|(_, status)| status.outcome() == outcome);
        match (any(Outcome::Refused), any(Outcome::Unknown)) {
            (true, _) => Exit::Refused,
            (false, true) => Exit::Unknown,
            (false, false) => Exit::Fine,
        }
    }

    /// Nothing that passed was recorded, so nothing may be called approved.
    pub(super) fn not_written(&mut self) {
        for (_, status) in &mut self.results {
            if let Status::Approved(evidence) = status {
                *status = Status::Verified(std::mem::take(evidence));
            } else if let Status::Dropped(problem) = status {
                *status = Status::Warned(problem.clone());
            }
        }
    }

    pub(crate) fn print(&self, format: Format) -> Result {
        match format {
            Format::Json => ui::json(&self.to_json())?,
            Format::Text => {
                ui::output(self.lines())?;
                self.explain();
            }
        }
        Ok(self.exit())
    }

    /// Prints problems and a summary to standard error.
    pub(crate) fn explain(&self) {
        let problems =
            self.results.iter().filter_map(|(subject, status)| self.finding(subject, status));
        problems.for_each(|finding| ui::finding(&finding));
        self.warnings.iter().for_each(ui::finding);
        let mut counts = BTreeMap::<_, usize>::new();
        self.results
            .iter()
            .for_each(|(_, status)| *counts.entry(status.outcome()).or_default() += 1);
        let counts = counts.into_iter().map(|(outcome, count)| match outcome {
            Outcome::Unknown => format!("{count} could not be checked"),
            _ => format!("{count} {}", outcome.word()),
        });
        let counts = counts.collect::<Vec<_>>().join(", ");
        let counts = if counts.is_empty() {
            "No image had to be checked".into()
        } else {
            format!("Images: {counts}")
        };
        ui::status(match self.written.as_slice() {
            written @ [_, ..] => format!("{counts}. Wrote {}.", written.join(", ")),
            [] => format!("{counts}. No lock was written."),
        });
    }

    fn under(&self, subject: &Subject) -> String {
        if self.several_policies {
            format!(" (policy {:?})", subject.policy)
        } else {
            String::new()
        }
    }

    fn lines(&self) -> String {
        let mut lines = String::new();
        for (subject, status) in &self.results {
            if matches!(status, Status::Failed(_) | Status::Warned(_) | Status::Unchanged) {
                continue;
            }
            let signed = |it: &Signed| format!("{} signed by {}", it.signed, it.signer);
            let note = match status.evidence() {
                Some(evidence) if evidence.is_empty() => ": rests on no evidence".into(),
                Some(evidence) => {
                    format!(": {}", Vec::from_iter(evidence.iter().map(signed)).join(", "))
                }
                None if matches!(status, Status::Skipped) => ": needs no approval".into(),
                None => String::new(),
            };
            let _ = writeln!(
                lines,
                "{:<8} {}{}{note}",
                status.outcome().word(),
                subject.pinned(),
                self.under(subject)
            );
        }
        ui::printable(&lines)
    }

    fn finding(&self, subject: &Subject, status: &Status) -> Option<Finding> {
        let problem = status.problem()?;
        let severity =
            if matches!(status, Status::Failed(_)) { Severity::Error } else { Severity::Warning };
        let message = format!("{}{}: {}", subject.pinned(), self.under(subject), problem.summary);
        let help = (!problem.details.is_empty()).then(|| problem.details.join("\n"));
        Some(Finding { severity, message, help, location: subject.location.clone() })
    }

    fn to_json(&self) -> serde_json::Value {
        let results = self.results.iter().map(|(subject, status)| {
            let problem = status.problem().into_iter();
            let messages = problem.flat_map(|it| std::iter::once(&it.summary).chain(&it.details));
            json!({
                "policy": subject.policy,
                "image": subject.image,
                "digest": subject.digest,
                "file": subject.location.as_ref().map(Location::file),
                "line": subject.location.as_ref().map(Location::line),
                "status": status.outcome().word(),
                "evidence": status.evidence().cloned().unwrap_or_default(),
                "messages": messages.collect::<Vec<_>>(),
            })
        });
        json!({
            "version": 1,
            "results": results.collect::<Vec<_>>(),
            "warnings": self.warnings.iter().map(ToString::to_string).collect::<Vec<_>>(),
            "written": self.written,
        })
    }
}
