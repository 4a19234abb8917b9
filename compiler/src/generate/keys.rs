//! Files globs under some of their literal text, so that a name meets only those that could match it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use preclear_model::image::Pattern;

use crate::cel::{Expr, function, list};

/// Up to this many globs share a key before another is looked for.
const UNCROWDED: usize = 4;

/// Text that every match of a glob has, and where. It prints as a table's key.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Key {
    Whole(String),
    Start(String),
    End(String),
    /// What stands before and after the first slash, for a host that has a wildcard.
    AroundSlash(String, String),
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole(text) => f.write_str(text),
            Self::Start(start) => write!(f, "{start}*"),
            Self::End(end) => write!(f, "*{end}"),
            Self::AroundSlash(before, after) => write!(f, "*{before}/{after}*"),
        }
    }
}

/// A key, and the regex that a name with that key must still match, if the key is not enough.
#[derive(Clone)]
pub(super) struct Filed {
    pub key: Key,
    pub regex: Option<String>,
}

/// The ways in which a glob can be filed.
pub(super) struct Glob {
    usual: Filed,
    if_crowded: Option<Filed>,
}

impl Glob {
    pub(super) fn exact(text: String) -> Self {
        Self {
            usual: Filed {
                key: Key::Whole(text),
                regex: None,
            },
            if_crowded: None,
        }
    }

    pub(super) fn of_repositories(pattern: &Pattern) -> Self {
        let (text, stem) = (pattern.to_string(), pattern.stem());
        if pattern.is_exact() {
            return Self::exact(text);
        }
        let regex = (text != format!("{stem}**")).then(|| pattern.to_regex());
        // `*` stays inside the host, so the pattern's first slash is the repository's.
        let around_slash = text
            .split_once('/')
            .filter(|(host, _)| !host.contains("**"))
            .and_then(|(host, path)| {
                let (_, before) = host.rsplit_once('*')?;
                Some(Key::AroundSlash(
                    before.into(),
                    path.split('*').next()?.into(),
                ))
            });
        Self {
            usual: Filed {
                key: Key::Start(stem.into()),
                regex,
            },
            if_crowded: around_slash.map(|key| Filed {
                key,
                regex: Some(pattern.to_regex()),
            }),
        }
    }

    pub(super) fn of_tags(glob: &str) -> Self {
        const WILDCARDS: [char; 2] = ['*', '?'];
        let (Some((start, _)), Some((_, end))) =
            (glob.split_once(WILDCARDS), glob.rsplit_once(WILDCARDS))
        else {
            return Self::exact(glob.into());
        };
        let filed = |key: Key| {
            let regex = glob
                .replace('.', "[.]")
                .replace('?', ".")
                .replace('*', ".*");
            Filed {
                regex: (key.to_string() != glob).then(|| format!("^{regex}$")),
                key,
            }
        };
        Self {
            usual: filed(Key::Start(start.into())),
            if_crowded: (!end.is_empty()).then(|| filed(Key::End(end.into()))),
        }
    }
}

/// Files each glob under the less crowded of its keys.
pub(super) fn file(globs: Vec<Glob>) -> Vec<Filed> {
    let mut crowds = HashMap::<Key, usize>::new();
    for filed in globs
        .iter()
        .flat_map(|glob| std::iter::once(&glob.usual).chain(&glob.if_crowded))
    {
        *crowds.entry(filed.key.clone()).or_default() += 1;
    }
    let each = globs.into_iter().map(|Glob { usual, if_crowded }| {
        let crowd = crowds[&usual.key];
        if_crowded
            .filter(|other| crowd > UNCROWDED && crowds[&other.key] < crowd)
            .unwrap_or(usual)
    });
    each.collect()
}

/// The lengths that some keys have, which say how to cut a name up to look for them.
#[derive(Default)]
pub(super) struct Shapes {
    starts: BTreeSet<usize>,
    ends: BTreeSet<usize>,
    around_slash: BTreeSet<[usize; 2]>,
}

impl Shapes {
    pub(super) fn of<'a>(keys: impl IntoIterator<Item = &'a Key>) -> Self {
        let mut shapes = Self::default();
        for key in keys {
            match key {
                Key::Whole(_) => false,
                Key::Start(start) => shapes.starts.insert(start.len()),
                Key::End(end) => shapes.ends.insert(end.len()),
                Key::AroundSlash(before, after) => {
                    shapes.around_slash.insert([before.len(), after.len()])
                }
            };
        }
        shapes
    }

    /// How many keys a name has at most.
    pub(super) fn count(&self) -> usize {
        1 + self.starts.len() + self.ends.len() + self.around_slash.len()
    }

    /// Every key of these shapes that a name has.
    pub(super) fn keys(&self, name: &Expr) -> Expr {
        let part = |from: Expr, to: Expr| name.call("substring", [from, to]);
        let fitting = |lengths: &BTreeSet<usize>| {
            list(lengths.iter().copied()).filter("n", |n| n.at_most(name.size()))
        };

        let mut keys = list([function("string", name)]);
        if !self.starts.is_empty() {
            keys = keys + fitting(&self.starts).map("n", |n| part(0.into(), n.clone()) + "*");
        }
        if !self.ends.is_empty() {
            keys = keys
                + fitting(&self.ends).map("n", |n| {
                    Expr::from("*") + part(name.size().minus(n), name.size())
                });
        }
        if !self.around_slash.is_empty() {
            let slash = function("string", name).call("indexOf", ["/"]);
            let last = |sides: &Expr| slash.clone() + sides.at(1);
            let sides = list(self.around_slash.iter().map(|sides| list(*sides)));
            // Kubernetes 1.30 raises an error for `indexOf` in empty text, as a malformed image gives.
            let sides = sides.filter("w", |w| {
                name.is_not("")
                    .and(w.at(0).at_most(&slash))
                    .and(last(w).below(name.size()))
            });
            keys = keys
                + sides.map("w", |w| {
                    Expr::from("*") + part(slash.minus(w.at(0)), last(w) + 1) + "*"
                });
        }
        keys
    }
}

/// No less than the most that the keys of one name can cost together, and the key to blame.
pub(super) fn costliest<'a>(costs: &BTreeMap<&'a Key, usize>) -> Option<(usize, &'a Key)> {
    let start_lengths = Shapes::of(costs.keys().copied()).starts;
    let mut by_start = 0;
    // A name has one key of each shape, so the costliest of each is a bound.
    let mut by_shape = HashMap::new();
    for (key, cost) in costs {
        let shape = match key {
            Key::Whole(text) | Key::Start(text) => {
                let starts = start_lengths.iter().map_while(|length| text.get(..*length));
                let starts: usize = starts
                    .filter_map(|start| costs.get(&Key::Start(start.into())))
                    .sum();
                let whole = if matches!(key, Key::Whole(_)) {
                    *cost
                } else {
                    0
                };
                by_start = by_start.max(whole + starts);
                continue;
            }
            Key::End(end) => (end.len(), None),
            Key::AroundSlash(before, after) => (before.len(), Some(after.len())),
        };
        let most = by_shape.entry(shape).or_insert(0);
        *most = (*cost).max(*most);
    }
    let (blamed, _) = costs.iter().max_by_key(|(_, cost)| **cost)?;
    Some((by_start + by_shape.values().sum::<usize>(), blamed))
}
