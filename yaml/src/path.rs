//! Paths into a document, such as `spec.containers[*].env[name=*_IMAGE].value`.

use std::fmt;
use std::str::FromStr;

use super::Node;
use crate::Finding;

/// Keys joined by `.`, or written as `["a.b"]`. `[*]` is every item of a list, `[2]` one item, and
/// `[name=x]` the items with that field. `*` in a key or a field's value stands for any text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Path {
    written: String,
    steps: Vec<Step>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Step {
    Key(String),
    Items,
    Index(usize),
    Having { key: String, value: String },
}

/// A node and the way to it: the index of each entry or item passed, from the document's root.
/// An alias puts one node at several positions, so only the position tells them apart.
#[derive(Debug, Clone)]
pub struct Found {
    pub node: Node,
    pub position: Vec<usize>,
}

impl Found {
    pub fn root(node: Node) -> Self {
        Self {
            node,
            position: Vec::new(),
        }
    }

    #[must_use]
    pub fn child(&self, index: usize, node: &Node) -> Self {
        Self {
            node: node.clone(),
            position: [self.position.as_slice(), &[index]].concat(),
        }
    }

    /// The value of a key, unless it is absent or null.
    pub fn get(&self, key: &str) -> Option<Self> {
        let mut entries = self.node.entries()?.iter().enumerate();
        let (index, (_, value)) = entries.find(|(_, (name, _))| name.text() == Some(key))?;
        (!value.is_null()).then(|| self.child(index, value))
    }

    /// The items of a list. Anything else has none.
    pub fn items(&self) -> impl Iterator<Item = Self> {
        let items = self.node.items().unwrap_or_default();
        let numbered = items.iter().enumerate();
        numbered.map(|(index, item)| self.child(index, item))
    }
}

impl Path {
    /// What the path leads to, without nulls. A value of the wrong shape on the way is an error,
    /// except below a key with `*`, whose values may well differ in shape.
    pub fn select(&self, from: &Found) -> Result<Vec<Found>, Finding> {
        let mut search = Search {
            path: self,
            position: from.position.clone(),
            reached: Vec::new(),
        };
        search.follow(&self.steps, &from.node, true)?;
        Ok(search.reached)
    }
}

/// Goes depth first, so that only what is reached costs an allocation.
struct Search<'a> {
    path: &'a Path,
    position: Vec<usize>,
    reached: Vec<Found>,
}

impl Search<'_> {
    fn follow(&mut self, steps: &[Step], node: &Node, strict: bool) -> Result<(), Finding> {
        let Some((step, rest)) = steps.split_first() else {
            self.reached.push(Found {
                node: node.clone(),
                position: self.position.clone(),
            });
            return Ok(());
        };
        let path = self.path;
        let needs = |shape: &str| {
            let message = format!("`{path}` needs {shape} here, not {}", node.describe());
            Err(Finding::invalid(message).at(node.location()))
        };
        match (step, node.entries(), node.items()) {
            (Step::Key(glob), Some(entries), _) => {
                let is_glob = glob.contains('*');
                let is_wanted = |key| key == glob || (is_glob && glob_matches(glob, key));
                for (index, (key, value)) in entries.iter().enumerate() {
                    if key.text().is_some_and(is_wanted) {
                        self.enter(index, rest, value, strict && !is_glob)?;
                    }
                }
            }
            (Step::Key(_), None, _) if strict => return needs("a mapping"),
            (_, _, None) if strict => return needs("a list"),
            (_, _, items) => {
                for (index, item) in items.unwrap_or_default().iter().enumerate() {
                    if step.selects_item(index, item) {
                        self.enter(index, rest, item, strict)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn enter(
        &mut self,
        index: usize,
        steps: &[Step],
        child: &Node,
        strict: bool,
    ) -> Result<(), Finding> {
        if !child.is_null() {
            self.position.push(index);
            self.follow(steps, child, strict)?;
            self.position.pop();
        }
        Ok(())
    }
}

impl Step {
    fn selects_item(&self, index: usize, item: &Node) -> bool {
        match self {
            Self::Key(_) => false,
            Self::Items => true,
            Self::Index(wanted) => index == *wanted,
            Self::Having { key, value } => item
                .get(key)
                .and_then(Node::text)
                .is_some_and(|text| glob_matches(value, text)),
        }
    }
}

/// `*` in the glob stands for any text.
pub fn glob_matches(glob: &str, text: &str) -> bool {
    let Some((first, rest)) = glob.split_once('*') else {
        return glob == text;
    };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text
        .strip_prefix(first)
        .and_then(|text| text.strip_suffix(last));
    let after = |text, part| str::split_once(text, part).map(|(_, after)| after);
    inner
        .and_then(|inner| middle.split('*').try_fold(inner, after))
        .is_some()
}

impl FromStr for Path {
    type Err = Finding;

    fn from_str(text: &str) -> Result<Self, Finding> {
        let mut rest = text.strip_prefix("$.").unwrap_or(text);
        let mut steps = Vec::new();
        while steps.is_empty() || !rest.is_empty() {
            let (step, after) = step(rest, steps.is_empty()).ok_or_else(|| {
                Finding::invalid(format!("cannot read the path {text:?} from {rest:?} on")).help(
                    "write keys as a.b or [\"a.b\"], and list items as [*], [0] or [name=value]",
                )
            })?;
            steps.push(step);
            rest = after;
        }
        Ok(Self {
            written: text.into(),
            steps,
        })
    }
}

/// The step with which the text starts, and the text after it.
fn step(text: &str, first: bool) -> Option<(Step, &str)> {
    let is_bare = |c: char| c.is_alphanumeric() || "_-*".contains(c);
    let Some(bracketed) = text.strip_prefix('[') else {
        let text = text.strip_prefix('.').or(first.then_some(text))?;
        let (key, rest) = text.split_at(text.find(|c| !is_bare(c)).unwrap_or(text.len()));
        return (!key.is_empty()).then(|| (Step::Key(key.into()), rest));
    };
    let (inside, rest) = bracketed.split_once(']')?;
    let step = if let Some(key) = unquoted(inside) {
        Step::Key(key.into())
    } else if let Some((key, value)) = inside.split_once('=') {
        if key.is_empty() || !key.chars().all(is_bare) || value.starts_with(['=', ' ']) {
            return None;
        }
        Step::Having {
            key: key.into(),
            value: unquoted(value).unwrap_or(value).into(),
        }
    } else if matches!(inside, "*" | "") {
        Step::Items
    } else {
        Step::Index(inside.parse().ok()?)
    };
    Some((step, rest))
}

fn unquoted(text: &str) -> Option<&str> {
    ['"', '\'']
        .into_iter()
        .find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate as yaml;
    use crate::Source;

    fn select(path: &str) -> Result<String, String> {
        let text = "{a: {x.y: p, l: [{n: A_IMG, v: q}, {n: B, v: r}, ~], m: {v: s}, z: ~}}";
        let root = yaml::documents(&Source::new("f", text))
            .next()
            .unwrap()
            .unwrap();
        let found = path
            .parse::<Path>()
            .and_then(|path| path.select(&Found::root(root)));
        Ok(found
            .map_err(|e| e.message)?
            .iter()
            .filter_map(|found| found.node.text())
            .collect())
    }

    #[test]
    fn each_kind_of_step_selects_what_it_names() {
        for (path, expected) in [
            ("a[\"x.y\"]", "p"),
            (".a['x.*']", "p"),
            ("$.a.l[*].v", "qr"),
            ("a.l[1].v", "r"),
            ("a.l[n=*_I*G].v", "q"),
            ("a.l[n='B'].v", "r"),
            ("a.l[n=B*B].v", ""),
            ("a.*.v", "s"),
            ("a.z.v", ""),
            ("a.missing[*]", ""),
        ] {
            assert_eq!(select(path).as_deref(), Ok(expected), "{path}");
        }
    }

    #[test]
    fn a_wrong_shape_or_spelling_is_an_error() {
        assert_eq!(
            select("a.l.v").unwrap_err(),
            "`a.l.v` needs a mapping here, not a list"
        );
        for path in [
            "",
            "a..l",
            "a.",
            "a/l",
            "a[",
            "a[x]",
            "a[0]v",
            "a[?(@.n=='B')]",
            "a[n==B]",
        ] {
            assert!(
                select(path)
                    .unwrap_err()
                    .starts_with("cannot read the path"),
                "{path}"
            );
        }
    }
}
