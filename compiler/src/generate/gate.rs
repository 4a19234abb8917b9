//! The admission policies that refuse images, or warn of them.

use std::collections::BTreeMap;

use preclear_model::policy::Admit;
use preclear_model::policy::{Mode, Policy, Unmatched};

use super::body::Body;
use super::index::Index;
use super::input::{Input, split};
use super::judge::Judge;
use super::message::{self, MALFORMED, UNMATCHED, quotable};
use super::shortcut::Shortcut;
use super::table::{Digests, Layout, Table, Tags, Title};
use super::{pod, reference};
use crate::cel::{Expr, Variables, cases, function, list};
use crate::objects::Action;
use crate::shard::Shard;

/// The names of the tables that are read back from the output. They must never change.
pub(crate) const APPROVED: &str = "approved";
pub(crate) const APPROVED_TAGS: &str = "approvedTags";
pub(crate) const REVOKED: &str = "revoked";

/// The variable that holds the containers which need the full judgement.
pub(crate) const PENDING: &str = "pending";

/// The hex digits by which a revoked digest is told from the others, where a guess will do.
const ENDING: usize = 8;

/// The revocations that one object must know.
pub(super) struct Revocations {
    /// The reason for each digest, and for each `repository:tag`.
    reasons: BTreeMap<String, String>,
    /// How each digest ends.
    endings: Vec<String>,
}

impl Revocations {
    pub(super) fn of(input: &Input<'_>, shard: Shard) -> Self {
        // A bare tag's shard has nothing to do with the digest that it stands for.
        let is_shared = has_approved_tags(input.policy);
        let digests = input
            .approvals
            .revoked()
            .iter()
            .filter(|(digest, _)| is_shared || shard.judges_digest(digest));
        let mut reasons = BTreeMap::from_iter(
            digests.map(|(digest, reason)| (digest.to_string(), quotable(reason))),
        );
        let endings = reasons
            .keys()
            .map(|digest| digest[digest.len() - ENDING..].into())
            .collect();

        let tags = input.approvals.revoked_tags().iter();
        reasons.extend(
            tags.map(|((repository, tag), reason)| {
                (format!("{repository}:{tag}"), quotable(reason))
            }),
        );
        Self { reasons, endings }
    }

    pub(super) fn len(&self) -> usize {
        self.reasons.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.reasons.is_empty()
    }

    /// What a gate must still know when another object holds these. That one cannot see which
    /// digest an approved tag stands for.
    pub(super) fn left_behind(&self, policy: &Policy) -> Self {
        let endings = if has_approved_tags(policy) {
            self.endings.clone()
        } else {
            Vec::new()
        };
        Self {
            reasons: BTreeMap::new(),
            endings,
        }
    }

    /// True for any text that ends in a revoked digest, and for one other in about 2^32 for each.
    pub(super) fn may_hold(&self, text: &Expr) -> Expr {
        let ending = text.call("substring", [text.size().minus(ENDING)]);
        Expr::from(!self.endings.is_empty()).and(Expr::Lines(self.endings.clone()).includes(ending))
    }

    fn define(&self, variables: &mut Variables) -> Option<Table> {
        let title = Title(
            REVOKED,
            "Refused whatever else is listed here, each with its reason.",
        );
        let rows = self
            .reasons
            .iter()
            .map(|(revoked, reason)| (revoked, reason.into()));
        (!self.is_empty()).then(|| Table::flat(variables, title, rows))
    }
}

/// The object that refuses, for one shard of the images.
pub(super) fn gate(
    input: &Input<'_>,
    shard: Shard,
    digests: &Digests<'_>,
    revocations: &Revocations,
    layout: Layout,
) -> Body {
    let policy = input.policy;
    let mut variables = Variables::default();
    let revoked = revocations.define(&mut variables);
    let approved = policy.needs_approvals().then(|| {
        let title = Title(APPROVED, "Each repository's approved SHA-256 digests.");
        Table::of_digests(&mut variables, title, digests, layout)
    });
    let tags = has_approved_tags(policy).then(|| {
        let title = Title(
            APPROVED_TAGS,
            "The tags that need no digest, each with the digest that it had.",
        );
        Table::of_tags(&mut variables, title, &approved_tags(input), layout)
    });

    let has_ports = digests
        .iter()
        .any(|(repository, _)| repository.contains(':'));
    let shortcut = approved.as_ref().map(|approved| Shortcut {
        policy,
        approved,
        revoked: revoked.as_ref(),
        has_ports,
    });
    let pending = define_pending(&mut variables, policy, |image| {
        (!shard.judges(image)).or(shortcut.map_or(false.into(), |shortcut| shortcut.passes(image)))
    });

    let is_approved = |reference: &Expr| {
        let (repository, digest) = (reference.field("repository"), reference.field("digest"));
        let by_digest = approved.as_ref().map_or(false.into(), |approved| {
            let hex = digest.call("substring", ["sha256:".len()]);
            let is_listed = approved.has_digest(&(repository.clone() + ":"), &repository, &hex);
            // A malformed image has the empty repository, so any other has a whole digest.
            repository
                .is_not("")
                .and(digest.call("startsWith", ["sha256:"]))
                .and(is_listed)
        });
        let Some(tags) = &tags else { return by_digest };
        let by_tag = tags
            .hex_of(&repository, &reference.field("tag"))
            .bind("h", |hex| hex.is_not("").and(!revocations.may_hold(hex)));
        digest.is("").then(by_tag, by_digest)
    };
    let unmatched = match (policy.mode, policy.unmatched) {
        (_, Unmatched::Allow) | (Mode::Enforce, Unmatched::Warn) => "",
        _ => UNMATCHED,
    };
    Judge::new(policy, action(policy.mode)).body(variables, &pending, is_approved, |facts| {
        let problems = [
            (facts.is_excepted_blank, "".into()),
            (reference::is_malformed(&facts.reference), MALFORMED.into()),
            revocation(revoked.as_ref(), &facts.reference),
            (facts.is_excepted, "".into()),
            (facts.is_unmatched, unmatched.into()),
        ];
        cases(problems, facts.broken_rule)
    })
}

/// The object that holds a shard's revocations, when its gate has no room for them.
pub(super) fn revocations_alone(policy: &Policy, revocations: &Revocations, shard: Shard) -> Body {
    let mut variables = Variables::default();
    let revoked = revocations.define(&mut variables);
    let pending = define_pending(&mut variables, policy, |image| !shard.judges(image));

    let judge = Judge {
        policy,
        rules: Index::default(),
        exceptions: Index::default(),
        action: action(policy.mode),
    };
    judge.body(
        variables,
        &pending,
        |_| false.into(),
        |facts| {
            let is_malformed = reference::is_malformed(&facts.reference);
            cases(
                [
                    (is_malformed, "".into()),
                    revocation(revoked.as_ref(), &facts.reference),
                ],
                "",
            )
        },
    )
}

/// The object that warns about images that no rule matches, beside one that denies the rest.
pub(super) fn unmatched_warning(policy: &Policy) -> Body {
    let mut variables = Variables::default();
    let changed = pod::define_changed(&mut variables, &policy.pods);
    Judge::new(policy, Action::Warn).body(
        variables,
        &changed,
        |_| false.into(),
        |facts| {
            let is_malformed = reference::is_malformed(&facts.reference);
            is_malformed
                .or(facts.is_excepted)
                .or(!facts.is_unmatched)
                .then("", UNMATCHED)
        },
    )
}

/// The containers that this request must answer for, but for those whose image `passes`.
fn define_pending(
    variables: &mut Variables,
    policy: &Policy,
    passes: impl FnOnce(&Expr) -> Expr,
) -> Expr {
    let changed = pod::define_changed(variables, &policy.pods);
    let pending = changed.filter("c", |container| !passes(&container.field("image")));
    if pending == changed {
        return changed;
    }
    variables.define(
        PENDING,
        "Those that are in this shard, and are not plainly approved.",
        pending,
    )
}

/// Whether an image is revoked, and the words that say so.
fn revocation(revoked: Option<&Table>, reference: &Expr) -> (Expr, Expr) {
    let Some(revoked) = revoked else {
        return (false.into(), "".into());
    };
    let digest = reference.field("digest");
    let key = digest.is("").then(
        reference.field("repository") + ":" + reference.field("tag"),
        &digest,
    );
    let reason = list([function("string", revoked.get(&key, ""))]);
    (
        revoked.has(&key, |_| true.into()),
        reason.map("x", message::revocation).at(0),
    )
}

fn has_approved_tags(policy: &Policy) -> bool {
    policy
        .rules
        .iter()
        .any(|rule| rule.admit == Admit::ApprovedTag)
}

/// Every shard has them all: which one judges a bare tag depends on how the tag is spelt.
fn approved_tags<'a>(input: &Input<'a>) -> Tags<'a> {
    let mut tags = Vec::new();
    for (repository, tag, digest) in input.approvals.pins() {
        let rules = input.rules.rules_for(repository);
        if rules.iter().any(|rule| rule.admit == Admit::ApprovedTag)
            && input.approvals.approves(repository, digest)
            && let Some(hex) = digest.sha256_hex()
        {
            tags.push((repository.as_str(), 0, (tag.as_str(), hex)));
        }
    }
    split(tags, 1).remove(0)
}

fn action(mode: Mode) -> Action {
    match mode {
        Mode::Enforce => Action::Deny,
        Mode::Warn => Action::Warn,
        Mode::Audit => Action::Audit,
    }
}
