//! The way in for the fuzz target of envelopes.

use std::collections::BTreeMap;

use jiff::Timestamp;
use preclear_model::image::Digest;
use preclear_model::policy::Policy;

use crate::Trust;
use crate::evidence::Format;
use crate::oci::Manifest;
use crate::requirement::Statement;
use crate::x509::{Roots, timestamp};

/// Reads a layer in every format, and gives each payload that one of a policy's signers is found to
/// have signed about `subject`.
pub fn trusted_payloads(
    bytes: &[u8],
    annotations: &BTreeMap<String, String>,
    subject: &Digest,
    policy: &Policy,
    trust: &Trust,
) -> Vec<Vec<u8>> {
    drop(Manifest::parse(bytes));
    drop(timestamp::verify(bytes, b"", &Roots::new(Vec::new())));
    let formats = [
        Format::Bundle,
        Format::LegacySignature,
        Format::LegacyAttestation,
        Format::NotationJws,
        Format::NotationCose,
    ];
    let mut trusted = Vec::new();
    for envelope in formats.iter().flat_map(|it| it.read(bytes, annotations)) {
        drop(envelope.claim());
        drop(Statement::parse(envelope.payload()));
        for signer in &policy.signers {
            let verified = trust.verify(signer, &envelope, subject, Timestamp::now());
            if verified.is_ok() {
                trusted.push(envelope.payload().to_vec());
            }
        }
    }
    trusted
}
