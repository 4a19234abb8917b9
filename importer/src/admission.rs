//! Policies in CEL: Kubernetes' ValidatingAdmissionPolicy, and the fields that Kyverno's and
//! Kubewarden's policies take from it.

use preclear_model::policy::Mode;

use crate::check::formula::Formula;
use crate::check::{self, Read, Unreadable};
use crate::draft::Draft;
use crate::expression::cel::Cel;
use crate::expression::value::Value;
use crate::field::Field;
use crate::mentions;
use crate::note::Notes;
use crate::scope::Scope;

const SPEC: &str = "matchConstraints matchConditions variables validations paramKind failurePolicy auditAnnotations";
const ACTIONS: [(&str, Mode); 3] = [
    ("Deny", Mode::Enforce),
    ("Warn", Mode::Warn),
    ("Audit", Mode::Audit),
];
/// The label on what Preclear itself compiles.
const OUR_LABEL: &str = "preclear.dev/policy";

pub(crate) fn read(document: Field<'_>, general: &mut Notes) -> Vec<Draft> {
    let kind = document.get("kind");
    let spec = document.get("spec");
    match kind.text() {
        _ if document
            .get("metadata")
            .get("labels")
            .get(OUR_LABEL)
            .is_set() =>
        {
            general.info(
                kind,
                "Preclear compiled this object, so its ImagePolicy exists already",
            );
            Vec::new()
        }
        "ValidatingAdmissionPolicy" if mentions::reads_images(spec) => validating(document),
        "MutatingAdmissionPolicy" if mentions::writes_images(spec) => vec![mutating(document)],
        _ => {
            general.no_image_policy(kind);
            Vec::new()
        }
    }
}

/// Each binding puts the policy in force, with a scope, an action and parameters of its own.
fn validating(document: Field<'_>) -> Vec<Draft> {
    let name = document.name();
    let spec = document.required("spec");
    let mut shared = Notes::default();
    shared.only(spec, SPEC);

    let input = document.input();
    let mut bindings: Vec<_> = input
        .of_kind("ValidatingAdmissionPolicyBinding")
        .filter(|binding| binding.get("spec").get("policyName").text() == name.text())
        .collect();
    bindings
        .iter()
        .for_each(|binding| input.mark_used(*binding));
    if bindings.is_empty() {
        shared.stricter(
            name,
            "no binding of this policy is in the input, so it is enforced wherever it matches",
        );
        bindings.push(document.absent());
    }

    let mut drafts = Vec::new();
    for binding in bindings {
        let mut notes = shared.clone();
        let bound = binding.get("spec");
        notes.only(
            bound,
            "policyName matchResources paramRef validationActions",
        );
        let mut scope = Scope::default();
        scope.constrain(spec.get("matchConstraints"), &mut notes);
        scope.constrain(bound.get("matchResources"), &mut notes);
        let mut blank = Draft::new(name.text(), name, mode(bound), scope);
        blank.suffix = binding.get("metadata").get("name").text().into();

        let mut cel = Cel::new(input);
        cel.variables.set(
            "params",
            parameters(spec.get("paramKind"), bound.get("paramRef")),
        );
        let conditions = spec.get("matchConditions");
        drafts.extend(checked(&[blank], name.text(), cel, conditions, spec, notes));
    }
    drafts
}

/// The gravest of the `validationActions`.
pub(crate) fn mode(spec: Field<'_>) -> Mode {
    let actions = spec.get("validationActions").items();
    actions
        .filter_map(|action| action.word(&ACTIONS))
        .max()
        .unwrap_or_default()
}

/// The object that `params` stands for, if it is in the input.
pub(crate) fn parameters(kind: Field<'_>, reference: Field<'_>) -> Read<Value> {
    let name = reference.get("name");
    if !name.is_set() {
        return Err(Unreadable::because(
            "its parameters are not one object that is chosen by name",
        ));
    }
    kind.input().constant(
        kind.get("kind").text(),
        reference.get("namespace").text(),
        name.text(),
    )
}

/// Fills the blanks from the `variables` and `validations` of `spec`.
pub(crate) fn checked(
    blanks: &[Draft],
    name: &str,
    mut cel: Cel<'_>,
    conditions: Field<'_>,
    spec: Field<'_>,
    mut notes: Notes,
) -> Vec<Draft> {
    cel.declare(spec.get("variables"));
    let validations = spec.get("validations");
    let refusal = refusal(&cel, validations, &mut notes);
    let refusal = match cel.all(conditions) {
        Ok(applies) => applies.guards(refusal),
        Err(why) => why.report_condition(conditions, &mut notes),
    };
    check::drafts(blanks, name, &refusal, validations, notes)
}

/// When some expression of a list does not hold. Each one that cannot be read is reported.
pub(crate) fn refusal(cel: &Cel<'_>, validations: Field<'_>, notes: &mut Notes) -> Formula {
    let mut reasons = Vec::new();
    for validation in validations.items() {
        let expression = validation.required("expression");
        match cel.value(expression.text()).and_then(Value::truth) {
            Ok(truth) => reasons.push(!truth.holds),
            Err(why) => why.report(expression, notes),
        }
    }
    Formula::any(reasons)
}

/// A policy in CEL that sets images.
pub(crate) fn mutating(document: Field<'_>) -> Draft {
    let name = document.name();
    let spec = document.get("spec");
    let mut notes = Notes::default();
    let mut scope = Scope::default();
    scope.constrain(spec.get("matchConstraints"), &mut notes);
    report_mutation(spec.get("mutations"), &mut notes);
    let mut draft = Draft::new(name.text(), name, Mode::Enforce, scope);
    draft.add(Vec::new(), notes);
    draft
}

pub(crate) fn report_mutation(at: Field<'_>, notes: &mut Notes) {
    notes.unsupported(
        at,
        "this sets or looks up images at admission, which Preclear does not",
        "make the change in the manifests, where `preclear pin` writes digests, or keep the mutation, and delete this rule",
    );
}
