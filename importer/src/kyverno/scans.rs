//! Conditions that refuse a Trivy report's findings by their severity, which become `vulnerabilities`.

use std::collections::BTreeSet;

use jmespath::ast::{Ast, Comparator};
use preclear_model::policy::Rating;

use crate::evidence::Denied;
use crate::expression::jmespath::parse;
use crate::input::Field;
use crate::note::Notes;

/// Trivy's ratings, from the mildest.
const RATINGS: [Rating; 5] = [
    Rating::Unknown,
    Rating::Low,
    Rating::Medium,
    Rating::High,
    Rating::Critical,
];

/// What an expression does to a report, less the flattening of lists, which people write in many ways.
enum Step<'a> {
    Field(&'a str),
    Filter(&'a Ast),
    Count,
}

/// The findings of which a report must have none.
struct Selection {
    ratings: BTreeSet<Rating>,
    only_fixable: bool,
}

/// Adds what a condition denies to what earlier ones did. Nothing if it is of another kind.
pub(super) fn read(
    condition: Field<'_>,
    earlier: Option<Denied>,
    notes: &mut Notes,
) -> Option<Denied> {
    let Selection {
        ratings,
        only_fixable,
    } = selection(condition)?;
    let denied = Denied {
        rating: *ratings.first()?,
        only_fixable,
    };
    let Some(earlier) = earlier else {
        let message = "this is now `vulnerabilities`, which also counts graver findings and those that \
                   the scanner suppressed, in the newest Trivy or Grype report of each platform";
        notes.stricter(condition, message);
        return Some(denied);
    };
    if earlier.only_fixable != only_fixable {
        notes.stricter(
            condition,
            "a finding of any of these severities now refuses an image, with or without a fix",
        );
    }
    Some(Denied {
        rating: earlier.rating.min(denied.rating),
        only_fixable: earlier.only_fixable && only_fixable,
    })
}

fn selection(condition: Field<'_>) -> Option<Selection> {
    let key = condition.get("key").text().trim();
    let expression = parse(key.strip_prefix("{{")?.strip_suffix("}}")?)?;
    let mut steps = Vec::new();
    add_steps(&expression, &mut steps)?;
    let in_report = match steps.as_slice() {
        [Step::Field("scanner"), Step::Field("result"), rest @ ..] => rest,
        all => all,
    };
    let [
        Step::Field("Results"),
        Step::Field("Vulnerabilities"),
        on_findings @ ..,
    ] = in_report
    else {
        return None;
    };
    let operator = condition.get("operator").text().to_ascii_lowercase();
    let value = condition.get("value").to_json();
    let is = |number: u64| {
        value == number
            || value
                .as_str()
                .is_some_and(|text| text.parse() == Ok(number))
    };
    let demands_none = match operator.as_str() {
        "equal" | "equals" | "lessthanorequals" => is(0),
        "lessthan" => is(1),
        _ => false,
    };
    match on_findings {
        [Step::Count] if demands_none => Some(Selection {
            ratings: RATINGS.into(),
            only_fixable: false,
        }),
        [Step::Filter(filter), Step::Count] if demands_none => selected_by(filter),
        [Step::Field("Severity")] if operator == "allnotin" => {
            let ratings = value
                .as_array()?
                .iter()
                .map(|word| Rating::named(word.as_str()?));
            Some(Selection {
                ratings: ratings.collect::<Option<_>>()?,
                only_fixable: false,
            })
        }
        _ => None,
    }
}

fn add_steps<'a>(node: &'a Ast, steps: &mut Vec<Step<'a>>) -> Option<()> {
    match node {
        Ast::Identity { .. } => {}
        Ast::Field { name, .. } => steps.push(Step::Field(name)),
        Ast::Flatten { node, .. } => add_steps(node, steps)?,
        Ast::Subexpr { lhs, rhs, .. } | Ast::Projection { lhs, rhs, .. } => {
            add_steps(lhs, steps)?;
            add_steps(rhs, steps)?;
        }
        Ast::Condition {
            predicate, then, ..
        } => {
            steps.push(Step::Filter(predicate));
            add_steps(then, steps)?;
        }
        // A default of `[]` only stands in for a report with no findings.
        Ast::Or { lhs, rhs, .. } if is_empty_list(rhs) => add_steps(lhs, steps)?,
        Ast::Function { name, args, .. } if name == "length" && args.len() == 1 => {
            add_steps(&args[0], steps)?;
            steps.push(Step::Count);
        }
        _ => return None,
    }
    Some(())
}

fn is_empty_list(node: &Ast) -> bool {
    matches!(node, Ast::Literal { value, .. } if value.as_array().is_some_and(Vec::is_empty))
}

fn selected_by(filter: &Ast) -> Option<Selection> {
    let (of_severity, only_fixable) = match filter {
        Ast::And { lhs, rhs, .. } if asks_for_a_fix(rhs) => (&**lhs, true),
        Ast::And { lhs, rhs, .. } if asks_for_a_fix(lhs) => (&**rhs, true),
        _ => (filter, false),
    };
    Some(Selection {
        ratings: ratings_in(of_severity)?,
        only_fixable,
    })
}

fn ratings_in(filter: &Ast) -> Option<BTreeSet<Rating>> {
    match filter {
        Ast::Or { lhs, rhs, .. } => Some(&ratings_in(lhs)? | &ratings_in(rhs)?),
        Ast::Comparison {
            comparator: Comparator::Equal,
            lhs,
            rhs,
            ..
        } if is_field(lhs, "Severity") => {
            let Ast::Literal { value, .. } = &**rhs else {
                return None;
            };
            Some([Rating::named(value.as_string()?)?].into())
        }
        _ => None,
    }
}

/// Trivy leaves `FixedVersion` out where there is none, so comparing it with `''` is true of every
/// finding, and is not taken for this.
fn asks_for_a_fix(filter: &Ast) -> bool {
    match filter {
        Ast::Comparison {
            comparator: Comparator::NotEqual,
            lhs,
            rhs,
            ..
        } => {
            is_field(lhs, "FixedVersion")
                && matches!(&**rhs, Ast::Literal { value, .. } if value.is_null())
        }
        _ => is_field(filter, "FixedVersion"),
    }
}

fn is_field(node: &Ast, wanted: &str) -> bool {
    matches!(node, Ast::Field { name, .. } if name == wanted)
}
