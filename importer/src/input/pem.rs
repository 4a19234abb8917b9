//! PEM text, read strictly.

use base64::prelude::*;

/// The contents of a text that is nothing but PEM blocks with this label. So no private key that
/// sits beside a public one is ever copied.
pub(crate) fn pem_blocks(text: &str, label: &str) -> Option<Vec<Vec<u8>>> {
    let begin = format!("-----BEGIN {label}-----");
    let end = format!("-----END {label}-----");
    let mut blocks = Vec::new();
    for block in text.trim().strip_suffix(&end)?.split(&end) {
        let body = block.trim().strip_prefix(&begin)?;
        blocks.push(base64_bytes(body).filter(|der| !der.is_empty())?);
    }
    Some(blocks)
}

/// Base64 that may be broken into lines.
pub(crate) fn base64_bytes(text: &str) -> Option<Vec<u8>> {
    let text: String = text.split_whitespace().collect();
    BASE64_STANDARD.decode(text).ok()
}
