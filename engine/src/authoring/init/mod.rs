//! Starts a project from a policy of the library, and makes the key that signs approvals off.

mod library;
mod provider;
mod text;

use std::path::{Path, PathBuf};

use preclear_model::{policy, target};
use preclear_verifier::NewKey;

pub use self::library::{LIBRARY, Template};
pub use self::provider::{PROVIDERS, Provider};
use crate::files::{self, Secrecy};
use crate::{Code, DEFAULT_POLICY_FILE, Error, Finding, Result};

/// The file of a policy's cases.
pub const CASES: &str = "preclear.test.yaml";
/// The file of the policy's schema, for editors.
pub const SCHEMA: &str = "preclear.schema.json";
/// The file of the Target's schema.
pub const TARGET_SCHEMA: &str = "preclear-target.schema.json";
/// The folder that a new Target has its policy compiled into.
pub const OUTPUT: &str = "cluster/policy";
/// The private half of the key that signs approvals off.
pub const PRIVATE_KEY: &str = "keys/gate.key";
/// Its public half.
pub const PUBLIC_KEY: &str = "keys/gate.pub";
/// The file that keeps the private half out of Git.
pub const IGNORE: &str = "keys/.gitignore";

const KEY_PATTERN: &str = "*.key\n";

#[derive(Default)]
pub struct Options {
    /// The policy to start from, with its cases.
    pub template: Option<&'static Template>,
    /// What is deployed from the repository.
    pub sources: Vec<PathBuf>,
    /// Take what the cluster runs as a source too.
    pub reads_cluster: bool,
    /// Leave this provider's namespaces out of the policy.
    pub provider: Option<&'static Provider>,
    /// Make a key that signs approvals off.
    pub makes_key: bool,
    /// Encrypts that key as a cosign.key.
    pub password: Option<String>,
}

impl Options {
    /// With any source, the policy gets retention, and a Target for `sync`.
    pub fn has_target(&self) -> bool {
        self.reads_cluster || !self.sources.is_empty()
    }
}

#[derive(Debug, Default)]
pub struct Report {
    pub written: Vec<PathBuf>,
    /// A schema or [`IGNORE`], where one was there already.
    pub kept: Vec<PathBuf>,
}

/// Writes into a folder. It replaces no file, and writes nothing if one is in the way.
pub fn init(folder: &Path, options: &Options) -> Result<Report> {
    let policy = options
        .template
        .map(|template| text::policy_file(folder, template, options));
    let policy = policy.transpose()?;
    let schema = format!("{:#}\n", policy::json_schema());
    let target_schema = format!("{:#}\n", target::json_schema());
    let key = options
        .makes_key
        .then(|| NewKey::generate(options.password.as_deref()))
        .transpose();
    let key =
        key.map_err(|why| Finding::error(Code::CannotSign, format!("cannot make a key: {why}")))?;

    let mut wanted = Vec::new();
    if let Some((template, policy)) = options.template.zip(policy.as_deref()) {
        wanted.extend([
            (DEFAULT_POLICY_FILE, policy),
            (CASES, template.cases),
            (SCHEMA, &schema),
        ]);
        if options.has_target() {
            wanted.push((TARGET_SCHEMA, &target_schema));
        }
    }
    if let Some(key) = &key {
        wanted.extend([
            (IGNORE, KEY_PATTERN),
            (PRIVATE_KEY, key.private_pem.as_str()),
            (PUBLIC_KEY, key.public_pem.as_str()),
        ]);
    }

    let mut report = Report::default();
    let mut errors = Vec::new();
    let mut ignore = None;
    for (name, _) in wanted.extract_if(.., |(name, _)| folder.join(name).symlink_metadata().is_ok())
    {
        let path = folder.join(name);
        if name == IGNORE {
            ignore = Some(path);
        } else if [SCHEMA, TARGET_SCHEMA].contains(&name) {
            report.kept.push(path);
        } else {
            let message = format!("{} already exists, so nothing was written", path.display());
            let help = "move it, or choose another folder with --output";
            errors.push(Finding::error(Code::FileInTheWay, message).help(help));
        }
    }
    Error::all(errors)?;
    if let Some(path) = ignore {
        if ignore_keys(&path)? {
            report.written.push(path);
        } else {
            report.kept.push(path);
        }
    }
    for (name, text) in wanted {
        let secrecy = if name == PRIVATE_KEY {
            Secrecy::PrivateKey
        } else {
            Secrecy::Public
        };
        files::create(&folder.join(name), text.as_bytes(), secrecy)?;
        report.written.push(folder.join(name));
    }
    Ok(report)
}

/// Makes a `.gitignore` end in the pattern for keys, since a later line could undo an earlier one.
/// Gives whether it had to be added.
fn ignore_keys(path: &Path) -> Result<bool, Finding> {
    let mut text = files::read(path)?;
    if text
        .split(|byte| *byte == b'\n')
        .rfind(|line| !line.is_empty())
        == Some(KEY_PATTERN.trim_end().as_bytes())
    {
        return Ok(false);
    }
    if text.last().is_some_and(|last| *last != b'\n') {
        text.push(b'\n');
    }
    text.extend(KEY_PATTERN.as_bytes());
    files::write_atomic(path, &text)?;
    Ok(true)
}
