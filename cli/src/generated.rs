//! The folder that `compile` writes. A file in it is ours only if it starts with our header.

use std::path::{Path, PathBuf};

use preclear_compiler::{File, HEADER, KUSTOMIZATION, kustomization};
use preclear_model::{Finding, text};

use crate::files;

/// What it takes to bring a folder up to date.
pub(crate) struct Plan {
    pub folder: PathBuf,
    /// The files that are missing or differ, with the kustomization last.
    pub changed: Vec<File>,
    /// Our files that are no longer generated.
    pub stale: Vec<String>,
    keep_stale: bool,
}

impl Plan {
    pub(crate) fn new(
        folder: &Path,
        mut wanted: Vec<File>,
        keep_stale: bool,
    ) -> Result<Self, Finding> {
        let mut stale = Vec::new();
        for name in yaml_names(folder)? {
            let is_wanted = name == KUSTOMIZATION || wanted.iter().any(|file| file.name == name);
            match (is_wanted, read_ours(&folder.join(&name))?.is_some()) {
                (false, true) => stale.push(name),
                (true, false) => return Err(not_ours(&folder.join(name))),
                _ => {}
            }
        }
        let kept = stale.iter().filter(|_| keep_stale);
        let listed: Vec<_> =
            wanted.iter().map(|file| &file.name).chain(kept).map(String::as_str).collect();
        wanted.push(kustomization(&listed)?);
        let mut changed = Vec::new();
        for file in wanted {
            if read_ours(&folder.join(&file.name))?.is_none_or(|text| text != file.text) {
                changed.push(file);
            }
        }
        Ok(Self { folder: folder.into(), changed, stale, keep_stale })
    }

    pub(crate) fn removed(&self) -> &[String] {
        if self.keep_stale { &[] } else { &self.stale }
    }

    /// In this order, the kustomization lists only files that exist, wherever a run is cut off.
    pub(crate) fn carry_out(&self) -> Result<(), Finding> {
        for file in &self.changed {
            files::write_atomic(&self.folder.join(&file.name), file.text.as_bytes())?;
        }
        self.removed().iter().try_for_each(|name| files::remove(&self.folder.join(name)))
    }
}

pub(crate) fn not_ours(path: &Path) -> Finding {
    Finding::error(format!("{} is in the way, and Preclear did not write it", path.display()))
        .help("move it, or choose another folder for the output")
}

fn yaml_names(folder: &Path) -> Result<Vec<String>, Finding> {
    let is_absent = matches!(folder.try_exists(), Ok(false));
    let paths = if is_absent { Vec::new() } else { files::list(folder)? };
    let names = paths.iter().filter_map(|path| path.file_name()?.to_str());
    Ok(names.filter(|name| name.ends_with(".yaml")).map(Into::into).collect())
}

/// A file's text if it is ours, with the line ends that we wrote: Git may have converted them.
fn read_ours(path: &Path) -> Result<Option<String>, Finding> {
    if !path.is_file() {
        return Ok(None);
    }
    let bytes = files::read_bytes(path).map_err(|error| files::io_error("read", path, &error))?;
    let source =
        text::decode("", bytes).ok().filter(|(source, _)| source.text().starts_with(HEADER));
    Ok(source.map(|(source, _)| source.text().replace("\r\n", "\n")))
}
