//! Files as people save them: UTF-8 or UTF-16, with or without a byte-order mark.

use std::sync::Arc;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use crate::{Finding, Source};

/// The largest input, in bytes. A cluster's dump that is streamed may be larger.
pub const MAX_BYTES: usize = 1 << 30;

const BOM: char = '\u{feff}';
const SAVE_AS_UTF8: &str = "save the file as UTF-8";

/// How a file was saved. These are the encodings that kubectl reads.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Encoding {
    #[default]
    Utf8,
    Utf8Bom,
    /// With a byte-order mark, as Windows PowerShell's `>` writes it.
    Utf16Le,
    /// With a byte-order mark.
    Utf16Be,
}

impl Encoding {
    /// The bytes that [`decode`] reads as this text in this encoding.
    pub fn encode(self, text: &str) -> Vec<u8> {
        let units = || std::iter::once(BOM as u16).chain(text.encode_utf16());
        match self {
            Self::Utf8 => text.into(),
            Self::Utf8Bom => format!("{BOM}{text}").into(),
            Self::Utf16Le => units().flat_map(u16::to_le_bytes).collect(),
            Self::Utf16Be => units().flat_map(u16::to_be_bytes).collect(),
        }
    }
}

/// Decodes a file. The text has no byte-order mark, and keeps its line ends.
pub fn decode(
    name: impl Into<String>,
    bytes: impl Into<Vec<u8>>,
) -> Result<(Arc<Source>, Encoding), Finding> {
    let name = name.into();
    let bytes = bytes.into();
    if bytes.len() > MAX_BYTES {
        let message = format!("{name} is larger than {} MiB", MAX_BYTES >> 20);
        return Err(Finding::invalid(message).help("split it into smaller files"));
    }
    // A byte-order mark, if there is one, chooses the encoding.
    let (text, used, is_malformed) = UTF_8.decode(&bytes);
    // A NUL is no part of any text, and is what other encodings look like when read as these.
    let is_bad = |c| c == '\0' || (is_malformed && c == '\u{fffd}');
    if is_malformed || text.contains('\0') {
        let good = text.split(is_bad).next().unwrap_or_default();
        let line = 1 + good.matches('\n').count();
        let message = format!("{name} is not {} text, from line {line} on", used.name());
        return Err(Finding::invalid(message).help(SAVE_AS_UTF8));
    }
    let encoding = match used {
        _ if used == UTF_16LE => Encoding::Utf16Le,
        _ if used == UTF_16BE => Encoding::Utf16Be,
        _ if text.len() < bytes.len() => Encoding::Utf8Bom,
        _ => Encoding::Utf8,
    };
    Ok((Source::new(name, text), encoding))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_round_trips() {
        for encoding in [
            Encoding::Utf8,
            Encoding::Utf8Bom,
            Encoding::Utf16Le,
            Encoding::Utf16Be,
        ] {
            for text in ["", "a: é 🦀\r\n"] {
                let (source, found) = decode("f", encoding.encode(text)).unwrap();
                assert_eq!((source.text(), found), (text, encoding));
            }
        }
    }

    #[test]
    fn bytes_that_are_not_text_are_refused_with_the_cause() {
        for (bytes, cause) in [
            (
                &b"a: 1\nb: caf\xe9\n"[..],
                "f is not UTF-8 text, from line 2 on",
            ),
            (b"a\0:\0 \0", "not UTF-8 text"),
            (b"\xff\xfea\0:", "not UTF-16LE text"),
            (b"\xff\xfe\x00\xd8a\0", "not UTF-16LE text"),
            (b"\xff\xfe\0\0a\0\0\0", "not UTF-16LE text"),
            (b"abc\n\n\0", "from line 3 on"),
        ] {
            let message = decode("f", bytes).unwrap_err().message;
            assert!(message.contains(cause), "{message}");
        }
    }
}
