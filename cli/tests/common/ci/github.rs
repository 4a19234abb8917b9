//! Runs a workflow's one step, and so the steps of action.yml, as a runner of GitHub's would.

use preclear_testkit::process::Run;
use preclear_testkit::tools::root;
use regex::{Captures, regex};
use serde_json::{Value, json};

use super::{DEPLOY, Event, Hosted, READ_TOKEN, TRIGGERS, Variables, template, variables};
use crate::manual::read;
use crate::project::documents;

impl Hosted<'_> {
    /// `adjust` may change the `github` context, and the step's inputs under `with`.
    pub(crate) fn github(
        &self,
        name: &str,
        event: Event<'_>,
        adjust: impl FnOnce(&mut Value),
    ) -> Run {
        let workflow = documents(&template(&format!("github/preclear-{name}.yaml"))).remove(0);
        let step = &workflow["jobs"][format!("preclear-{name}")]["steps"][0];
        let mut context = self.context(event, step);
        let trigger = context["github"]["event_name"].as_str().unwrap();
        assert!(
            workflow[TRIGGERS].get(trigger).is_some(),
            "{name} has no {trigger}"
        );
        if self.gitops {
            context["with"]["gitops"] = true.into();
        }
        adjust(&mut context);

        let action = documents(&read("action.yml")).remove(0);
        for given in context["with"].as_object().unwrap().keys() {
            assert!(action["inputs"].get(given).is_some(), "no input {given}");
        }
        for (name, input) in action["inputs"].as_object().unwrap() {
            let value = context["with"].get(name).unwrap_or(&input["default"]);
            context["inputs"][name] = expand(value, &context).into();
        }
        self.empty_the_runner();
        self.runner
            .write("job/event", context["github"]["event"].to_string())
            .write("job/path", "");

        let mut all = Run {
            code: Some(0),
            stdout: String::new(),
            stderr: String::new(),
        };
        for step in action["runs"]["steps"].as_array().unwrap() {
            let condition = step["if"].as_str().unwrap_or("'always'");
            if all.code == Some(0) && !evaluate(condition, &context).is_empty() {
                let run = self.action_step(step, &mut context);
                all.code = run.code;
                all.stdout += &run.stdout;
                all.stderr += &run.stderr;
            }
        }
        all
    }

    fn context(&self, event: Event<'_>, step: &Value) -> Value {
        let repository = json!({"default_branch": "main"});
        let (name, branch, payload) = match event {
            Event::PullRequest(branch) => {
                return self.context(Event::PullRequestInto(branch, "main"), step);
            }
            Event::PullRequestInto(branch, base) => {
                let head =
                    json!({"ref": branch, "sha": self.tip(branch), "repo": {"full_name": DEPLOY}});
                let request = json!({"base": {"ref": base}, "head": head});
                let payload = json!({"repository": repository, "pull_request": request});
                ("pull_request_target", "main", payload)
            }
            Event::Push(branch) => ("push", branch, json!({"repository": repository})),
            Event::ByHand => (
                "workflow_dispatch",
                "main",
                json!({"repository": repository}),
            ),
            Event::Schedule(_) => ("schedule", "main", json!({})),
        };
        let (action, version) = step["uses"].as_str().unwrap().split_once('@').unwrap();
        json!({
            "github": {
                "action_repository": action, "action_ref": version, "token": READ_TOKEN,
                "event_name": name, "event": payload,
                "ref": format!("refs/heads/{branch}"), "sha": self.tip(branch),
            },
            "runner": {"temp": self.on_runner("job/temp")},
            "secrets": self.secrets,
            "with": step["with"],
        })
    }

    fn action_step(&self, step: &Value, context: &mut Value) -> Run {
        let github = |name: &str| context["github"][name].as_str().unwrap();
        let mut environment = variables(&[
            ("GITHUB_ACTION_PATH", root().to_str().unwrap()),
            ("GITHUB_EVENT_NAME", github("event_name")),
            ("GITHUB_EVENT_PATH", &self.on_runner("job/event")),
            ("GITHUB_OUTPUT", &self.on_runner("job/output")),
            ("GITHUB_PATH", &self.on_runner("job/path")),
            ("GITHUB_REF", github("ref")),
            ("GITHUB_REPOSITORY", DEPLOY),
            ("GITHUB_SERVER_URL", &self.forge.url()),
            ("GITHUB_SHA", github("sha")),
            ("GITHUB_STEP_SUMMARY", &self.on_runner("job/summary")),
            ("RUNNER_ARCH", "X64"),
            ("RUNNER_OS", "Linux"),
            ("RUNNER_TEMP", &self.on_runner("job/temp")),
        ]);
        environment.extend(expand_all(&step["env"], context));
        let script = match step["uses"].as_str() {
            Some(action) => self.cache_script(action, &expand_all(&step["with"], context)),
            None => expand(&step["run"], context),
        };
        self.runner.write("job/output", "");
        let path = r#"while read -r folder; do PATH=$folder:$PATH; done <"$GITHUB_PATH""#;
        let workspace = self.on_runner("job/workspace");
        let run = self.step(&environment, &workspace, &format!("{path}\n{script}"));
        for line in self.runner.read("job/output").lines() {
            let (name, value) = line.split_once('=').unwrap();
            context["steps"][step["id"].as_str().unwrap()]["outputs"][name] = value.into();
        }
        run
    }

    /// Stands in for actions/cache, which restores the newest entry whose key has a prefix.
    fn cache_script(&self, action: &str, with: &Variables) -> String {
        let (store, path) = (self.forge.disk.path("caches"), &with["path"]);
        let script = match action.split_once('@').unwrap().0 {
            "actions/cache/save" => format!("cp -R {path:?} {:?}; echo Saved.", with["key"]),
            "actions/cache/restore" => format!(
                r#"newest=$(ls -dt {:?}* 2>/dev/null | head -1) || exit 0
                mkdir -p {path:?}; cp -R "$newest/." {path:?}"#,
                with["restore-keys"]
            ),
            other => panic!("there is no stand-in for {other}"),
        };
        format!("mkdir -p {store:?}; cd {store:?}; {script}")
    }
}

fn expand_all(map: &Value, context: &Value) -> Variables {
    let entries = map.as_object().into_iter().flatten();
    entries
        .map(|(name, value)| (name.clone(), expand(value, context)))
        .collect()
}

fn expand(value: &Value, context: &Value) -> String {
    let Some(text) = value.as_str() else {
        return value.to_string();
    };
    regex!(r"\$\{\{ (.*?) \}\}")
        .replace_all(text, |found: &Captures<'_>| evaluate(&found[1], context))
        .into()
}

/// The few operators that our files use. What is false is empty.
fn evaluate(expression: &str, context: &Value) -> String {
    let value = |part: &str| evaluate(part, context);
    let text = |is_true: bool| if is_true { "true" } else { "" }.to_owned();
    if let Some((left, right)) = expression.split_once(" || ") {
        let left = value(left);
        if left.is_empty() { value(right) } else { left }
    } else if let Some((left, right)) = expression.split_once(" && ") {
        let left = value(left);
        if left.is_empty() { left } else { value(right) }
    } else if let Some((left, right)) = expression.split_once(" == ") {
        text(value(left) == value(right))
    } else if let Some((left, right)) = expression.split_once(" != ") {
        text(value(left) != value(right))
    } else if expression.starts_with('\'') {
        expression.trim_matches('\'').into()
    } else {
        let found = expression.split('.').fold(context, |at, name| &at[name]);
        found.as_str().unwrap_or_default().into()
    }
}
