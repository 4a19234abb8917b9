//! Writes YAML that means the same to readers of YAML 1.1 and 1.2.

use serde::Serialize;

/// A string that is written as a literal block (`|`) when it is long or has several lines.
pub use serde_saphyr::LitString as Literal;

use crate::Finding;

/// One document, with no `---`. Lines are never folded.
pub fn to_string(value: &impl Serialize) -> Result<String, Finding> {
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    serde_saphyr::to_string_with_options(value, options)
        .map_err(|error| Finding::invalid(format!("cannot write YAML: {error}")))
}
