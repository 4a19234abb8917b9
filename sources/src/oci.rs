//! OCI artifacts of manifests, which Flux and Argo CD read as they do a Git repository.

use std::io::{self, Read};
use std::path::Component;

use flate2::read::MultiGzDecoder;

use crate::fetch::Remote;
use crate::repository::not_rendered;
use crate::scratch::{Content, Files};
use crate::tree::normal;
use crate::{Code, Finding, Options};

/// Unpacked. Real artifacts have a few megabytes.
const MOST_BYTES: u64 = 512 << 20;
const MOST_ENTRIES: usize = 100_000;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const CHART_CONTENT: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";

/// Which layer of an artifact has its files.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Layer {
    /// As Flux chooses: the first of this media type, or the first of all.
    First(Option<String>),
    /// As Argo CD does, which refuses an artifact with two archives.
    OnlyArchive,
}

impl Layer {
    fn among(&self, media_types: &[&str]) -> Option<usize> {
        let mut positions = 0..media_types.len();
        match self {
            Self::First(None) => positions.next(),
            Self::First(Some(wanted)) => positions.find(|at| media_types[*at] == wanted),
            Self::OnlyArchive => {
                let is_archive = |at: &usize| {
                    let mut ends = ["tar", "tar+gzip", "tar.gzip"].iter();
                    ends.any(|end| media_types[*at].ends_with(end))
                };
                match positions.filter(is_archive).collect::<Vec<_>>()[..] {
                    [only] if media_types[only] != CHART_CONTENT => Some(only),
                    _ => None,
                }
            }
        }
    }
}

/// The files of an artifact of an exact version.
pub(crate) fn pull(artifact: &Remote, layer: &Layer, options: &Options) -> Result<Files, Finding> {
    let name = &artifact.name;
    let registry = artifact.address.trim_start_matches("oci://");
    let written = match artifact.version.as_str() {
        "" => format!("{registry}/{name}"),
        tag => format!("{registry}/{name}:{tag}"),
    };
    let (Ok(reference), Some(registries)) = (written.parse(), &options.registries) else {
        return Err(not_rendered(format!("the artifact {name} was not fetched")));
    };
    let Some(bytes) = registries.layer(&reference, &|types| layer.among(types))? else {
        let message = format!("the artifact {name} has no one layer of manifests");
        return Err(not_rendered(message));
    };

    let archive: Box<dyn Read> = if bytes.starts_with(&GZIP_MAGIC) {
        // Go's reader goes on to the next gzip member, and some builders write one for each file.
        Box::new(MultiGzDecoder::new(&bytes[..]))
    } else {
        Box::new(&bytes[..])
    };
    unpack(archive, Some(layer)).map_err(|cause| {
        let message = format!("cannot unpack the artifact {name}: {cause}");
        match cause.kind() {
            io::ErrorKind::Unsupported => not_rendered(message),
            _ => Finding::error(Code::RenderFailed, message),
        }
    })
}

/// Only plain files are taken, so that none can lead out of a folder or be run.
pub(crate) fn unpack(archive: impl Read, layer: Option<&Layer>) -> io::Result<Files> {
    let unsupported = |why: String| Err(io::Error::new(io::ErrorKind::Unsupported, why));
    // The reader holds a long name in memory before it gives out the entry.
    let mut archive = tar::Archive::new(archive.take(2 * MOST_BYTES));

    let mut files = Files::new();
    for (count, entry) in archive.entries()?.enumerate() {
        let mut entry = entry?;
        let end = entry.raw_file_position().saturating_add(entry.size());
        if count == MOST_ENTRIES || end > MOST_BYTES {
            return unsupported(format!(
                "it has over {MOST_ENTRIES} files or {} MiB",
                MOST_BYTES >> 20
            ));
        }

        let path = entry.path()?.into_owned();
        let is_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !path.components().all(is_inside) {
            return Err(io::Error::other(format!("{path:?} is outside it")));
        }

        let kind = entry.header().entry_type();
        // Git would act on such a folder.
        if kind.is_file() && !path.iter().any(|name| name == ".git") {
            let mut bytes = Vec::with_capacity(entry.size() as usize);
            entry.read_to_end(&mut bytes)?;
            files.insert(normal(&path), Content::new(bytes));
        } else if kind.is_symlink() && layer == Some(&Layer::OnlyArchive) {
            // Flux passes a link over, and Argo CD follows it.
            return unsupported(format!("{path:?} is a link"));
        }
    }
    Ok(files)
}
