//! The files of a team's pipeline on GitHub or GitLab, with their blanks filled in.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use preclear_model::text;
use preclear_model::yaml::edit::{self, Editor, End};
use preclear_model::yaml::{self, Node};
use serde_json::{Value, json};

use super::changes::Changes;
use super::survey::Survey;
use super::top_of;
use crate::files::{self, Secrecy};
use crate::project::git::Git;
use crate::{Code, DEFAULT_POLICY_FILE, Finding};

macro_rules! workflow {
    ($name:literal) => {
        (
            concat!(".github/workflows/", $name),
            include_str!(concat!("../../../templates/ci/github/", $name)),
        )
    };
}

const GITLAB_JOBS: &str = ".gitlab/preclear.yml";
const GITLAB_TEMPLATE: &str = include_str!("../../../templates/ci/gitlab/preclear.yml");
const GITLAB_DEFAULT_JOBS: &str = "jobs: check sync cache verify";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Forge {
    GitHub,
    GitLab,
}

#[derive(Debug, Clone)]
pub struct Pipeline {
    pub forge: Forge,
    /// Without one, the files keep blanks where they name it.
    pub publisher: Option<Publisher>,
}

/// The GitHub repository and the commit that this release's Action, component and image come from.
#[derive(Debug, Clone)]
pub struct Publisher {
    repository: String,
    commit: String,
}

#[derive(Debug)]
pub struct PipelineReport {
    pub forge: Forge,
    /// The names of the secrets that its jobs read.
    pub secrets: Vec<&'static str>,
    /// The blanks that are left in its files.
    pub blanks: Vec<&'static str>,
    /// A `.gitlab-ci.yml` that could not be added to, and what its `include` lacks.
    pub not_included: Option<(PathBuf, String)>,
}

impl Publisher {
    /// A published binary knows where it was built. One that was built from source does not.
    pub fn of_this_build() -> Option<Self> {
        let repository = option_env!("PRECLEAR_BUILD_REPOSITORY")?;
        let commit = option_env!("PRECLEAR_BUILD_COMMIT")?;
        format!("{repository}@{commit}").parse().ok()
    }
}

impl FromStr for Publisher {
    type Err = Finding;

    fn from_str(text: &str) -> Result<Self, Finding> {
        let pattern = regex::regex!(r"^([A-Za-z0-9][A-Za-z0-9-]*/[A-Za-z0-9._-]+)@([0-9a-f]{40})$");
        let Some(parts) = pattern.captures(text) else {
            let message = "write OWNER/NAME@COMMIT, with all 40 digits of the commit";
            return Err(Finding::error(Code::InvalidUsage, message));
        };
        Ok(Self {
            repository: parts[1].into(),
            commit: parts[2].into(),
        })
    }
}

impl Pipeline {
    pub(super) fn add(
        &self,
        folder: &Path,
        survey: &Survey,
        changes: &mut Changes,
    ) -> Result<PipelineReport, Finding> {
        if !survey.has_target {
            let message = "a pipeline runs `sync`, and there is no Target to sync";
            let help = "name what you deploy with --source, or in a Target beside the policy";
            return Err(Finding::error(Code::InvalidUsage, message).help(help));
        }
        let (top, below) = top_of(folder);
        let branch = Git::around(&top.join(".")).and_then(|git| git.default_branch());
        let mut report = PipelineReport {
            forge: self.forge,
            secrets: vec!["PRECLEAR_SIGNING_KEY", "PRECLEAR_PUSH_TOKEN"],
            blanks: Vec::new(),
            not_included: None,
        };
        if survey.gitops.is_none() || survey.has_live_source {
            report.secrets.push("PRECLEAR_KUBECONFIG");
        }

        let gitlab_pipeline = top.join(".gitlab-ci.yml");
        for (name, mut template) in self.files(survey) {
            if self.forge == Forge::GitLab {
                template += &stage_inputs(&gitlab_pipeline);
            }
            let filled = |pipeline: &Self| {
                pipeline.filled(&template, branch.as_deref().unwrap_or("main"), &below)
            };
            let text = filled(self);
            for blank in ["__REPOSITORY__", "__COMMIT__", "__IMAGE__"] {
                if text.contains(blank) && !report.blanks.contains(&blank) {
                    report.blanks.push(blank);
                }
            }
            // An earlier run may have left the file with its blanks.
            let with_blanks = filled(&Self {
                publisher: None,
                ..self.clone()
            });
            let path = top.join(name);
            match files::read_if_there(&path)? {
                Some(before) if before == with_blanks.as_bytes() && text != with_blanks => {
                    changes.extend(path, before, text.into())
                }
                _ => changes.create(path, text, Secrecy::Public),
            }
        }
        if self.forge == Forge::GitLab && !include_jobs(&gitlab_pipeline, changes)? {
            report.not_included = Some((gitlab_pipeline, format!("- local: {GITLAB_JOBS}")));
        }
        Ok(report)
    }

    /// Each file that these sources need, by its path from the top of the repository.
    fn files(&self, survey: &Survey) -> Vec<(&'static str, String)> {
        let mut jobs = GITLAB_DEFAULT_JOBS.to_owned();
        let mut workflows = vec![
            workflow!("preclear-check.yaml"),
            workflow!("preclear-sync.yaml"),
            workflow!("preclear-upkeep.yaml"),
        ];
        if survey.gitops.is_none() {
            jobs += " apply";
            workflows.push(workflow!("preclear-apply.yaml"));
        }
        if survey.has_live_source {
            jobs += " live";
            workflows.push(workflow!("preclear-live.yaml"));
        }
        let gitops = format!("gitops: {}", survey.gitops.is_some());
        match self.forge {
            Forge::GitLab => vec![(
                GITLAB_JOBS,
                GITLAB_TEMPLATE.replace(GITLAB_DEFAULT_JOBS, &jobs),
            )],
            Forge::GitHub => workflows
                .into_iter()
                .map(|(name, text)| (name, text.replace("gitops: false", &gitops)))
                .collect(),
        }
    }

    /// `below` leads from the top of the repository to the project.
    fn filled(&self, template: &str, branch: &str, below: &str) -> String {
        let version = env!("CARGO_PKG_VERSION");
        let mut text = template
            .replace("\r\n", "\n")
            .replace("__VERSION__", version);
        if let Some(Publisher { repository, commit }) = &self.publisher {
            let image = format!("ghcr.io/{}:{version}", repository.to_lowercase());
            text = text
                .replace("__REPOSITORY__", repository)
                .replace("__COMMIT__", commit)
                .replace("__IMAGE__", &image);
        }
        // To GitHub a branch is a pattern, in which these two characters have a meaning.
        let branch = branch.replace('+', r"\+").replace('!', r"\!");
        text = text.replace("\"__BRANCH__\"", &Value::from(branch).to_string());
        if !below.is_empty() {
            let policy = Value::from(format!("{below}{DEFAULT_POLICY_FILE}"));
            let inputs = regex::regex!(r"(?m)^( +)(?:with|inputs):\n");
            let add_policy = |line: &regex::Captures<'_>| {
                format!("{}{}  policy: {policy}\n", &line[0], &line[1])
            };
            text = inputs.replace_all(&text, add_policy).into_owned();
        }
        text
    }
}

/// The inputs that put our jobs into a pipeline's first stage, where it lacks their usual one. GitLab
/// refuses a whole pipeline for one job in a stage that it does not list.
fn stage_inputs(pipeline: &Path) -> String {
    let stages = || {
        let source = files::read_source(pipeline).ok()?;
        let document = yaml::manifests(&source).last()?.ok()?;
        document.to_json()["stages"].as_array().cloned()
    };
    let stages = stages().unwrap_or_default();
    // A pipeline with jobs in only `.pre` and `.post` does not start.
    let is_ordinary = |stage: &&Value| stage.as_str().is_some_and(|name| !name.starts_with('.'));
    let mut inputs = String::new();
    if let Some(first) = stages.iter().find(is_ordinary) {
        for (input, usual) in [("stage", "test"), ("deploy-stage", "deploy")] {
            if !stages.contains(&usual.into()) {
                inputs += &format!("      {input}: {first}\n");
            }
        }
    }
    inputs
}

/// Has the repository's pipeline include our jobs. Gives whether that could be done.
fn include_jobs(path: &Path, changes: &mut Changes) -> Result<bool, Finding> {
    let Some(before) = files::read_if_there(path)? else {
        let text = format!("include:\n  - local: {GITLAB_JOBS}\n");
        changes.create(path.into(), text, Secrecy::Public);
        return Ok(true);
    };
    let Ok((source, encoding)) = text::decode("", before.as_slice()) else {
        return Ok(false);
    };
    // A first document, if there are two, declares the pipeline's inputs.
    let Some(Ok(document)) = yaml::manifests(&source).last() else {
        return Ok(false);
    };
    let included = document.get("include").map(Node::to_json);
    if included
        .as_ref()
        .is_some_and(|it| it.to_string().contains(GITLAB_JOBS))
    {
        changes.keep(path.into());
        return Ok(true);
    }
    if included.is_some_and(|it| !it.is_array()) {
        return Ok(false);
    }
    let entry = json!({"local": GITLAB_JOBS});
    let editor = Editor::new(&source, Some(&document));
    let Some(edited) = editor.push(&edit::path("include"), &entry, End::Last, None) else {
        return Ok(false);
    };
    changes.extend(path.into(), before, encoding.encode(edited.text()));
    Ok(true)
}
