//! Conditions on an image's config file or on an attestation, which are checked at approval.

use preclear_model::policy::Admit;

use super::regions::Region;
use crate::draft::{ImageConfig, Rule};
use crate::formula::{Atom, Formula, Read};
use crate::input::Field;
use crate::note::Notes;

pub(crate) const AGE_AT_APPROVAL: &str = "the age is now checked on approval, not at each admission: run `preclear verify` on a schedule";
const CREATED: &str = "config.created";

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
        Some(demand.to_cel()?)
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
