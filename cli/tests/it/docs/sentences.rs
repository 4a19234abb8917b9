//! Every whole command in a sentence or a table of the manual is run by a test.

use std::collections::BTreeSet;

use preclear_testkit::evidence::Format;
use preclear_testkit::tools::{Set, root};
use regex::{Regex, regex};
use serde_json::json;

use super::{pages, test_sources};
use crate::common::examples::{PINNED, first_sync, manifest};
use crate::manual::{Shell, blocks, read};
use crate::project::{Project, documents};

/// These read like commands, and nobody is to type them as they stand: they name a feature, or a
/// flag of a command whose other arguments are the reader's.
const NAMES: &[&str] = &[
    "az acr login",
    "cosign attest --type custom",
    "cosign attest --type openvex",
    "cosign attest --type vuln",
    "cosign sign --certificate",
    "cosign sign -a",
    "crane pull --format oci",
    "crane pull --format oci --annotate-ref",
    "gh attestation download",
    "gh attestation trusted-root",
    "grype -o json",
    "kubectl apply --server-side",
    "kubectl debug node/…",
    "kubectl get -o json",
    "kubectl get … -A -o json",
    "kubectl rollout restart",
    "notation sign --user-metadata",
    "preclear approve",
    "preclear approve --reverify",
    "preclear live",
    "preclear migrate",
    "trivy image --format cosign-vuln",
    "trivy image --format json",
];
/// The one is this test suite, and the other takes half an hour.
const SCRIPTS: [&str; 2] = ["scripts/test", "scripts/bench"];

/// Preclear's own commands.
fn subcommands() -> Vec<String> {
    let reference = read("docs/reference/commands.md");
    let headings = regex!(r"(?m)^### `(\w+)`$").captures_iter(&reference);
    headings.map(|found| found[1].into()).collect()
}

/// What some Markdown has in backticks, outside its blocks.
fn spans(markdown: &str) -> Vec<String> {
    let prose: String = markdown.split("\n```").step_by(2).collect();
    let quoted = prose.split('`').skip(1).step_by(2);
    quoted
        .map(|span| span.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect()
}

/// The commands in the manual's `sh` blocks, each of which a test runs.
fn commands_in_blocks() -> BTreeSet<String> {
    let mut commands = BTreeSet::new();
    for block in pages().iter().flat_map(|page| blocks(&read(page), "sh")) {
        for part in block.split(['\n', '|']) {
            commands.insert(part.split(" #").next().unwrap().trim().into());
        }
    }
    commands
}

/// `sync --check` and `kubectl debug` only name something. So does anything that is no program.
fn is_whole(span: &str, programs: &BTreeSet<&str>, ours: &[String]) -> bool {
    match span.split(' ').collect::<Vec<_>>()[..] {
        [first, ..] if regex!(r"^(scripts|\.ci)/[\w/-]+\w$").is_match(first) => true,
        ["preclear", _, ..] => true,
        [first, ..] if ours.iter().any(|it| it == first) => false,
        [first, _, _, ..] if programs.contains(first) => true,
        _ => regex!(r"^[a-z][a-z0-9-]*( [a-z-]+)* --?[a-z]").is_match(span),
    }
}

#[test]
fn a_whole_command_is_told_from_a_name() {
    let (programs, ours) = (["git"].into(), ["sync".into()]);
    let text = "`preclear prune`, `git restore\n  approvals`, `other do --it`, `scripts/new`,
        `sync --check`, `git diff`, `mode: warn`, `--base REF`, `scripts/`\n```sh\necho `git log -1`\n```";
    let mut found = spans(text);
    found.retain(|span| is_whole(span, &programs, &ours));
    assert_eq!(
        found,
        [
            "preclear prune",
            "git restore approvals",
            "other do --it",
            "scripts/new"
        ]
    );
}

#[test]
fn a_test_runs_every_whole_command_that_a_sentence_quotes() {
    let (in_blocks, ours, sources) = (commands_in_blocks(), subcommands(), test_sources());
    let calls = regex!(r#"\.quoted\(\s*"([^"]+)""#).captures_iter(&sources);
    let mut listed: BTreeSet<_> = calls.map(|call| call.get(1).unwrap().as_str()).collect();
    listed.extend(NAMES.iter().chain(&SCRIPTS));
    let known = in_blocks.iter().map(String::as_str).chain(listed.clone());
    let programs = known.filter_map(|it| it.split(' ').next()).collect();

    let mut quoted = BTreeSet::new();
    let mut unrun = Vec::new();
    for page in pages() {
        for span in spans(&read(&page)) {
            if is_whole(&span, &programs, &ours)
                && !in_blocks.contains(&span)
                && !listed.contains(span.as_str())
            {
                unrun.push(format!("{page}: {span}"));
            }
            quoted.insert(span);
        }
    }
    assert!(
        unrun.is_empty(),
        "no block has these, and no test gives them to `Shell::quoted`: {unrun:#?}"
    );
    listed.retain(|it| !quoted.contains(*it));
    assert!(listed.is_empty(), "the manual no longer quotes {listed:#?}");
}

#[test]
fn each_flag_that_a_sentence_gives_a_command_is_in_its_help() {
    let flag = regex!(r"--[a-z-]+");
    let manual: Vec<_> = pages()
        .into_iter()
        .map(|page| (read(&page), page))
        .collect();
    let mut checked = 0;
    for command in subcommands() {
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

#[test]
fn those_that_need_no_project_print_what_the_manual_says() {
    let shell = Shell::new();
    let help = shell.quoted("preclear COMMAND --help", &[("COMMAND", "sync")]);
    help.exits(0).says("--check").says("Examples");
    shell
        .quoted("preclear schema", &[])
        .exits(0)
        .says("\"approvers\"");
    shell
        .quoted("preclear schema --target", &[])
        .exits(0)
        .says("\"sources\"");

    // `scripts/check-install` has the real cargo install that package.
    let cargo = format!(
        r#"cargo() {{ grep -x 'name = "preclear"' {:?}/"$4/Cargo.toml"; }}; cargo"#,
        root()
    );
    shell
        .quoted("cargo install --locked --path cli", &[("cargo", &cargo)])
        .exits(0);
}

#[test]
fn those_that_read_standard_input_or_the_history_do_what_the_manual_says() {
    let shell = Shell::new();
    let release = first_sync(&shell);
    shell
        .quoted("git log -- manifests/", &[])
        .exits(0)
        .says("First");

    shell
        .registry
        .push_signed("acme/web", "v2", &release, Format::Bundle);
    let items = documents(&manifest("v2"));
    let list =
        json!({"apiVersion": "config.kubernetes.io/v1", "kind": "ResourceList", "items": items});
    shell
        .project
        .write("web.json", manifest("v2"))
        .write("list.json", list.to_string());
    let krm = || shell.quoted("preclear krm", &[("krm", "krm <list.json")]);
    krm().exits(1).says("web:v2");
    let input = "- --signing-key keys/gate.key <web.json";
    shell.quoted("preclear approve -", &[("-", input)]).exits(0);
    krm().exits(0).says(&PINNED.replace("v1", "v2"));
}

#[test]
fn cosign_prints_the_public_half_of_a_key() {
    let Some(mut shell) = Shell::new().with(Set::Current, "cosign") else {
        return;
    };
    shell.export("COSIGN_PASSWORD", "secret");
    shell.run("preclear init --key-only").exits(0);
    shell.export("KEY", shell.project.read("keys/gate.key"));
    let printed = shell.quoted("cosign public-key --key URI", &[("URI", "env://KEY")]);
    assert_eq!(printed.exits(0).stdout, shell.project.read("keys/gate.pub"));
}
