//! Preclear's types and their meaning. This crate does no I/O.

pub mod diff;
mod finding;
pub mod image;
pub mod lock;
pub mod policy;
pub mod shape;
mod source;
pub mod target;
pub mod text;
pub mod time;
pub mod workload;
pub mod yaml;

pub use finding::{Finding, Severity, nearest};
pub use source::{Location, Source};
