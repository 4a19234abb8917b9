//! Locks, as earlier releases wrote them. Preclear now only reads them.

use std::path::Path;

use preclear_model::approval::Entry;
use preclear_model::yaml;
use serde_json::json;

use crate::keys::Key;
use crate::records::{SIGN_OFF, bundle};

/// Writes a lock and its sign-off.
pub fn write(path: &Path, entries: &[Entry], key: &Key) {
    let text = yaml::to_string(&json!({"version": 1, "entries": entries})).unwrap();
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, text).unwrap();
    sign_off(path, key, SIGN_OFF);
}

/// Signs whatever is at `path`.
pub fn sign_off(path: &Path, key: &Key, predicate_type: &str) {
    let bundle = bundle(&[path.into()], key, predicate_type);
    std::fs::write(path.with_added_extension("sigstore.json"), bundle).unwrap();
}
