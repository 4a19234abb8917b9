//! Conditions on an image's config file or on an attestation, which are checked at approval.

use preclear_model::policy::Admit;

use super::formula::{Atom, Document, Formula};
use super::regions::Region;
use super::{Read, Unreadable};
use crate::draft::{ImageConfig, Rule};
use crate::field::Field;
use crate::note::Notes;

pub(crate) const AGE_AT_APPROVAL: &str = "the age is now checked on approval, not at each admission: run `preclear verify` on a schedule";
const CREATED: &str = "config.created";

pub(super) fn is_about_config(atom: &Atom) -> bool {
    matches!(
        atom,
        Atom::Condition(Document::Config, _)
            | Atom::OlderThan {
                document: Document::Config,
                ..
            }
    )
}

/// A rule that refuses, in a region, the images for which any of these formulas holds.
pub(super) fn rule(
    region: &Region,
    refusals: Vec<Formula>,
    at: Field<'_>,
    notes: &mut Notes,
) -> Read<Rule> {
    let mut max_age = None;
    let mut others = Vec::new();
    for refusal in refusals {
        match age_limit(&refusal).filter(|_| max_age.is_none()) {
            Some(age) => max_age = Some(age),
            None => others.push(refusal),
        }
    }
    if max_age.is_some() {
        notes.looser(at, AGE_AT_APPROVAL);
    }
    notes.stricter(at, "an image's config is now read by `preclear approve`, for every platform, so these images need an approved digest");
    let demand = !Formula::any(others);
    let condition = if demand == Formula::TRUE {
        None
    } else {
        Some(to_cel(&demand)?)
    };
    Ok(Rule {
        image_config: Some(ImageConfig { condition, max_age }),
        ..region.rule(Admit::Approved)
    })
}

/// "Older than so much", perhaps after a test that the image has a time at all.
fn age_limit(refusal: &Formula) -> Option<String> {
    let has_time = |atom: &Atom| match atom {
        Atom::Condition(_, cel) if *cel == format!("has({CREATED})") => Some(true),
        Atom::Condition(_, cel) if *cel == format!("!has({CREATED})") => Some(false),
        _ => None,
    };
    match refusal.given(has_time) {
        Formula::Is(Atom::OlderThan { field, age, .. }, true) if field == CREATED => Some(age),
        _ => None,
    }
}

/// A formula that is made of conditions only, as CEL that may be joined to more with `&&`.
pub(crate) fn to_cel(formula: &Formula) -> Read<String> {
    let each = |parts: &[Formula]| parts.iter().map(to_cel).collect::<Read<Vec<_>>>();
    match formula {
        _ if *formula == Formula::TRUE => Ok("true".into()),
        _ if *formula == Formula::FALSE => Ok("false".into()),
        Formula::Is(Atom::Condition(_, cel), true) => Ok(cel.clone()),
        Formula::Is(Atom::Condition(_, cel), false) => Ok(format!("!({cel})")),
        Formula::Is(..) => Err(Unreadable::because(
            "it mixes a condition on the image's contents with one on its tag, digest or age",
        )),
        Formula::All(parts) => Ok(each(parts)?.join(" && ")),
        Formula::Any(parts) => Ok(format!("({})", each(parts)?.join(" || "))),
    }
}
