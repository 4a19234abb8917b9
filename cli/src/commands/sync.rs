//! `preclear sync`.

use preclear_engine::Context;
use preclear_engine::model::image::Reference;
use preclear_engine::release::sync::{Options, Release, Report, sync};
use preclear_engine::release::verify::Outcome;
use preclear_engine::words::{code_span, count, one_line};
use serde_json::{Value, json};

use crate::args::{KeyArgs, LookupArgs, OldFilesArg, PolicyArgs};
use crate::exit::Result;
use crate::ui::{self, ReportFormat};

/// Hex digits of a digest that a summary shows.
const SHORT_DIGEST: usize = 12;

/// Approve new images, pin them in your files, and compile the policy
#[derive(clap::Args)]
#[command(after_help = "Examples:
  preclear sync --signing-key keys/gate.key
  preclear sync --signing-key awskms:///alias/gate --format markdown > summary.md
  preclear sync --check --base origin/main")]
pub(crate) struct Args {
    /// Bring only this Target up to date. Repeat it for more
    #[arg(long, value_name = "NAME")]
    target: Vec<String>,
    /// Write nothing, and exit 1 if there is something to do. It needs no key and no image registry
    #[arg(long)]
    check: bool,

    /// Judge the change as a pull request for this branch, such as origin/main
    ///
    /// Nothing new is signed if the change loosens that branch's policy, what it uses is kept, and a
    /// source that fails in the same way there only gives a warning.
    #[arg(long, value_name = "REF")]
    base: Option<String>,

    /// Also read the Targets' `registry` and `cluster` sources anew, and approve what they have
    #[arg(long, conflicts_with_all = ["base", "check"])]
    live: bool,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    key: KeyArgs,
    #[command(flatten)]
    old_files: OldFilesArg,
    /// Print the result in this format. `markdown` is for a pull request
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    #[command(flatten)]
    lookup: LookupArgs,
}

impl Args {
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        let options = Options {
            targets: self.target.clone(),
            check: self.check,
            base: self.base.clone(),
            live: self.live,
            signing: self.key.get(),
            old_files: self.old_files.get(),
            lookup: self.lookup.get(),
        };

        let project = self.policy.load()?;
        let report = sync(&project, &options, context)?;

        report.findings().for_each(|finding| ui::finding(&finding));
        match self.format {
            ReportFormat::Text => ui::output(self.text(&report))?,
            ReportFormat::Markdown => ui::output(self.markdown(&report))?,
            ReportFormat::Json => ui::json(&to_json(&report))?,
        }
        Ok(report.failure.into())
    }

    fn text(&self, report: &Report) -> String {
        let approvals = report
            .approvals
            .results
            .iter()
            .filter(|result| result.outcome == Outcome::Approved);
        let mut lines: Vec<_> = approvals
            .filter_map(|result| ui::approvals::line(&report.approvals, result))
            .collect();
        // Two sources may ask for one image, by its tag and by its digest.
        lines.dedup();
        lines.extend(
            report
                .releases
                .iter()
                .map(|release| format!("{:<8} {}\n", "release", describe(release, one_line))),
        );
        lines.extend(
            report
                .removed
                .iter()
                .map(|(_, entry)| format!("{:<8} {}\n", "removed", entry.image())),
        );
        lines.concat() + &self.summary(report) + "\n"
    }

    fn markdown(&self, report: &Report) -> String {
        let approvals = report
            .approvals
            .results
            .iter()
            .filter(|result| result.outcome == Outcome::Approved);
        let approvals = approvals.map(|result| {
            format!(
                "{}: {}",
                code_span(&report.approvals.title(result)),
                code_span(&result.describe_evidence())
            )
        });
        let findings = report.findings().map(|finding| {
            format!(
                "{} `{}`: {}",
                finding.level(),
                finding.code,
                code_span(&finding.to_string())
            )
        });
        let sections: [(&str, Vec<String>); 4] = [
            (
                "Releases",
                report
                    .releases
                    .iter()
                    .map(|release| describe(release, code_span))
                    .collect(),
            ),
            ("Approved", approvals.collect()),
            (
                "Removed by retention",
                report
                    .removed
                    .iter()
                    .map(|(_, entry)| code_span(&entry.image().to_string()))
                    .collect(),
            ),
            ("Findings", findings.collect()),
        ];
        let mut text = self.summary(report) + "\n";
        for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
            text += &format!(
                "\n### {title} ({})\n\n- {}\n",
                lines.len(),
                lines.join("\n- ")
            );
        }
        text
    }

    fn summary(&self, report: &Report) -> String {
        let checked = report.verdicts.summary();
        match (report.failure, report.changed.len()) {
            (Some(_), _) if self.check => "The check failed.".into(),
            (Some(_), _) => "Sync failed, and no file was changed.".into(),
            (None, 0) => format!("Everything is up to date. {checked}"),
            (None, changed) => format!("{} changed. {checked}", count(changed, "path")),
        }
    }
}

/// `quote` keeps text from a repository from being taken as markup.
fn describe(release: &Release, quote: fn(&str) -> String) -> String {
    let previous = release
        .previous
        .as_ref()
        .map(|previous| format!(", after {}", quote(&version(previous))));
    let image = format!("{}:{}", release.image.repository(), version(&release.image));
    let image = image.replace(":@", "@");
    format!(
        "{} in {} for {}{}",
        quote(&image),
        quote(&release.source),
        quote(&release.target),
        previous.unwrap_or_default()
    )
}

/// `v2@sha256:` and the start of the digest.
fn version(image: &Reference) -> String {
    let tag = image.tag().map(ToString::to_string).unwrap_or_default();
    let digest = image.digest().map(|digest| {
        format!(
            "@{digest:.length$}",
            length = "sha256:".len() + SHORT_DIGEST
        )
    });
    tag + &digest.unwrap_or_default()
}

fn to_json(report: &Report) -> Value {
    let releases = report.releases.iter().map(|release| {
        json!({
            "target": release.target,
            "source": release.source,
            "image": release.image.to_string(),
            "previous": release.previous.as_ref().map(ToString::to_string),
        })
    });
    let (errors, findings): (Vec<_>, Vec<_>) =
        report.findings().partition(|finding| finding.is_error());
    json!({
        "version": 1,
        "results": ui::approvals::to_json(&report.approvals)["results"],
        "releases": releases.collect::<Value>(),
        "removed": report.removed.iter().map(|(file, entry)| json!({"file": file, "entry": entry})).collect::<Value>(),
        "changed": report.changed.iter().map(|path| path.to_string_lossy()).collect::<Value>(),
        "accepted": report.verdicts.accepted,
        "findings": findings,
        "errors": errors,
    })
}
