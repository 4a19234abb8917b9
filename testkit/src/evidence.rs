//! Signatures and attestations as cosign writes them, made in this process.

use std::collections::BTreeMap;

use jiff::Timestamp;
use preclear_model::image::Digest;
use serde_json::{Value, json};

use crate::der;
use crate::keys::{BUNDLE, Key, base64, to_pem};
use crate::pki::Certified;
use crate::sigstore::{Identity, Instance};

const SIGNATURE: &str = "https://sigstore.dev/cosign/sign/v1";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// A layer under the `.sig` or `.att` tag, as cosign 2 writes.
    Legacy,
    /// A Sigstore bundle that refers to the image, as cosign 3 writes.
    Bundle,
}

pub const FORMATS: [Format; 2] = [Format::Legacy, Format::Bundle];

#[derive(Clone, Copy)]
pub enum Signer<'a> {
    Key(&'a Key),
    /// A key whose signatures an instance logs, or timestamps if it has no log.
    Witnessed(&'a Key, &'a Instance),
    Keyless(&'a Instance, &'a Identity),
    /// A key with a certificate from a company's authority, and perhaps an instance that logs it.
    Certified(&'a Certified, Option<&'a Instance>),
}

impl<'a> From<&'a Key> for Signer<'a> {
    fn from(key: &'a Key) -> Self {
        Self::Key(key)
    }
}

/// Something to sign. [`crate::registry::Registry::attach`] publishes it.
#[derive(Clone)]
pub struct Evidence<'a> {
    signer: Signer<'a>,
    subject: Digest,
    predicate_type: String,
    predicate: Value,
    annotations: BTreeMap<String, String>,
    time: Timestamp,
    /// A company's timestamp authority, and its issuer.
    stamper: Option<(&'a Certified, &'a Certified)>,
    logged_as_intoto: bool,
}

/// A blob, and how a manifest lists it.
#[derive(Debug, Clone)]
pub struct Layer {
    pub media_type: &'static str,
    pub bytes: Vec<u8>,
    pub annotations: BTreeMap<&'static str, String>,
}

/// A signature, with whatever certifies and dates it.
struct Made {
    signature: Vec<u8>,
    envelope: Option<Value>,
    key_id: Vec<u8>,
    certificate: Option<Vec<u8>>,
    log: Option<(Value, Value)>,
}

impl<'a> Evidence<'a> {
    pub fn signature(signer: impl Into<Signer<'a>>, subject: &Digest) -> Self {
        Self::attestation(signer, subject, SIGNATURE, json!({}))
    }

    pub fn attestation(
        signer: impl Into<Signer<'a>>,
        subject: &Digest,
        predicate_type: &str,
        predicate: Value,
    ) -> Self {
        Self {
            signer: signer.into(),
            subject: subject.clone(),
            predicate_type: predicate_type.into(),
            predicate,
            annotations: BTreeMap::new(),
            time: Timestamp::now(),
            stamper: None,
            logged_as_intoto: false,
        }
    }

    pub fn annotated(mut self, name: &str, value: &str) -> Self {
        self.annotations.insert(name.into(), value.into());
        self
    }

    /// The time that the log or the timestamp authority gives it.
    pub fn at(self, time: Timestamp) -> Self {
        Self { time, ..self }
    }

    pub fn stamped(self, authority: &'a Certified, issuer: &'a Certified) -> Self {
        Self {
            stamper: Some((authority, issuer)),
            ..self
        }
    }

    /// With a log entry of the kind `intoto/0.0.1`, as cosign wrote before 2.2.
    pub fn logged_as_intoto(self) -> Self {
        Self {
            logged_as_intoto: true,
            ..self
        }
    }

    pub fn layer(&self, format: Format) -> Layer {
        match format {
            Format::Bundle => Layer {
                media_type: BUNDLE,
                bytes: self.bundle().to_string().into(),
                annotations: [(
                    "dev.sigstore.bundle.predicateType",
                    self.predicate_type.clone(),
                )]
                .into(),
            },
            Format::Legacy => self.legacy(),
        }
    }

    pub fn bundle(&self) -> Value {
        let made = self.make(&self.statement(), true);
        let mut material = match &made.certificate {
            Some(der) => json!({"certificate": {"rawBytes": base64(der)}}),
            None => json!({"publicKey": {"hint": base64(&made.key_id)}}),
        };
        if let Some((entry, _)) = made.log {
            material["tlogEntries"] = json!([entry]);
        } else if let Some(token) = self.timestamp(&made.signature) {
            material["timestampVerificationData"] =
                json!({"rfc3161Timestamps": [{"signedTimestamp": token}]});
        }
        json!({"mediaType": BUNDLE, "verificationMaterial": material, "dsseEnvelope": made.envelope})
    }

    fn legacy(&self) -> Layer {
        let is_signature = self.predicate_type == SIGNATURE;
        let payload = if is_signature {
            self.simple_signing()
        } else {
            self.statement()
        };
        let made = self.make(&payload, !is_signature);
        let (media_type, bytes, signature) = match &made.envelope {
            None => (
                "application/vnd.dev.cosign.simplesigning.v1+json",
                payload,
                &made.signature[..],
            ),
            Some(envelope) => (
                "application/vnd.dsse.envelope.v1+json",
                envelope.to_string(),
                &[][..],
            ),
        };
        let stamp = self.timestamp(if is_signature {
            signature
        } else {
            bytes.as_bytes()
        });
        let annotations = [
            (
                "dev.cosignproject.cosign/signature",
                Some(base64(signature)),
            ),
            (
                "dev.sigstore.cosign/certificate",
                made.certificate.map(|der| to_pem("CERTIFICATE", &der)),
            ),
            ("dev.sigstore.cosign/chain", self.issuers()),
            (
                "dev.sigstore.cosign/bundle",
                made.log.map(|(_, promise)| promise.to_string()),
            ),
            (
                "dev.sigstore.cosign/rfc3161timestamp",
                stamp.map(|token| json!({"SignedRFC3161Timestamp": token}).to_string()),
            ),
        ];
        let annotations = annotations
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)));
        Layer {
            media_type,
            bytes: bytes.into(),
            annotations: annotations.collect(),
        }
    }

    fn statement(&self) -> String {
        let mut subject = json!({"name": "image", "digest": {"sha256": self.subject.sha256_hex()}});
        if !self.annotations.is_empty() {
            subject["annotations"] = json!(self.annotations);
        }
        json!({
            "_type": "https://in-toto.io/Statement/v1",
            "subject": [subject],
            "predicateType": self.predicate_type,
            "predicate": self.predicate,
        })
        .to_string()
    }

    fn simple_signing(&self) -> String {
        let critical = json!({
            "identity": {"docker-reference": "image"},
            "image": {"docker-manifest-digest": self.subject},
            "type": "cosign container image signature",
        });
        json!({"critical": critical, "optional": self.annotations}).to_string()
    }

    fn instance(&self) -> Option<&Instance> {
        match self.signer {
            Signer::Key(_) => None,
            Signer::Witnessed(_, instance) | Signer::Keyless(instance, _) => Some(instance),
            Signer::Certified(_, instance) => instance,
        }
    }

    fn issuers(&self) -> Option<String> {
        let Signer::Certified(holder, _) = self.signer else {
            return None;
        };
        Some(
            holder.chain[1..]
                .iter()
                .map(|der| to_pem("CERTIFICATE", der))
                .collect(),
        )
    }

    fn timestamp(&self, bytes: &[u8]) -> Option<String> {
        if let Some((authority, issuer)) = self.stamper {
            return Some(base64(der::granted(
                &authority.timestamp(issuer, bytes, self.time),
            )));
        }
        let instance = self.instance().filter(|instance| !instance.has_logs)?;
        Some(base64(instance.timestamp(bytes, self.time)))
    }

    fn make(&self, payload: &str, in_envelope: bool) -> Made {
        let ephemeral;
        let (key, certificate) = match self.signer {
            Signer::Key(key) | Signer::Witnessed(key, _) => (key, None),
            Signer::Certified(holder, _) => (&holder.key, Some(holder.chain[0].clone())),
            Signer::Keyless(instance, identity) => {
                ephemeral = Key::generate();
                (
                    &ephemeral,
                    Some(instance.certify(&ephemeral, identity, self.time)),
                )
            }
        };
        let (envelope, signature) = match in_envelope.then(|| key.envelope(payload)) {
            Some((envelope, signature)) => (Some(envelope), signature),
            None => (None, key.sign(payload.as_bytes())),
        };
        let log = self
            .instance()
            .filter(|instance| instance.has_logs)
            .map(|instance| {
                let pem = certificate
                    .as_ref()
                    .map_or(key.public_pem(), |der| to_pem("CERTIFICATE", der));
                let mut body = log_body(payload, envelope.as_ref(), &signature, &pem);
                if self.logged_as_intoto {
                    let spec = &body["spec"];
                    let content =
                        json!({"hash": spec["envelopeHash"], "payloadHash": spec["payloadHash"]});
                    body["spec"] = json!({"content": content, "publicKey": base64(&pem)});
                    body["kind"] = "intoto".into();
                }
                instance.record(body, self.time)
            });
        Made {
            signature,
            envelope,
            key_id: key.id(),
            certificate,
            log,
        }
    }
}

fn log_body(payload: &str, envelope: Option<&Value>, signature: &[u8], pem: &str) -> Value {
    let hash = |text: &str| json!({"algorithm": "sha256", "value": Digest::of(text).sha256_hex()});
    let (signature, verifier) = (base64(signature), base64(pem));
    match envelope {
        None => json!({"apiVersion": "0.0.1", "kind": "hashedrekord", "spec": {
            "data": {"hash": hash(payload)},
            "signature": {"content": signature, "publicKey": {"content": verifier}},
        }}),
        Some(envelope) => json!({"apiVersion": "0.0.1", "kind": "dsse", "spec": {
            "envelopeHash": hash(&envelope.to_string()),
            "payloadHash": hash(payload),
            "signatures": [{"signature": signature, "verifier": verifier}],
        }}),
    }
}
