//! An attestation of a `verifyImages` entry: its type, and its conditions as CEL.

use preclear_model::policy::predicate;

use super::context::constant;
use super::{conditions, scans};
use crate::check::config::AGE_AT_APPROVAL;
use crate::check::pod;
use crate::evidence::Attestation;
use crate::expression::data::Data;
use crate::expression::jmespath::JmesPath;
use crate::expression::value::Value;
use crate::formula::{Atom, Document, Formula, Read};
use crate::input::Field;
use crate::note::Notes;

pub(super) fn read(variables: &JmesPath, at: Field<'_>, notes: &mut Notes) -> Attestation {
    notes.only(at, "name type predicateType attestors conditions");
    let older = at
        .get("predicateType")
        .if_set()
        .filter(|_| !at.get("type").is_set());
    let kind = older.unwrap_or_else(|| at.required("type"));
    let predicate_type = constant(variables, kind, notes);
    if !predicate_type.contains([':', '/']) {
        let message = "Kyverno compares this with a predicate type's whole URI";
        notes.unsupported(kind, message, "write the URI");
    } else if predicate_type.starts_with("cosign.sigstore.dev/") {
        let message =
            "the type must match exactly, as before, and cosign 2 and 3 start it with `https://`";
        notes.info(kind, message);
    }

    let mut attestation = Attestation {
        predicate_type,
        ..Attestation::default()
    };
    let predicate = Data::new(Document::Attestation(String::new()), "predicate");
    let variables = JmesPath {
        root: Some(Value::Data(predicate)),
        ..variables.clone()
    };
    let blocks = at.get("conditions");
    for block in blocks.items() {
        notes.only(block, "all any");
        notes.looser(
            blocks,
            "every attestation of this type had to meet the conditions, but now the newest decides",
        );
        for condition in block.get("all").items() {
            add(&variables, &[condition], &mut attestation, notes);
        }
        add(
            &variables,
            &block.get("any").items().collect::<Vec<_>>(),
            &mut attestation,
            notes,
        );
    }
    attestation
}

/// Demands that one of these conditions holds.
fn add(variables: &JmesPath, any: &[Field<'_>], attestation: &mut Attestation, notes: &mut Notes) {
    let Some(first) = any.first() else { return };
    if any.len() == 1
        && predicate::is_any(&attestation.predicate_type, predicate::SCANS)
        && let Some(denied) = scans::read(*first, attestation.denied, notes)
    {
        notes.only(*first, "key operator value message");
        attestation.denied = Some(denied);
        return;
    }
    let each = any.iter().map(|condition| {
        notes.only(*condition, "key operator value message");
        let holds = conditions::condition(variables, *condition)?.holds;
        Ok(!pod::approximate(&!holds, *condition, notes))
    });
    let demand = each.collect::<Read<Vec<_>>>().map(Formula::any);
    if let Err(why) = demand.and_then(|demand| require(&demand, attestation, *first, notes)) {
        notes.unsupported(
            *first,
            format!("this condition cannot be carried over: {why}"),
            "write it in CEL as the attestation's `where`, such as `predicate.findings.all(f, f.severity != \"CRITICAL\")`",
        );
        attestation.conditions.push(Attestation::UNWRITTEN.into());
    }
}

/// Adds a demand to an attestation, as its `maxAge` or to its `where`.
pub(super) fn require(
    demand: &Formula,
    attestation: &mut Attestation,
    at: Field<'_>,
    notes: &mut Notes,
) -> Read<()> {
    match demand {
        Formula::Is(Atom::OlderThan { field, age, .. }, false)
            if attestation.max_age.is_none() && !field.contains(['[', '(', '?']) =>
        {
            notes.looser(at, AGE_AT_APPROVAL);
            attestation.max_age = Some((age.clone(), field.clone()));
        }
        _ => attestation.conditions.push(demand.to_cel()?),
    }
    Ok(())
}
