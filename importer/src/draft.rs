//! A policy on its way to being printed.

use std::collections::HashSet;
use std::sync::Arc;

use preclear_model::Location;
use preclear_model::image::{Digest, Pattern};
use preclear_model::policy::{Admit, Mode, Unmatched};

use super::demand::Evidence;
use super::field::Field;
use super::note::{Note, Notes};
use super::scope::Scope;

/// Leaves room for a number in a DNS label.
const MAX_NAME: usize = 57;

#[derive(Clone)]
pub(crate) struct Draft {
    pub name: String,
    /// Added to the name if its source becomes several policies.
    pub suffix: String,
    /// Drafts with one origin are joined where that changes no verdict.
    pub origin: Location,
    pub mode: Mode,
    pub scope: Scope,
    pub unmatched: Unmatched,
    pub rules: Vec<Rule>,
    /// Exact references.
    pub exceptions: Vec<String>,
    pub revoked: Vec<Digest>,
    pub notes: Notes,
}

#[derive(Clone)]
pub(crate) struct Rule {
    pub name: String,
    pub images: Vec<Pattern>,
    pub exclude: Vec<Pattern>,
    pub admit: Admit,
    pub allow_tags: Vec<String>,
    pub deny_tags: Vec<String>,
    /// Alternatives.
    pub evidence: Vec<Evidence>,
    /// It is printed with `admit: never`, and the rest as a comment.
    pub needs_editing: bool,
    pub notes: Notes,
}

impl Rule {
    pub(crate) fn new(name: &str, images: Vec<Pattern>, admit: Admit) -> Self {
        Self {
            name: name.into(),
            images,
            exclude: Vec::new(),
            admit,
            allow_tags: Vec::new(),
            deny_tags: Vec::new(),
            evidence: Vec::new(),
            needs_editing: false,
            notes: Notes::default(),
        }
    }
}

pub(crate) fn every_image() -> Vec<Pattern> {
    "**".parse().into_iter().collect()
}

impl Draft {
    /// A policy that admits everything.
    pub(crate) fn new(name: &str, origin: Field<'_>, mode: Mode, scope: Scope) -> Self {
        Self {
            name: name.into(),
            suffix: String::new(),
            origin: origin.location(),
            mode,
            scope,
            unmatched: Unmatched::Allow,
            rules: Vec::new(),
            exceptions: Vec::new(),
            revoked: Vec::new(),
            notes: Notes::default(),
        }
    }

    /// Adds what one source rule became. If any of it is unsupported, all of it refuses.
    pub(crate) fn add(&mut self, mut rules: Vec<Rule>, notes: Notes) {
        rules.retain(|rule| !rule.images.is_empty());
        if notes.any_unsupported() {
            if rules.is_empty() {
                rules.push(Rule::new(&self.name, every_image(), Admit::Never));
            }
            rules.iter_mut().for_each(|rule| rule.needs_editing = true);
        }
        rules.first_mut().map_or(&mut self.notes, |rule| &mut rule.notes).extend(notes);
        self.rules.extend(rules);
    }

    pub(crate) fn all_notes(&self) -> impl Iterator<Item = &Note> {
        self.notes.iter().chain(self.rules.iter().flat_map(|rule| rule.notes.iter()))
    }

    fn has_origin_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(self.origin.source(), other.origin.source())
            && self.origin.span() == other.origin.span()
    }

    /// An exception beats every rule of its policy, and any rule ends `unmatched`: so such stay apart.
    fn can_join(&self, other: &Self) -> bool {
        let is_plain = |it: &Self| it.unmatched == Unmatched::Allow && it.exceptions.is_empty();
        self.has_origin_of(other)
            && (self.mode, &self.scope) == (other.mode, &other.scope)
            && is_plain(self)
            && is_plain(other)
    }
}

/// Joins drafts where it can, and gives every policy and rule a valid name of its own.
pub(crate) fn finish(drafts: Vec<Draft>) -> Vec<Draft> {
    let mut joined: Vec<Draft> = Vec::new();
    for draft in drafts {
        if let Some(earlier) = joined.iter_mut().find(|it| it.can_join(&draft)) {
            earlier.rules.extend(draft.rules);
            earlier.revoked.extend(draft.revoked);
            earlier.notes.extend(draft.notes);
        } else {
            joined.push(draft);
        }
    }
    let mut policies = Names::default();
    let names = joined.iter().map(|draft| {
        let is_split = joined.iter().filter(|it| it.has_origin_of(draft)).count() > 1;
        let suffix = if is_split { &draft.suffix } else { "" };
        policies.unique(&format!("{}-{suffix}", draft.name))
    });
    for (name, draft) in names.collect::<Vec<_>>().into_iter().zip(&mut joined) {
        draft.name = name;
        let mut rules = Names::default();
        draft.rules.iter_mut().for_each(|rule| rule.name = rules.unique(&rule.name));
    }
    joined
}

/// Hands out DNS labels, each once.
#[derive(Default)]
pub(crate) struct Names(HashSet<String>);

impl Names {
    pub(crate) fn unique(&mut self, wanted: &str) -> String {
        let wanted = wanted.to_ascii_lowercase();
        let words = wanted.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
        let mut stem = words.collect::<Vec<_>>().join("-");
        stem.truncate(MAX_NAME);
        let stem = if stem.is_empty() { "imported" } else { stem.trim_end_matches('-') };
        let numbered = (2..).map(|number| format!("{stem}-{number}"));
        let mut names = std::iter::once(stem.to_owned()).chain(numbered);
        names.find(|name| self.0.insert(name.clone())).unwrap_or_default()
    }
}
