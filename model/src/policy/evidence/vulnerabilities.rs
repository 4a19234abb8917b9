//! What a rule asks of an image's vulnerability scans.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Signer;

#[derive(Debug, Clone)]
pub struct Vulnerabilities {
    /// Whose scans count. Never empty.
    pub signed_by: Vec<Arc<Signer>>,
    /// The mildest severity that refuses an image.
    pub deny: Rating,
    pub only_fixable: bool,
    pub max_age: Option<SignedDuration>,
    /// Whose OpenVEX statements count. With none, no statement does.
    pub vex_signed_by: Vec<Arc<Signer>>,
    pub ignore: Vec<Ignore>,
}

/// A vulnerability's severity. In order, from the mildest to the gravest.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Rating {
    /// Nobody has rated it yet. Trivy and Grype both rank this lowest.
    Unknown,
    Negligible,
    Low,
    Medium,
    High,
    Critical,
}

impl Rating {
    /// Reads a scanner's word for it, in any case.
    pub fn named(word: &str) -> Option<Self> {
        serde_json::from_value(word.to_lowercase().into()).ok()
    }
}

/// A vulnerability that refuses no image.
#[derive(Debug, Clone)]
pub struct Ignore {
    pub id: String,
    pub reason: String,
    /// The first whole second at which it no longer applies.
    pub until: Option<Timestamp>,
}

impl Ignore {
    pub fn names(&self, id: &str) -> bool {
        self.id.eq_ignore_ascii_case(id)
    }

    pub fn is_in_force(&self, now: Timestamp) -> bool {
        self.until.is_none_or(|until| now < until)
    }
}
