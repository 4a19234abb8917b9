//! A rule's long lists of exclusions or tags, as a table.
//!
//! The API server charges a regex by its length, on every image. A table costs the same at any size.

use std::collections::BTreeMap;

use super::keys::{self, Filed, Glob, Key, Shapes};
use super::table::{Table, Title};
use crate::cel::{Expr, Variables, function};

/// A list whose regex is no longer than this stays a regex.
pub(super) const LONGEST_REGEX: usize = 256;

#[derive(Default)]
pub(super) struct GlobLists {
    /// Each list's number, by the regex that it stands for.
    numbers: BTreeMap<String, usize>,
    /// For each key of a list, what a name with that key must match. Empty for anything.
    pub(super) lists: Vec<BTreeMap<Key, String>>,
}

impl GlobLists {
    /// Gives the list's number. Rules that have the same list share it.
    pub(super) fn add(&mut self, regex: &str, globs: impl Iterator<Item = Glob>) -> usize {
        if let Some(number) = self.numbers.get(regex) {
            return *number;
        }
        let mut alternatives = BTreeMap::<_, Vec<_>>::new();
        for Filed { key, regex } in keys::file(globs.collect()) {
            alternatives.entry(key).or_default().push(regex);
        }
        let joined = alternatives.into_iter().map(|(key, regexes)| {
            let regexes: Option<Vec<_>> = regexes.into_iter().collect();
            (key, regexes.unwrap_or_default().join("|"))
        });
        self.lists.push(joined.collect());
        self.numbers.insert(regex.into(), self.lists.len() - 1);
        self.lists.len() - 1
    }

    pub(super) fn shapes(&self) -> Shapes {
        Shapes::of(self.lists.iter().flat_map(BTreeMap::keys))
    }

    /// Defines the table. The result takes a list's number and a name, and tests that they match.
    pub(super) fn define(
        &self,
        variables: &mut Variables,
        title: Title,
    ) -> impl Fn(&Expr, &Expr) -> Expr + use<> {
        let mut rows = BTreeMap::new();
        for (number, list) in self.lists.iter().enumerate() {
            for (key, regex) in list {
                rows.insert(format!("{number} {key}"), regex);
            }
        }
        let rows = rows.iter().map(|(key, regex)| (key, Expr::from(*regex)));
        let table = (!self.lists.is_empty()).then(|| Table::flat(variables, title, rows));
        let shapes = self.shapes();

        move |number, name| {
            let Some(table) = &table else {
                return false.into();
            };
            shapes.keys(name).exists("x", |key| {
                table.has(&(number.clone() + " " + key), |regex| {
                    name.matches(function("string", regex))
                })
            })
        }
    }
}
