//! Reads the comments that marked a followed pin before a Target's state did.

use regex::regex;

use crate::repository::Edits;
use crate::{Sources, Unit};

/// The `tag@digest` of each marked line. If the comment names another tag, the team has chosen one.
pub(crate) fn followed(sources: &Sources, unit: &Unit) -> Vec<String> {
    let marked =
        regex!(r"(([\w.-]+)@sha256:[0-9a-f]{64}).*# preclear: follows the chart's tag, now (\S+)");
    let mut pins = Vec::new();
    if !unit.inputs().is_empty() && unit.rendered.pinned_tags().next().is_none() {
        return pins;
    }
    for above in sources.lineage(unit) {
        for path in &above.rendered.reads {
            if let Ok(file) = sources.renderer.repository.read(path, &Edits::new()) {
                let found = marked.captures_iter(file.source.text());
                pins.extend(found.filter(|it| it[2] == it[3]).map(|it| it[1].to_owned()));
            }
        }
    }
    pins
}
