//! Rules and exceptions as tables, so that an image meets only those that could match it.
//!
//! An exact name is its own key. A pattern's key is the text before its first wildcard, then `*`.

use std::collections::{BTreeMap, BTreeSet};

use preclear_model::image::Pattern;
use preclear_model::policy::{Excepted, Exception, Policy};
use preclear_model::workload::POD;

use super::table::Table;
use super::{pod, quotable};
use crate::cel::{EMPTY, Expr, Variables, all, list, name, record};

/// The fields of an entry that hold a regex.
const REGEXES: [&str; 4] = ["images", "exclude", "allowTags", "denyTags"];

type Entry = Vec<(&'static str, String)>;

#[derive(Default)]
pub(super) struct Index {
    entries: BTreeMap<String, Vec<Entry>>,
    stem_lengths: BTreeSet<usize>,
    /// Whether some key has a tag or a digest.
    has_references: bool,
    /// The fields that some entry has. The CEL tests no others.
    fields: BTreeSet<&'static str>,
}

impl Index {
    /// An entry has `rule` and `admit`, and may have `allowTags` and `denyTags`.
    pub(super) fn of_rules(policy: &Policy) -> Self {
        let mut index = Self::default();
        for rule in &policy.rules {
            let mut entry = vec![("rule", quotable(&rule.name)), ("admit", rule.admit.to_string())];
            if !rule.exclude.is_empty() {
                entry.push(("exclude", union(&rule.exclude)));
            }
            entry.extend(rule.allow_tags.iter().map(|it| ("allowTags", it.as_regex().into())));
            entry.extend(rule.deny_tags.iter().map(|it| ("denyTags", it.as_regex().into())));
            rule.images.iter().for_each(|pattern| index.add_pattern(pattern, entry.clone()));
        }
        index
    }

    /// An entry may have `until`.
    pub(super) fn of_exceptions<'a>(exceptions: impl IntoIterator<Item = &'a Exception>) -> Self {
        Self::of_excepted(exceptions, |_| true)
    }

    /// The same, for their exact tags alone.
    pub(super) fn of_tag_exceptions<'a>(
        exceptions: impl IntoIterator<Item = &'a Exception>,
    ) -> Self {
        Self::of_excepted(exceptions, |image| matches!(image, Excepted::Tag(..)))
    }

    fn of_excepted<'a>(
        exceptions: impl IntoIterator<Item = &'a Exception>,
        is_wanted: fn(&&Excepted) -> bool,
    ) -> Self {
        let mut index = Self::default();
        for exception in exceptions {
            let mut entry = vec![("reason", quotable(&exception.reason))];
            if !exception.namespaces.is_empty() {
                entry.push(("namespaces", Vec::from_iter(exception.namespaces.clone()).join(",")));
            }
            entry.extend(exception.until.map(|until| ("until", until.to_string())));
            entry.extend(exception.templates_only.then(|| ("templatesOnly", "true".into())));
            for image in exception.images.iter().filter(is_wanted) {
                if let Excepted::Repositories(pattern) = image {
                    index.add_pattern(pattern, entry.clone());
                } else {
                    index.has_references = true;
                    index.add(image.to_string(), entry.clone());
                }
            }
        }
        index
    }

    fn add_pattern(&mut self, pattern: &Pattern, mut entry: Entry) {
        let stem = pattern.stem();
        if pattern.is_exact() {
            return self.add(stem.into(), entry);
        }
        if pattern.to_string() != format!("{stem}**") {
            entry.push(("images", pattern.to_regex()));
        }
        self.stem_lengths.insert(stem.len());
        self.add(format!("{stem}*"), entry);
    }

    fn add(&mut self, key: String, entry: Entry) {
        self.fields.extend(entry.iter().map(|(field, _)| field));
        self.entries.entry(key).or_default().push(entry);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn uses(&self, field: &str) -> bool {
        self.fields.contains(field)
    }

    /// Whether an entry has a field for which `test` holds.
    pub(super) fn when(
        &self,
        entry: &Expr,
        field: &'static str,
        test: impl FnOnce(&Expr) -> Expr,
    ) -> Expr {
        Expr::from(self.uses(field)).and(entry.has(field)).and(test(&entry.field(field)))
    }

    /// Defines the table. The result gives the entries that apply to a parsed reference, as a list
    /// of lists, none of them empty: Kubernetes 1.30 cannot flatten one.
    pub(super) fn define<'a>(
        &'a self,
        variables: &mut Variables,
        name: &str,
    ) -> impl Fn(&Expr) -> Expr + use<'a> {
        let entry = |entry: &Entry| record(entry.iter().map(|(key, text)| (*key, text.into())));
        let rows = self.entries.iter().map(|(key, all)| (key.clone(), list(all.iter().map(entry))));
        let table = Table::flat(variables, name, rows.collect());
        move |reference| {
            if self.is_empty() {
                return EMPTY;
            }
            let applying =
                |key: &Expr| table.get(&[key], EMPTY).filter("e", |e| self.applies(e, reference));
            self.keys(reference).map("k", applying).filter("g", |group| group.size().is_not(0))
        }
    }

    fn keys(&self, reference: &Expr) -> Expr {
        let (repository, digest) = (reference.field("repository"), reference.field("digest"));
        let version =
            digest.is("").then(Expr::from(":") + reference.field("tag"), Expr::from("@") + &digest);
        // Two lists, because one literal cannot mix a `dyn` with a string.
        let exact = list([&repository]);
        let exact =
            if self.has_references { exact + list([repository.clone() + version]) } else { exact };
        if self.stem_lengths.is_empty() {
            return exact;
        }
        let lengths =
            list(self.stem_lengths.iter().copied()).filter("n", |n| n.at_most(repository.size()));
        exact + lengths.map("n", |n| repository.call("substring", [0.into(), n.clone()]) + "*")
    }

    fn applies(&self, entry: &Expr, reference: &Expr) -> Expr {
        let (repository, namespace) =
            (reference.field("repository"), name("request").field("namespace"));
        all([
            !self.when(entry, "images", |regex| !repository.matches(regex)),
            !self.when(entry, "exclude", |regex| repository.matches(regex)),
            !self.when(entry, "namespaces", |names| !namespace.is_in(names.split(","))),
            !self.when(entry, "templatesOnly", |_| pod::kind_is(POD)),
        ])
    }

    /// The key whose lookup costs the most, and about how much, for a repository of this length.
    fn costliest(&self, length: usize) -> Option<(usize, &str)> {
        // cel-go charges a tenth of the text times a quarter of the regex, and about 1 a step.
        const STEPS_FOR_A_KEY: usize = 40;
        const STEPS_FOR_AN_ENTRY: usize = 30;
        let field = |(field, text): &(&str, String)| match *field {
            "namespaces" => text.len() / 2,
            field if REGEXES.contains(&field) => (length + 1).div_ceil(10) * text.len().div_ceil(4),
            _ => 0,
        };
        let entry = |entry: &Entry| STEPS_FOR_AN_ENTRY + entry.iter().map(field).sum::<usize>();
        let cost = |key: &str| self.entries.get(key).map_or(0, |all| all.iter().map(entry).sum());
        let each = self.entries.keys().map(|key| {
            let stems = self.stem_lengths.iter().filter_map(|length| key.get(..*length));
            let stems = stems.map(|stem| format!("{stem}*")).filter(|stem| stem != key);
            (cost(key) + stems.map(|stem| cost(&stem)).sum::<usize>(), key.as_str())
        });
        each.max().map(|(cost, key)| (cost + STEPS_FOR_A_KEY * (self.stem_lengths.len() + 2), key))
    }
}

/// An anchored regex for the repositories that any of these patterns match.
pub(super) fn union<'a>(patterns: impl IntoIterator<Item = &'a Pattern>) -> String {
    patterns.into_iter().map(Pattern::to_regex).collect::<Vec<_>>().join("|")
}

/// About the most that finding one image's rules and exceptions can cost, and the key to blame.
pub(crate) fn costliest_lookup(policy: &Policy, length: usize) -> Option<(usize, String)> {
    let indexes = [Index::of_rules(policy), Index::of_exceptions(&policy.exceptions)];
    let each = || indexes.iter().filter_map(|index| index.costliest(length));
    Some((each().map(|(cost, _)| cost).sum(), each().max()?.1.into()))
}
