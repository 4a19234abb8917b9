//! `preclear find`.

use std::collections::BTreeSet;
use std::path::Path;

use preclear_engine::cluster::Cluster;
use preclear_engine::query::find::{Found, Options, Question, Report, Status, find};
use preclear_engine::words::{count, shell_word};
use preclear_engine::{Context, DEFAULT_POLICY_FILE, TrustedApprovals};
use serde::Serialize;

use crate::args::{PolicyArgs, RegistryArgs};
use crate::exit::Result;
use crate::ui::{self, Format, uses};

/// Find the approved images that hold a package or a vulnerability
///
/// The answer comes from their signed SBOMs and scans.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("question").required(true))]
#[command(after_help = "Examples:
  preclear find --package xz-utils@5.6.1
  preclear find --vulnerability CVE-2021-44228 --live

It exits 1 if an image holds it, and otherwise 3 if that is unknown for some image.")]
pub(crate) struct Args {
    /// Look for this package, in any version or in the one that you give
    #[arg(long, value_name = "NAME[@VERSION]", group = "question")]
    package: Option<String>,
    /// Look for the CVE or the advisory with this ID
    #[arg(long, value_name = "ID", group = "question")]
    vulnerability: Option<String>,
    #[command(flatten)]
    policy: PolicyArgs,
    /// Also show which workloads of the cluster use each image, through kubectl
    #[arg(long)]
    live: bool,
    /// Read this context of the kubeconfig instead of the current one. Repeat it for more
    #[arg(long = "context", value_name = "NAME", requires = "live")]
    contexts: Vec<String>,
    /// Print the result in this format
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    registries: RegistryArgs,
}

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    report: &'a Report,
    revoke: Option<String>,
}

impl Args {
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        let question = match &self.package {
            Some(package) => Question::package(package)?,
            None => Question::vulnerability(self.vulnerability.as_deref().unwrap_or_default())?,
        };
        let mut options = Options {
            access: self.registries.get(),
            ..Default::default()
        };
        if self.live {
            options.clusters = Cluster::each(&self.contexts);
        }

        let project = self.policy.load()?;
        let trusted = TrustedApprovals::read(&project, context)?;
        let report = find(&question, &trusted, &project, &options, context)?;

        let revoke = self.revoke_command(&question, &report);
        if self.format == Format::Json {
            ui::report(&Json {
                report: &report,
                revoke,
            })?;
        } else {
            let mut lines = Vec::new();
            for status in [Status::Unknown, Status::Found] {
                lines.extend(report.with_status(status).flat_map(result));
            }
            lines.extend(summary(&question, &report));
            if let Some(command) = revoke {
                lines.push("To refuse what was found:".into());
                lines.push(format!("  {command}"));
            }
            ui::lines(&lines)?;
        }
        report.findings.iter().for_each(ui::finding);
        Ok(report.failure().into())
    }

    fn revoke_command(&self, question: &Question, report: &Report) -> Option<String> {
        let found = report.with_status(Status::Found);
        let digests: BTreeSet<_> = found.map(|found| found.digest.as_str()).collect();
        if digests.is_empty() {
            return None;
        }
        let digests = digests.into_iter().collect::<Vec<_>>().join(" ");
        let reason = shell_word(format!("Holds {question}"));
        let mut command = format!("preclear revoke {digests} --reason {reason}");
        if self.policy.policies != [Path::new(DEFAULT_POLICY_FILE)] {
            for path in &self.policy.policies {
                command += &format!(" --policy={}", shell_word(path));
            }
        }
        Some(command)
    }
}

fn result(found: &Found) -> Vec<String> {
    let status = if found.status == Status::Found {
        "found"
    } else {
        "unknown"
    };
    let tags: String = found.tags.iter().map(|tag| format!(" {tag}")).collect();
    let mut details: Vec<_> = found.reason.clone().into_iter().collect();
    details.extend(found.matches.iter().map(|item| {
        let package = item.package.as_deref().unwrap_or("a package");
        let version = item.version.as_deref().unwrap_or("of no stated version");
        let mut detail = format!("{package} {version}");
        if item.suppressed {
            detail += ", which the scan was told to ignore";
        }
        detail
    }));
    details.extend(found.sources.iter().map(uses::in_source));
    details.extend(found.live.iter().map(uses::in_cluster));

    let heading = format!("{status}: {}@{}{tags}", found.repository, found.digest);
    std::iter::once(heading)
        .chain(details.iter().map(|detail| format!("  {detail}")))
        .collect()
}

fn summary(question: &Question, report: &Report) -> Vec<String> {
    let [found, absent, unknown] = [Status::Found, Status::Absent, Status::Unknown]
        .map(|status| report.with_status(status).count());
    let images = count(report.results.len(), "approved image");
    let mut lines = vec![format!(
        "{question} in {images}: {found} found, {absent} absent, {unknown} unknown."
    )];

    let last_scan = |result: &Found| result.attestations.iter().filter_map(|it| it.time).max();
    let last_scans = report.with_status(Status::Absent).filter_map(last_scan);
    if let (Question::Vulnerability(_), Some(oldest)) = (question, last_scans.min()) {
        lines.push(format!(
            "A scan knows only what was published before it, and the oldest of these is from {oldest:.0}. \
             For a newer vulnerability, use --package."
        ));
    }
    lines
}
