//! Namespaces that are given by name or by glob.

use std::collections::BTreeSet;

use regex::Regex;

use crate::Finding;

/// Names, and globs in which `*` is any text and `?` is any one character.
#[derive(Debug, Clone, Default)]
pub struct NamespaceList {
    entries: BTreeSet<String>,
    /// Matches what the globs do. Absent when there are only names.
    glob_regex: Option<Regex>,
}

impl NamespaceList {
    /// Takes entries that have only the characters of a name, and wildcards.
    pub(super) fn new(entries: BTreeSet<String>) -> Result<Self, Finding> {
        let globs: Vec<_> = entries
            .iter()
            .filter(|entry| is_glob(entry))
            .map(|glob| group(glob))
            .collect();
        let glob_regex = (!globs.is_empty())
            .then(|| Regex::new(&format!("^({})$", globs.join("|"))))
            .transpose()
            .map_err(|_| Finding::invalid("there are too many globs here"))?;
        Ok(Self {
            entries,
            glob_regex,
        })
    }

    pub fn contains(&self, namespace: &str) -> bool {
        self.entries.contains(namespace)
            || self
                .glob_regex
                .as_ref()
                .is_some_and(|regex| regex.is_match(namespace))
    }

    /// Every name and glob, in order.
    pub fn entries(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(String::as_str)
    }

    /// The entries that have no wildcard.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries().filter(|entry| !is_glob(entry))
    }

    /// An anchored regex for the globs, which Go and Rust read alike.
    pub fn glob_regex(&self) -> Option<&str> {
        self.glob_regex.as_ref().map(Regex::as_str)
    }

    /// An anchored regex for the names and the globs together.
    pub fn to_regex(&self) -> String {
        format!(
            "^({})$",
            self.entries().map(group).collect::<Vec<_>>().join("|")
        )
    }

    /// Whether this plainly holds every namespace that a name or a glob matches. In doubt, no.
    pub(crate) fn covers(&self, entry: &str) -> bool {
        if !is_glob(entry) {
            return self.contains(entry);
        }
        self.entries().any(|wide| {
            wide == entry
                || wide
                    .strip_suffix('*')
                    .is_some_and(|stem| entry.starts_with(stem))
        })
    }
}

impl PartialEq for NamespaceList {
    fn eq(&self, other: &Self) -> bool {
        self.entries == other.entries
    }
}

impl Eq for NamespaceList {}

pub(super) fn is_glob(entry: &str) -> bool {
    entry.contains(['*', '?'])
}

fn group(glob: &str) -> String {
    glob.replace('?', ".").replace('*', ".*")
}
