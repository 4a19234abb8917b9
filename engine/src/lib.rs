//! Preclear as a library. Each module is one job of the `preclear` command: it takes values,
//! returns a typed report, and prints nothing.
//!
//! Most jobs start from a [`Project`]. Those that only read approvals take [`TrustedApprovals`],
//! which can be had only by checking their sign-offs. A [`Context`] gives a job the time, and a
//! [`Progress`] to report to. A job that cannot be done returns an [`Error`], whose
//! [`Finding`]s each have a stable [`Code`].
//!
//! This asks whether a project's approvals, pins and admission policy are up to date:
//!
//! ```
//! use preclear_engine::release::sync::{Options, sync};
//! use preclear_engine::{Context, Project};
//!
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/quickstart"))?;
//! let project = Project::load(&["preclear.yaml".into()])?;
//! let mut options = Options { check: true, ..Options::default() };
//! options.lookup.access.layouts.push("images".parse()?);
//! let report = sync(&project, &options, &Context::at(jiff::Timestamp::now()))?;
//! assert_eq!(report.failure.is_some(), report.findings().any(|finding| finding.is_error()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod approvals;
pub mod authoring;
pub mod cluster;
pub mod incident;
mod project;
pub mod query;
pub mod release;

pub use preclear_compiler::Version;
use preclear_finding::Coded;
pub use preclear_finding::{Code, Context, Error, Failure, Finding, Progress, Result, words};
/// Policies, image references and approvals, as the jobs take and return them.
pub use preclear_model as model;
pub use preclear_sources::inputs;
pub use preclear_system::cleanup::on_signal as clean_up_on_signal;
use preclear_system::{files, tool};
pub use preclear_verifier::{
    Access, Layout, MeansAbsent, Mirror, Platform, Problem, ProblemKind, TufMirror,
    allow_root_refresh,
};

pub use self::approvals::{Signing, StoredApproval, TrustedApprovals};
pub use self::project::documents::DEFAULT_POLICY_FILE;
pub use self::project::{LoadedPolicy, LoadedTarget, Project};
pub use self::release::Manifests;
