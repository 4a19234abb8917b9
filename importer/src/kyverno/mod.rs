//! Kyverno: `verifyImages` rules, and ImageValidatingPolicy. An image that no rule matches is admitted.

mod attestors;
mod conditions;
mod matching;
mod validating;

use preclear_model::policy::{Admit, Mode};

use super::draft::{Draft, Rule};
use super::field::Field;
use super::glob::{Against, Glob};
use super::lists;
use super::note::Notes;

const SPEC: &str = "rules applyRules validationFailureAction validationFailureActionOverrides \
    emitWarning admission background failurePolicy schemaValidation webhookTimeoutSeconds \
    webhookConfiguration useServerSideApply generateExisting generateExistingOnPolicyUpdate \
    mutateExistingOnPolicyUpdate";
const RULE: &str = "name match exclude context preconditions celPreconditions verifyImages \
    skipBackgroundRequests reportProperties";
const ENTRY: &str = "image imageReferences skipImageReferences type attestors attestations key \
    subject issuer roots additionalExtensions annotations repository mutateDigest verifyDigest \
    required failureAction imageRegistryCredentials useCache cosignOCI11 validate";

pub(super) fn read(document: Field<'_>, general: &mut Notes) -> Vec<Draft> {
    let kind = document.get("kind");
    match kind.text() {
        "ClusterPolicy" | "Policy" => {
            let rules = document.required("spec").required("rules").items();
            rules.flat_map(|rule| read_rule(document, rule, general)).collect()
        }
        "ImageValidatingPolicy" | "NamespacedImageValidatingPolicy" => {
            vec![validating::read(document)]
        }
        "ValidatingPolicy" | "NamespacedValidatingPolicy" if names_images(document.get("spec")) => {
            vec![validating::unreadable(document)]
        }
        "PolicyException" => {
            general.stricter(kind, "a PolicyException is not imported: if it is for an image rule, write it under `exceptions`");
            Vec::new()
        }
        _ => {
            general.no_image_policy(kind);
            Vec::new()
        }
    }
}

/// Whether a rule that is written in patterns or CEL looks at images.
fn names_images(at: Field<'_>) -> bool {
    let text = at.to_json().to_string();
    let words = || text.split(|c: char| !c.is_ascii_alphanumeric());
    words().any(|word| matches!(word, "image" | "images"))
}

fn hand_written(at: Field<'_>, notes: &mut Notes) {
    notes.unsupported(
        at,
        "this checks images with a pattern or an expression on the live object",
        "write it as a rule with `images`, `tags` and `admit`, or delete this rule if it stays in Kyverno",
    );
}

fn read_rule(document: Field<'_>, rule: Field<'_>, general: &mut Notes) -> Vec<Draft> {
    let (spec, name, validate) =
        (document.get("spec"), rule.required("name"), rule.get("validate"));
    let entries = rule.get("verifyImages");
    if !entries.is_set() && !names_images(validate) {
        general.skipped(name, format!("the rule `{}` does not verify images", name.text()));
        return Vec::new();
    }
    let mut shared = Notes::default();
    shared.only(spec, SPEC);
    if spec.get("applyRules").text() == "One" {
        shared.stricter(
            spec.get("applyRules"),
            "every rule that matches must now be met, not only the first",
        );
    }
    let scopes = matching::scopes(document, rule, &mut shared);

    let mut drafts = Vec::new();
    let mut add =
        |entry: Field<'_>, rules: Vec<Rule>, exceptions: Vec<String>, mut notes: Notes| {
            let targets = matching::with_modes(&scopes, spec, entry, &mut notes);
            let modes_differ = targets.iter().any(|(mode, _)| *mode != targets[0].0);
            for (mode, scope) in targets {
                let mut draft = Draft::new(document.name().text(), document.name(), mode, scope);
                let is_milder = modes_differ && mode != Mode::Enforce;
                draft.suffix =
                    if is_milder { format!("{}-{mode}", name.text()) } else { name.text().into() };
                draft.scope.note_kube_system(document.name(), "Kyverno", &mut draft.notes);
                draft.exceptions.clone_from(&exceptions);
                draft.add(rules.clone(), notes.clone());
                drafts.push(draft);
            }
        };
    if entries.is_set() {
        shared.only(rule, RULE);
    } else {
        hand_written(validate, &mut shared);
        add(validate, Vec::new(), Vec::new(), shared.clone());
    }
    for entry in entries.items() {
        let mut notes = shared.clone();
        let skipped = lists::exempt(&globs(entry.get("skipImageReferences").items()), &mut notes);
        let mut rules = read_entry(rule, entry, &mut notes);
        rules.iter_mut().for_each(|rule| rule.exclude.clone_from(&skipped.repositories));
        add(entry, rules, skipped.references, notes);
    }
    drafts
}

fn globs<'a>(patterns: impl Iterator<Item = Field<'a>>) -> Vec<Glob<'a>> {
    patterns.flat_map(|it| Glob::crossing(it, it.text(), Against::Qualified)).collect()
}

fn read_entry(rule: Field<'_>, entry: Field<'_>, notes: &mut Notes) -> Vec<Rule> {
    notes.only(entry, ENTRY);
    let older = entry.get("image").if_set();
    let list = if older.is_some() {
        entry.get("imageReferences")
    } else {
        entry.required("imageReferences")
    };
    let images = lists::demanded(&globs(older.into_iter().chain(list.items())), notes);
    let demand = attestors::demand(rule, entry, notes);
    if let Some(deny) = entry.get("validate").get("deny").if_set() {
        let help = "put each condition in the `where` of the attestation that it reads";
        notes.unsupported(deny, "these conditions can read several attestations at once", help);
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
    demand.rules(
        rule.get("name").text(),
        images,
        if has_digest { Admit::Pinned } else { Admit::Any },
    )
}
