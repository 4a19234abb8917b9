//! Preclear as a library. Each module is one job of the `preclear` command: it takes values,
//! returns a typed report, and prints nothing.
//!
//! Most jobs start from a [`Project`]. Those that only read approvals take [`TrustedApprovals`],
//! which can be had only by checking their sign-offs. A [`Context`] gives a job the time, and a
//! [`Progress`] to report to. A job that cannot be done returns an [`Error`], whose
//! [`Finding`]s each have a stable [`Code`].
//!
//! This makes a first release of the quickstart: it verifies its images, signs them off with a new
//! key, pins them and compiles the policy.
//!
//! ```
//! use preclear_engine::authoring::init::init_key;
//! use preclear_engine::release::sync::{Options, sync};
//! use preclear_engine::release::verify::Outcome;
//! use preclear_engine::{Context, Project, Signing};
//!
//! # let example = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/quickstart");
//! # let copy = tempfile::tempdir()?;
//! # std::env::set_current_dir(&copy)?;
//! # for entry in walkdir::WalkDir::new(&example).min_depth(1) {
//! #     let from = entry?.into_path();
//! #     let to = from.strip_prefix(&example)?;
//! #     if from.is_dir() {
//! #         std::fs::create_dir(to)?;
//! #     } else if !to.starts_with("approvals") && !to.ends_with("gate.pub") {
//! #         std::fs::copy(&from, to)?;
//! #     }
//! # }
//! init_key(".".as_ref(), None)?;
//! let project = Project::load(&["preclear.yaml".into()])?;
//! let signing = Signing::Key("keys/gate.key".into());
//! let mut options = Options { signing, ..Options::default() };
//! // An OCI layout stands in for the registries.
//! options.lookup.access.layouts.push("images".parse()?);
//!
//! let report = sync(&project, &options, &Context::at(jiff::Timestamp::now()))?;
//!
//! assert_eq!(report.failure, None);
//! let outcomes: Vec<_> = report.approvals.results.iter().map(|it| it.outcome).collect();
//! assert_eq!(outcomes, [Outcome::Approved; 3]);
//! let manifests = std::fs::read_to_string("manifests/shop.yaml")?;
//! assert!(manifests.contains("ghcr.io/acme/web:v1@sha256:"));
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
