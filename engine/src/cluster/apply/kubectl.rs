//! The few things that `apply` asks of kubectl. Objects go in on standard input, so what is sent is
//! what was read and checked.

use std::process::Command;

use preclear_compiler::Apply;
use serde_json::{Value, json};

use crate::{Code, Error, Finding, Result, tool};

const VALIDATING: &str = "validatingadmissionpolicies,validatingadmissionpolicybindings";
const MUTATING: &str = "mutatingadmissionpolicies,mutatingadmissionpolicybindings";
/// What kubectl says of a kind that the cluster does not serve.
const NO_SUCH_KIND: &str = "doesn't have a resource type";

pub(super) struct Kubectl<'a> {
    context: Option<&'a str>,
}

/// What a kubectl that succeeded has printed.
struct Printed {
    output: String,
    warnings: String,
}

impl<'a> Kubectl<'a> {
    pub(super) fn new(context: Option<&'a str>) -> Self {
        Self { context }
    }

    /// Every admission policy and binding of the cluster, whoever wrote it.
    pub(super) fn admission_objects(&self) -> Result<Vec<Value>> {
        let get = |kinds| objects(&self.run(&["get", kinds, "--output=json"], None)?);
        let mut all = get(VALIDATING)?;
        match get(MUTATING) {
            Ok(mutating) => all.extend(mutating),
            Err(error) if error.to_string().contains(NO_SUCH_KIND) => {}
            Err(error) => return Err(error),
        }
        Ok(all)
    }

    /// Gives the objects as the cluster has stored them.
    pub(super) fn apply(&self, items: Vec<&Value>, how: Apply) -> Result<Vec<Value>> {
        let mut arguments = vec!["apply", "--filename=-", "--output=json"];
        if how == Apply::ServerSide {
            // The folder is the truth, also after somebody has switched a binding to Warn by hand.
            arguments.extend(["--server-side", "--force-conflicts"]);
        }
        objects(&self.run(&arguments, Some(&list(items)))?)
    }

    pub(super) fn create(&self, object: &Value) -> Result<()> {
        self.run(
            &["create", "--filename=-", "--validate=false"],
            Some(object),
        )
        .map(drop)
    }

    /// The object that the API server would store, and its warnings.
    pub(super) fn dry_run(&self, object: &Value) -> Result<String> {
        let arguments = [
            "create",
            "--filename=-",
            "--validate=false",
            "--dry-run=server",
            "--output=json",
        ];
        let printed = self.run(&arguments, Some(object))?;
        Ok(printed.output + &printed.warnings)
    }

    pub(super) fn delete<'b>(&self, objects: impl IntoIterator<Item = &'b Value>) -> Result<()> {
        let items: Vec<_> = objects.into_iter().collect();
        if !items.is_empty() {
            self.run(
                &[
                    "delete",
                    "--filename=-",
                    "--ignore-not-found",
                    "--wait=false",
                ],
                Some(&list(items)),
            )?;
        }
        Ok(())
    }

    fn run(&self, arguments: &[&str], input: Option<&Value>) -> Result<Printed> {
        let mut command = Command::new("kubectl");
        command
            .args(arguments)
            .args(self.context.map(|name| format!("--context={name}")));
        let input = input.map(Value::to_string).unwrap_or_default();
        let ran =
            tool::run(&mut command, input.as_bytes()).map_err(|error| Error::unknown([error]))?;
        if !ran.status.success() {
            let complaint = tool::complaint(&ran.stderr);
            return Err(failed(format!(
                "`kubectl {}` ended with {}: {complaint}",
                arguments[0], ran.status
            )));
        }
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ok(Printed {
            output: text(&ran.stdout),
            warnings: text(&ran.stderr),
        })
    }
}

fn list(items: Vec<&Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}

/// An answer that is cut off must not read as a cluster with no revocation.
fn objects(printed: &Printed) -> Result<Vec<Value>> {
    let mut list: Value = serde_json::from_str(&printed.output).unwrap_or_default();
    match list.get_mut("items").map(Value::take) {
        Some(Value::Array(items)) => Ok(items),
        _ => Err(failed("kubectl printed no list of objects".into())),
    }
}

fn failed(message: String) -> Error {
    let help =
        "mend the cause, and apply again. No policy is deleted before its successor is in force";
    Error::unknown([Finding::error(Code::ToolFailed, message).help(help)])
}
