//! Resolves and verifies images, and signs off those that pass. [`verify`] makes the same checks
//! and writes nothing.

mod decide;
mod images;
mod lookup;
mod recheck;
mod report;
mod requests;
mod resolve;
mod run;

use std::path::PathBuf;

use preclear_verifier::{Access, Platform};

pub use self::images::{Images, NamedImage};
pub(crate) use self::recheck::Recheck;
pub(crate) use self::report::Subject;
pub use self::report::{ImageResult, Outcome, Report};
pub(crate) use self::requests::{ImageRequest, Requests};
pub(crate) use self::run::{Findings, Purpose, Run};
use crate::approvals::{Store, Tolerate};
use crate::words::{count, shell_word};
use crate::{Code, Context, Error, Finding, Policies, Result, Signing, TrustedApprovals};

/// How images are looked up.
#[derive(Debug, Clone, Default)]
pub struct Lookup {
    /// Registries, mirrors, layouts and time limits.
    pub access: Access,
    /// Approve this child of an index, instead of the index.
    pub platform: Option<Platform>,
}

/// How [`approve`] goes about its work.
#[derive(Clone, Default)]
pub struct Options {
    /// How images are looked up.
    pub lookup: Lookup,
    /// How approvals are signed off.
    pub signing: Signing,
    /// The one lock to write. The run is limited to the policies that read it.
    pub lock: Option<PathBuf>,
    /// Check every approval again from its evidence, and sign it off again.
    pub reverify: Option<Reverify>,
    /// Record the images that pass even if others fail.
    pub keep_going: bool,
}

/// What may happen to the approvals that are checked again.
#[derive(Debug, Clone, Copy, Default)]
pub struct Reverify {
    /// Remove those that definitely fail. One that could not be checked is never removed.
    pub drop_failed: bool,
    /// Rebuild the locks and records whose sign-off is broken or missing, trusting nothing in them.
    pub accept_unsigned: bool,
}

/// Verifies images and signs them off. If the report has a [failure](Report::failure), nothing was
/// written, unless the options say to keep going.
pub fn approve(
    policies: &Policies,
    images: &Images,
    options: &Options,
    context: &Context<'_>,
) -> Result<Report> {
    let named = options.lock.as_deref();
    let reverify = options.reverify.unwrap_or_default();
    let tolerate = match named {
        _ if !reverify.accept_unsigned => Tolerate::Nothing,
        Some(lock) => Tolerate::Lock(lock),
        None => Tolerate::Everything,
    };
    let mut store = Store::read(policies, tolerate, context)?;
    let mut recheck = Recheck {
        places: Vec::new(),
        drop_failed: reverify.drop_failed,
    };
    if options.reverify.is_some() {
        recheck.places = store.chosen(named)?;
        if recheck.places.is_empty() {
            Error::all(store.drafts.locks.missing())?;
        }
    }
    let chosen = match named {
        Some(named) => store.drafts.locks.policies_listing(named)?,
        None => policies.iter().collect(),
    };

    let mut report = Report::new(policies);
    let trusted = store.approvals().only(&chosen);
    let requests = Requests::of(
        images,
        &store,
        &trusted,
        &options.lookup,
        &mut report,
        context,
    )?;
    let run = Run {
        lookup: &options.lookup,
        purpose: Purpose::Approve { lock: named },
        context,
    };
    let findings = run.carry_out(&mut store, &recheck, &requests, &mut report)?;
    if report.failure().is_some() && !options.keep_going {
        report.nothing_was_written();
        return Ok(report);
    }
    Error::all(findings.unstored.into_iter().map(|(_, why)| why))?;
    report.written = store.save(&options.signing, context)?;
    report.warnings.extend(loose_ends(&store.approvals()));
    Ok(report)
}

/// Verifies images afresh, approved or not. Without `images`, it verifies every approval again.
pub fn verify(
    policies: &Policies,
    images: Option<&Images>,
    lookup: &Lookup,
    context: &Context<'_>,
) -> Result<Report> {
    let mut store = Store::read(policies, Tolerate::Nothing, context)?;
    let trusted = store.approvals();
    let mut report = Report::new(policies);
    let mut recheck = Recheck::default();
    let requests = match images {
        Some(images) => Requests::of(images, &store, &trusted, lookup, &mut report, context)?,
        None => {
            Error::all(store.drafts.locks.missing())?;
            recheck.places = store.chosen(None)?;
            Requests::of_admitted_tags(&trusted)
        }
    };
    let run = Run {
        lookup,
        purpose: Purpose::Verify,
        context,
    };
    run.carry_out(&mut store, &recheck, &requests, &mut report)?;
    report.nothing_was_written();
    if images.is_none() && report.results.is_empty() {
        let message = "there is no approval, so nothing was checked";
        report
            .warnings
            .push(Finding::warning(Code::NothingChecked, message));
    }
    report.warnings.extend(loose_ends(&trusted));
    Ok(report)
}

/// What will still stop `compile` after this run.
fn loose_ends(trusted: &TrustedApprovals<'_>) -> Vec<Finding> {
    let mut warnings = Vec::new();
    for (policy, approvals) in trusted.iter() {
        if !approvals.stale().is_empty() {
            let entries = count(approvals.stale().len(), "stale entry");
            let message = format!(
                "policy {:?} has changed, which leaves {entries}",
                policy.name
            );
            let warning = Finding::warning(Code::ApprovalStale, message);
            warnings.push(warning.help("run `preclear approve --reverify`"));
        }
        for conflict in approvals.conflicts() {
            let [(_, one), (_, other)] = &conflict.sides;
            let image = format!("{}:{}", conflict.repository, conflict.tag);
            let message = format!("{one} and {other} disagree on {image}");
            let help = format!(
                "run `preclear approve --image {} --lock LOCK` on the older one",
                shell_word(&image)
            );
            warnings.push(Finding::warning(Code::TagConflict, message).help(help));
        }
    }
    warnings
}
