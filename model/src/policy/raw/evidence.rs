//! Signers and the evidence that rules ask of them, as written.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::policy::{Claim, EvidenceFrom, Rating};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Signer {
    /// A public key: a path relative to this file, or inline PEM.
    pub key: Option<String>,
    /// With `key` or `certificate`: signatures count only if a transparency log recorded them.
    pub require_log: Option<bool>,
    /// An identity that Fulcio certifies.
    pub keyless: Option<Keyless>,
    /// cosign with a certificate from your own authority.
    pub certificate: Option<Certificate>,
    /// A signer of the Notary Project's kind.
    pub notation: Option<Notation>,
    /// public-good (default), github, or a trusted_root.json: its path, or its text.
    pub trust_root: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Keyless {
    /// The OIDC issuer, exactly.
    pub issuer: Option<String>,
    /// A regex that the whole issuer must match.
    pub issuer_regex: Option<String>,
    /// The certificate's subject, exactly.
    pub subject: Option<String>,
    /// A regex that the whole subject must match.
    pub subject_regex: Option<String>,
    /// Certificate claims that must have exactly these values.
    #[serde(default)]
    pub claims: BTreeMap<Claim, String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Certificate {
    /// The authority's root and intermediate certificates: a path, or inline PEM.
    pub roots: String,
    /// An email address, URI or DNS name in the certificate, exactly.
    pub subject: Option<String>,
    /// A regex that the whole of such a name must match.
    pub subject_regex: Option<String>,
    /// The roots of timestamp authorities, whose word lets a signature outlive its certificate.
    pub timestamp_roots: Option<String>,
    /// Certificate revocation lists, one from each authority in the chain, or `skip`.
    pub crls: Option<Crls>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Notation {
    /// The trusted certificates: a path, or inline PEM.
    pub roots: String,
    /// Attributes of the certificate's subject, such as "C=US, ST=WA, O=Acme". Default: anyone.
    pub subject: Option<String>,
    /// The roots of timestamp authorities. With these, a signature needs a timestamp.
    pub timestamp_roots: Option<String>,
    /// Certificate revocation lists, one from each authority in the chain, or `skip`.
    pub crls: Option<Crls>,
    /// The roots are those of a signing authority, whose own word dates a signature.
    #[serde(default)]
    pub signing_authority: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Crls {
    Word(String),
    Lists(Vec<String>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Approver {
    Everywhere(String),
    Limited(LimitedApprover),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LimitedApprover {
    pub signer: String,
    /// The repositories that this signer may approve.
    pub images: Vec<String>,
}

// The fields of a rule that are checked when an image is approved, and not in the cluster. A doc
// comment here would join the rule's schema.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub(crate) struct Approval {
    #[serde(flatten)]
    pub evidence: Evidence,
    /// Alternative sets of evidence, of which one must be met.
    pub any_of: Option<Vec<Evidence>>,
    /// Where the evidence for an index may be. Default: index.
    pub evidence_from: Option<EvidenceFrom>,
    /// What the image's config file must say.
    pub image_config: Option<ImageConfig>,
    /// A cooldown, such as 3d, from when a log or a timestamp authority first saw the evidence.
    pub min_age: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ImageConfig {
    /// A CEL condition on `config` and `manifest`, run at build time.
    #[serde(rename = "where")]
    pub condition: Option<String>,
    /// The oldest that `config.created` may be, such as 180d.
    pub max_age: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub(crate) struct Evidence {
    /// Signers whose signature on the image counts.
    pub signed_by: Option<Vec<String>>,
    /// How many distinct signers must have signed. Default: 1.
    pub threshold: Option<u32>,
    /// Annotations that a signature must carry, as `cosign sign -a` adds them.
    pub annotations: Option<BTreeMap<String, String>>,
    /// Attestations that must all be present and pass.
    pub attestations: Option<Vec<Attestation>>,
    /// What the image's signed Trivy or Grype reports must not find.
    pub vulnerabilities: Option<Vulnerabilities>,
    /// Where signatures and attestations are kept, if not beside the image.
    pub signature_repository: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Attestation {
    /// A predicate type: a URI, or one of cosign's short names.
    #[serde(rename = "type")]
    pub predicate_type: String,
    /// Signers whose attestation counts. Default: the rule's `signedBy`.
    pub signed_by: Option<Vec<String>>,
    /// The oldest that it may be, such as 30d or 12h.
    pub max_age: Option<String>,
    /// The signed field that holds its time, such as predicate.metadata.scanFinishedOn.
    pub time_from: Option<String>,
    /// A CEL condition on it, run at build time.
    #[serde(rename = "where")]
    pub condition: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Vulnerabilities {
    /// Signers whose scan counts. Default: the rule's `signedBy`.
    pub signed_by: Option<Vec<String>>,
    /// A finding of this severity, or a worse one, refuses the image.
    pub deny: Rating,
    /// Count only findings that have a fix.
    #[serde(default)]
    pub only_fixable: bool,
    /// The oldest that a scan may be, such as 7d.
    pub max_age: Option<String>,
    /// Signers whose OpenVEX statements can clear a finding. Default: nobody.
    pub vex_signed_by: Option<Vec<String>>,
    /// Vulnerabilities that refuse no image.
    #[serde(default)]
    pub ignore: Vec<Ignore>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Ignore {
    /// Such as CVE-2026-1234 or GHSA-jfh8-c2jp-5v3q.
    pub id: String,
    pub reason: String,
    /// When it ends, such as 2027-03-01.
    pub until: Option<String>,
}
