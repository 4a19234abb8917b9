//! YAML and JSON, read as kubectl reads them into a tree that knows where each value is.
//!
//! kubectl's reader follows YAML 1.1 and our parser YAML 1.2. Where they differ, this module
//! takes kubectl's reading or refuses the input by name.

mod build;
pub mod edit;
mod json;
mod mapping;
mod node;
mod path;
mod pitfalls;
mod scalar;
pub mod shape;
mod stream;
#[cfg(test)]
mod tests;
mod write;

use std::sync::Arc;

pub use node::Node;
pub use path::{Found, Path, glob_matches};
pub use write::{Literal, to_string};

use mapping::Duplicates;
use preclear_finding::{Finding, Location, Source, nearest};

/// The documents of a file, one at a time, without the empty ones. A key that is given twice is an
/// error. Nothing follows an error.
pub fn documents(source: &Arc<Source>) -> impl Iterator<Item = Result<Node, Finding>> {
    stream::Stream::new(source, Duplicates::Refuse)
}

/// Like [`documents`], but the last of two equal keys wins, as it does for kubectl. Rendered
/// charts often repeat a label.
pub fn manifests(source: &Arc<Source>) -> impl Iterator<Item = Result<Node, Finding>> {
    stream::Stream::new(source, Duplicates::LastWins)
}
