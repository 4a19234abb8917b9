//! Which rule, exception or approval decided an image.

use std::fmt;

use preclear_model::approval::Approvals;
use preclear_model::image::Reference;
use preclear_model::policy::{Decision, Policy, Refusal, Rule, Setting};
use preclear_model::workload::Place;
use serde::Serialize;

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
        policy: &Policy,
        approvals: &Approvals,
        setting: Option<Setting<'_>>,
    ) -> Self {
        let reason = reason(image, policy, approvals, setting);
        Self {
            place: place.to_string(),
            image: image.into(),
            policy: policy.name.clone(),
            reason,
        }
    }
}

/// The rest of a sentence that starts with the image.
pub(crate) fn reason(
    image: &str,
    policy: &Policy,
    approvals: &Approvals,
    setting: Option<Setting<'_>>,
) -> String {
    match setting.map(|setting| policy.decide(image, setting, approvals)) {
        None => "is in a namespace or Pod that is not covered".into(),
        Some(Decision::Malformed(why)) => format!("is malformed: {why}"),
        Some(Decision::Revoked { reason }) => format!("is revoked ({reason:?})"),
        Some(Decision::Excepted(exception)) => {
            let until = exception
                .until
                .map(|until| format!(" until {until}"))
                .unwrap_or_default();
            format!(
                "is excepted{until} at {} ({:?})",
                exception.location, exception.reason
            )
        }
        Some(Decision::Unmatched) => {
            format!("matches no rule, and `unmatched` is {}", policy.unmatched)
        }
        Some(Decision::Refused(rule, refusal)) => {
            let how = match refusal {
                Refusal::Namespace => "whose `onlyIn` leaves this namespace out",
                Refusal::Never => "which admits nothing",
                Refusal::Tag => "which does not allow its tag",
                Refusal::NoDigest => "which needs a digest",
                Refusal::NotApproved if policy.approvals.is_some() => {
                    "because no record approves it"
                }
                Refusal::NotApproved => "because no lock approves it",
            };
            format!("breaks {}, {how}", name(rule))
        }
        Some(Decision::Met(rules)) => {
            let parsed = image.parse::<Reference>().ok();
            let lock = parsed
                .and_then(|image| approvals.approving_lock(image.repository(), image.digest()?));
            let approval = lock
                .map(|lock| format!(", approved in {lock}"))
                .unwrap_or_default();
            format!(
                "meets {}{approval}",
                rules
                    .into_iter()
                    .map(name)
                    .collect::<Vec<_>>()
                    .join(" and ")
            )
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
