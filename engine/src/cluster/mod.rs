//! The jobs that talk to a cluster, all through the user's own `kubectl`.

pub mod apply;
pub mod audit;
mod events;
mod kubectl;
mod workloads;

pub use self::kubectl::Cluster;
pub use self::workloads::ImageUse;
