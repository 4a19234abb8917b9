//! Runs the user's helmfile on a copy of the repository, where it can start none of its programs.
//!
//! A helmfile names programs in hooks, in `exec`, in `helmBinary` and in `ref+exec://` values, and
//! its templates can put any of those together. No flag turns them all off, so the kernel does.

use std::path::{Path, PathBuf};
use std::process::Command;

use preclear_model::{Source, yaml};
use preclear_system::Confinement;
use preclear_system::cleanup::TempFolder;
use regex::regex;
use serde_json::Value;

use super::{dependencies, stand_ins};
use crate::guess::Guess;
use crate::json::items;
use crate::render::Renderer;
use crate::repository::{Edits, Repository, not_rendered};
use crate::scratch::{Scratch, lay_out};
use crate::{Code, Coded, Finding, files, tool};

/// Where the repository is in the scratch folder.
const COPY: &str = "repository";

/// No larger file is copied, and none that is not text.
const LARGEST_FILE: u64 = 4 << 20;

pub(super) struct Sandbox<'a> {
    pub renderer: &'a Renderer,
    folder: TempFolder,
    /// The files of the copy, each by its path from the top.
    pub names: Vec<PathBuf>,
    /// Whether a stand-in has taken the place of a variable or a secret.
    pub holds_a_guess: bool,
}

/// What helmfile has made of one of its files.
pub(super) struct State {
    /// In the checkout. It may be a link, from whose own folder its paths start.
    pub file: PathBuf,
    pub json: Value,
}

impl<'a> Sandbox<'a> {
    pub(super) fn new(
        renderer: &'a Renderer,
        edits: &'a Edits,
        guess: Guess,
    ) -> Result<Self, Finding> {
        let mut scratch = Scratch::new(&renderer.options, edits);
        let mut names = Vec::new();
        let mut holds_a_guess = false;
        let repository = &renderer.repository;
        for name in with_linked_folders(repository) {
            let Ok(path) = repository.resolve(&repository.root.join(&name)) else {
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
            let guessed = stand_ins::put_in(&text, guess);
            holds_a_guess |= guessed.is_some();
            scratch.write(Path::new(COPY).join(&name), guessed.unwrap_or(text));
            names.push(name);
        }
        dependencies::leave_unfetched(&mut scratch);
        scratch.write(
            "empty/Chart.yaml",
            "{apiVersion: v2, name: empty, version: 1.0.0}",
        );
        Ok(Self {
            renderer,
            folder: lay_out(&scratch.files)?,
            names,
            holds_a_guess,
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
            repository.resolve(&file)?;
            states.push(State {
                file,
                json: document.map(|it| it.to_json()).unwrap_or_default(),
            });
        }
        // They come in any order, and one file may be included twice, with other values.
        states.sort_by_cached_key(|state| {
            let releases = items(&state.json["releases"]).iter();
            let labels: Vec<_> = releases.map(|it| it["labels"].to_string()).collect();
            (state.file.clone(), labels)
        });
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

/// The repository's files, and those of a linked folder once more under the link's name.
fn with_linked_folders(repository: &Repository) -> Vec<PathBuf> {
    let listing = || repository.listing().iter().map(Path::new);
    let mut names = Vec::new();
    for name in listing() {
        match repository.resolve(&repository.root.join(name)) {
            Ok(folder) if folder.is_dir() => {
                let folder = repository.inside(&folder);
                let below = listing().filter_map(|file| file.strip_prefix(&folder).ok());
                names.extend(below.map(|rest| name.join(rest)));
            }
            _ => names.push(name.into()),
        }
    }
    names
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
