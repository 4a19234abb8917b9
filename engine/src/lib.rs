//! Preclear as a library. Each module is one job of the `preclear` command: it takes values,
//! returns a typed report, and prints nothing.
//!
//! Most jobs start from [`Policies`]. Those that only read approvals take [`TrustedApprovals`],
//! which can be had only by checking their sign-offs. A [`Context`] gives a job the time, and a
//! [`Progress`] to report to. A job that cannot be done returns an [`Error`], whose
//! [`Finding`]s each have a stable [`Code`].
//!
//! This approves the images of some manifests and compiles the admission policy. It reads them from
//! an OCI layout, so it needs no registry:
//!
//! ```
//! use preclear_engine::{Context, Manifests, Policies, Signing, TrustedApprovals};
//! use preclear_engine::inputs;
//! use preclear_engine::release::{approve, compile};
//!
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/quickstart"))?;
//! let context = Context::at(jiff::Timestamp::now());
//! let policies = Policies::load(&["preclear.yaml".into()])?;
//!
//! let mut images = approve::Images::default();
//! images.manifests = Manifests::new(inputs::read(&["manifests".into()], &Default::default())?);
//! let mut options = approve::Options::default();
//! options.signing = Signing::Key("keys/gate.key".into());
//! options.lookup.access.layouts.push("images".parse()?);
//! let report = approve::approve(&policies, &images, &options, &context)?;
//! assert_eq!(report.failure(), None);
//!
//! let trusted = TrustedApprovals::require(&policies, &context)?;
//! let compilation = compile::compile(&trusted, &compile::Options::default(), &context)?;
//! assert!(compilation.files()?[0].text.contains("kind: ValidatingAdmissionPolicy"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod approvals;
pub mod authoring;
pub mod cluster;
pub mod incident;
mod project;
pub mod query;
pub mod release;

pub use preclear_compiler::{Leftover, Version};
use preclear_finding::Coded;
pub use preclear_finding::{Code, Context, Error, Failure, Finding, Progress, Result, words};
/// Policies, image references and approvals, as the jobs take and return them.
pub use preclear_model as model;
pub use preclear_sources::inputs;
use preclear_system::{files, tool};
pub use preclear_verifier::{Access, Layout, MeansAbsent, Mirror, Platform, Problem, ProblemKind};

pub use self::approvals::{Signing, StoredApproval, TrustedApprovals};
pub use self::project::policies::{DEFAULT_POLICY_FILE, LoadedPolicy, Policies};
pub use self::project::targets::{LoadedTarget, Targets};
pub use self::release::manifests::Manifests;
