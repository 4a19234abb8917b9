//! `preclear pin`.

use std::path::{Path, PathBuf};

use preclear_engine::inputs::STANDARD_INPUT;
use preclear_engine::release::pin::{Options, Pinned, Skip, Update, pin};
use preclear_engine::words::count;
use preclear_engine::{Code, Context, Finding, TrustedApprovals};
use serde_json::{Value, json};
use similar::TextDiff;

use crate::args::{ManifestArgs, PolicyArgs};
use crate::exit::{Exit, Result};
use crate::ui::{self, Format};

/// Turn `app:v1` into `app:v1@sha256:…` from the lock, with no network
#[derive(clap::Args)]
#[command(after_help = "Examples:
  preclear pin manifests/ --write
  kustomize build overlays/prod | preclear pin - | kubectl apply -f -")]
pub(crate) struct Args {
    /// Manifests: files, folders, or `-` for standard input
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    policy: PolicyArgs,
    /// Change the files in place, instead of printing the result
    #[arg(short, long, conflicts_with_all = ["check", "kustomize"])]
    write: bool,
    /// Write nothing. If something would change, show the diff and exit 1
    #[arg(long)]
    check: bool,
    /// Leave the inputs alone, and write a Kustomize component that pins them
    #[arg(long, value_name = "DIR")]
    kustomize: Option<PathBuf>,
    #[command(flatten)]
    manifests: ManifestArgs,
    /// Move each `tag@digest` to the digest that the tag is now approved with
    #[arg(long)]
    update: bool,
    /// Leave these images as they are: a pattern, `name:tag`, or a placeholder. Repeat it for more
    #[arg(long, value_name = "PATTERN")]
    skip: Vec<Skip>,
    /// `json` prints a list of the changes, instead of manifests or a diff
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
        let options = Options {
            update: self.update,
            skip: self.skip.clone(),
        };

        let policies = self.policy.load()?;
        let trusted = TrustedApprovals::read(&policies, context)?;
        let mut pinned = pin(&trusted, &self.manifests.read(&self.inputs)?, &options)?;
        if !pinned.has_objects() {
            const EMPTY: &str = "the input holds no Kubernetes object";
            // What was to render it has probably failed: that must not pass, or erase a component.
            if self.check || self.kustomize.is_some() {
                pinned.findings.iter().for_each(ui::finding);
                let error = Finding::error(Code::NothingChecked, EMPTY);
                return Err(error.help("check the command that renders it").into());
            }
            pinned
                .findings
                .push(Finding::warning(Code::NothingChecked, EMPTY));
        }
        if self.format == Format::Text {
            pinned.findings.iter().for_each(ui::finding);
        }
        let mut is_refused = pinned.has_errors();
        if self.check || !is_refused {
            is_refused |= self.deliver(&pinned)?;
        }
        if self.format == Format::Json {
            ui::json(&to_json(&pinned, &self.manifests.namespace))?;
        } else if pinned.has_errors() && (self.write || self.kustomize.is_some()) {
            ui::status("Nothing was written.");
        }
        Ok(Exit::refused_if(is_refused))
    }

    /// Prints, writes or checks the result. True if `--check` found a difference.
    fn deliver(&self, pinned: &Pinned) -> Result<bool> {
        let is_text = self.format == Format::Text;
        let updates = match &self.kustomize {
            Some(folder) => pinned.component(folder)?.into_iter().collect(),
            None if self.write || self.check => pinned.updates(),
            None if is_text => return ui::output(self.stream(pinned)).map(|()| false),
            None => return Ok(false),
        };
        for update in &updates {
            if !self.check {
                update.write()?;
            } else if is_text {
                ui::output(diff(update))?;
            }
        }
        if is_text {
            ui::status(self.summary(pinned, &updates));
        }
        Ok(self.check && !updates.is_empty())
    }

    fn stream(&self, pinned: &Pinned) -> Vec<u8> {
        match (self.inputs.as_slice(), pinned.files.as_slice()) {
            ([input], [file]) if !input.is_dir() => file.bytes(),
            _ => pinned.stream().into(),
        }
    }

    fn summary(&self, pinned: &Pinned, updates: &[Update]) -> String {
        let changed = pinned.files.iter().flat_map(|file| &file.changed);
        let images = count(changed.map(|object| object.images.len()).sum(), "image");
        let files = count(updates.len(), "file");
        match (&self.kustomize, self.check) {
            _ if updates.is_empty() => "Nothing to change.".into(),
            (Some(folder), true) => format!("{} is out of date.", folder.display()),
            (Some(folder), false) => format!("Wrote {}, which pins {images}.", folder.display()),
            (None, true) => format!(
                "{images} in {files} would change. Run this with --write in place of --check."
            ),
            (None, false) => format!("Pinned {images} in {files}."),
        }
    }
}

/// It has no context lines, because this goes to a CI log and the next line may hold a password.
fn diff(update: &Update) -> String {
    let name = update.path.display().to_string();
    let diff = TextDiff::from_lines(&update.old, &update.new);
    let diff = diff
        .unified_diff()
        .context_radius(0)
        .header(&name, &name)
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

fn to_json(pinned: &Pinned, default_namespace: &str) -> Value {
    let mut changes = Vec::new();
    for object in pinned.files.iter().flat_map(|file| &file.changed) {
        changes.extend(object.images.iter().map(|image| {
            json!({
                "file": image.location.file(),
                "line": image.location.line(),
                "kind": object.kind,
                "namespace": object.namespace.as_deref().unwrap_or(default_namespace),
                "name": object.name,
                "from": image.from,
                "to": image.to.to_string(),
            })
        }));
    }
    json!({"version": 1, "changes": changes, "problems": pinned.findings})
}
