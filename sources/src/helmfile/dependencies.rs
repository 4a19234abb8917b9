//! Keeps helmfile from fetching a release's `dependencies`, which it cannot do where it runs.
//!
//! `helmfile build` prepares the chart of every release but those that have patches. So in the copy,
//! each release with dependencies gets an empty patch, which is passed over when it is rendered.

use std::borrow::Cow;

use regex::{Captures, regex};

use crate::scratch::{Content, Scratch};

const PATCH_FIELDS: [&str; 3] = ["jsonPatches", "strategicMergePatches", "transformers"];

pub(super) fn leave_unfetched(copy: &mut Scratch<'_>) {
    // The entries of a chart's own `dependencies` have a `name`, and no `chart`.
    let list = regex!(
        r"(?mx) ^(?<start>[\ -]*) (?<rest>dependencies:
          (?: [\s\[{,-] | \#.*\n | (?:alias|version):[^,\n]* )* chart:)"
    );
    let texts = || copy.files.values().map(Content::text);
    if !texts().any(|text| list.is_match(text)) {
        return;
    }
    // In a field that the team uses, ours could take the place of what a release inherits.
    let is_free = |field: &&str| !texts().any(|text| text.contains(field));
    let Some(field) = PATCH_FIELDS.into_iter().find(is_free) else {
        return;
    };

    let with_patch = |found: &Captures<'_>| {
        let (start, rest) = (&found["start"], &found["rest"]);
        format!("{start}{field}: [{{}}]\n{}{rest}", " ".repeat(start.len()))
    };
    for content in copy.files.values_mut() {
        if let Cow::Owned(text) = list.replace_all(content.text(), with_patch) {
            *content = Content::new(text);
        }
    }
}
