//! Where a policy's approvals come from, and how long they stay.

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Admit;
use crate::shape::Place;
use crate::time::parse_age;
use crate::{Finding, Location};

/// A century. It keeps the arithmetic on times far from their limits.
const MOST_DAYS: u32 = 36_500;

/// How many old approvals of each repository are kept, beside those in use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Retention {
    /// The newest digests of each repository that stay.
    #[serde(default)]
    pub keep: u32,
    /// An approval also stays for this many days after it was made, and after its last use.
    /// Default: 7.
    #[serde(default = "a_week")]
    pub days: u32,
}

fn a_week() -> u32 {
    7
}

impl Retention {
    pub(super) fn validate(self, at: &Place<'_>) -> Self {
        if self.keep == 0 && self.days == 0 {
            at.error(Finding::invalid("this keeps nothing").help("raise `keep` or `days`"));
        }
        if self.days > MOST_DAYS {
            at.field("days").error(Finding::invalid(format!(
                "`days` must be at most {MOST_DAYS}"
            )));
        }
        self
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RawPromotion {
    /// The name of the policy that must have approved the digest first.
    policy: String,
    /// How long it must have stood approved there, such as 24h. Default: no time at all.
    after: Option<String>,
}

/// A demand that a digest has stood approved under another policy.
#[derive(Debug, Clone)]
pub struct Promotion {
    pub policy: String,
    pub after: SignedDuration,
    /// Where the policy's name is written.
    pub location: Location,
}

impl Promotion {
    /// Whether a digest that meets this meets `other` too.
    pub fn implies(&self, other: &Self) -> bool {
        self.policy == other.policy && self.after >= other.after
    }
}

impl RawPromotion {
    pub(super) fn validate(self, admit: Admit, at: &Place<'_>) -> Promotion {
        if !admit.needs_approval() {
            let message = format!("`promotedFrom` has no effect with `admit: {admit}`");
            at.error(Finding::invalid(message).help("write `admit: approved`, or remove it"));
        }
        let is_zero = |text: &String| text.parse::<jiff::Span>().is_ok_and(|span| span.is_zero());
        let after = self.after.filter(|text| !is_zero(text));
        let after = after.and_then(|text| at.field("after").check(parse_age(&text)));
        let location = at.field("policy").location();
        Promotion {
            policy: self.policy,
            after: after.unwrap_or_default(),
            location,
        }
    }
}
