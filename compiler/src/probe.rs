//! Proves that the admission policies written so far are in force, and leaves nothing behind.
//!
//! An API server learns of policies in the order in which they were written, and of bindings
//! likewise, and it swaps in all that it knows at once. So a marker that is written after ours shows
//! that ours have arrived, in any mode and for any namespaces. The server may have read ours just
//! before they arrived, so the marker is then deleted: the swap that drops it began later.
//!
//! 1. Apply the compiled folder, and then create [`Probe::objects`].
//! 2. Create [`Probe::request`] as a server-side dry run until [`Probe::is_loaded`].
//! 3. Delete the objects, and send the request until [`Probe::is_gone`].
//!
//! The marker sees only that request and refuses nothing, so one that is left behind does no harm.

use preclear_model::image::Digest;
use serde_json::{Value, json};

use crate::objects::GROUP;

/// The label that every marker has, by which those of a run that was killed can be deleted.
pub const LABEL: &str = "preclear.dev/probe";

#[derive(Debug)]
pub struct Probe {
    name: String,
    /// The `apiVersion` of the mutating policies to wait for, if there are any.
    mutation: Option<String>,
}

impl Probe {
    /// `unique` is any text that no earlier run has used, such as the time and the process's ID.
    pub fn new(mutation: Option<&str>, unique: &str) -> Self {
        let hash = Digest::of(unique);
        let hex = hash.sha256_hex().unwrap_or_default();
        Self {
            name: format!("preclear-probe-{}", &hex[..16]),
            mutation: mutation.map(Into::into),
        }
    }

    /// The marker, as a `List`. Mutating policies are loaded apart, so they have their own.
    pub fn objects(&self) -> Value {
        let rule = json!({
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "operations": ["CREATE"],
            "resources": ["configmaps"],
            "resourceNames": [self.name],
        });
        let constraints = json!({"resourceRules": [rule]});
        let object = |version: &str, kind: &str, spec: Value| {
            let metadata = json!({"name": self.name, "labels": {LABEL: "true"}});
            json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})
        };

        let validations = json!([{"expression": "false", "message": self.sign("validating")}]);
        let policy = json!({"matchConstraints": constraints, "validations": validations});
        let binding = json!({"policyName": self.name, "validationActions": ["Warn"]});
        let v1 = format!("{GROUP}/v1");
        let mut items = vec![
            object(&v1, "ValidatingAdmissionPolicy", policy),
            object(&v1, "ValidatingAdmissionPolicyBinding", binding),
        ];
        if let Some(version) = &self.mutation {
            let patch = format!(
                "[JSONPatch{{op: 'add', path: '/data/seen', value: '{}'}}]",
                self.sign("mutating")
            );
            let policy = json!({
                "matchConstraints": constraints,
                "reinvocationPolicy": "Never",
                "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
            });
            items.push(object(version, "MutatingAdmissionPolicy", policy));
            items.push(object(
                version,
                "MutatingAdmissionPolicyBinding",
                json!({"policyName": self.name}),
            ));
        }
        json!({"apiVersion": "v1", "kind": "List", "items": items})
    }

    /// A ConfigMap for any namespace, to be created only as a dry run.
    pub fn request(&self) -> Value {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": self.name}, "data": {"seen": "no"}})
    }

    /// `answer` is the object that a successful dry run returned, together with its warnings.
    pub fn is_loaded(&self, answer: &str) -> bool {
        self.signs().all(|sign| answer.contains(&sign))
    }

    /// Takes the same answer.
    pub fn is_gone(&self, answer: &str) -> bool {
        !self.signs().any(|sign| answer.contains(&sign))
    }

    fn signs(&self) -> impl Iterator<Item = String> {
        std::iter::once(self.sign("validating"))
            .chain(self.mutation.as_ref().map(|_| self.sign("mutating")))
    }

    fn sign(&self, kind: &str) -> String {
        format!("{}-is-{kind}", self.name)
    }
}
