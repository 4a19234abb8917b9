//! `preclear check`.

mod github;
mod sarif;

use std::path::PathBuf;

use jiff::Timestamp;
use preclear_compiler::{Apply, Options, Version};
use preclear_model::Finding;
use preclear_model::policy::Verdict;
use preclear_model::time::parse_time;

use crate::failure::{Exit, Result};
use crate::judging::Judge;
use crate::policies::PolicyArgs;
use crate::{compiling, inputs, locks, ui};

/// Give the cluster's verdict on manifests, offline
#[derive(clap::Args)]
#[command(after_help = "Examples:
  preclear check manifests/
  helm template shop ./chart | preclear check - --namespace shop --explain
  preclear check manifests/ --format sarif > preclear.sarif")]
pub(crate) struct Args {
    /// Manifests: files, folders, or `-` for standard input
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    namespace: inputs::NamespaceArg,
    /// The labels of each namespace that has no Namespace object in the input
    #[arg(long, value_name = "KEY=VALUE,…", value_delimiter = ',', value_parser = label)]
    namespace_labels: Option<Vec<Option<(String, String)>>>,
    /// Pin tags first, as a cluster does that has the output of `compile --mutate`
    #[arg(long)]
    mutate: bool,
    /// The cluster's Kubernetes release
    #[arg(long, value_name = "VERSION", default_value_t = Version::OLDEST_MUTATING)]
    kubernetes: Version,
    /// Judge as of this time, to see what an exception's end will do
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    at: Option<Timestamp>,
    /// Show which rule, exception or approval decided each image
    #[arg(long)]
    explain: bool,
    /// `github` prints annotations for GitHub Actions
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Sarif,
    Github,
}

impl Args {
    pub(crate) fn run(self) -> Result {
        let options = Options::new(self.kubernetes, self.mutate, Apply::default())?;
        let policies = self.policy.load()?;
        let approvals = locks::approvals(&policies)?;
        locks::warn_of_stale(&approvals);
        if self.mutate {
            compiling::check_mutations(&policies, &approvals)?;
        }
        let inputs = inputs::read(&self.inputs)?;
        let mut scope = inputs::scope(&inputs, self.namespace.get(), &policies);
        scope.other_labels =
            self.namespace_labels.map(|labels| labels.into_iter().flatten().collect());
        let mut judge = Judge::new(&policies, &approvals, &options)?;
        judge.now = self.at.unwrap_or(judge.now);
        judge.explain = self.explain;

        let report = judge.inputs(&inputs, &scope)?;
        let print = |render: fn(&Finding) -> String| {
            ui::output(String::from_iter(report.findings().map(render)) + &report.summary() + "\n")
        };
        match self.format {
            Format::Text => print(ui::annotated)?,
            Format::Github => print(github::annotation)?,
            Format::Sarif => ui::json(&sarif::log(report.findings()))?,
            Format::Json => {
                report.remarks.iter().for_each(ui::finding);
                report.print_json()?;
            }
        }
        Ok(Exit::refused_if(report.count(Verdict::Deny) > 0))
    }
}

/// The empty string is no label, so that a namespace can be said to have none.
fn label(text: &str) -> std::result::Result<Option<(String, String)>, &'static str> {
    match text.split_once('=') {
        Some((key, value)) => Ok(Some((key.into(), value.into()))),
        None if text.is_empty() => Ok(None),
        None => Err("write key=value"),
    }
}
