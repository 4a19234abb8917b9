//! Says where a revocation may not reach.

use std::collections::BTreeSet;

use preclear_model::image::Digest;
use preclear_model::policy::Revocation;

use super::emergency::Emergency;
use super::known::Known;
use crate::words::count;
use crate::{Code, Finding};

/// `reached` is every digest of the revocations.
pub(super) fn gaps(
    emergency: &Emergency<'_>,
    revocations: &[Revocation],
    reached: &BTreeSet<&Digest>,
) -> Vec<Finding> {
    let mut findings = in_folders(emergency);
    findings.extend(old_records(emergency, reached));
    for (index, child) in &emergency.proved_by {
        if revocations.iter().any(|it| it.digest == *index) && !reached.contains(child) {
            let message = format!(
                "{index} was approved on its children's evidence, so {child} can be approved again, alone or in another index"
            );
            findings.push(incomplete(message).help(format!("revoke {child} too")));
        }
    }
    findings.extend(unknown_digests(emergency, revocations));
    findings
}

fn in_folders(emergency: &Emergency<'_>) -> Vec<Finding> {
    if emergency.folders.is_empty() && emergency.damaged.is_empty() {
        let message = "no compiled folder was found, so nothing that a cluster gets refuses it yet";
        let error = Finding::error(Code::RevocationIncomplete, message);
        return vec![error.help("run this again with `-o DIR`, or compile the policy")];
    }
    let is_given = |name: &str| {
        emergency
            .files
            .policies
            .iter()
            .any(|draft| draft.before.name == name)
    };
    let mut findings = Vec::new();
    for folder in &emergency.folders {
        for name in folder.stored.policies() {
            if !is_given(name) {
                let message = format!(
                    "{} also has policy {name:?}, which may cover other namespaces",
                    folder.path.display()
                );
                let help = "run this again with that policy's file too, after another --policy";
                findings.push(incomplete(message).help(help));
            }
        }
    }
    findings
}

fn old_records(emergency: &Emergency<'_>, reached: &BTreeSet<&Digest>) -> Option<Finding> {
    let digests = emergency.known.iter().flat_map(Known::without_children);
    let digests: BTreeSet<_> = digests.filter(|it| !reached.contains(it)).collect();
    if digests.is_empty() {
        return None;
    }
    let number = count(digests.len(), "approved digest");
    let message = format!(
        "no record lists the children of {number}, so an index among those could still hold a revoked digest"
    );
    Some(
        incomplete(message)
            .help("`preclear sync` with a key fills them in, and revokes any such index"),
    )
}

fn unknown_digests(emergency: &Emergency<'_>, revocations: &[Revocation]) -> Option<Finding> {
    let mut known = BTreeSet::new();
    for policy in &emergency.known {
        for (_, digest, _, via) in policy.each() {
            known.insert(digest);
            known.extend(via);
        }
        known.extend(
            policy
                .recorded()
                .flat_map(|it| it.entry.children.iter().flatten()),
        );
    }
    let policies = &emergency.files.policies;
    let is_new = |digest| {
        !policies
            .iter()
            .all(|draft| draft.before.revoked.contains_key(digest))
    };
    let mut unknown = revocations
        .iter()
        .map(|it| &it.digest)
        .filter(|digest| !known.contains(digest) && is_new(*digest));

    let mut named = unknown.next()?.to_string();
    if let more @ 1.. = unknown.count() {
        named += &format!(" or {}", count(more, "other digest"));
    }
    let message = format!(
        "no approval has {named}. The digest is refused, but an index or a tag that needs no approval can still lead to it"
    );
    Some(incomplete(message).help("revoke the Pod's `image` too, as `name:tag@digest`"))
}

fn incomplete(message: String) -> Finding {
    Finding::warning(Code::RevocationIncomplete, message)
}
