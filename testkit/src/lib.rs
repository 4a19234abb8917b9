//! Real components and fakes for Preclear's tests and benchmarks.

pub mod api;
pub mod cluster;
pub mod cosign;
mod der;
pub mod evidence;
pub mod generated;
pub mod keys;
pub mod lock;
pub mod notation;
pub mod pki;
pub mod process;
pub mod proxy;
pub mod records;
pub mod registry;
pub mod reports;
pub mod sigstore;
pub mod tools;
pub mod tuf;
pub mod webhook;
