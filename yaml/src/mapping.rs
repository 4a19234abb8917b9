//! Turns the pairs of a mapping, as written, into entries with distinct keys.

use std::collections::HashMap;
use std::sync::Arc;

use super::Node;
use crate::Finding;

/// Up to this many keys, comparing each pair is quicker than hashing.
const FEW: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Duplicates {
    Refuse,
    LastWins,
}

/// `merges` holds the positions of the pairs whose key is `<<`.
///
/// kubectl applies pairs in order, so a merge overrides the keys before it. The YAML
/// specification and kustomize keep those keys.
pub(super) fn entries(
    pairs: Vec<(Node, Node)>,
    merges: &[usize],
    duplicates: Duplicates,
) -> Result<Arc<[(Node, Node)]>, Finding> {
    if let Some((key, _)) = pairs.iter().find(|(key, _)| key.text().is_none()) {
        let message = format!("a key cannot be {}", key.describe());
        let help = "if this is meant as text, put it in quotes";
        return Err(Finding::invalid(message).at(key.location()).help(help));
    }
    let repeats = |at: usize| {
        pairs[..at]
            .iter()
            .any(|(key, _)| key.text() == pairs[at].0.text())
    };
    if merges.is_empty() && pairs.len() <= FEW && !(1..pairs.len()).any(repeats) {
        return Ok(pairs.into());
    }

    let mut entries: Vec<(&Node, &Node, Origin)> = Vec::new();
    let mut positions = HashMap::new();
    for (at, pair) in pairs.iter().enumerate() {
        let (origin, given) = match merges.binary_search(&at) {
            Ok(_) => (Origin::Merged, merged(&pair.1)?),
            Err(_) => (Origin::Written, vec![pair]),
        };
        for (key, value) in given {
            let position = *positions.entry(key.text()).or_insert(entries.len());
            match entries.get_mut(position) {
                None => entries.push((key, value, origin)),
                Some((first, _, Origin::Written)) if duplicates == Duplicates::Refuse => {
                    return Err(given_twice(first, &pair.0, origin));
                }
                Some(entry) => *entry = (key, value, origin),
            }
        }
    }
    Ok(entries
        .into_iter()
        .map(|(key, value, _)| (key.clone(), value.clone()))
        .collect())
}

#[derive(Clone, Copy)]
enum Origin {
    Written,
    Merged,
}

/// The entries that a merge brings in, weakest first.
fn merged(value: &Node) -> Result<Vec<&(Node, Node)>, Finding> {
    let mut entries = Vec::new();
    let mappings = value.items().unwrap_or(std::slice::from_ref(value));
    for mapping in mappings.iter().rev() {
        let Some(own) = mapping.entries() else {
            let message = format!("`<<` merges mappings, and this is {}", mapping.describe());
            return Err(Finding::invalid(message).at(mapping.location()));
        };
        entries.extend(own);
    }
    Ok(entries)
}

fn given_twice(first: &Node, second: &Node, origin: Origin) -> Finding {
    let (name, line) = (first.text().unwrap_or_default(), first.location().line());
    match origin {
        Origin::Written => {
            Finding::invalid(format!("duplicate key {name:?}, first on line {line}"))
                .help("keep one of them")
        }
        Origin::Merged => Finding::invalid(format!(
            "this merge repeats the key {name:?} of line {line}"
        ))
        .help("tools disagree on which one wins, so put `<<` first in the mapping"),
    }
    .at(second.location())
}
