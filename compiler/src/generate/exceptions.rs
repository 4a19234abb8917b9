//! The CEL that forgives what exceptions cover.
//!
//! No other variable depends on which exceptions there are. So `except` can replace these in a
//! compiled gate, and need not know its approvals.

use preclear_model::policy::{BLANK_IMAGE, Exception};

use super::index::Index;
use super::message::{self, REFUSALS};
use super::table::Title;
use super::{pod, reference};
use crate::cel::{Expr, Variables, dynamic, function};

pub(crate) const EXCEPTION_TABLE: &str = "exceptionsByImage";
const TIMES: &str = "serverTimes";
const COVERED: &str = "covered";
const EXCEPTED: &str = "excepted";
const EXPIRED: &str = "expired";

/// What is defined here, of which the last is always there. A gate of an earlier release has other
/// names for its exceptions, so these can be added to it.
pub(crate) const EXCEPTION_VARIABLES: &[&str] =
    &[EXCEPTION_TABLE, TIMES, COVERED, EXCEPTED, EXPIRED, REFUSALS];

/// Defines the refusals: the verdicts that have a problem, and no exception in force.
pub(super) fn define_refusals(
    variables: &mut Variables,
    exceptions: &[Exception],
    references: &Expr,
    verdicts: &Expr,
) -> Expr {
    let has_problem = |verdict: &Expr| verdict.field("problem").is_not("");
    let index = Index::of_exceptions(exceptions);
    if index.is_empty() {
        return message::define_refusals(variables, &verdicts.filter("v", has_problem), |_| None);
    }

    let (excepted, expired) = define_excepted(variables, &index, references);
    let refused = verdicts.filter("v", |v| {
        let subject = message::subject(v.field("place"), v.field("image"));
        has_problem(v).and(!subject.is_in(&excepted))
    });
    message::define_refusals(variables, &refused, |subject| {
        Some(subject.is_in(expired?).then(message::HAS_EXPIRED, ""))
    })
}

/// The [subjects](message::subject) that an exception admits, and those whose exceptions have ended.
fn define_excepted(
    variables: &mut Variables,
    index: &Index,
    references: &Expr,
) -> (Expr, Option<Expr>) {
    let title = Title(
        EXCEPTION_TABLE,
        "The exceptions, by an image or by the literal text of a pattern.",
    );
    let exceptions_for = index.define(variables, title);
    let expire = index.uses("until");
    let times = if expire {
        variables.define(
            TIMES,
            "Times that the API server wrote. The latest is now.",
            pod::server_times(),
        )
    } else {
        false.into()
    };
    let covered = references
        .map("r", |r| {
            dynamic([("reference", r.clone()), ("exceptions", exceptions_for(r))])
        })
        .filter("m", |m| m.field("exceptions").size().is_not(0));
    let covered = variables.define(
        COVERED,
        "The images that have exceptions, each with them.",
        covered,
    );

    let has_lasting = |m: &Expr, is_wanted: &dyn Fn(&Expr) -> Expr| {
        let lasts = |e: &Expr| !index.when(e, "until", |until| !times.all("t", |t| t.below(until)));
        m.field("exceptions").exists("g", |group| {
            group.exists("e", |e| is_wanted(e).and(lasts(e)))
        })
    };
    let is_in_force = |m: &Expr| {
        if expire {
            has_lasting(m, &|_| true.into())
        } else {
            true.into()
        }
    };
    let subjects = |list: Expr| {
        list.map("m", |m| {
            let reference = m.field("reference");
            function(
                "string",
                message::subject(reference.field("place"), reference::shown(&reference)),
            )
        })
    };

    let excepted = covered.filter("m", |m| {
        let is_excepted_blank = Expr::from(index.uses("blank"))
            .and(m.path("reference.image").is(BLANK_IMAGE))
            .and(has_lasting(m, &|e| e.has("blank")));
        let is_well_formed = !reference::is_malformed(&m.field("reference"));
        is_well_formed.and(is_in_force(m)).or(is_excepted_blank)
    });
    let excepted = variables.define(
        EXCEPTED,
        "Those that an exception admits now.",
        subjects(excepted),
    );
    if !expire {
        return (excepted, None);
    }
    let expired = subjects(covered.filter("m", |m| !is_in_force(m)));
    let expired = variables.define(EXPIRED, "Those whose exceptions have all ended.", expired);
    (excepted, Some(expired))
}
