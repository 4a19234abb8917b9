//! Approvals: where they are kept, who may sign them, and how long they stay.

mod claims;
mod cosign;
mod lock;
pub mod migrate;
pub(crate) mod promotion;
mod record;
mod records;
pub(crate) mod retention;
mod signing;
mod store;
mod trusted;

pub(crate) use self::claims::claims;
pub(crate) use self::record::Record;
pub(crate) use self::records::Restored;
pub use self::signing::Signing;
pub(crate) use self::store::Store;
pub(crate) use self::trusted::releases_and_stale;
pub use self::trusted::{StoredApproval, TrustedApprovals};
