//! Starts a project: a policy, its cases, Targets for what the repository deploys, the key that
//! signs approvals off, and a pipeline.

mod attributes;
mod changes;
mod library;
mod pipeline;
mod provider;
mod renovate;
mod starter;
mod survey;
mod targets;
mod text;

use std::path::{Path, PathBuf};

use preclear_model::image::Repository;
use preclear_model::{Source, policy, target, yaml};
pub use preclear_sources::GitOps;
use preclear_verifier::NewKey;

use self::changes::Changes;
pub use self::library::{LIBRARY, Template};
pub use self::pipeline::{Forge, Pipeline, PipelineReport, Publisher};
pub use self::provider::{PROVIDERS, Provider};
use self::survey::{Scope, Survey};
pub use self::targets::NewTarget;
use self::targets::Targets;
use crate::files::{self, Secrecy};
use crate::project::documents;
use crate::{Code, Context, DEFAULT_POLICY_FILE, Finding, Result};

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

const KEY_PATTERN: &str = "*.key";

#[derive(Default)]
pub struct Options {
    /// The policy to start from. Without one, a policy is made for the registries in use.
    pub template: Option<&'static Template>,
    /// What is deployed from the repository. Without any, the current folder is looked through.
    pub sources: Vec<PathBuf>,
    /// Take what the cluster runs as a source too.
    pub reads_cluster: bool,
    /// Leave this provider's namespaces out of the policy.
    pub provider: Option<&'static Provider>,
    /// Make a key that signs approvals off, unless there is one.
    pub makes_key: bool,
    /// Encrypts that key as a cosign.key.
    pub password: Option<String>,
    pub pipeline: Option<Pipeline>,
    /// The registries from which charts are fetched without TLS.
    pub plain_http: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Report {
    pub written: Vec<PathBuf>,
    /// The files that were there, and have been added to.
    pub extended: Vec<PathBuf>,
    /// The files that were there, and serve as they are.
    pub kept: Vec<PathBuf>,
    pub targets: Vec<NewTarget>,
    /// The noun for each thing that was found to be deployed, such as `overlay`.
    pub found: Vec<&'static str>,
    /// The sources that were found and seem not to be deployed. The policy's file lists them.
    pub left_out: Vec<String>,
    /// The repositories that the sources use, if the policy was made for them.
    pub repositories: Vec<Repository>,
    /// The tool that deploys the sources, if they were rendered.
    pub gitops: Option<GitOps>,
    pub pipeline: Option<PipelineReport>,
}

/// Starts a project in a folder. It replaces no file, and writes nothing if one is in the way.
pub fn init(folder: &Path, options: &Options, context: &Context<'_>) -> Result<Report> {
    // A source's path leads up out of the folder, so that must be there before any is read.
    let place = Path::new(".").join(folder);
    let is_new = !place.exists();
    std::fs::create_dir_all(&place).map_err(|error| files::io_error("write", folder, &error))?;
    let result = start(folder, options, context);
    if result.is_err() && is_new {
        // This fails, as it should, if anything has been put there.
        let _ = std::fs::remove_dir(&place);
    }
    result
}

fn start(folder: &Path, options: &Options, context: &Context<'_>) -> Result<Report> {
    let mut changes = Changes::default();
    if options.makes_key {
        let has_both = [PRIVATE_KEY, PUBLIC_KEY].map(|name| folder.join(name).is_file());
        if has_both == [true; 2] {
            ignore_keys(folder, &mut changes)?;
            changes.keep(folder.join(PRIVATE_KEY));
        } else {
            add_key(folder, options.password.as_deref(), &mut changes)?;
        }
    }
    // Rendering may take a while, so what is in the way is found first.
    changes.expect_room(&[folder.join(DEFAULT_POLICY_FILE), folder.join(CASES)])?;

    let targets = Targets::choose(folder, options, context)?;
    let target_text = targets.text();
    let survey = if options.template.is_none() || options.pipeline.is_some() {
        let source = Source::new(DEFAULT_POLICY_FILE, target_text.as_str());
        let scope = match options.template {
            Some(_) => Scope::Pipeline,
            None => Scope::Policy {
                plain_http: &options.plain_http,
            },
        };
        Survey::of(&source, folder, scope, context)?
    } else {
        Survey::default()
    };
    let (policy, cases) = match options.template {
        Some(template) => (template.policy.into(), template.cases.into()),
        None => starter::policy_and_cases(&survey.repositories),
    };
    let policy = text::policy_file(&policy, &target_text, options);
    let generated = generated_paths(&policy, &targets.all);

    changes.create(folder.join(DEFAULT_POLICY_FILE), policy, Secrecy::Public);
    changes.create(folder.join(CASES), cases, Secrecy::Public);
    let schema = format!("{:#}\n", policy::json_schema());
    changes.create_or_keep(folder.join(SCHEMA), schema);
    if !targets.all.is_empty() {
        let schema = format!("{:#}\n", target::json_schema());
        changes.create_or_keep(folder.join(TARGET_SCHEMA), schema);
    }
    attributes::mark_generated(folder, &generated, &mut changes, context)?;
    let mut additions = renovate::Additions {
        left_alone: generated,
        has_pipeline: options.pipeline.is_some(),
    };
    additions.left_alone.push(CASES.into());
    additions.add_to_configuration(folder, &mut changes, context)?;
    let pipeline = match &options.pipeline {
        Some(pipeline) => Some(pipeline.add(folder, &survey, &mut changes)?),
        None => None,
    };

    Ok(Report {
        targets: targets.all,
        found: targets.found,
        left_out: targets.left_out,
        repositories: survey.repositories.into_iter().collect(),
        gitops: survey.gitops,
        pipeline,
        ..changes.write()?
    })
}

/// Makes only the key that signs approvals off. A password encrypts it as a cosign.key.
pub fn init_key(folder: &Path, password: Option<&str>) -> Result<Report> {
    let mut changes = Changes::default();
    add_key(folder, password, &mut changes)?;
    changes.write()
}

/// Adds a pipeline to the project that is in a folder.
pub fn init_pipeline(folder: &Path, pipeline: &Pipeline, context: &Context<'_>) -> Result<Report> {
    let source = files::read_source(&folder.join(DEFAULT_POLICY_FILE))?;
    let survey = Survey::of(&source, folder, Scope::Pipeline, context)?;
    let mut changes = Changes::default();
    let added = pipeline.add(folder, &survey, &mut changes)?;
    let additions = renovate::Additions {
        left_alone: Vec::new(),
        has_pipeline: true,
    };
    additions.add_to_configuration(folder, &mut changes, context)?;
    Ok(Report {
        gitops: survey.gitops,
        pipeline: Some(added),
        ..changes.write()?
    })
}

fn add_key(folder: &Path, password: Option<&str>, changes: &mut Changes) -> Result<(), Finding> {
    let cannot = |why| Finding::error(Code::CannotSign, format!("cannot make a key: {why}"));
    let key = NewKey::generate(password).map_err(cannot)?;
    ignore_keys(folder, changes)?;
    let private = key.private_pem.as_str();
    changes.create(folder.join(PRIVATE_KEY), private, Secrecy::PrivateKey);
    changes.create(folder.join(PUBLIC_KEY), key.public_pem, Secrecy::Public);
    Ok(())
}

/// Makes a `.gitignore` end in the pattern for keys, since a later line could undo an earlier one.
fn ignore_keys(folder: &Path, changes: &mut Changes) -> Result<(), Finding> {
    let path = folder.join(IGNORE);
    let before = files::read_if_there(&path)?;
    let text = String::from_utf8_lossy(before.as_deref().unwrap_or_default());
    if text.lines().rfind(|line| !line.is_empty()) == Some(KEY_PATTERN) {
        changes.keep(path);
    } else {
        changes.append(path, before, &[KEY_PATTERN.into()]);
    }
    Ok(())
}

/// Globs of the files that no person edits, from the folder of a new policy's file.
fn generated_paths(policy: &str, targets: &[NewTarget]) -> Vec<String> {
    let mut paths = Vec::new();
    let source = Source::new(DEFAULT_POLICY_FILE, policy);
    for document in yaml::documents(&source).flatten() {
        if documents::kind(&document) != target::KIND
            && let Some(name) = document.at("metadata.name").and_then(yaml::Node::text)
        {
            paths.push(format!("approvals/{name}/**"));
        }
    }
    paths.extend(targets.iter().map(|target| format!("{}/**", target.output)));
    if targets.is_empty() {
        paths.push(format!("{OUTPUT}/**"));
    }
    paths.push("preclear*.schema.json".into());
    paths
}

/// The top of the Git checkout that holds a folder, or else the folder, as a path from the current
/// one. With it comes the way back down: nothing, or a path that ends in `/`.
fn top_of(folder: &Path) -> (PathBuf, String) {
    let resolved = files::identity(&Path::new(".").join(folder));
    let top = files::checkout_of(&resolved).unwrap_or(&resolved);
    let below = resolved.strip_prefix(top).unwrap_or(Path::new("")).iter();
    let below = below.map(|name| format!("{}/", name.display())).collect();
    let shown = pathdiff::diff_paths(top, files::identity(Path::new(".")));
    (shown.unwrap_or_else(|| top.into()), below)
}
