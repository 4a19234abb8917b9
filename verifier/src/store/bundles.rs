//! Sigstore bundles in files, such as `gh attestation download` saves.

use std::collections::HashMap;
use std::path::PathBuf;

use preclear_model::image::Digest;
use preclear_model::{Code, Finding};
use serde::de::IgnoredAny;

use super::{file_error, read_text};
use crate::evidence::{Claim, Signed};
use crate::oci::Descriptor;

const MEDIA_TYPE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";

#[derive(Default)]
pub(super) struct Bundles {
    by_digest: HashMap<Digest, String>,
    by_subject: HashMap<String, Vec<Descriptor>>,
}

impl Bundles {
    /// Fails for anything that is not a bundle, since that might be the one that refuses an image.
    pub(super) fn open(paths: &[PathBuf]) -> Result<Self, Finding> {
        let mut bundles = Self::default();
        for path in paths {
            let text = read_text(path)?;
            if text.trim().is_empty() {
                return Err(file_error(path, "it holds no bundle"));
            }
            let mut values = serde_json::Deserializer::from_str(&text).into_iter::<IgnoredAny>();
            let mut start = 0;
            while let Some(value) = values.next() {
                value.map_err(|cause| file_error(path, format!("it is not JSON: {cause}")))?;
                let end = values.byte_offset();
                let json = text[start..end].trim_start();
                bundles.add(json).map_err(|why| {
                    let line = text[..end - json.len()].matches('\n').count() + 1;
                    Finding::error(Code::FileError, format!("{}:{line}: {why}", path.display()))
                })?;
                start = end;
            }
        }
        Ok(bundles)
    }

    fn add(&mut self, json: &str) -> Result<(), String> {
        let claim = Claim::of(&Signed::from_bundle(json.as_bytes())?)?;
        let digest = Digest::of(json);
        let descriptor = Descriptor {
            media_type: MEDIA_TYPE.into(),
            digest: digest.to_string(),
            size: json.len() as i64,
            ..Descriptor::default()
        };
        for subject in claim.subjects {
            let about = self.by_subject.entry(subject.digest).or_default();
            about.push(descriptor.clone());
        }
        self.by_digest.insert(digest, json.into());
        Ok(())
    }

    pub(super) fn about(&self, subject: &Digest) -> Vec<Descriptor> {
        let found = self.by_subject.get(subject.as_str());
        found.cloned().unwrap_or_default()
    }

    pub(super) fn get(&self, digest: &Digest) -> Option<&[u8]> {
        self.by_digest.get(digest).map(String::as_bytes)
    }
}
