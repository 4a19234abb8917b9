//! Marks the generated files in `.gitattributes`, so that GitHub and GitLab fold them in a review.

use std::path::Path;

use super::changes::Changes;
use crate::{Code, Context, Finding, files};

const HEADING: &str = "# Preclear writes these, so reviews fold them.";

/// `globs` are relative to the folder.
pub(super) fn mark_generated(
    folder: &Path,
    globs: &[String],
    changes: &mut Changes,
    context: &Context<'_>,
) -> Result<(), Finding> {
    let path = folder.join(".gitattributes");
    let before = files::read_if_there(&path)?;
    let text = String::from_utf8_lossy(before.as_deref().unwrap_or_default());
    let mut lines: Vec<_> = globs
        .iter()
        .map(|glob| format!("/{glob} linguist-generated gitlab-generated"))
        .filter(|line| !text.lines().any(|had| had == line))
        .collect();
    if lines.is_empty() {
        changes.keep(path);
    } else if text.contains('\0') {
        let message = format!("{} is not UTF-8, so Git cannot read it", path.display());
        let help = format!("save it as UTF-8, and add:\n{}", lines.join("\n"));
        context.remark(Finding::warning(Code::FileError, message).help(help));
    } else {
        lines.insert(0, HEADING.into());
        changes.append(path, before, &lines);
    }
    Ok(())
}
