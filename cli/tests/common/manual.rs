//! Runs the commands that a page of the manual prints, as they are printed.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::process::Command;

use preclear_testkit::cluster::Cluster;
use preclear_testkit::process::Run;
use preclear_testkit::registry::Registry;
use preclear_testkit::tools::{Set, root, tool};

use crate::project::{BINARY, Project};

/// The only addition to any command: the mirrors that stand in for real registries.
const WRAPPER: &str = r#"#!/bin/sh
case "$*" in
  *--layout*) ;;
  approve* | verify* | build* | sync* | find*) exec "$PRECLEAR" "$@" $MIRRORS ;;
esac
exec "$PRECLEAR" "$@"
"#;
const MIRRORED: [&str; 3] = ["ghcr.io", "docker.io", "registry.example.com"];

/// A user's terminal, in a scratch folder.
pub(crate) struct Shell {
    pub project: Project,
    /// It stands in for every registry, and is the proxy for anything else.
    pub registry: Registry,
    home: Project,
    variables: Vec<(&'static str, OsString)>,
}

impl Shell {
    pub(crate) fn new() -> Self {
        let home = Project::new();
        home.write_program("bin/preclear", WRAPPER);
        home.write(
            ".gitconfig",
            "[user]\nname = Test\nemail = test@example.com\n",
        );
        Self {
            project: Project::new(),
            registry: Registry::start(),
            home,
            variables: Vec::new(),
        }
    }

    /// Puts a real program on PATH. Nothing if it is not installed.
    pub(crate) fn with(self, set: Set, name: &str) -> Option<Self> {
        symlink(tool(set, name)?, self.home.path("bin").join(name)).unwrap();
        Some(self)
    }

    pub(crate) fn with_cluster(mut self, cluster: &Cluster) -> Self {
        self.export("KUBECONFIG", cluster.kubeconfig());
        self.with(Set::Current, "kubectl").unwrap()
    }

    pub(crate) fn export(&mut self, name: &'static str, value: impl Into<OsString>) {
        self.variables.push((name, value.into()));
    }

    /// Stops at the first command that fails.
    pub(crate) fn run(&self, script: &str) -> Run {
        let host = self.registry.host();
        let mut bash = Command::new("bash");
        bash.current_dir(self.project.root())
            .env_clear()
            .env("HOME", self.home.root())
            .env("PRECLEAR_NO_TUF", "true");
        let path = std::env::var("PATH").unwrap();
        bash.env(
            "PATH",
            format!("{}:{path}", self.home.path("bin").display()),
        );
        bash.env("PRECLEAR", BINARY)
            .env("HTTPS_PROXY", format!("http://{host}"));
        bash.env(
            "MIRRORS",
            MIRRORED.map(|it| format!("--mirror={it}={host}")).join(" "),
        );
        Run::of(
            bash.envs(self.variables.clone())
                .args(["-euo", "pipefail", "-c", script]),
        )
    }

    /// Runs a command that a sentence of the manual quotes, with a value for each word in capitals.
    ///
    /// `it/docs/sentences.rs` looks for each such command in a call of this, so write it out there.
    pub(crate) fn quoted(&self, command: &str, values: &[(&str, &str)]) -> Run {
        let mut script = command.to_owned();
        for (word, value) in values {
            script = script.replace(word, value);
        }
        self.run(&script)
    }

    pub(crate) fn edit(&self, name: &str, from: &str, to: &str) {
        let text = self.project.read(name);
        assert!(text.contains(from), "expected {from:?} in:\n{text}");
        self.project.write(name, text.replace(from, to));
    }
}

/// A file of the checkout.
pub(crate) fn read(path: &str) -> String {
    std::fs::read_to_string(root().join(path)).unwrap()
}

/// The fenced blocks of one language in some Markdown.
pub(crate) fn blocks(markdown: &str, language: &str) -> VecDeque<String> {
    let fence = format!("```{language}\n");
    markdown
        .split(&fence)
        .skip(1)
        .map(|it| it.split("```").next().unwrap().into())
        .collect()
}

/// Each `##` section of some Markdown, with its heading. The heading of what comes first is empty.
pub(crate) fn sections(markdown: &str) -> Vec<(String, String)> {
    let mut parts = markdown.split("\n## ");
    let mut sections = vec![(String::new(), parts.next().unwrap().into())];
    for part in parts {
        let (heading, text) = part.split_once('\n').unwrap();
        sections.push((heading.into(), text.into()));
    }
    sections
}

/// The text of one of a page's [`sections`].
pub(crate) fn section(path: &str, heading: &str) -> String {
    let found = sections(&read(path)).into_iter().find(|it| it.0 == heading);
    found
        .unwrap_or_else(|| panic!("{path} has no section {heading:?}"))
        .1
}

/// A page's commands, in order. Dropping it with some left over fails the test.
///
/// `it/docs/commands.rs` looks for each page of the manual in a call of [`Page::new`], so write
/// `&read("…")` or `&section("…", "…")` in the call itself.
pub(crate) struct Page<'a> {
    shell: &'a Shell,
    folder: &'a str,
    all: VecDeque<String>,
    left: VecDeque<String>,
}

impl<'a> Page<'a> {
    /// Its commands run in this folder of the shell's project.
    pub(crate) fn new(shell: &'a Shell, folder: &'a str, markdown: &str) -> Self {
        Self {
            shell,
            folder,
            all: blocks(markdown, "sh"),
            left: blocks(markdown, "sh"),
        }
    }

    /// Runs the next block, which must hold this text.
    #[track_caller]
    pub(crate) fn step(&mut self, text: &str) -> Run {
        let block = self.left.pop_front().unwrap();
        assert!(
            block.contains(text),
            "expected {text:?} in the next block:\n{block}"
        );
        self.run(&block)
    }

    /// Runs the first block that holds this text, out of turn or once more.
    #[track_caller]
    pub(crate) fn block(&mut self, text: &str) -> Run {
        let block = self.all.iter().find(|it| it.contains(text)).unwrap();
        if let Some(place) = self.left.iter().position(|it| it == block) {
            self.left.remove(place);
        }
        self.run(block)
    }

    fn run(&self, block: &str) -> Run {
        self.shell.run(&format!("cd {}\n{block}", self.folder))
    }
}

impl Drop for Page<'_> {
    fn drop(&mut self) {
        assert!(
            self.left.is_empty() || std::thread::panicking(),
            "not run: {:?}",
            self.left
        );
    }
}
