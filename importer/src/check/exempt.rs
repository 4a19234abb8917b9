//! The images that a formula lets off, as an exception lists them.

use super::tags::{Endings, holds_for_tag, tag_sets};
use super::{pod, regions};
use crate::formula::{Atom, Formula, Read};
use crate::glob::has_wildcard;
use crate::input::Field;
use crate::note::Notes;

/// Repository patterns and exact references.
pub(crate) fn images(exempt: &Formula, at: Field<'_>, notes: &mut Notes) -> Read<Vec<String>> {
    let inexact = || "an exception takes whole repositories or exact references".into();
    let exempt = !pod::approximate(&!exempt.clone(), at, notes);
    let mut images = Vec::new();
    for alternative in exempt.disjuncts() {
        for region in regions::of(&alternative)? {
            if !region.exclude.is_empty() {
                return Err(inexact());
            }
            let endings = Endings::of(&region.formula, None);
            if endings.tag == Formula::TRUE && endings.both == Formula::TRUE {
                if !endings.bare || !endings.digest {
                    notes.looser(at, "a pattern with a wildcard for the tag now also exempts an image with no tag");
                }
                images.push(region.images.to_string());
                continue;
            }

            let repository = region.repository().ok_or_else(inexact)?;
            let sets = tag_sets(&endings.tag)?;
            let mut tags: Vec<_> = sets.into_iter().map(|set| set.glob).collect();
            if tags.iter().any(|tag| has_wildcard(tag)) {
                return Err(inexact());
            }
            if endings.bare != holds_for_tag(&endings.tag, "latest") {
                notes.looser(
                    at,
                    "an image with no tag and one with `latest` are now exempt alike",
                );
                tags.push("latest".into());
            }
            if endings.digest || endings.both != Formula::FALSE {
                notes.stricter(
                    at,
                    "an exempt tag is no longer exempt when a digest follows it",
                );
            }
            images.extend(tags.iter().map(|tag| format!("{repository}:{tag}")));

            for (atom, value) in region.formula.literals() {
                let (Atom::Digest(digest), true) = (atom, value) else {
                    continue;
                };
                notes.looser(
                    at,
                    "an exempt digest is now exempt with any tag before it, or none",
                );
                images.push(format!("{repository}@{digest}"));
            }
        }
    }
    Ok(images)
}
