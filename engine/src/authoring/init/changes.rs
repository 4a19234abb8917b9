//! The files that `init` is going to write. None is written unless all can be.

use std::path::{Path, PathBuf};

use super::Report;
use crate::files::{self, Secrecy};
use crate::project::write::expect_unchanged;
use crate::{Code, Error, Finding, Result};

#[derive(Default)]
pub(super) struct Changes {
    /// In the order in which they are written, so a key is ignored before it exists.
    files: Vec<Change>,
    kept: Vec<PathBuf>,
}

struct Change {
    path: PathBuf,
    bytes: Vec<u8>,
    kind: Kind,
}

enum Kind {
    New(Secrecy),
    /// With what the file held when it was read.
    Extended(Vec<u8>),
}

impl Changes {
    pub(super) fn create(&mut self, path: PathBuf, text: impl Into<String>, secrecy: Secrecy) {
        self.files.push(Change {
            path,
            bytes: text.into().into_bytes(),
            kind: Kind::New(secrecy),
        });
    }

    pub(super) fn create_or_keep(&mut self, path: PathBuf, text: String) {
        if is_taken(&path) {
            self.keep(path);
        } else {
            self.create(path, text, Secrecy::Public);
        }
    }

    pub(super) fn keep(&mut self, path: PathBuf) {
        self.kept.push(path);
    }

    pub(super) fn extend(&mut self, path: PathBuf, before: Vec<u8>, after: Vec<u8>) {
        self.files.push(Change {
            path,
            bytes: after,
            kind: Kind::Extended(before),
        });
    }

    /// Adds lines to a file that may not exist, with the line ends that it has.
    pub(super) fn append(&mut self, path: PathBuf, before: Option<Vec<u8>>, lines: &[String]) {
        let Some(before) = before else {
            return self.create(path, lines.join("\n") + "\n", Secrecy::Public);
        };
        let has_crlf = before.windows(2).any(|pair| pair == b"\r\n");
        let line_end = if has_crlf { "\r\n" } else { "\n" };
        let mut after = before.clone();
        if after.last().is_some_and(|last| *last != b'\n') {
            after.extend(line_end.bytes());
        }
        after.extend((lines.join(line_end) + line_end).bytes());
        self.extend(path, before, after);
    }

    /// Fails if there is a file where a new one is to go, or at one of these paths.
    pub(super) fn expect_room(&self, others: &[PathBuf]) -> Result<()> {
        let new = self
            .files
            .iter()
            .filter(|it| matches!(it.kind, Kind::New(_)));
        let paths = others.iter().chain(new.map(|change| &change.path));
        Error::all(paths.filter(|path| is_taken(path)).map(|path| {
            let message = format!("{} already exists, so nothing was written", path.display());
            let help = "move it, or choose another folder with --output";
            Finding::error(Code::FileInTheWay, message).help(help)
        }))
    }

    pub(super) fn write(self) -> Result<Report> {
        self.expect_room(&[])?;
        for change in &self.files {
            if let Kind::Extended(before) = &change.kind {
                expect_unchanged(&change.path, Some(before))?;
                files::check_writable(&change.path)?;
            }
        }
        let mut report = Report {
            kept: self.kept,
            ..Report::default()
        };
        for Change { path, bytes, kind } in self.files {
            match kind {
                Kind::New(secrecy) => {
                    files::create(&path, &bytes, secrecy)?;
                    report.written.push(path);
                }
                Kind::Extended(_) => {
                    files::write_atomic(&path, &bytes)?;
                    report.extended.push(path);
                }
            }
        }
        Ok(report)
    }
}

fn is_taken(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
