//! Turns policies and their approvals into admission policy, with no network.

mod ended;
mod folder;
pub(crate) mod whole;

use std::path::{Path, PathBuf};

pub use preclear_compiler::File;
use preclear_compiler::{Compiled, InUse, mutation_clashes};
use preclear_model::approval::Approvals;
use preclear_model::policy::Policy;

pub(crate) use self::ended::{kept_for_check, without_ended};
pub(crate) use self::folder::compiled_files;
pub use self::folder::{FolderChange, OldFiles};
pub use crate::project::output::Options;
use crate::release::state::in_use_at;
use crate::words::count;
use crate::{Code, Coded, Context, Error, Finding, Project, Result, TrustedApprovals};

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
    pub fn plan(&self, folder: &Path, old_files: OldFiles) -> Result<FolderChange> {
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
        Ok(FolderChange::new(folder, self.files()?, old_files)?)
    }
}

/// Where and for which cluster to compile.
#[derive(Debug, Clone, Default)]
pub struct Output {
    pub folder: PathBuf,
    pub options: Options,
    pub old_files: OldFiles,
}

impl Output {
    /// The policies and options for the folder. A Target's folder gets what `sync` would give it.
    pub(crate) fn settle<'a>(
        &self,
        project: &Project,
        trusted: &TrustedApprovals<'a>,
    ) -> Result<(TrustedApprovals<'a>, Options)> {
        let Some(target) = project.target_at(&self.folder)? else {
            return Ok((trusted.clone(), self.options.clone()));
        };
        let given = &self.options;
        let contradicts = (given.mutate && !target.mutate)
            || (given.server_side && !target.server_side)
            || ![Default::default(), target.options.kubernetes].contains(&given.kubernetes);
        if contradicts {
            let message = format!(
                "{} is the output of this Target, whose settings differ from the flags",
                self.folder.display()
            );
            let error = Finding::error(Code::InvalidUsage, message).at(target.location.clone());
            return Err(error
                .help("change the Target, and leave the flags out")
                .into());
        }
        let options = Options {
            drop_stale: self.options.drop_stale,
            ..target.options.clone()
        };
        Ok((trusted.only(&target.policies()), options))
    }
}

/// The result of [`compile_folder`].
#[derive(Debug)]
pub struct Report {
    pub change: FolderChange,
    pub policies: usize,
    pub approvals: usize,
}

/// Brings a folder up to date, or with `check` only says what that would take.
pub fn compile_folder(
    project: &Project,
    output: &Output,
    check: bool,
    context: &Context<'_>,
) -> Result<Report> {
    project.extent(context)?;
    let (trusted, options) = output.settle(project, &TrustedApprovals::read(project, context)?)?;
    let kept = kept_for_check(check, &output.folder)?;
    let change = compile_keeping(
        &trusted,
        &options,
        in_use_at(&output.folder),
        &kept,
        context,
    )?
    .plan(&output.folder, output.old_files)?;
    if !check {
        let lock = project.lock(context)?;
        change.check(&lock)?;
        change.write(&lock)?;
    }
    let approvals = trusted
        .iter()
        .map(|(_, approvals)| approvals.approved().count())
        .sum();
    Ok(Report {
        change,
        policies: trusted.iter().len(),
        approvals,
    })
}

/// Compiles every policy. The same inputs give the same bytes, until an exception for ephemeral
/// containers ends and is left out.
pub(crate) fn compile(
    trusted: &TrustedApprovals<'_>,
    options: &Options,
    in_use: InUse,
    context: &Context<'_>,
) -> Result<Compilation> {
    compile_keeping(trusted, options, in_use, &[], context)
}

/// The same, with the ended exceptions that these files still have.
pub(crate) fn compile_keeping(
    trusted: &TrustedApprovals<'_>,
    options: &Options,
    in_use: InUse,
    kept: &[File],
    context: &Context<'_>,
) -> Result<Compilation> {
    let for_compiler = options.for_compiler()?.with(in_use);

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
                "`preclear sync` and `preclear approve` approve the images that they find. A renamed policy starts with none",
            ));
        }
        let in_force = without_ended(policy, context.now, kept);
        match preclear_compiler::compile(&in_force, approvals, &for_compiler) {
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
    let policies = trusted.loaded().map(|(loaded, _)| loaded);
    let unstarted = policies
        .filter(|loaded| trusted.is_unstarted(loaded))
        .map(|loaded| (loaded.policy.clone(), loaded.records_folder()));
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
                "{} is stale: policy {:?} has changed what it must meet",
                stale.image(),
                stale.policy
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
