//! `preclear audit`.

mod impact;
mod remedies;
mod report;
mod running;

use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use preclear_compiler::drift;
use preclear_model::Finding;
use preclear_model::policy::Verdict;
use preclear_model::time::parse_time;
use preclear_workloads::Scope;
use preclear_workloads::live::{Inventory, Workload};
use serde_json::Value;

use self::impact::{Auditor, Impact};
use crate::compiling::Target;
use crate::failure::{Exit, Result};
use crate::inputs::{self, Input};
use crate::policies::PolicyArgs;
use crate::ui::{self, Format};
use crate::{files, generated, locks};

const FETCH: &str =
    "pass the output of `kubectl get ns,pods,deploy,rs,rc,sts,ds,jobs,cronjobs -A -o json`";
const EXCEPTIONS_LAST: SignedDuration = SignedDuration::from_hours(30 * 24);

/// Report what a live cluster would refuse at the next restart, if the policy were enforced
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl get ns,pods,deploy,rs,rc,sts,ds,jobs,cronjobs -A -o json > cluster.json
  preclear audit cluster.json --image-list running.txt --exceptions exceptions.yaml
  kubectl get validatingadmissionpolicies,validatingadmissionpolicybindings -o json | preclear audit -")]
pub(crate) struct Args {
    /// The output of `kubectl get … -A -o json`: files, folders, or `-` for standard input
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    policy: PolicyArgs,
    /// Write the running digests that need an approval, for `approve --image-list`
    #[arg(long, value_name = "FILE")]
    image_list: Option<PathBuf>,
    /// Write exceptions for what would be refused. With --image-list, only where no approval helps
    #[arg(long, value_name = "FILE")]
    exceptions: Option<PathBuf>,
    /// When those exceptions end. Default: in 30 days
    #[arg(long, value_name = "TIME", value_parser = parse_time, requires = "exceptions")]
    until: Option<Timestamp>,
    /// Judge as of this time, to see what an exception's end will do
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    at: Option<Timestamp>,
    /// Check for drift even if the input has no admission policy, so that a missing one is reported
    #[arg(long)]
    drift: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    target: Target,
}

impl Args {
    pub(crate) fn run(self) -> Result {
        self.target.options()?;
        let policies = self.policy.load()?;
        let approvals = locks::approvals(&policies)?;
        let inputs = inputs::read(&self.inputs)?;
        let scope = inputs::scope(&inputs, "default", &policies);
        let (inventory, admission) = read_dump(&inputs, &scope)?;
        let checks_drift = self.drift || !admission.is_empty();
        if inventory.is_empty() && !checks_drift {
            let error = Finding::error("the input holds no workload and no admission policy");
            return Err(error.help(FETCH).into());
        }
        let drift = checks_drift.then(|| self.target.compile(&policies, &approvals)).transpose()?;
        let drift = drift.map(|compiled| drift::between(&compiled, &admission));
        let now = self.at.unwrap_or_else(Timestamp::now);
        let impact = Auditor::new(&policies, &approvals, &scope, now)?.impact(&inventory);

        locks::warn_of_stale(&approvals);
        caveats(&inventory, &impact).iter().for_each(ui::finding);
        let written = self.write_remedies(&impact, now)?;
        match self.format {
            Format::Text => {
                ui::output(report::text(&impact, drift.as_deref(), policies.len() > 1))?
            }
            Format::Json => ui::json(&report::json(&impact, drift.as_deref()))?,
        }
        written.iter().for_each(ui::status);
        let refused = impact.owners.values().any(|owner| owner.verdict() == Verdict::Deny);
        Ok(Exit::refused_if(refused || drift.is_some_and(|drift| !drift.is_empty())))
    }

    /// Gives a line on each file that it wrote.
    fn write_remedies(&self, impact: &Impact<'_>, now: Timestamp) -> Result<Vec<String>> {
        let mut wanted = Vec::new();
        if let Some(path) = &self.image_list {
            let digests = impact.in_use.iter().filter(|it| it.digest().is_some()).count();
            wanted.push((path, remedies::image_list(impact), ui::count(digests, "digest")));
        }
        if let Some(path) = &self.exceptions {
            let in_a_month = || {
                parse_time(
                    &now.saturating_add(EXCEPTIONS_LAST).unwrap_or(now).strftime("%F").to_string(),
                )
            };
            let until = self.until.map_or_else(in_a_month, Ok)?;
            if until <= now {
                return Err(Finding::error("--until has passed").help("give a later time").into());
            }
            if self.image_list.as_ref() == Some(path) {
                return Err(Finding::error("--exceptions and --image-list need a file each").into());
            }
            let (text, count) = remedies::exceptions(impact, until, self.image_list.is_some())?;
            wanted.push((path, text, ui::count(count, "exception")));
        }
        if wanted.iter().any(|(path, ..)| *path == Path::new("-")) {
            return Err(Finding::error("standard output has the report")
                .help("name a file")
                .into());
        }
        if let Some((path, ..)) = wanted.iter().find(|(path, ..)| !may_replace(path)) {
            return Err(generated::not_ours(path).help("move it, or name another file").into());
        }
        let each = wanted.iter().map(|(path, text, what)| {
            files::write_atomic(path, text.as_bytes())?;
            Ok(format!("Wrote {what} to {}.", path.display()))
        });
        each.collect()
    }
}

/// The workloads of the input, and its admission policies and their bindings.
fn read_dump(inputs: &[Input], scope: &Scope) -> Result<(Inventory, Vec<Value>)> {
    let (mut workloads, mut admission, mut errors) = (Vec::new(), Vec::new(), Vec::new());
    for object in inputs::objects(inputs) {
        let read = object.and_then(|object| {
            if drift::is_compared(object.group(), object.kind()) {
                admission.push(object.to_json());
            } else if object.is_workload() {
                workloads.push(Workload::read(&object, scope.namespace(&object))?);
            }
            Ok(())
        });
        errors.extend(read.err());
    }
    if errors.is_empty() {
        Ok((Inventory::from_iter(workloads), admission))
    } else {
        Err(errors.into())
    }
}

/// `--exceptions preclear.yaml` is an easy slip, and must not cost the policy.
fn may_replace(path: &Path) -> bool {
    let is_ours =
        |bytes: Vec<u8>| bytes.is_empty() || bytes.starts_with(remedies::HEADER.as_bytes());
    !path.exists() || (path.is_file() && files::read_bytes(path).is_ok_and(is_ours))
}

/// What the result rests on that the user may not expect.
fn caveats(inventory: &Inventory, impact: &Impact<'_>) -> Vec<Finding> {
    let missing = Vec::from_iter(inventory.missing_kinds()).join(", ");
    let assumed = Vec::from_iter(impact.assumed.iter().copied()).join(", ");
    let mut caveats = Vec::new();
    if !missing.is_empty() {
        caveats.push(Finding::warning(format!(
            "some owners ({missing}) are not in the input, so their templates were not judged"
        )));
    }
    if !inventory.is_empty() && !inventory.live().iter().any(|it| it.is_present_pod()) {
        caveats.push(Finding::warning(
            "the input has no running Pod, so injected containers were not judged",
        ));
    }
    if !assumed.is_empty() {
        caveats.push(Finding::note(format!(
            "these namespaces are assumed to be covered, since their labels are unknown: {assumed}"
        )));
    }
    caveats.into_iter().map(|it| it.help(FETCH)).collect()
}
