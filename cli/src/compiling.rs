//! Compiles policies for a cluster. `compile`, `build` and `audit` share it.

use preclear_compiler::{Apply, Compiled, Leftover, Options, Version, mutation_clashes};
use preclear_model::lock::Approvals;
use preclear_model::{Finding, Severity};

use crate::failure::{Failure, Result};
use crate::generated::Plan;
use crate::policies::{self, Loaded};
use crate::ui;

#[derive(clap::Args)]
#[command(next_help_heading = "Target")]
pub(crate) struct Target {
    /// The oldest Kubernetes release that the output must work on
    #[arg(long, value_name = "VERSION", default_value_t)]
    kubernetes: Version,
    /// Also pin tags in the cluster, with a MutatingAdmissionPolicy (Kubernetes 1.34 or later)
    #[arg(long)]
    mutate: bool,
    /// Allow larger objects, which only server-side apply can install
    #[arg(long)]
    server_side: bool,
    /// Leave out the lock's entries that met other requirements, instead of failing
    #[arg(long)]
    drop_stale: bool,
}

impl Target {
    pub(crate) fn options(&self) -> Result<Options> {
        let apply = if self.server_side { Apply::ServerSide } else { Apply::ClientSide };
        Ok(Options::new(self.kubernetes, self.mutate, apply)?)
    }

    /// One for each policy. It prints warnings.
    pub(crate) fn compile(
        &self,
        policies: &[Loaded],
        approvals: &[Approvals],
    ) -> Result<Vec<Compiled>> {
        let options = self.options()?;
        let conflicts: Vec<_> = approvals.iter().flat_map(conflicts).collect();
        if !conflicts.is_empty() {
            return Err(conflicts.into());
        }
        let stale = approvals.iter().flat_map(Approvals::stale).map(|it| {
            let (image, policy) = (it.entry.image(), &it.entry.policy);
            format!(
                "{}: {image} is stale: policy {policy:?} has changed what it must meet",
                it.lock
            )
        });
        let stale: Vec<_> = stale.collect();
        if !stale.is_empty() && !self.drop_stale {
            let advice = Finding::note(format!(
                "nothing was compiled, because of {}",
                ui::count(stale.len(), "stale entry")
            ))
            .help("run `preclear approve --reverify`, or leave them out with --drop-stale");
            return Err(Failure::refused(stale.into_iter().map(Finding::error).chain([advice])));
        }
        stale
            .iter()
            .for_each(|it| ui::finding(&Finding::warning(format!("{it}, so it is left out"))));

        if self.mutate {
            check_mutations(policies, approvals)?;
        }
        let (mut all, mut errors) = (Vec::new(), Vec::new());
        for (policy, approvals) in policies.iter().zip(approvals) {
            if policy.needs_approvals() && approvals.approved().next().is_none() {
                let message =
                    format!("policy {:?} has no approval, so it admits none", policy.name);
                let help = "run `preclear approve`: a renamed policy starts with none";
                ui::finding(&Finding::warning(message).at(policy.location.clone()).help(help));
            }
            match preclear_compiler::compile(policy, approvals, &options) {
                Ok((compiled, warning)) => {
                    warning.iter().for_each(ui::finding);
                    all.push(compiled);
                }
                Err(error) => errors.push(error),
            }
        }
        if errors.is_empty() { Ok(all) } else { Err(errors.into()) }
    }

    /// The command that installs a folder.
    pub(crate) fn apply_command(&self, plan: &Plan) -> String {
        let flag = if self.server_side { " --server-side" } else { "" };
        format!("kubectl apply{flag} -k {}", ui::shell_word(&plan.folder.to_string_lossy()))
    }

    /// What to do about the objects that a cluster may still hold from the files that went stale.
    pub(crate) fn leftover_steps(&self, plan: &Plan, policies: &[Loaded]) -> Option<String> {
        let stale = Vec::from_iter(plan.stale.iter().map(|file| Leftover::of_file(file)));
        let now = |it: &Leftover<'_>| policies.iter().find(|policy| policy.name == it.policy);
        // A set that is replaced as a whole is deleted by label.
        let replaced = |it: &Leftover<'_>| {
            now(it).filter(|policy| it.shards != Some(policy.shards)).and(it.set_selector())
        };
        let deletion = |it: &Leftover<'_>| match replaced(it) {
            Some(selector) => format!("kubectl delete {} -l {selector}", it.resources),
            None => format!("kubectl delete {} {}", it.resources, ui::shell_word(it.name)),
        };
        let mut deletions = Vec::from_iter(stale.iter().map(deletion));
        deletions.dedup();
        let is_reshard = stale.iter().any(|it| replaced(it).is_some());
        let why = match stale.iter().find(|it| now(it).is_none()).map(|it| it.policy) {
            Some(name) => format!(
                "Policy {name:?} was not given, and deleting its objects ends its enforcement. \
                 If that is not meant, run this again with every --policy"
            ),
            None if is_reshard => "The shard count changed".into(),
            None => "Some objects are no longer generated".into(),
        };
        (!deletions.is_empty()).then(|| {
            format!(
                "{why}. The old objects stay in force until they are deleted, so in this order:\n  \
                 1. Apply the new set: {}\n  \
                 2. Wait until every API server has loaded it: a minute is ample.\n  \
                 3. Delete the old set:\n       {}\n\
                 Under Argo CD or Flux, commit the output of `compile --keep-stale` first.",
                self.apply_command(plan),
                deletions.join("\n       "),
            )
        })
    }
}

/// Fails if two policies could pin one tag to different digests. It prints warnings.
pub(crate) fn check_mutations(policies: &[Loaded], approvals: &[Approvals]) -> Result<()> {
    let clashes = mutation_clashes(&policies::with_approvals(policies, approvals));
    let (errors, warnings): (Vec<_>, Vec<_>) =
        clashes.into_iter().partition(|it| it.severity == Severity::Error);
    warnings.iter().for_each(ui::finding);
    if errors.is_empty() { Ok(()) } else { Err(errors.into()) }
}

fn conflicts(approvals: &Approvals) -> impl Iterator<Item = Finding> {
    approvals.conflicts().iter().map(|conflict| {
        let [(first, first_lock), (second, second_lock)] = &conflict.sides;
        let image = format!("{}:{}", conflict.repository, conflict.tag);
        Finding::error(format!("two locks disagree on {image}: {first_lock} has {first}, and {second_lock} has {second}"))
            .help(format!("run `preclear approve --image {image} --lock LOCK` for the one that is behind"))
    })
}
