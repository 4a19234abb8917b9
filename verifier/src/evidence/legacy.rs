//! cosign's first layout, where a layer's annotations hold what a bundle now does.
//! See `specs/SIGNATURE_SPEC.md` in sigstore/cosign.

use std::collections::BTreeMap;

use serde::Deserialize;
use sigstore_types::bundle::{
    InclusionPromise, LogId, MessageDigest, MessageSignature, PublicKeyIdentifier,
    Rfc3161Timestamp, VerificationMaterial, VerificationMaterialContent, X509Certificate,
};
use sigstore_types::{
    Bundle, CanonicalizedBody, DerCertificate, DigestBytes, HashAlgorithm, KindVersion, LogIndex,
    LogKeyId, MediaType, PayloadBytes, SignatureBytes, SignatureContent, SignedTimestamp,
    TimestampToken, TransparencyLogEntry,
};

use super::salvage::AnyEnvelope;
use super::{IntotoEntry, Signed, unreadable};
use crate::pem_file::pem_blocks;

const SIGNATURE: &str = "dev.cosignproject.cosign/signature";
const CERTIFICATE: &str = "dev.sigstore.cosign/certificate";
const CHAIN: &str = "dev.sigstore.cosign/chain";
const LOG_PROMISE: &str = "dev.sigstore.cosign/bundle";
const TIMESTAMP: &str = "dev.sigstore.cosign/rfc3161timestamp";

type Annotations = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Promise {
    signed_entry_timestamp: SignedTimestamp,
    payload: PromisedEntry,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PromisedEntry {
    body: CanonicalizedBody,
    integrated_time: i64,
    log_index: u64,
    #[serde(rename = "logID")]
    log_id: String,
}

#[derive(Deserialize)]
struct Stamp {
    #[serde(rename = "SignedRFC3161Timestamp")]
    token: TimestampToken,
}

/// What `cosign attest-blob --bundle` writes in cosign 2 without `--new-bundle-format`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BlobBundle {
    base64_signature: PayloadBytes,
    cert: Option<PayloadBytes>,
    rekor_bundle: Option<serde_json::Value>,
}

impl Signed {
    /// A layer of a `.sig` manifest.
    pub(crate) fn from_legacy_signature(
        payload: Vec<u8>,
        annotations: &Annotations,
    ) -> Result<Self, String> {
        let encoded = annotations.get(SIGNATURE).map_or("", String::as_str);
        let signature = SignatureBytes::from_base64(encoded)
            .map_err(|cause| unreadable("its signature is not base64", cause))?;
        let hash = DigestBytes::new(sigstore_crypto::sha256(&payload).as_slice().to_vec());
        let content = MessageSignature::new(signature)
            .with_message_digest(MessageDigest::new(HashAlgorithm::Sha2256, hash));
        let mut signed = assemble(SignatureContent::MessageSignature(content), annotations);
        signed.message = payload;
        let stamps = timestamp(annotations)
            .into_iter()
            .map(Rfc3161Timestamp::new);
        Ok(signed.with_timestamps(stamps.collect()))
    }

    /// A layer of an `.att` manifest.
    pub(crate) fn from_legacy_attestation(
        json: &[u8],
        annotations: &Annotations,
    ) -> Result<Self, String> {
        const WHAT: &str = "it cannot be read as a DSSE envelope";
        let parsed = serde_json::from_slice(json).map_err(|cause| unreadable(WHAT, cause))?;
        let envelope = AnyEnvelope::read(&parsed).ok_or(WHAT)?;
        drop(parsed);
        let mut signed = assemble(SignatureContent::DsseEnvelope(envelope.first), annotations);
        signed.envelope_timestamp =
            timestamp(annotations).map(|token| (token, SignatureBytes::from_bytes(json)));
        let promise = annotations
            .get(LOG_PROMISE)
            .and_then(|text| serde_json::from_str(text).ok());
        signed.intoto_entry =
            promise.and_then(|entry| IntotoEntry::from_annotation(&entry, json, signed.payload()));
        if signed.intoto_entry.is_some() {
            signed.left_out = None;
        }
        if !envelope.further_signatures.is_empty() {
            let why = "its envelope has several signatures, which only a plain key can verify";
            signed.left_out = Some(why.into());
            signed.further_signatures = envelope.further_signatures;
        }
        Ok(signed)
    }

    /// The file that `cosign attest-blob --bundle` writes, in either of its formats.
    pub(crate) fn from_blob_bundle(json: &[u8]) -> Result<Self, String> {
        let Ok(old) = serde_json::from_slice::<BlobBundle>(json) else {
            return Self::from_bundle(json);
        };
        let mut annotations = Annotations::new();
        if let Some(pem) = old.cert {
            annotations.insert(
                CERTIFICATE.into(),
                String::from_utf8_lossy(pem.as_bytes()).into(),
            );
        }
        if let Some(promise) = old.rekor_bundle {
            annotations.insert(LOG_PROMISE.into(), promise.to_string());
        }
        Self::from_legacy_attestation(old.base64_signature.as_bytes(), &annotations)
    }
}

fn assemble(content: SignatureContent, annotations: &Annotations) -> Signed {
    let mut certificates = certificates_in(annotations, CERTIFICATE);
    let is_stated = annotations
        .get(CERTIFICATE)
        .is_some_and(|pem| !pem.is_empty());
    let certificate_is_lost = is_stated && certificates.is_empty();
    let mut material = VerificationMaterial::new(if certificates.is_empty() {
        VerificationMaterialContent::PublicKey(PublicKeyIdentifier::new(""))
    } else {
        certificates.extend(certificates_in(annotations, CHAIN));
        VerificationMaterialContent::X509CertificateChain { certificates }
    });
    let mut left_out = None;
    match annotations.get(LOG_PROMISE).map(|json| log_entry(json)) {
        Some(Ok(entry)) => material.tlog_entries.push(entry),
        Some(Err(cause)) => left_out = Some(unreadable("its log entry is unusable", cause)),
        None => {}
    }
    // Version 0.1 is the one that takes a promise in place of a proof, and it insists on one.
    let version = if material.tlog_entries.is_empty() {
        MediaType::Bundle0_2
    } else {
        MediaType::Bundle0_1
    };
    let bundle = Bundle::new(version, material, content);
    Signed {
        left_out,
        certificate_is_lost,
        ..Signed::new(bundle)
    }
}

fn certificates_in(annotations: &Annotations, name: &str) -> Vec<X509Certificate> {
    let text = annotations.get(name).map_or("", String::as_str);
    let blocks = pem_blocks(text, "CERTIFICATE").unwrap_or_default();
    let certificate = |der| X509Certificate::new(DerCertificate::new(der));
    blocks.into_iter().map(certificate).collect()
}

fn timestamp(annotations: &Annotations) -> Option<TimestampToken> {
    serde_json::from_str::<Stamp>(annotations.get(TIMESTAMP)?)
        .ok()
        .map(|stamp| stamp.token)
}

fn log_entry(json: &str) -> Result<TransparencyLogEntry, Box<dyn std::error::Error>> {
    let Promise {
        signed_entry_timestamp,
        payload,
    } = serde_json::from_str(json)?;
    let body: serde_json::Value = serde_json::from_slice(payload.body.as_bytes())?;
    let kind = serde_json::json!({"kind": body["kind"], "version": body["apiVersion"]});
    let entry = TransparencyLogEntry::new(
        LogIndex::new(payload.log_index)?,
        LogId::new(LogKeyId::new(hex::decode(payload.log_id)?)),
        KindVersion::deserialize(kind)?,
        payload.body,
    );
    Ok(entry
        .with_integrated_time(jiff::Timestamp::from_second(payload.integrated_time)?)
        .with_inclusion_promise(InclusionPromise::new(signed_entry_timestamp)))
}
