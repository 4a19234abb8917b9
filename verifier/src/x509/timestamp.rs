//! RFC 3161 timestamps from an authority of which only the root is known.
//!
//! Sigstore's crate checks only ECDSA, and only from a signing certificate that is known beforehand.
//! Commercial authorities use RSA, and send that certificate along.

use cms::signed_data::{EncapsulatedContentInfo, SignerInfo};
use jiff::{SignedDuration, Timestamp};
use preclear_model::words::shown;
use sigstore_types::SignatureBytes;
use x509_cert::der::asn1::{AnyRef, OctetStringRef};
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::oid::db::{rfc5911, rfc5912};
use x509_cert::der::{self, Decode, Encode, Reader, SliceReader, Tag, TagNumber, Tagged};

use super::{Certificate, Purpose, Roots, profile};
use crate::keys::PublicKey;

const TST_INFO: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.16.1.4");
const SIGNING_CERTIFICATE: ObjectIdentifier =
    ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.16.2.47");
/// RFC 3628's policy, under which a token that states no accuracy is good to a second.
const BASELINE_POLICY: ObjectIdentifier = ObjectIdentifier::new_unwrap("0.4.0.2023.1.1");
const FIRST_OPTIONAL: Tag = Tag::ContextSpecific {
    constructed: true,
    number: TagNumber::N0,
};

/// The bytes existed at some moment in this span.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Span {
    pub(crate) earliest: Timestamp,
    pub(crate) latest: Timestamp,
}

impl Span {
    pub(crate) fn exactly(time: Timestamp) -> Self {
        Self {
            earliest: time,
            latest: time,
        }
    }
}

/// The parts of a token that are checked.
struct Token {
    /// The DER of the TSTInfo, which is what the authority states.
    info: Vec<u8>,
    signer: SignerInfo,
    certificates: Vec<Certificate>,
}

/// A hash, with the algorithm that is said to have made it.
struct Hash {
    algorithm: ObjectIdentifier,
    value: Vec<u8>,
}

/// When an authority under these roots saw `stamped`.
pub(crate) fn verify(token: &[u8], stamped: &[u8], roots: &Roots) -> Result<Span, String> {
    let malformed = |cause: der::Error| format!("its timestamp cannot be read: {}", shown(cause));
    let token = Token::parse(token).map_err(malformed)?;
    let (imprint, span) = read_info(&token.info).map_err(malformed)?;
    // Without this, the timestamp of any old signature would date a new one.
    if !imprint.is_of(stamped) {
        return Err("its timestamp is for another signature".into());
    }
    let wanted = token.signing_certificate().map_err(malformed)?;
    let mut known = token.certificates.iter().chain(roots.all());
    let leaf = known.find(|certificate| wanted.is_of(&certificate.der));
    let leaf = leaf.ok_or("its timestamp lacks the certificate of its authority")?;
    if !token.is_signed_by(leaf).map_err(malformed)? {
        return Err("its timestamp was not signed by the authority that it names".into());
    }
    let offered = &token.certificates;
    let path = roots.path(leaf, offered, Purpose::Timestamping, span.earliest, &[]);
    let reword = |why: String| why.replace("`roots`", "`timestampRoots`");
    let path = path.map_err(|it| format!("its timestamp: {}", reword(it.why)))?;
    profile::check(&path, Purpose::Timestamping)?;
    Ok(span)
}

impl Token {
    /// Notation keeps the token, and cosign the response around it (RFC 3161, section 2.4.2).
    fn parse(der: &[u8]) -> der::Result<Self> {
        let outer = items(AnyRef::from_der(der)?)?;
        let is_response = item(&outer, 0)?.tag() == Tag::Sequence;
        let content_info = if is_response {
            items(item(&outer, 1)?)?
        } else {
            outer
        };
        // SignedData is taken apart here because the cms crate refuses the whole of one that holds
        // an attribute certificate, as some authorities' do.
        let signed_data = items(AnyRef::from_der(item(&content_info, 1)?.value())?)?;
        let content: EncapsulatedContentInfo = item(&signed_data, 2)?.decode_as()?;
        let info = content
            .econtent
            .filter(|_| content.econtent_type == TST_INFO);
        let info = info.ok_or(der::ErrorKind::Failed)?.value().to_vec();
        let signers = items(item(&signed_data, signed_data.len() - 1)?)?;
        let mut certificates = Vec::new();
        for set in signed_data.iter().filter(|it| it.tag() == FIRST_OPTIONAL) {
            for certificate in items(*set)? {
                certificates.extend(Certificate::parse(&certificate.to_der()?).ok());
            }
        }
        Ok(Self {
            info,
            signer: item(&signers, 0)?.decode_as()?,
            certificates,
        })
    }

    fn attribute(&self, oid: ObjectIdentifier) -> der::Result<AnyRef<'_>> {
        let mut attributes = self.signer.signed_attrs.iter().flat_map(|set| set.iter());
        let found = attributes.find(|attribute| attribute.oid == oid);
        let value = found.and_then(|attribute| attribute.values.get(0));
        value
            .map(AnyRef::from)
            .ok_or_else(|| der::ErrorKind::OidUnknown { oid }.into())
    }

    /// The signed hash of the authority's certificate (RFC 5035, section 3).
    fn signing_certificate(&self) -> der::Result<Hash> {
        let certificates = item(&items(self.attribute(SIGNING_CERTIFICATE)?)?, 0)?;
        let first = items(item(&items(certificates)?, 0)?)?;
        if item(&first, 0)?.tag() == Tag::Sequence {
            return Hash::read(&first);
        }
        Ok(Hash {
            algorithm: rfc5912::ID_SHA_256,
            value: first[0].value().into(),
        })
    }

    /// RFC 5652, section 5.6: the signature is over attributes, one of which hashes the content.
    fn is_signed_by(&self, certificate: &Certificate) -> der::Result<bool> {
        let digest: OctetStringRef<'_> = self.attribute(rfc5911::ID_MESSAGE_DIGEST)?.decode_as()?;
        let digest = Hash {
            algorithm: self.signer.digest_alg.oid,
            value: digest.as_bytes().into(),
        };
        let content_type: ObjectIdentifier =
            self.attribute(rfc5911::ID_CONTENT_TYPE)?.decode_as()?;
        let attributes = self.signer.signed_attrs.to_der()?;
        let signature = SignatureBytes::from_bytes(self.signer.signature.as_bytes());
        let key = PublicKey::from_der(certificate.public_key());
        Ok(content_type == TST_INFO
            && digest.is_of(&self.info)
            && key.is_some_and(|key| key.signed(&attributes, &signature)))
    }
}

/// The hash of what was stamped, and the time, from a TSTInfo.
fn read_info(der: &[u8]) -> der::Result<(Hash, Span)> {
    let info = items(AnyRef::from_der(der)?)?;
    let imprint = Hash::read(&items(item(&info, 2)?)?)?;
    // The der crate's own GeneralizedTime refuses the fractions of a second that RFC 3161 allows.
    let time = String::from_utf8_lossy(item(&info, 4)?.value());
    let time = time
        .strip_suffix('Z')
        .filter(|time| time.is_ascii() && time.len() >= 14);
    let time = time.and_then(|time| format!("{}T{}Z", &time[..8], &time[8..]).parse().ok());
    let time: Timestamp = time.ok_or(der::ErrorKind::DateTime)?;
    let seconds = match info.get(5).filter(|field| field.tag() == Tag::Sequence) {
        Some(accuracy) => {
            // A part that is finer than a second counts as a whole one.
            let seconds = |part: &AnyRef<'_>| part.decode_as::<u32>().map_or(1, i64::from);
            items(*accuracy)?.iter().map(seconds).sum()
        }
        None => i64::from(item(&info, 1)?.decode_as::<ObjectIdentifier>()? == BASELINE_POLICY),
    };
    let accuracy = SignedDuration::from_secs(seconds);
    match (time.checked_sub(accuracy), time.checked_add(accuracy)) {
        (Ok(earliest), Ok(latest)) => Ok((imprint, Span { earliest, latest })),
        _ => Err(der::ErrorKind::DateTime.into()),
    }
}

impl Hash {
    /// From an AlgorithmIdentifier and the OCTET STRING after it.
    fn read(fields: &[AnyRef<'_>]) -> der::Result<Self> {
        let algorithm = item(&items(item(fields, 0)?)?, 0)?.decode_as()?;
        Ok(Self {
            algorithm,
            value: item(fields, 1)?.value().into(),
        })
    }

    fn is_of(&self, bytes: &[u8]) -> bool {
        use aws_lc_rs::digest::{SHA256, SHA384, SHA512, digest};
        let algorithm = match self.algorithm {
            rfc5912::ID_SHA_256 => &SHA256,
            rfc5912::ID_SHA_384 => &SHA384,
            rfc5912::ID_SHA_512 => &SHA512,
            _ => return false,
        };
        digest(algorithm, bytes).as_ref() == self.value
    }
}

/// The members of a SEQUENCE or a SET.
fn items(constructed: AnyRef<'_>) -> der::Result<Vec<AnyRef<'_>>> {
    let mut reader = SliceReader::new(constructed.value())?;
    let mut items = Vec::new();
    while !reader.is_finished() {
        items.push(reader.decode()?);
    }
    Ok(items)
}

fn item<'a>(items: &[AnyRef<'a>], index: usize) -> der::Result<AnyRef<'a>> {
    let found = items.get(index).copied();
    found.ok_or_else(|| der::ErrorKind::Failed.into())
}
