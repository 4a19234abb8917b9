//! Removes old approvals, and keeps whatever is still in use.

mod retention;
mod used;

use std::path::PathBuf;

use preclear_model::approval::Entry;

pub(crate) use self::retention::{Keep, Pruner};
pub use self::used::Used;
use crate::approvals::{ApprovalLocation, Store, Tolerate};
use crate::release::sync;
use crate::{Code, Context, Finding, LoadedPolicy, Policies, Result, Signing, Targets};

/// What [`prune`] keeps, beside what is in use.
#[derive(Clone, Default)]
pub struct Options {
    /// The last so many digests of each repository. Default: each policy's `retention`.
    pub keep: Option<usize>,
    /// Whatever was approved in the last so many days. Default: each policy's `retention`.
    pub keep_days: Option<u16>,
    /// Policies that no longer exist, all of whose approvals go.
    pub drop_policies: Vec<String>,
    /// Prune only this lock.
    pub lock: Option<PathBuf>,
    /// Report what would go, and write nothing.
    pub dry_run: bool,
    /// How locks are signed off again. Deleting a record needs no key.
    pub signing: Signing,
}

impl Options {
    fn keep(&self, policy: &LoadedPolicy) -> Option<Keep> {
        let own = Keep::of(policy);
        if self.keep.is_none() && self.keep_days.is_none() {
            return own.filter(|_| self.drop_policies.is_empty());
        }
        Some(Keep {
            last: self.keep.or(own.map(|own| own.last)).unwrap_or(0),
            days: self
                .keep_days
                .map(u32::from)
                .or(own.map(|own| own.days))
                .unwrap_or(0),
        })
    }
}

/// The result of [`prune`].
#[derive(Debug, Default)]
pub struct Report {
    /// Each approval that goes, with the name of the file that held it.
    pub removed: Vec<(String, Entry)>,
    /// The locks and the folders of records that changed.
    pub written: Vec<String>,
}

/// Removes the approvals that the options do not keep. What is in `used` stays, and so does what
/// the Targets' sources use now and used before.
pub fn prune(
    policies: &Policies,
    targets: &Targets<'_>,
    mut used: Used,
    options: &Options,
    context: &Context<'_>,
) -> Result<Report> {
    let usage = |message: String| Finding::error(Code::InvalidUsage, message);
    if let Some(policy) = policies
        .iter()
        .find(|policy| options.drop_policies.contains(&policy.name))
    {
        let error = usage(format!("policy {:?} still exists", policy.name));
        return Err(error
            .help("to remove its entries all the same, pass --keep 0")
            .into());
    }
    if options.drop_policies.is_empty()
        && policies.iter().all(|policy| options.keep(policy).is_none())
    {
        let error = usage("nothing says how many approvals to keep".into());
        return Err(error
            .help("give the policy a `retention`, or pass --keep, --keep-days or --drop-policy")
            .into());
    }
    let mut store = Store::read(policies, Tolerate::Nothing, context)?;
    used.extend(sync::images_to_keep(
        policies,
        targets,
        &options.signing,
        context,
    )?);

    let chosen = store.chosen(options.lock.as_deref())?;
    let mut outdated = Vec::new();
    let pruner = Pruner {
        store: &store,
        used: &used,
        now: context.now,
    };
    for policy in policies.iter() {
        let Some(keep) = options.keep(policy) else {
            continue;
        };
        for place in store
            .places_of(policy)
            .filter(|place| chosen.contains(place))
        {
            outdated.extend(
                pruner
                    .outdated(policy, place, keep)
                    .into_iter()
                    .map(|entry| (place, entry)),
            );
        }
    }
    for place in &chosen {
        let entries = store
            .contents(*place)
            .into_iter()
            .flat_map(|lock| lock.entries());
        let dropped = entries.filter(|entry| options.drop_policies.contains(&entry.policy));
        outdated.extend(dropped.map(|entry| (*place, entry.clone())));
    }
    outdated.sort_by_key(|(place, _)| *place);

    let mut report = Report::default();
    for (place, entry) in outdated {
        report.removed.extend(
            store
                .remove(place, &entry)
                .into_iter()
                .map(|file| (file, entry.clone())),
        );
    }
    for place in chosen {
        if let ApprovalLocation::Records(id) = place
            && let Some(records) = store.records_mut(id)
        {
            let dropped = records.tidy(&options.drop_policies).into_iter();
            report
                .removed
                .extend(dropped.map(|(path, entry)| (path.display().to_string(), entry)));
        }
    }
    if !options.dry_run {
        report.written = store.save(&options.signing, context)?;
    }
    Ok(report)
}
