//! Compares who is trusted. Signers go by content, not by name.

use super::describe::{identity, label};
use super::{Changes, Effect, list};
use crate::policy::{Approver, Policy, Signer, SignerKind};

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
            Some(before) if before.fingerprint() == signer.fingerprint() => {
                match (skips_revocation(&before), skips_revocation(signer)) {
                    (false, true) => changes.add(
                        Effect::Loosens,
                        "signer",
                        &signer.name,
                        "now skips revocation",
                    ),
                    (true, false) => changes.add(
                        Effect::Tightens,
                        "signer",
                        &signer.name,
                        "no longer skips revocation",
                    ),
                    _ => continue,
                }
            }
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

/// This is no part of a fingerprint, so that `crls: skip` makes no approval stale.
fn skips_revocation(signer: &Signer) -> bool {
    match &signer.kind {
        SignerKind::Certificate(signer) => signer.authorities.skips_revocation,
        SignerKind::Notation(signer) => signer.authorities.skips_revocation,
        SignerKind::Key { .. } | SignerKind::Keyless(_) => false,
    }
}
