//! The names and labels of generated objects.
//!
//! Clusters hold these, and an object that is left behind under an old name goes on refusing, so
//! they must never change.

use crate::shard::Shard;

pub(crate) const POLICY_LABEL: &str = "preclear.dev/policy";
/// The shard count of the set that an object is in, so that an old set can be deleted by label.
pub(crate) const SHARDS_LABEL: &str = "preclear.dev/shards";

/// Names the policy on the binding of its revocations, whose [`POLICY_LABEL`] is empty. So a switch
/// to warn, which selects one policy's bindings, leaves it out, and an uninstall takes it.
pub(crate) const REVOCATIONS_LABEL: &str = "preclear.dev/revocations";

const PREFIX: &str = "preclear-";
const PIN: &str = "pin-";
const REVOKED: &str = "revoked";
const UNMATCHED: &str = "unmatched";
const OF: &str = "-of-";
const EXTENSION: &str = ".yaml";

/// Which of a policy's objects one is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Gate(Shard),
    /// Its name has no shard count, so that it stays one object whatever else changes.
    Revoked,
    Unmatched,
    Pin(Shard),
}

impl Part {
    /// A policy's name has no dot, so no two policies can make the same name.
    pub(crate) fn name(self, policy: &str) -> String {
        let (role, shard) = match self {
            Self::Gate(shard) => ("", shard),

            Self::Pin(shard) => (PIN, shard),
            Self::Revoked => return format!("{PREFIX}{policy}.{REVOKED}"),
            Self::Unmatched => return format!("{PREFIX}{policy}.{UNMATCHED}"),
        };
        format!(
            "{PREFIX}{policy}.{role}{}{OF}{}",
            shard.number(),
            shard.count()
        )
    }

    /// Which part an object's name stands for, if this release writes such a one.
    pub(crate) fn of_name(name: &str) -> Option<Self> {
        let (_, part) = name.strip_prefix(PREFIX)?.split_once('.')?;
        let shard = |text: &str| {
            let (number, count) = text.split_once(OF)?;
            Shard::numbered(number.parse().ok()?, count.parse().ok()?)
        };
        match (part, part.strip_prefix(PIN)) {
            (REVOKED, _) => Some(Self::Revoked),
            (UNMATCHED, _) => Some(Self::Unmatched),
            (_, Some(rest)) => shard(rest).map(Self::Pin),
            (_, None) => shard(part).map(Self::Gate),
        }
    }

    pub(crate) fn of_file(name: &str) -> Option<Self> {
        Self::of_name(name.strip_suffix(EXTENSION)?)
    }

    pub(crate) fn shards(self) -> Option<u32> {
        match self {
            Self::Gate(shard) | Self::Pin(shard) => Some(shard.count()),
            Self::Revoked | Self::Unmatched => None,
        }
    }
}

pub(crate) fn file_name(object: &str) -> String {
    format!("{object}{EXTENSION}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_name_gives_back_its_policy_and_its_part() {
        let shard = Shard::all(12).nth(1).unwrap();
        for part in [
            Part::Gate(shard),
            Part::Revoked,
            Part::Unmatched,
            Part::Pin(shard),
        ] {
            let file = file_name(&part.name("pin-1-of-2"));
            assert_eq!(
                preclear_model::compiled::policy_of_file(&file),
                Some("pin-1-of-2")
            );
            assert_eq!(Part::of_file(&file), Some(part));
        }
    }
}
