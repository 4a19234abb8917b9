//! Putting stand-in images and their evidence into a registry, without a request.

use std::sync::MutexGuard;
use std::sync::atomic::{AtomicUsize, Ordering};

use preclear_model::image::Digest;
use serde_json::{Value, json};

use super::Registry;
use super::contents::{Contents, INDEX, describe};
use crate::evidence::{Evidence, Format, Layer};
use crate::keys::{BUNDLE, Key};
use crate::notation;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
const EMPTY: &str = "application/vnd.oci.empty.v1+json";

impl Registry {
    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.state.contents.lock().unwrap()
    }

    /// A new image with no layers. Pushing to the same tag again moves the tag.
    pub fn push_image(&self, repository: &str, tag: &str) -> Digest {
        digest_of(&self.image(repository, Some(tag), "linux/amd64", json!({})))
    }

    /// A new image whose config file has these fields too.
    pub fn push_configured(&self, repository: &str, tag: &str, config: Value) -> Digest {
        digest_of(&self.image(repository, Some(tag), "linux/amd64", config))
    }

    /// An artifact that is no image, with these media types and bytes for layers.
    pub fn push_artifact(&self, repository: &str, tag: &str, layers: &[(&str, &[u8])]) -> Digest {
        let mut contents = self.contents();
        let mut artifact = manifest(contents.put_blob(EMPTY, "{}".into()), []);
        let put =
            |(media_type, bytes): &(&str, &[u8])| contents.put_blob(media_type, bytes.to_vec());
        artifact["layers"] = layers.iter().map(put).collect();
        digest_of(&contents.put_manifest(repository, Some(tag), artifact.to_string().into()))
    }

    /// Any manifest, exactly as it is given.
    pub fn push_manifest(&self, repository: &str, tag: &str, manifest: &Value) -> Digest {
        digest_of(
            &self
                .contents()
                .put_manifest(repository, Some(tag), manifest.to_string().into()),
        )
    }

    /// A new image with a key's signature.
    pub fn push_signed(&self, repository: &str, tag: &str, key: &Key, format: Format) -> Digest {
        let digest = self.push_image(repository, tag);
        self.attach(
            repository,
            &digest,
            &Evidence::signature(key, &digest),
            format,
        );
        digest
    }

    /// An index and its children, one for each `os/architecture`.
    pub fn push_index(
        &self,
        repository: &str,
        tag: &str,
        platforms: &[&str],
    ) -> (Digest, Vec<Digest>) {
        let children: Vec<_> = platforms
            .iter()
            .map(|platform| self.image(repository, None, platform, json!({})))
            .collect();
        let index = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": children});
        let index = self
            .contents()
            .put_manifest(repository, Some(tag), index.to_string().into());
        (digest_of(&index), children.iter().map(digest_of).collect())
    }

    fn image(&self, repository: &str, tag: Option<&str>, platform: &str, more: Value) -> Value {
        static BUILDS: AtomicUsize = AtomicUsize::new(0);
        let (os, architecture) = platform.split_once('/').unwrap();
        let mut config = json!({
            "os": os,
            "architecture": architecture,
            "author": format!("build {} of {repository}", BUILDS.fetch_add(1, Ordering::Relaxed)),
            "rootfs": {"type": "layers", "diff_ids": []},
        });
        config
            .as_object_mut()
            .unwrap()
            .extend(more.as_object().unwrap().clone());
        let mut contents = self.contents();
        let manifest = manifest(contents.put_blob(CONFIG, config.to_string().into()), []);
        let mut descriptor = contents.put_manifest(repository, tag, manifest.to_string().into());
        descriptor["platform"] = json!({"os": os, "architecture": architecture});
        descriptor
    }

    /// Gives a manifest another name. Each place is a repository, and a tag or a digest.
    pub fn copy(&self, from: (&str, &str), to: (&str, &str)) {
        let mut contents = self.contents();
        let bytes = contents
            .manifest(from.0, from.1)
            .expect("a manifest to copy")
            .clone();
        contents.put_manifest(to.0, Some(to.1), bytes);
    }

    /// Removes one tag or digest.
    pub fn delete(&self, repository: &str, name: &str) {
        self.contents()
            .manifests
            .remove(&(repository.into(), name.into()))
            .expect("a manifest");
    }

    /// Files evidence under an image, which need not be the one that it is about.
    pub fn attach(
        &self,
        repository: &str,
        image: &Digest,
        evidence: &Evidence<'_>,
        format: Format,
    ) {
        self.attach_layer(repository, image, evidence.layer(format));
    }

    /// Attaches a file to an image as `oras attach` does. Gives the digest that is then signed.
    pub fn attach_file(
        &self,
        repository: &str,
        image: &Digest,
        artifact_type: &str,
        file: &str,
    ) -> Digest {
        let mut contents = self.contents();
        let layer = contents.put_blob("application/vnd.oci.image.layer.v1.tar", file.into());
        let mut referrer = manifest(contents.put_blob(EMPTY, "{}".into()), [layer]);
        referrer["artifactType"] = artifact_type.into();
        referrer["subject"] = json!({"mediaType": MANIFEST, "digest": image, "size": 1});
        let mut listed = contents.put_manifest(repository, None, referrer.to_string().into());
        let digest = digest_of(&listed);
        if contents.page.is_none() {
            listed["artifactType"] = artifact_type.into();
            let tag = image.as_str().replace(':', "-");
            let empty = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": []});
            append(
                &mut contents,
                (repository, &tag),
                empty,
                "manifests",
                listed,
            );
        }
        digest
    }

    /// The same as [`Self::attach`], for a layer that a test has changed.
    pub fn attach_layer(&self, repository: &str, image: &Digest, layer: Layer) {
        let mut contents = self.contents();
        let base = image.as_str().replace(':', "-");
        let mut blob = contents.put_blob(layer.media_type, layer.bytes);
        let is_notation = matches!(
            layer.media_type,
            "application/jose+json" | "application/cose"
        );
        let (tag, list, empty, item) = if layer.media_type == BUNDLE || is_notation {
            let mut referrer = manifest(contents.put_blob(EMPTY, "{}".into()), [blob]);
            let size = contents
                .manifest(repository, image.as_str())
                .map_or(0, Vec::len);
            referrer["artifactType"] = if is_notation {
                notation::ARTIFACT_TYPE
            } else {
                BUNDLE
            }
            .into();
            referrer["annotations"] = json!(layer.annotations);
            referrer["subject"] = json!({"mediaType": MANIFEST, "digest": image, "size": size});
            let mut listed = contents.put_manifest(repository, None, referrer.to_string().into());
            if contents.page.is_some() {
                return;
            }
            listed["artifactType"] = if is_notation {
                notation::ARTIFACT_TYPE
            } else {
                EMPTY
            }
            .into();
            (
                base,
                "manifests",
                json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": []}),
                listed,
            )
        } else {
            let suffix = if layer.media_type.contains("dsse") {
                "att"
            } else {
                "sig"
            };
            blob["annotations"] = json!(layer.annotations);
            contents.put_blob(CONFIG, "{}".into());
            (
                format!("{base}.{suffix}"),
                "layers",
                manifest(describe(CONFIG, b"{}"), []),
                blob,
            )
        };
        append(&mut contents, (repository, &tag), empty, list, item);
    }
}

/// Adds to a list in the manifest at a repository and tag, which starts as `empty`.
fn append(contents: &mut Contents, at: (&str, &str), empty: Value, list: &str, item: Value) {
    let held = contents.manifest(at.0, at.1);
    let mut held = held.map_or(empty, |bytes| serde_json::from_slice(bytes).unwrap());
    held[list].as_array_mut().unwrap().push(item);
    contents.put_manifest(at.0, Some(at.1), held.to_string().into());
}

fn manifest<const N: usize>(config: Value, layers: [Value; N]) -> Value {
    json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers[..]})
}

fn digest_of(descriptor: &Value) -> Digest {
    descriptor["digest"].as_str().unwrap().parse().unwrap()
}
