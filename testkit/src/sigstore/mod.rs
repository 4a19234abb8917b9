//! A Sigstore instance in this process: a certificate authority, logs and a timestamp authority.

mod certificate;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::der;
use crate::keys::{Key, base64};

const LOG_HOST: &str = "rekor.test";

/// The number of Fulcio's extension for each claim that a policy can name.
const CLAIMS: [(&str, u8); 18] = [
    ("githubWorkflowTrigger", 2),
    ("githubWorkflowSha", 3),
    ("githubWorkflowName", 4),
    ("githubWorkflowRepository", 5),
    ("githubWorkflowRef", 6),
    ("buildSigner", 9),
    ("buildSignerDigest", 10),
    ("runnerEnvironment", 11),
    ("sourceRepository", 12),
    ("sourceDigest", 13),
    ("sourceRef", 14),
    ("sourceRepositoryId", 15),
    ("sourceOwner", 16),
    ("sourceOwnerId", 17),
    ("buildConfig", 18),
    ("buildConfigDigest", 19),
    ("buildTrigger", 20),
    ("sourceVisibility", 22),
];

/// Whom a certificate is for.
#[derive(Debug, Clone)]
pub struct Identity {
    issuer: String,
    subject: String,
    claims: BTreeMap<u8, String>,
}

impl Identity {
    /// The subject is a URI or an email address.
    pub fn new(issuer: &str, subject: &str) -> Self {
        Self {
            issuer: issuer.into(),
            subject: subject.into(),
            claims: BTreeMap::new(),
        }
    }

    /// Adds a claim, by the name that a policy has for it.
    pub fn claim(mut self, name: &str, value: &str) -> Self {
        let (_, arc) = CLAIMS
            .iter()
            .find(|(known, _)| *known == name)
            .expect("a known claim");
        self.claims.insert(*arc, value.into());
        self
    }
}

pub struct Instance {
    authority: Key,
    certificate_log: Key,
    log: Key,
    tsa: Key,
    pub(crate) has_logs: bool,
}

impl Instance {
    /// Like the public instance, with a transparency log and a certificate log.
    pub fn with_logs() -> Self {
        let [authority, certificate_log, log, tsa] = std::array::from_fn(|_| Key::generate());
        Self {
            authority,
            certificate_log,
            log,
            tsa,
            has_logs: true,
        }
    }

    /// Like GitHub's instance, with timestamps only.
    pub fn without_logs() -> Self {
        Self {
            has_logs: false,
            ..Self::with_logs()
        }
    }

    /// The text of its trusted_root.json.
    pub fn trusted_root(&self) -> String {
        let always = json!({"start": "2020-01-01T00:00:00Z"});
        let logs = |key: &Key| {
            let log = json!({
                "baseUrl": format!("https://{LOG_HOST}"),
                "hashAlgorithm": "SHA2_256",
                "publicKey": {
                    "rawBytes": base64(key.public_der()),
                    "keyDetails": "PKIX_ECDSA_P256_SHA_256",
                    "validFor": always,
                },
                "logId": {"keyId": base64(key.id())},
            });
            self.has_logs.then_some(log).into_iter().collect::<Vec<_>>()
        };
        let authority = |chain: &[Vec<u8>]| {
            let chain = chain
                .iter()
                .map(|der| json!({"rawBytes": base64(der)}))
                .collect::<Vec<_>>();
            json!([{"uri": "https://ca.test", "certChain": {"certificates": chain}, "validFor": always}])
        };
        json!({
            "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
            "tlogs": logs(&self.log),
            "ctlogs": logs(&self.certificate_log),
            "certificateAuthorities": authority(&[self.root_certificate()]),
            "timestampAuthorities": authority(&[self.tsa_certificate(), self.root_certificate()]),
        })
        .to_string()
    }

    /// Enters a body in a Rekor v1 log of one leaf. Returns the entry as a bundle holds it, and as
    /// a legacy annotation does.
    pub(crate) fn record(&self, mut body: Value, time: Timestamp) -> (Value, Value) {
        let kind = json!({"kind": body["kind"], "version": body["apiVersion"]});
        body.sort_all_objects();
        let body = body.to_string();
        let promised = json!({
            "body": base64(&body),
            "integratedTime": time.as_second(),
            "logID": hex::encode(self.log.id()),
            "logIndex": 0,
        });
        let promise = base64(self.log.sign(promised.to_string().as_bytes()));
        let root = base64(Sha256::digest([&[0], body.as_bytes()].concat()));
        let note = format!("{LOG_HOST} - 1\n1\n{root}\n");
        let signature = base64([&self.log.id()[..4], &self.log.sign(note.as_bytes())].concat());
        let entry = json!({
            "logIndex": "0",
            "logId": {"keyId": base64(self.log.id())},
            "kindVersion": kind,
            "integratedTime": time.as_second().to_string(),
            "inclusionPromise": {"signedEntryTimestamp": promise},
            "inclusionProof": {
                "logIndex": "0",
                "rootHash": root,
                "treeSize": "1",
                "hashes": [],
                "checkpoint": {"envelope": format!("{note}\n\u{2014} {LOG_HOST} {signature}\n")},
            },
            "canonicalizedBody": base64(body),
        });
        (
            entry,
            json!({"SignedEntryTimestamp": promise, "Payload": promised}),
        )
    }

    /// An RFC 3161 response for some bytes.
    pub(crate) fn timestamp(&self, bytes: &[u8], time: Timestamp) -> Vec<u8> {
        let serial = der::integer(certificate::TSA_SERIAL);
        let authority = der::Stamper {
            key: &self.tsa,
            id: der::sequence(&[&certificate::authority_name(), &serial]),
            attributes: Vec::new(),
            certificates: Vec::new(),
        };
        der::granted(&authority.token(bytes, time))
    }
}
