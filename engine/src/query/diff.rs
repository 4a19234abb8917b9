//! What changed between two versions of a project's policies and approvals.

use std::collections::BTreeSet;
use std::path::Path;

pub use preclear_model::diff::{Change, Effect};
use preclear_model::diff::{Version, compare};
use preclear_model::image::Pattern;
use preclear_model::target::TargetSource;

use crate::LoadedTarget;
use crate::project::documents;
use crate::{Code, Context, Finding, Project, Result, TrustedApprovals, files};

/// The result of [`diff`].
pub struct Report {
    /// Loosenings first.
    pub changes: Vec<Change>,
    /// Whether the two versions together have more than one policy.
    pub has_several_policies: bool,
}

impl Report {
    /// Whether anything loosens a policy. A new approval alone does not.
    pub fn loosens(&self) -> bool {
        self.changes
            .iter()
            .any(|change| change.effect == Effect::Loosens)
    }
}

/// Compares the policies in two files or folders, each with its keys and approvals in place. The
/// old one need not have a policy yet.
pub fn diff(old: &Path, new: &Path, context: &Context<'_>) -> Result<Report> {
    // A folder that is missing too is more likely a slip than a project without a policy.
    let is_absent = !old.exists() && files::folder_of(old).is_dir();
    let old_files = if is_absent {
        Vec::new()
    } else {
        documents::read_path(old)?
    };
    let old_policies = Project::of(old_files, &|_| None)?;
    if old_policies.policies().len() == 0 {
        let message = format!("{} has no policy yet, so everything is new", old.display());
        context.remark(Finding::warning(Code::NothingChecked, message));
    }
    let before = TrustedApprovals::read(&old_policies, context)?;
    let new_policies = Project::load(&[new.into()])?;
    let after = TrustedApprovals::read(&new_policies, context)?;
    let names: BTreeSet<_> = before
        .policies()
        .chain(after.policies())
        .map(|policy| &policy.name)
        .collect();
    let mut changes = compare(&versions(&before), &versions(&after));
    changes.splice(..0, lost_targets(&old_policies, &new_policies)?);
    changes.extend(wider_accepts(&old_policies, &new_policies)?);
    Ok(Report {
        changes,
        has_several_policies: names.len() > 1,
    })
}

fn versions<'a>(trusted: &'a TrustedApprovals<'_>) -> Vec<Version<'a>> {
    trusted
        .iter()
        .map(|(policy, approvals)| Version { policy, approvals })
        .collect()
}

/// Each entry of `accept` that no earlier one of its Target covers.
fn wider_accepts(old: &Project, new: &Project) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    for target in new.targets()? {
        let mut earlier = old.targets().unwrap_or_default().iter();
        let earlier = earlier.find(|it| it.name == target.name);
        let known = earlier.map_or(&[][..], |it| &it.accept);
        for entry in &target.accept {
            // A glob that matches another's text, stars and all, matches all that the other does.
            if known.iter().any(|it| it.covers(entry.code, &entry.subject)) {
                continue;
            }
            for policy in target.policies() {
                changes.push(Change {
                    effect: Effect::Loosens,
                    policy: policy.name.clone(),
                    noun: "Target",
                    subject: target.name.clone(),
                    what: "accepts more without seeing it",
                    before: None,
                    after: Some(format!("{} in {}", entry.code, entry.subject)),
                });
            }
        }
    }
    Ok(changes)
}

/// A cluster loses its policy with its Target, or when that no longer names it.
fn lost_targets(old: &Project, new: &Project) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    for earlier in old.targets().unwrap_or_default() {
        let target = new
            .targets()?
            .iter()
            .find(|target| target.name == earlier.name);
        let had = may_approve(earlier);
        for pattern in target
            .into_iter()
            .flat_map(may_approve)
            .filter(|pattern| !pattern.is_within(&had))
        {
            let (subject, after) = (earlier.name.clone(), Some(pattern.to_string()));
            changes.push(Change {
                effect: Effect::Loosens,
                policy: String::new(),
                noun: "Target",
                subject,
                what: "may approve unsigned images of its cluster",
                before: None,
                after,
            });
        }
        for policy in earlier.policies() {
            let what = match target {
                None => "is removed",
                Some(target)
                    if target
                        .policies()
                        .iter()
                        .all(|kept| kept.name != policy.name) =>
                {
                    "no longer gets a policy"
                }
                Some(_) => continue,
            };
            let (policy, subject) = (policy.name.clone(), earlier.name.clone());
            changes.push(Change {
                effect: Effect::Loosens,
                before: Some(policy.clone()),
                after: None,
                policy,
                noun: "Target",
                subject,
                what,
            });
        }
    }
    Ok(changes)
}

fn may_approve(target: &LoadedTarget) -> Vec<Pattern> {
    let mut patterns = Vec::new();
    for source in &target.sources {
        if let TargetSource::Cluster(cluster) = source {
            patterns.extend(cluster.approve.iter().cloned());
        }
    }
    patterns
}
