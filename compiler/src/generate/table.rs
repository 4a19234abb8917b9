//! Constant maps of any size, split over as many variables as the expression limit demands.
//!
//! From 1.34 the API server folds a literal once, so a lookup costs the same in a table of any size.

use std::collections::BTreeMap;

use preclear_model::image::Digest;

use crate::cel::{Expr, Variables};
use crate::limits::MAX_EXPRESSION;

/// Quotes, punctuation and the line end around a row's key and value.
const ROW_OVERHEAD: usize = 8;

struct Row {
    key: String,
    /// The second key, in a map of maps.
    inner: Option<String>,
    value: Expr,
    /// At least its printed size, without its group's heading.
    size: usize,
}

/// What follows a first key when those of a map of maps are put in order. It cannot go on a
/// repository, and sorts as `@` does among the characters that can. So an image sorts with its
/// repository, and its table is found without cutting it up.
const END: &str = ":";

/// A search tree over ranges of keys, whose leaves are variables.
pub(super) enum Table {
    Empty,
    Leaf(Expr),
    Split { key: String, inner: Option<String>, below: Box<Table>, rest: Box<Table> },
}

impl Table {
    pub(super) fn flat(
        variables: &mut Variables,
        name: &str,
        rows: BTreeMap<String, Expr>,
    ) -> Self {
        let rows = rows.into_iter().map(|(key, value)| Row::new(key, None, value));
        Self::build(variables, name, "", &rows.collect::<Vec<_>>())
    }

    /// A map of maps, which writes each first key once. Those are repositories, and the rows
    /// must be sorted and distinct.
    pub(super) fn nested<'a>(
        variables: &mut Variables,
        name: &str,
        rows: impl IntoIterator<Item = (&'a str, &'a str, Expr)>,
    ) -> Self {
        let rows = rows.into_iter().map(|(a, b, value)| Row::new(a.into(), Some(b.into()), value));
        let mut rows = Vec::from_iter(rows);
        rows.sort_by_cached_key(|row| row.key.clone() + END);
        Self::build(variables, name, "", &rows)
    }

    fn build(variables: &mut Variables, name: &str, path: &str, rows: &[Row]) -> Self {
        if rows.is_empty() {
            return Self::Empty;
        }
        let groups = || rows.chunk_by(|a, b| a.key == b.key);
        let headings = groups().filter(|group| group[0].inner.is_some());
        let size = rows.iter().map(|row| row.size).sum::<usize>()
            + headings.map(|group| group[0].key.len() + 2 * ROW_OVERHEAD).sum::<usize>();
        if size + ROW_OVERHEAD <= MAX_EXPRESSION || rows.len() == 1 {
            let literal = groups().map(|group| {
                let inner =
                    group.iter().filter_map(|row| Some((row.inner.clone()?, row.value.clone())));
                let value = match group[0].inner {
                    Some(_) => Expr::Rows(inner.collect()),
                    None => group[0].value.clone(),
                };
                (group[0].key.clone(), value)
            });
            let name = if path.is_empty() { name.into() } else { format!("{name}_{path}") };
            return Self::Leaf(variables.define(&name, Expr::Rows(literal.collect())));
        }
        let at = split_point(rows);
        let mut half =
            |digit, rows| Box::new(Self::build(variables, name, &format!("{path}{digit}"), rows));
        Self::Split {
            key: rows[at].key.clone(),
            inner: rows[at].inner.clone().filter(|_| rows[at - 1].key == rows[at].key),
            below: half(0, &rows[..at]),
            rest: half(1, &rows[at..]),
        }
    }

    /// Whether the table holds these keys: one for a flat table, two for a nested one.
    pub(super) fn holds(&self, keys: &[&Expr]) -> Expr {
        self.search(&order(keys), keys, &|found, _| found, &false.into())
    }

    pub(super) fn get(&self, keys: &[&Expr], missing: impl Into<Expr>) -> Expr {
        let missing = missing.into();
        self.search(&order(keys), keys, &|found, value| found.then(value, &missing), &missing)
    }

    /// As [`Self::holds`] for a nested table, but it finds the leaf by `image`, which is the
    /// repository and what follows it.
    pub(super) fn holds_image(&self, image: &Expr, repository: &Expr, hex: &Expr) -> Expr {
        self.search(image, &[repository, hex], &|found, _| found, &false.into())
    }

    /// `order` is text that sorts where the first key does. `leaf` gets whether the keys are there,
    /// and their value.
    fn search(
        &self,
        order: &Expr,
        keys: &[&Expr],
        leaf: &dyn Fn(Expr, Expr) -> Expr,
        missing: &Expr,
    ) -> Expr {
        match self {
            Self::Empty => missing.clone(),
            Self::Leaf(map) => {
                let step = |(found, map): (Expr, Expr), key: &&Expr| {
                    (found.and(key.is_in(&map)), map.at(*key))
                };
                let (found, value) = keys.iter().fold((true.into(), map.clone()), step);
                leaf(found, value)
            }
            Self::Split { key, inner, below, rest } => {
                let end = if keys.len() > 1 { END } else { "" };
                let within = inner.as_ref().map(|inner| keys[0].is(key).and(keys[1].below(inner)));
                let is_below =
                    order.below(format!("{key}{end}")).or(within.unwrap_or(false.into()));
                let [below, rest] = [below, rest].map(|it| it.search(order, keys, leaf, missing));
                is_below.then(below, rest)
            }
        }
    }
}

fn order(keys: &[&Expr]) -> Expr {
    if keys.len() > 1 { keys[0].clone() + END } else { keys[0].clone() }
}

impl Row {
    fn new(key: String, inner: Option<String>, value: Expr) -> Self {
        let size = inner.as_ref().unwrap_or(&key).len() + value.print().len() + ROW_OVERHEAD;
        Self { key, inner, value, size }
    }
}

/// A row in the middle half, chosen by its hash and not its position, so that adding a row almost
/// never moves a boundary. One that starts a group is best: it takes one comparison.
fn split_point(rows: &[Row]) -> usize {
    let middle = rows.len().div_ceil(4)..=(rows.len() * 3 / 4).min(rows.len() - 1);
    let starts: Vec<_> = middle.clone().filter(|at| rows[at - 1].key != rows[*at].key).collect();
    let chosen = if starts.is_empty() {
        middle.min_by_key(|at| Digest::of(rows[*at].inner.as_deref().unwrap_or_default()))
    } else {
        starts.into_iter().min_by_key(|at| Digest::of(&rows[*at].key))
    };
    chosen.unwrap_or(1)
}
