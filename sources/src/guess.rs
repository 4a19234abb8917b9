//! Stand-ins for the values that only a cluster has.
//!
//! A unit with such a gap is rendered twice, with another guess each time. If its images are the
//! same under both, the gap does not matter.

use serde_json::Value;

/// What takes the place of any text under the second guess.
const OTHER_TEXT: &str = "preclear-guess";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) enum Guess {
    /// What is checked and pinned. Unknown text reads `${name}`, which no valid image holds.
    #[default]
    First,
    Second,
}

impl Guess {
    pub(crate) fn text(self, name: &str) -> String {
        match self {
            Self::First => format!("${{{name}}}"),
            Self::Second => OTHER_TEXT.into(),
        }
    }

    /// For a value that is known, but that the cluster may override with one of the same type.
    pub(crate) fn instead_of(self, likely: String) -> String {
        if self == Self::First {
            likely
        } else if let Ok(flag) = likely.parse::<bool>() {
            (!flag).to_string()
        } else if let Ok(number) = likely.parse::<u32>() {
            (u64::from(number) + 1).to_string()
        } else {
            OTHER_TEXT.into()
        }
    }

    /// Replaces each value that SOPS has encrypted, and says whether there was one.
    pub(crate) fn decrypt(self, value: &mut Value) -> bool {
        let inner: Vec<_> = match value {
            Value::Array(list) => list.iter_mut().collect(),
            Value::Object(map) => map.values_mut().collect(),
            Value::String(text) if is_encrypted(text) => {
                let is_first = self == Self::First;
                *value = match text.rsplit_once(",type:").map(|(_, kind)| kind) {
                    Some("bool]") => is_first.into(),
                    Some("int]" | "float]") => (1 + u8::from(is_first)).into(),
                    _ => self.text("encrypted").into(),
                };
                return true;
            }
            _ => return false,
        };
        let mut found = false;
        for value in inner {
            found |= self.decrypt(value);
        }
        found
    }
}

/// Whether SOPS has encrypted a value, or some of the values in a text.
pub(crate) fn is_encrypted(text: &str) -> bool {
    text.contains("ENC[AES256_GCM,")
}

pub(crate) fn is_a_guess(text: &str) -> bool {
    text.contains("${") || text.contains(OTHER_TEXT)
}
