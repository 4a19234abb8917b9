//! The edits that may pin an image, and the files as they would be after some of them.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;

use preclear_model::yaml::edit::{Editor, End};
use preclear_model::{Source, yaml};
use serde_json::Value;

use crate::inputs::Input;
use crate::repository::{Edits, Repository, rewritten};

/// A pin in one place of one file.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Candidate {
    pub path: PathBuf,
    pub edit: Edit,
    /// The `tag@digest` that it writes, if the tag is the chart's and is there only to carry that.
    pub follows: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Edit {
    Text(Range<usize>, String),
    Set(Address, String),
    /// An item, and the comment above it.
    Push(Address, Value, End, Option<String>),
}

/// The position of a document in its file, and the keys that lead to a value in it.
pub(super) type Address = (usize, Vec<String>);

impl Candidate {
    /// The same with another digest.
    pub(super) fn with_hex(&self, old: &str, new: &str) -> Self {
        let mut edit = self.edit.clone();
        match &mut edit {
            Edit::Text(_, text) | Edit::Set(_, text) => *text = text.replace(old, new),
            Edit::Push(_, item, ..) => {
                let json = item.to_string().replace(old, new);
                *item = json.parse().unwrap_or_default();
            }
        }
        Self {
            path: self.path.clone(),
            edit,
            follows: None,
        }
    }

    /// Whether one would undo the other.
    pub(super) fn clashes_with(&self, other: &Self) -> bool {
        self.path == other.path
            && match (&self.edit, &other.edit) {
                (Edit::Text(a, _), Edit::Text(b, _)) => a.start < b.end && b.start < a.end,
                (Edit::Set(a, _), Edit::Set(b, _)) => a == b,
                _ => false,
            }
    }

    fn applied_to(&self, file: &Input) -> Option<Input> {
        let text = file.source.text();
        let document = |at| yaml::manifests(&file.source).nth(at)?.ok();
        let source = match &self.edit {
            Edit::Text(span, new) => {
                let parts = [text.get(..span.start)?, new, text.get(span.end..)?];
                Source::new(file.source.name(), parts.concat())
            }
            Edit::Set((at, keys), value) => Editor::new(&file.source, document(*at).as_ref())
                .set(keys, &value.as_str().into())?,
            Edit::Push((at, keys), item, end, comment) => Editor::new(
                &file.source,
                document(*at).as_ref(),
            )
            .push(keys, item, *end, comment.as_deref())?,
        };
        Some(rewritten(file, source))
    }
}

#[derive(Clone, Default)]
pub(super) struct Draft {
    pub edits: Edits,
    /// See [`Candidate::follows`].
    pub followed: BTreeSet<String>,
}

impl Draft {
    /// The candidates must all have been found in this draft. One that cannot be written is left out.
    pub(super) fn with(&self, mut candidates: Vec<&Candidate>, repository: &Repository) -> Self {
        // Text goes first and from the end, so that the spans still to come stay where they are.
        candidates.sort_by_key(|candidate| match &candidate.edit {
            Edit::Text(span, _) => Reverse(Some(span.start)),
            _ => Reverse(None),
        });
        let mut draft = self.clone();
        for candidate in candidates {
            let file = repository.read(&candidate.path, &draft.edits);
            if let Some(edited) = file.ok().and_then(|file| candidate.applied_to(&file)) {
                draft.edits.insert(candidate.path.clone(), edited);
                draft.followed.extend(candidate.follows.clone());
            }
        }
        draft
    }
}
