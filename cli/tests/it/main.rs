//! Tests of the `preclear` binary as people run it, one module a topic. None starts an API server.

#![expect(
    clippy::unwrap_used,
    clippy::panic,
    reason = "a helper that fails should fail its test"
)]

mod answers;
mod approve;
mod audit;
mod cases;
mod check;
mod ci;
#[path = "../common/mod.rs"]
mod common;
mod compile;
mod diff;
mod docs;
mod evidence;
mod examples;
mod formats;
mod hidden;
mod import;
mod incident;
mod init;
mod library;
mod links;
mod locks;
mod mirrors;
mod outside;
mod pin;
mod pipeline;
mod safety;
mod sources;
mod sync;
mod usage;

use common::{approved, manual, project};
