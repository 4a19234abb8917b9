//! Rules and exceptions as tables, so that an image meets only those that could match it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use preclear_model::image::Pattern;
use preclear_model::policy::{Excepted, Exception, Policy, Rule};
use preclear_model::workload::POD;

use super::globs::{GlobLists, LONGEST_REGEX};
use super::keys::{self, Filed, Glob, Key, Shapes};
use super::message::quotable;
use super::pod;
use super::table::{Table, Title};
use crate::cel::{EMPTY, Expr, Variables, all, list, name, record};

/// With more exceptions than this under one key, those for a few namespaces are filed under each.
const MOST_UNDER_ONE_KEY: usize = 32;
const FEW_NAMESPACES: usize = 16;

const EXCLUSIONS: Title = Title(
    "exclusions",
    "The rules' long `exclude` lists, by number and pattern.",
);

/// The fields of one rule or exception.
pub(super) type Entry = BTreeMap<&'static str, String>;

#[derive(Default)]
pub(super) struct Index {
    /// By key, and then by the namespace that they are filed under, if any.
    pub(super) entries: BTreeMap<Key, BTreeMap<Option<String>, Vec<Entry>>>,
    pub(super) exclusions: GlobLists,
    pub(super) tag_lists: GlobLists,
    /// Whether some key has a tag or a digest.
    pub(super) has_references: bool,
    /// The fields that some entry has. The CEL tests no others.
    fields: BTreeSet<&'static str>,
}

impl Index {
    pub(super) fn of_rules(policy: &Policy) -> Self {
        let mut index = Self::default();
        let mut filing = Vec::new();
        for rule in &policy.rules {
            let entry = index.entry_of(rule);
            for pattern in &rule.images {
                filing.push((Glob::of_repositories(pattern), entry.clone()));
            }
        }
        for (key, mut entries) in by_key(filing) {
            // Of rules that the cluster cannot tell apart, the first is the one that a refusal names.
            let mut seen = HashSet::new();
            entries.retain(|entry| seen.insert(without(entry, "rule")));
            index.add(key, None, entries);
        }
        index
    }

    fn entry_of(&mut self, rule: &Rule) -> Entry {
        let mut entry = Entry::from([
            ("rule", quotable(&rule.name)),
            ("admit", rule.admit.to_string()),
        ]);

        let exclude = union(&rule.exclude);
        if exclude.len() > LONGEST_REGEX {
            let number = self
                .exclusions
                .add(&exclude, rule.exclude.iter().map(Glob::of_repositories));
            entry.insert("excludeList", number.to_string());
        } else if !exclude.is_empty() {
            entry.insert("exclude", exclude);
        }

        for (globs, as_regex, as_list) in [
            (&rule.allow_tags, "allowTags", "allowList"),
            (&rule.deny_tags, "denyTags", "denyList"),
        ] {
            let Some(globs) = globs else { continue };
            let regex = globs.as_regex();
            if regex.len() <= LONGEST_REGEX {
                entry.insert(as_regex, regex.into());
            } else {
                let each = globs.globs().iter().map(|glob| Glob::of_tags(glob));
                entry.insert(as_list, self.tag_lists.add(regex, each).to_string());
            }
        }

        if let Some(only_in) = &rule.only_in {
            entry.insert("onlyIn", name_list(only_in.names()));
            if let Some(regex) = only_in.glob_regex() {
                entry.insert("onlyInGlobs", regex.into());
            }
        }
        entry
    }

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
        let mut filing = Vec::new();
        for exception in exceptions {
            let mut entry = Entry::new();
            if !exception.namespaces.is_empty() {
                let names = exception.namespaces.iter().map(String::as_str);
                entry.insert("namespaces", name_list(names));
            }
            if let Some(until) = exception.until {
                entry.insert("until", until.to_string());
            }
            if exception.templates_only {
                entry.insert("templatesOnly", "true".into());
            }
            if exception.ephemeral_only {
                entry.insert("ephemeralOnly", "true".into());
            }

            for image in exception.images.iter().filter(is_wanted) {
                let glob = match image {
                    Excepted::Repositories(pattern) => Glob::of_repositories(pattern),
                    Excepted::Tag(..) | Excepted::Digest(..) => {
                        index.has_references = true;
                        Glob::exact(image.to_string())
                    }
                    Excepted::Blank => {
                        // A malformed image has the empty repository.
                        let mut blank = entry.clone();
                        blank.insert("blank", "true".into());
                        filing.push((Glob::exact(String::new()), blank));
                        continue;
                    }
                };
                filing.push((glob, entry.clone()));
            }
        }
        for (key, entries) in by_key(filing) {
            for (namespace, entries) in by_namespace(entries) {
                index.add(key.clone(), namespace, longest_lasting(entries));
            }
        }
        index
    }

    fn add(&mut self, key: Key, namespace: Option<String>, entries: Vec<Entry>) {
        self.fields.extend(entries.iter().flat_map(Entry::keys));
        self.entries
            .entry(key)
            .or_default()
            .insert(namespace, entries);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn uses(&self, field: &str) -> bool {
        self.fields.contains(field)
    }

    pub(super) fn is_filed_by_namespace(&self) -> bool {
        self.entries
            .values()
            .flat_map(BTreeMap::keys)
            .any(Option::is_some)
    }

    /// Whether an entry has a field for which `test` holds.
    pub(super) fn when(
        &self,
        entry: &Expr,
        field: &'static str,
        test: impl FnOnce(&Expr) -> Expr,
    ) -> Expr {
        Expr::from(self.uses(field))
            .and(entry.has(field))
            .and(test(&entry.field(field)))
    }

    /// Defines the table. The result gives the entries that apply to a parsed reference, as a list
    /// of lists, none of them empty: Kubernetes 1.30 cannot flatten one.
    pub(super) fn define<'a>(
        &'a self,
        variables: &mut Variables,
        title: Title,
    ) -> impl Fn(&Expr) -> Expr + use<'a> {
        let literal =
            |entry: &Entry| record(entry.iter().map(|(field, text)| (*field, text.into())));
        let mut rows = BTreeMap::new();
        for (key, by_namespace) in &self.entries {
            for (namespace, entries) in by_namespace {
                let prefix = namespace
                    .as_ref()
                    .map(|name| format!("{name} "))
                    .unwrap_or_default();
                rows.insert(format!("{prefix}{key}"), list(entries.iter().map(literal)));
            }
        }
        let rows = rows.iter().map(|(key, entries)| (key, entries.clone()));
        let table = (!self.is_empty()).then(|| Table::flat(variables, title, rows));
        let is_excluded = self.exclusions.define(variables, EXCLUSIONS);

        move |reference| {
            let Some(table) = &table else { return EMPTY };
            let repository = reference.field("repository");
            let applies = |entry: &Expr| {
                all([
                    !self.when(entry, "images", |regex| !repository.matches(regex)),
                    !self.when(entry, "exclude", |regex| repository.matches(regex)),
                    !self.when(entry, "excludeList", |number| {
                        is_excluded(number, &repository)
                    }),
                    !self.when(entry, "namespaces", |names| !lists_namespace(names)),
                    !self.when(entry, "templatesOnly", |_| pod::kind_is(POD)),
                    !self.when(entry, "ephemeralOnly", |_| {
                        !pod::is_ephemeral(&reference.field("place"))
                    }),
                ])
            };
            let groups = self
                .keys(reference)
                .filter("k", |key| table.has(key, |_| true.into()))
                .map("k", |key| table.at(key).filter("e", applies));
            groups.filter("g", |group| group.size().is_not(0))
        }
    }

    fn keys(&self, reference: &Expr) -> Expr {
        let repository = reference.field("repository");
        let mut keys = Shapes::of(self.entries.keys()).keys(&repository);
        if self.has_references {
            keys = keys + list([repository + super::reference::version(reference)]);
        }
        if self.is_filed_by_namespace() {
            keys =
                keys.clone() + keys.map("k", |key| name("request").field("namespace") + " " + key);
        }
        keys
    }
}

/// An anchored regex for the repositories that any of these patterns match.
pub(super) fn union<'a>(patterns: impl IntoIterator<Item = &'a Pattern>) -> String {
    patterns
        .into_iter()
        .map(Pattern::to_regex)
        .collect::<Vec<_>>()
        .join("|")
}

/// Names between commas. The API server charges less to search that than a list.
fn name_list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    format!(",{},", names.into_iter().collect::<Vec<_>>().join(","))
}

/// Whether a [`name_list`] has the request's namespace.
pub(super) fn lists_namespace(names: &Expr) -> Expr {
    names.includes(Expr::from(",") + name("request").field("namespace") + ",")
}

fn by_key(filing: Vec<(Glob, Entry)>) -> BTreeMap<Key, Vec<Entry>> {
    let (globs, entries): (Vec<_>, Vec<_>) = filing.into_iter().unzip();
    let mut by_key = BTreeMap::<_, Vec<_>>::new();
    for (Filed { key, regex }, mut entry) in keys::file(globs).into_iter().zip(entries) {
        entry.extend(regex.map(|regex| ("images", regex)));
        by_key.entry(key).or_default().push(entry);
    }
    by_key
}

fn by_namespace(entries: Vec<Entry>) -> BTreeMap<Option<String>, Vec<Entry>> {
    let is_crowded = entries.len() > MOST_UNDER_ONE_KEY;
    let mut filed = BTreeMap::<_, Vec<_>>::new();
    for entry in entries {
        let names = entry
            .get("namespaces")
            .map(|names| names.trim_matches(',').split(',').collect::<Vec<_>>());
        match names.filter(|names| is_crowded && names.len() <= FEW_NAMESPACES) {
            Some(names) => {
                for name in names {
                    filed
                        .entry(Some(name.into()))
                        .or_default()
                        .push(without(&entry, "namespaces"));
                }
            }
            None => filed.entry(None).or_default().push(entry),
        }
    }
    filed
}

/// Of exceptions that differ only in when they end, the last to end says all.
fn longest_lasting(entries: Vec<Entry>) -> Vec<Entry> {
    let end = |entry: &Entry| (!entry.contains_key("until"), entry.get("until").cloned());
    let mut kept: Vec<Entry> = Vec::new();
    let mut positions = HashMap::new();
    for entry in entries {
        let position = *positions
            .entry(without(&entry, "until"))
            .or_insert(kept.len());
        match kept.get_mut(position) {
            None => kept.push(entry),
            Some(earlier) if end(earlier) < end(&entry) => *earlier = entry,
            Some(_) => {}
        }
    }
    kept
}

fn without(entry: &Entry, field: &str) -> Entry {
    let mut rest = entry.clone();
    rest.remove(field);
    rest
}
