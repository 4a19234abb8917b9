//! `preclear check`.

use std::path::PathBuf;

use jiff::Timestamp;
use preclear_engine::model::time::parse_time;
use preclear_engine::release::check::{Options, Report, WorkloadResult, check};
use preclear_engine::{Context, Finding, TrustedApprovals, Version};

use crate::args::{ManifestArgs, PolicyArgs};
use crate::exit::{Exit, Result};
use crate::ui::{self, github, sarif};

/// Give the cluster's verdict on manifests, offline
#[derive(clap::Args)]
#[command(after_help = "Examples:
  preclear check manifests/
  helm template shop ./chart | preclear check - --namespace shop --explain
  preclear check manifests/ --format sarif > preclear.sarif")]
pub(crate) struct Args {
    /// Read the manifests in these files or folders, or on standard input with `-`
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    manifests: ManifestArgs,
    /// Give these labels to each namespace that has no Namespace object in the input
    #[arg(long, value_name = "KEY=VALUE,…", value_delimiter = ',', value_parser = label)]
    namespace_labels: Option<Vec<Option<(String, String)>>>,
    /// Pin tags first, as a cluster does that has the output of `compile --mutate`
    #[arg(long)]
    mutate: bool,
    /// Judge as this Kubernetes release does
    #[arg(long, value_name = "VERSION", default_value_t = Version::OLDEST_MUTATING)]
    kubernetes: Version,
    /// Judge as of this time, to see what an exception's end will do
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    at: Option<Timestamp>,
    /// Show which rule, exception or approval decided each image
    #[arg(long)]
    explain: bool,
    /// Print the result in this format. `github` gives annotations for GitHub Actions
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
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        let options = Options {
            mutate_on: self.mutate.then_some(self.kubernetes),
            explain: self.explain,
        };

        let project = self.policy.load()?;
        let trusted = TrustedApprovals::read(&project, context)?;
        trusted.warn_of_stale(context);
        let mut context = *context;
        context.now = self.at.unwrap_or(context.now);
        let mut manifests = self.manifests.read(&self.inputs)?;
        manifests.namespace_labels = self
            .namespace_labels
            .map(|labels| labels.into_iter().flatten().collect());
        let report = check(&trusted, &manifests, &options, &context)?;

        let print = |render: fn(&Finding) -> String| {
            ui::output(report.findings().map(render).collect::<String>() + &report.summary() + "\n")
        };
        match self.format {
            Format::Text => print(ui::annotated)?,
            Format::Github => print(github::annotation)?,
            Format::Sarif => ui::json(&sarif::log(report.findings(), sarif::Run::Finished))?,
            Format::Json => {
                report.remarks.iter().for_each(ui::finding);
                print_json(&report)?;
            }
        }
        Ok(Exit::refused_if(report.is_refused()))
    }
}

pub(super) fn print_json(report: &Report) -> Result<()> {
    #[derive(serde::Serialize)]
    struct Json<'a> {
        version: u32,
        results: &'a [WorkloadResult],
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        findings: &'a [Finding],
    }
    ui::json(&Json {
        version: 1,
        results: &report.results,
        findings: &report.remarks,
    })
}

/// The empty string is no label, so that a namespace can be said to have none.
fn label(text: &str) -> std::result::Result<Option<(String, String)>, &'static str> {
    match text.split_once('=') {
        Some((key, value)) => Ok(Some((key.into(), value.into()))),
        None if text.is_empty() => Ok(None),
        None => Err("write key=value"),
    }
}
