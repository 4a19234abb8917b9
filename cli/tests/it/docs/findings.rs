//! The page of findings is printed from the codes and their examples, and the examples are true.

use preclear_engine::Code;
use preclear_testkit::generated::assert_is_current;
use preclear_testkit::tools::Set;
use similar::{ChangeTag, TextDiff};

use crate::common::findings::{Example, Stage, Step, examples, project};
use crate::manual::Shell;

const REGENERATE: &str =
    "INSTA_UPDATE=always cargo test --workspace --test it the_page_of_findings";
const INTRODUCTION: &str = "\
# Findings

Every error, warning and note is a finding, and has a code. Text output gives it on the finding's last line, after `code:`, and
[JSON and SARIF](json.md) have a field for it. A code never changes, so a script may match on it. The wording of a message may change.
A refusal by `check` or `audit` always has the code `image-policy`.

Each code below has one example of its cause and cure, which a test runs. The examples start from [one small project](#the-project).
";
const PROJECT: &str = "\
## The project

In the registry, `release` has signed every image under `ghcr.io/acme` but `web:unsigned`. These steps approve and pin `web:v1`.
";

#[test]
fn the_page_of_findings_is_what_the_codes_and_their_examples_give() {
    let mut parts = vec![
        "<!-- Generated from finding/src/code.rs and cli/tests/findings/. Do not edit. -->".into(),
        INTRODUCTION.into(),
    ];
    for (code, example) in examples() {
        parts.push(format!("## `{code}`"));
        parts.push(format!("{} {}", code.meaning(), code.remedy()));
        parts.extend(labelled("Before", &example.before));
        parts.extend(labelled("After", &example.after));
        if example.command().is_some() && example.repeats_its_command() {
            parts.push("The same command now passes.".into());
        }
    }
    parts.push(PROJECT.into());
    parts.extend(project().iter().map(markdown));

    let parts: Vec<_> = parts.iter().map(|part| part.trim_end()).collect();
    assert_is_current(
        "docs/reference/findings.md",
        &(parts.join("\n\n") + "\n"),
        REGENERATE,
    );
}

/// A first sentence goes on the label's line.
fn labelled(label: &str, steps: &[Step]) -> Vec<String> {
    let mut parts: Vec<_> = steps.iter().map(markdown).collect();
    match steps.first() {
        Some(Step::Say { say, .. }) => parts[0] = format!("**{label}.** {say}"),
        _ => parts.insert(0, format!("**{label}.**")),
    }
    parts
}

fn markdown(step: &Step) -> String {
    match step {
        Step::Say { say, .. } => say.clone(),
        Step::Write { file, text } => format!("```yaml\n# {file}\n{text}```"),
        Step::Edit { file, from, to } => format!("```diff\n # {file}\n{}```", diff(from, to)),
        Step::Run { run: script } | Step::Instead { instead: script } => {
            format!("```sh\n{}\n```", script.trim_end())
        }
    }
}

fn diff(from: &str, to: &str) -> String {
    let (from, to): (Vec<_>, Vec<_>) = (from.lines().collect(), to.lines().collect());
    let mut text = String::new();
    for change in TextDiff::from_slices(&from, &to).iter_all_changes() {
        let sign = match change.tag() {
            ChangeTag::Delete => '-',
            ChangeTag::Insert => '+',
            ChangeTag::Equal => ' ',
        };
        text += &format!("{sign}{}\n", change.value());
    }
    text
}

#[test]
fn only_a_bug_has_no_example_that_runs() {
    let mut unrun = examples();
    unrun.retain(|(_, example)| example.command().is_none());
    let codes: Vec<_> = unrun.into_iter().map(|(code, _)| code).collect();
    assert_eq!(codes, [Code::Internal]);
}

fn check_each(shell: Shell, is_wanted: impl Fn(&Example) -> bool) {
    let stage = Stage::new(shell);
    let mut wanted = examples();
    wanted.retain(|(_, it)| it.command().is_some() && !it.cluster && is_wanted(it));
    assert!(!wanted.is_empty());
    let mut failures = String::new();
    for (code, example) in wanted {
        if let Err(why) = stage.check(code, &example) {
            failures += &format!("\n== {code}: {why}");
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn each_before_gives_its_finding_and_each_after_does_not() {
    check_each(Shell::new(), |example| example.needs.is_empty());
}

#[test]
fn the_same_holds_for_the_examples_that_render() {
    let shell = Shell::new().with(Set::Current, "kustomize");
    if let Some(shell) = shell.and_then(|it| it.with(Set::Current, "helm")) {
        check_each(shell, |example| !example.needs.is_empty());
    }
}
