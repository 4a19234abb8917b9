//! What must be true of the manual as a whole.

mod commands;
mod findings;
mod sentences;

use preclear_testkit::tools::root;
use regex::Regex;

use crate::common::examples::tracked;
use crate::manual::read;

/// The README and every page under `docs/`.
fn pages() -> Vec<String> {
    let mut pages = markdown_files();
    pages.retain(|name| name == "README.md" || name.starts_with("docs/"));
    pages
}

fn markdown_files() -> Vec<String> {
    let mut names = tracked();
    names.retain(|name| name.ends_with(".md"));
    names
}

/// The source of all the tests of the binary.
fn test_sources() -> String {
    let mut names = tracked();
    names.retain(|name| name.starts_with("cli/tests/") && name.ends_with(".rs"));
    names.iter().map(|name| read(name)).collect()
}

/// The anchors that GitHub gives a page's headings.
fn anchors(markdown: &str) -> Vec<String> {
    let prose: String = markdown.split("\n```").step_by(2).collect();
    let headings = prose.lines().filter(|line| line.starts_with('#'));
    headings
        .map(|line| {
            let words = line
                .trim_start_matches(['#', ' '])
                .to_lowercase()
                .replace(' ', "-");
            words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
        })
        .collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]+))?\)").unwrap();
    let mut broken = Vec::new();
    for page in markdown_files() {
        for found in link.captures_iter(&read(&page)) {
            let mut target = root().join(&page);
            if !found[1].is_empty() {
                target.set_file_name(&found[1]);
            }
            let resolves = match found.get(2) {
                None => target.exists(),
                Some(anchor) => std::fs::read_to_string(target)
                    .is_ok_and(|text| anchors(&text).iter().any(|it| it == anchor.as_str())),
            };
            if !resolves {
                broken.push(format!("{page}: {}", &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_index_lists_every_page() {
    let index = read("docs/README.md");
    for page in pages().iter().filter(|page| !page.ends_with("README.md")) {
        let link = format!("]({})", page.trim_start_matches("docs/"));
        assert!(
            index.contains(&link),
            "docs/README.md has no link to {page}"
        );
    }
}

#[test]
fn guides_and_concepts_have_under_16_000_words() {
    let words: usize = pages()
        .iter()
        .filter(|page| page.starts_with("docs/guides/") || page.starts_with("docs/concepts/"))
        .map(|page| read(page).split_whitespace().count())
        .sum();
    assert!((1..16_000).contains(&words), "they have {words}");
}
