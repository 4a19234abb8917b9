//! What `approve` and `verify` found, as text or JSON.

use std::collections::BTreeMap;

use preclear_engine::model::Location;
use preclear_engine::release::verify::{ImageResult, Outcome, Report};
use preclear_engine::words::one_line;
use serde_json::{Value, json};

use super::Format;
use crate::exit::Result;

pub(crate) fn print(report: &Report, format: Format) -> Result {
    match format {
        Format::Json => super::json(&to_json(report))?,
        Format::Text => {
            let lines = report.results.iter().filter_map(|it| line(report, it));
            super::output(lines.collect::<String>())?;
            explain(report);
        }
    }
    Ok(report.failure().into())
}

/// Prints the problems and a summary to standard error.
pub(crate) fn explain(report: &Report) {
    report
        .findings()
        .for_each(|finding| super::finding(&finding));
    let mut counts = BTreeMap::<_, usize>::new();
    for result in &report.results {
        *counts.entry(result.outcome).or_default() += 1;
    }
    let counts: Vec<_> = counts
        .into_iter()
        .map(|(outcome, count)| match outcome {
            Outcome::Unknown => format!("{count} could not be checked"),
            _ => format!("{count} {}", outcome.name()),
        })
        .collect();
    let images = match counts.as_slice() {
        [] => "No image had to be checked".into(),
        _ => format!("Images: {}", counts.join(", ")),
    };
    super::status(match report.written.as_slice() {
        [] => format!("{images}. No record was written."),
        written => format!("{images}. Wrote {}.", written.join(", ")),
    });
}

/// A failure has no line, since it gets a finding.
pub(crate) fn line(report: &Report, result: &ImageResult) -> Option<String> {
    let note = match result.outcome {
        Outcome::Approved | Outcome::Verified => format!(": {}", result.describe_evidence()),
        Outcome::Skipped => ": needs no approval".into(),
        Outcome::Dropped => String::new(),
        _ => return None,
    };
    let title = one_line(&(report.title(result) + &note));
    Some(format!("{:<8} {title}\n", result.outcome.name()))
}

pub(crate) fn to_json(report: &Report) -> Value {
    let results = report.results.iter().map(|result| {
        let problem = result.problem.iter();
        let messages =
            problem.flat_map(|problem| std::iter::once(&problem.summary).chain(&problem.details));
        json!({
            "policy": result.policy,
            "image": result.image,
            "digest": result.digest,
            "file": result.location.as_ref().map(Location::file),
            "line": result.location.as_ref().map(Location::line),
            "status": result.outcome.name(),
            "code": result.code,
            "evidence": result.evidence,
            "messages": messages.collect::<Vec<_>>(),
        })
    });
    json!({
        "version": 1,
        "results": results.collect::<Value>(),
        "warnings": report.warnings.iter().map(ToString::to_string).collect::<Value>(),
        "findings": report.findings().collect::<Vec<_>>(),
        "written": report.written,
    })
}
