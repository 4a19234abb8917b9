//! Our reading of awkward YAML, with real kubectl as the judge.

use std::process::Command;

use preclear_model::Source;
use preclear_testkit::process::Run;
use preclear_testkit::tools::{Set, tool};
use preclear_workloads::objects;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::Value;

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "a", "b", "a: ", "b: ", "\n", "\n ", "\n  ", "\n a: ", "\n b: ", "\n - ", "\r", "\r\n", " ", "\t",
    "{", "}", "[", "]", ",", ":", ": ", "?", "? ", "-", "- ", "#", " #", "'", "\"", "\\", "|", ">", "|-",
    "&x ", "*x", "*m", "<<: ", "\n <<: *m", "!", "! ", "!!str ", "!!int ", "!t ", "%", "@", "=", "~",
    "0", "1", "8", ".", "_", "e", "x", "+", "on", "N", "null", "...", "---", "\u{feff}", "\u{a0}", "é",
];
const BRACKETS: [(&str, &str); 5] = [
    ("", ""),
    ("{", "}"),
    ("[", "]"),
    ("\n a: ", ""),
    ("\"", "\""),
];

#[test]
fn text_that_both_accept_means_the_same_to_kubectl() {
    let Some(kubectl) = tool(Set::Current, "kubectl") else {
        return;
    };
    let cases = std::env::var("PROPTEST_CASES").map_or(3000, |cases| cases.parse().unwrap());
    let snippet = (
        select(&BRACKETS[..]),
        prop::collection::vec(select(PIECES), 1..7),
    );
    let mut runner = TestRunner::deterministic();
    let folder = tempfile::tempdir().unwrap();
    let mut ours = Vec::new();
    for _ in 0..cases {
        let ((open, close), pieces) = snippet.new_tree(&mut runner).unwrap().current();
        let (name, value) = (ours.len(), format!("{open}{}{close}", pieces.concat()));
        let text = format!(
            "apiVersion: t.example/v1\nkind: T\nmetadata: {{name: '{name}'}}\nm: &m {{a: m}}\nv: {value}\n"
        );
        if let Ok(read) = objects(&Source::new("f", &text)).collect::<Result<Vec<_>, _>>() {
            std::fs::write(folder.path().join(format!("{name}.yaml")), &text).unwrap();
            ours.push((value, read[0].to_json()));
        }
    }

    let mut command = Command::new(kubectl);
    command
        .env_clear()
        .args(["annotate", "--local", "-o", "json", "none-", "-f"])
        .arg(folder.path());
    let printed = Run::of(&mut command).stdout;
    let (mut compared, mut differences) = (0, Vec::new());
    for mut theirs in serde_json::Deserializer::from_str(&printed)
        .into_iter::<Value>()
        .flatten()
    {
        let name: usize = theirs["metadata"]["name"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap();
        let (value, ours) = &ours[name];
        theirs["metadata"] = ours["metadata"].clone();
        compared += 1;
        if theirs != *ours {
            differences.push(format!(
                "{value:?}: kubectl {}, we {}",
                theirs["v"], ours["v"]
            ));
        }
    }
    assert!(compared > cases / 4, "kubectl read only {compared}");
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
