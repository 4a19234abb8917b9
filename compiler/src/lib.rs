//! Compiles a policy and its approvals to admission objects, and runs those objects offline.

mod cel;
mod clashes;
pub mod drift;
mod generate;
pub mod import;
mod limits;
mod names;
mod objects;
pub mod offline;
mod output;
mod target;

pub use clashes::mutation_clashes;
pub use names::Leftover;
pub use objects::Action;
pub use output::{Compiled, File, HEADER, KUSTOMIZATION, compile, kustomization};
pub use target::{Apply, Options, Version};
