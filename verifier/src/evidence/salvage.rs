//! Reading what can be read of an attestation that Sigstore's libraries refuse as a whole.
//!
//! It may be the newest scan of an image. If it were passed over, an older and cleaner scan would
//! decide. So its statement and its signatures are kept, with a note of what was left out.

use base64::prelude::*;
use serde::Deserialize;
use serde_json::Value;
use sigstore_types::bundle::{
    PublicKeyIdentifier, VerificationMaterial, VerificationMaterialContent,
};
use sigstore_types::{
    Bundle, DsseEnvelope, DsseSignature, KeyId, MediaType, PayloadBytes, SignatureBytes,
    SignatureContent,
};

use super::{IntotoEntry, Signed};

/// Each costs a check for every key of the policy.
const MAX_SIGNATURES: usize = 32;

/// A DSSE envelope in any form that its specification allows.
pub(super) struct AnyEnvelope {
    pub(super) first: DsseEnvelope,
    pub(super) further_signatures: Vec<SignatureBytes>,
}

impl AnyEnvelope {
    pub(super) fn read(envelope: &Value) -> Option<Self> {
        let payload = PayloadBytes::new(any_base64(&envelope["payload"])?);
        let listed = envelope["signatures"]
            .as_array()
            .map_or(&[][..], Vec::as_slice);
        if listed.len() > MAX_SIGNATURES {
            return None;
        }
        let mut signatures = listed
            .iter()
            .filter_map(|entry| any_base64(&entry["sig"]))
            .map(SignatureBytes::new);
        // An envelope with no signature gets an empty one, which is nobody's.
        let first = signatures
            .next()
            .unwrap_or_else(|| SignatureBytes::new(Vec::new()));
        let first = DsseSignature::new(first, KeyId::default());
        Some(Self {
            first: DsseEnvelope::new(envelope["payloadType"].as_str()?, payload, first),
            further_signatures: signatures.collect(),
        })
    }
}

/// DSSE allows the standard and the URL-safe alphabet.
fn any_base64(text: &Value) -> Option<Vec<u8>> {
    let text = text.as_str()?.trim_end_matches('=');
    BASE64_STANDARD_NO_PAD
        .decode(text)
        .or_else(|_| BASE64_URL_SAFE_NO_PAD.decode(text))
        .ok()
}

/// What is left of a bundle that was refused for this reason, if it has an envelope at all.
pub(super) fn bundle(json: &[u8], why: &str) -> Option<Signed> {
    let mut json: Value = serde_json::from_slice(json).ok()?;
    if let Some(signed) = with_intoto_entry(&mut json) {
        return Some(signed);
    }
    let envelope = AnyEnvelope::read(json.get("dsseEnvelope").unwrap_or(&json))?;
    let signer = signer_of(&json["verificationMaterial"]);
    let certificate_is_lost = signer.is_none();
    let no_signer = || VerificationMaterialContent::PublicKey(PublicKeyIdentifier::new(""));
    let material = VerificationMaterial::new(signer.unwrap_or_else(no_signer));
    let content = SignatureContent::DsseEnvelope(envelope.first);
    Some(Signed {
        further_signatures: envelope.further_signatures,
        left_out: Some(why.into()),
        certificate_is_lost,
        ..Signed::new(Bundle::new(MediaType::Bundle0_2, material, content))
    })
}

/// The whole of a bundle whose only fault is that its log entry is of the kind `intoto/0.0.1`.
fn with_intoto_entry(json: &mut Value) -> Option<Signed> {
    let entries = json
        .pointer_mut("/verificationMaterial/tlogEntries")?
        .as_array_mut()?;
    let [entry] = <[Value; 1]>::try_from(std::mem::take(entries)).ok()?;
    let intoto_entry = Some(IntotoEntry::from_bundle_entry(&entry)?);
    Some(Signed {
        intoto_entry,
        ..Signed::new(Bundle::deserialize(&*json).ok()?)
    })
}

fn signer_of(material: &Value) -> Option<VerificationMaterialContent> {
    ["certificate", "x509CertificateChain", "publicKey"]
        .into_iter()
        .find_map(|field| {
            let alone = serde_json::json!({field: material.get(field)?});
            serde_json::from_value(alone).ok()
        })
}
