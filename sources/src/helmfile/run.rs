//! Runs the user's helmfile on a copy of the repository, where it can start none of its programs.
//!
//! A helmfile names programs in hooks, in `exec`, in `helmBinary` and in `ref+exec://` values, and
//! its templates can put any of those together. No flag turns them all off, so the kernel does.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use preclear_model::{Source, yaml};
use preclear_system::Confinement;
use preclear_system::cleanup::TempFolder;
use regex::{NoExpand, regex};
use serde_json::Value;

use super::dependencies;
use crate::guess::Guess;
use crate::render::Renderer;
use crate::repository::{Edits, not_rendered};
use crate::scratch::Scratch;
use crate::{Code, Coded, Finding, files, tool};

/// Where the repository is in the scratch folder.
const COPY: &str = "repository";

/// No larger file is copied, and none that is not text.
const LARGEST_FILE: u64 = 4 << 20;

/// Variables that change how a program runs, which no repository may set.
const RESERVED_PREFIXES: [&str; 5] = ["LD_", "GLIBC", "GCONV", "GO", "HELM"];

pub(super) struct Sandbox<'a> {
    renderer: &'a Renderer,
    folder: TempFolder,
    pub stand_ins: StandIns,
}

#[derive(Default)]
pub(super) struct StandIns {
    /// A stand-in for each variable that a template reads. helmfile gets none of the real ones.
    variables: BTreeMap<String, String>,
    pub guessed: Vec<Finding>,
}

/// What helmfile has made of one of its files.
pub(super) struct State {
    /// In the checkout.
    pub file: PathBuf,
    pub json: Value,
}

impl StandIns {
    /// Notes the variables that a text reads, and replaces its references to secret stores.
    fn guess_in<'t>(&mut self, text: &'t str, guess: Guess) -> Cow<'t, str> {
        let help = "write the value in the helmfile's environment";
        for found in regex!(r#"\{\{[^}]*?\b(env|requiredEnv)\s+"(\w+)""#).captures_iter(text) {
            let name = &found[2];
            if RESERVED_PREFIXES
                .iter()
                .any(|start| name.starts_with(start))
            {
                continue;
            }
            // Under the first guess, a variable that may be unset is, so that its default counts.
            if guess == Guess::Second || &found[1] == "requiredEnv" {
                self.variables.insert(name.into(), guess.text(name));
            }
            self.note("an environment variable or a secret store", help);
        }
        let reference = regex!(r#"(?:secret)?ref\+[a-z0-9]+://(?:\{\{.*?\}\}|[^\s"'+,])*\+?"#);
        let text = reference.replace_all(text, NoExpand(&guess.text("secret")));
        if let Cow::Owned(_) = text {
            self.note("an environment variable or a secret store", help);
        }
        text
    }

    fn note(&mut self, what: &str, help: &str) {
        if self.guessed.is_empty() {
            self.guessed
                .push(Finding::warning(Code::UnsetVariable, what).help(help));
        }
    }
}

impl<'a> Sandbox<'a> {
    pub(super) fn new(
        renderer: &'a Renderer,
        edits: &'a Edits,
        guess: Guess,
    ) -> Result<Self, Finding> {
        let mut scratch = Scratch::new(&renderer.options, edits);
        let mut stand_ins = StandIns::default();
        let repository = &renderer.repository;
        for name in repository.listing() {
            let Ok(path) = repository.resolve(&repository.root.join(name)) else {
                continue;
            };
            let is_small = path
                .metadata()
                .is_ok_and(|it| it.is_file() && it.len() <= LARGEST_FILE);
            if !is_small || repository.is_ours(&path) || renderer.cache.holds(&path) {
                continue;
            }
            let text = match edits.get(&path) {
                Some(file) => file.source.text().to_owned(),
                None => match String::from_utf8(files::read(&path)?) {
                    Ok(text) if !text.contains('\0') => text,
                    _ => continue,
                },
            };
            let text = stand_ins.guess_in(&text, guess);
            scratch.write(Path::new(COPY).join(name), &*text);
        }
        dependencies::leave_unfetched(&mut scratch);
        scratch.write(
            "empty/Chart.yaml",
            "{apiVersion: v2, name: empty, version: 1.0.0}",
        );
        Ok(Self {
            renderer,
            folder: scratch.lay_out()?,
            stand_ins,
        })
    }

    /// The state of a helmfile and of each that it includes, in order of path.
    pub(super) fn build(
        &self,
        path: &Path,
        environment: &str,
        flags: &[&str],
    ) -> Result<Vec<State>, Finding> {
        let repository = &self.renderer.repository;
        let copy = files::identity(&self.folder.path().join(COPY));
        let programs = [self.program("helmfile")?, self.program("helm")?];
        let mut command = Command::new(&programs[0]);
        for (name, _) in std::env::vars_os() {
            command.env_remove(name);
        }
        command
            .current_dir(&copy)
            .envs(&self.stand_ins.variables)
            .envs(["HOME", "TMPDIR", "PATH"].map(|name| (name, self.folder.path())))
            .env("HELMFILE_UPGRADE_NOTICE_DISABLED", "true")
            .args([
                "build",
                "--quiet",
                "--no-color",
                "--allow-no-matching-release",
            ])
            .arg(format!(
                "--file={}",
                copy.join(repository.inside(path)).display()
            ))
            .arg(format!("--environment={environment}"))
            .arg(format!("--helm-binary={}", programs[1].display()))
            // With this in the place of every chart, helmfile fetches none. We do, through the cache.
            .arg(format!(
                "--chart={}",
                self.folder.path().join("empty").display()
            ))
            .args(flags);
        let confinement = Confinement {
            programs: &programs,
            folder: self.folder.path(),
        };
        let output = tool::run_confined(&mut command, &confinement)?;
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            return Err(failure(
                &complaint.replace(&format!("{}/", copy.display()), ""),
            ));
        }

        let printed = format!("\n{}", String::from_utf8_lossy(&output.stdout));
        let mut states = Vec::new();
        for part in printed.split("\n---\n#  Source: ").skip(1) {
            let (file, text) = part.split_once('\n').unwrap_or_default();
            let file = repository
                .root
                .join(Path::new(file).strip_prefix(&copy).unwrap_or(file.as_ref()));
            let source = Source::new("helmfile's output", text);
            let document = yaml::manifests(&source).next().transpose();
            // The place of an error is left out, since the text there may be a secret.
            let document = document
                .map_err(|it| Finding::invalid(it.message))
                .coded(Code::RenderFailed)?;
            states.push(State {
                file: repository.resolve(&file)?,
                json: document.map(|it| it.to_json()).unwrap_or_default(),
            });
        }
        states.sort_by(|one, other| one.file.cmp(&other.file));
        Ok(states)
    }

    fn program(&self, name: &str) -> Result<PathBuf, Finding> {
        let folders = self
            .renderer
            .options
            .path
            .clone()
            .or(std::env::var_os("PATH"));
        let folders = folders.unwrap_or_default();
        let mut paths = std::env::split_paths(&folders).map(|folder| folder.join(name));
        let found = paths.find(|path| path.is_absolute() && path.is_file());
        found.ok_or_else(|| {
            Finding::error(Code::ToolMissing, format!("{name} is not installed"))
                .help(format!("put `{name}` on PATH"))
        })
    }
}

fn failure(complaint: &str) -> Finding {
    // helmfile 1.5 panics when it cannot connect, and only the stack says what it was doing.
    let without_stack = complaint.split("\ngoroutine ").next().unwrap_or_default();
    let quoted = tool::complaint(without_stack.as_bytes());
    let was_stopped = regex!(
        r#"permission denied|executable file not found|unknown command "secrets"|dial (tcp|udp)|helmfile/pkg/remote|adhoc dependencies"#
    );
    if was_stopped.is_match(complaint) {
        not_rendered(format!(
            "it needs a program, the network or a file outside the repository: {quoted}"
        ))
    } else {
        Finding::error(Code::RenderFailed, format!("helmfile failed: {quoted}"))
    }
}
