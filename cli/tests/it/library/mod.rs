//! The policy library, and `preclear init`.

mod evidence;
mod init;
mod sources;

use preclear_testkit::tools;

use crate::common::library::{Started, names};
use crate::project::MUTATE;

/// Refresh with `INSTA_UPDATE=always cargo test --workspace --test it library::snapshots`.
#[test]
fn snapshots_hold_what_each_policy_compiles_to() {
    let plain = names().into_iter().map(|name| (name.clone(), name, ""));
    let mutating = ("key-signed-mutate".into(), "key-signed".into(), MUTATE);
    for (snapshot, name, flags) in plain.chain([mutating]) {
        let started = Started::new(&name);
        started.compile(flags);
        let files = std::fs::read_dir(started.project.path("out")).unwrap();
        let mut files: Vec<_> = files
            .map(|it| it.unwrap().file_name().into_string().unwrap())
            .collect();
        files.sort();
        let each = files
            .iter()
            .map(|file| format!("# {file}\n{}", started.project.read(&format!("out/{file}"))));
        insta::with_settings!(
            {snapshot_path => tools::root().join("snapshots"), prepend_module_to_snapshot => false, omit_expression => true},
            { insta::assert_snapshot!(snapshot, each.into_iter().collect::<Vec<_>>().join("---\n")) }
        );
    }
}
