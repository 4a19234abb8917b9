//! Every command in a block of the manual is run by a test.

use std::collections::BTreeSet;

use preclear_testkit::tools::{Set, tool};
use regex::Regex;

use super::{pages, test_sources};
use crate::manual::{Shell, blocks, read, sections};
use crate::project::documents;

/// Its commands are printed from the examples that `findings` runs.
const FINDINGS: &str = "docs/reference/findings.md";
/// The one page that has steps of a pipeline.
const ACTION: &str = "docs/reference/action.md";
/// The one thing that the manual prints and no test runs, because it takes half an hour.
const BENCHMARKS: &str = "scripts/bench";

/// Each page that a test gives to `Page::new` with no edit, and the section if it gives only one.
/// A `Page` fails its test unless every block is run, so these are the commands that are run.
fn parts_that_tests_run() -> BTreeSet<(String, Option<String>)> {
    let call = r#"Page::new\([^,]+,[^,]+,\s*&(?:read|section)\(\s*"([^"]+)"(?:,\s*"([^"]*)")?,?\s*\),?\s*\)"#;
    let call = Regex::new(call).unwrap();
    let mut parts = BTreeSet::new();
    for found in call.captures_iter(&test_sources()) {
        parts.insert((found[1].into(), found.get(2).map(|it| it.as_str().into())));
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
    let step = Regex::new(r"\b(run|script|before_script|after_script):").unwrap();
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
                "sh" | "json" | "toml" | "diff" => {}
                "yaml" => assert!(
                    page == ACTION || !step.is_match(body),
                    "{page}: no test runs:\n{body}"
                ),
                "" | "text" => assert!(!command.is_match(body), "{page}: make this `sh`:\n{body}"),
                _ => panic!("{page}: only `sh` blocks are run, and not `{language}`"),
            }
        }
    }
}

#[test]
fn each_step_of_a_pipeline_leaves_a_login_where_preclear_reads_it() {
    let (Some(crane), Some(helm)) = (tool(Set::Current, "crane"), tool(Set::Current, "helm"))
    else {
        return;
    };
    let mut shell = Shell::new();
    let host = shell.registry.host();
    shell.export("CI_REGISTRY", &host);
    for name in ["PASSWORD", "CI_REGISTRY_USER", "CI_REGISTRY_PASSWORD"] {
        shell.export(name, "made-up");
    }
    // crane takes Docker's flags and asks no server. The loopback registry has no TLS.
    let programs =
        format!(r#"docker() {{ {crane:?} auth "$@"; }}; helm() {{ {helm:?} "$@" --plain-http; }}"#);

    let steps: Vec<_> = blocks(&read(ACTION), "yaml")
        .iter()
        .flat_map(|it| documents(it))
        .collect();
    let [github, gitlab] = steps.try_into().unwrap();
    for (script, registry) in [
        (&github["steps"][0]["run"], "registry.example.com"),
        (&gitlab["preclear-sync"]["before_script"][0], &host),
    ] {
        shell
            .run(&format!("{programs}\n{}", script.as_str().unwrap()))
            .exits(0);
        let logins = shell.run("cat ~/.docker/config.json").json();
        assert!(logins["auths"][registry]["auth"].is_string(), "{logins}");
    }
}
