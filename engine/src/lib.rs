//! Preclear as a library: approves, pins, compiles and audits container images.

#![allow(
    dead_code,
    unused_imports,
    reason = "the jobs that use these are moving here from the command line"
)]

pub mod cluster;
mod code;
mod context;
mod diagnostic;
mod error;
mod files;
pub mod inputs;
mod sources;
mod tool;
pub mod words;

pub use code::Code;
pub use context::{Context, Progress};
pub use diagnostic::Diagnostic;
pub use error::{Error, Failure, Result};
