//! Findings as workflow commands, which GitHub Actions shows beside the source.

use preclear_engine::Finding;
use preclear_engine::model::Severity;
use preclear_engine::words::printable;

pub(crate) fn annotation(finding: &Finding) -> String {
    let level = match finding.severity {
        Severity::Note => "notice",
        Severity::Error | Severity::Warning => finding.level(),
    };
    let place = finding.location.as_ref().map(|at| {
        let file = escape(at.file()).replace(':', "%3A").replace(',', "%2C");
        format!("file={file},line={},col={},", at.line(), at.column())
    });
    let place = place.unwrap_or_default();
    let text = escape(&finding.text());
    format!("::{level} {place}title=Preclear::{text}\n")
}

/// A line break would let text from a manifest start a command of its own.
fn escape(text: &str) -> String {
    let text = text.replace('%', "%25");
    printable(&text.replace('\r', "%0D").replace('\n', "%0A"))
}
