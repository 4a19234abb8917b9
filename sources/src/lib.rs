//! What a Target deploys, and where in the repository each pin goes.
//!
//! A Target's sources become [`Unit`]s, each rendered from a recipe. A unit that holds a Flux
//! or Argo CD object brings in another unit for what that object deploys. A pin is found by trying
//! an edit in memory and rendering again, so nothing here writes to the repository.

mod artifact;
mod cache;
mod compare;
mod discover;
mod fetch;
mod fields;
mod followed;
mod gaps;
mod git;
mod gitops;
mod guess;
mod helm;
mod helmfile;
pub mod inputs;
mod json;
mod kustomize;
mod listed;
mod load;
mod memo;
mod oci;
mod options;
mod pin;
mod program;
mod recipe;
mod release;
mod render;
mod repository;
mod resource;
mod scratch;
mod select;
mod sets;
mod sources;
mod stream;
mod tag_comments;
#[cfg(test)]
mod tests;
mod tree;
mod unit;
mod walk;

use preclear_finding::{Code, Coded, Context, Error, Finding, Result};
use preclear_system::{files, tool};

pub use self::cache::Reuse;
pub use self::discover::{Discovery, FoundTarget, discover};
pub use self::helmfile::is_helmfile;
pub use self::load::Afresh;
pub use self::options::{Followed, Options, Registries};
pub use self::pin::{FileEdit, Pinned};
pub use self::resource::GitOps;
pub use self::sources::Sources;
pub use self::unit::Unit;
