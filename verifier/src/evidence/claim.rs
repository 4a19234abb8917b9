//! What a signed payload says: which content it is about, and what kind of statement it is.

use std::collections::BTreeMap;

use preclear_model::image::Digest;
use serde::Deserialize;
use serde_json::Value;

use super::{Signed, Unreadable};
use crate::text::shown;

/// Only this predicate type makes a statement a signature. Otherwise whoever may attest that an
/// image has vulnerabilities would also have released it.
pub(crate) const SIGNATURE_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
pub(crate) const IN_TOTO: &str = "application/vnd.in-toto+json";
const STATEMENT_TYPES: [&str; 2] =
    ["https://in-toto.io/Statement/v1", "https://in-toto.io/Statement/v0.1"];
const SIMPLE_SIGNING_TYPE: &str = "cosign container image signature";

type Annotations = BTreeMap<String, Value>;

#[derive(Debug)]
pub(crate) struct Claim {
    pub(crate) predicate_type: String,
    pub(crate) subjects: Vec<ClaimedSubject>,
}

#[derive(Debug)]
pub(crate) struct ClaimedSubject {
    pub(crate) name: String,
    pub(crate) digest: String,
    annotations: Annotations,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Statement {
    #[serde(rename = "_type")]
    kind: String,
    predicate_type: String,
    subject: Vec<Subject>,
}

#[derive(Deserialize)]
struct Subject {
    name: Option<String>,
    #[serde(default)]
    digest: BTreeMap<String, String>,
    annotations: Option<Annotations>,
}

#[derive(Deserialize)]
struct SimpleSigning {
    #[serde(alias = "Critical")]
    critical: Critical,
    #[serde(alias = "Optional")]
    optional: Option<Annotations>,
}

#[derive(Deserialize)]
struct Critical {
    #[serde(rename = "type", alias = "Type")]
    kind: String,
    #[serde(alias = "Image")]
    image: SignedImage,
}

#[derive(Deserialize)]
struct SignedImage {
    #[serde(rename = "docker-manifest-digest", alias = "Docker-manifest-digest")]
    digest: String,
}

impl Claim {
    pub(crate) fn of(signed: &Signed) -> Result<Self, Unreadable> {
        match signed.envelope() {
            Some(envelope) if envelope.payload_type == IN_TOTO => Self::statement(signed.payload()),
            Some(envelope) => {
                Err(Unreadable::new("its payload type is not in-toto", &envelope.payload_type))
            }
            None if signed.message.is_empty() => {
                Err(Unreadable("it signs a file, and makes no statement about it".into()))
            }
            None => Self::simple_signing(signed.payload()),
        }
    }

    fn statement(json: &[u8]) -> Result<Self, Unreadable> {
        const WHAT: &str = "its payload is not an in-toto statement";
        let statement: Statement =
            serde_json::from_slice(json).map_err(|cause| Unreadable::new(WHAT, cause))?;
        if !STATEMENT_TYPES.contains(&statement.kind.as_str()) {
            return Err(Unreadable::new(WHAT, statement.kind));
        }
        let subjects = statement.subject.into_iter().filter_map(|subject| {
            let digest = format!("sha256:{}", subject.digest.get("sha256")?);
            Some(ClaimedSubject {
                name: subject.name.unwrap_or_default(),
                digest,
                annotations: subject.annotations.unwrap_or_default(),
            })
        });
        Ok(Self { predicate_type: statement.predicate_type, subjects: subjects.collect() })
    }

    fn simple_signing(json: &[u8]) -> Result<Self, Unreadable> {
        const WHAT: &str = "its payload is not a cosign image signature";
        let SimpleSigning { critical, optional } =
            serde_json::from_slice(json).map_err(|cause| Unreadable::new(WHAT, cause))?;
        if critical.kind != SIMPLE_SIGNING_TYPE {
            return Err(Unreadable::new(WHAT, critical.kind));
        }
        Ok(Self {
            predicate_type: SIGNATURE_PREDICATE.into(),
            subjects: vec![ClaimedSubject {
                name: String::new(),
                digest: critical.image.digest,
                annotations: optional.unwrap_or_default(),
            }],
        })
    }

    /// The annotations on this digest, or nothing when the claim is about other content.
    pub(crate) fn about(&self, digest: &Digest) -> Option<&Annotations> {
        let subject = self.subjects.iter().find(|subject| subject.digest == digest.as_str());
        subject.map(|subject| &subject.annotations)
    }

    /// What the claim is about, for a message.
    pub(crate) fn subject(&self) -> String {
        self.subjects.first().map_or("no SHA-256 digest".into(), |subject| shown(&subject.digest))
    }
}
