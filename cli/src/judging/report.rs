//! The verdicts of one run.

use std::collections::BTreeSet;

use preclear_model::Finding;
use preclear_model::policy::Verdict;
use serde::Serialize;

use super::explain::Explanation;
use crate::failure::Result;
use crate::ui;

/// One workload's result.
#[derive(Serialize)]
pub(crate) struct Judged {
    pub file: String,
    pub line: usize,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub verdict: Verdict,
    /// What the API server could say: one for each admission policy that objects.
    pub messages: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub explanations: Vec<Explanation>,
    /// One for each refused image, at its place in the source.
    #[serde(skip)]
    pub findings: Vec<Finding>,
}

#[derive(Default)]
pub(crate) struct Report {
    pub results: Vec<Judged>,
    /// What was assumed or could not be judged. None of it is part of a verdict.
    pub remarks: Vec<Finding>,
    /// A namespace, and a policy that is assumed to cover it.
    pub(super) assumed: BTreeSet<(String, String)>,
}

impl Report {
    pub(crate) fn count(&self, verdict: Verdict) -> usize {
        self.results.iter().filter(|result| result.verdict == verdict).count()
    }

    pub(crate) fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.results.iter().flat_map(|result| &result.findings).chain(&self.remarks)
    }

    pub(crate) fn summary(&self) -> String {
        let [admitted, warned, denied] =
            [Verdict::Admit, Verdict::Warn, Verdict::Deny].map(|it| self.count(it));
        let total = ui::count(self.results.len(), "workload");
        format!("{total}: {admitted} admitted, {warned} admitted with a warning, {denied} denied.")
    }

    pub(crate) fn print_json(&self) -> Result<()> {
        #[derive(Serialize)]
        struct Json<'a> {
            version: u32,
            results: &'a [Judged],
        }
        ui::json(&Json { version: 1, results: &self.results })
    }
}
