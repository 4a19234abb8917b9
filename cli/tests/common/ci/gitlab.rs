//! Runs the component's jobs as GitLab would, with the inputs that `init --ci` writes.

use preclear_testkit::process::Run;
use preclear_testkit::tools::root;
use regex::Regex;
use serde_json::Value;

use super::{DEPLOY, Event, Hosted, READ_TOKEN, Variables, template, variables};
use crate::manual::read;
use crate::project::documents;

const CACHE: &str = "files/api/v4/projects/7/jobs/artifacts/main/raw/preclear-cache.tar.gz";

impl Hosted<'_> {
    /// The jobs whose rules put them into the event's pipeline.
    pub(crate) fn gitlab_jobs(&self, event: Event<'_>) -> Vec<String> {
        let (pipeline, variables) = (self.pipeline(), self.predefined(event));
        let is_chosen = |job: &Value| {
            let mut rules = job["rules"].as_array().into_iter().flatten();
            rules.any(|rule| holds(rule["if"].as_str().unwrap(), &variables))
        };
        let jobs = pipeline.as_object().unwrap().iter();
        jobs.filter(|(_, job)| is_chosen(job))
            .map(|(name, _)| name.replace("preclear-", ""))
            .collect()
    }

    pub(crate) fn gitlab(&self, name: &str, event: Event<'_>) -> Run {
        assert!(self.gitlab_jobs(event).contains(&name.into()), "no {name}");
        self.gitlab_despite_rules(name, event)
    }

    pub(crate) fn gitlab_despite_rules(&self, name: &str, event: Event<'_>) -> Run {
        self.empty_the_runner();
        let pipeline = self.pipeline();
        let job = &pipeline[format!("preclear-{name}")];
        let mut environment = self.predefined(event);
        let shared = &pipeline[job["extends"].as_str().unwrap()]["variables"];
        environment.extend(serde_json::from_value::<Variables>(shared.clone()).unwrap());
        // The secrets are protected variables, and those of several lines are of type File.
        if environment
            .get("CI_COMMIT_BRANCH")
            .is_some_and(|it| it == "main")
        {
            for (name, value) in &self.secrets {
                let file = format!("job/build.tmp/{name}");
                let given = if value.contains('\n') {
                    self.runner.write(&file, value);
                    self.on_runner(&file)
                } else {
                    value.clone()
                };
                environment.insert(name.clone(), given);
            }
        }

        let (origin, scripts) = (
            self.forge.repository(DEPLOY),
            root().join("integrations/ci"),
        );
        let script = job["script"][0].as_str().unwrap();
        let script = script.replace("/usr/local/lib/preclear", scripts.to_str().unwrap());
        let clone = format!(
            r#"git init -q; git fetch -q {origin:?} "$CI_COMMIT_SHA"; git checkout -q "$CI_COMMIT_SHA"
            git remote add origin "$CI_SERVER_URL/$CI_PROJECT_PATH.git""#
        );
        let build = self.on_runner("job/build");
        let run = self.step(&environment, &build, &format!("{clone}\n{script}"));
        if name == "cache" && run.code == Some(0) {
            let artifact = job["artifacts"]["paths"][0].as_str().unwrap();
            let bytes = std::fs::read(format!("{build}/{artifact}")).unwrap();
            self.forge.disk.write(CACHE, bytes);
        }
        run
    }

    /// The component with its inputs filled in, and every job that this team has a use for.
    fn pipeline(&self) -> Value {
        let text = read("templates/preclear.yml");
        let mut given =
            documents(&template("gitlab/preclear.yml"))[0]["include"][0]["inputs"].clone();
        let more = if self.gitops { "live" } else { "live apply" };
        given["jobs"] = format!("{} {more}", given["jobs"].as_str().unwrap()).into();

        let declared = documents(&text)[0]["spec"]["inputs"].clone();
        for name in given.as_object().unwrap().keys() {
            assert!(declared.get(name).is_some(), "no input {name}");
        }
        let mut filled = text;
        for (name, input) in declared.as_object().unwrap() {
            let value = given
                .get(name)
                .unwrap_or(&input["default"])
                .as_str()
                .unwrap();
            let form = Regex::new(input["regex"].as_str().unwrap_or_default()).unwrap();
            assert!(form.is_match(value), "{name} cannot be {value}");
            filled = filled.replace(&format!("$[[ inputs.{name} ]]"), value);
        }
        assert!(!filled.contains("$[["), "{filled}");
        documents(&filled).remove(1)
    }

    fn predefined(&self, event: Event<'_>) -> Variables {
        let (source, branch, detail) = match event {
            Event::PullRequest(branch) => {
                return self.predefined(Event::PullRequestInto(branch, "main"));
            }
            Event::PullRequestInto(branch, base) => (
                "merge_request_event",
                branch,
                ("CI_MERGE_REQUEST_TARGET_BRANCH_NAME", base),
            ),
            Event::ByHand => ("web", "main", ("CI_COMMIT_BRANCH", "main")),
            Event::Push(branch) => ("push", branch, ("CI_COMMIT_BRANCH", branch)),
            Event::Schedule(text) => (
                "schedule",
                "main",
                ("CI_PIPELINE_SCHEDULE_DESCRIPTION", text),
            ),
        };
        let mut all = variables(&[
            detail,
            ("CI_API_V4_URL", &format!("{}/api/v4", self.forge.url())),
            ("CI_COMMIT_SHA", &self.tip(branch)),
            ("CI_DEFAULT_BRANCH", "main"),
            ("CI_JOB_TOKEN", READ_TOKEN),
            ("CI_PIPELINE_SOURCE", source),
            ("CI_PROJECT_DIR", &self.on_runner("job/build")),
            ("CI_PROJECT_ID", "7"),
            ("CI_PROJECT_PATH", DEPLOY),
            ("CI_SERVER_URL", &self.forge.url()),
        ]);
        if source == "schedule" {
            all.insert("CI_COMMIT_BRANCH".into(), branch.into());
        }
        all
    }
}

/// The few operators that the component's rules use.
fn holds(condition: &str, variables: &Variables) -> bool {
    let value = |operand: &str| match operand.strip_prefix('$') {
        Some(name) => variables.get(name).cloned().unwrap_or_default(),
        None => operand.trim_matches(['"', '/']).into(),
    };
    condition
        .split(" && ")
        .all(|term| match term.split_once(" =~ ") {
            Some((text, word)) => value(text).contains(&value(word)),
            None => {
                let (left, right) = term.split_once(" == ").unwrap();
                value(left) == value(right)
            }
        })
}
