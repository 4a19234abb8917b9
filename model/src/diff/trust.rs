//! Compares who is trusted, and which checks an image gets. Signers go by content, not by name.

use super::describe::{describe_config, identity, label};
use super::implies::config_suffices;
use super::{Changes, Effect, list};
use crate::policy::{Admit, Approver, EvidenceFrom, Policy, Rule};

pub(super) fn compare_trust(old: &Policy, new: &Policy, changes: &mut Changes<'_>) {
    let named = |policy: &Policy, name: &str| {
        policy
            .signers
            .iter()
            .find(|signer| signer.name == name)
            .cloned()
    };
    for signer in &new.signers {
        match named(old, &signer.name) {
            Some(before) if before.fingerprint() == signer.fingerprint() => continue,
            Some(before) => changes
                .add(Effect::Loosens, "signer", &signer.name, "is someone else")
                .was(identity(&before)),
            None => changes.add(Effect::Other, "signer", &signer.name, "is added"),
        }
        .now(identity(signer));
    }
    for signer in old
        .signers
        .iter()
        .filter(|signer| named(new, &signer.name).is_none())
    {
        changes
            .add(Effect::Other, "signer", &signer.name, "is removed")
            .was(identity(signer));
    }
    for (effect, what, has, lacks) in [
        (Effect::Loosens, "may now sign off", new, old),
        (Effect::Tightens, "may no longer sign off", old, new),
    ] {
        for approver in &has.approvers {
            if let Some(images) = power_beyond(approver, &lacks.approvers) {
                changes
                    .add(effect, "approver", label(&approver.signer), what)
                    .now(images);
            }
        }
    }
    for after in &new.rules {
        let namesake = old.rules.iter().find(|rule| rule.name == after.name);
        let renamed = || old.rules.iter().find(|rule| rule.images == after.images);
        if let Some(before) = namesake.or_else(renamed) {
            compare_image_checks(before, after, changes);
        }
    }
}

fn compare_image_checks(old: &Rule, new: &Rule, changes: &mut Changes<'_>) {
    let mut add = |looser: bool, what, before: String, after: String| {
        let effect = Effect::loosens_if(looser && new.admit != Admit::Never);
        changes
            .add(effect, "rule", &new.name, what)
            .was(before)
            .now(after);
    };
    let [was, is] = [old, new].map(|rule| rule.checks.evidence_from == EvidenceFrom::Platforms);
    if was != is {
        let word = |platforms| if platforms { "platforms" } else { "index" }.to_owned();
        add(
            is,
            "changes where an index's evidence may be",
            word(was),
            word(is),
        );
    }
    let [was, is] = [old, new].map(|rule| rule.checks.image_config.as_ref());
    if !(config_suffices(was, is) && config_suffices(is, was)) {
        let looser = !config_suffices(is, was);
        add(
            looser,
            "changes its `imageConfig`",
            describe_config(was),
            describe_config(is),
        );
    }
}

/// The repositories that an approver may sign off, and that the same signer among `others` may not.
fn power_beyond(approver: &Approver, others: &[Approver]) -> Option<String> {
    let same = || {
        others
            .iter()
            .filter(|other| other.signer.fingerprint() == approver.signer.fingerprint())
    };
    if same().any(|other| other.images.is_none()) {
        return None;
    }
    let Some(images) = &approver.images else {
        return Some("**".into());
    };
    let had: Vec<_> = same()
        .flat_map(|other| other.images.clone())
        .flatten()
        .collect();
    Some(list(
        images.iter().filter(|pattern| !pattern.is_within(&had)),
    ))
    .filter(|text| !text.is_empty())
}
