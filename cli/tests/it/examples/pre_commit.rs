//! The pre-commit hooks: their commands run here, and pre-commit itself does not.

use serde_json::Value;

use super::{first_release, first_sync, manifest};
use crate::manual::{Shell, read};
use crate::project::documents;

fn load(path: &str) -> Value {
    documents(&read(path)).remove(0)
}

fn texts(list: &Value) -> Vec<&str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|it| it.as_str().unwrap())
        .collect()
}

#[test]
fn the_pre_commit_hooks_pin_what_is_approved_and_stop_the_rest() {
    let (defined, config) = (
        load(".pre-commit-hooks.yaml"),
        load("examples/pre-commit-config.yaml"),
    );
    let find = |hooks: &Value, id: &str| {
        hooks
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["id"] == id)
            .unwrap()
            .clone()
    };
    let run_hook = |shell: &Shell, id: &str| {
        let (hook, used) = (find(&defined, id), find(&config["repos"][0]["hooks"], id));
        let arguments = used.get("args").map(texts).unwrap_or_default().join(" ");
        shell.run(&format!("{} {arguments}", hook["entry"].as_str().unwrap()))
    };
    let shell = Shell::new();
    first_sync(&shell);
    run_hook(&shell, "preclear-sync").exits(0);
    shell.edit("manifests/web.json", ":v1@", ":v2@");
    run_hook(&shell, "preclear-sync").exits(1).says("web:v2");

    let shell = Shell::new();
    let hook = |id: &str| run_hook(&shell, id);
    first_release(&shell);
    shell.project.write("manifests/web.json", manifest("v1"));
    hook("preclear-check").exits(1).says("has no digest");
    for id in ["preclear-pin", "preclear-check", "preclear-compile"] {
        hook(id).exits(0);
    }
    shell.project.write("manifests/web.json", manifest("v2"));
    hook("preclear-pin").exits(1).says("cannot pin");
    shell.edit("preclear.yaml", "spec:\n", "spec:\n  mode: warn\n");
    hook("preclear-compile").exits(1).says("out of date");
}
