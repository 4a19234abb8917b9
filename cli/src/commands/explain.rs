//! `preclear explain`.

use preclear_engine::model::image::{Digest, Reference};
use preclear_engine::query::explain::{Approval, Judgement, State, explain};
use preclear_engine::{Context, TrustedApprovals};

use crate::args::{PolicyArgs, namespace};
use crate::exit::Result;
use crate::ui::{self, Format, uses};

/// Say why an image is admitted or refused, and who approved it
///
/// It also says where the image is used, and needs no network.
#[derive(clap::Args)]
#[command(after_help = "Example:
  preclear explain ghcr.io/acme/web:v1 --namespace shop")]
pub(crate) struct Args {
    /// Explain this image, written as a Pod has it: a repository with a tag, a digest or both
    #[arg(value_parser = image)]
    image: Reference,
    /// Judge it as a Pod in this namespace
    #[arg(short, long, value_name = "NS", default_value = "default", value_parser = namespace)]
    namespace: String,
    #[command(flatten)]
    policy: PolicyArgs,
    /// Print the result in this format
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Args {
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        let project = self.policy.load()?;
        let trusted = TrustedApprovals::read(&project, context)?;
        let report = explain(&self.image, &self.namespace, &trusted, &project, context);

        if self.format == Format::Json {
            ui::report(&report)?;
        } else {
            let heading = format!("{} in namespace {}", report.image, report.namespace);
            let mut lines = vec![heading];
            lines.extend(report.policies.iter().flat_map(judgement));
            lines.extend(report.sources.iter().map(uses::in_source));
            if report.sources.is_empty() && !project.targets()?.is_empty() {
                lines.push("No source that was searched uses it.".into());
            }
            ui::lines(&lines)?;
        }
        report.findings.iter().for_each(ui::finding);
        Ok(report.failure().into())
    }
}

fn judgement(judgement: &Judgement) -> Vec<String> {
    let Judgement {
        policy,
        verdict,
        reason,
        ..
    } = judgement;
    let mut lines = vec![format!("Policy {policy:?}: {verdict}. It {reason}.")];
    if let Some((digest, verdict)) = judgement.digest.as_ref().zip(judgement.pinned_verdict) {
        lines.push(format!(
            "  The tag was approved as {digest}. With that digest: {verdict}."
        ));
    }
    lines.extend(judgement.approvals.iter().flat_map(approval));
    lines
}

fn approval(approval: &Approval) -> Vec<String> {
    let Approval {
        approver,
        time,
        file,
        ..
    } = approval;
    let state = match approval.state {
        State::Stale => ", and now stale",
        State::Revoked => ", and now revoked",
        _ => "",
    };
    let heading = format!("  Approved by {approver} at {time} in {file}{state}");
    let mut lines = vec![heading];
    for tag in &approval.tags {
        lines.push(format!("    as the tag {tag}"));
    }
    for index in &approval.via {
        lines.push(format!("    through the index {index}"));
    }
    for evidence in &approval.evidence {
        let mut line = format!("    {} signed by {}", evidence.signed, evidence.signer);
        if let Some(subject) = &evidence.subject {
            line += &format!(" ({subject})");
        }
        lines.push(line);
    }
    if approval.evidence.is_empty() {
        lines.push("    on no signature or attestation".into());
    }
    lines
}

/// A digest alone would otherwise read as a tag of Docker Hub's `sha256`.
fn image(text: &str) -> std::result::Result<Reference, String> {
    if text.parse::<Digest>().is_ok() {
        return Err("write the repository too, as in ghcr.io/acme/web@sha256:…".into());
    }
    text.parse().map_err(|why| format!("{why}"))
}
