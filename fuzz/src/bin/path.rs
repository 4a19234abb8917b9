//! A path to images on the first line, and the YAML to follow it in on the others.
#![no_main]

use preclear_model::Source;
use preclear_model::yaml::{self, Found, Path};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (path, document) = text.split_once('\n').unwrap_or((text, ""));
    let Ok(path) = path.parse::<Path>() else {
        return;
    };
    for node in yaml::manifests(&Source::new("input", document)).flatten() {
        drop(path.select(&Found::root(node)));
    }
});
