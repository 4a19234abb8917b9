//! The jobs that talk to a cluster, all through the user's own `kubectl`.

pub mod apply;
pub mod audit;
mod workloads;

pub use self::workloads::{Cluster, ImageUse};
