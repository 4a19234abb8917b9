//! Installs a compiled folder through the user's `kubectl`, and returns when it is in force.
//!
//! Nothing is deleted until the new objects have been seen in force. While both sets are there an
//! image must pass both, so changing the shard count never leaves a moment with no policy.

mod requests;
mod wait;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use preclear_compiler::stored::{self, Folder};
use serde::Serialize;
use serde_json::Value;

use super::kubectl::Cluster;
use crate::release::compile::whole;
use crate::words::count;
use crate::{Code, Coded, Context, Error, Finding, Result};

const POLICY_LABEL: &str = "preclear.dev/policy";
/// How many lifted revocations a refusal lists.
const MOST_LISTED: usize = 10;

/// Where and how to apply.
#[derive(Debug, Clone)]
pub struct Options {
    /// A context of the kubeconfig. With none, the current one.
    pub context: Option<String>,
    /// Go on even if the cluster revokes something that the folder does not.
    pub lift_revocations: bool,
    /// How long to wait for each change to come into force.
    pub timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            context: None,
            lift_revocations: false,
            timeout: Duration::from_secs(120),
        }
    }
}

/// What is in force now.
#[derive(Debug, Serialize)]
pub struct Report {
    /// The names of the policies in the folder.
    pub policies: Vec<String>,
    /// The folder's objects, as `Kind/name`.
    pub applied: Vec<String>,
    /// Those policies' objects that the folder no longer has, as `Kind/name`.
    pub deleted: Vec<String>,
    /// For each policy, the digests and tags that it no longer revokes.
    pub lifted: BTreeMap<String, BTreeSet<String>>,
    /// The names of the cluster's other Preclear policies, which were left alone.
    pub others: BTreeSet<String>,
}

/// Makes the cluster enforce a compiled folder. Any failure of kubectl is
/// [`Failure::Unknown`](crate::Failure::Unknown), and running it again finishes the work.
pub fn apply(path: &Path, options: &Options, context: &Context<'_>) -> Result<Report> {
    let folder = whole::read(path)?;
    let policies = folder.policies();
    let kubectl = Cluster::each(options.context.as_slice()).remove(0);

    let live = kubectl.admission_objects()?;
    let is_ours =
        |object: &&Value| policy_of(object).is_some_and(|policy| policies.contains(policy));
    let (ours, others): (Vec<_>, Vec<_>) = live.iter().partition(is_ours);
    let lifted = lifted(&folder, &ours, options)?;

    let how = folder.options().apply();
    let wait = || wait::until_in_force(&kubectl, &folder.options(), options.timeout, context);
    let present = BTreeSet::from_iter(ours.iter().map(|object| id(object)));
    // Revocations may be moving from an object that is there into a new one.
    let first = folder
        .objects()
        .filter(|object| !present.contains(&id(object)) && holds_revocations(object));
    let first: Vec<_> = first.into_iter().collect();
    if !first.is_empty() && !present.is_empty() {
        kubectl.apply(first, how)?;
        wait()?;
        // That wait is long enough for an incident's own `apply` to have come in between.
        let live = kubectl.admission_objects()?;
        self::lifted(
            &folder,
            &live.iter().filter(is_ours).collect::<Vec<_>>(),
            options,
        )?;
    }
    let stored = kubectl.apply(folder.objects().collect(), how)?;
    check_stored(&folder, &stored)?;
    wait()?;

    let applied: Vec<_> = folder.objects().map(id).collect();
    let mut leftovers: Vec<_> = ours
        .into_iter()
        .filter(|object| !applied.contains(&id(object)))
        .collect();
    leftovers.sort_by_key(|object| !object["spec"]["policyName"].is_string());
    let dead_markers = live
        .iter()
        .filter(|object| wait::is_dead_marker(object, context.now));
    kubectl.delete(leftovers.iter().copied().chain(dead_markers))?;
    // Until they are unloaded, the old objects go on refusing what only the new ones know.
    if !leftovers.is_empty() {
        wait()?;
    }
    Ok(Report {
        policies: policies.into_iter().map(Into::into).collect(),
        applied,
        deleted: leftovers.into_iter().map(id).collect(),
        lifted,
        others: others
            .into_iter()
            .filter_map(policy_of)
            .map(Into::into)
            .collect(),
    })
}

/// What the cluster revokes and the folder does not. That is the mark of a pipeline that checked
/// out before an incident and finished after it.
fn lifted(
    folder: &Folder,
    live: &[&Value],
    options: &Options,
) -> Result<BTreeMap<String, BTreeSet<String>>> {
    let help = "apply the newest output. If this is meant, pass --lift-revocations";
    let refusal = |message: String| Finding::error(Code::RevocationLifted, message).help(help);
    let kept = stored::revocations(folder.objects()).coded(Code::InvalidInput)?;
    let mut lifted = match stored::revocations(live.iter().copied()) {
        Ok(revoked) => revoked,
        Err(_) if options.lift_revocations => BTreeMap::new(),
        Err(why) => {
            let message = format!("cannot tell what the cluster revokes: {}", why.message);
            return Err(Error::refused([refusal(message)]));
        }
    };
    lifted.retain(|policy, revoked| {
        revoked.retain(|image| kept.get(policy).is_none_or(|kept| !kept.contains(image)));
        !revoked.is_empty()
    });
    if lifted.is_empty() || options.lift_revocations {
        return Ok(lifted);
    }
    Err(Error::refused(lifted.iter().map(|(policy, revoked)| {
        let listed = revoked.iter().take(MOST_LISTED).map(String::as_str).collect::<Vec<_>>().join(", ");
        let number = count(revoked.len(), "revocation");
        refusal(format!("the folder was not applied, because policy {policy:?} would lose {number} that the cluster has: {listed}"))
    })))
}

/// `kubectl apply` keeps a field that somebody else has added, and one selector can switch a policy
/// off.
fn check_stored(folder: &Folder, stored: &[Value]) -> Result<()> {
    let drift = folder
        .drift(stored)
        .into_iter()
        .filter(|drift| drift.is_failure());
    let errors = drift
        .map(|drift| {
            let (kind, name) = (&drift.kind, &drift.name);
            let message = format!(
                "{kind}/{name} was applied, and still differs from the folder in {}",
                drift.fields.join(", ")
            );
            let help = "remove what was added to it with `kubectl edit`, and apply again";
            Finding::error(Code::NotInForce, message).help(help)
        })
        .collect::<Vec<_>>();
    if errors.is_empty() {
        Ok(())
    } else {
        Err(Error::unknown(errors))
    }
}

fn holds_revocations(object: &Value) -> bool {
    id(object).contains(".revoked-")
}

fn policy_of(object: &Value) -> Option<&str> {
    object["metadata"]["labels"][POLICY_LABEL].as_str()
}

/// `Kind/name`.
fn id(object: &Value) -> String {
    [&object["kind"], &object["metadata"]["name"]]
        .map(|part| part.as_str().unwrap_or_default())
        .join("/")
}
