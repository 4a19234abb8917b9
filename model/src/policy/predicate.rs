//! The predicate types of attestations, and the several spellings that tools have for some.

use crate::Finding;
use crate::shape::not_one_of;

pub const CUSTOM: &str = "https://cosign.sigstore.dev/attestation/v1";
pub const CYCLONEDX: &str = "https://cyclonedx.org/bom";
pub const OPENVEX: &str = "https://openvex.dev/ns";
pub const SPDX: &str = "https://spdx.dev/Document";
pub const VULN: &str = "https://cosign.sigstore.dev/attestation/vuln/v1";

/// The types that hold nothing but SBOMs.
pub const SBOMS: &[&str] = &[SPDX, CYCLONEDX, "https://cyclonedx.org/schema"];

/// The types that hold nothing but scans. cosign 1 wrote no scheme, and Kyverno's guides made up
/// the last two.
pub const SCANS: &[&str] = &[
    VULN,
    "cosign.sigstore.dev/attestation/vuln/v1",
    "https://trivy.aquasec.com/scan/v2",
    "https://grype.anchore.io/scan",
];

/// What `cosign attest` writes when it is given no type. It may hold anything.
pub const UNTYPED: &[&str] = &[CUSTOM, "cosign.sigstore.dev/attestation/v1"];

/// The names that `cosign attest --type` takes.
const NAMES: [(&str, &str); 10] = [
    ("custom", CUSTOM),
    ("cyclonedx", CYCLONEDX),
    ("link", "https://in-toto.io/Link/v1"),
    ("openvex", OPENVEX),
    ("slsaprovenance", "https://slsa.dev/provenance/v0.2"),
    ("slsaprovenance02", "https://slsa.dev/provenance/v0.2"),
    ("slsaprovenance1", "https://slsa.dev/provenance/v1"),
    ("spdx", SPDX),
    ("spdxjson", SPDX),
    ("vuln", VULN),
];

/// The URI of a type that is written as one, or as one of cosign's short names.
pub fn uri(written: &str) -> Result<String, Finding> {
    match NAMES.iter().find(|(name, _)| *name == written) {
        Some((_, uri)) => Ok((*uri).into()),
        None if written.contains([':', '/']) => Ok(written.into()),
        None => Err(not_one_of(
            "predicate type",
            written,
            &NAMES.map(|(name, _)| name),
        )),
    }
}

/// Whether an attestation's type is the one that is wanted. GitHub and vexctl add the version of the
/// format to the URI that cosign writes bare.
pub fn is(found: &str, wanted: &str) -> bool {
    let major_version = match wanted {
        SPDX => "/v2.",
        CYCLONEDX => "/v1.",
        OPENVEX => "/v0.",
        _ => return found == wanted,
    };
    match found.strip_prefix(wanted) {
        Some(rest) => rest.is_empty() || rest.starts_with(major_version),
        None => false,
    }
}

pub fn is_any(found: &str, wanted: &[&str]) -> bool {
    wanted.iter().any(|wanted| is(found, wanted))
}

/// Whether a file that is attached to an image, and signed itself, can stand for this type.
pub fn may_be_attached(wanted: &str) -> bool {
    [SPDX, CYCLONEDX, VULN, OPENVEX].contains(&wanted)
}
