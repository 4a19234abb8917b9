//! The comments that say what the CEL does not: the order of approvals, their tags and indexes.
//!
//! They take no room in an object, and approve nothing. They let `revoke` find an image's other
//! names when the records cannot.

use std::collections::{BTreeMap, HashMap};

use preclear_model::approval::Approvals;
use preclear_model::approval::Release;
use preclear_model::image::Repository;

const HEADING: &str =
    "# The approvals, newest first, with their tags and the indexes that they came through.";

const BEFORE_REPOSITORY: &str = "# ";
const BEFORE_RELEASE: &str = "#   ";
const BEFORE_INDEX: &str = "via=";
/// The hex digits that stand for a digest.
const DIGITS: usize = 16;

pub(crate) fn write(approvals: &Approvals) -> String {
    let mut lines = vec![HEADING.to_owned()];

    for (repository, releases) in approvals.releases() {
        lines.push(format!("{BEFORE_REPOSITORY}{repository}"));
        for release in releases {
            let tags = release.tags.iter().map(|tag| format!(" {tag}"));
            let indexes = release
                .via
                .iter()
                .map(|index| format!(" {BEFORE_INDEX}{index}"));
            lines.push(format!(
                "{BEFORE_RELEASE}{}{}",
                short(release),
                tags.chain(indexes).collect::<String>()
            ));
        }
    }
    lines.join("\n") + "\n"
}

/// Takes the files of one policy, in which each digest that a note stands for is written in full.
pub(super) fn read(files: &[&str]) -> BTreeMap<Repository, Vec<Release>> {
    let words = files
        .iter()
        .flat_map(|text| text.split(|c: char| !c.is_ascii_hexdigit()));
    let hexes: HashMap<_, _> = words
        .filter(|word| word.len() == 64)
        .map(|hex| (&hex[..DIGITS], hex))
        .collect();
    let release = |note: &str| {
        let mut words = note.split_whitespace();
        let mut release = Release::new(
            format!("sha256:{}", hexes.get(words.next()?)?)
                .parse()
                .ok()?,
        );
        for word in words {
            match word.strip_prefix(BEFORE_INDEX) {
                Some(index) => release.via.extend(index.parse().ok()),
                None => release.tags.extend(word.parse().ok()),
            }
        }
        Some(release)
    };

    let mut all = BTreeMap::<_, Vec<_>>::new();
    let mut repository: Option<Repository> = None;
    for line in files
        .iter()
        .flat_map(|text| text.lines().skip_while(|line| *line != HEADING))
    {
        match (line.strip_prefix(BEFORE_RELEASE), &repository) {
            (Some(note), Some(repository)) => all
                .entry(repository.clone())
                .or_default()
                .extend(release(note)),
            _ => {
                repository = line
                    .strip_prefix(BEFORE_REPOSITORY)
                    .and_then(|name| name.parse().ok())
            }
        }
    }
    all
}

fn short(release: &Release) -> &str {
    release.digest.sha256_hex().map_or("", |hex| &hex[..DIGITS])
}
