//! `preclear verify`.

use preclear_engine::Context;
use preclear_engine::release::approve::verify;

use crate::args::{ImageArgs, LookupArgs, PolicyArgs};
use crate::exit::Result;
use crate::ui::{self, Format};

/// Check images' evidence as `approve` does, and write nothing
///
/// With no images, it checks every approval again.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  preclear verify --image ghcr.io/acme/web:v2
  preclear verify
  preclear verify --layout evidence/")]
pub(crate) struct Args {
    #[command(flatten)]
    images: ImageArgs,
    #[command(flatten)]
    policy: PolicyArgs,
    /// Print the result in this format
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    lookup: LookupArgs,
}

impl Args {
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        let project = self.policy.load()?;
        let images = (!self.images.is_empty())
            .then(|| self.images.read())
            .transpose()?;
        let report = verify(&project, images.as_ref(), &self.lookup.get(), context)?;
        ui::approvals::print(&report, self.format)
    }
}
