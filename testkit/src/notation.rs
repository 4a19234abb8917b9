//! Signatures as Notation writes them, made in this process.

use std::collections::BTreeMap;

use base64::prelude::*;
use coset::cbor::Value as Cbor;
use coset::{
    CoseSign1Builder, HeaderBuilder, RegisteredLabelWithPrivate, TaggedCborSerializable, iana,
};
use jiff::Timestamp;
use preclear_model::image::Digest;
use serde_json::json;

use crate::evidence::Layer;
use crate::keys::base64;
use crate::pki::Certified;

pub(crate) const ARTIFACT_TYPE: &str = "application/vnd.cncf.notary.signature";
const PAYLOAD_TYPE: &str = "application/vnd.cncf.notary.payload.v1+json";
const SCHEME: &str = "io.cncf.notary.signingScheme";
const SIGNING_TIME: &str = "io.cncf.notary.signingTime";
const TIMESTAMP: &str = "io.cncf.notary.timestampSignature";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Envelope {
    Jws,
    Cose,
}

pub const ENVELOPES: [Envelope; 2] = [Envelope::Jws, Envelope::Cose];

/// Something to sign. [`crate::registry::Registry::attach_layer`] publishes its layer.
#[derive(Clone)]
pub struct Notation<'a> {
    signer: &'a Certified,
    /// The certificates that go in the envelope.
    pub chain: Vec<Vec<u8>>,
    /// What is signed, and what the envelope then holds.
    payloads: [String; 2],
    /// A value that reads as a time is written as one. All but the signing time are critical.
    attributes: BTreeMap<&'a str, String>,
    /// The authority, its issuer, and the time that it gives.
    stamp: Option<(&'a Certified, &'a Certified, Timestamp)>,
}

fn payload(subject: &Digest) -> String {
    let target = json!({
        "mediaType": "application/vnd.oci.image.manifest.v1+json",
        "digest": subject,
        "size": 1,
        "annotations": {"env": "prod"},
    });
    json!({"targetArtifact": target}).to_string()
}

impl<'a> Notation<'a> {
    /// Its metadata is `env=prod`.
    pub fn new(signer: &'a Certified, subject: &Digest) -> Self {
        let attributes = [
            (SCHEME, "notary.x509".into()),
            (SIGNING_TIME, Timestamp::now().to_string()),
        ];
        Self {
            signer,
            chain: signer.chain.clone(),
            payloads: [payload(subject), payload(subject)],
            attributes: attributes.into(),
            stamp: None,
        }
    }

    pub fn critical(mut self, name: &'a str, value: impl ToString) -> Self {
        self.attributes.insert(name, value.to_string());
        self
    }

    /// Under the signing-authority scheme, at this time.
    pub fn by_authority(mut self, time: Timestamp) -> Self {
        self.attributes.remove(SIGNING_TIME);
        self.critical(SCHEME, "notary.x509.signingAuthority")
            .critical("io.cncf.notary.authenticSigningTime", time)
    }

    pub fn stamped(self, authority: &'a Certified, issuer: &'a Certified, time: Timestamp) -> Self {
        Self {
            stamp: Some((authority, issuer, time)),
            ..self
        }
    }

    /// Names another digest once it has been signed.
    pub fn changed_to(mut self, subject: &Digest) -> Self {
        self.payloads[1] = payload(subject);
        self
    }

    pub fn layer(&self, envelope: Envelope) -> Layer {
        let (media_type, bytes) = match envelope {
            Envelope::Jws => ("application/jose+json", self.jws()),
            Envelope::Cose => ("application/cose", self.cose()),
        };
        Layer {
            media_type,
            bytes,
            annotations: BTreeMap::new(),
        }
    }

    fn critical_names(&self) -> impl Iterator<Item = &str> {
        self.attributes
            .keys()
            .copied()
            .filter(|name| *name != SIGNING_TIME)
    }

    fn token(&self, signature: &[u8]) -> Option<Vec<u8>> {
        self.stamp
            .map(|(authority, issuer, time)| authority.timestamp(issuer, signature, time))
    }

    fn jws(&self) -> Vec<u8> {
        let mut protected = json!(self.attributes);
        protected["alg"] = "ES256".into();
        protected["cty"] = PAYLOAD_TYPE.into();
        protected["crit"] = self.critical_names().collect();
        let protected = BASE64_URL_SAFE_NO_PAD.encode(protected.to_string());
        let [signed, held] = self
            .payloads
            .each_ref()
            .map(|text| BASE64_URL_SAFE_NO_PAD.encode(text));
        let signature = self
            .signer
            .key
            .sign_raw(format!("{protected}.{signed}").as_bytes());
        let mut header = json!({"x5c": self.chain.iter().map(base64).collect::<Vec<_>>()});
        if let Some(token) = self.token(&signature) {
            header[TIMESTAMP] = base64(token).into();
        }
        let signature = BASE64_URL_SAFE_NO_PAD.encode(signature);
        json!({"payload": held, "protected": protected, "header": header, "signature": signature})
            .to_string()
            .into()
    }

    fn cose(&self) -> Vec<u8> {
        let mut protected = HeaderBuilder::new()
            .algorithm(iana::Algorithm::ES256)
            .content_type(PAYLOAD_TYPE.into());
        for name in self.critical_names() {
            protected = protected.add_critical_label(RegisteredLabelWithPrivate::Text(name.into()));
        }
        for (name, text) in &self.attributes {
            let time = |time: Timestamp| Cbor::Tag(1, Box::new(time.as_second().into()));
            let value = text.parse().map_or_else(|_| text.as_str().into(), time);
            protected = protected.text_value((*name).into(), value);
        }
        let mut message = CoseSign1Builder::new()
            .protected(protected.build())
            .payload(self.payloads[0].clone().into())
            .create_signature(&[], |bytes| self.signer.key.sign_raw(bytes))
            .build();
        let chain = Cbor::Array(self.chain.iter().cloned().map(Cbor::Bytes).collect());
        let mut header = HeaderBuilder::new().value(33, chain);
        if let Some(token) = self.token(&message.signature) {
            header = header.text_value(TIMESTAMP.into(), Cbor::Bytes(token));
        }
        message.unprotected = header.build();
        message.payload = Some(self.payloads[1].clone().into());
        message.to_tagged_vec().unwrap()
    }
}
