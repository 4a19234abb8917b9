//! Reading and writing PEM text.

use preclear_model::words::shown;

/// The contents of the blocks with this label, of which there must be one.
pub(crate) fn pem_blocks(text: &str, label: &str) -> Result<Vec<Vec<u8>>, String> {
    let blocks =
        pem::parse_many(text).map_err(|cause| format!("it is not PEM: {}", shown(cause)))?;
    let wanted = blocks.into_iter().filter(|block| block.tag() == label);
    let wanted: Vec<_> = wanted.map(pem::Pem::into_contents).collect();
    if wanted.is_empty() {
        Err(format!("it holds no {label} in PEM"))
    } else {
        Ok(wanted)
    }
}

pub(crate) fn to_pem(label: &str, contents: &[u8]) -> String {
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_config(&pem::Pem::new(label, contents), config)
}
