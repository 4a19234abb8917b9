//! Which rule, exception or approval decided an image.

use std::fmt;

use preclear_model::approval::Approvals;
use preclear_model::image::Reference;
use preclear_model::policy::{Decision, Policy, Refusal, Rule, Setting};
use preclear_model::workload::Place;
use serde::Serialize;

use crate::{LoadedPolicy, TrustedApprovals};

/// Why one policy gives one image its verdict.
#[derive(Debug, Serialize)]
pub struct Explanation {
    /// Such as `container "web"`.
    pub place: String,
    /// As it is judged, which is after any mutation.
    pub image: String,
    /// The policy's name.
    pub policy: String,
    /// The rest of a sentence that starts with the image.
    pub reason: String,
}

impl Explanation {
    /// There is no setting where the policy does not cover the workload.
    pub(crate) fn new(
        place: &Place,
        image: &str,
        policy: &LoadedPolicy,
        trusted: &TrustedApprovals<'_>,
        setting: Option<Setting<'_>>,
    ) -> Self {
        let approvals = trusted.of(policy);
        let mut reason = reason(image, policy, approvals, setting);
        if let Some(setting) = setting
            && let Decision::Met(_) = policy.decide(image, setting, approvals)
            && let Some(file) = approving_file(image, policy, trusted)
        {
            reason += &format!(", and is approved in {file}");
        }
        Self {
            place: place.to_string(),
            image: image.into(),
            policy: policy.name.clone(),
            reason,
        }
    }
}

/// The newest record or lock that approves an image's digest.
fn approving_file(
    image: &str,
    policy: &LoadedPolicy,
    trusted: &TrustedApprovals<'_>,
) -> Option<String> {
    let image = policy.judged_as(&image.parse().ok()?, trusted.of(policy));
    let (repository, digest) = (image.repository(), image.digest()?);
    if !trusted.of(policy).approves(repository, digest) {
        return None;
    }
    let stored = trusted.stored(&policy.name, repository, digest).into_iter();
    Some(stored.max_by_key(|stored| stored.entry.verified)?.file)
}

/// The rest of a sentence that starts with the image.
pub(crate) fn reason(
    image: &str,
    policy: &Policy,
    approvals: &Approvals,
    setting: Option<Setting<'_>>,
) -> String {
    let Some(setting) = setting else {
        return "is in a namespace or Pod that is not covered".into();
    };
    let decision = policy.decide(image, setting, approvals);
    let words = in_words(policy, &decision);
    let Ok(image) = image.parse::<Reference>() else {
        return words;
    };
    match (
        policy.mirrors.original_repository(image.repository()),
        decision,
    ) {
        (None, _) | (_, Decision::Revoked { .. }) => words,
        (Some(original), _) if policy.approved_original(&image, approvals).is_some() => {
            format!("is judged as {original}, and {words}")
        }
        (Some(original), _) => {
            format!("has no digest that is approved for {original}, and as written {words}")
        }
    }
}

fn in_words(policy: &Policy, decision: &Decision<'_>) -> String {
    match decision {
        Decision::Malformed(why) => format!("is malformed: {why}"),
        Decision::Revoked { reason } => format!("is revoked ({reason:?})"),
        Decision::Excepted(exception) => {
            let until = exception
                .until
                .map(|until| format!(" until {until}"))
                .unwrap_or_default();
            format!(
                "is excepted{until} at {} ({:?})",
                exception.location, exception.reason
            )
        }
        Decision::Unmatched => {
            format!("matches no rule, and `unmatched` is {}", policy.unmatched)
        }
        Decision::Refused(rule, refusal) => {
            let how = match refusal {
                Refusal::Namespace => "whose `onlyIn` leaves this namespace out",
                Refusal::Never => "which admits nothing",
                Refusal::Tag => "which does not allow its tag",
                Refusal::NoDigest => "which needs a digest",
                Refusal::NotApproved => "because no record approves it",
            };
            format!("breaks {}, {how}", name(rule))
        }
        Decision::Met(rules) => {
            let rules: Vec<_> = rules.iter().copied().map(name).collect();
            format!("meets {}", rules.join(" and "))
        }
    }
}

fn name(rule: &Rule) -> String {
    format!(
        "rule {:?} (admit: {}, at {})",
        rule.name, rule.admit, rule.location
    )
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: under policy {:?}, {} {}",
            self.place, self.policy, self.image, self.reason
        )
    }
}
