//! What a Target deploys, and where in the repository each pin goes.
//!
//! A Target's sources become [`Unit`]s, each rendered from a recipe. A unit that holds a Flux
//! or Argo CD object brings in another unit for what that object deploys. A pin is found by trying
//! an edit in memory and rendering again, so nothing here writes to the repository.

mod compare;
mod fetch;
mod followed;
mod gitops;
mod helm;
pub mod inputs;
mod json;
mod kustomize;
mod load;
mod options;
mod pin;
mod recipe;
mod release;
mod render;
mod repository;
mod resource;
mod scratch;
mod select;
mod sources;
mod tag_comments;
#[cfg(test)]
mod tests;
mod tree;
mod unit;
mod walk;

use preclear_finding::{Code, Coded, Context, Error, Finding, Result};
use preclear_system::{files, tool};

pub use self::options::{Followed, Options};
pub use self::pin::{FileEdit, Pinned};
pub use self::sources::Sources;
pub use self::unit::Unit;
