//! Turns what a check refuses of tags and digests into a rule's `admit` and `tags`, and notes each
//! way in which the two differ.

use preclear_model::image::Digest;
use preclear_model::policy::Admit;

use super::regions::Region;
use super::{Part, overlap};
use crate::draft::Rule;
use crate::formula::{Atom, Formula, Read};
use crate::glob::{has_wildcard, wildcard_matches};
use crate::input::Field;
use crate::lists::TAG_BESIDE_DIGEST;
use crate::note::Notes;

const MAX_SETS: usize = 4096;
const LATEST: &str = "latest";
const DIGEST_ALONE: &str = "a digest with no tag now passes, because `tags` judges only a tag";

/// What a formula says of each way to end a reference.
pub(super) struct Endings {
    /// `nginx`
    pub bare: bool,
    /// `nginx:1`, as a formula about the tag.
    pub tag: Formula,
    /// `nginx@sha256:…`
    pub digest: bool,
    /// `nginx:1@sha256:…`, as a formula about the tag.
    pub both: Formula,
}

impl Endings {
    /// With a digest that the formula names, or else with any other.
    pub(super) fn of(formula: &Formula, digest: Option<&Digest>) -> Self {
        let written_with = |has_tag: bool, has_digest: bool| {
            formula.given(|atom| match atom {
                Atom::Tag(glob) if glob == "*" || !has_tag => Some(has_tag),
                Atom::HasDigest => Some(has_digest),
                Atom::Digest(named) => Some(has_digest && digest == Some(named)),
                _ => None,
            })
        };
        Self {
            bare: written_with(false, false) == Formula::TRUE,
            tag: written_with(true, false),
            digest: written_with(false, true) == Formula::TRUE,
            both: written_with(true, true),
        }
    }

    /// Whether this holds for some reference with a digest for which the other does not.
    pub(super) fn exceeds(&self, other: &Self) -> Read<bool> {
        Ok((self.digest && !other.digest) || exceeds(&self.both, &other.both)?)
    }
}

/// Tags that match `glob` and none of `except`.
pub(super) struct TagSet {
    pub glob: String,
    pub except: Vec<String>,
}

/// The tags for which a formula holds.
pub(super) fn tag_sets(formula: &Formula) -> Read<Vec<TagSet>> {
    let too_many = || "it combines too many tags".to_owned();
    let mut sets = Vec::new();
    for term in formula.terms().ok_or_else(too_many)? {
        let mut globs = vec!["*".to_owned()];
        let mut unwanted = Vec::new();
        for (atom, value) in term {
            let Atom::Tag(next) = atom else {
                return Err("it mixes a tag or digest with another condition".into());
            };
            if value {
                let shared = globs.iter().map(|glob| shared_tags(glob, next));
                let shared: Option<Vec<_>> = shared.collect();
                globs = shared.ok_or_else(too_many)?.concat();
                globs.truncate(MAX_SETS + 1);
            } else {
                unwanted.push(next);
            }
        }
        if sets.len() + globs.len() > MAX_SETS {
            return Err(too_many());
        }
        for glob in globs {
            sets.extend(without(glob, &unwanted));
        }
    }
    Ok(sets)
}

fn shared_tags(a: &str, b: &str) -> Option<Vec<String>> {
    if a == "*" {
        Some(vec![b.into()])
    } else {
        overlap::of_globs(a, b)
    }
}

/// `None` if no tag is left.
fn without(glob: String, unwanted: &[&String]) -> Option<TagSet> {
    let mut except = Vec::new();
    for other in unwanted {
        match shared_tags(&glob, other) {
            Some(shared) if shared.contains(&glob) => return None,
            Some(shared) if shared.is_empty() => {}
            _ => except.push((*other).clone()),
        }
    }
    Some(TagSet { glob, except })
}

fn exceeds(a: &Formula, b: &Formula) -> Read<bool> {
    Ok(a != b && !tag_sets(&a.clone().and(!b.clone()))?.is_empty())
}

pub(super) fn holds_for_tag(formula: &Formula, tag: &str) -> bool {
    let decided = formula.given(|atom| match atom {
        Atom::Tag(glob) => Some(wildcard_matches(glob, tag)),
        _ => None,
    });
    decided == Formula::TRUE
}

/// Adds the rules that refuse, in a region, the references for which a formula holds.
pub(super) fn refuse(
    region: &Region,
    formula: &Formula,
    part: &mut Part,
    at: Field<'_>,
    notes: &mut Notes,
) -> Read<()> {
    let refused = Endings::of(formula, None);
    let needs_digest = refused.bare && !exceeds(&Formula::TRUE, &refused.tag)?;
    let takes_no_digest = refused.digest && !exceeds(&Formula::TRUE, &refused.both)?;
    let listed = if takes_no_digest {
        exact_references(region, &refused, at, notes)?
    } else {
        None
    };

    if let Some(references) = listed {
        part.references.extend(references);
        part.add(region.rule(Admit::Never));
    } else if needs_digest {
        if refused.digest {
            notes.looser(at, DIGEST_ALONE);
        }
        limit_tags(region.rule(Admit::Pinned), &refused.both, part)?;
    } else {
        let bare = Formula::from(refused.bare).and(Atom::Tag(LATEST.into()));
        let tags = refused.tag.clone().or(bare);
        if tags == Formula::FALSE && takes_no_digest {
            return Err("it refuses an image for having a digest".into());
        }
        note_endings(&refused, &tags, at, notes)?;
        limit_tags(region.rule(Admit::Any), &tags, part)?;
    }
    named_digests(region, formula, &refused, part, at, notes)
}

/// The few references that are all that a region admits, if it is so.
fn exact_references(
    region: &Region,
    refused: &Endings,
    at: Field<'_>,
    notes: &mut Notes,
) -> Read<Option<Vec<String>>> {
    let admitted = tag_sets(&!refused.tag.clone())?;
    let mut tags: Vec<_> = admitted.iter().map(|set| set.glob.as_str()).collect();
    if tags.is_empty() && refused.bare {
        return Ok(Some(Vec::new()));
    }
    let Some(repository) = region.repository() else {
        return Ok(None);
    };
    if tags.iter().any(|tag| has_wildcard(tag)) {
        return Ok(None);
    }
    if tags.contains(&LATEST) == refused.bare {
        notes.looser(
            at,
            "an image with no tag and one with `latest` now pass alike",
        );
        tags.push(LATEST);
    }
    let references = tags.iter().map(|tag| format!("{repository}:{tag}"));
    Ok(Some(references.collect()))
}

fn note_endings(refused: &Endings, tags: &Formula, at: Field<'_>, notes: &mut Notes) -> Read<()> {
    if refused.bare != holds_for_tag(&refused.tag, LATEST) {
        notes.stricter(
            at,
            "an image with no tag and one with `latest` are now refused alike",
        );
    }
    if refused.digest {
        notes.looser(at, DIGEST_ALONE);
    }
    if exceeds(tags, &refused.both)? {
        notes.stricter(at, TAG_BESIDE_DIGEST);
    }
    if exceeds(&refused.both, tags)? {
        notes.looser(
            at,
            "a tag that passes now also passes when a digest follows it",
        );
    }
    Ok(())
}

fn limit_tags(mut rule: Rule, refused: &Formula, part: &mut Part) -> Read<()> {
    for set in tag_sets(refused)? {
        if set.except.is_empty() {
            rule.deny_tags.push(set.glob);
        } else if set.glob != "*" {
            return Err(format!("it refuses only some of `{}`", set.glob));
        } else if rule.allow_tags.is_empty() {
            rule.allow_tags = set.except;
        } else {
            part.add(Rule {
                allow_tags: set.except,
                deny_tags: Vec::new(),
                ..rule.clone()
            });
        }
    }
    if rule.admit != Admit::Any || !rule.allow_tags.is_empty() || !rule.deny_tags.is_empty() {
        part.add(rule);
    }
    Ok(())
}

/// A digest that fares better than others becomes an exception, and one that fares worse is revoked.
fn named_digests(
    region: &Region,
    formula: &Formula,
    usually: &Endings,
    part: &mut Part,
    at: Field<'_>,
    notes: &mut Notes,
) -> Read<()> {
    for (atom, _) in formula.literals() {
        let Atom::Digest(digest) = atom else { continue };
        let refused = Endings::of(formula, Some(digest));
        if refused.exceeds(usually)? {
            notes.stricter(at, "a refused digest is now revoked, in every repository");
            part.revoked.push(digest.clone());
        } else if usually.exceeds(&refused)? {
            let Some(repository) = region.repository() else {
                return Err("it admits a digest in more than one repository".into());
            };
            if refused.digest || refused.both != Formula::FALSE {
                notes.looser(
                    at,
                    "a listed digest now passes with any tag before it, or none",
                );
            }
            part.references.push(format!("{repository}@{digest}"));
        }
    }
    Ok(())
}
