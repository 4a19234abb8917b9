//! Everything that one import is given: the documents, and the keys from the command line.

mod field;
mod pem;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use preclear_model::yaml::{self, Node};
use preclear_model::{Finding, Source};

pub(crate) use self::field::Field;
pub(crate) use self::pem::{base64_bytes, pem_blocks};

pub(crate) struct Input {
    roots: Vec<Node>,
    /// Public keys in DER, under the URI that a policy names them by.
    keys: BTreeMap<String, Vec<Vec<u8>>>,
    errors: RefCell<Vec<Finding>>,
    used_keys: RefCell<BTreeSet<String>>,
    /// The places of the documents that some policy has read.
    used_documents: RefCell<HashSet<String>>,
}

impl Input {
    pub(crate) fn new(sources: &[Arc<Source>], key_files: &BTreeMap<String, Arc<Source>>) -> Self {
        let mut roots = Vec::new();
        let mut errors = Vec::new();
        for document in sources.iter().flat_map(yaml::manifests) {
            match document {
                Ok(root) => roots.push(root),
                Err(error) => errors.push(error),
            }
        }
        let mut keys = BTreeMap::new();
        for (uri, file) in key_files {
            if let Some(blocks) = pem_blocks(file.text(), "PUBLIC KEY") {
                keys.insert(uri.clone(), blocks);
            } else {
                let error = Finding::invalid(format!("{} is not a public key in PEM", file.name()));
                errors.push(error.help("save the public half with `cosign public-key --key URI`"));
            }
        }
        Self {
            roots,
            keys,
            errors: errors.into(),
            used_keys: RefCell::default(),
            used_documents: RefCell::default(),
        }
    }

    pub(crate) fn documents(&self) -> Vec<Field<'_>> {
        self.roots
            .iter()
            .flat_map(|root| unwrap_lists(Field::root(root, self)))
            .collect()
    }

    pub(crate) fn of_kind<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = Field<'a>> {
        let documents = self.documents().into_iter();
        documents
            .filter(move |document| document.is_mapping() && document.get("kind").text() == kind)
    }

    /// Records that the source's own tool would not accept something.
    pub(crate) fn malformed(&self, error: Finding) {
        self.errors.borrow_mut().push(error);
    }

    /// Each error once. A key that nothing names is one, since its URI is probably misspelt.
    pub(crate) fn errors(&self) -> Vec<Finding> {
        let mut errors = self.errors.take();
        let used = self.used_keys.borrow();
        for uri in self.keys.keys().filter(|uri| !used.contains(*uri)) {
            let error = Finding::invalid(format!("no policy in the input names the key `{uri}`"));
            errors.push(error.help("write the URI exactly as the policy has it"));
        }
        let mut seen = HashSet::new();
        errors.retain(|error| seen.insert(error.to_string()));
        errors
    }

    pub(crate) fn key(&self, uri: &str) -> Option<&[Vec<u8>]> {
        self.used_keys.borrow_mut().insert(uri.into());
        self.keys.get(uri).map(Vec::as_slice)
    }

    pub(crate) fn mark_used(&self, document: Field<'_>) {
        let place = document.location().to_string();
        self.used_documents.borrow_mut().insert(place);
    }

    pub(crate) fn was_used(&self, document: Field<'_>) -> bool {
        let place = document.location().to_string();
        self.used_documents.borrow().contains(&place)
    }

    /// The one object that a policy could mean. One in another namespace never counts: whoever can
    /// write there must not get to choose a key.
    pub(crate) fn object<'a>(
        &'a self,
        kind: &'a str,
        namespace: &str,
        name: &str,
    ) -> Option<Field<'a>> {
        let mut found = self.of_kind(kind).filter(|document| {
            let metadata = document.get("metadata");
            metadata.get("name").text() == name
                && ["", namespace].contains(&metadata.get("namespace").text())
        });
        let object = found.next().filter(|_| found.next().is_none())?;
        self.mark_used(object);
        Some(object)
    }

    /// The entries of a Secret. The caller takes nothing but public keys from them.
    pub(crate) fn secret(&self, namespace: &str, name: &str) -> Option<BTreeMap<String, String>> {
        let secret = self.object("Secret", namespace, name)?;
        let mut entries = secret.get("data").text_map();
        for encoded in entries.values_mut() {
            *encoded = String::from_utf8_lossy(&base64_bytes(encoded).unwrap_or_default()).into();
        }
        entries.extend(secret.get("stringData").text_map());
        Some(entries)
    }
}

/// `kubectl get -o yaml` wraps what it finds in a `List`.
fn unwrap_lists(document: Field<'_>) -> Vec<Field<'_>> {
    // A constraint's kind can end in the same word.
    let is_list = document.is_mapping()
        && document.get("kind").text().ends_with("List")
        && !document.get("spec").is_set();
    if !is_list {
        return vec![document];
    }
    let items = document.get("items").items();
    items.flat_map(unwrap_lists).collect()
}
