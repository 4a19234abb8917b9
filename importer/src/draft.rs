//! A policy on its way to being printed.

use std::collections::HashSet;
use std::sync::Arc;

use preclear_model::Location;
use preclear_model::image::{Digest, Pattern};
use preclear_model::policy::{Admit, Mode, Unmatched};

use super::evidence::Evidence;
use super::note::{Note, Notes};
use super::scope::Scope;
use crate::input::Field;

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
    pub exceptions: Vec<Exception>,
    pub revoked: Vec<Digest>,
    pub notes: Notes,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Exception {
    /// Repository patterns and exact references.
    pub images: Vec<String>,
    /// Empty for all.
    pub namespaces: Vec<String>,
    /// Absent if the policy's name says enough.
    pub reason: Option<String>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct ImageConfig {
    pub condition: Option<String>,
    pub max_age: Option<String>,
}

#[derive(Clone, Default)]
pub(crate) struct Rule {
    pub name: String,
    pub images: Vec<Pattern>,
    pub exclude: Vec<Pattern>,
    pub admit: Admit,
    pub allow_tags: Vec<String>,
    pub deny_tags: Vec<String>,
    /// Names and globs. Empty for every namespace.
    pub only_in: Vec<String>,
    pub image_config: Option<ImageConfig>,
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
            admit,
            ..Self::default()
        }
    }

    pub(crate) fn differs_only_in_images(&self, other: &Self) -> bool {
        self.exclude == other.exclude
            && self.admit == other.admit
            && self.allow_tags == other.allow_tags
            && self.deny_tags == other.deny_tags
            && self.only_in == other.only_in
            && self.image_config == other.image_config
            && self.evidence == other.evidence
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
        rules
            .first_mut()
            .map_or(&mut self.notes, |rule| &mut rule.notes)
            .extend(notes);
        self.rules.extend(rules);
    }

    /// Lets these exact references through, in every namespace.
    pub(crate) fn exempt(&mut self, references: &[String]) {
        if !references.is_empty() {
            self.exceptions.push(Exception {
                images: references.into(),
                ..Exception::default()
            });
        }
    }

    /// The tools that are told to skip kube-system are told so outside their policies.
    pub(crate) fn noting_kube_system(mut self, at: Field<'_>, tool: &str) -> Self {
        if self.scope.may_cover_kube_system() {
            self.notes.info(at, format!("kube-system is covered, because this policy does not leave it out: if your {tool} installation skips it, remove `includeKubeSystem`"));
        }
        self
    }

    /// The same images in several namespaces are one exception.
    pub(crate) fn except(&mut self, new: Exception) {
        let joins = |old: &&mut Exception| {
            old.images == new.images
                && old.reason == new.reason
                && old.namespaces.is_empty() == new.namespaces.is_empty()
        };
        match self.exceptions.iter_mut().find(joins) {
            Some(old) => old.namespaces.extend(new.namespaces),
            None => self.exceptions.push(new),
        }
    }

    pub(crate) fn all_notes(&self) -> impl Iterator<Item = &Note> {
        let of_rules = self.rules.iter().flat_map(|rule| rule.notes.iter());
        self.notes.iter().chain(of_rules)
    }

    fn has_origin_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(self.origin.source(), other.origin.source())
            && self.origin.span() == other.origin.span()
    }

    /// An exception beats every rule of its policy, and any rule ends `unmatched`. So drafts that
    /// differ in the first, or refuse by the second, stay apart.
    fn can_join(&self, other: &Self) -> bool {
        self.has_origin_of(other)
            && self.mode == other.mode
            && self.scope == other.scope
            && self.exceptions == other.exceptions
            && self.unmatched == Unmatched::Allow
            && other.unmatched == Unmatched::Allow
    }
}

/// Joins drafts where it can, and gives every policy and rule a valid name of its own.
pub(crate) fn finish(drafts: Vec<Draft>) -> Vec<Draft> {
    let mut joined: Vec<Draft> = Vec::new();
    for draft in drafts {
        if let Some(earlier) = joined.iter_mut().find(|earlier| earlier.can_join(&draft)) {
            earlier.rules.extend(draft.rules);
            earlier.revoked.extend(draft.revoked);
            earlier.notes.extend(draft.notes);
        } else {
            joined.push(draft);
        }
    }
    let mut policies = Names::default();
    for position in 0..joined.len() {
        let draft = &joined[position];
        let siblings = joined.iter().filter(|other| other.has_origin_of(draft));
        let suffix = if siblings.count() > 1 {
            &draft.suffix
        } else {
            ""
        };
        joined[position].name = policies.unique(&format!("{}-{suffix}", draft.name));
        let mut rules = Names::default();
        for rule in &mut joined[position].rules {
            rule.name = rules.unique(&rule.name);
        }
    }
    joined
}

/// Hands out DNS labels, each once.
#[derive(Default)]
pub(crate) struct Names(HashSet<String>);

impl Names {
    pub(crate) fn unique(&mut self, wanted: &str) -> String {
        let wanted = wanted.to_ascii_lowercase();
        let words = regex::regex!("[a-z0-9]+").find_iter(&wanted);
        let words: Vec<_> = words.map(|word| word.as_str()).collect();
        let mut stem = words.join("-");
        stem.truncate(MAX_NAME);
        let stem = if stem.is_empty() {
            "imported"
        } else {
            stem.trim_end_matches('-')
        };
        let mut name = stem.to_owned();
        let mut number = 1;
        while !self.0.insert(name.clone()) {
            number += 1;
            name = format!("{stem}-{number}");
        }
        name
    }
}
