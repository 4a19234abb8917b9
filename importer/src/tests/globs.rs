//! Imported patterns against the source tool's own matching, on generated ones.

use preclear_model::policy::Verdict;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{NoteKind, POD, imported};
use crate::glob::{wildcard_matches, wildcard_regex};

fn joined(pieces: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(pieces), 1..=most).prop_map(|chosen| chosen.concat())
}

/// Every image over a few hosts, paths and endings, as Kyverno writes it.
fn images() -> Vec<String> {
    let mut images = Vec::new();
    for host in [
        "a.io",
        "a.io.b",
        "b.a.io",
        "a:50",
        "a.io:50",
        "localhost",
        "docker.io",
    ] {
        for path in ["a/a", "a/b", "ab/b/a", "b/a-b", "b/a.io"] {
            images.extend(
                [":a", ":b", ":50", "@D"].map(|end| super::expand(&format!("{host}/{path}{end}"))),
            );
        }
    }
    images
}

const PIECES: &[&str] = &[
    "a",
    "b",
    "a.io",
    "docker.io",
    "local",
    "/",
    "/",
    "*",
    "*",
    "?",
    ":",
    ":5",
    "@",
    "-",
];

fn says_looser(import: &super::Import) -> bool {
    import
        .notes
        .iter()
        .any(|note| note.kind == NoteKind::Looser)
}

proptest! {
    #![proptest_config(Config { cases: 150, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn what_a_kyverno_rule_covers_is_still_covered_or_the_import_says_so(glob in joined(PIECES, 5), skip in joined(PIECES, 5)) {
        let import = imported(&super::kyverno::entry(&format!(
            "{{imageReferences: ['{glob}', b.a.io/*], skipImageReferences: ['{skip}'], attestors: [{{entries: [{{keys: {{publicKeys: \"KEY_A\"}}}}]}}]}}"
        )));
        for image in images() {
            let covered = (wildcard_matches(&glob, &image) || image.starts_with("b.a.io/")) && !wildcard_matches(&skip, &image);
            if covered && import.verdict(POD, &image) != Verdict::Deny {
                prop_assert!(says_looser(&import), "{image} under\n{}", import.yaml);
            }
        }
    }

    #[test]
    fn a_validate_pattern_differs_only_where_a_note_on_that_pattern_says_so(first in joined(PIECES, 5), second in joined(PIECES, 4), form in 0..4usize) {
        let text = [format!("{first} | {second}"), format!("!{first}"), format!("{first} & !{second}"), format!("!{first} | {second}")];
        let import = imported(&super::checks::pattern(&text[form]));
        let is_particular = |note: &&crate::Note| !note.message.contains("image volumes") && !note.message.contains("spelling");
        let matchers = [&first, &second].map(|glob| regex::Regex::new(&format!("^{}$", wildcard_regex(glob))).unwrap());
        for image in images().into_iter().filter(|image| !import.needs_editing() && !image.starts_with("docker.io/")) {
            let [a, b] = [&matchers[0], &matchers[1]].map(|matcher| matcher.is_match(&image));
            let before = [a || b, !a, a && !b, !a || b][form];
            let now = import.verdict(POD, &image) == Verdict::Admit;
            let kind = if now { NoteKind::Looser } else { NoteKind::Stricter };
            prop_assert!(before == now || import.notes.iter().filter(is_particular).any(|note| note.kind == kind), "{image} under\n{}", import.yaml);
        }
    }

    #[test]
    fn a_gatekeeper_prefix_differs_only_where_the_import_says_so(prefix in joined(&["a", "b", "a.io", ".", "local", "/", "/", ":", ":5", "@"], 4), allows: bool) {
        let kind = if allows { "K8sAllowedRepos" } else { "K8sDisallowedRepos" };
        let import = super::gatekeeper::constraint(kind, &format!("parameters: {{repos: ['{prefix}']}}"));
        // Docker Hub's names have other spellings, which the import rightly treats alike.
        for image in images().into_iter().filter(|image| !image.starts_with("docker.io/")) {
            let before = image.starts_with(&prefix) == allows;
            let now = import.verdict(POD, &image) == Verdict::Admit;
            let kind = if now { NoteKind::Looser } else { NoteKind::Stricter };
            prop_assert!(before == now || import.notes.iter().any(|note| note.kind == kind), "{image} under\n{}", import.yaml);
        }
    }
}
