//! The edits that may pin an image, and the files as they would be after some of them.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;

use preclear_model::yaml::edit::{Editor, End};
use preclear_model::{Source, yaml};
use serde_json::Value;

use crate::gitops::Holders;
use crate::inputs::Input;
use crate::repository::{Edits, Repository, rewritten};

/// A pin in one place of one file.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Candidate {
    pub path: PathBuf,
    /// More than one where the chart needs two values.
    pub edits: Vec<Edit>,
    /// The `tag@digest` that it writes, if the tag is the chart's and is there only to carry that.
    pub follows: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Edit {
    Text(Range<usize>, String),
    Set(Address, Value),
    /// An item, and the comment above it.
    Push(Address, Value, End, Option<String>),
}

/// The position of a document in its file, and the keys that lead to a value in it.
pub(super) type Address = (usize, Vec<String>);

impl Candidate {
    /// The same with another digest.
    pub(super) fn with_hex(&self, old: &str, new: &str) -> Self {
        let mut marked = self.clone();
        marked.follows = None;
        for edit in &mut marked.edits {
            match edit {
                Edit::Text(_, text) => *text = text.replace(old, new),
                Edit::Set(_, value) | Edit::Push(_, value, ..) => {
                    let json = value.to_string().replace(old, new);
                    *value = json.parse().unwrap_or_default();
                }
            }
        }
        marked
    }

    /// Whether one would undo the other.
    pub(super) fn clashes_with(&self, other: &Self) -> bool {
        let clashes = |edit: &Edit| other.edits.iter().any(|it| it.clashes_with(edit));
        self.path == other.path && self.edits.iter().any(clashes)
    }

    fn applied_to(&self, file: Input) -> Option<Input> {
        self.edits
            .iter()
            .try_fold(file, |file, edit| edit.applied_to(&file))
    }
}

impl Edit {
    fn clashes_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(a, _), Self::Text(b, _)) => a.start < b.end && b.start < a.end,
            (Self::Set(a, _), Self::Set(b, _)) => a == b,
            _ => false,
        }
    }

    fn applied_to(&self, file: &Input) -> Option<Input> {
        let text = file.source.text();
        let document = |at| yaml::manifests(&file.source).nth(at)?.ok();
        let source = match self {
            Self::Text(span, new) => {
                let parts = [text.get(..span.start)?, new, text.get(span.end..)?];
                Source::new(file.source.name(), parts.concat())
            }
            Self::Set((at, keys), value) => {
                Editor::new(&file.source, document(*at).as_ref()).set(keys, value)?
            }
            Self::Push((at, keys), item, end, comment) => Editor::new(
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
    pub holders: Holders,
}

impl Draft {
    /// The candidates must all have been found in this draft. One that cannot be written is left out.
    pub(super) fn with(&self, mut candidates: Vec<&Candidate>, repository: &Repository) -> Self {
        // Text goes first and from the end, so that the spans still to come stay where they are.
        candidates.sort_by_key(|candidate| match &candidate.edits[..] {
            [Edit::Text(span, _)] => Reverse(Some(span.start)),
            _ => Reverse(None),
        });
        let mut draft = self.clone();
        for candidate in candidates {
            let file = repository.read(&candidate.path, &draft.edits);
            if let Some(edited) = file.ok().and_then(|file| candidate.applied_to(file)) {
                draft.edits.insert(candidate.path.clone(), edited);
                draft.followed.extend(candidate.follows.clone());
            }
        }
        draft
    }
}
