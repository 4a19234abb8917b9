//! What Preclear tells its user: a [`Finding`] has a stable [`Code`], a place in a [`Source`] and a
//! remedy. Every other crate builds on this one.

mod code;
mod context;
mod error;
mod finding;
mod source;
pub mod text;
pub mod words;

pub use code::Code;
pub use context::{Context, Progress};
pub use error::{Error, Failure, Result};
pub use finding::{Coded, Finding, Severity, nearest};
pub use source::{Location, Source};
