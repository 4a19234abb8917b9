//! Pages of the manual that tests print from the code.

use crate::tools::root;

/// Fails if a file of the checkout lacks this text. With `INSTA_UPDATE=always`, which refreshes the
/// snapshots too, it writes the file instead.
#[track_caller]
pub fn assert_is_current(path: &str, text: &str, command_that_regenerates: &str) {
    let file = root().join(path);
    if std::env::var("INSTA_UPDATE").is_ok_and(|value| value == "always") {
        std::fs::write(&file, text).unwrap();
    }
    assert!(
        std::fs::read_to_string(&file).unwrap() == text,
        "{path} is out of date. Regenerate it with:\n    {command_that_regenerates}"
    );
}
