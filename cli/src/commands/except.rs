//! `preclear except`.

use preclear_engine::Context;
use preclear_engine::incident::{Exception, Until, except};
use preclear_engine::model::policy::Excepted;

use super::emergency::EmergencyArgs;
use crate::args::namespace;
use crate::exit::Result;

/// Admit an image for a while, whatever the rules say
///
/// It needs no key and no registry, and works even if records are damaged.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  preclear except ghcr.io/acme/web:hotfix --namespace shop --until 4h --reason 'Signing is down'
  preclear except busybox --ephemeral-only --until 1h --reason 'Debugging INC-42'")]
pub(crate) struct Args {
    /// Admit this: an image with its digest or tag, a whole repository, or a pattern of repositories
    image: Excepted,
    /// Say why, for whoever reads the policy
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// End the exception after a length of time such as 4h, or at a time such as 2027-03-01T00:00:00Z
    #[arg(long, value_name = "TIME")]
    until: Until,
    /// Admit it only in this namespace. Repeat it for more
    #[arg(short, long = "namespace", value_name = "NS", value_parser = namespace)]
    namespaces: Vec<String>,
    /// Admit it only in the containers that `kubectl debug` adds to a Pod
    #[arg(long)]
    ephemeral_only: bool,
    /// Change only the policies of this Target
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    #[command(flatten)]
    emergency: EmergencyArgs,
}

impl Args {
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        let what = match &self.image {
            Excepted::Repositories(pattern) => format!("every image of {pattern}"),
            exact => exact.to_string(),
        };
        let containers = if self.ephemeral_only {
            " for `kubectl debug`"
        } else {
            ""
        };
        let place = match &self.namespaces[..] {
            [] => "every namespace".into(),
            names => names.join(", "),
        };

        let mut exception = Exception::new(self.image, &self.reason, self.until);
        exception.namespaces.extend(self.namespaces);
        exception.ephemeral_only = self.ephemeral_only;
        let excepted = except(
            &exception,
            self.target.as_deref(),
            &self.emergency.files(),
            context,
        )?;

        let text = format!(
            "Excepted {what}{containers} in {place}, until {}.\n",
            excepted.until
        );
        self.emergency.finish(&excepted, &text, &excepted.report)
    }
}
