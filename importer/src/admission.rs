//! Policies in CEL: Kubernetes' ValidatingAdmissionPolicy, and the fields that Kyverno's and
//! Kubewarden's policies take from it.

use preclear_model::policy::Mode;

use crate::check;
use crate::draft::Draft;
use crate::expression::cel::Cel;
use crate::expression::value::Value;
use crate::formula::Formula;
use crate::input::Field;
use crate::mentions;
use crate::note::Notes;
use crate::scope::Scope;

const SPEC: &str = "matchConstraints matchConditions variables validations paramKind failurePolicy auditAnnotations";
const BINDING: &str = "policyName matchResources paramRef validationActions";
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
        _ if document.at("metadata.labels").get(OUR_LABEL).is_set() => {
            let message = "Preclear compiled this object, so its ImagePolicy exists already";
            general.info(kind, message);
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
    let mut bindings: Vec<_> = input.of_kind("ValidatingAdmissionPolicyBinding").collect();
    bindings.retain(|binding| binding.at("spec.policyName").text() == name.text());

    if bindings.is_empty() {
        shared.stricter(
            name,
            "no binding of this policy is in the input, so it is enforced wherever it matches",
        );
        bindings.push(document.absent());
    }

    let mut drafts = Vec::new();
    for binding in bindings {
        input.mark_used(binding);
        let mut notes = shared.clone();
        let bound = binding.get("spec");
        notes.only(bound, BINDING);
        let mut scope = Scope::default();
        scope.constrain(spec.get("matchConstraints"), &mut notes);
        scope.constrain(bound.get("matchResources"), &mut notes);
        let mut blank = Draft::new(name.text(), name, mode(bound), scope);
        blank.suffix = binding.at("metadata.name").text().into();

        let cel = with_parameters(spec.get("paramKind"), bound.get("paramRef"));
        let conditions = spec.get("matchConditions");
        drafts.extend(checked(&[blank], name.text(), cel, conditions, spec, notes));
    }
    drafts
}

/// The gravest of the `validationActions`.
pub(crate) fn mode(spec: Field<'_>) -> Mode {
    let actions = spec.get("validationActions").items();
    let modes = actions.filter_map(|action| action.word(&ACTIONS));
    modes.max().unwrap_or_default()
}

/// CEL in which `params` is the object that these name, if it is in the input.
pub(crate) fn with_parameters<'a>(kind: Field<'a>, reference: Field<'a>) -> Cel<'a> {
    let namespace = reference.get("namespace").text();
    let parameters = match reference.get("name").text() {
        "" => Err("its parameters are not one object that is chosen by name".into()),
        name => Value::of_object(kind.input(), kind.get("kind").text(), namespace, name),
    };
    let mut cel = Cel::new(kind.input());
    cel.set("params", parameters);
    cel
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
        Err(why) => notes.unreadable_condition(conditions, &why),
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
            Err(why) => notes.unreadable_check(expression, &why),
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
