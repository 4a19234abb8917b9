//! The machine that Preclear runs on: its files, and the programs that it has.

pub mod cleanup;
mod confine;
mod file_lock;
pub mod files;
pub mod tool;

use preclear_finding::{Code, Coded, Finding, Source, text, words};

pub use self::confine::Confinement;
pub use self::file_lock::FileLock;
