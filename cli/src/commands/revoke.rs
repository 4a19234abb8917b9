//! `preclear revoke`.

use preclear_engine::Context;
use preclear_engine::incident::{Affected, Image, Revocation, revoke};

use preclear_engine::words::count;

use super::emergency::EmergencyArgs;
use crate::exit::Result;

/// Refuse an image everywhere, at once
///
/// It needs no key and no registry, and works even if records are damaged.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  preclear revoke ghcr.io/acme/web:v1 --reason CVE-2026-1234
  preclear revoke sha256:4f2a… --reason CVE-2026-1234 -o cluster/policy")]
pub(crate) struct Args {
    /// Revoke this: a digest, an image with one, or an approved `name:tag`. It is refused under every name
    #[arg(value_name = "IMAGE", required = true)]
    images: Vec<Image>,
    /// Say why. Refusals quote it
    #[arg(long, value_name = "TEXT")]
    reason: String,
    #[command(flatten)]
    emergency: EmergencyArgs,
}

impl Args {
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        let revocation = Revocation {
            images: self.images,
            reason: self.reason,
        };
        let revoked = revoke(&revocation, &self.emergency.files(), context)?;

        let mut text: String = revoked.affected.iter().map(line).collect();
        text += &format!(
            "Revoked {}, which ends {}. Pods that are running keep running.\n",
            count(revoked.digests.len(), "digest"),
            count(revoked.affected.len(), "approval"),
        );
        self.emergency.finish(&revoked, &text, &revoked.report)
    }
}

fn line(approval: &Affected) -> String {
    let tags = approval.tags.iter().map(|tag| format!(" {tag}"));
    let indexes = approval
        .via
        .iter()
        .map(|index| format!(" (child of {index})"));
    let Affected {
        policy,
        repository,
        digest,
        ..
    } = approval;
    format!(
        "{policy}: {repository}@{digest}{}\n",
        String::from_iter(tags.chain(indexes))
    )
}
