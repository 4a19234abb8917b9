//! `revoke`, `except` and `apply`.

mod applying;
mod excepting;
mod revoking;

use crate::common::incident::{POLICY, break_the_records, compiled, conflict};
