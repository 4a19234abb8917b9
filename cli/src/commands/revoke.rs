//! `preclear revoke`.

use preclear_engine::Context;
use preclear_engine::incident::{Affected, Revocation, revoke};
use preclear_engine::model::image::{Digest, Reference};
use preclear_engine::words::count;

use super::emergency::EmergencyArgs;
use crate::exit::Result;

/// Refuse a digest everywhere, at once. It needs no key, no registry and no sound records
#[derive(clap::Args)]
#[command(after_help = "Example:
  preclear revoke sha256:4f2a… --reason CVE-2026-1234 -o cluster/policy")]
pub(crate) struct Args {
    /// A digest, or an image with one. It is refused under every name
    #[arg(value_name = "DIGEST", required = true, value_parser = digest)]
    digests: Vec<Digest>,
    /// Why. Refusals quote it
    #[arg(long, value_name = "TEXT")]
    reason: String,
    #[command(flatten)]
    emergency: EmergencyArgs,
}

impl Args {
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        let revocation = Revocation::new(self.digests, &self.reason);
        let revoked = revoke(&revocation, &self.emergency.files(), context)?;

        let mut text: String = revoked.affected.iter().map(line).collect();
        text += &format!(
            "Revoked {}, which ends {}. Pods that are running keep running.\n",
            count(revocation.digests.len(), "digest"),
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

fn digest(text: &str) -> std::result::Result<Digest, String> {
    let in_image = || text.parse::<Reference>().ok()?.digest().cloned();
    text.parse().ok().or_else(in_image).ok_or_else(|| {
        "write `sha256:` and all 64 digits. `preclear explain IMAGE` shows the digest of a tag"
            .into()
    })
}
