//! What stands before an emergency change: the policies, their output and their approvals.

use std::collections::HashSet;
use std::path::PathBuf;

use preclear_model::approval::Approvals;
use preclear_model::policy::Policy;

use super::output::{Change, Output};
use super::policy_file::PolicyFiles;
use super::{Files, Report};
use crate::project::write::Lock;
use crate::words::count;
use crate::{Code, Context, Finding, Project, Result, TrustedApprovals, files};

pub(super) struct Standing<'a> {
    pub files: PolicyFiles,
    /// Absent if the locks or records cannot be trusted.
    pub trusted: Option<TrustedApprovals<'a>>,
    pub findings: Vec<Finding>,
    outputs: Vec<Output>,
    /// The approvals in those outputs, each with its policy's name.
    compiled: Vec<(String, Approvals)>,
    /// Keeps a second emergency change from overwriting this one.
    lock: Lock,
}

impl<'a> Standing<'a> {
    /// `with_keys` is the result of loading the policies as every other job does.
    pub(super) fn read(
        files: &Files,
        with_keys: &'a Result<Project>,
        context: &Context<'_>,
    ) -> Result<Self> {
        let with_keys = with_keys.as_ref().map_err(Clone::clone);
        let trusted = with_keys.and_then(|policies| TrustedApprovals::read(policies, context));
        let lock = Lock::take(files.policies.iter().map(PathBuf::as_path), context);
        let mut standing = Self {
            files: PolicyFiles::read(&files.policies)?,
            trusted: trusted.as_ref().ok().cloned(),
            findings: Vec::new(),
            outputs: Vec::new(),
            compiled: Vec::new(),
            lock,
        };
        standing.read_outputs(files)?;
        if let Err(error) = trusted
            && let Some(cause) = error.findings.first()
            && !standing.outputs.is_empty()
        {
            standing.findings.push(frozen(&format!(
                "the approvals cannot be trusted: {}",
                cause.message
            )));
        }
        Ok(standing)
    }

    fn read_outputs(&mut self, files: &Files) -> Result<()> {
        let are_named = !files.outputs.is_empty();
        let mut paths = if are_named {
            &files.outputs
        } else {
            &self.files.outputs
        }
        .clone();
        let mut seen = HashSet::new();
        paths.retain(|path| seen.insert(files::identity(path)));
        if paths.is_empty() {
            let message = "there is no Target, so no compiled folder was updated";
            let warning = Finding::warning(Code::OutOfDate, message);
            self.findings
                .push(warning.help("run this again with `-o DIR`"));
        }

        for path in paths {
            let output = match Output::read(&path) {
                Ok(output) => output,
                Err(damage) => {
                    self.findings.push(damage);
                    continue;
                }
            };
            if self
                .files
                .policies
                .iter()
                .any(|draft| output.holds(&draft.before))
            {
                self.add_output(output);
                continue;
            }
            let message = format!("{} holds no output of these policies", path.display());
            // A slip in the path must not pass for a change that has been made.
            if are_named {
                let help = "name the folder that `preclear compile` or `preclear sync` wrote";
                return Err(Finding::error(Code::InvalidUsage, message)
                    .help(help)
                    .into());
            }
            let warning = Finding::warning(Code::OutOfDate, message);
            self.findings
                .push(warning.help("run `preclear sync` before you apply it"));
        }
        Ok(())
    }

    fn add_output(&mut self, output: Output) {
        let policies = self.files.policies.iter().map(|draft| &draft.before);
        for policy in policies.filter(|policy| output.holds(policy)) {
            // Updating the folder meets the same damage, and reports it.
            let Ok(compiled) = output.approvals(policy) else {
                continue;
            };
            let difference = self
                .trusted_for(policy)
                .and_then(|trusted| difference(trusted, &compiled));
            if let Some(difference) = difference {
                let (name, folder) = (&policy.name, output.path.display());
                self.findings.push(frozen(&format!(
                    "policy {name:?} has {difference} {folder}"
                )));
            }
            self.compiled.push((policy.name.clone(), compiled));
        }
        self.outputs.push(output);
    }

    fn trusted_for(&self, policy: &Policy) -> Option<&Approvals> {
        let mut all = self.trusted.as_ref()?.iter();
        all.find(|(known, _)| known.name == policy.name)
            .map(|(_, approvals)| approvals)
    }

    /// Every account of a policy's approvals that can be believed: the signed and the compiled.
    pub(super) fn approvals_of(&self, policy: &Policy) -> Vec<&Approvals> {
        let compiled = self
            .compiled
            .iter()
            .filter(|(name, _)| *name == policy.name);
        self.trusted_for(policy)
            .into_iter()
            .chain(compiled.map(|(_, approvals)| approvals))
            .collect()
    }

    /// Writes the policies, and then each folder. One that fails does not hold up the others.
    pub(super) fn write(mut self, change: Change<'_>) -> Result<Report> {
        let policies = self.files.write()?;
        let mut outputs = Vec::new();
        for output in &self.outputs {
            match output.update(&self.files.policies, change, &mut self.findings, &self.lock) {
                Ok(update) => outputs.push(update),
                Err(error) => self.findings.extend(error.findings),
            }
        }
        Ok(Report {
            policies,
            outputs,
            findings: self.findings,
        })
    }
}

/// Why compiling the signed approvals would not give the compiled ones, before a folder's name.
fn difference(trusted: &Approvals, compiled: &Approvals) -> Option<String> {
    if !trusted.stale().is_empty() {
        return Some(format!(
            "{}, and cannot be compiled into",
            count(trusted.stale().len(), "stale approval")
        ));
    }
    let standing = compiled
        .approved()
        .filter(|(_, digest)| !trusted.revoked().contains_key(*digest));
    let mut pins = compiled
        .pins()
        .filter(|(.., digest)| !trusted.revoked().contains_key(*digest));
    let is_same = trusted.approved().eq(standing)
        && pins.all(|(repository, tag, digest)| trusted.resolve(repository, tag) == Some(digest));
    (!is_same).then(|| "other approvals than were compiled into".into())
}

fn frozen(why: &str) -> Finding {
    let message = format!("{why}. The approvals stay exactly those of the last compiled output");
    Finding::warning(Code::ApprovalsFrozen, message).help(Code::ApprovalsFrozen.remedy())
}
