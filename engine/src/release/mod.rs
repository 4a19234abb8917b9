//! From sources to approvals, pins and admission policy, in one pipeline.
//!
//! | Stage | Job |
//! |---|---|
//! | `survey` | Finds each image, and the policies that judge it |
//! | `plan` | Decides what to look up, and what each image becomes. It is pure |
//! | [`verify`] | Asks the registries, and adds approvals in memory |
//! | [`pin`], [`compile`] | Work out the edits and the admission policy |
//! | [`check`] | Judges the pinned manifests by that policy |
//!
//! [`sync`] runs them all for the Targets, and then writes. The other jobs run some of them, for
//! manifests that are given.

pub mod approve;
pub mod build;
pub mod check;
pub mod compile;
mod live;
mod manifests;
mod named;
pub mod pin;
mod plan;
pub mod prune;
mod skip;
mod source_registries;
pub(crate) mod state;
pub(crate) mod survey;
pub mod sync;
pub(crate) mod targets;
mod unseen;
pub mod verify;

pub use self::manifests::Manifests;
pub use self::named::NamedImage;
pub use self::skip::Skip;
