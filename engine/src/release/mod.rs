//! From sources to approvals, pins and admission policy.

pub mod approve;
pub mod build;
pub mod check;
pub mod compile;
pub(crate) mod hidden;
pub(crate) mod manifests;
pub mod pin;
pub mod prune;
pub mod sync;
