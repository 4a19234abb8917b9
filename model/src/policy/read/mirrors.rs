//! Validates `mirrors`.

use std::collections::BTreeMap;

use super::not_empty;
use crate::Finding;
use crate::policy::{Mirrors, Prefix};
use crate::shape::Place;

/// The API server tries each on every image that gets the full judgement.
const MAX_MIRRORS: usize = 100;

pub(super) fn read(raw: BTreeMap<String, Vec<String>>, at: &Place<'_>) -> Mirrors {
    let mut mirrors = Mirrors::default();
    if raw.values().map(Vec::len).sum::<usize>() > MAX_MIRRORS {
        let finding = Finding::invalid(format!("a policy may have {MAX_MIRRORS} mirrors"));
        at.error(finding.help("name a whole registry, in place of each path in it"));
        return mirrors;
    }
    for (original, list) in raw {
        let at = at.field(&original);
        let original = at.check(original.parse::<Prefix>());
        for (text, at) in at.items(not_empty(Some(list), &at).unwrap_or_default()) {
            if let (Some(mirror), Some(original)) = (at.check(text.parse()), &original)
                && at.check(check(&mirror, original, &mirrors)).is_some()
            {
                mirrors.0.insert(mirror, original.clone());
            }
        }
    }
    mirrors
}

fn check(mirror: &Prefix, original: &Prefix, others: &Mirrors) -> Result<(), Finding> {
    if mirror == original {
        let finding = Finding::invalid(format!("`{mirror}` is a mirror of itself"));
        return Err(finding.help("write the prefix that images are rewritten to"));
    }
    if let Some((other, _)) = others.iter().find(|(other, _)| other.overlaps(mirror)) {
        let message = format!(
            "the mirrors `{mirror}` and `{other}` overlap, so an image could have two originals"
        );
        return Err(Finding::invalid(message).help("give each mirror a path of its own"));
    }
    Ok(())
}
