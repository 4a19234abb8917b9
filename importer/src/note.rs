//! How an import differs from its source.

use preclear_model::{Code, Finding, Location, Severity, nearest};
use serde::Serialize;

use crate::formula::Formula;
use crate::input::Field;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum NoteKind {
    /// It cannot be carried over, so its rule refuses until someone edits it.
    Unsupported,
    /// The import admits something that the source refuses.
    Looser,
    /// The import refuses something that the source admits.
    Stricter,
    /// It is not about images, and was left out.
    Skipped,
    /// The meaning is the same, but there is something to know.
    Info,
}

#[derive(Debug, Clone)]
pub struct Note {
    pub kind: NoteKind,
    pub message: String,
    /// What to write or do instead.
    pub help: Option<String>,
    /// The place in the source policy.
    pub location: Location,
}

impl Note {
    pub fn finding(&self) -> Finding {
        let (severity, label) = match self.kind {
            NoteKind::Unsupported => (Severity::Error, "not imported: "),
            NoteKind::Looser => (Severity::Warning, "looser: "),
            NoteKind::Stricter => (Severity::Warning, "stricter: "),
            NoteKind::Skipped => (Severity::Warning, "skipped: "),
            NoteKind::Info => (Severity::Note, ""),
        };
        let message = format!("{label}{}", self.message);
        let finding = Finding::new(severity, Code::ImportNote, message);
        Finding {
            help: self.help.clone(),
            ..finding.at(self.location.clone())
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Notes(Vec<Note>);

impl Notes {
    /// A remark is made once for each rule. What needs an edit is named at every place.
    fn add(&mut self, kind: NoteKind, at: Field<'_>, message: String, help: Option<String>) {
        let location = at.location();
        let repeats = |note: &Note| {
            note.kind == kind
                && note.message == message
                && (kind != NoteKind::Unsupported || note.location.span() == location.span())
        };
        if !self.0.iter().any(repeats) {
            self.0.push(Note {
                kind,
                message,
                help,
                location,
            });
        }
    }

    pub(crate) fn unsupported(
        &mut self,
        at: Field<'_>,
        message: impl Into<String>,
        help: impl Into<String>,
    ) {
        self.add(NoteKind::Unsupported, at, message.into(), Some(help.into()));
    }

    pub(crate) fn looser(&mut self, at: Field<'_>, message: impl Into<String>) {
        self.add(NoteKind::Looser, at, message.into(), None);
    }

    pub(crate) fn stricter(&mut self, at: Field<'_>, message: impl Into<String>) {
        self.add(NoteKind::Stricter, at, message.into(), None);
    }

    pub(crate) fn skipped(&mut self, at: Field<'_>, message: impl Into<String>) {
        self.add(NoteKind::Skipped, at, message.into(), None);
    }

    pub(crate) fn info(&mut self, at: Field<'_>, message: impl Into<String>) {
        self.add(NoteKind::Info, at, message.into(), None);
    }

    /// Reports a condition on when a rule applies. The rule then applies always, and refuses.
    pub(crate) fn unreadable_condition(&mut self, at: Field<'_>, why: &str) -> Formula {
        self.unsupported(
            at,
            format!(
                "this is a check on the live object or request that a policy cannot make: {why}"
            ),
            "say where the rule applies with `namespaces`, `pods.selector` and `images`",
        );
        Formula::TRUE
    }

    pub(crate) fn unreadable_check(&mut self, at: Field<'_>, why: &str) {
        self.unsupported(
            at,
            format!("this check on images cannot become a rule: {why}"),
            "write it as a rule with `images`, `tags` and `admit`, or delete this rule if the check stays where it is",
        );
    }

    pub(crate) fn no_image_policy(&mut self, kind: Field<'_>) {
        self.skipped(
            kind,
            format!("`{}` is no image policy that Preclear knows", kind.text()),
        );
    }

    /// Any other field might be a demand, so none is passed over. `known` is split at spaces.
    pub(crate) fn only(&mut self, mapping: Field<'_>, known: &str) {
        for (name, field) in mapping.unknown(known) {
            let help = match nearest(name, known.split_whitespace()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => "if it demands nothing of images, remove it and import again".into(),
            };
            self.unsupported(field, format!("Preclear has nothing like `{name}`"), help);
        }
    }

    pub(crate) fn any_unsupported(&self) -> bool {
        self.0.iter().any(|note| note.kind == NoteKind::Unsupported)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Note> {
        self.0.iter()
    }

    pub(crate) fn extend(&mut self, others: Self) {
        let is_same = |old: &Note, new: &Note| {
            old.kind == new.kind
                && old.message == new.message
                && old.location.span() == new.location.span()
        };
        let is_new = |new: &Note| !self.0.iter().any(|old| is_same(old, new));
        let new: Vec<_> = others.0.into_iter().filter(is_new).collect();
        self.0.extend(new);
    }
}
