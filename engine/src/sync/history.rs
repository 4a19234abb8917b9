//! What each source of a Target has pinned now, and what it had before.
//!
//! A release overwrites the old digest in the source, which is still running and is what a rollback
//! needs. Only this file remembers it. It is not signed, since it approves nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use preclear_model::image::{Reference, Repository};

use crate::words::one_line;
use crate::{Diagnostic, files};

const FILE_NAME: &str = "pins.txt";
const HEADER: &str = "# Written by `preclear sync`. Retention keeps what each source has now, and what it had before.\n";

/// The images of one repository in one source.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Pins {
    pub now: BTreeSet<Reference>,
    /// The newest first.
    pub before: Vec<Reference>,
}

impl Pins {
    pub(super) fn all(&self) -> impl Iterator<Item = &Reference> {
        self.now.iter().chain(&self.before)
    }

    /// What this becomes when the source has these images. It keeps one earlier image for each
    /// that the source has, or for each that has just left it.
    pub(super) fn followed_by(&self, now: BTreeSet<Reference>) -> Self {
        let left: Vec<_> = self.now.difference(&now).collect();
        let room = match left.len() {
            0 => self.before.len(),
            left => left.max(now.len()),
        };
        let earlier = left
            .into_iter()
            .chain(self.before.iter().filter(|image| !self.now.contains(image)));
        let before = earlier
            .filter(|image| !now.contains(image))
            .take(room)
            .cloned()
            .collect();
        Self { now, before }
    }
}

/// The pins of a Target, by repository and source.
#[derive(Debug, Default, PartialEq)]
pub(super) struct History(BTreeMap<(Repository, String), Pins>);

pub(super) struct HistoryFile {
    pub path: PathBuf,
    pub history: History,
    text: String,
}

impl HistoryFile {
    /// It lies in the Target's output, where kustomize and kubectl pass it over.
    pub(super) fn read(output: &Path) -> Result<Self, Diagnostic> {
        let path = output.join(FILE_NAME);
        let text = if path.exists() {
            files::read_source(&path)?.text().replace("\r\n", "\n")
        } else {
            HEADER.into()
        };
        if !text.contains(HEADER) {
            return Err(files::in_the_way(&path));
        }
        Ok(Self {
            history: History::parse(&text),
            path,
            text,
        })
    }

    /// The text to write, unless the file says this already.
    pub(super) fn update(&self, history: &History) -> Option<String> {
        Some(history.to_text()).filter(|text| *text != self.text)
    }
}

impl History {
    pub(super) fn get(&self, repository: &Repository, source: &str) -> Option<&Pins> {
        self.0.get(&(repository.clone(), one_line(source)))
    }

    pub(super) fn insert(&mut self, repository: Repository, source: &str, pins: Pins) {
        self.0.insert((repository, one_line(source)), pins);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Repository, &str, &Pins)> {
        self.0
            .iter()
            .map(|((repository, source), pins)| (repository, source.as_str(), pins))
    }

    /// Where a merge has left conflict markers, both sides count.
    fn parse(text: &str) -> Self {
        let mut history = Self::default();
        let mut heading: Option<(Repository, String)> = None;
        let mut heading_before_conflict = None;
        for line in text.lines() {
            let (word, rest) = line.trim_start().split_once(' ').unwrap_or((line, ""));
            let image = heading.as_ref().and_then(|(repository, _)| {
                format!("{repository}{rest}").parse::<Reference>().ok()
            });
            match (word, heading.clone().zip(image)) {
                ("<<<<<<<", _) => heading_before_conflict = heading.clone(),
                ("|||||||" | "=======", _) => heading.clone_from(&heading_before_conflict),
                ("now", Some((key, image))) => {
                    history.0.entry(key).or_default().now.extend([image])
                }
                ("before", Some((key, image))) => {
                    let before = &mut history.0.entry(key).or_default().before;
                    before.extend(Some(image).filter(|image| !before.contains(image)));
                }
                _ => {
                    if let (Ok(repository), Some(source)) = (word.parse(), rest.strip_prefix("in "))
                    {
                        heading = Some((repository, source.into()));
                    }
                }
            }
        }
        history
    }

    /// Git takes changes to adjacent lines for a conflict, so lines that no release changes stand
    /// between any two repositories.
    fn to_text(&self) -> String {
        let mut text = String::from(HEADER);
        for (repository, source, pins) in self.iter() {
            // Writing to a string cannot fail.
            let _ = writeln!(text, "\n{repository} in {source}");
            let now = pins.now.iter().map(|image| ("now", image));
            for (word, image) in now.chain(pins.before.iter().map(|image| ("before", image))) {
                let version = image.to_string().split_off(repository.as_str().len());
                let _ = writeln!(text, "  {word} {version}");
            }
        }
        if self.0.is_empty() {
            text
        } else {
            text + "\n# End.\n"
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn images<T: FromIterator<Reference>>(tags: &str) -> T {
        tags.split_whitespace()
            .map(|tag| format!("r.test/web:{tag}").parse().unwrap())
            .collect()
    }

    fn pins(now: &str, before: &str) -> Pins {
        Pins {
            now: images(now),
            before: images(before),
        }
    }

    #[test]
    fn each_image_that_a_source_has_keeps_its_predecessor() {
        for (old, now, before) in [
            (pins("v2", "v1"), "v2", "v1"),
            (pins("v2", "v1"), "v3", "v2"),
            (pins("v2", "v1"), "v1", "v2"),
            (pins("v2", "v1"), "v2 canary", "v1"),
            (pins("a2 b1", "a1"), "a2 b2", "b1 a1"),
            (pins("a b", ""), "c", "a b"),
        ] {
            assert_eq!(old.followed_by(images(now)), pins(now, before));
        }
    }

    #[test]
    fn both_sides_of_a_conflict_are_read() {
        let text = "r.test/web in my apps\n<<<<<<< HEAD\n  now :v2\n  before :v1\n\nr.test/x in a\n  now :x\n\
                    =======\n  now :v3\n  before :v1\n>>>>>>> other\n";
        let history = History::parse(text);
        assert_eq!(
            history.get(&"r.test/web".parse().unwrap(), "my apps"),
            Some(&pins("v2 v3", "v1"))
        );
        assert_eq!(History::parse(&history.to_text()), history);
    }
}
