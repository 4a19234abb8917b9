//! `preclear pin`.

use std::path::{Path, PathBuf};

use preclear_engine::inputs::STANDARD_INPUT;
use preclear_engine::release::Skip;
use preclear_engine::release::pin::{Pinned, PinnedFile, pin};
use preclear_engine::words::count;
use preclear_engine::{Code, Context, Finding, TrustedApprovals};
use serde_json::{Value, json};
use similar::TextDiff;

use crate::args::{ManifestArgs, PolicyArgs};
use crate::exit::{Exit, Result};
use crate::ui::{self, Format};

/// Turn `app:v1` into `app:v1@sha256:…` from the approvals, offline
#[derive(clap::Args)]
#[command(after_help = "Examples:
  preclear pin manifests/ --write
  kustomize build overlays/prod | preclear pin - | kubectl apply -f -")]
pub(crate) struct Args {
    /// Read the manifests in these files or folders, or on standard input with `-`
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    policy: PolicyArgs,
    /// Change the files in place, instead of printing the result
    #[arg(short, long, conflicts_with = "check")]
    write: bool,
    /// Write nothing. If something would change, show the diff and exit 1
    #[arg(long)]
    check: bool,

    #[command(flatten)]
    manifests: ManifestArgs,
    /// Move each `tag@digest` to the digest that the tag is now approved with
    #[arg(long)]
    update: bool,
    /// Leave these images as they are: a pattern, `name:tag`, or a placeholder. Repeat it for more
    #[arg(long, value_name = "PATTERN")]
    skip: Vec<Skip>,
    /// Print the result in this format. `json` lists the changes, instead of manifests or a diff
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Args {
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        if self.write
            && self
                .inputs
                .iter()
                .any(|input| input == Path::new(STANDARD_INPUT))
        {
            let error = Finding::error(Code::InvalidUsage, "--write cannot change standard input");
            return Err(error
                .help("leave --write out, and redirect the output")
                .into());
        }

        let project = self.policy.load()?;
        let trusted = TrustedApprovals::read(&project, context)?;
        let mut manifests = self.manifests.read(&self.inputs)?;
        manifests.skip.clone_from(&self.skip);
        manifests.update = self.update;
        let mut pinned = pin(&trusted, &manifests, context)?;
        if !pinned.has_objects() {
            const EMPTY: &str = "the input holds no Kubernetes object";
            // What was to render it has probably failed, and that must not pass.
            if self.check {
                let error = Finding::error(Code::NothingChecked, EMPTY);
                return Err(error.help("check the command that renders it").into());
            }
            pinned
                .findings
                .push(Finding::warning(Code::NothingChecked, EMPTY));
        }
        if self.write && !pinned.has_errors() {
            pinned.write(&project, context)?;
        }
        match self.format {
            Format::Json => ui::json(&to_json(&pinned))?,
            Format::Text => self.print(&pinned)?,
        }
        let is_behind = self.check && pinned.changed().next().is_some();
        Ok(Exit::refused_if(pinned.has_errors() || is_behind))
    }

    fn print(&self, pinned: &Pinned) -> Result<()> {
        pinned.findings.iter().for_each(ui::finding);
        let images = count(
            pinned.changed().map(|file| file.replacements.len()).sum(),
            "image",
        );
        let files = count(pinned.changed().count(), "file");
        match (self.write, self.check) {
            (false, false) if pinned.has_errors() => {}
            (false, false) => ui::output(self.stream(pinned))?,
            (true, _) if pinned.has_errors() => ui::status("Nothing was written."),
            _ if pinned.changed().next().is_none() => ui::status("Nothing to change."),
            (true, _) => ui::status(format_args!("Pinned {images} in {files}.")),
            (false, true) => {
                pinned
                    .changed()
                    .try_for_each(|file| ui::output(diff(file)))?;
                ui::status(format_args!(
                    "{images} in {files} would change. Run this with --write in place of --check."
                ));
            }
        }
        Ok(())
    }

    fn stream(&self, pinned: &Pinned) -> Vec<u8> {
        match (self.inputs.as_slice(), pinned.files.as_slice()) {
            ([input], [file]) if !input.is_dir() => file.bytes(),
            _ => pinned.stream().into(),
        }
    }
}

/// It has no context lines, because this goes to a CI log and the next line may hold a password.
fn diff(file: &PinnedFile) -> String {
    let name = file.input.source.name();
    let diff = TextDiff::from_lines(file.input.source.text(), file.text());
    let diff = diff
        .unified_diff()
        .context_radius(0)
        .header(name, name)
        .to_string();
    // Minified JSON has every object on the line that changed.
    let shown = |line: &str| match line.get(..1) {
        Some(sign) if line.contains("\"Secret\"") || line.contains("kind: Secret") => {
            format!("{sign}(not shown: this line holds a Secret)\n")
        }
        _ => line.to_owned(),
    };
    diff.split_inclusive('\n').map(shown).collect()
}

fn to_json(pinned: &Pinned) -> Value {
    let replacements = pinned.files.iter().flat_map(|file| &file.replacements);
    let changes = replacements.map(|image| {
        json!({
            "file": image.location.file(),
            "line": image.location.line(),
            "kind": image.kind,
            "namespace": image.namespace,
            "name": image.name,
            "from": image.from,
            "to": image.to.to_string(),
        })
    });
    json!({"version": 1, "changes": changes.collect::<Value>(), "problems": pinned.findings})
}
