//! What a live cluster would refuse at the next restart, and how its admission policy has drifted.

mod dump;
mod exceptions;
mod impact;
mod judge;
mod report;
mod running;
mod seen;
mod wanted;

use std::path::PathBuf;

pub use preclear_compiler::drift::{Drift, State as DriftState};

use preclear_workloads::live::DUMP_KINDS;

use self::dump::Dump;
pub use self::exceptions::{ExceptionState, ExceptionUse};
use self::judge::Judge;
pub use self::report::{ClusterReport, Injected, Objection, Owner, Report, Running, Uncovered};
pub use self::running::State;
use self::wanted::Wanted;
use crate::cluster::Cluster;
use crate::inputs::Exclude;
use crate::release::compile;
use crate::{Code, Context, Finding, LoadedTarget, Result, TrustedApprovals};

/// Where the objects of one cluster come from.
#[derive(Debug, Clone)]
pub enum Origin {
    /// What `kubectl get` printed: files, folders, or `-` for standard input.
    Dump(Vec<PathBuf>, Exclude),
    Live(Cluster),
}

/// What to check beside the workloads.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// How the cluster's admission policy was compiled.
    pub compile: compile::Options,
    /// Check for drift even if the dump has no admission policy, so that a missing one is reported.
    pub drift: bool,
    /// Fill in [`Report::images`].
    pub list_images: bool,
}

/// What one Target's cluster gets: its policies, and the options that they are compiled with.
pub fn for_target<'a>(
    trusted: &TrustedApprovals<'a>,
    target: &LoadedTarget,
) -> (TrustedApprovals<'a>, compile::Options) {
    (trusted.only(&target.policies()), target.options.clone())
}

/// Judges clusters as if every policy were enforced. They are read one at a time.
pub fn audit(
    trusted: &TrustedApprovals<'_>,
    origins: &[Origin],
    options: &Options,
    context: &Context<'_>,
) -> Result<Report> {
    options.compile.validate()?;
    let mut judge = Judge::new(trusted, options, context.now);
    let mut wanted = None;
    let mut clusters = Vec::new();
    for origin in origins {
        let dump = Dump::read(origin, trusted, options, context)?;
        let checks_drift = options.drift || !dump.admission.is_empty();
        // A cluster can be empty, but a dump with nothing in it is most likely a mistake.
        if dump.inventory.is_empty() && !checks_drift && matches!(origin, Origin::Dump(..)) {
            let message = "the input holds no workload and no admission policy";
            let error = Finding::error(Code::NothingChecked, message);
            return Err(error.help(how_to_dump()).into());
        }
        if checks_drift && wanted.is_none() {
            wanted = Some(Wanted::new(trusted, &options.compile, context)?);
        }

        let mut cluster = impact::of(&dump, &mut judge)?;
        if checks_drift && let Some(wanted) = &wanted {
            cluster.drift = Some(wanted.drift(&dump.admission));
        }
        for caveat in caveats(&dump, &cluster) {
            context.remark(caveat);
        }
        clusters.push(cluster);
    }
    trusted.warn_of_stale(context);

    let seen = judge.into_seen();
    let exceptions = exceptions::review(trusted, &seen, context.now);
    Ok(Report {
        at: context.now,
        clusters,
        exceptions,
        images: seen.grounds,
    })
}

fn how_to_dump() -> String {
    format!("pass --live, or the output of `kubectl get {DUMP_KINDS} -A -o json`")
}

/// What the result rests on that the user may not expect.
fn caveats(dump: &Dump, cluster: &ClusterReport) -> Vec<Finding> {
    let inventory = &dump.inventory;
    let missing: Vec<_> = inventory.missing_kinds().into_iter().collect();
    let missing = missing.join(", ");
    let assumed: Vec<_> = cluster.assumed.iter().cloned().collect();
    let assumed = assumed.join(", ");

    let mut caveats = Vec::new();
    if !missing.is_empty() {
        let message = format!(
            "some owners ({missing}) are not in the input, so their templates were not judged"
        );
        caveats.push(Finding::warning(Code::IncompleteDump, message));
    }
    let has_pods = inventory.live().iter().any(|it| it.is_present_pod());
    // A live cluster with no Pod has left nothing out.
    if dump.cluster.is_none() && !inventory.is_empty() && !has_pods {
        let message = "the input has no running Pod, so injected containers were not judged";
        caveats.push(Finding::warning(Code::IncompleteDump, message));
    }
    if !assumed.is_empty() {
        let message = format!(
            "these namespaces are assumed to be covered, since their labels are unknown: {assumed}"
        );
        caveats.push(Finding::note(Code::NamespaceAssumed, message));
    }
    if dump.cluster.is_none() {
        for caveat in &mut caveats {
            caveat.help = Some(how_to_dump());
        }
    }
    caveats
}
