//! Signed-off locks, written without a registry.

use std::collections::HashMap;
use std::path::Path;

use preclear_model::Source;
use preclear_model::approval::Entry;
use preclear_model::approval::Lock;
use preclear_model::image::{Digest, Reference};
use preclear_model::policy::{Need, Policy};
use serde_json::json;

use crate::keys::{BUNDLE, Key, base64};

pub const SIGN_OFF: &str = "https://preclear.dev/sign-off/v1";

/// The first policy in a file.
pub fn read_policy(path: &Path) -> Policy {
    parse(path, &std::fs::read_to_string(path).unwrap())
}

/// Every policy in a file that holds nothing else.
pub fn read_policies(path: &Path) -> Vec<Policy> {
    let text = std::fs::read_to_string(path).unwrap();
    text.split("\n---\n")
        .map(|document| parse(path, document))
        .collect()
}

fn parse(path: &Path, text: &str) -> Policy {
    let source = Source::new(path.display().to_string(), text);
    let beside = |name: &str| {
        std::fs::read_to_string(path.with_file_name(name)).map_err(|it| it.to_string())
    };
    Policy::parse(&source, &beside).unwrap()
}

/// The entries that `approve` would write for these `repository[:tag]@digest` references.
/// A repository for which the policy needs no lock gets none.
pub fn entries(policy: &Policy, images: impl IntoIterator<Item = impl AsRef<str>>) -> Lock {
    let (mut entries, mut tags, mut hashes) = (HashMap::new(), HashMap::new(), HashMap::new());
    for image in images {
        let image: Reference = image.as_ref().parse().unwrap();
        let (repository, digest) = (image.repository(), image.digest().expect("a digest"));
        let hash =
            hashes
                .entry(repository.clone())
                .or_insert_with(|| match policy.need(repository) {
                    Need::Approval(requirements) => Some(requirements.hash()),
                    _ => None,
                });
        let Some(requirements) = hash.clone() else {
            continue;
        };
        tags.extend(
            image
                .tag()
                .map(|tag| ((repository.clone(), tag.clone()), digest.clone())),
        );
        entries.insert(
            (repository.clone(), digest.clone()),
            Entry {
                policy: policy.name.clone(),
                repository: repository.clone(),
                digest: digest.clone(),
                tags: [].into(),
                via: [].into(),
                children: None,
                platform: None,
                evidence: [].into(),
                verified: jiff::Timestamp::UNIX_EPOCH,
                requirements,
            },
        );
    }
    for ((repository, tag), digest) in tags {
        entries
            .get_mut(&(repository, digest))
            .unwrap()
            .tags
            .insert(tag);
    }
    entries.into_values().collect()
}

/// Writes a lock and its sign-off.
pub fn write(path: &Path, lock: &Lock, key: &Key) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, lock.to_text().unwrap()).unwrap();
    sign_off(path, key, SIGN_OFF);
}

/// Signs whatever is at `path`.
pub fn sign_off(path: &Path, key: &Key, predicate_type: &str) {
    let digest = Digest::of(std::fs::read(path).unwrap());
    let statement = json!({
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": "lock", "digest": {"sha256": digest.sha256_hex()}}],
        "predicateType": predicate_type,
        "predicate": {},
    });
    let bundle = json!({
        "mediaType": BUNDLE,
        "verificationMaterial": {"publicKey": {"hint": base64(key.id())}},
        "dsseEnvelope": key.envelope(&statement.to_string()).0,
    });
    std::fs::write(
        path.with_added_extension("sigstore.json"),
        bundle.to_string(),
    )
    .unwrap();
}
