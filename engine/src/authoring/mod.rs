//! Starting, testing and importing policies.

pub mod cases;
pub mod import;
pub mod init;
