//! Turns policies and their approvals into admission policy, with no network.

mod folder;
pub(crate) mod whole;

use std::path::{Path, PathBuf};

pub use preclear_compiler::File;
use preclear_compiler::{Apply, Compiled, Version, mutation_clashes};
use preclear_model::approval::{Approvals, Conflict};
use preclear_model::policy::Policy;

pub(crate) use self::folder::compiled_files;
pub use self::folder::{OldFiles, Plan};
use crate::words::count;
use crate::{Code, Coded, Context, Error, Finding, Result, TrustedApprovals};

/// The cluster that the output is for, and how it will be applied.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The oldest Kubernetes release that the output must work on.
    pub kubernetes: Version,
    /// Also pin tags in the cluster, with a MutatingAdmissionPolicy.
    pub mutate: bool,
    /// Allow larger objects, which only server-side apply can install.
    pub server_side: bool,
    /// Leave out the approvals that met other requirements, instead of failing.
    pub drop_stale: bool,
}

impl Options {
    /// Fails if these do not fit together, so that a caller can find that out before other work.
    pub fn validate(&self) -> Result<()> {
        self.for_compiler().map(drop)
    }

    pub(crate) fn for_compiler(&self) -> Result<preclear_compiler::Options> {
        let apply = if self.server_side {
            Apply::ServerSide
        } else {
            Apply::ClientSide
        };
        Ok(
            preclear_compiler::Options::new(self.kubernetes, self.mutate, apply)
                .coded(Code::InvalidUsage)?,
        )
    }
}

/// The admission objects of some policies.
#[derive(Debug)]
pub struct Compilation {
    pub(crate) compiled: Vec<Compiled>,
    /// The policies that have neither their folder of records nor a lock, each with the missing path.
    unstarted: Vec<(Policy, PathBuf)>,
}

impl Compilation {
    /// A file for each admission policy and its binding, in the order in which to apply them.
    pub fn files(&self) -> Result<Vec<File>> {
        Ok(Compiled::all_files(&self.compiled).coded(Code::Internal)?)
    }

    /// What it takes to make a folder hold this, for `kubectl apply -k`. Nothing is written yet.
    pub fn plan(&self, folder: &Path, old_files: OldFiles) -> Result<Plan> {
        // No folder means no approvals yet. If the output has some, a checkout or a rename lost it,
        // and compiling would refuse everything that is running.
        for (policy, place) in &self.unstarted {
            if folder::has_approvals(folder, policy)? {
                let message = format!(
                    "{} is missing, and {} has approvals of policy {:?}",
                    place.display(),
                    folder.display(),
                    policy.name
                );
                let help = "restore it from Git. To start again with no approvals, delete the compiled folder too";
                return Err(Finding::error(Code::LockMissing, message).help(help).into());
            }
        }
        Ok(Plan::new(folder, self.files()?, old_files)?)
    }
}

/// Compiles every policy. The same inputs give the same bytes.
pub fn compile(
    trusted: &TrustedApprovals<'_>,
    options: &Options,
    context: &Context<'_>,
) -> Result<Compilation> {
    let for_compiler = options.for_compiler()?;
    Error::all(
        trusted
            .iter()
            .flat_map(|(_, approvals)| approvals.conflicts())
            .map(disagreement),
    )?;
    check_stale(trusted, options, context)?;
    if options.mutate {
        check_mutations(trusted, context)?;
    }
    let mut compiled = Vec::new();
    let mut errors = Vec::new();
    for (policy, approvals) in trusted.iter() {
        if policy.needs_approvals() && approvals.approved().next().is_none() {
            let message = format!(
                "policy {:?} has no approval, so it admits none",
                policy.name
            );
            let warning = Finding::warning(Code::NoApprovals, message).at(policy.location.clone());
            context.remark(warning.help(
                "run `preclear sync` or `preclear approve`: a renamed policy starts with none",
            ));
        }
        match preclear_compiler::compile(policy, approvals, &for_compiler) {
            Ok((objects, nearly_full)) => {
                if let Some(warning) = nearly_full {
                    context.remark(warning.with_code(Code::OutputLimit));
                }
                compiled.push(objects);
            }
            Err(error) => errors.push(error.with_code(Code::OutputLimit)),
        }
    }
    Error::all(errors)?;
    let needing = trusted
        .loaded()
        .map(|(loaded, _)| loaded)
        .filter(|loaded| loaded.needs_approvals());
    let unstarted =
        needing.filter_map(|loaded| Some((loaded.policy.clone(), loaded.unstarted_place()?)));
    Ok(Compilation {
        compiled,
        unstarted: unstarted.collect(),
    })
}

/// Leaving stale approvals out without being asked to would refuse images that are running.
fn check_stale(
    trusted: &TrustedApprovals<'_>,
    options: &Options,
    context: &Context<'_>,
) -> Result<()> {
    let stale = trusted
        .iter()
        .map(|(_, approvals)| approvals)
        .flat_map(Approvals::stale)
        .map(|stale| {
            format!(
                "{}: {} is stale: policy {:?} has changed what it must meet",
                stale.lock,
                stale.entry.image(),
                stale.entry.policy
            )
        });
    let stale: Vec<_> = stale.collect();
    if stale.is_empty() || options.drop_stale {
        for message in stale {
            context.remark(Finding::warning(
                Code::ApprovalStale,
                format!("{message}, so it is left out"),
            ));
        }
        return Ok(());
    }
    let message = format!(
        "nothing was compiled, because of {}",
        count(stale.len(), "stale entry")
    );
    let advice = Finding::note(Code::ApprovalStale, message)
        .help("run `preclear approve --reverify`, or leave them out with --drop-stale");
    let errors = stale
        .into_iter()
        .map(|message| Finding::error(Code::ApprovalStale, message));
    Err(Error::refused(errors.chain([advice])))
}

/// Fails if two policies could pin one tag to different digests.
pub(crate) fn check_mutations(trusted: &TrustedApprovals<'_>, context: &Context<'_>) -> Result<()> {
    let clashes = mutation_clashes(&trusted.iter().collect::<Vec<_>>());
    let clashes = clashes
        .into_iter()
        .map(|clash| clash.with_code(Code::MutationClash));
    let (errors, warnings): (Vec<_>, Vec<_>) = clashes.partition(Finding::is_error);
    for warning in warnings {
        context.remark(warning);
    }
    Error::all(errors)
}

fn disagreement(conflict: &Conflict) -> Finding {
    let [(first, first_lock), (second, second_lock)] = &conflict.sides;
    let image = format!("{}:{}", conflict.repository, conflict.tag);
    let message = format!(
        "two locks disagree on {image}: {first_lock} has {first}, and {second_lock} has {second}"
    );
    Finding::error(Code::TagConflict, message).help(format!(
        "run `preclear approve --image {image} --lock LOCK` for the one that is behind"
    ))
}
