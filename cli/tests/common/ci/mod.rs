//! A team's repository on a stand-in for GitHub and GitLab, whose runners run the real pipeline files.

mod downloads;
mod forge;
mod github;
mod gitlab;

use std::collections::BTreeMap;

use preclear_testkit::process::Run;

pub(crate) use self::downloads::{COMMIT, UPSTREAM, VERSION};
pub(crate) use self::forge::{DEPLOY, Forge, PUSH_TOKEN, READ_TOKEN};
use crate::manual::{Shell, read};
use crate::project::Project;

/// The key `on` of a workflow, which YAML 1.1 takes for a Boolean.
pub(crate) const TRIGGERS: &str = "true";

type Variables = BTreeMap<String, String>;

/// What starts a workflow or a pipeline.
#[derive(Clone, Copy)]
pub(crate) enum Event<'a> {
    /// From this branch into main.
    PullRequest(&'a str),
    /// From the first branch into the second.
    PullRequestInto(&'a str, &'a str),
    Push(&'a str),
    /// On main.
    ByHand,
    /// With this description, on GitLab.
    Schedule(&'a str),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Service {
    GitHub,
    GitLab,
}

pub(crate) struct Hosted<'a> {
    /// A developer's clone.
    pub shell: &'a Shell,
    pub forge: Forge,
    /// It is emptied before each job.
    pub runner: Project,
    pub secrets: Variables,
    /// Whether Flux or Argo CD applies the policy.
    pub gitops: bool,
}

/// One of the files that `init --ci` writes, with its blanks filled in.
pub(crate) fn template(name: &str) -> String {
    read(&format!("engine/templates/ci/{name}"))
        .replace("__REPOSITORY__", UPSTREAM)
        .replace("__COMMIT__", COMMIT)
        .replace("__VERSION__", VERSION)
        .replace("__IMAGE__", "registry.example.com/preclear:1")
        .replace("__BRANCH__", "main")
}

impl<'a> Hosted<'a> {
    /// Commits the shell's project, and pushes it as main.
    pub(crate) fn new(shell: &'a Shell) -> Self {
        let forge = Forge::start();
        forge.publish_downloads(shell);
        let origin = forge.repository(DEPLOY);
        let publish = format!(
            "git init -b main; git add --all; git commit --allow-empty -m Start
            git init --bare -b main {origin:?}; git remote add origin {origin:?}; git push origin main"
        );
        shell.run(&publish).exits(0);
        let printed = |command| shell.run(command).exits(0).stdout;
        let secrets = variables(&[
            (
                "PRECLEAR_SIGNING_KEY",
                &printed("cat keys/gate.key || true"),
            ),
            (
                "PRECLEAR_KUBECONFIG",
                &printed(r#"cat "${KUBECONFIG:-/dev/null}""#),
            ),
            ("PRECLEAR_PUSH_TOKEN", PUSH_TOKEN),
        ]);
        Self {
            shell,
            forge,
            runner: Project::new(),
            secrets,
            gitops: false,
        }
    }

    /// Runs one job as its service would. On GitLab, `sync` waits for its schedule.
    pub(crate) fn run(&self, service: Service, job: &str, event: Event<'_>) -> Run {
        match (service, job) {
            (Service::GitHub, "cache" | "verify") => self.github("upkeep", event, |_| {}),
            (Service::GitHub, _) => self.github(job, event, |_| {}),
            (Service::GitLab, "sync") => self.gitlab(job, Event::Schedule("preclear sync")),
            (Service::GitLab, _) => self.gitlab(job, event),
        }
    }

    /// The Markdown that the last job has left for a reviewer.
    pub(crate) fn summary(&self, service: Service) -> String {
        self.runner.read(match service {
            Service::GitHub => "job/summary",
            Service::GitLab => "job/build/preclear-summary.md",
        })
    }

    /// Runs Git in the server's copy of the repository.
    pub(crate) fn git(&self, arguments: &str) -> Run {
        let origin = self.forge.repository(DEPLOY);
        self.shell
            .run(&format!("git -C {origin:?} {arguments}"))
            .exits(0)
    }

    pub(crate) fn tip(&self, branch: &str) -> String {
        let printed = self.git(&format!("rev-parse {}", quote(branch))).stdout;
        printed.trim().into()
    }

    fn empty_the_runner(&self) {
        self.runner.write("job/old", "").remove_folder("job");
        self.runner.write("job/summary", "");
    }

    fn on_runner(&self, name: &str) -> String {
        self.runner.path(name).display().to_string()
    }

    /// Runs a job's shell lines. It has no identity for Git, and no cluster but through a secret.
    fn step(&self, variables: &Variables, folder: &str, script: &str) -> Run {
        let exports: String = variables
            .iter()
            .map(|(name, value)| format!("export {name}={}\n", quote(value)))
            .collect();
        let (stand_ins, mirror) = (self.forge.disk.path("bin"), self.forge.url());
        self.shell.run(&format!(
            "unset KUBECONFIG; export GIT_CONFIG_GLOBAL=/dev/null PRECLEAR_DOWNLOAD_MIRROR={mirror}
            PATH={stand_ins:?}:$PATH; mkdir -p {folder:?}; cd {folder:?}\n{exports}{script}"
        ))
    }
}

fn variables(pairs: &[(&str, &str)]) -> Variables {
    pairs
        .iter()
        .map(|(name, value)| (name.to_string(), value.to_string()))
        .collect()
}

pub(crate) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
