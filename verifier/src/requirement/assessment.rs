//! What the checks of one image keep of each attestation, in place of its bytes.

use preclear_model::policy;

use super::attestation;
use super::testimony::Testimony;
use super::vulnerabilities::{Scan, Vex};
use crate::discovery::EvidenceSet;

/// Everything found so far for one digest in one repository.
pub(super) type Found<'a> = EvidenceSet<Assessment<'a>>;

/// Each names the part of a rule that it was made for.
pub(super) enum Assessment<'a> {
    Attestation(
        &'a policy::Attestation,
        Testimony<'a, attestation::Contents>,
    ),
    Scan(&'a policy::Vulnerabilities, Testimony<'a, Scan>),
    Vex(&'a policy::Vulnerabilities, Testimony<'a, Vex>),
}
