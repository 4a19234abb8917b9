//! The text of a new preclear.yaml: a policy, with what the options add to it.
//!
//! The policies that `init` starts from are ours and all laid out alike, so plain text edits are
//! safe here.

use super::{Options, Provider, SCHEMA};

/// `targets` is the text of their documents, which may be empty.
pub(super) fn policy_file(policies: &str, targets: &str, options: &Options) -> String {
    let has_target = !targets.is_empty();
    let mut documents: Vec<_> = policies
        .replace("\r\n", "\n")
        .split("---\n")
        .map(|text| policy(text, has_target, options))
        .collect();
    if has_target {
        documents.push(targets.into());
    }
    documents.join("---\n")
}

fn policy(text: &str, has_target: bool, options: &Options) -> String {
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
    if has_target {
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

/// An editor takes the hint for one document only.
pub(super) fn editor_hint(schema: &str) -> String {
    format!("# yaml-language-server: $schema={schema}\n")
}
