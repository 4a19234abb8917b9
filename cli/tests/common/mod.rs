//! The fixtures that the test binaries `it` and `live` share.

#![allow(dead_code, reason = "each binary uses only some of them")]

pub(crate) mod approved;
pub(crate) mod ci;
pub(crate) mod examples;
pub(crate) mod findings;
pub(crate) mod full;
pub(crate) mod git;
pub(crate) mod incident;
pub(crate) mod library;
pub(crate) mod manual;
pub(crate) mod project;
pub(crate) mod repo;
pub(crate) mod site;
pub(crate) mod starting;
