//! Signed approval records, written without a registry.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use preclear_model::approval::Entry;
use preclear_model::image::{Digest, Reference};
use preclear_model::policy::{Need, Policy};
use preclear_model::{Source, yaml};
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

/// The entries that `approve` would write for these `repository[:tag]@digest` references, in order
/// of repository and digest. A tag goes to the last digest that is given for it. A repository for
/// which the policy needs no approval gets none.
pub fn entries(policy: &Policy, images: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Entry> {
    let mut entries = BTreeMap::new();
    let mut tags = HashMap::new();
    let mut hashes = HashMap::new();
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
        if let Some(tag) = image.tag() {
            tags.insert((repository.clone(), tag.clone()), digest.clone());
        }
        let entry = Entry {
            policy: policy.name.clone(),
            repository: repository.clone(),
            digest: digest.clone(),
            tags: [].into(),
            via: [].into(),
            children: Some([].into()),
            verified_for: [].into(),
            platform: None,
            evidence: [].into(),
            verified: jiff::Timestamp::UNIX_EPOCH,
            requirements,
        };
        entries.insert((repository.clone(), digest.clone()), entry);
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

/// Replaces a folder with these records, under one sign-off by the approver whose key this is.
pub fn write(folder: &Path, entries: &[Entry], approver: &str, key: &Key) {
    if folder.exists() {
        std::fs::remove_dir_all(folder).unwrap();
    }
    std::fs::create_dir_all(folder).unwrap();
    let paths: Vec<_> = entries
        .iter()
        .map(|entry| add_unsigned(folder, entry, approver))
        .collect();
    if !paths.is_empty() {
        sign_off(folder, &paths, key, SIGN_OFF);
    }
}

/// Writes one record under its right name, and gives its path.
pub fn add_unsigned(folder: &Path, entry: &Entry, approver: &str) -> PathBuf {
    let fields = yaml::to_string(entry).unwrap();
    let text = format!("version: 1\n{fields}approver: {approver}\n");
    let repository = folder.join(entry.repository.as_str().replace(':', "+"));
    write_by_hash(&repository, &text, "yaml")
}

/// Adds a sign-off of these files to a folder of records.
pub fn sign_off(folder: &Path, files: &[PathBuf], key: &Key, predicate_type: &str) {
    let bundle = bundle(files, key, predicate_type);
    write_by_hash(&folder.join("_sign-offs"), &bundle, "sigstore.json");
}

/// The entry in the text of a record.
pub fn entry_in(text: &str) -> Entry {
    let source = Source::new("record", text);
    let mut fields = yaml::documents(&source).next().unwrap().unwrap().to_json();
    let is_of_entry = |name: &str| !["version", "approver", "grounds"].contains(&name);
    fields
        .as_object_mut()
        .unwrap()
        .retain(|name, _| is_of_entry(name));
    serde_json::from_value(fields).unwrap()
}

/// A Sigstore bundle that signs these files.
pub(crate) fn bundle(files: &[PathBuf], key: &Key, predicate_type: &str) -> String {
    let subjects = files.iter().map(|file| {
        let digest = Digest::of(std::fs::read(file).unwrap());
        let name = file.file_name().unwrap().to_str();
        json!({"name": name, "digest": {"sha256": digest.sha256_hex()}})
    });
    let statement = json!({
        "_type": "https://in-toto.io/Statement/v1",
        "subject": subjects.collect::<Vec<_>>(),
        "predicateType": predicate_type,
        "predicate": {},
    });
    let bundle = json!({
        "mediaType": BUNDLE,
        "verificationMaterial": {"publicKey": {"hint": base64(key.id())}},
        "dsseEnvelope": key.envelope(&statement.to_string()).0,
    });
    bundle.to_string()
}

fn write_by_hash(folder: &Path, text: &str, extension: &str) -> PathBuf {
    let hash = Digest::of(text);
    let path = folder.join(format!("{}.{extension}", &hash.sha256_hex().unwrap()[..32]));
    std::fs::create_dir_all(folder).unwrap();
    std::fs::write(&path, text).unwrap();
    path
}
