//! Preclear's types and their meaning. This crate does no I/O.

pub mod approval;
pub mod compiled;
pub mod diff;
pub mod image;
pub mod policy;
pub mod target;
pub mod time;
pub mod workload;

pub use preclear_finding::{Code, Finding, Location, Severity, Source, nearest, text, words};
pub use preclear_yaml::{self as yaml, shape};
