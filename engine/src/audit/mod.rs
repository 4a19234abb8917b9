//! What a live cluster would refuse at the next restart, and how its admission policy has drifted.

#![expect(missing_docs, reason = "the report's types are about to change with streaming")]

mod impact;
mod remedies;
mod running;

use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use preclear_compiler::drift;
pub use preclear_compiler::drift::{Drift, State as DriftState};
use preclear_model::policy::Verdict;
use preclear_model::time::parse_time;
use preclear_workloads::Scope;
use preclear_workloads::live::{Inventory, Workload};
use serde_json::Value;

use self::impact::Auditor;
pub use self::impact::{Impact, Objection, Owner, Remedy, Running};
pub use self::running::State;
use crate::diagnostic::Coded;
use crate::inputs::{self, Input, STANDARD_INPUT};
use crate::words::count;
use crate::{
    Code, Context, Diagnostic, Error, Manifests, Result, TrustedApprovals, compile, files,
};

const FETCH: &str =
    "pass the output of `kubectl get ns,pods,deploy,rs,rc,sts,ds,jobs,cronjobs -A -o json`";
const EXCEPTIONS_LAST: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// How the cluster's admission policy was compiled.
    pub compile: compile::Options,
    /// Check for drift even if the dump has no admission policy, so that a missing one is reported.
    pub drift: bool,
    /// Where to write the running digests that need an approval.
    pub image_list: Option<PathBuf>,
    /// Where to write exceptions for what would be refused.
    pub exceptions: Option<PathBuf>,
    /// When those exceptions end. Default: in 30 days.
    pub until: Option<Timestamp>,
}

#[non_exhaustive]
pub struct Report {
    pub impact: Impact,
    /// Absent if drift was not checked.
    pub drift: Option<Vec<Drift>>,
    /// Each file that was written, and what it holds, such as `3 digests`.
    pub written: Vec<(PathBuf, String)>,
}

impl Report {
    /// Whether nothing would be refused, and nothing has drifted.
    pub fn is_clean(&self) -> bool {
        let is_refused = self.impact.owners.values().any(|owner| owner.verdict() == Verdict::Deny);
        !is_refused && self.drift.as_ref().is_none_or(Vec::is_empty)
    }
}

/// Judges a dump of a cluster as if every policy were enforced.
pub fn audit(
    trusted: &TrustedApprovals<'_>,
    dump: &Manifests,
    options: &Options,
    context: &Context<'_>,
) -> Result<Report> {
    let scope = dump.scope(trusted.policies());
    let (inventory, admission) = read_dump(&dump.inputs, &scope)?;
    let checks_drift = options.drift || !admission.is_empty();
    if inventory.is_empty() && !checks_drift {
        let message = "the input holds no workload and no admission policy";
        return Err(Diagnostic::error(Code::NothingChecked, message).help(FETCH).into());
    }
    let mut drift = None;
    if checks_drift {
        let compilation = compile::compile(trusted, &options.compile, context)?;
        drift = Some(drift::between(&compilation.compiled, &admission));
    }
    let impact =
        Auditor::new(trusted, &scope, context.now).coded(Code::OutputLimit)?.impact(&inventory);

    trusted.warn_of_stale(context);
    for caveat in caveats(&inventory, &impact) {
        context.remark(caveat);
    }
    let written = write_remedies(&impact, options, context.now)?;
    Ok(Report { impact, drift, written })
}

fn write_remedies(
    impact: &Impact,
    options: &Options,
    now: Timestamp,
) -> Result<Vec<(PathBuf, String)>> {
    let usage = |message| Diagnostic::error(Code::InvalidUsage, message);
    let mut wanted = Vec::new();
    if let Some(path) = &options.image_list {
        let digests = impact.in_use.iter().filter(|image| image.digest().is_some()).count();
        wanted.push((path, remedies::image_list(impact), count(digests, "digest")));
    }
    if let Some(path) = &options.exceptions {
        let in_a_month =
            now.saturating_add(EXCEPTIONS_LAST).unwrap_or(now).strftime("%F").to_string();
        let until =
            options.until.map_or_else(|| parse_time(&in_a_month), Ok).coded(Code::InvalidUsage)?;
        if until <= now {
            return Err(usage("--until has passed").help("give a later time").into());
        }
        if options.image_list.as_ref() == Some(path) {
            return Err(usage("--exceptions and --image-list need a file each").into());
        }
        let (text, exceptions) = remedies::exceptions(impact, until, options.image_list.is_some())
            .coded(Code::Internal)?;
        wanted.push((path, text, count(exceptions, "exception")));
    }
    if wanted.iter().any(|(path, ..)| *path == Path::new(STANDARD_INPUT)) {
        return Err(usage("standard output has the report").help("name a file").into());
    }
    if let Some((path, ..)) = wanted.iter().find(|(path, ..)| !may_replace(path)) {
        return Err(files::in_the_way(path).help("move it, or name another file").into());
    }
    let mut written = Vec::new();
    for (path, text, contents) in wanted {
        files::write_atomic(path, text.as_bytes())?;
        written.push((path.clone(), contents));
    }
    Ok(written)
}

/// The workloads of the input, and its admission policies and their bindings.
fn read_dump(inputs: &[Input], scope: &Scope) -> Result<(Inventory, Vec<Value>)> {
    let mut workloads = Vec::new();
    let mut admission = Vec::new();
    let mut errors = Vec::new();
    for object in inputs::objects(inputs) {
        let read = object.and_then(|object| {
            if drift::is_compared(object.group(), object.kind()) {
                admission.push(object.to_json());
            } else if object.is_workload() {
                workloads.push(
                    Workload::read(&object, scope.namespace(&object)).coded(Code::InvalidInput)?,
                );
            }
            Ok(())
        });
        errors.extend(read.err());
    }
    Error::all(errors)?;
    Ok((Inventory::from_iter(workloads), admission))
}

/// `--exceptions preclear.yaml` is an easy slip, and must not cost the policy.
fn may_replace(path: &Path) -> bool {
    let is_ours =
        |bytes: Vec<u8>| bytes.is_empty() || bytes.starts_with(remedies::HEADER.as_bytes());
    !path.exists() || (path.is_file() && files::read_bytes(path).is_ok_and(is_ours))
}

/// What the result rests on that the user may not expect.
fn caveats(inventory: &Inventory, impact: &Impact) -> Vec<Diagnostic> {
    let missing = Vec::from_iter(inventory.missing_kinds()).join(", ");
    let assumed = Vec::from_iter(impact.assumed.iter().map(String::as_str)).join(", ");
    let mut caveats = Vec::new();
    if !missing.is_empty() {
        let message = format!(
            "some owners ({missing}) are not in the input, so their templates were not judged"
        );
        caveats.push(Diagnostic::warning(Code::IncompleteDump, message));
    }
    if !inventory.is_empty() && !inventory.live().iter().any(|workload| workload.is_present_pod()) {
        let message = "the input has no running Pod, so injected containers were not judged";
        caveats.push(Diagnostic::warning(Code::IncompleteDump, message));
    }
    if !assumed.is_empty() {
        let message = format!(
            "these namespaces are assumed to be covered, since their labels are unknown: {assumed}"
        );
        caveats.push(Diagnostic::note(Code::NamespaceAssumed, message));
    }
    caveats.into_iter().map(|caveat| caveat.help(FETCH)).collect()
}
