//! The admission policies that refuse images, or warn of them.

use preclear_model::policy::{Admit, Mode, Policy, Unmatched};

use super::body::Body;

use super::input::{Input, split};
use super::judge::Judge;
use super::message::MALFORMED;
use super::revoked::may_end_in;
use super::shortcut::Shortcut;
use super::table::{Digests, Layout, Table, Tags, Title};
use super::{mirrors, pod, reference};
use crate::cel::{Expr, Variables, cases};
use crate::objects::Action;
use crate::shard::Shard;

/// The tables in which `apply` looks for approvals that a folder would take away.
pub(crate) const APPROVED: &str = "approved";
pub(crate) const APPROVED_TAGS: &str = "approvedTags";

/// The variable that holds the containers which need the full judgement.
pub(crate) const PENDING: &str = "pending";

/// The object that refuses, for one shard of the images.
pub(super) fn gate(input: &Input<'_>, shard: Shard, digests: &Digests<'_>, layout: Layout) -> Body {
    let policy = input.policy;
    let mut variables = Variables::default();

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

        has_ports,
    });
    let pending = define_pending(&mut variables, policy, |image| {
        (!shard.judges(image)).or(shortcut.map_or(false.into(), |shortcut| shortcut.passes(image)))
    });

    let is_approved = |reference: &Expr| {
        let (repository, digest) = (reference.field("repository"), reference.field("digest"));
        let by_digest = approved.as_ref().map_or(false.into(), |approved| {
            approved.approves(&repository, &digest)
        });
        let Some(tags) = &tags else { return by_digest };
        // A merge in Git can bring in a tag of a revoked digest, which the revocations do not list.
        let revoked = input
            .approvals
            .revoked()
            .keys()
            .map(|digest| digest.as_str());
        let by_tag = tags
            .hex_of(&repository, &reference.field("tag"))
            .bind("h", |hex| hex.is_not("").and(!may_end_in(hex, revoked)));
        digest.is("").then(by_tag, by_digest)
    };
    let refuses_unmatched = !matches!(
        (policy.mode, policy.unmatched),
        (_, Unmatched::Allow) | (Mode::Enforce, Unmatched::Warn)
    );
    let judge = Judge::new(policy, approved.as_ref(), action(policy.mode));
    judge.body(variables, &pending, is_approved, |facts| {
        let unmatched = if refuses_unmatched {
            facts.unmatched
        } else {
            "".into()
        };
        let problems = [
            (reference::is_malformed(&facts.reference), MALFORMED.into()),
            (facts.is_unmatched, unmatched),
        ];
        cases(problems, facts.broken_rule)
    })
}

/// The object that warns about images that no rule matches, beside one that denies the rest.
pub(super) fn unmatched_warning(input: &Input<'_>, layout: Layout) -> Body {
    let policy = input.policy;
    let mut variables = Variables::default();
    let mut approved = None;
    if mirrors::are_in_use(policy) {
        let title = Title(
            APPROVED,
            "The approved SHA-256 digests of each repository that has a mirror.",
        );
        approved = Some(Table::of_digests(
            &mut variables,
            title,
            &input.mirrored_approvals(),
            layout,
        ));
    }
    let changed = pod::define_changed(&mut variables, pod::changed(&policy.pods).print());
    Judge::new(policy, approved.as_ref(), Action::Warn).body(
        variables,
        &changed,
        |_| false.into(),
        |facts| {
            let is_malformed = reference::is_malformed(&facts.reference);
            is_malformed
                .or(!facts.is_unmatched)
                .then("", facts.unmatched)
        },
    )
}

/// The containers that this request must answer for, but for those whose image `passes`.
fn define_pending(
    variables: &mut Variables,
    policy: &Policy,
    passes: impl FnOnce(&Expr) -> Expr,
) -> Expr {
    let changed = pod::define_changed(variables, pod::changed(&policy.pods).print());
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
