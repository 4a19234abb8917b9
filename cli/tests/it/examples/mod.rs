//! The examples and guides, run as they are printed.

mod demo;
mod gitops;
mod guides;
mod offline;
mod pre_commit;
mod readme;

use preclear_testkit::keys::Key;
use preclear_testkit::tools::root;

use crate::common::examples::{PINNED, clone, first_release, first_sync, manifest, tracked};

#[test]
fn no_private_key_is_tracked() {
    // A header alone is fine: code names it to recognise keys, and tests to refuse bad ones.
    let key = r"PRIVATE KEY-----(\s|\\|\\n|[\w-]+: .*\n)*[A-Za-z0-9+/]{40}";
    let key = regex::bytes::Regex::new(key).unwrap();
    assert!(key.is_match(Key::generate().private_pem().as_bytes()));
    let files = tracked()
        .into_iter()
        .filter(|name| root().join(name).is_file());
    let has_key = |name: &String| key.is_match(&std::fs::read(root().join(name)).unwrap());
    assert_eq!(files.filter(has_key).collect::<Vec<_>>(), [""; 0]);
}
