//! Validates rules.

use std::collections::BTreeSet;

use super::signers::Signers;
use super::{evidence, not_empty, parse_each, parse_some, scope};
use crate::Finding;
use crate::policy::{EvidenceFrom, Rule, TagGlobs, raw};
use crate::shape::Place;

pub(super) fn read(raw: Vec<raw::Rule>, at: &Place<'_>, signers: &Signers) -> Vec<Rule> {
    let mut names = BTreeSet::new();
    let each = at.items(raw).map(|(raw, at)| {
        if raw.name.trim().is_empty() {
            at.field("name")
                .error(Finding::invalid("a rule needs a name"));
        } else if !names.insert(raw.name.clone()) {
            let message = format!("another rule is already named {:?}", raw.name);
            at.field("name").error(Finding::invalid(message));
        }
        rule(raw, &at, signers)
    });
    each.collect()
}

fn rule(raw: raw::Rule, at: &Place<'_>, signers: &Signers) -> Rule {
    let admit = raw.admit;

    let only_in_at = at.field("onlyIn");
    let only_in = not_empty(raw.only_in, &only_in_at);
    let allow = at.field("tags").field("allow");
    let allowed = not_empty(raw.tags.allow, &allow).unwrap_or_default();
    let mut rule = Rule {
        name: raw.name,
        location: at.field("name").location(),
        images: parse_some(raw.images, &at.field("images")),
        exclude: parse_each(raw.exclude, &at.field("exclude")),
        admit,

        only_in: only_in.map(|entries| scope::namespace_list(entries, &only_in_at)),
        allow_tags: tag_globs(allowed, &allow),
        deny_tags: tag_globs(raw.tags.deny, &at.field("tags").field("deny")),
        evidence: Vec::new(),
        evidence_from: EvidenceFrom::Index,
        image_config: None,
        min_age: None,
        promoted_from: raw
            .promoted_from
            .map(|promotion| promotion.validate(admit, &at.field("promotedFrom"))),
    };
    evidence::read(raw.approval, &mut rule, at, signers);
    rule
}

pub(crate) fn tag_globs(globs: Vec<String>, at: &Place<'_>) -> Option<TagGlobs> {
    let valid = at
        .items(globs)
        .filter(|(glob, at)| at.check(TagGlobs::check(glob)).is_some());
    let globs: Vec<_> = valid.map(|(glob, _)| glob).collect();
    if globs.is_empty() {
        None
    } else {
        at.check(TagGlobs::new(globs))
    }
}
