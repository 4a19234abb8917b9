//! Checks the evidence for images in registries, and signs approvals off. Only this crate uses a
//! network.
//!
//! An image goes through these modules in order:
//!
//! 1. `store` fetches bytes from a `registry`, a `layout` or a file.
//! 2. `discovery` finds what is attached to a digest.
//! 3. `evidence` reads each format, and trusts nothing.
//! 4. `trust` finds whether a signer stands behind it. A new kind of signer goes there.
//! 5. `requirement` decides whether that meets the rules. `report` reads SBOMs and scans for it.

mod attestations;
mod discovery;
mod evidence;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod images;
mod keys;
mod layout;
mod oci;
mod pem_file;
mod registry;
pub mod report;
mod requirement;
mod sightings;
pub mod sign_off;
mod spelling;
mod store;
mod sync;

mod trust;
mod verifier;
mod x509;

pub use attestations::TrustedAttestation;
pub use keys::{KeyError, NewKey, SigningKey};
pub use layout::Layout;
pub use oci::Platform;
pub use registry::{MeansAbsent, Mirror};
pub use requirement::{Candidate, Demand, Problem, ProblemKind, Verified};
pub use sightings::Held;
pub use store::Access;
pub use trust::{Trust, TufMirror, allow_root_refresh};
pub use verifier::{Query, Resolved, Verifier};
pub use x509::der_to_pem;
