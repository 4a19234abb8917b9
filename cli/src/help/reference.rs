//! Prints the manual's list of commands from the same definitions as `--help`.

use std::collections::BTreeSet;

use clap::{Arg, Command, CommandFactory};
use preclear_testkit::generated::assert_is_current;

use super::GROUPS;

const REGENERATE: &str = "INSTA_UPDATE=always cargo test --workspace --bin preclear";
const INTRODUCTION: &str = "\
<!-- Generated from the definitions in cli/src/. Do not edit. -->

# Commands

This page lists every command and flag. `preclear COMMAND --help` gives the same with examples, and
[what all commands share](cli.md) has the exit codes.
";
/// The heading in `--help` of the flags that the page lists only once.
const REGISTRIES: &str = "Registries";
/// The pages that say more, each with its commands.
const DETAILS: [(&str, &[&str]); 8] = [
    ("library.md", &["init", "test"]),
    ("sync.md", &["sync", "prune"]),
    ("apply.md", &["apply", "revoke", "except"]),
    ("find.md", &["explain", "find"]),
    ("audit.md", &["audit"]),
    ("diff.md", &["diff"]),
    ("import.md", &["import"]),
    (
        "stages.md",
        &[
            "approve", "verify", "pin", "compile", "check", "build", "krm",
        ],
    ),
];

#[test]
fn the_page_of_commands_is_what_their_definitions_give() {
    let mut cli = crate::Cli::command();
    cli.build();
    let mut page = String::from(INTRODUCTION);
    let mut registry_rows = BTreeSet::new();
    for (heading, names) in GROUPS {
        page += &format!("\n## {heading}\n");
        for name in names {
            let command = cli.find_subcommand_mut(name).unwrap();
            page += &section(command);
            registry_rows.insert(table(command, is_for_registries));
        }
    }
    registry_rows.remove("");
    assert_eq!(
        registry_rows.len(),
        1,
        "commands differ in their registry flags"
    );

    page += "\n## Registry flags\n\n[Registries](registries.md) says more about these.\n";
    page.extend(registry_rows);
    page += "\n## Flags of every command\n";
    page += &table(&cli, Arg::is_global_set);
    assert_is_current("docs/reference/commands.md", &page, REGENERATE);
}

fn is_for_registries(argument: &Arg) -> bool {
    argument.get_help_heading() == Some(REGISTRIES)
}

fn section(command: &mut Command) -> String {
    let usage = command.render_usage();
    let name = command.get_name();
    let about = command.get_long_about().or(command.get_about()).unwrap();
    let mut text = format!("\n### `{name}`\n\n{}", sentences(about));
    if let Some((page, _)) = DETAILS.iter().find(|(_, names)| names.contains(&name)) {
        text += &format!(" See [the details]({page}).");
    }
    text += &format!("\n\n```text\n{usage}\n```\n");
    text += &table(command, |it| {
        !it.is_global_set() && !is_for_registries(it) && it.get_id() != "help"
    });
    if command.get_arguments().any(is_for_registries) {
        text += "\nIt also takes [the registry flags](#registry-flags).\n";
    }
    text
}

/// Nothing, if no argument is wanted.
fn table(command: &Command, is_wanted: impl Fn(&Arg) -> bool) -> String {
    let arguments = command
        .get_arguments()
        .filter(|it| is_wanted(it) && !it.is_hide_set());
    let rows: String = arguments.map(row).collect();
    if rows.is_empty() {
        return rows;
    }
    format!("\n| Argument | Effect |\n|---|---|\n{rows}")
}

fn row(argument: &Arg) -> String {
    let mut effect = sentences(argument.get_long_help().or(argument.get_help()).unwrap());
    if argument.get_action().takes_values() {
        let values = argument.get_possible_values();
        let values: Vec<_> = values.iter().map(|it| it.get_name()).collect();
        if !values.is_empty() {
            effect += &format!(" One of `{}`.", values.join("`, `"));
        }
        if let [default] = argument.get_default_values() {
            effect += &format!(" The default is `{}`.", default.display());
        }
    }
    if let Some(variable) = argument.get_env() {
        effect += &format!(" `{}` sets it too.", variable.display());
    }
    let short = argument
        .get_short()
        .map(|it| format!("`-{it}`, "))
        .unwrap_or_default();
    format!("| {short}`{argument}` | {} |\n", effect.replace('|', "\\|"))
}

/// Help text as one line of Markdown, in which only its backticks have a meaning.
fn sentences(help: &impl ToString) -> String {
    let help = help.to_string();
    let paragraphs: Vec<_> = help
        .split("\n\n")
        .map(|it| format!("{}.", it.trim().trim_end_matches('.').replace('\n', " ")))
        .collect();
    let mut text = String::new();
    let mut is_code = false;
    for character in paragraphs.join(" ").chars() {
        is_code ^= character == '`';
        if !is_code && "*<[".contains(character) {
            text.push('\\');
        }
        text.push(character);
    }
    text
}
