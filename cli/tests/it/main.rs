//! Tests of the `preclear` binary as people run it, one module a topic.

#![expect(
    clippy::unwrap_used,
    clippy::panic,
    reason = "a helper that fails should fail its test"
)]

mod answers;
mod approve;
mod approved;
mod audit;
mod cases;
mod check;
mod compile;
mod diff;
mod examples;
mod formats;
mod hidden;
mod import;
mod incident;
mod library;
mod live;
mod manual;
mod pin;
mod project;
mod safety;
mod sources;
mod sync;
mod usage;
