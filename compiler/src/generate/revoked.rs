//! The admission policy that denies what is revoked, whatever the mode, the rules and the exceptions.
//!
//! The API server demands that every policy admits, so no other object needs to know of these.

use std::collections::BTreeMap;

use preclear_model::image::grammar::MAX_REFERENCE;

use super::body::{Body, Scope};
use super::gate::PENDING;
use super::table::{Table, Title};
use super::{message, pod, reference, skip};
use crate::Apply;
use crate::cel::{Expr, Named, Variables, all, function, list, record, texts};
use crate::names::Part;
use crate::objects::{Action, Admission, Effect};
use crate::revocations::{Revocations, is_digest};

/// The tables that `apply` reads from a cluster, whichever release wrote them. They must never change.
pub(crate) const REVOKED: &str = "revoked";
pub(crate) const ENTRIES: &str = "entries";

/// The hex digits by which a revoked digest is told from the others, where a guess will do.
const ENDING: usize = 8;
/// The match condition looks through every digest, at a cost that grows with their number.
const MOST_IN_CONDITION: usize = 5_000;

/// A full object must not stand in the way of a revocation, so it gives up the reasons first.
pub(crate) fn revocations(scope: &Scope, revocations: &Revocations) -> Admission {
    let with_reasons = admission(scope, revocations);
    if with_reasons.size() <= Apply::ServerSide.max_size() {
        return with_reasons;
    }
    admission(scope, &revocations.without_reasons())
}

fn admission(scope: &Scope, revocations: &Revocations) -> Admission {
    let refused = revocations.refused();
    let mut variables = Variables::default();
    if refused.is_empty() {
        define_entries(&mut variables, revocations);
        return idle(scope, variables);
    }
    let title = Title(
        REVOKED,
        "The revoked digests and tags, each with its reason.",
    );
    let table = Table::flat(
        &mut variables,
        title,
        refused
            .iter()
            .map(|(name, reason)| (*name, Expr::from(*reason))),
    );
    define_entries(&mut variables, revocations);

    let has_tags = !refused.keys().all(|name| is_digest(name));
    let pending = pod::define_changed(&mut variables, scope.changed.clone()).filter("c", |c| {
        let image = c.field("image");
        let digest = image.split("@").at(1);
        image
            .call("contains", ["@"])
            .then(table.has(&digest, |_| true.into()), has_tags)
    });
    let pending = variables.define(PENDING, "Those that may be revoked.", pending);
    let references = reference::parse(&mut variables, &pending, |c| vec![("place", pod::place(c))]);

    let key = |reference: &Expr| {
        let digest = reference.field("digest");
        digest.is("").then(
            reference.field("repository") + ":" + reference.field("tag"),
            &digest,
        )
    };
    let verdicts = references
        .filter("r", |r| {
            (!reference::is_malformed(r)).and(table.has(&key(r), |_| true.into()))
        })
        .map("r", |r| {
            let problem = list([function("string", table.at(&key(r)))])
                .map("x", message::revocation)
                .at(0);
            texts([
                ("place", r.field("place")),
                ("image", r.field("image")),
                ("problem", problem),
            ])
        });
    let verdicts = variables.define("verdicts", "The images that are revoked.", verdicts);
    let refusals = message::define_refusals(&mut variables, &verdicts, |_| None);
    let effect = message::validation(
        &mut variables,
        &pending,
        &refusals,
        scope.help.as_deref(),
        Action::Deny,
    );
    let conditions = condition(&refused, has_tags).into_iter().collect();
    scope.around(
        Part::Revoked,
        Body {
            conditions,
            variables,
            effect,
        },
    )
}

/// With nothing revoked the object is still there, so that the first revocation changes a file that
/// Git has, and an object that `apply` can write on condition. It matches no request, which is free.
fn idle(scope: &Scope, variables: Variables) -> Admission {
    let effect = Effect::Validate {
        expression: Expr::from(true).print(),
        message: Expr::from("Nothing is revoked.").print(),
        action: Action::Deny,
    };
    let mut idle = scope.around(
        Part::Revoked,
        Body {
            conditions: Vec::new(),
            variables,
            effect,
        },
    );
    idle.resources = [("preclear.dev", vec!["nothing"])].into();
    idle.conditions.clear();
    idle
}

fn define_entries(variables: &mut Variables, revocations: &Revocations) {
    let rows = revocations.rows();
    if rows.is_empty() {
        return;
    }
    let title = Title(
        ENTRIES,
        "For `apply`: what else each entry of a digest reaches, and why it was lifted.",
    );
    let rows = rows.iter().map(|(digest, entries)| {
        let entries = entries
            .iter()
            .map(|fields| record(fields.iter().map(|(field, text)| (*field, text.into()))));
        (*digest, list(entries))
    });
    Table::flat(variables, title, rows);
}

fn condition(refused: &BTreeMap<&String, &String>, has_tags: bool) -> Option<Named> {
    if refused.len() > MOST_IN_CONDITION {
        return None;
    }
    let digests = refused
        .keys()
        .map(|name| name.as_str())
        .filter(|name| is_digest(name));
    let comment =
        "A shortcut: a request skips the policy if no image ends as a revoked digest does.";
    Some(skip::unless_all(comment, |image| {
        all([
            Expr::from(ENDING).at_most(image.size()),
            image.size().at_most(MAX_REFERENCE),
            Expr::from(!has_tags).or(image.call("contains", ["@"])),
            !may_end_in(image, digests),
        ])
    }))
}

/// True for any text that ends in one of these digests, and for one other in about 2^32 for each.
pub(super) fn may_end_in<'a>(text: &Expr, digests: impl Iterator<Item = &'a str>) -> Expr {
    let endings: Vec<_> = digests
        .map(|digest| digest[digest.len() - ENDING..].to_owned())
        .collect();
    let ending = text.call("substring", [text.size().minus(ENDING)]);
    // For so short a part `contains` is charged as `indexOf` is, and it copies neither text.
    Expr::from(!endings.is_empty()).and(Expr::Lines(endings).call("contains", [ending]))
}
