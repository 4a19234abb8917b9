//! What every command shares: help, completions, colour and pipes.

use std::process::Stdio;

use preclear_testkit::api::pod;
use preclear_testkit::process::Run;

use crate::approved::{Approved, OURS};
use crate::project::Project;

/// The commands that the first page of help lists, in its order.
fn listed(help: &str) -> Vec<&str> {
    let groups = help.split("\nOptions:").next().unwrap();
    let rows = groups.lines().filter(|line| line.starts_with("  "));
    rows.filter_map(|row| row.split_whitespace().next())
        .collect()
}

#[test]
fn help_lists_every_command_once_with_the_everyday_ones_first() {
    let project = Project::new();
    let run = project.run("--help").exits(0);
    let help = run.says("Everyday:\n  init ").says("could not find out");
    let mut listed = listed(&help.stdout);
    assert_eq!(listed[..3], ["init", "sync", "apply"]);
    assert!(help.stdout.lines().all(|line| line.chars().count() <= 100));

    // The completion script has all of clap's commands, whichever groups there are.
    let script = project.run("completions bash").exits(0).stdout;
    let cases = script.lines().map(str::trim);
    let cases = cases.filter_map(|line| line.strip_prefix("preclear,")?.strip_suffix(')'));
    let mut commands: Vec<_> = cases.filter(|name| *name != "help").collect();
    commands.sort_unstable();
    listed.sort_unstable();
    assert_eq!(listed, commands);
}

#[test]
fn every_command_has_an_example_in_its_help() {
    let project = Project::new();
    for command in listed(&project.run("--help").exits(0).stdout) {
        let help = project.run(&format!("{command} --help")).exits(0).stdout;
        let example = help.split("\nExample").nth(1).unwrap_or_default();
        assert!(
            example.contains(&format!("preclear {command}")),
            "{command} has no example"
        );
    }
}

const CONSTRAINT: &str = "apiVersion: constraints.gatekeeper.sh/v1beta1
kind: K8sImageDigests
metadata: {name: digests}
";

/// A project in which tagged.json can be pinned, and is refused as it is.
fn refusing() -> Approved {
    let project = Approved::new(OURS, &[format!("r.test/web:v1@sha256:{}", "a".repeat(64))]);
    project.write("tagged.json", pod("shop", &["r.test/web:v1"]).to_string());
    project.write("constraint.yaml", CONSTRAINT);
    project
}

#[test]
fn a_closed_pipe_changes_neither_the_exit_code_nor_the_messages() {
    let project = refusing();
    project.run("init allowed-registries -o library").exits(0);
    project.run("compile -o out").exits(0);
    for (arguments, code) in [
        ("--help", 0),
        ("schema", 0),
        ("completions zsh", 0),
        ("init", 0),
        ("import constraint.yaml", 0),
        ("pin tagged.json", 0),
        ("pin tagged.json --check", 1),
        ("check tagged.json", 1),
        ("check tagged.json --explain", 1),
        ("check tagged.json --format json", 1),
        ("check tagged.json --format sarif", 1),
        ("check tagged.json --format github", 1),
        ("audit tagged.json", 1),
        ("diff preclear.yaml library/preclear.yaml", 0),
        ("test library -p library/preclear.yaml --format json", 0),
        ("compile -o out --format json", 0),
        ("prune --keep 1 --dry-run --format json", 0),
        ("approve --image unmatched.test/web:v1 --format json", 1),
        ("verify --image unmatched.test/web:v1 --format json", 1),
    ] {
        let open = project.run(arguments).exits(code);
        assert!(!open.stdout.is_empty(), "`{arguments}` prints nothing");
        let closed = || Stdio::from(std::io::pipe().unwrap().1);
        let mut command = project.command();
        let run = command
            .args(arguments.split(' '))
            .stdout(closed())
            .output()
            .unwrap();
        let messages = String::from_utf8(run.stderr).unwrap();
        assert_eq!(
            (run.status.code(), messages),
            (Some(code), open.stderr),
            "{arguments}"
        );
        assert_eq!(
            command.stderr(closed()).status().unwrap().code(),
            Some(code),
            "{arguments}"
        );
    }
}

#[test]
fn colour_appears_only_when_asked_for_and_no_color_wins() {
    let project = refusing();
    // Help, a usage error, a finding on standard output, and one on standard error.
    for arguments in [
        "--help",
        "no-such-command",
        "check tagged.json",
        "check missing.yaml",
    ] {
        let is_coloured = |variables: &[&str]| {
            let mut command = project.command();
            command
                .args(arguments.split(' '))
                .envs(variables.iter().map(|name| (name, "1")));
            Run::of(&mut command).all().contains('\x1b')
        };
        assert!(!is_coloured(&[]), "{arguments}");
        assert!(is_coloured(&["CLICOLOR_FORCE"]), "{arguments}");
        assert!(!is_coloured(&["CLICOLOR_FORCE", "NO_COLOR"]), "{arguments}");
    }
}
