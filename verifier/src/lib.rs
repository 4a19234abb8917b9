//! Checks Sigstore evidence in registries and signs off locks. Only this crate uses a network.

mod discovery;
mod evidence;
mod file_lock;
mod keys;
mod layout;
mod oci;
mod registry;
mod requirement;
pub mod sign_off;
mod store;
mod sync;
mod text;
mod trust;
mod verifier;

pub use file_lock::FileLock;
pub use keys::{KeyError, NewKey, SigningKey};
pub use layout::Layout;
pub use oci::Platform;
pub use registry::Mirror;
pub use requirement::{Demand, Problem, ProblemKind, Verified};
pub use store::{Access, SetupError};
pub use trust::Trust;
pub use verifier::{Candidate, Query, Resolved, Verifier};

/// The former name of [`FileLock`].
pub type Turn = FileLock;
