//! `preclear diff`.

use std::path::PathBuf;

use preclear_engine::query::diff::{Change, Effect, diff};
use preclear_engine::words::{code_span, one_line};
use preclear_engine::{Context, DEFAULT_POLICY_FILE};
use serde_json::json;

use crate::exit::{Exit, Result};
use crate::ui::{self, ReportFormat};

/// Say what changed in a policy and its approvals, loosenings first
#[derive(clap::Args)]
#[command(after_help = "Example:
  git worktree add ../base origin/main
  preclear diff ../base/preclear.yaml preclear.yaml --format markdown")]
pub(crate) struct Args {
    /// Take this policy file, or folder of them, as the earlier version. Its keys and approvals must be in place. It may be absent
    old: PathBuf,
    /// Take this policy file, or folder of them, as the later version
    #[arg(default_value = DEFAULT_POLICY_FILE)]
    new: PathBuf,
    /// Exit 1 if anything loosens a policy. A new approval alone does not
    #[arg(long)]
    fail_on_loosening: bool,
    /// Print the result in this format. `markdown` is for a comment on a pull request
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
}

impl Args {
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        let report = diff(&self.old, &self.new, context)?;
        let render =
            |style: Style| ui::output(style.render(&report.changes, report.has_several_policies));
        match self.format {
            ReportFormat::Text => render(TEXT)?,
            ReportFormat::Markdown => render(MARKDOWN)?,
            ReportFormat::Json => ui::json(&json!({"version": 1, "changes": report.changes}))?,
        }
        Ok(Exit::refused_if(self.fail_on_loosening && report.loosens()))
    }
}

struct Style {
    heading: fn(&str, usize) -> String,
    bullet: &'static str,
    /// Everything that a user wrote goes through this.
    quote: fn(&str) -> String,
}

const TEXT: Style = Style {
    heading: |title, count| format!("{title} ({count}):\n"),
    bullet: "  ",
    quote: one_line,
};
const MARKDOWN: Style = Style {
    heading: |title, count| format!("### {title} ({count})\n\n"),
    bullet: "- ",
    quote: code_span,
};

impl Style {
    fn render(&self, changes: &[Change], names_policy: bool) -> String {
        let mut sections = Vec::new();
        match changes.first().map(|change| change.effect) {
            None => sections.push("Nothing changes.\n".into()),
            Some(Effect::Loosens) => {}
            Some(_) => sections.push("Nothing loosens the policy.\n".into()),
        }
        for alike in changes.chunk_by(|a, b| a.effect == b.effect) {
            let mut section = (self.heading)(title(alike[0].effect), alike.len());
            section.extend(alike.iter().map(|change| self.line(change, names_policy)));
            sections.push(section);
        }
        sections.join("\n")
    }

    fn line(&self, change: &Change, names_policy: bool) -> String {
        let Self { bullet, quote, .. } = self;
        let mut line = bullet.to_string();
        if names_policy && change.noun != "policy" {
            line += &format!("{}: ", quote(&change.policy));
        }
        let values = change.before.iter().chain(&change.after);
        let values: Vec<_> = values.map(|value| quote(value)).collect();
        let colon = if values.is_empty() { "" } else { ": " };
        let (noun, subject, what) = (change.noun, quote(&change.subject), change.what);
        line + &format!("{noun} {subject} {what}{colon}{}\n", values.join(" → "))
    }
}

fn title(effect: Effect) -> &'static str {
    match effect {
        Effect::Loosens => "Loosens the policy",
        Effect::Admitted => "Newly admitted",
        Effect::Refused => "Newly refused",
        Effect::Moved => "Moved tags",
        Effect::Revoked => "Revoked",
        Effect::Tightens => "Tightens the policy",
        Effect::Other => "Other changes",
    }
}
