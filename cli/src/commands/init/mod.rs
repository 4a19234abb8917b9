//! `preclear init`.

mod steps;

use std::path::{Path, PathBuf};

use preclear_engine::authoring::init::{
    Forge, LIBRARY, Options, PRIVATE_KEY, Pipeline, Provider, Publisher, Report, SCHEMA,
    TARGET_SCHEMA, Template, init, init_key, init_pipeline,
};
use preclear_engine::words::count;
use preclear_engine::{Context, DEFAULT_POLICY_FILE};

use crate::exit::{Exit, Result};
use crate::ui;

/// How many of the sources that were left out are named in the terminal.
const MOST_NAMED: usize = 5;

/// Start a project from what this repository deploys
///
/// It finds the Flux or Argo CD root, or else the overlays, charts and manifests. It writes a policy for
/// the registries that they use, in warn mode, and says what to run next. With no arguments it lists
/// the library of other policies.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  preclear init --key
  preclear init --ci github
  preclear init
  preclear init key-signed --key --source 'apps/*/overlays/prod' --provider gke")]
pub(crate) struct Args {
    /// Start from this policy of the library, instead of one for the registries in use
    name: Option<String>,
    /// Also make a key that signs approvals off. COSIGN_PASSWORD, if it is set, encrypts it
    #[arg(long)]
    key: bool,
    /// Make a key that signs approvals off, and nothing else
    #[arg(long, conflicts_with_all = ["name", "key", "source", "cluster", "provider", "ci"])]
    key_only: bool,
    /// Take these as the sources instead of finding them: manifests, overlays or charts, by path or glob
    #[arg(long, value_name = "PATH", num_args = 1..)]
    source: Vec<PathBuf>,
    /// Also take what the cluster runs as a source, which `sync --live` reads
    #[arg(long, requires = "name")]
    cluster: bool,
    /// Leave out the system namespaces of gke, eks, aks or openshift
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    /// Add a pipeline for this service. In a project that has been started, add only that
    #[arg(long, value_name = "SERVICE", value_enum)]
    ci: Option<Service>,
    /// Have the pipeline take Preclear from this GitHub repository and commit. A published binary knows its own
    #[arg(long, value_name = "OWNER/NAME@COMMIT", requires = "ci")]
    ci_from: Option<Publisher>,
    /// Fetch charts from this registry without TLS
    #[arg(long, value_name = "HOST")]
    plain_http: Vec<String>,
    /// Write in this folder. No file in it is ever replaced
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Service {
    Github,
    Gitlab,
}

impl Args {
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        let folder = self.output.as_deref().unwrap_or(Path::new(""));
        let options = self.options()?;
        let asks_for_policy =
            self.name.is_some() || self.key || !self.source.is_empty() || self.provider.is_some();
        let has_policy = folder.join(DEFAULT_POLICY_FILE).exists();

        let (report, steps) = match &options.pipeline {
            None if self.key_only => {
                let report = init_key(folder, options.password.as_deref())?;
                (report, steps::after_key(folder))
            }
            None if !asks_for_policy => return list(),
            Some(pipeline) if has_policy && !asks_for_policy => {
                let report = init_pipeline(folder, pipeline, context)?;
                let steps = report
                    .pipeline
                    .iter()
                    .flat_map(steps::for_pipeline)
                    .collect();
                (report, steps)
            }
            _ => {
                let report = init(folder, &options, context)?;
                let steps = steps::after_policy(folder, &options, &report);
                (report, steps)
            }
        };
        describe_sources(&report);
        describe_files(&report);
        let key = folder.join(PRIVATE_KEY);
        if report.written.contains(&key) {
            let protection = match options.password.as_deref() {
                Some("") => "COSIGN_PASSWORD was empty, so it has no password",
                Some(_) => "COSIGN_PASSWORD opens it",
                None => "It is not encrypted: set COSIGN_PASSWORD first for a key that is",
            };
            let key = key.display();
            ui::status(format_args!(
                "Keep {key} with your CI's secrets. {protection}."
            ));
        }
        steps::print(&steps);
        Ok(Exit::Fine)
    }

    fn options(&self) -> Result<Options> {
        let pipeline = self.ci.map(|service| Pipeline {
            forge: match service {
                Service::Github => Forge::GitHub,
                Service::Gitlab => Forge::GitLab,
            },
            publisher: self.ci_from.clone().or_else(Publisher::of_this_build),
        });
        Ok(Options {
            template: self.name.as_deref().map(Template::named).transpose()?,
            sources: self.source.clone(),
            reads_cluster: self.cluster,
            provider: self.provider.as_deref().map(Provider::named).transpose()?,
            makes_key: self.key,
            password: std::env::var("COSIGN_PASSWORD").ok(),
            pipeline,
            plain_http: self.plain_http.clone(),
        })
    }
}

fn describe_sources(report: &Report) {
    let mut nouns = report.found.clone();
    nouns.sort_unstable();
    let alike = nouns.chunk_by(|a, b| a == b);
    let counts: Vec<_> = alike.map(|alike| count(alike.len(), alike[0])).collect();
    if !counts.is_empty() {
        ui::status(format_args!("Found {}.", counts.join(", ")));
    }
    if !report.repositories.is_empty() {
        let repositories = count(report.repositories.len(), "image repository");
        ui::status(format_args!("The sources use {repositories}."));
    }
    if !report.left_out.is_empty() {
        ui::status(format_args!(
            "These seem not to be deployed, and are comments in {DEFAULT_POLICY_FILE}:"
        ));
        for source in report.left_out.iter().take(MOST_NAMED) {
            ui::status(format_args!("  {source}"));
        }
        if report.left_out.len() > MOST_NAMED {
            ui::status(format_args!(
                "  and {} more",
                report.left_out.len() - MOST_NAMED
            ));
        }
    }
}

fn describe_files(report: &Report) {
    for path in &report.written {
        ui::status(format_args!("Wrote {}", path.display()));
    }
    for path in &report.extended {
        ui::status(format_args!("Added to {}", path.display()));
    }
    for path in &report.kept {
        let advice = if path.ends_with(SCHEMA) || path.ends_with(TARGET_SCHEMA) {
            ": `preclear schema` prints this release's"
        } else {
            ""
        };
        ui::status(format_args!("Kept {}{advice}", path.display()));
    }
}

fn list() -> Result {
    let lengths = LIBRARY.iter().map(|template| template.name.len());
    let width = lengths.max().unwrap_or_default();
    let rows = LIBRARY
        .iter()
        .map(|template| format!("{:width$}  {}\n", template.name, template.description()));
    ui::output(rows.collect::<String>())?;
    ui::status("\nStart from one with `preclear init NAME`.");
    ui::status("For a policy that fits what this repository deploys, run `preclear init --key`.");
    Ok(Exit::Fine)
}
