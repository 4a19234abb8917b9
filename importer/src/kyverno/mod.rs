//! Kyverno: ClusterPolicy and Policy, ValidatingPolicy and ImageValidatingPolicy.

mod attestations;
mod attestors;
mod conditions;
mod context;
mod exceptions;
mod identity;
mod image_attestors;
mod image_validating;
mod matching;
mod modes;
mod patterns;
mod scans;
mod validate;
mod verify_images;

use preclear_model::policy::Mode;

use crate::draft::Draft;
use crate::expression::cel::Cel;
use crate::expression::jmespath::JmesPath;
use crate::expression::truth::Truth;
use crate::formula::{Formula, Read};
use crate::input::Field;
use crate::note::Notes;
use crate::scope::Scope;
use crate::{admission, check, mentions};

const SPEC: &str = "rules applyRules validationFailureAction validationFailureActionOverrides \
    emitWarning admission background failurePolicy schemaValidation webhookTimeoutSeconds \
    webhookConfiguration useServerSideApply generateExisting generateExistingOnPolicyUpdate \
    mutateExistingOnPolicyUpdate";
const RULE: &str = "name match exclude context preconditions celPreconditions verifyImages \
    validate mutate skipBackgroundRequests reportProperties";
const VALIDATING_SPEC: &str = "matchConstraints matchConditions variables validations \
    validationActions evaluation webhookConfiguration failurePolicy auditAnnotations autogen";

pub(crate) fn read(document: Field<'_>, general: &mut Notes) -> Vec<Draft> {
    let kind = document.get("kind");
    let spec = document.get("spec");
    match kind.text().trim_start_matches("Namespaced") {
        "ClusterPolicy" | "Policy" => {
            let rules = document.required("spec").required("rules").items();
            rules
                .flat_map(|rule| read_rule(document, rule, general))
                .collect()
        }
        "ImageValidatingPolicy" => image_validating::read(document),
        "ValidatingPolicy" if mentions::reads_images(spec) => validating_policy(document),
        "MutatingPolicy" if mentions::writes_images(spec) => vec![admission::mutating(document)],
        _ => {
            general.no_image_policy(kind);
            Vec::new()
        }
    }
}

/// One rule of a ClusterPolicy or Policy, with what all kinds of rule share.
struct Rule<'a> {
    field: Field<'a>,
    name: &'a str,
    variables: JmesPath,
    /// Where its preconditions hold.
    applies: Truth,
    /// An empty draft for each scope and mode.
    blanks: Vec<Draft>,
}

fn read_rule(document: Field<'_>, field: Field<'_>, general: &mut Notes) -> Vec<Draft> {
    let name = field.required("name");
    let verifies = field.get("verifyImages").is_set();
    let validate = field.get("validate");
    let reads_images = ["validate", "context", "preconditions", "celPreconditions"]
        .into_iter()
        .any(|part| mentions::reads_images(field.get(part)));
    let mutate = field.get("mutate");
    // A mutation that cannot reach the registry fails, and that refuses the Pod.
    let mutates = mentions::writes_images(mutate)
        || (mutate.says_something() && field.to_json().to_string().contains("\"imageRegistry\""));
    // An empty `deny` refuses whatever meets the preconditions.
    let validates = validate.says_something() || validate.get("deny").is_set();
    if !(verifies || mutates || (validates && reads_images)) {
        general.skipped(
            name,
            format!("the rule `{}` does not verify images", name.text()),
        );
        return Vec::new();
    }

    let spec = document.get("spec");
    let mut notes = Notes::default();
    notes.only(spec, SPEC);
    notes.only(field, RULE);
    if spec.get("applyRules").text() == "One" {
        let message = "every rule that matches must now be met, not only the first";
        notes.stricter(spec.get("applyRules"), message);
    }
    let scopes = matching::scopes(document, field, &mut notes);
    let targets = modes::split(&scopes, spec, field, &mut notes);
    let mut blanks = blanks(document, name.text(), targets);
    exceptions::of_rule(document, name.text(), &mut blanks, &mut notes);
    if mutates {
        admission::report_mutation(mutate, &mut notes);
        return check::drafts(&blanks, name.text(), &Formula::FALSE, mutate, notes);
    }

    let variables = context::load(&context::built_in(), field.get("context"));
    let applies = preconditions(field, &variables, &mut notes);
    let rule = Rule {
        field,
        name: name.text(),
        variables,
        applies,
        blanks,
    };
    if verifies {
        verify_images::read(&rule, notes)
    } else {
        validate::read(&rule, notes)
    }
}

fn blanks(document: Field<'_>, rule: &str, targets: Vec<(Mode, Scope)>) -> Vec<Draft> {
    let name = document.name();
    let modes_differ = targets.iter().any(|(mode, _)| *mode != targets[0].0);
    let each = targets.into_iter().map(|(mode, scope)| {
        let mut draft = Draft::new(name.text(), name, mode, scope);
        let is_milder = modes_differ && mode != Mode::Enforce;
        draft.suffix = if is_milder {
            format!("{rule}-{mode}")
        } else {
            rule.into()
        };
        draft.noting_kube_system(name, "Kyverno")
    });
    each.collect()
}

fn preconditions(rule: Field<'_>, variables: &JmesPath, notes: &mut Notes) -> Truth {
    let in_jmespath = rule.get("preconditions");
    let in_cel = rule.get("celPreconditions");
    let mut read = |at, truth: Read<Truth>| {
        truth.unwrap_or_else(|why| notes.unreadable_condition(at, &why).into())
    };
    Truth::all([
        read(in_jmespath, conditions::block(variables, in_jmespath)),
        read(in_cel, Cel::new(rule.input()).all(in_cel)),
    ])
}

fn validating_policy(document: Field<'_>) -> Vec<Draft> {
    let spec = document.required("spec");
    let mut notes = Notes::default();
    notes.only(spec, VALIDATING_SPEC);
    let mut blanks = [cel_blank(document, &mut notes)];
    let mut cel = Cel::new(document.input());
    let allowed = exceptions::of_cel_policy(document, &mut blanks, &mut notes);
    cel.set("exceptions", Ok(allowed));
    let (name, conditions) = (document.name().text(), spec.get("matchConditions"));
    admission::checked(&blanks, name, cel, conditions, spec, notes)
}

/// An empty draft with the scope and mode of one of the kinds that are written in CEL.
fn cel_blank(document: Field<'_>, notes: &mut Notes) -> Draft {
    let name = document.name();
    let spec = document.required("spec");
    let mut scope = Scope::default();
    scope.constrain(spec.get("matchConstraints"), notes);
    if document.get("kind").text().starts_with("Namespaced") {
        scope.only_beside(document, notes);
    }
    let mode = match spec.at("evaluation.admission.enabled").flag() {
        Some(false) => Mode::Audit,
        _ => admission::mode(spec),
    };
    Draft::new(name.text(), name, mode, scope).noting_kube_system(name, "Kyverno")
}
