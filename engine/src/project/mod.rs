//! A project's policies and Targets.

pub(crate) mod policies;
pub(crate) mod targets;
