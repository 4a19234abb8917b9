//! `preclear pin`.

mod kustomize;
mod report;

use std::path::{Path, PathBuf};

use preclear_model::Finding;

use crate::failure::{Exit, Result};
use crate::pinning::{self, File, Options};
use crate::policies::PolicyArgs;
use crate::ui::{self, Format};
use crate::{files, inputs, locks};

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
    namespace: inputs::NamespaceArg,
    #[command(flatten)]
    options: Options,
    /// `json` prints a list of the changes, instead of manifests or a diff
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

/// A file that a run would change.
struct Update {
    path: PathBuf,
    old: String,
    new: String,
    bytes: Vec<u8>,
}

impl Args {
    pub(crate) fn run(self) -> Result {
        if self.write && self.inputs.iter().any(|input| input == Path::new("-")) {
            let error = Finding::error("--write cannot change standard input");
            return Err(error.help("leave --write out, and redirect the output").into());
        }
        let policies = self.policy.load()?;
        let approvals = locks::approvals(&policies)?;

        let inputs = inputs::read(&self.inputs)?;
        let mut pinned =
            pinning::pin(&inputs, &policies, &approvals, self.namespace.get(), &self.options)?;
        if !pinned.files.iter().any(|file| file.has_objects) {
            const EMPTY: &str = "the input holds no Kubernetes object";
            // What was to render it has probably failed: that must not pass, or erase a component.
            if self.check || self.kustomize.is_some() {
                return Err(Finding::error(EMPTY).help("check the command that renders it").into());
            }
            pinned.findings.push(Finding::warning(EMPTY));
        }
        if self.format == Format::Text {
            pinned.findings.iter().for_each(ui::finding);
        }
        let exit = match pinned.has_errors() {
            true if !self.check => Exit::Refused,
            has_errors => Exit::refused_if(self.deliver(&pinned.files)? || has_errors),
        };
        if self.format == Format::Json {
            ui::json(&report::json(&pinned, self.namespace.get()))?;
        } else if pinned.has_errors() && (self.write || self.kustomize.is_some()) {
            ui::status("Nothing was written.");
        }
        Ok(exit)
    }

    /// Prints, writes or checks the result. True if `--check` found a difference.
    fn deliver(&self, pinned: &[File<'_>]) -> Result<bool> {
        let is_text = self.format == Format::Text;
        let updates = match &self.kustomize {
            Some(folder) => kustomize::update(folder, pinned)?.into_iter().collect(),
            None if self.write || self.check => updates_in_place(pinned),
            None if is_text => return ui::output(self.stream(pinned)).map(|()| false),
            None => return Ok(false),
        };
        for update in &updates {
            if !self.check {
                files::write_atomic(&update.path, &update.bytes)?;
            } else if is_text {
                ui::output(report::diff(update))?;
            }
        }
        if is_text {
            ui::status(self.summary(pinned, &updates));
        }
        Ok(self.check && !updates.is_empty())
    }

    fn stream(&self, pinned: &[File<'_>]) -> Vec<u8> {
        match (self.inputs.as_slice(), pinned) {
            ([input], [file]) if !input.is_dir() => file.bytes(),
            _ => report::stream(pinned).into(),
        }
    }

    fn summary(&self, pinned: &[File<'_>], updates: &[Update]) -> String {
        let changed = pinned.iter().flat_map(|file| &file.changed);
        let images = ui::count(changed.map(|object| object.images.len()).sum(), "image");
        let files = ui::count(updates.len(), "file");
        match (&self.kustomize, self.check) {
            _ if updates.is_empty() => "Nothing to change.".into(),
            (Some(folder), true) => format!("{} is out of date.", folder.display()),
            (Some(folder), false) => format!("Wrote {}, which pins {images}.", folder.display()),
            (None, true) => {
                format!(
                    "{images} in {files} would change. Run this with --write in place of --check."
                )
            }
            (None, false) => format!("Pinned {images} in {files}."),
        }
    }
}

fn updates_in_place(pinned: &[File<'_>]) -> Vec<Update> {
    let changed = pinned.iter().filter(|file| file.result.text() != file.input.source.text());
    let update = |file: &File<'_>| Update {
        path: file.input.path.clone().unwrap_or_else(|| file.result.name().into()),
        old: file.input.source.text().into(),
        new: file.result.text().into(),
        bytes: file.bytes(),
    };
    changed.map(update).collect()
}
