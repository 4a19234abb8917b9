//! What goes wrong when several policies pin in one namespace, each knowing only itself.

use preclear_model::approval::Approvals;
use preclear_model::policy::{Excepted, Policy};
use preclear_model::{Code, Finding};

/// An error wherever two could pin one tag to different digests, and a warning wherever one's pin
/// ends another's exception.
pub fn mutation_clashes(all: &[(&Policy, &Approvals)]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (policy, ours) in all {
        for (other, theirs) in all {
            if other.name == policy.name || !other.namespaces.may_meet(&policy.namespaces) {
                continue;
            }
            findings.extend(ended_exceptions(policy, ours, other));

            // The API server runs mutations in no fixed order, so either digest could win.
            let (one, other) = (&policy.name, &other.name);
            for (at, tag, digest) in ours.pins() {
                if one < other && theirs.resolve(at, tag).is_some_and(|it| it != digest) {
                    let message = format!(
                        "policies {one:?} and {other:?} would pin {at}:{tag} to different digests"
                    );
                    let help =
                        format!("run `preclear approve --image {at}:{tag}` with both policies");
                    findings.push(Finding::invalid(message).help(help));
                }
            }
        }
    }
    findings
}

/// An exception for a tag does not cover it beside a digest.
fn ended_exceptions(policy: &Policy, approvals: &Approvals, other: &Policy) -> Vec<Finding> {
    let name = &policy.name;
    let help = "except its repository here, or give that policy the same exception";
    let mut warnings = Vec::new();
    for exception in &other.exceptions {
        for image in &exception.images {
            if matches!(image, Excepted::Tag(at, tag) if approvals.resolve(at, tag).is_some()) {
                let message = format!(
                    "policy {name:?} pins {image} in the cluster, which ends this exception"
                );
                let warning = Finding::warning(Code::MutationClash, message);
                warnings.push(warning.at(exception.location.clone()).help(help));
            }
        }
    }
    warnings
}
