//! `preclear import`.

use std::path::PathBuf;

use preclear_engine::Code;
use preclear_engine::authoring::import::{Import, NoteKind, import};
use preclear_engine::inputs::{self, Exclude};
use preclear_engine::words::count;
use serde_json::{Value, json};

use crate::exit::{Exit, Result};
use crate::ui::{self, Format};

const EXAMPLE: &str = "\
Example:
  kubectl get clusterimagepolicies -o yaml | preclear import - > preclear.yaml

Exits 1 if something could not be carried over. Its rule then refuses until you edit it.";

/// Turn another admission tool's policies into an ImagePolicy
///
/// It reads those of policy-controller, Kyverno, Gatekeeper and Kubewarden.
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub(crate) struct Args {
    /// Read the policies in these files or folders, or on standard input with `-`
    #[arg(required = true, value_name = "FILE")]
    inputs: Vec<PathBuf>,

    /// Let this public key sign approvals off. Its path is relative to where you save the policy
    #[arg(long, value_name = "KEY", default_value = "keys/gate.pub")]
    approver: String,

    /// Take this file as the public half of a key that a policy names by its URI, such as one in a KMS
    #[arg(long = "key", value_name = "URI=FILE", value_parser = uri_and_file)]
    keys: Vec<(String, PathBuf)>,

    /// Print the result in this format. `json` gives one object that holds the policy's text and the notes
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Args {
    pub(crate) fn run(self) -> Result {
        let inputs = inputs::read(&self.inputs, &Exclude::default())?;
        let report = import(&inputs, &self.approver, &self.keys)?;
        let imported = &report.imported;
        if self.format == Format::Json {
            ui::json(&to_json(imported))?;
        } else {
            ui::output(&imported.yaml)?;
            for note in &imported.notes {
                ui::finding(&note.finding());
            }
            ui::status(summary(imported));
            if report.lacks_approver {
                ui::status(format_args!(
                    "Approvals are signed off with the key at {}. Make one with `preclear init --key-only`, or name yours with --approver.",
                    self.approver
                ));
            }
        }
        Ok(Exit::refused_if(imported.needs_editing()))
    }
}

/// A URI can have a `=` of its own, so the last one counts.
fn uri_and_file(text: &str) -> std::result::Result<(String, PathBuf), &'static str> {
    match text.rsplit_once('=') {
        Some((uri, file)) if uri.contains("://") && !file.is_empty() => {
            Ok((uri.into(), file.into()))
        }
        _ => Err("write the key's URI, `=` and a file, such as awskms:///alias/ci=keys/ci.pub"),
    }
}

fn summary(imported: &Import) -> String {
    let notes = |kind| imported.notes.iter().filter(|it| it.kind == kind).count();
    let summary = format!(
        "Wrote {}. Differences from the source: {} stricter, {} looser, {} not imported.",
        count(imported.policies.len(), "policy"),
        notes(NoteKind::Stricter),
        notes(NoteKind::Looser),
        notes(NoteKind::Unsupported),
    );
    if imported.needs_editing() {
        summary + " Each rule marked NOT IMPORTED refuses until you edit it."
    } else {
        summary
    }
}

fn to_json(imported: &Import) -> Value {
    let notes = imported.notes.iter().map(|note| {
        json!({
            "code": Code::ImportNote,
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
