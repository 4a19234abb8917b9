//! The comments that say what the CEL does not: the order of approvals, their tags and indexes.
//!
//! They take no room in an object, and approve nothing: a note on a digest that the CEL does not
//! have is passed over.

use std::collections::{BTreeMap, HashMap};

use preclear_model::approval::Approvals;
use preclear_model::approval::Release;
use preclear_model::image::Repository;

const HEADING: &str =
    "# The approvals, newest first, with their tags and the indexes that they came through.";
const LACKS_LINKS: &str =
    "# Some indexes may be missing: the output that this was made from had none.";
const BEFORE_REPOSITORY: &str = "# ";
const BEFORE_RELEASE: &str = "#   ";
const BEFORE_INDEX: &str = "via=";
/// The hex digits that stand for a digest.
const DIGITS: usize = 16;

pub(crate) fn write(approvals: &Approvals) -> String {
    let mut lines = vec![HEADING.to_owned()];
    lines.extend(approvals.lacks_links().then(|| LACKS_LINKS.to_owned()));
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
                String::from_iter(tags.chain(indexes))
            ));
        }
    }
    lines.join("\n") + "\n"
}

/// Orders the releases and fills them in. Gives whether the notes said all that there is to say.
pub(super) fn read(file: &str, all: &mut BTreeMap<Repository, Vec<Release>>) -> bool {
    let mut lines = file
        .lines()
        .skip_while(|line| *line != HEADING)
        .skip(1)
        .peekable();
    let mut is_complete = lines.next_if_eq(&LACKS_LINKS).is_none();

    let mut notes = HashMap::new();
    let mut repository = "";
    for (position, line) in lines.enumerate() {
        if let Some(note) = line.strip_prefix(BEFORE_RELEASE) {
            let (digits, words) = note.split_once(' ').unwrap_or((note, ""));
            notes.insert((repository, digits), (position, words));
        } else if let Some(name) = line.strip_prefix(BEFORE_REPOSITORY) {
            repository = name;
        }
    }

    for (repository, releases) in all {
        let note_on =
            |release: &Release| notes.get(&(repository.as_str(), short(release))).copied();
        releases.sort_by_cached_key(|release| {
            note_on(release).map_or(usize::MAX, |(position, _)| position)
        });
        for release in releases {
            let Some((_, words)) = note_on(release) else {
                is_complete = false;
                continue;
            };
            for word in words.split_whitespace() {
                let read = match word.strip_prefix(BEFORE_INDEX) {
                    Some(index) => index.parse().map(|index| release.via.insert(index)),
                    None => word.parse().map(|tag| release.tags.insert(tag)),
                };
                is_complete &= read.is_ok();
            }
        }
    }
    is_complete
}

fn short(release: &Release) -> &str {
    release.digest.sha256_hex().map_or("", |hex| &hex[..DIGITS])
}
