//! The steps of one `apply`, which are safe against any other at any moment.
//!
//! Each write and each deletion is conditional on the version that was read. Nothing is deleted until
//! the new objects have been seen in force, and while both sets are there an image must pass both.
//!
//! Two runs could still each delete the set that the other keeps. So a run that will delete first
//! writes every object that it keeps, changed or not. The other can then delete one of those only if
//! it read it after that, and by then it has written its own, which the first can no longer delete.

use std::collections::BTreeSet;

use jiff::Timestamp;
use preclear_compiler::drift;
use preclear_compiler::stored::{Folder, policy_of};
use serde_json::Value;

use super::requests::{Snapshot, id, is_binding, is_mutating};
use super::wait::{self, Waiter};
use super::{Options, Report, revocations, stranded, switch};
use crate::cluster::kubectl::Cluster;
use crate::{Code, Context, Error, Finding, Result};

/// How often a run starts again because the cluster changed under it.
const ATTEMPTS: usize = 5;
/// Its value is new on each write, so that the object gets a new version.
const WRITTEN_BY: &str = "preclear.dev/applied";

struct Installation<'a> {
    folder: &'a Folder,
    policies: BTreeSet<&'a str>,
    cluster: &'a Cluster,
    mutation_api: Option<String>,
    options: &'a Options,
    context: &'a Context<'a>,
    waiter: Waiter<'a>,
    report: Report,
}

/// Why an attempt ended early.
enum Stop {
    /// A write failed, which may mean only that another run got there first.
    Write(Error),
    Final(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

pub(super) fn install(
    folder: &Folder,
    cluster: &Cluster,
    options: &Options,
    context: &Context<'_>,
) -> Result<Report> {
    let mut installation = Installation {
        folder,
        policies: folder.policies(),
        cluster,
        mutation_api: cluster.mutation_api()?,
        options,
        context,
        waiter: Waiter::new(cluster, options.timeout, context),
        report: Report::default(),
    };
    match installation.run() {
        Ok(()) => {
            installation
                .report
                .warnings
                .extend(installation.waiter.clock_warning());
            Ok(installation.report)
        }
        Err(mut error) => {
            if installation.report.has_revoked {
                let note = Finding::note(
                    Code::NotInForce,
                    "the folder's new revocations are in force all the same",
                );
                error.findings.push(note);
            }
            Err(error)
        }
    }
}

impl Installation<'_> {
    fn run(&mut self) -> Result<()> {
        let mut snapshot = self.read()?;
        for attempt in 1.. {
            let error = match self.attempt(&mut snapshot) {
                Ok(()) => break,
                Err(Stop::Final(error)) => return Err(error),
                Err(Stop::Write(error)) => error,
            };
            let now = self.read()?;
            if attempt == ATTEMPTS || now.has_versions_of(&snapshot) {
                return Err(error);
            }
            snapshot = now;
        }
        Ok(())
    }

    fn attempt(&mut self, snapshot: &mut Snapshot) -> Result<(), Stop> {
        let first = revocations::to_write_first(self.folder, snapshot)?;
        if !first.is_empty() {
            self.cluster.write(&first, snapshot).map_err(Stop::Write)?;
            self.waiter.until_in_force(None)?;
            self.report.has_revoked = true;
            *snapshot = self.read()?;
        }
        let lifted = revocations::lifted(self.folder, snapshot)?;
        let mut wanted = self.wanted()?;
        let switched = if self.options.enforce {
            BTreeSet::new()
        } else {
            switch::keep(&mut wanted, snapshot)
        };
        if !self.options.allow_refusals {
            stranded::check(
                &self.policies,
                &wanted,
                snapshot,
                self.cluster,
                self.context.now,
            )?;
        }

        let applied: Vec<_> = wanted.iter().map(id).collect();
        let mut leftovers: Vec<_> = self
            .ours(snapshot)
            .filter(|it| !applied.contains(&id(it)))
            .collect();
        leftovers.sort_by_key(|object| !is_binding(object));
        let mutates = wanted
            .iter()
            .chain(leftovers.iter().copied())
            .any(is_mutating);
        let mutation_api = self.mutation_api.as_deref().filter(|_| mutates);

        let writes = if leftovers.is_empty() {
            changed(&wanted, snapshot)
        } else {
            stamped(&wanted)
        };
        self.cluster.write(&writes, snapshot).map_err(Stop::Write)?;
        self.report.lifted.extend(lifted);
        self.waiter.until_in_force(mutation_api)?;
        for leftover in &leftovers {
            self.cluster
                .delete_if_unchanged(leftover)
                .map_err(Stop::Write)?;
            self.report.deleted.push(id(leftover));
        }
        // Until they are unloaded, the old objects go on refusing what only the new ones know.
        if !self.report.deleted.is_empty() {
            self.waiter.until_in_force(mutation_api)?;
        }
        let dead_markers = snapshot
            .objects()
            .filter(|it| wait::is_dead_marker(it, self.context.now));
        self.cluster.delete(dead_markers)?;

        let after = self.read()?;
        self.confirm(&wanted, &after)?;
        self.report.applied = applied;
        self.report.warnings = switched.iter().map(|it| switch::warning(it)).collect();
        self.report.policies = self.policies.iter().map(ToString::to_string).collect();
        let others = after
            .objects()
            .filter_map(policy_of)
            .filter(|name| !self.policies.contains(name));
        self.report.others = others.map(Into::into).collect();
        Ok(())
    }

    fn read(&self) -> Result<Snapshot> {
        self.cluster.snapshot(self.mutation_api.is_some())
    }

    fn ours<'s>(&self, snapshot: &'s Snapshot) -> impl Iterator<Item = &'s Value> {
        snapshot
            .objects()
            .filter(|it| policy_of(it).is_some_and(|name| self.policies.contains(name)))
    }

    /// The folder's objects as this cluster takes them. Every version of a mutation has the same spec.
    fn wanted(&self) -> Result<Vec<Value>> {
        let mut wanted = revocations::missing_from(self.folder)?;
        wanted.extend_from_slice(self.folder.objects());
        for object in wanted.iter_mut().filter(|object| is_mutating(object)) {
            let Some(version) = &self.mutation_api else {
                let error = Finding::error(
                    Code::InvalidUsage,
                    "the folder pins tags in the cluster, which serves no MutatingAdmissionPolicy",
                );
                return Err(error
                    .help("turn that API on, or compile without `mutate`")
                    .into());
            };
            object["apiVersion"] = version.as_str().into();
        }
        Ok(wanted)
    }

    /// It must not say that the folder is in force if something else has replaced it meanwhile.
    fn confirm(&self, wanted: &[Value], after: &Snapshot) -> Result<()> {
        let live: Vec<_> = self.ours(after).cloned().collect();
        let Some(drift) = drift::between(wanted, &live)
            .into_iter()
            .find(drift::Drift::is_failure)
        else {
            return Ok(());
        };
        let message = format!(
            "the folder was applied, and then something else changed {}/{}",
            drift.kind, drift.name
        );
        let help = "another `apply` or a GitOps tool is at work. When it has ended, apply the newest output";
        Err(Error::unknown([Finding::error(
            Code::ConcurrentRun,
            message,
        )
        .help(help)]))
    }
}

/// The API server compiles a policy again whenever it is written.
fn changed(wanted: &[Value], snapshot: &Snapshot) -> Vec<Value> {
    wanted
        .iter()
        .filter(|object| !snapshot.has(object))
        .cloned()
        .collect()
}

fn stamped(wanted: &[Value]) -> Vec<Value> {
    let stamp = format!("{} {}", Timestamp::now(), std::process::id());
    let mut stamped = wanted.to_vec();
    for object in &mut stamped {
        object["metadata"]["annotations"][WRITTEN_BY] = stamp.as_str().into();
    }
    stamped
}
