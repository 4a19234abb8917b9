//! `revoke`, `except` and `apply`.

mod applying;
mod excepting;
mod programs;
mod reaching;
mod revoking;
mod upkeep;

use crate::common::incident::{POLICY, break_the_records, compiled, conflict};
