//! Questions about a project. None of these jobs writes a file.

pub mod diff;
pub mod explain;
pub mod find;
