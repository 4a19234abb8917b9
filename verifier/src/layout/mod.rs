//! OCI image layouts: reading those that tools write, and saving evidence into one.
//! See <https://github.com/opencontainers/image-spec/blob/main/image-layout.md>.

mod names;
mod read;
mod save;

use std::path::{Path, PathBuf};
use std::str::FromStr;

use preclear_model::Finding;
use preclear_model::image::{Digest, Repository};
pub(crate) use read::Layouts;
pub(crate) use save::Saver;

use crate::oci::{Descriptor, MAX_BLOB, Manifest};
use crate::store::file_error;

const REF_NAME: &str = "org.opencontainers.image.ref.name";

/// `[REPOSITORY=]DIR`. The repository is that of the images which the layout does not name.
#[derive(Debug, Clone)]
pub struct Layout {
    repository: Option<Repository>,
    folder: PathBuf,
}

impl FromStr for Layout {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (repository, folder) = match text.split_once('=') {
            Some((name, folder)) if !Path::new(text).exists() => {
                let invalid = |why| format!("`{name}` is not a repository: {why}");
                (Some(name.parse().map_err(invalid)?), folder.into())
            }
            _ => (None, text.into()),
        };
        Ok(Self { repository, folder })
    }
}

fn blob_path(folder: &Path, digest: &Digest) -> PathBuf {
    folder.join("blobs").join(digest.as_str().replace(':', "/"))
}

fn read_capped(path: &Path, limit: u64) -> std::io::Result<Vec<u8>> {
    // Opening a pipe would wait for ever.
    if !path.metadata()?.is_file() {
        return Err(std::io::Error::other("it is not a file"));
    }
    if path.metadata()?.len() > limit {
        let why = format!("it is over the limit of {} MiB", limit >> 20);
        return Err(std::io::Error::other(why));
    }
    preclear_system::files::read_bytes(path)
}

fn read_index(folder: &Path) -> Result<Vec<Descriptor>, Finding> {
    let path = folder.join("index.json");
    if !path.exists() {
        let why = match folder.metadata() {
            Ok(found) if found.is_file() => {
                "an OCI layout is a folder: unpack an archive first".into()
            }
            Ok(_) => "it is not an OCI layout, since it has no index.json".into(),
            Err(cause) => cause.to_string(),
        };
        return Err(file_error(folder, why));
    }
    let json = read_capped(&path, MAX_BLOB).map_err(|cause| file_error(&path, cause))?;
    let index = Manifest::parse(&json).map_err(|why| file_error(&path, why))?;
    Ok(index.manifests)
}
