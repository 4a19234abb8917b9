//! `preclear sync`, and the records that it keeps approvals in.

mod charts;
mod killing;
mod layout;
mod merging;

mod mishaps;
mod promotion;
mod records;
mod releases;
mod retention;
mod signing;

use crate::common::repo::{RULE, Repo, SIGNERS, deployment, target};
