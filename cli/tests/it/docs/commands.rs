//! Every command that the manual prints is run by a test.

use std::collections::BTreeSet;

use regex::Regex;

use super::pages;
use crate::common::examples::tracked;
use crate::manual::{blocks, read, sections};
use crate::project::Project;

/// Its commands are printed from the examples that `findings` runs.
const FINDINGS: &str = "docs/reference/findings.md";
/// The one thing that the manual prints and no test runs, because it takes half an hour.
const BENCHMARKS: &str = "scripts/bench";

/// Each page that a test gives to `Page::new` with no edit, and the section if it gives only one.
/// A `Page` fails its test unless every block is run, so these are the commands that are run.
fn parts_that_tests_run() -> BTreeSet<(String, Option<String>)> {
    let call = r#"Page::new\([^,]+,[^,]+,\s*&(?:read|section)\(\s*"([^"]+)"(?:,\s*"([^"]*)")?,?\s*\),?\s*\)"#;
    let call = Regex::new(call).unwrap();
    let mut parts = BTreeSet::new();
    for file in tracked() {
        if file.starts_with("cli/tests/") && file.ends_with(".rs") {
            for found in call.captures_iter(&read(&file)) {
                parts.insert((found[1].into(), found.get(2).map(|it| it.as_str().into())));
            }
        }
    }
    parts
}

#[test]
fn a_test_runs_every_shell_block_as_it_is_printed() {
    let run = parts_that_tests_run();
    let mut unrun = Vec::new();
    for page in pages() {
        if page == FINDINGS || run.contains(&(page.clone(), None)) {
            continue;
        }
        for (heading, text) in sections(&read(&page)) {
            if run.contains(&(page.clone(), Some(heading))) {
                continue;
            }
            for block in blocks(&text, "sh") {
                if !block.lines().all(|line| line.starts_with(BENCHMARKS)) {
                    unrun.push(format!("{page}:\n{block}"));
                }
            }
        }
    }
    assert!(
        unrun.is_empty(),
        "no test gives these to `Page::new`, with `&read(PAGE)` or `&section(PAGE, HEADING)`:\n\n{}",
        unrun.join("\n")
    );
}

#[test]
fn no_command_hides_in_another_kind_of_block() {
    let command = Regex::new(r"(?m)^(\$ |(preclear|kubectl|cosign|helm|git|cargo) )").unwrap();
    for page in pages() {
        let text = read(&page);
        assert!(
            !text.contains(" ```"),
            "{page}: start each fence at the left margin"
        );
        assert_eq!(
            text.matches("\n```").count() % 2,
            0,
            "{page}: a block is not closed"
        );
        for block in text.split("\n```").skip(1).step_by(2) {
            let (language, body) = block.split_once('\n').unwrap();
            match language {
                "sh" | "yaml" | "json" | "toml" | "diff" => {}
                "" | "text" => assert!(!command.is_match(body), "{page}: make this `sh`:\n{body}"),
                _ => panic!("{page}: only `sh` blocks are run, and not `{language}`"),
            }
        }
    }
}

#[test]
fn each_flag_that_a_sentence_gives_a_command_is_in_its_help() {
    let heading = Regex::new(r"(?m)^### `(\w+)`$").unwrap();
    let flag = Regex::new(r"--[a-z-]+").unwrap();
    let manual: Vec<_> = pages()
        .into_iter()
        .map(|page| (read(&page), page))
        .collect();
    let reference = read("docs/reference/commands.md");
    let mut checked = 0;
    for found in heading.captures_iter(&reference) {
        let command = &found[1];
        let help = Project::new()
            .run(&format!("{command} --help"))
            .exits(0)
            .stdout;
        let known: BTreeSet<_> = flag.find_iter(&help).map(|it| it.as_str()).collect();
        let quoted = Regex::new(&format!("`(?:preclear )?{command} [^`|]*`")).unwrap();
        for (text, page) in &manual {
            for usage in quoted.find_iter(text).map(|it| it.as_str()) {
                for name in flag.find_iter(usage) {
                    assert!(known.contains(name.as_str()), "{page}: {usage}");
                    checked += 1;
                }
            }
        }
    }
    assert!(checked > 0);
}
