//! The state as text, in a form that Git can merge.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use preclear_model::image::{Digest, Reference, Repository};
use preclear_model::{Source, text};

use super::{Pins, State};
use crate::project::write::{Content, FileChange};
use crate::{Code, Coded, Finding, files};

pub(crate) const FILE_NAME: &str = "pins.txt";
const HEADER: &str = "# Written by `preclear sync`. Retention keeps what each source has now, and what it had before.\n";
const VERSION: &str = "2";
const DIGEST_ONLY: &str = "digest-only";

/// It lies in the Target's output, where kustomize and kubectl pass it over.
pub(crate) struct StateFile {
    pub state: State,
    /// Version 1 left it to comments in a chart's values to say which pins follow its tag.
    pub is_version_1: bool,
    path: PathBuf,
    bytes: Option<Vec<u8>>,
    text: String,
}

impl StateFile {
    pub(crate) fn read(output: &Path) -> Result<Self, Finding> {
        let path = output.join(FILE_NAME);
        let bytes = files::read_if_there(&path)?;
        let (source, _) = text::decode(
            path.display().to_string(),
            bytes.clone().unwrap_or_default(),
        )
        .coded(Code::FileError)?;
        let (state, has_version) = parse(&source)?;
        let text = match bytes {
            Some(_) => source.text().replace("\r\n", "\n"),
            None => to_text(&state),
        };
        Ok(Self {
            state,
            is_version_1: bytes.is_some() && !has_version,
            path,
            bytes,
            text,
        })
    }

    /// The change that would make the file say this, unless it does already.
    pub(crate) fn change_to(&self, state: &State) -> Option<FileChange> {
        let text = to_text(state);
        if text == self.text {
            return None;
        }
        Some(FileChange {
            path: self.path.clone(),
            before: self.bytes.as_ref().map(Digest::of),
            after: Content::Bytes(text.into()),
        })
    }
}

#[derive(Clone)]
enum Heading {
    /// A repository, in a source.
    Pins(Repository, String),
    Unrendered(String),
}

/// Also says whether the text names its version. Where a merge has left conflict markers, both
/// sides count.
pub(super) fn parse(source: &std::sync::Arc<Source>) -> Result<(State, bool), Finding> {
    let mut state = State::default();
    let mut has_version = false;
    let mut heading: Option<Heading> = None;
    let mut heading_before_conflict = None;
    let mut start = 0;
    for line in source.text().split_inclusive('\n') {
        let location = source.at(start..start + line.trim_end().len());
        start += line.len();
        let (word, rest) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        match (word, rest.strip_prefix("in "), &heading) {
            ("" | ">>>>>>>", ..) => {}
            _ if word.starts_with('#') => {}
            ("<<<<<<<", ..) => heading_before_conflict.clone_from(&heading),
            ("|||||||" | "=======", ..) => heading.clone_from(&heading_before_conflict),
            ("version", ..) if rest == VERSION => has_version = true,
            ("version", ..) => {
                let error = Finding::error(
                    Code::InvalidInput,
                    "this state was written by a later release",
                );
                return Err(error.at(location).help("upgrade Preclear"));
            }
            ("unrendered", ..) => {
                state.unrendered.entry(rest.into()).or_default();
                heading = Some(Heading::Unrendered(rest.into()));
            }
            ("declares", _, Some(Heading::Unrendered(name))) => {
                state
                    .unrendered
                    .entry(name.clone())
                    .or_default()
                    .insert(rest.into());
            }
            (_, Some(name), _) if let Ok(repository) = word.parse() => {
                heading = Some(Heading::Pins(repository, name.into()))
            }
            (_, _, Some(Heading::Pins(repository, name)))
                if read_line(word, rest, repository, state.entry(name, repository)).is_some() => {}
            _ => {
                let error = Finding::error(
                    Code::FileInTheWay,
                    "Preclear did not write this line, and keeps a Target's state here",
                );
                return Err(error
                    .at(location)
                    .help("restore the file from Git. If it is your own, move it"));
            }
        }
    }
    Ok((state, has_version))
}

fn read_line(word: &str, rest: &str, repository: &Repository, pins: &mut Pins) -> Option<()> {
    let image = |word: &str| {
        let shared = if word.starts_with([':', '@']) {
            repository.as_str()
        } else {
            ""
        };
        format!("{shared}{word}").parse::<Reference>().ok()
    };
    let images = |words: &str| {
        words
            .split_whitespace()
            .map(image)
            .collect::<Option<Vec<_>>>()
    };
    match word {
        "now" => {
            let (now, replaced) = rest.split_once(" replacing ").unwrap_or((rest, ""));
            pins.add(images(now)?, images(replaced)?);
        }
        "gone" => match rest.split_once(" since ") {
            Some((name, date)) => pins.note_gone(image(name)?, Some(date.parse().ok()?)),
            None => pins.note_gone(image(rest)?, None),
        },
        DIGEST_ONLY if rest.is_empty() => pins.is_digest_only = true,
        "follows" => drop(pins.followed.insert(rest.into())),
        _ => return None,
    }
    Some(())
}

/// Git takes changes to adjacent lines for a conflict, so lines that no release changes stand
/// between any two repositories.
pub(super) fn to_text(state: &State) -> String {
    let sections: BTreeMap<_, _> = state
        .iter()
        .map(|(source, repository, pins)| ((repository, source), pins))
        .collect();
    let mut text = format!("{HEADER}version {VERSION}\n");
    for ((repository, source), pins) in sections {
        let lines = lines(repository, pins);
        if !lines.is_empty() {
            text += &format!("\n{repository} in {source}\n  {}\n", lines.join("\n  "));
        }
    }
    for (source, declared) in &state.unrendered {
        text += &format!("\nunrendered {source}\n");
        for name in declared {
            text += &format!("  declares {name}\n");
        }
    }
    text + "\n# End.\n"
}

fn lines(repository: &Repository, pins: &Pins) -> Vec<String> {
    // An image is written without its repository, if that is the heading's.
    let short = |image: &Reference| {
        let shared = if image.repository() == repository {
            repository.as_str().len()
        } else {
            0
        };
        image.to_string().split_off(shared)
    };
    let mut lines = Vec::new();
    for (replaced, images) in pins.groups() {
        let images: Vec<_> = images.into_iter().map(short).collect();
        let replaced: Vec<_> = replaced.iter().map(short).collect();
        if replaced.is_empty() {
            lines.extend(images.iter().map(|image| format!("now {image}")));
        } else {
            lines.push(format!(
                "now {} replacing {}",
                images.join(" "),
                replaced.join(" ")
            ));
        }
    }
    for (image, since) in &pins.gone {
        lines.push(match since {
            Some(date) => format!("gone {} since {date}", short(image)),
            None => format!("gone {}", short(image)),
        });
    }
    lines.extend(pins.followed.iter().map(|pin| format!("follows {pin}")));
    if pins.is_digest_only {
        lines.push(DIGEST_ONLY.into());
    }
    lines
}
