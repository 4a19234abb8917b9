//! PEM text, read strictly.

use base64::prelude::*;

/// The contents of a text that is nothing but PEM blocks with this label. So no private key that
/// sits beside a public one is ever copied.
pub(crate) fn pem_blocks(text: &str, label: &str) -> Option<Vec<Vec<u8>>> {
    let begin = format!("-----BEGIN {label}-----");
    let end = format!("-----END {label}-----");
    let blocks = text.trim().strip_suffix(&end)?.split(&end).map(|block| {
        let body: String = block
            .trim()
            .strip_prefix(&begin)?
            .split_whitespace()
            .collect();
        BASE64_STANDARD
            .decode(body)
            .ok()
            .filter(|der| !der.is_empty())
    });
    blocks.collect()
}
