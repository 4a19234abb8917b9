//! Installs compiled folders through the user's `kubectl`, and returns when they are in force.

mod install;
mod requests;
mod revocations;
mod role;
mod stranded;
mod switch;
mod targets;
mod wait;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use serde::Serialize;

pub use self::role::cluster_role;
pub use self::targets::{Destination, apply_each, destinations};
use super::kubectl::Cluster;
use crate::release::compile::whole;
use crate::{Context, Finding, Result};

/// How to apply.
#[derive(Debug, Clone)]
pub struct Options {
    /// Go on even if a workload that is running could not replace its Pods.
    pub allow_refusals: bool,
    /// End a switch to warn that was made by hand.
    pub enforce: bool,
    /// How long to wait for each change to come into force.
    pub timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            allow_refusals: false,
            enforce: false,
            timeout: Duration::from_secs(120),
        }
    }
}

/// What is in force now.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// The names of the policies in the folder.
    pub policies: Vec<String>,
    /// The folder's objects, as `Kind/name`.
    pub applied: Vec<String>,
    /// Those policies' objects that the folder no longer has, as `Kind/name`.
    pub deleted: Vec<String>,
    /// Whether the folder revokes something that the cluster did not.
    #[serde(skip)]
    pub has_revoked: bool,
    /// For each policy, the digests and tags that it no longer revokes.
    pub lifted: BTreeMap<String, BTreeSet<String>>,
    /// The names of the cluster's other Preclear policies, which were left alone.
    pub others: BTreeSet<String>,
    pub warnings: Vec<Finding>,
}

/// Makes a cluster enforce a compiled folder. Its new revocations go in force even if the rest is
/// refused. Any failure of kubectl is [`Failure::Unknown`](crate::Failure::Unknown), and running it
/// again finishes the work.
pub fn apply(
    folder: &Path,
    cluster: &Cluster,
    options: &Options,
    context: &Context<'_>,
) -> Result<Report> {
    install::install(&whole::read(folder)?, cluster, options, context)
}
