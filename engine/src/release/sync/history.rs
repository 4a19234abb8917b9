//! What each source of a Target has pinned now, and what it had before.
//!
//! A release overwrites the old digest in the source, which is still running and is what a rollback
//! needs. Only this file remembers it. It is not signed, since it approves nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use preclear_model::image::{Reference, Repository};

use crate::words::one_line;
use crate::{Finding, files};

const FILE_NAME: &str = "pins.txt";
const HEADER: &str = "# Written by `preclear sync`. Retention keeps what each source has now, and what it had before.\n";

/// The images of one repository in one source, each with those that it replaced.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Pins(BTreeMap<Reference, BTreeSet<Reference>>);

impl Pins {
    pub(super) fn now(&self) -> impl Iterator<Item = &Reference> {
        self.0.keys()
    }

    pub(super) fn has_now(&self, image: &Reference) -> bool {
        self.0.contains_key(image)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Reference> {
        self.now().chain(self.0.values().flatten())
    }

    /// Notes that the source has an image, which replaced these.
    pub(super) fn add(&mut self, image: Reference, replaced: impl IntoIterator<Item = Reference>) {
        self.0.entry(image).or_default().extend(replaced);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for (image, replaced) in other.0.clone() {
            self.add(image, replaced);
        }
    }

    /// What this becomes when the source has these images. Nothing says which new image replaced
    /// which old one, so each remembers them all. `abandoned` have left for another repository.
    pub(super) fn followed_by(&self, now: &BTreeSet<Reference>, abandoned: &[Reference]) -> Self {
        let left: Vec<_> = self
            .now()
            .filter(|image| !now.contains(image))
            .cloned()
            .collect();
        let has_new = now.iter().any(|image| !self.has_now(image));
        let mut next = Self::default();
        for image in now {
            let replaced = match self.0.get(image) {
                None => left.iter().chain(abandoned).cloned().collect(),
                Some(earlier) if has_new => earlier.clone(),
                // A workload may have moved to an image that another one had already.
                Some(earlier) => earlier.iter().chain(&left).cloned().collect(),
            };
            next.add(image.clone(), replaced);
        }
        next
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
    pub(super) fn read(output: &Path) -> Result<Self, Finding> {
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

    pub(super) fn by_source(&self) -> BTreeMap<&str, Vec<(&Repository, &Pins)>> {
        let mut sources: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (repository, source, pins) in self.iter() {
            sources.entry(source).or_default().push((repository, pins));
        }
        sources
    }

    /// Where a merge has left conflict markers, both sides count.
    fn parse(text: &str) -> Self {
        let mut history = Self::default();
        let mut heading: Option<(Repository, String)> = None;
        let mut heading_before_conflict = None;
        for line in text.lines() {
            let (word, rest) = line.trim_start().split_once(' ').unwrap_or((line, ""));
            match (word, &heading) {
                ("<<<<<<<", _) => heading_before_conflict = heading.clone(),
                ("|||||||" | "=======", _) => heading.clone_from(&heading_before_conflict),
                ("now", Some(key)) => {
                    let words = rest.split_whitespace().filter(|word| *word != "replacing");
                    let mut images = words.filter_map(|word| read_image(&key.0, word));
                    if let Some(image) = images.next() {
                        history.0.entry(key.clone()).or_default().add(image, images);
                    }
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
            for (image, replaced) in &pins.0 {
                let mut words = vec![write_image(repository, image)];
                words.extend((!replaced.is_empty()).then(|| "replacing".into()));
                words.extend(replaced.iter().map(|image| write_image(repository, image)));
                let _ = writeln!(text, "  now {}", words.join(" "));
            }
        }
        if self.0.is_empty() {
            text
        } else {
            text + "\n# End.\n"
        }
    }
}

/// An image without its repository, if that is the heading's.
fn write_image(heading: &Repository, image: &Reference) -> String {
    let shared = if image.repository() == heading {
        heading.as_str().len()
    } else {
        0
    };
    image.to_string().split_off(shared)
}

fn read_image(heading: &Repository, word: &str) -> Option<Reference> {
    let shared = if word.starts_with([':', '@']) {
        heading.as_str()
    } else {
        ""
    };
    format!("{shared}{word}").parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn images(tags: &str) -> BTreeSet<Reference> {
        tags.split_whitespace()
            .map(|tag| format!("r.test/web:{tag}").parse().unwrap())
            .collect()
    }

    fn kept(pins: &Pins) -> BTreeSet<Reference> {
        pins.all().cloned().collect()
    }

    #[test]
    fn each_image_that_a_source_has_keeps_its_predecessor() {
        for (releases, expected) in [
            ("v1, v2, v2", "v1 v2"),
            ("v1, v2, v3", "v2 v3"),
            ("v1, v2, v1", "v1 v2"),
            ("v1, v2, v2 canary", "v1 v2 canary"),
            ("v1, v1 v2, v2", "v1 v2"),
            ("a1 b1, a2 b1, a2 b2, a2 b3, a2 b4", "a1 a2 b3 b4"),
            ("a1 b1, a2 b2, a3 b3", "a2 a3 b2 b3"),
            ("a b, c", "a b c"),
        ] {
            let last = releases.split(", ").fold(Pins::default(), |pins, now| {
                pins.followed_by(&images(now), &[])
            });
            assert_eq!(kept(&last), images(expected), "{releases}");
        }
    }

    #[test]
    fn both_sides_of_a_conflict_are_read_and_the_one_that_wins_keeps_its_predecessor() {
        let text = "r.test/web in my apps\n<<<<<<< HEAD\n  now :v2 replacing :v1\n\n\
                    r.test/x in a\n  now :x replacing r.test/y:y\n\
                    =======\n  now :v3 replacing :v0\n>>>>>>> other\n";
        let history = History::parse(text);
        let pins = history
            .get(&"r.test/web".parse().unwrap(), "my apps")
            .unwrap();
        assert_eq!(kept(pins), images("v0 v1 v2 v3"));
        assert_eq!(
            kept(&pins.followed_by(&images("v2"), &[])),
            images("v1 v2 v3")
        );
        assert!(
            history
                .to_text()
                .contains("  now :x replacing r.test/y:y\n")
        );
        assert_eq!(History::parse(&history.to_text()), history);
    }
}
