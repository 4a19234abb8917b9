//! Any file is read or refused, and the span of each value can be cut out of its text, as `pin` does.
#![no_main]

use preclear_model::text;
use preclear_model::yaml::{self, Node};

fn check_spans(node: &Node, text: &str) {
    assert!(text.get(node.span()).is_some());
    for item in node.items().unwrap_or_default() {
        check_spans(item, text);
    }
    for (key, value) in node.entries().unwrap_or_default() {
        check_spans(key, text);
        check_spans(value, text);
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok((source, _)) = text::decode("input", bytes.to_vec()) else {
        return;
    };
    for document in yaml::documents(&source).chain(yaml::manifests(&source)) {
        match document {
            Ok(node) => {
                check_spans(&node, source.text());
                drop(node.to_json());
            }
            Err(finding) => drop(finding.to_string()),
        }
    }
});
