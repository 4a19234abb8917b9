//! How to install a compiled folder with kubectl alone.

use preclear_engine::release::compile::{Options, Plan};
use preclear_engine::words::shell_word;
use preclear_engine::{Leftover, Policies};

pub(crate) fn command(plan: &Plan, options: &Options) -> String {
    let flag = if options.server_side {
        " --server-side"
    } else {
        ""
    };
    format!("kubectl apply{flag} -k {}", shell_word(plan.folder()))
}

/// What to do about the objects that a cluster may still hold from files that are gone.
pub(crate) fn leftover_steps(
    plan: &Plan,
    options: &Options,
    policies: &Policies,
) -> Option<String> {
    let leftovers = plan.leftovers();
    // A set of shards that is replaced as a whole is deleted by label.
    let replaced_set = |leftover: &Leftover<'_>| {
        let policy = policies.named(leftover.policy)?;
        leftover
            .set_selector()
            .filter(|_| leftover.shards != Some(policy.shards))
    };
    let deletion = |leftover: &Leftover<'_>| match replaced_set(leftover) {
        Some(selector) => format!("kubectl delete {} -l {selector}", leftover.resources),
        None => format!(
            "kubectl delete {} {}",
            leftover.resources,
            shell_word(leftover.name)
        ),
    };
    let mut deletions: Vec<_> = leftovers.iter().map(deletion).collect();
    deletions.dedup();
    let why = match leftovers
        .iter()
        .find(|leftover| policies.named(leftover.policy).is_none())
    {
        Some(Leftover { policy, .. }) => format!(
            "Policy {policy:?} was not given, and deleting its objects ends its enforcement. \
             If that is not meant, run this again with every --policy"
        ),
        None if leftovers
            .iter()
            .any(|leftover| replaced_set(leftover).is_some()) =>
        {
            "The shard count changed".into()
        }
        None => "Some objects are no longer generated".into(),
    };
    (!deletions.is_empty()).then(|| {
        format!(
            "{why}. The old objects stay in force until they are deleted, so in this order:\n  \
             1. Apply the new set: {}\n  \
             2. Wait until every API server has loaded it: a minute is ample.\n  \
             3. Delete the old set:\n       {}\n\
             Under Argo CD or Flux, commit the output of `compile --keep-old-files` first.",
            command(plan, options),
            deletions.join("\n       "),
        )
    })
}
