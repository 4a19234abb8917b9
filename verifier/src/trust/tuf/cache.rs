//! A TUF repository's metadata in one file, so that a refresh is kept whole or not at all.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex;

use preclear_model::words::shown;
use preclear_system::files::write_atomic;
use sigstore_tuf::MetadataStore;

use crate::sync::locked;

/// Each file's JSON, by its name.
#[derive(Default)]
pub(super) struct Cache(Mutex<BTreeMap<String, String>>);

impl Cache {
    pub(super) fn read(path: &Path) -> Option<Self> {
        let files = serde_json::from_slice(&std::fs::read(path).ok()?).ok()?;
        Some(Self(Mutex::new(files)))
    }

    pub(super) fn write(&self, path: &Path) -> Result<(), String> {
        if let Some(folder) = path.parent() {
            std::fs::create_dir_all(folder).map_err(shown)?;
        }
        let json = serde_json::to_vec(&*locked(&self.0)).map_err(shown)?;
        write_atomic(path, &json).map_err(|error| error.message)
    }
}

impl MetadataStore for Cache {
    fn load(&self, name: &str) -> sigstore_tuf::Result<Option<Vec<u8>>> {
        Ok(locked(&self.0)
            .get(name)
            .map(|json| json.clone().into_bytes()))
    }

    fn store(&self, name: &str, bytes: &[u8]) -> sigstore_tuf::Result<()> {
        locked(&self.0).insert(name.into(), String::from_utf8_lossy(bytes).into());
        Ok(())
    }
}
