//! Approves the images of some manifests, or only verifies them.

use preclear_verifier::Problem;

use super::plan::{Planner, Resolved, Step};
use super::unseen;
use super::verify::{Lookup, Purpose, Recheck, Report, Verification};
use super::{Manifests, NamedImage};
use crate::approvals::Store;
use crate::words::count;
use crate::{Code, Context, Error, Finding, Project, Result, Signing, TrustedApprovals, inputs};

/// The images to approve or verify.
#[derive(Clone)]
pub struct Images {
    /// Each image in these counts under the policies that cover its object.
    pub manifests: Manifests,
    pub named: Vec<NamedImage>,
}

/// How [`approve`] goes about its work.
#[derive(Clone, Default)]
pub struct Options {
    pub lookup: Lookup,
    pub signing: Signing,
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
    /// Rebuild the records whose sign-off is broken or missing, trusting nothing in them.
    pub accept_unsigned: bool,
}

/// Verifies images and signs them off. If the report has a [failure](Report::failure), nothing was
/// written, unless the options say to keep going.
pub fn approve(
    project: &Project,
    images: &Images,
    options: &Options,
    context: &Context<'_>,
) -> Result<Report> {
    let mut store = match options.reverify {
        Some(reverify) if reverify.accept_unsigned => Store::read_damaged(project, context)?,
        _ => Store::read(project, context)?,
    };
    let mut recheck = Recheck::default();
    if let Some(reverify) = options.reverify {
        recheck = Recheck::of_all(&store, reverify.drop_failed);
        for records in &mut store.records {
            records.expect_no_lock()?;
            records.tidy(&[])?;
        }
    }

    let run = Verification {
        lookup: &options.lookup,
        purpose: Purpose::Approve,
        context,
    };
    let (mut report, resolved) = look_up(images, recheck, &run, &mut store)?;
    if report.failure().is_some() && !options.keep_going {
        report.nothing_was_written();
        return Ok(report);
    }
    let mut of_tags = resolved
        .keys()
        .filter(|(_, image)| image.digest().is_none());
    if let Some((policy, _)) =
        of_tags.find(|(policy, _)| !project.policy(*policy).keeps_approvals())
    {
        let policy = project.policy(*policy);
        let error = Finding::error(
            Code::CannotSign,
            format!(
                "policy {:?} has no approver to sign off a record",
                policy.name
            ),
        );
        let help = "add `signers` and `approvers`, or pin with `preclear sync`, which needs none";
        return Err(error.at(policy.location.clone()).help(help).into());
    }
    report.written = store.save(&options.signing, context)?;
    report
        .warnings
        .extend(still_stale(&TrustedApprovals::of_store(&store)));
    Ok(report)
}

/// Verifies images afresh, approved or not. Without `images`, it verifies every approval again.
pub fn verify(
    project: &Project,
    images: Option<&Images>,
    lookup: &Lookup,
    context: &Context<'_>,
) -> Result<Report> {
    let mut store = Store::read(project, context)?;
    let trusted = TrustedApprovals::of_store(&store);
    let run = Verification {
        lookup,
        purpose: Purpose::Verify,
        context,
    };
    let mut report = Report::new(project);
    if let Some(images) = images {
        (report, _) = look_up(images, Recheck::default(), &run, &mut store)?;
    } else {
        // A scheduled run would otherwise pass for ever on a checkout that has lost its approvals.
        Error::all(trusted.missing_folders())?;
        let planner = Planner {
            trusted: &trusted,
            now: context.now,
            update: false,
        };
        let recheck = Recheck::of_all(&store, false);
        run.run(
            &mut store,
            recheck,
            planner.steps_of_admitted_tags(),
            &mut report,
        )?;
        if report.results.is_empty() {
            let message = "there is no approval, so nothing was checked";
            report
                .warnings
                .push(Finding::warning(Code::NothingChecked, message));
        }
    }
    report.nothing_was_written();
    report.warnings.extend(still_stale(&trusted));
    Ok(report)
}

/// Surveys, plans and verifies. The store changes only in memory.
pub(super) fn look_up<'a>(
    images: &Images,
    recheck: Recheck<'a>,
    run: &Verification<'_>,
    store: &mut Store<'a>,
) -> Result<(Report, Resolved)> {
    let trusted = TrustedApprovals::of_store(store);
    let planner = Planner {
        trusted: &trusted,
        now: run.context.now,
        update: images.manifests.update,
    };
    let mut report = Report::new(store.project);
    let mut steps = plan_manifests(&images.manifests, &planner, &mut report)?;
    for NamedImage { image, location } in &images.named {
        if !images
            .manifests
            .skip
            .iter()
            .any(|skip| skip.matches(&image.to_string(), Some(image)))
        {
            steps.extend(planner.steps_by_name(image, location.as_ref()));
        }
    }
    let resolved = run.run(store, recheck, steps, &mut report)?;
    Ok((report, resolved))
}

fn plan_manifests<'a>(
    manifests: &Manifests,
    planner: &Planner<'a, '_>,
    report: &mut Report,
) -> Result<Vec<Step<'a>>> {
    let surveyor = manifests.surveyor(planner.trusted)?;
    let mut steps = Vec::new();
    let mut images_per_object = Vec::new();
    let mut overlooked = Vec::new();
    for object in inputs::objects(&manifests.inputs) {
        images_per_object.push(object.and_then(|object| {
            overlooked.extend(surveyor.overlooked(&object));
            let images = surveyor.images(&object)?;
            for image in images
                .iter()
                .filter(|image| !manifests.skips(image) && !object.is_parameter(image))
            {
                if let Err(why) = image.reference() {
                    report.add_malformed(
                        &surveyor.covering(&object),
                        image,
                        &Problem::refused(why.text()),
                    );
                } else if let Some(used) = surveyor.use_of(&object, image) {
                    steps.extend(planner.steps(&used, None));
                }
            }
            Ok(images.len())
        }));
    }

    let images_per_object = Error::collect(images_per_object)?;
    report
        .warnings
        .extend(unseen::warnings(overlooked, planner.trusted.project()));
    if manifests.inputs.is_empty() {
        return Ok(steps);
    }
    if images_per_object.is_empty() {
        let error = Finding::error(Code::NothingChecked, "the input holds no Kubernetes object");
        return Err(error
            .help("check the command that rendered it. A plain list of images goes to --image-list")
            .into());
    }
    if images_per_object.iter().all(|images| *images == 0) {
        let message = "the input names no image, so nothing was checked";
        report
            .warnings
            .push(Finding::warning(Code::NothingChecked, message));
    }
    Ok(steps)
}

/// What will still stop `compile` after this run.
fn still_stale(trusted: &TrustedApprovals<'_>) -> Vec<Finding> {
    let stale = trusted
        .iter()
        .filter(|(_, approvals)| !approvals.stale().is_empty());
    let warnings = stale.map(|(policy, approvals)| {
        let entries = count(approvals.stale().len(), "stale entry");
        let message = format!(
            "policy {:?} has changed, which leaves {entries}",
            policy.name
        );
        Finding::warning(Code::ApprovalStale, message).help("run `preclear approve --reverify`")
    });
    warnings.collect()
}
