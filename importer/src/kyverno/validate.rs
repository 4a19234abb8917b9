//! A `validate` rule: a pattern, `deny` conditions, a loop over either, or CEL.

use super::patterns::{self, Conditions};
use super::{Rule, conditions, context};
use crate::admission;
use crate::check;
use crate::draft::Draft;
use crate::formula::{Formula, Read, each};

use crate::expression::jmespath::JmesPath;
use crate::expression::request;
use crate::expression::value::Value;
use crate::input::Field;
use crate::note::Notes;

const VALIDATE: &str = "message failureAction failureActionOverrides allowExistingViolations \
    pattern anyPattern deny foreach cel";
const FOREACH: &str = "list elementScope context preconditions pattern anyPattern deny foreach";

pub(super) fn read(rule: &Rule<'_>, mut notes: Notes) -> Vec<Draft> {
    let validate = rule.field.get("validate");
    notes.only(validate, VALIDATE);
    let refusal = match Some(validate.get("cel")).filter(|cel| cel.says_something()) {
        Some(in_cel) => cel_refusal(in_cel, &mut notes),
        None => refusal(&rule.variables, validate, None, &mut notes).unwrap_or_else(|why| {
            notes.unreadable_check(validate, &why);
            Formula::TRUE
        }),
    };
    let refusal = rule.applies.clone().guards(refusal);
    check::drafts(&rule.blanks, rule.name, &refusal, validate, notes)
}

fn cel_refusal(check: Field<'_>, notes: &mut Notes) -> Formula {
    notes.only(
        check,
        "expressions variables paramKind paramRef auditAnnotations generate",
    );
    let mut cel = admission::with_parameters(check.get("paramKind"), check.get("paramRef"));
    cel.declare(check.get("variables"));
    admission::refusal(&cel, check.get("expressions"), notes)
}

/// `element` is what a loop has come to. Of several checks, Kyverno runs only the first that is
/// tried here.
fn refusal(
    variables: &JmesPath,
    check: Field<'_>,
    element: Option<&Value>,
    notes: &mut Notes,
) -> Read<Formula> {
    let fits = |pattern: Field<'_>, conditions| {
        let subject = element.cloned().unwrap_or_else(request::object);
        patterns::fits(variables, subject, &pattern.to_json(), conditions)
    };
    if let Some(deny) = check.get("deny").if_set() {
        notes.only(deny, "conditions");
        return Ok(!conditions::block(variables, deny.get("conditions"))?.fails);
    }
    if let Some(pattern) = check.get("pattern").if_set() {
        let conditions = match element {
            Some(_) => Conditions::SpareContainer,
            None => Conditions::InContainers,
        };
        return Ok(!fits(pattern, conditions)?);
    }
    if let Some(alternatives) = check.get("anyPattern").if_set() {
        let fitting = each(alternatives.items(), |it| fits(it, Conditions::Refused))?;
        return Ok(!Formula::any(fitting));
    }
    let loops = check.get("foreach").if_set();
    let loops = loops.ok_or("it has no pattern and no condition")?;
    each(loops.items(), |it| loop_refusal(variables, it, notes)).map(Formula::any)
}

fn loop_refusal(outer: &JmesPath, each: Field<'_>, notes: &mut Notes) -> Read<Formula> {
    notes.only(each, FOREACH);
    // Kyverno passes over a list that is absent.
    let list = outer.search(each.required("list").text(), None)?;
    let list = list.or(&Value::EMPTY);
    let refused = list.any(&mut |element| {
        let is_scoped =
            matches!(element, Value::Object(_)) && each.get("elementScope").flag() != Some(false);
        let inner = context::load(&outer.with("element", element.clone()), each.get("context"));
        let applies = conditions::block(&inner, each.get("preconditions"))?;
        let refusal = refusal(&inner, each, is_scoped.then_some(&element), notes)?;
        Ok(applies.guards(refusal).into())
    });
    Ok(refused?.holds)
}
