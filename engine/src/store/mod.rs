//! Where approvals are kept, and which of them can be trusted.

mod locks;
mod signing;
mod trusted;

pub(crate) use self::locks::{Drafts, LockFile, LockId, Locks};
pub(crate) use self::signing::Signatory;
pub use self::signing::Signing;
pub use self::trusted::TrustedApprovals;
