//! What `revoke` and `except` share: finding the policies and their folders, and writing both.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use preclear_compiler::{Compiled, File, Revocations};
use preclear_model::approval::Approvals;
use preclear_model::image::Digest;
use preclear_model::policy::Policy;

use super::folder::CompiledFolder;
use super::known::Known;
use super::policy_file::PolicyFiles;
use super::{Files, Report};
use crate::project::compiled_folders;
use crate::project::write::Lock;
use crate::release::compile::without_ended;
use crate::release::state::in_use_at;
use crate::words::shell_path;
use crate::{Code, Context, Finding, Project, Result, TrustedApprovals, files};

pub(super) struct Emergency<'a> {
    pub files: PolicyFiles,
    /// Every compiled folder of the project that can be read.
    pub folders: Vec<CompiledFolder>,
    /// The others, each with what is wrong with it.
    pub damaged: Vec<(PathBuf, Finding)>,
    /// One for each policy.
    pub known: Vec<Known>,
    /// Each index that was approved on the evidence of a child, with that child.
    pub proved_by: Vec<(Digest, Digest)>,
    pub findings: Vec<Finding>,
    /// Each policy's approvals, or why they cannot be trusted.
    trusted: Result<Vec<Approvals>>,
    paths: &'a [PathBuf],
    context: &'a Context<'a>,
    lock: Lock,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Change {
    Revocation,
    Exception,
}

impl<'a> Emergency<'a> {
    pub(super) fn read(given: &'a Files, context: &'a Context<'a>) -> Result<Self> {
        let lock = Lock::take(given.policies.iter().map(PathBuf::as_path), context);
        let files = PolicyFiles::read(&given.policies)?;
        let names: Vec<_> = files
            .policies
            .iter()
            .map(|draft| draft.before.name.as_str())
            .collect();

        let mut paths = given.outputs.clone();
        paths.extend(files.targets.iter().map(|(_, output)| output.clone()));
        paths.extend(compiled_folders(&files.files, &names));
        let mut seen = HashSet::new();
        paths.retain(|path| seen.insert(files::identity(path)));

        let (mut folders, mut damaged) = (Vec::new(), Vec::new());
        for path in paths {
            match CompiledFolder::read(&path) {
                Ok(folder) if names.iter().any(|name| folder.holds(name)) => folders.push(folder),
                // A slip in the path must not pass for a change that has been made.
                Ok(_) if given.outputs.contains(&path) => {
                    let help = "name the folder that `preclear sync` or `preclear compile` wrote";
                    return Err(holds_nothing(&path).help(help).into());
                }
                Ok(_) => {
                    let error = holds_nothing(&path)
                        .help("check it out, or run `preclear sync` to make it");
                    damaged.push((path, error));
                }
                Err(error) => damaged.push((path, error)),
            }
        }

        let mut proved_by = Vec::new();
        let trusted = Project::load(&given.policies).and_then(|project| {
            let trusted = TrustedApprovals::read(&project, context)?;
            let links = trusted.indexes_and_children().into_iter();
            proved_by.extend(links.map(|(_, index, child)| (index.clone(), child.clone())));
            Ok(approvals_of(&trusted))
        });
        let known = files.policies.iter().enumerate().map(|(index, draft)| {
            Known::new(
                draft,
                trusted.as_ref().ok().and_then(|all| all.get(index)),
                &folders,
            )
        });
        let known = known.collect();
        Ok(Self {
            files,
            folders,
            damaged,
            known,
            proved_by,
            findings: Vec::new(),
            trusted,
            paths: &given.policies,
            context,
            lock,
        })
    }

    /// Writes the policies at these indexes, and then each folder that has one of them. A folder
    /// that fails does not hold up the others.
    pub(super) fn write(mut self, chosen: &[usize], change: Change) -> Result<Report> {
        self.files.write(&self.lock)?;
        let after = Project::load(self.paths).and_then(|project| {
            Ok(approvals_of(&TrustedApprovals::read(
                &project,
                self.context,
            )?))
        });

        let mut outputs = Vec::new();
        for mut folder in std::mem::take(&mut self.folders) {
            let held: Vec<_> = chosen
                .iter()
                .copied()
                .filter(|index| folder.holds(&self.files.policies[*index].before.name))
                .collect();
            if held.is_empty() {
                continue;
            }
            let updated = held.iter().try_for_each(|index| {
                self.update(&mut folder, *index, after.as_deref().ok(), change)
            });
            match updated
                .and_then(|()| self.resolve_conflict(&mut folder))
                .map_err(Into::into)
                .and_then(|()| folder.write(&self.lock))
            {
                Ok((mut output, created)) => {
                    let place = files::identity(Path::new(&output.folder));
                    let mut targets = self.files.targets.iter();
                    let its = targets.find(|(_, folder)| files::identity(folder) == place);
                    output.target = its.map(|(name, _)| name.clone());
                    outputs.push(output);
                    self.findings
                        .extend(created.iter().map(|path| is_new(path)));
                }
                Err(error) => self.findings.extend(error.findings),
            }
        }
        self.findings
            .extend(self.damaged.into_iter().map(|(_, error)| error));
        let policies = chosen
            .iter()
            .map(|index| self.files.policies[*index].edit())
            .collect();
        Ok(Report {
            policies,
            outputs,
            findings: self.findings,
        })
    }

    fn update(
        &mut self,
        folder: &mut CompiledFolder,
        index: usize,
        after: Option<&[Approvals]>,
        change: Change,
    ) -> Result<(), Finding> {
        let draft = &self.files.policies[index];
        let (name, now) = (&draft.before.name, self.context.now);
        let before = self
            .trusted
            .as_ref()
            .ok()
            .and_then(|all| compile(&draft.before, all.get(index)?, folder, now));
        let was_current =
            !folder.has_conflict && before.is_some_and(|files| folder.has_all(&files));
        // Then it becomes just what `sync` would write, so that the change passes `sync --check`.
        if was_current
            && let Some(files) =
                after.and_then(|all| compile(&draft.after, all.get(index)?, folder, now))
        {
            folder.replace(files);
            if change == Change::Exception {
                // While `shards` is being changed, the old set must let the image through too.
                folder.except(&without_ended(&draft.after, now, &folder.files))?;
            }
            return Ok(());
        }

        let links = self.known[index].links();
        let revocations: Vec<_> = draft
            .after
            .revocations
            .iter()
            .map(|it| draft.after.mirrors.widen(links.widen(it)))
            .collect();
        folder.revoke(name, &Revocations::of(&revocations))?;
        let (what, help) = match change {
            Change::Revocation => ("revocations", "run `preclear sync` after the incident"),
            Change::Exception => {
                folder.except(&without_ended(&draft.after, now, &folder.files))?;
                (
                    "exceptions and revocations",
                    "read `git diff` before you apply, and run `preclear sync` after the incident",
                )
            }
        };
        let place = folder.path.display();
        let outcome = format!("Only the {what} of {place} were brought up to date");
        let warning = match self
            .trusted
            .as_ref()
            .err()
            .and_then(|error| error.findings.first())
        {
            Some(cause) => Finding::warning(
                Code::ApprovalsFrozen,
                format!(
                    "the approvals cannot be trusted: {}. {outcome}",
                    cause.message
                ),
            ),
            None => Finding::warning(
                Code::OutOfDate,
                format!(
                    "policy {name:?} or its approvals have changed since they were compiled, or another release did that. {outcome}"
                ),
            ),
        };
        self.findings.push(warning.help(help));
        Ok(())
    }

    fn resolve_conflict(&mut self, folder: &mut CompiledFolder) -> Result<(), Finding> {
        if !folder.has_conflict {
            return Ok(());
        }
        let given: Vec<_> = self
            .files
            .policies
            .iter()
            .map(|draft| draft.before.name.as_str())
            .collect();
        let others: Vec<_> = folder
            .stored
            .policies()
            .into_iter()
            .filter(|name| !given.contains(name))
            .map(String::from)
            .collect();
        for policy in others {
            folder.revoke(&policy, &Revocations::default())?;
        }
        let message = format!(
            "{} had a merge conflict. It now has the approvals of HEAD, and the revocations of both sides",
            folder.path.display()
        );
        self.findings.push(
            Finding::warning(Code::ApprovalsFrozen, message)
                .help("run `preclear sync` after the incident"),
        );
        Ok(())
    }
}

/// Each policy's approvals, in order of name.
fn approvals_of(trusted: &TrustedApprovals<'_>) -> Vec<Approvals> {
    trusted
        .iter()
        .map(|(_, approvals)| approvals.clone())
        .collect()
}

/// With the options that a folder was compiled with.
fn compile(
    policy: &Policy,
    approvals: &Approvals,
    like: &CompiledFolder,
    now: Timestamp,
) -> Option<Vec<File>> {
    let policy = without_ended(policy, now, &like.files);
    let options = like.stored.options().with(in_use_at(&like.path));
    let (compiled, _) = preclear_compiler::compile(&policy, approvals, &options).ok()?;
    Compiled::all_files(&[compiled]).ok()
}

fn holds_nothing(path: &Path) -> Finding {
    Finding::error(
        Code::InvalidUsage,
        format!("{} holds no output of these policies", path.display()),
    )
}

fn is_new(path: &Path) -> Finding {
    let message = format!(
        "{} is a new file, which `git commit -a` leaves out",
        path.display()
    );
    Finding::warning(Code::OutOfDate, message).help(format!("run `git add {}`", shell_path(path)))
}
