//! A `verifyImages` rule. An image that none of its entries matches is admitted.

use preclear_model::policy::Admit;

use super::{Rule, attestors};
use crate::check;
use crate::draft::{self, Draft};
use crate::glob::{Against, Glob};
use crate::input::Field;
use crate::lists;
use crate::note::Notes;

const ENTRY: &str = "image imageReferences skipImageReferences type attestors attestations key \
    subject issuer roots additionalExtensions annotations repository mutateDigest verifyDigest \
    required failureAction imageRegistryCredentials useCache cosignOCI11 validate";

pub(super) fn read(rule: &Rule<'_>, mut shared: Notes) -> Vec<Draft> {
    let in_cel = rule.field.get("celPreconditions");
    let preconditions = rule.field.get("preconditions").or(in_cel);
    let blanks = check::narrowed(&rule.blanks, &rule.applies, preconditions, &mut shared);

    let mut drafts = Vec::new();
    for entry in rule.field.get("verifyImages").items() {
        let mut notes = shared.clone();
        let skipped = lists::exempt(&globs(entry.get("skipImageReferences").items()), &mut notes);
        let mut rules = read_entry(rule, entry, &mut notes);
        for rule in &mut rules {
            rule.exclude.clone_from(&skipped.repositories);
        }
        for mut draft in blanks.iter().cloned() {
            draft.exempt(&skipped.references);
            draft.add(rules.clone(), notes.clone());
            drafts.push(draft);
        }
    }
    drafts
}

fn globs<'a>(patterns: impl Iterator<Item = Field<'a>>) -> Vec<Glob<'a>> {
    patterns
        .flat_map(|pattern| Glob::crossing(pattern, pattern.text(), Against::Qualified))
        .collect()
}

fn read_entry(rule: &Rule<'_>, entry: Field<'_>, notes: &mut Notes) -> Vec<draft::Rule> {
    notes.only(entry, ENTRY);
    let older = entry.get("image").if_set();
    let list = if older.is_some() {
        entry.get("imageReferences")
    } else {
        entry.required("imageReferences")
    };
    let images = lists::demanded(&globs(older.into_iter().chain(list.items())), notes);
    let demand = attestors::demand(&rule.variables, entry, notes);
    if let Some(deny) = entry.at("validate.deny").if_set() {
        let help = "put each condition in the `where` of the attestation that it reads";
        notes.unsupported(
            deny,
            "these conditions can read several attestations at once",
            help,
        );
    }

    let is_on = |name| entry.get(name).flag().unwrap_or(true);
    if demand.is_nothing() && is_on("required") {
        notes.unsupported(
            entry.get("required"),
            "with no attestors, `required` demands that some other rule has verified the image",
            "list the images that other rules verify under `exclude` and keep `admit: never`, or restore the rule to ask only for a digest",
        );
    }
    let has_digest = is_on("verifyDigest") || is_on("mutateDigest");
    if is_on("mutateDigest") || (!has_digest && !demand.is_nothing()) {
        notes.stricter(entry.get("mutateDigest"), lists::NEEDS_DIGEST);
    }
    let otherwise = if has_digest {
        Admit::Pinned
    } else {
        Admit::Any
    };
    demand.rules(rule.name, images, otherwise)
}
