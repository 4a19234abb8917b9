//! What goes wrong when several policies pin in one namespace, each knowing only itself.

use preclear_model::approval::Approvals;
use preclear_model::policy::{Excepted, Policy};
use preclear_model::{Code, Finding};

/// An error wherever two could pin one tag to different digests, and a warning wherever one's pin
/// ends another's exception.
pub fn mutation_clashes(all: &[(&Policy, &Approvals)]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (policy, ours) in all {
        let is_beside = |other: &Policy| {
            other.name != policy.name && other.namespaces.may_meet(&policy.namespaces)
        };
        for (other, theirs) in all.iter().filter(|(other, _)| is_beside(other)) {
            findings.extend(ended_exceptions(policy, ours, other));
            // The API server runs mutations in no fixed order, so either digest could win.
            let differing = ours.pins().filter(|(at, tag, digest)| {
                policy.name < other.name && theirs.resolve(at, tag).is_some_and(|it| it != *digest)
            });
            findings.extend(differing.map(|(at, tag, _)| {
                let (one, other) = (&policy.name, &other.name);
                Finding::invalid(format!(
                    "policies {one:?} and {other:?} would pin {at}:{tag} to different digests"
                ))
                .help(format!(
                    "run `preclear approve --image {at}:{tag}` with both policies"
                ))
            }));
        }
    }
    findings
}

/// An exception for a tag does not cover it beside a digest.
fn ended_exceptions(policy: &Policy, approvals: &Approvals, other: &Policy) -> Vec<Finding> {
    let mut warnings = Vec::new();
    for exception in &other.exceptions {
        let pinned = exception.images.iter().filter(
            |image| matches!(image, Excepted::Tag(at, tag) if approvals.resolve(at, tag).is_some()),
        );
        warnings.extend(pinned.map(|image| {
            let name = &policy.name;
            Finding::warning(
                Code::MutationClash,
                format!("policy {name:?} pins {image} in the cluster, which ends this exception"),
            )
            .at(exception.location.clone())
            .help("except its repository here, or give that policy the same exception")
        }));
    }
    warnings
}
