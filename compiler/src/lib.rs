//! Compiles a policy and its approvals to admission objects, and runs those objects offline.

mod cel;
mod clashes;
pub mod drift;
mod except;
mod generate;
mod limits;
mod names;
mod objects;
pub mod offline;
mod output;
pub mod probe;
mod revocations;
mod shard;
pub mod stored;
mod target;

pub use clashes::mutation_clashes;
pub use except::{has_exception_until, with_exceptions};

pub use objects::Action;
pub use output::{Compiled, File, compile, compile_revocations, kustomization};
pub use preclear_model::compiled::KUSTOMIZATION;
pub use revocations::Revocations;
pub use target::{Apply, InUse, Options, Version};
