//! Constant maps of any size, split over as many variables as the expression limit demands.
//!
//! From 1.34 the API server folds a literal once, so a lookup costs the same in a table of any size.
//! Before that it builds a map on every evaluation, but not a string. So a repository's digests are
//! one string, and a lookup first finds a small map.

use preclear_model::image::Digest;

use crate::cel::{Expr, Line, MAX_EXPRESSION, Variables, function, record};

/// Quotes, punctuation and the line end around a row's key and value.
const ROW_OVERHEAD: usize = 8;
/// The digests in one string. Looking through it costs a tenth of its length.
pub(super) const MOST_DIGESTS: usize = 400;
/// The characters of one repository's tags in one variable.
const MOST_TAG_TEXT: usize = 90_000;
/// What follows a repository when repositories are put in order. It cannot go on a repository, and
/// sorts as `@` does among the characters that can. So an image sorts with its repository, and its
/// table is found without cutting it up.
const END: &str = ":";

/// Each repository with its digests as hex, or its tags each with such a digest. All are sorted.
pub(super) type Digests<'a> = Vec<(&'a str, Vec<&'a str>)>;
pub(super) type Tags<'a> = Vec<(&'a str, Vec<(&'a str, &'a str)>)>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    /// One approval a line, between lines that no release changes, and split at repositories that
    /// are chosen by their names alone. So Git merges the releases of different repositories.
    Mergeable,
    /// One repository a line, and split only where the limit demands.
    Compact,
}

/// What a table is called, and the comment on it.
#[derive(Clone, Copy)]
pub(super) struct Title(pub &'static str, pub &'static str);

/// Variables that each hold a range of the keys. There is always one, even if it is empty.
pub(super) struct Table {
    leaves: Vec<Leaf>,
    is_by_repository: bool,
}

struct Leaf {
    variable: Expr,
    first_key: String,
    /// Its first digest or tag, if the leaf before it has the rest of that repository.
    continues_at: Option<String>,
}

struct Row<'a> {
    key: &'a str,
    continues_at: Option<&'a str>,
    value: Expr,
    /// At least its printed size.
    size: usize,
    hash: Digest,
}

impl Table {
    /// Takes rows that are sorted by key.
    pub(super) fn flat<'a>(
        variables: &mut Variables,
        title: Title,
        rows: impl IntoIterator<Item = (&'a String, Expr)>,
    ) -> Self {
        let rows: Vec<_> = rows
            .into_iter()
            .map(|(key, value)| Row::new(key, None, value))
            .collect();
        Self {
            leaves: define(variables, title, &rows, Layout::Compact),
            is_by_repository: false,
        }
    }

    pub(super) fn of_digests(
        variables: &mut Variables,
        title: Title,
        all: &Digests<'_>,
        layout: Layout,
    ) -> Self {
        let is_short = |digests: &[&str]| digests.len() <= MOST_DIGESTS;
        let value = |digests: &[&str]| match layout {
            Layout::Mergeable => Expr::Lines(digests.iter().map(ToString::to_string).collect()),
            Layout::Compact => digests.join(" ").into(),
        };
        let rows = rows(all, layout, &|hex| hex, &is_short, &value);
        Self::by_repository(variables, title, rows, layout)
    }

    pub(super) fn of_tags(
        variables: &mut Variables,
        title: Title,
        all: &Tags<'_>,
        layout: Layout,
    ) -> Self {
        let is_short = |tags: &[(&str, &str)]| {
            tags.iter()
                .map(|(tag, hex)| tag.len() + hex.len() + ROW_OVERHEAD)
                .sum::<usize>()
                <= MOST_TAG_TEXT
        };
        let value = |tags: &[(&str, &str)]| {
            let entries = tags.iter().map(|(tag, hex)| (*tag, Expr::from(*hex)));
            match layout {
                Layout::Mergeable => Expr::Rows(
                    entries
                        .map(|(tag, hex)| Line::Entry(tag.into(), hex))
                        .collect(),
                ),
                Layout::Compact => record(entries),
            }
        };
        let rows = rows(all, layout, &|(tag, _)| tag, &is_short, &value);
        Self::by_repository(variables, title, rows, layout)
    }

    fn by_repository(
        variables: &mut Variables,
        title: Title,
        mut rows: Vec<Row<'_>>,
        layout: Layout,
    ) -> Self {
        rows.sort_by_cached_key(|row| format!("{}{END}", row.key));
        Self {
            leaves: define(variables, title, &rows, layout),
            is_by_repository: true,
        }
    }

    /// Whether a flat table has this key, and its value passes a test.
    pub(super) fn has(&self, key: &Expr, test: impl FnOnce(Expr) -> Expr) -> Expr {
        self.test(key, [key, key], test)
    }

    /// A flat table's value for a key that it has.
    pub(super) fn at(&self, key: &Expr) -> Expr {
        self.leaf(key, [key, key]).at(key)
    }

    /// Whether a table of digests has this one, whose hex must have the right length. `order` is the
    /// repository with `:` or `@` and anything after it.
    pub(super) fn has_digest(&self, order: &Expr, repository: &Expr, hex: &Expr) -> Expr {
        self.test(order, [repository, hex], |digests| digests.includes(hex))
    }

    /// Whether a table of digests has that of a parsed reference, which may have none.
    pub(super) fn approves(&self, repository: &Expr, digest: &Expr) -> Expr {
        let hex = digest.call("substring", ["sha256:".len()]);
        let is_listed = self.has_digest(&(repository.clone() + END), repository, &hex);
        // A malformed image has the empty repository, so any other has a whole digest.
        repository
            .is_not("")
            .and(digest.call("startsWith", ["sha256:"]))
            .and(is_listed)
    }

    /// The hex that a table of tags has for this one, or the empty string.
    pub(super) fn hex_of(&self, repository: &Expr, tag: &Expr) -> Expr {
        let leaf = self.leaf(&(repository.clone() + END), [repository, tag]);
        let hex = |leaf: &Expr| {
            let tags = leaf.at(repository);
            let is_listed = repository.is_in(leaf).and(tag.is_in(&tags));
            function("string", is_listed.then(tags.at(tag), ""))
        };
        if self.leaves.len() == 1 {
            hex(&leaf)
        } else {
            Expr::List(vec![leaf]).map("t", hex).at(0)
        }
    }

    fn test(&self, order: &Expr, keys: [&Expr; 2], test: impl FnOnce(Expr) -> Expr) -> Expr {
        let leaf = self.leaf(order, keys);
        let holds = |leaf: &Expr| keys[0].is_in(leaf).and(test(leaf.at(keys[0])));
        if self.leaves.len() == 1 {
            holds(&leaf)
        } else {
            leaf.bind("t", holds)
        }
    }

    /// The variable whose range has these keys.
    fn leaf(&self, order: &Expr, [key, inner]: [&Expr; 2]) -> Expr {
        let end = if self.is_by_repository { END } else { "" };
        let leaves = self.leaves.iter().map(|leaf| {
            let is_earlier_in_repository = match &leaf.continues_at {
                Some(first) => key.is(&leaf.first_key).and(inner.below(first)),
                None => false.into(),
            };
            let is_before = order
                .below(format!("{}{end}", leaf.first_key))
                .or(is_earlier_in_repository);
            (is_before, leaf.variable.clone())
        });
        search(leaves.collect())
    }
}

/// A binary search. Each map comes with the test for a key that sorts before it.
fn search(mut leaves: Vec<(Expr, Expr)>) -> Expr {
    if leaves.len() <= 1 {
        return leaves.pop().map_or(Expr::Rows(Vec::new()), |(_, map)| map);
    }
    let later = leaves.split_off(leaves.len() / 2);
    let is_before = later[0].0.clone();
    is_before.then(search(leaves), search(later))
}

/// Whether a repository with this hash starts a new map. One in 32 does.
fn is_boundary(hash: &Digest) -> bool {
    hash.sha256_hex() < Some("08")
}

impl<'a> Row<'a> {
    fn new(key: &'a str, continues_at: Option<&'a str>, value: Expr) -> Self {
        let size = key.len() + value.as_row().len() + ROW_OVERHEAD;
        let hash = Digest::of(format!("{key}{}", continues_at.unwrap_or_default()));
        Self {
            key,
            continues_at,
            value,
            size,
            hash,
        }
    }
}

/// A row for each repository, or several for one that is too long.
fn rows<'a, T: Copy>(
    all: &[(&'a str, Vec<T>)],
    layout: Layout,
    name: &dyn Fn(T) -> &'a str,
    is_short: &dyn Fn(&[T]) -> bool,
    value: &dyn Fn(&[T]) -> Expr,
) -> Vec<Row<'a>> {
    // A shard keeps a place for a repository of which it has nothing, so that a release adds none.
    let kept = all
        .iter()
        .filter(|(_, items)| layout == Layout::Mergeable || !items.is_empty());
    let mut rows = Vec::new();
    for (repository, items) in kept {
        let pieces = split(items, is_short, &|items| {
            // In the middle half, and by hash, so that one more item almost never moves the cut.
            let middle = items.len().div_ceil(4)..=(items.len() * 3 / 4).min(items.len() - 1);
            middle.min_by_key(|at| Digest::of(name(items[*at])))
        });
        for (position, piece) in pieces.into_iter().enumerate() {
            let continues_at = (position > 0).then(|| name(piece[0]));
            rows.push(Row::new(repository, continues_at, value(piece)));
        }
    }
    rows
}

fn define(
    variables: &mut Variables,
    Title(name, comment): Title,
    rows: &[Row<'_>],
    layout: Layout,
) -> Vec<Leaf> {
    let starts_a_leaf = |row: &Row<'_>| {
        row.continues_at.is_some() || (layout == Layout::Mergeable && is_boundary(&row.hash))
    };
    let is_short = |rows: &[Row<'_>]| {
        rows.iter().map(|row| row.size).sum::<usize>() + ROW_OVERHEAD <= MAX_EXPRESSION
    };
    let lowest_hash = |rows: &[Row<'_>]| (1..rows.len()).min_by_key(|at| &rows[*at].hash);

    let ranges = rows.chunk_by(|_, next| !starts_a_leaf(next));
    let mut ranges: Vec<_> = ranges
        .flat_map(|range| split(range, &is_short, &lowest_hash))
        .collect();
    if ranges.is_empty() {
        ranges.push(&[]);
    }
    let leaves = ranges.into_iter().enumerate().map(|(position, rows)| {
        let first = rows.first();
        // Named by what it starts with, so that a new leaf renames no other.
        let (name, comment) = match first
            .and_then(|row| row.hash.sha256_hex())
            .filter(|_| position > 0)
        {
            Some(hash) => (
                format!("{name}_{}", &hash[hash.len() - 12..]),
                "The table above goes on.",
            ),
            None => (name.to_owned(), comment),
        };
        let lines = rows
            .iter()
            .map(|row| Line::Entry(row.key.into(), row.value.clone()));
        Leaf {
            variable: variables.define(&name, comment, Expr::Rows(lines.collect())),
            first_key: first.map(|row| row.key.into()).unwrap_or_default(),
            continues_at: first.and_then(|row| row.continues_at).map(Into::into),
        }
    });
    leaves.collect()
}

/// Cuts a list in two until each piece is short enough, or has one item.
fn split<'a, T>(
    items: &'a [T],
    is_short: &dyn Fn(&[T]) -> bool,
    cut: &dyn Fn(&[T]) -> Option<usize>,
) -> Vec<&'a [T]> {
    if items.len() <= 1 || is_short(items) {
        return vec![items];
    }
    let Some(at) = cut(items) else {
        return vec![items];
    };
    let mut pieces = split(&items[..at], is_short, cut);
    pieces.extend(split(&items[at..], is_short, cut));
    pieces
}
