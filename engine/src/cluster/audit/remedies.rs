//! The two files with which a cluster's present images can be let in.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use preclear_model::time::parse_time;

use super::draft::Drafter;
use super::seen::Seen;
use super::{ClusterReport, Options};
use crate::inputs::STANDARD_INPUT;
use crate::words::count;
use crate::{Code, Coded, Context, Finding, Result, TrustedApprovals, files};

/// The first words of both files. Only a file that has them is replaced.
pub(super) const HEADER: &str = "# Written by `preclear audit`";
const EXCEPTIONS_LAST: SignedDuration = SignedDuration::from_hours(30 * 24);

/// The files that were asked for, known to be free to write.
pub(super) struct Files<'a> {
    options: &'a Options,
    until: Timestamp,
}

impl<'a> Files<'a> {
    /// It finds a mistake in the arguments before a large cluster has been read.
    pub(super) fn new(options: &'a Options, now: Timestamp) -> Result<Self, Finding> {
        let usage = |message| Finding::error(Code::InvalidUsage, message);
        let in_a_month = now.saturating_add(EXCEPTIONS_LAST).unwrap_or(now);
        let until = match options.until {
            Some(until) => until,
            None => parse_time(&in_a_month.strftime("%F").to_string()).coded(Code::InvalidUsage)?,
        };
        if options.exceptions.is_some() && until <= now {
            return Err(usage("--until has passed").help("give a later time"));
        }
        if options.exceptions.is_some() && options.exceptions == options.image_list {
            return Err(usage("--exceptions and --image-list need a file each"));
        }
        for path in options.image_list.iter().chain(&options.exceptions) {
            if path == Path::new(STANDARD_INPUT) {
                return Err(usage("standard output has the report").help("name a file"));
            }
            if !may_replace(path) {
                return Err(files::in_the_way(path).help("move it, or name another file"));
            }
        }
        Ok(Self { options, until })
    }

    /// Gives each file with what it holds.
    pub(super) fn write(
        &self,
        clusters: &[ClusterReport],
        seen: &Seen,
        trusted: &TrustedApprovals<'_>,
        context: &Context<'_>,
    ) -> Result<Vec<(PathBuf, String)>> {
        let mut ready = Vec::new();
        if let Some(path) = &self.options.image_list {
            ready.push((path, image_list(seen), count(seen.digests.len(), "digest")));
        }
        if let Some(path) = &self.options.exceptions {
            let drafter = Drafter {
                options: self.options,
                until: self.until,
                context,
            };
            let (text, exceptions) = drafter.file(clusters, trusted)?;
            ready.push((path, text, count(exceptions, "exception")));
        }
        let mut written = Vec::new();
        for (path, text, contents) in ready {
            files::write_atomic(path, text.as_bytes())?;
            written.push((path.clone(), contents));
        }
        Ok(written)
    }
}

/// `--exceptions preclear.yaml` is an easy slip, and must not cost the policy.
fn may_replace(path: &Path) -> bool {
    let is_ours = |bytes: Vec<u8>| bytes.is_empty() || bytes.starts_with(HEADER.as_bytes());
    !path.exists() || (path.is_file() && files::read_bytes(path).is_ok_and(is_ours))
}

/// A tag may have moved since it was pulled, so one whose digest is unknown is only a comment.
fn image_list(seen: &Seen) -> String {
    let mut images: BTreeSet<_> = seen.digests.iter().collect();
    for (tag, has_digest) in &seen.tags {
        if !has_digest {
            images.insert(tag);
        }
    }
    let mut text = format!("{HEADER}, for `preclear approve --image-list`.\n");
    for image in images {
        text += &match image.digest() {
            Some(_) => format!("{image}\n"),
            None => format!("# No Pod reports a digest for {image}\n"),
        };
    }
    text
}
