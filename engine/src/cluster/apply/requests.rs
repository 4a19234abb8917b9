//! The requests that `apply` makes.

use preclear_compiler::Apply;
use serde_json::{Value, json};

use crate::Result;
use crate::cluster::kubectl::{Cluster, MUTATING, VALIDATING};

impl Cluster {
    /// Every admission policy and binding, whoever wrote it.
    pub(super) fn admission_objects(&self) -> Result<Vec<Value>> {
        let mut kinds = VALIDATING.to_owned();
        if self.mutation_api()?.is_some() {
            kinds = format!("{kinds},{MUTATING}");
        }
        self.objects(&["get", &kinds, "--output=json"], &Value::Null)
    }

    /// Gives the objects as the cluster has stored them.
    pub(super) fn apply(&self, items: Vec<&Value>, how: Apply) -> Result<Vec<Value>> {
        let mut arguments = vec!["apply", "--filename=-", "--output=json"];
        if how == Apply::ServerSide {
            // The folder is the truth, also after somebody has switched a binding to Warn by hand.
            arguments.extend(["--server-side", "--force-conflicts"]);
        }
        self.objects(&arguments, &list(items))
    }

    pub(super) fn create(&self, object: &Value) -> Result<()> {
        self.run(&["create", "--filename=-", "--validate=false"], object)?;
        Ok(())
    }

    /// The object that the API server would store, and its warnings.
    pub(super) fn dry_run(&self, object: &Value) -> Result<String> {
        let create = ["create", "--filename=-", "--validate=false"];
        let arguments = [&create[..], &["--dry-run=server", "--output=json"]].concat();
        let ran = self.run(&arguments, object)?;
        Ok(String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into())
    }

    pub(super) fn delete<'a>(&self, objects: impl IntoIterator<Item = &'a Value>) -> Result<()> {
        let items: Vec<_> = objects.into_iter().collect();
        if !items.is_empty() {
            let arguments = ["delete", "-f-", "--ignore-not-found", "--wait=false"];
            self.run(&arguments, &list(items))?;
        }
        Ok(())
    }

    /// An answer that is cut off must not read as a cluster with no revocation.
    fn objects(&self, arguments: &[&str], input: &Value) -> Result<Vec<Value>> {
        let printed = self.run(arguments, input)?.stdout;
        let mut list: Value = serde_json::from_slice(&printed).unwrap_or_default();
        match list.get_mut("items").map(Value::take) {
            Some(Value::Array(items)) => Ok(items),
            _ => Err(self.failed("kubectl printed no list of objects")),
        }
    }
}

fn list(items: Vec<&Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}
