//! `preclear import`.

use std::path::{Path, PathBuf};

use preclear_importer::{Import, NoteKind, import};
use preclear_model::Finding;
use serde_json::{Value, json};

use crate::failure::{Exit, Result};
use crate::ui::{self, Format};
use crate::{files, inputs};

const EXAMPLE: &str = "\
Example:
  kubectl get clusterimagepolicies -o yaml | preclear import - > preclear.yaml

Exits 1 if something could not be carried over. Its rule then refuses until you edit it.";

/// Turn policies of policy-controller, Kyverno, Gatekeeper or Kubewarden into an ImagePolicy
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub(crate) struct Args {
    /// Files, folders, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    inputs: Vec<PathBuf>,

    /// The public key that may sign off a lock, relative to where you save the policy
    #[arg(long, value_name = "KEY", default_value = "keys/gate.pub")]
    approver: String,

    /// With json, print one object that holds the policy's text and the notes
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Args {
    pub(crate) fn run(self) -> Result {
        // It need not exist yet.
        let key = files::read_source(Path::new(&self.approver)).ok();
        if self.approver.contains("PRIVATE KEY")
            || key.as_ref().is_some_and(|key| key.text().contains("PRIVATE KEY"))
        {
            let error = Finding::error("--approver is a private key");
            return Err(error.help("give the public key, such as keys/gate.pub").into());
        }
        let sources: Vec<_> = inputs::read(&self.inputs)?.into_iter().map(|it| it.source).collect();
        let imported = import(&sources, &self.approver)?;
        if self.format == Format::Json {
            ui::json(&report(&imported))?;
        } else {
            ui::output(&imported.yaml)?;
            imported.notes.iter().for_each(|note| ui::finding(&note.finding()));
            ui::status(summary(&imported));
            if key.is_none() && imported.policies.iter().any(|it| it.needs_approvals()) {
                let path = ui::printable(&self.approver);
                ui::status(format_args!(
                    "Approvals are signed off with the key at {path}. Make one with `preclear init --key-only`, or name yours with --approver."
                ));
            }
        }
        Ok(Exit::refused_if(imported.needs_editing()))
    }
}

fn summary(imported: &Import) -> String {
    let count = |kind| imported.notes.iter().filter(|note| note.kind == kind).count();
    let summary = format!(
        "Wrote {}. Differences from the source: {} stricter, {} looser, {} not imported.",
        ui::count(imported.policies.len(), "policy"),
        count(NoteKind::Stricter),
        count(NoteKind::Looser),
        count(NoteKind::Unsupported),
    );
    if imported.needs_editing() {
        summary + " Each rule marked NOT IMPORTED refuses until you edit it."
    } else {
        summary
    }
}

fn report(imported: &Import) -> Value {
    let notes = imported.notes.iter().map(|note| {
        json!({
            "kind": note.kind,
            "file": note.location.file(),
            "line": note.location.line(),
            "column": note.location.column(),
            "message": note.message,
            "help": note.help,
        })
    });
    json!({"version": 1, "policy": imported.yaml, "notes": notes.collect::<Value>()})
}
