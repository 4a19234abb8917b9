//! The cluster's verdict on manifests, found by running the generated objects offline.

mod explain;
mod judge;

use preclear_compiler::{Apply, Version};
use preclear_model::Severity;
use preclear_model::policy::Verdict;
use serde::Serialize;

pub use self::explain::Explanation;
pub(crate) use self::explain::reason;
pub(crate) use self::judge::Judge;
use crate::release::compile;
use crate::release::plan::Planner;
use crate::release::unseen::{self, Unseen};
use crate::words::count;
use crate::{
    Code, Coded, Context, Error, Failure, Finding, LoadedTarget, Manifests, Result,
    TrustedApprovals,
};

/// What kind of cluster [`check`] stands in for.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Pin tags first, as a cluster of this release does if its policy was compiled to mutate.
    pub mutate_on: Option<Version>,
    /// Say which rule, exception or approval decided each image.
    pub explain: bool,
}

/// The verdicts of one run.
#[derive(Debug, Default)]
pub struct Report {
    /// One for each workload, in the order of the input.
    pub results: Vec<WorkloadResult>,
    /// What was assumed, could not be judged, or is wrong whatever the verdict.
    pub remarks: Vec<Finding>,
    /// How many findings a Target's `accept` has taken.
    pub accepted: usize,
    /// These go into `remarks` once all are known.
    pub(crate) unseen: Vec<Unseen>,
}

/// The verdict on one workload.
#[derive(Debug, Serialize)]
pub struct WorkloadResult {
    /// The file that holds it.
    pub file: String,
    /// The line that it starts on.
    pub line: usize,
    /// Its kind.
    pub kind: String,
    /// The namespace that it goes to.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// What the API server would do.
    pub verdict: Verdict,
    /// What the API server could say: one for each admission policy that objects.
    pub messages: Vec<String>,
    /// Empty unless they were asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub explanations: Vec<Explanation>,
    /// One for each refused image, at its place in the source.
    #[serde(skip)]
    pub findings: Vec<Finding>,
}

/// Judges the creation of every workload, at the context's time. Input with no workload is an
/// error, not a pass.
pub fn check(
    trusted: &TrustedApprovals<'_>,
    manifests: &Manifests,
    options: &Options,
    context: &Context<'_>,
) -> Result<Report> {
    let kubernetes = options.mutate_on.unwrap_or_default();
    let cluster =
        preclear_compiler::Options::new(kubernetes, options.mutate_on.is_some(), Apply::default());
    let cluster = cluster.coded(Code::InvalidUsage)?;

    if options.mutate_on.is_some() {
        compile::check_mutations(trusted, context)?;
    }
    let mut judge = Judge::new(trusted, &cluster, context.now)?;
    judge.explains = options.explain;

    let surveyor = manifests.surveyor(trusted)?;
    let planner = Planner {
        trusted,
        now: context.now,
        update: false,
    };
    let mut report = judge.judge_with(&manifests.inputs, &surveyor, |object, image| {
        if !image.text().contains('@') || manifests.skips(image) {
            return None;
        }
        planner.tag_mismatch(&surveyor.use_of(object, image)?, None)
    })?;
    for target in trusted.project().targets().unwrap_or_default() {
        report.accept(&[], target);
    }
    report.close();
    report.remarks.extend(judge.assumptions());
    if report.is_refused() {
        report.remarks.extend(
            trusted
                .missing_folders()
                .map(|why| why.with_severity(Severity::Warning)),
        );
    }
    if report.results.is_empty() {
        let error = Finding::error(
            Code::NothingChecked,
            "the input holds no workload, so nothing was checked",
        );
        report
            .remarks
            .push(error.help("pass rendered manifests, such as the output of `kustomize build`"));
        return Err(Error::new(Failure::Invalid, report.remarks));
    }
    Ok(report)
}

impl Report {
    /// How many workloads have this verdict.
    pub fn count(&self, verdict: Verdict) -> usize {
        self.results
            .iter()
            .filter(|result| result.verdict == verdict)
            .count()
    }

    /// Whether a workload would be denied, or would run another image than it names.
    pub fn is_refused(&self) -> bool {
        self.findings().any(Finding::is_error)
    }

    /// Those of each workload, and then the remarks.
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.results
            .iter()
            .flat_map(|result| &result.findings)
            .chain(&self.remarks)
            .chain(self.unseen.iter().map(|unseen| &unseen.finding))
    }

    /// Takes out what a Target accepts. `source` has the names of the source that was judged.
    pub(crate) fn accept(&mut self, source: &[&str], target: &LoadedTarget) {
        self.accepted += unseen::accept(&mut self.unseen, source, target);
    }

    pub(crate) fn append(&mut self, other: Self) {
        self.results.extend(other.results);
        self.remarks.extend(other.remarks);
        self.unseen.extend(other.unseen);
        self.accepted += other.accepted;
    }

    /// Reports what was not seen, each cause once.
    pub(crate) fn close(&mut self) {
        self.remarks
            .extend(unseen::report(std::mem::take(&mut self.unseen)));
    }

    pub(crate) fn findings_mut(&mut self) -> impl Iterator<Item = &mut Finding> {
        let of_workloads = self
            .results
            .iter_mut()
            .flat_map(|result| &mut result.findings);
        of_workloads
            .chain(&mut self.remarks)
            .chain(self.unseen.iter_mut().map(|unseen| &mut unseen.finding))
    }

    /// One sentence that counts the verdicts.
    pub fn summary(&self) -> String {
        let accepted = match self.accepted {
            0 => String::new(),
            number => format!(" {} accepted.", count(number, "finding")),
        };
        format!(
            "{}: {} admitted, {} admitted with a warning, {} denied.{accepted}",
            count(self.results.len(), "workload"),
            self.count(Verdict::Admit),
            self.count(Verdict::Warn),
            self.count(Verdict::Deny),
        )
    }
}
