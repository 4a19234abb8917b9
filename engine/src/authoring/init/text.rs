//! The text of a new preclear.yaml: a policy of the library, with what the options add to it.
//!
//! The library's policies are ours and all laid out alike, so plain text edits are safe here.

use std::path::Path;

use serde_json::Value;

use super::{OUTPUT, Options, Provider, SCHEMA, TARGET_SCHEMA, Template};
use crate::{Code, Finding};

pub(super) fn policy_file(
    folder: &Path,
    template: &Template,
    options: &Options,
) -> Result<String, Finding> {
    let text = template.policy.replace("\r\n", "\n");
    let mut documents: Vec<_> = text.split("---\n").map(|it| policy(it, options)).collect();
    if options.has_target() {
        documents.push(target(folder, options)?);
    }
    Ok(documents.join("---\n"))
}

fn policy(text: &str, options: &Options) -> String {
    let mut text = text.to_owned();
    if options.makes_key {
        // Where the sign-off key is optional, its three lines are comments.
        for line in ["signers:", "  gate:", "approvers:"] {
            text = text.replace(&format!("  # {line}"), &format!("  {line}"));
        }
    }
    if let Some(provider) = options.provider {
        if !text.contains("\n  namespaces:\n") {
            text = insert_after(&text, "spec:", "  namespaces:\n");
        }
        text = insert_after(&text, "  namespaces:", &exclusions(provider));
    }
    if options.has_target() {
        let name = text
            .lines()
            .find_map(|line| line.strip_prefix("  name: "))
            .unwrap_or_default();
        let fields = format!("  approvals: approvals/{name}/\n  retention: {{keep: 3}}\n");
        text = insert_after(&text, "spec:", &fields);
    }
    editor_hint(SCHEMA) + &text
}

fn exclusions(provider: &Provider) -> String {
    let mut text = format!(
        "    # The namespaces of {}'s own components. Any image may run in them, so limit who can\n    \
         # create such a namespace, or a Pod in one.\n    exclude:\n",
        provider.name
    );
    for name in provider.namespaces {
        text += &format!("      - \"{name}\"\n");
    }
    text
}

fn insert_after(text: &str, line: &str, lines: &str) -> String {
    text.replacen(&format!("\n{line}\n"), &format!("\n{line}\n{lines}"), 1)
}

fn target(folder: &Path, options: &Options) -> Result<String, Finding> {
    let mut text = editor_hint(TARGET_SCHEMA);
    text += "apiVersion: preclear.dev/v1\nkind: Target\nmetadata:\n  name: cluster\n";
    text += "spec:\n  sources:\n";
    for source in &options.sources {
        // A JSON string is a YAML string, whatever the path holds.
        let path = Value::from(seen_from(folder, source)?);
        let field = if source.join("Chart.yaml").is_file() {
            "chart: "
        } else if preclear_sources::is_helmfile(source) {
            "helmfile: "
        } else {
            ""
        };
        text += &format!("    - {field}{path}\n");
    }
    if options.reads_cluster {
        text += "    - {cluster: {}}\n";
    }
    Ok(text + &format!("  output: {OUTPUT}\n"))
}

/// A Target's paths are relative to its file, and have `/` on every system.
fn seen_from(folder: &Path, source: &Path) -> Result<String, Finding> {
    let relative = || {
        let folder = std::path::absolute(Path::new(".").join(folder)).ok()?;
        let path = pathdiff::diff_paths(std::path::absolute(source).ok()?, folder)?;
        let names: Option<Vec<_>> = path.iter().map(|name| name.to_str()).collect();
        path.is_relative().then_some(names?.join("/"))
    };
    match relative() {
        Some(path) if path.is_empty() => Ok(".".into()),
        Some(path) => Ok(path),
        None => {
            let message = format!("{} cannot be written as a relative path", source.display());
            let help = "run `init` in the folder for the policy, and name the source from there";
            Err(Finding::error(Code::InvalidUsage, message).help(help))
        }
    }
}

/// An editor takes the hint for one document only.
fn editor_hint(schema: &str) -> String {
    format!("# yaml-language-server: $schema={schema}\n")
}
