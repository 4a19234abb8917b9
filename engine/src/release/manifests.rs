//! The manifests that a job looks at, and where their objects go.

use preclear_model::Severity;
use preclear_model::policy::{Labels, Policy};
use preclear_workloads::Scope;

use crate::Finding;
use crate::inputs::Input;

/// Rendered manifests, with what `kubectl apply` would be told beside them.
#[derive(Debug, Clone)]
pub struct Manifests {
    /// The files.
    pub inputs: Vec<Input>,
    /// The namespace of objects that name none.
    pub namespace: String,
    /// The labels of each namespace that has no Namespace object in the inputs. Where they are
    /// unknown, a policy that selects by them is taken to cover the namespace.
    pub namespace_labels: Option<Labels>,
}

impl Manifests {
    /// These files, for the namespace `default`.
    pub fn new(inputs: Vec<Input>) -> Self {
        Self {
            inputs,
            namespace: "default".into(),
            namespace_labels: None,
        }
    }

    pub(crate) fn scope<'a>(&'a self, policies: impl IntoIterator<Item = &'a Policy>) -> Scope {
        let sources = self.inputs.iter().map(Input::source);
        let mut scope = Scope::new(&self.namespace, sources, policies);
        scope.other_labels.clone_from(&self.namespace_labels);
        scope
    }

    /// A warning for each kustomization, since what it builds is not what its folder holds.
    pub(crate) fn unrendered(&self) -> impl Iterator<Item = Finding> {
        let errors = self.inputs.iter().filter_map(Input::unrendered);
        errors.map(|error| error.with_severity(Severity::Warning))
    }
}

impl Default for Manifests {
    fn default() -> Self {
        Self::new(Vec::new())
    }
}
