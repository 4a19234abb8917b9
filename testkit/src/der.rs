//! Just enough DER to write certificates and timestamps.

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use crate::keys::Key;

pub(crate) const NULL: [u8; 2] = [5, 0];
pub(crate) const TRUE: [u8; 3] = [1, 1, 0xff];

pub(crate) fn tagged(tag: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    let content = content.as_ref();
    let length = match u16::try_from(content.len()).unwrap().to_be_bytes() {
        [0, short @ ..0x80] => vec![short],
        [0, low] => vec![0x81, low],
        [high, low] => vec![0x82, high, low],
    };
    [&[tag], length.as_slice(), content].concat()
}

pub(crate) fn sequence(items: &[&[u8]]) -> Vec<u8> {
    tagged(0x30, items.concat())
}

pub(crate) fn set(items: &[&[u8]]) -> Vec<u8> {
    tagged(0x31, items.concat())
}

pub(crate) fn integer(small: u8) -> Vec<u8> {
    tagged(2, [small])
}

pub(crate) fn bits(bytes: &[u8]) -> Vec<u8> {
    tagged(3, [&[0], bytes].concat())
}

pub(crate) fn octets(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    tagged(4, bytes)
}

pub(crate) fn utf8(text: &str) -> Vec<u8> {
    tagged(12, text)
}

pub(crate) fn utc_time(time: Timestamp) -> Vec<u8> {
    tagged(23, time.strftime("%y%m%d%H%M%SZ").to_string())
}

pub(crate) fn generalized_time(time: Timestamp) -> Vec<u8> {
    tagged(24, time.strftime("%Y%m%d%H%M%SZ").to_string())
}

pub(crate) fn oid(dotted: &str) -> Vec<u8> {
    let arcs: Vec<u32> = dotted.split('.').map(|arc| arc.parse().unwrap()).collect();
    let mut bytes = Vec::new();
    for arc in [arcs[0] * 40 + arcs[1]].iter().chain(&arcs[2..]) {
        let higher = (1..5)
            .rev()
            .map(|group| arc >> (7 * group))
            .filter(|rest| *rest > 0);
        bytes.extend(higher.map(|rest| rest as u8 | 0x80));
        bytes.push(*arc as u8 & 0x7f);
    }
    tagged(6, bytes)
}

pub(crate) fn ecdsa_with_sha256() -> Vec<u8> {
    sequence(&[&oid("1.2.840.10045.4.3.2")])
}

pub(crate) fn extension(id: &str, value: &[u8]) -> Vec<u8> {
    sequence(&[&oid(id), &octets(value)])
}

pub(crate) fn critical(id: &str, value: &[u8]) -> Vec<u8> {
    sequence(&[&oid(id), &TRUE, &octets(value)])
}

pub(crate) fn attribute(id: &str, value: &[u8]) -> Vec<u8> {
    sequence(&[&oid(id), &set(&[value])])
}

/// A certificate or a revocation list, from its body.
pub(crate) fn signed(body: &[u8], key: &Key) -> Vec<u8> {
    sequence(&[body, &ecdsa_with_sha256(), &bits(&key.sign(body))])
}

/// A timestamp authority. Each field but the key is DER, and may be empty but for `id`.
pub(crate) struct Stamper<'a> {
    pub(crate) key: &'a Key,
    /// The issuer and serial number of its certificate.
    pub(crate) id: Vec<u8>,
    /// Signed attributes beside the two that are required. They must sort after those.
    pub(crate) attributes: Vec<u8>,
    pub(crate) certificates: Vec<u8>,
}

impl Stamper<'_> {
    /// An RFC 3161 token for some bytes.
    pub(crate) fn token(&self, bytes: &[u8], time: Timestamp) -> Vec<u8> {
        let sha256 = sequence(&[&oid("2.16.840.1.101.3.4.2.1"), &NULL]);
        let info_type = oid("1.2.840.113549.1.9.16.1.4");
        let info = sequence(&[
            &integer(1),
            &oid("1.3.6.1.4.1.57264.2"),
            &sequence(&[&sha256, &octets(Sha256::digest(bytes))]),
            &integer(1),
            &generalized_time(time),
        ]);
        let attributes = [
            attribute("1.2.840.113549.1.9.3", &info_type),
            attribute("1.2.840.113549.1.9.4", &octets(Sha256::digest(&info))),
            self.attributes.clone(),
        ]
        .concat();
        let signer = sequence(&[
            &integer(1),
            &self.id,
            &sha256,
            &tagged(0xa0, &attributes),
            &ecdsa_with_sha256(),
            &octets(self.key.sign(&set(&[&attributes]))),
        ]);
        let signed_data = sequence(&[
            &integer(3),
            &set(&[&sha256]),
            &sequence(&[&info_type, &tagged(0xa0, octets(&info))]),
            &self.certificates,
            &set(&[&signer]),
        ]);
        sequence(&[&oid("1.2.840.113549.1.7.2"), &tagged(0xa0, signed_data)])
    }
}

/// The response in which an authority grants a token.
pub(crate) fn granted(token: &[u8]) -> Vec<u8> {
    sequence(&[&sequence(&[&integer(0)]), token])
}
