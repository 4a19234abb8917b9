//! The CEL that gives an image under a mirror's prefix its original's name.

use preclear_model::image::grammar::DOCKER_HUB;
use preclear_model::policy::{Mirrors, Policy};

use super::table::Table;
use crate::cel::{Expr, Variables, function, list, record, texts};

/// The variable that holds each reference under the name that the rules see.
pub(crate) const JUDGED: &str = "judged";
/// The variable that pairs each mirror with its original.
pub(crate) const MIRRORS: &str = "mirrors";

/// Only an approval makes an image count as its original, so without any the mirrors do nothing.
pub(super) fn are_in_use(policy: &Policy) -> bool {
    !policy.mirrors.is_empty() && policy.needs_approvals()
}

/// An anchored regex for the repositories under these mirrors. Empty if there is none.
pub(super) fn to_regex(mirrors: &Mirrors) -> String {
    let each = mirrors
        .iter()
        .map(|(mirror, _)| format!("^{}(/|$)", regex::escape(mirror.as_str())));
    each.collect::<Vec<_>>().join("|")
}

/// Takes parsed references. Each result has its original's `repository` if its digest is approved
/// for that. Its `original` is empty unless it is under a mirror's prefix.
pub(super) fn define_judged(
    variables: &mut Variables,
    mirrors: &Mirrors,
    written: &Expr,
    approved: &Table,
) -> Expr {
    let pairs = mirrors.iter().map(|(mirror, original)| {
        record([
            ("mirror", format!("{mirror}/").into()),
            ("original", original.as_str().into()),
        ])
    });
    let pairs = variables.define(
        MIRRORS,
        "Each mirror's prefix, with its original's.",
        list(pairs),
    );

    let judged = written.map("r", |r| {
        let (repository, digest) = (r.field("repository"), r.field("digest"));
        let renamed = |original: &Expr| {
            let is_copy = approved.approves(original, &digest);
            let kept = ["place", "image", "tag", "digest"].map(|key| (key, r.field(key)));
            texts(kept.into_iter().chain([
                ("original", original.clone()),
                (
                    "repository",
                    is_copy.then(original, function("string", &repository)),
                ),
            ]))
        };
        list([original(&pairs, &repository)])
            .map("o", renamed)
            .at(0)
    });
    variables.define(
        JUDGED,
        "Each image, under its original's name if its digest is approved for that.",
        judged,
    )
}

/// The original's repository in the normal spelling, or the empty string.
fn original(pairs: &Expr, repository: &Expr) -> Expr {
    let hub = format!("{DOCKER_HUB}/");
    let with_library = |name: &Expr| {
        let official = Expr::from(format!("{hub}library/")) + name.call("substring", [hub.len()]);
        name.matches(format!("^{}[^/]+$", hub.replace('.', "[.]")))
            .then(official, name)
    };
    pairs
        .filter("x", |x| {
            (repository.clone() + "/").call("startsWith", [x.field("mirror")])
        })
        .map("x", |x| {
            let rest = repository.call("substring", [x.field("mirror").size().minus(1)]);
            function("string", x.field("original") + rest)
        })
        .map("n", with_library)
        .first_text()
}
