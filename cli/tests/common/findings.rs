//! The before and after of each finding, from `tests/findings/`, and the project that they run in.

use std::collections::BTreeMap;
use std::fs;

use preclear_engine::Code;
use preclear_testkit::evidence::Format;
use preclear_testkit::keys::Key;
use preclear_testkit::process::Run;
use preclear_testkit::registry::{Request, Response};
use preclear_testkit::{lock, records};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::common::repo::deployment;
use crate::manual::{Shell, read};
use crate::project::documents;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Example {
    /// The real programs that it runs.
    #[serde(default)]
    pub needs: Vec<String>,
    /// It needs an API server, so the `live` tests run it.
    #[serde(default)]
    pub cluster: bool,
    /// Ends with the command that gives the finding.
    pub before: Vec<Step>,
    /// After these steps, that command must pass with no such finding.
    pub after: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub(crate) enum Step {
    /// A sentence for the reader, and the script that makes it true, which the page does not show.
    /// A script may write `.env`, which every later command reads first.
    Say {
        say: String,
        script: Option<String>,
    },
    Write {
        file: String,
        text: String,
    },
    Edit {
        file: String,
        from: String,
        to: String,
    },
    Run {
        run: String,
    },
    /// Takes the place of the command that gave the finding.
    Instead {
        instead: String,
    },
}

impl Example {
    /// The command that gives the finding.
    pub(crate) fn command(&self) -> Option<&str> {
        match self.before.last() {
            Some(Step::Run { run }) => Some(run),
            _ => None,
        }
    }

    pub(crate) fn repeats_its_command(&self) -> bool {
        !matches!(self.after.last(), Some(Step::Instead { .. }))
    }
}

fn load<T: DeserializeOwned>(name: &str) -> T {
    let path = format!("cli/tests/findings/{name}.yaml");
    serde_json::from_value(documents(&read(&path)).remove(0))
        .unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// The steps that make the project which every example starts from.
pub(crate) fn project() -> Vec<Step> {
    load("project")
}

/// Every code, with its example.
pub(crate) fn examples() -> Vec<(Code, Example)> {
    let mut by_name: BTreeMap<String, Example> = BTreeMap::new();
    for file in ["input", "approvals", "sources", "cluster", "authoring"] {
        by_name.append(&mut load(file));
    }
    let mut examples = Vec::new();
    for &code in Code::ALL {
        let Some(example) = by_name.remove(code.name()) else {
            panic!("`{code}` needs a before and an after in cli/tests/findings/");
        };
        examples.push((code, example));
    }
    assert!(by_name.is_empty(), "no such codes: {:?}", by_name.keys());
    examples
}

/// A shell whose folder has the project in `project/`, and beside it what the scripts use.
pub(crate) struct Stage(pub Shell);

impl Stage {
    pub(crate) fn new(shell: Shell) -> Self {
        let stage = Self(shell);
        let gate = stage.0.project.new_key("project/keys/gate");
        let release = stage.0.project.new_key("project/keys/release");
        stage.publish_images(&release);
        for step in project() {
            stage.take("project", &step).unwrap();
        }
        stage.write_locks(&gate, &release);
        stage.write_chart();
        stage.let_scripts_steer_the_registry();
        stage
    }

    /// Runs an example in a copy of the project, and says what is wrong with it.
    pub(crate) fn check(&self, code: Code, example: &Example) -> Result<(), String> {
        let (folder, label) = (code.name(), format!("code: {code}"));
        let command = example.command().ok_or("it has no command")?;
        let copy = format!("rm -f registry-*; cp -R project {folder}; mkdir {folder}/.bin");
        self.0.run(&copy).exits(0);

        for step in &example.before[..example.before.len() - 1] {
            self.take(folder, step)?;
        }
        let before = self.run(folder, command).all();
        if !before.contains(&label) {
            return Err(format!("the before does not give it:\n{before}"));
        }

        let mut after = String::new();
        for step in &example.after {
            after = self.take(folder, step)?;
        }
        if example.repeats_its_command() {
            after = self.pass(folder, command)?;
        }
        if after.contains(&label) {
            return Err(format!("the after still gives it:\n{after}"));
        }
        Ok(())
    }

    /// Gives what the step printed.
    fn take(&self, folder: &str, step: &Step) -> Result<String, String> {
        match step {
            Step::Say { script: None, .. } => {}
            Step::Write { file, text } => {
                self.0.project.write(&format!("{folder}/{file}"), text);
            }
            Step::Edit { file, from, to } => self.0.edit(&format!("{folder}/{file}"), from, to),
            Step::Say {
                script: Some(script),
                ..
            }
            | Step::Run { run: script }
            | Step::Instead { instead: script } => return self.pass(folder, script),
        }
        Ok(String::new())
    }

    fn run(&self, folder: &str, script: &str) -> Run {
        self.0.run(&format!(
            "cd {folder}; if [ -e .env ]; then . ./.env; fi\n{script}"
        ))
    }

    fn pass(&self, folder: &str, script: &str) -> Result<String, String> {
        let run = self.run(folder, script);
        match run.code {
            Some(0) => Ok(run.all()),
            _ => Err(format!("this fails: {script}\n{}", run.all())),
        }
    }

    fn publish_images(&self, release: &Key) {
        let registry = &self.0.registry;
        for (repository, tag) in [
            ("acme/web", "v1"),
            ("acme/web", "v2"),
            ("acme/agent", "v1"),
            ("acme/prometheus", "v1"),
        ] {
            registry.push_signed(repository, tag, release, Format::Bundle);
        }
        for (repository, tag) in [
            ("acme/web", "unsigned"),
            ("library/redis", "7"),
            ("istio/proxyv2", "1.27.1"),
        ] {
            registry.push_image(repository, tag);
        }
    }

    /// One lock as an earlier release wrote it, and one in a format that no release has.
    fn write_locks(&self, gate: &Key, release: &Key) {
        let Shell {
            project, registry, ..
        } = &self.0;
        let digest = registry.push_signed("acme/web", "v0", release, Format::Bundle);
        let policy = records::read_policy(&project.path("project/preclear.yaml"));
        let entries = records::entries(&policy, [format!("ghcr.io/acme/web:v0@{digest}")]);
        lock::write(&project.path("locks/sound/preclear.lock"), &entries, gate);

        let unknown = "locks/unknown/preclear.lock";
        project.write(unknown, "version: 99\n");
        lock::sign_off(&project.path(unknown), gate, records::SIGN_OFF);
    }

    fn write_chart(&self) {
        let template = deployment("agent", "ghcr.io/acme/agent:{{ .Values.tag }}");
        self.0
            .project
            .write(
                "charts/agent/Chart.yaml",
                "apiVersion: v2\nname: agent\nversion: 1.0.0\n",
            )
            .write("charts/agent/values.yaml", "tag: v1\n")
            .write("charts/agent/templates/agent.yaml", template);
    }

    /// Files beside the project make the registry misbehave. It also serves the folder `charts`.
    fn let_scripts_steer_the_registry(&self) {
        let top = self.0.project.root().to_owned();
        let challenge = format!("Bearer realm=\"http://{}/token\"", self.0.registry.host());
        self.0
            .registry
            .intercept(move |request: &Request, response| {
                let signal = top.join("edit-during-the-next-request");
                if let Ok(path) = fs::read_to_string(&signal)
                    && fs::remove_file(&signal).is_ok()
                {
                    let text = fs::read_to_string(path.trim()).unwrap();
                    fs::write(path.trim(), text + "# Saved meanwhile.\n").unwrap();
                }
                let url = request.url();
                let name = url.path().trim_start_matches('/');
                if top.join("registry-is-down").exists() {
                    Response::new(503, "")
                } else if name == "token" {
                    Response::new(200, r#"{"token": "anonymous"}"#)
                } else if top.join("registry-wants-a-token").exists()
                    && request.authorization().is_empty()
                {
                    Response::new(401, "").with("WWW-Authenticate", &challenge)
                } else if let Ok(bytes) = fs::read(top.join("charts").join(name)) {
                    Response::new(200, bytes)
                } else {
                    response
                }
            });
    }
}
