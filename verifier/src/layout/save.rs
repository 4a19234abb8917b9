//! Adding what a run reads to a layout. Image layers are never read, so they are not in it.

use std::collections::BTreeMap;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use preclear_model::Finding;
use preclear_model::image::{Digest, Repository};
use preclear_system::FileLock;
use preclear_system::files::write_atomic;
use serde_json::json;

use super::{REF_NAME, blob_path, read_index};
use crate::oci::{Descriptor, INDEX, MANIFEST};
use crate::store::{Fetched, Name, file_error};
use crate::sync::locked;

pub(crate) struct Saver {
    folder: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    named: BTreeMap<String, Descriptor>,
    failure: Option<Finding>,
}

impl Saver {
    pub(crate) fn open(folder: &Path) -> Result<Self, Finding> {
        let fail = |cause| file_error(folder, cause);
        std::fs::create_dir_all(folder).map_err(fail)?;
        let _lock = FileLock::to_write(folder, || ()).map_err(fail)?;
        let marker = folder.join("oci-layout");
        if !marker.exists() {
            if folder.read_dir().map_err(fail)?.next().is_some() {
                return Err(file_error(folder, "it is neither empty nor an OCI layout"));
            }
            write_atomic(&marker, br#"{"imageLayoutVersion":"1.0.0"}"#)?;
        }
        std::fs::create_dir_all(folder.join("blobs/sha256")).map_err(fail)?;
        Ok(Self {
            folder: folder.into(),
            state: Mutex::default(),
        })
    }

    pub(crate) fn blob(&self, digest: &Digest, bytes: &[u8]) {
        if let Err(failure) = write_atomic(&blob_path(&self.folder, digest), bytes) {
            locked(&self.state).failure = Some(failure);
        }
    }

    pub(crate) fn manifest(&self, at: &Repository, name: Name<'_>, fetched: &Fetched) {
        let Ok(manifest) = fetched.parse() else {
            return;
        };
        self.blob(&fetched.digest, &fetched.bytes);
        let add = |name: String| {
            let mut descriptor = manifest.descriptor(&fetched.digest, fetched.bytes.len());
            descriptor.annotations.insert(REF_NAME.into(), name.clone());
            locked(&self.state).named.insert(name, descriptor);
        };
        add(format!("{at}{name}"));
        // An image stays approved when a later run moves its tag, so it must stay listed.
        if !name.is_evidence_tag() {
            add(format!("{at}@{}", fetched.digest));
        }
    }

    /// Files a bundle under an image, as if the registry had listed it as a referrer.
    pub(crate) fn attach(&self, at: &Repository, subject: &Digest, bundle: &Descriptor) {
        const EMPTY: &[u8] = b"{}";
        let config = Digest::of(EMPTY);
        self.blob(&config, EMPTY);
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "artifactType": bundle.media_type,
            "config": {"mediaType": "application/vnd.oci.empty.v1+json", "digest": config, "size": 2},
            "layers": [bundle],
            "subject": {"mediaType": MANIFEST, "digest": subject, "size": 0},
        });
        let fetched = Fetched::new(manifest.to_string().into_bytes());
        self.manifest(at, Name::Digest(&fetched.digest), &fetched);
    }

    /// Writes the index last, so that it never lists content that is not there.
    pub(crate) fn finish(self) -> Result<(), Finding> {
        let State { named, failure } = std::mem::take(&mut *locked(&self.state));
        failure.map_or(Ok(()), Err)?;
        let path = self.folder.join("index.json");
        let fail = |cause| file_error(&path, cause);
        let _lock = FileLock::to_write(&self.folder, || ()).map_err(fail)?;
        let mut entries = if path.exists() {
            read_index(&self.folder)?
        } else {
            Vec::new()
        };
        entries.retain(|old| {
            old.annotation(REF_NAME)
                .is_none_or(|name| !named.contains_key(name))
        });
        entries.extend(named.into_values());
        entries.sort_by(|a, b| a.annotation(REF_NAME).cmp(&b.annotation(REF_NAME)));
        let index = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": entries});
        write_atomic(&path, format!("{index:#}\n").as_bytes())
    }
}
