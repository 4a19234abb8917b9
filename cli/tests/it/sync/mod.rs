//! `preclear sync`, and the records that it keeps approvals in.

mod artifacts;
mod base;
mod cache;
mod charts;
mod current;
mod gaps;
mod incidents;
mod killing;
mod layout;
mod merging;
mod mishaps;
mod plain_files;
mod promotion;
mod records;
mod releases;
mod retention;
mod signing;
mod simulation;
mod unseen;

use crate::common::repo::{RULE, Repo, SIGNERS, deployment, target};
