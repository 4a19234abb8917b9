//! `preclear approve`.

use preclear_engine::release::approve::{Options, Reverify, approve};
use preclear_engine::{Code, Context, Finding};

use crate::args::{ImageArgs, KeyArgs, LookupArgs, PolicyArgs};
use crate::exit::Result;
use crate::ui::{self, Format};

/// Verify images, and sign off a record of each
#[derive(clap::Args)]
#[command(after_help = "Examples:
  preclear approve manifests/ --signing-key cosign.key
  preclear approve --image ghcr.io/acme/web:v2 --signing-key env://SIGN_OFF_KEY
  preclear approve --reverify --drop-failed --signing-key cosign.key")]
pub(crate) struct Args {
    #[command(flatten)]
    images: ImageArgs,
    #[command(flatten)]
    policy: PolicyArgs,
    /// Check every approval again from its evidence, and sign it off again
    #[arg(long)]
    reverify: bool,
    /// Remove the approvals that definitely fail. One that could not be checked is never removed
    #[arg(long, requires = "reverify")]
    drop_failed: bool,
    /// Rebuild the records whose sign-off is broken or missing, trusting nothing in them
    #[arg(long, requires = "reverify")]
    accept_unsigned: bool,
    /// Record the images that pass even if others fail. The exit code still reports the failures
    #[arg(long, conflicts_with = "reverify")]
    keep_going: bool,
    /// Print the result in this format
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    key: KeyArgs,

    #[command(flatten)]
    lookup: LookupArgs,
}

impl Args {
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        if self.images.is_empty() && !self.reverify {
            let error = Finding::error(Code::InvalidUsage, "there is nothing to approve");
            return Err(error
                .help("give manifests, --image, --image-list or --reverify")
                .into());
        }
        let reverify = Reverify {
            drop_failed: self.drop_failed,
            accept_unsigned: self.accept_unsigned,
        };
        let options = Options {
            lookup: self.lookup.get(),
            signing: self.key.get(),
            reverify: self.reverify.then_some(reverify),
            keep_going: self.keep_going,
        };

        let project = self.policy.load()?;
        let report = approve(&project, &self.images.read()?, &options, context)?;
        ui::approvals::print(&report, self.format)
    }
}
