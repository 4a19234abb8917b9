//! Image references, read as container runtimes read them, and the patterns that select them.

mod digest;
pub mod grammar;
mod pattern;
mod reference;
mod repository;

pub use digest::Digest;
pub use pattern::Pattern;
pub use reference::{Malformed, Reference, Tag};
pub use repository::{Repository, is_host};

/// Implements `Display`, `Serialize` and `Deserialize` for a checked wrapper of a string.
macro_rules! checked_text {
    ($name:ident) => {
        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.serialize_str(&self.0)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                String::deserialize(from)?
                    .parse()
                    .map_err(serde::de::Error::custom)
            }
        }
    };
}
use checked_text;
