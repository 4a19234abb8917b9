//! What a signed payload says: which content it is about, and what kind of statement it is.

use std::collections::BTreeMap;

use preclear_model::image::Digest;
use preclear_model::words::shown;
use serde::Deserialize;
use serde_json::Value;

use super::{Signed, unreadable};

/// Only this predicate type makes a statement a signature. Otherwise whoever may attest that an
/// image has vulnerabilities would also have released it.
pub(crate) const SIGNATURE_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
pub(crate) const IN_TOTO: &str = "application/vnd.in-toto+json";
const STATEMENT_TYPES: [&str; 2] = [
    "https://in-toto.io/Statement/v1",
    "https://in-toto.io/Statement/v0.1",
];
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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NotationPayload {
    target_artifact: TargetArtifact,
}

#[derive(Deserialize)]
struct TargetArtifact {
    digest: String,
    annotations: Option<Annotations>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Typed {
    predicate_type: String,
}

impl Claim {
    pub(crate) fn of(signed: &Signed) -> Result<Self, String> {
        match signed.envelope() {
            Some(envelope) if envelope.payload_type == IN_TOTO => Self::statement(signed.payload()),
            Some(envelope) => Err(unreadable(
                "its payload type is not in-toto",
                &envelope.payload_type,
            )),
            None if signed.message.is_empty() => {
                Err("it signs a file, and makes no statement about it".into())
            }
            None => Self::simple_signing(signed.payload()),
        }
    }

    fn statement(json: &[u8]) -> Result<Self, String> {
        const WHAT: &str = "its payload is not an in-toto statement";
        let statement: Statement =
            serde_json::from_slice(json).map_err(|cause| unreadable(WHAT, cause))?;
        if !STATEMENT_TYPES.contains(&statement.kind.as_str()) {
            return Err(unreadable(WHAT, statement.kind));
        }
        let subjects = statement.subject.into_iter().filter_map(|subject| {
            let digest = format!("sha256:{}", subject.digest.get("sha256")?.to_lowercase());
            Some(ClaimedSubject {
                name: subject.name.unwrap_or_default(),
                digest,
                annotations: subject.annotations.unwrap_or_default(),
            })
        });
        let subjects: Vec<_> = subjects.collect();
        if subjects.is_empty() {
            return Err("its statement names nothing by a SHA-256 digest".into());
        }
        Ok(Self {
            predicate_type: statement.predicate_type,
            subjects,
        })
    }

    /// The predicate type of a statement that cannot be read as a whole, if that much is plain.
    pub(crate) fn stated_type(json: &[u8]) -> Option<String> {
        serde_json::from_slice::<Typed>(json)
            .ok()
            .map(|typed| typed.predicate_type)
    }

    pub(super) fn notation(json: &[u8]) -> Result<Self, String> {
        let payload: NotationPayload = serde_json::from_slice(json)
            .map_err(|cause| unreadable("its payload is not Notation's", cause))?;
        Ok(Self::signature(
            payload.target_artifact.digest,
            payload.target_artifact.annotations,
        ))
    }

    fn signature(digest: String, annotations: Option<Annotations>) -> Self {
        let annotations = annotations.unwrap_or_default();
        let subject = ClaimedSubject {
            name: String::new(),
            digest,
            annotations,
        };
        Self {
            predicate_type: SIGNATURE_PREDICATE.into(),
            subjects: vec![subject],
        }
    }

    fn simple_signing(json: &[u8]) -> Result<Self, String> {
        const WHAT: &str = "its payload is not a cosign image signature";
        let SimpleSigning { critical, optional } =
            serde_json::from_slice(json).map_err(|cause| unreadable(WHAT, cause))?;
        if critical.kind != SIMPLE_SIGNING_TYPE {
            return Err(unreadable(WHAT, critical.kind));
        }
        Ok(Self::signature(critical.image.digest, optional))
    }

    /// The annotations on this digest, or nothing when the claim is about other content.
    pub(crate) fn about(&self, digest: &Digest) -> Option<&Annotations> {
        let subject = self
            .subjects
            .iter()
            .find(|subject| subject.digest == digest.as_str());
        subject.map(|subject| &subject.annotations)
    }

    /// What the claim is about, for a message.
    pub(crate) fn subject(&self) -> String {
        self.subjects
            .first()
            .map(|subject| shown(&subject.digest))
            .unwrap_or_default()
    }
}
