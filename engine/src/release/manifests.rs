//! The manifests that a job is given, and where their objects go.

use preclear_model::policy::Labels;
use preclear_workloads::{Image, Scope};

use super::Skip;
use super::survey::Surveyor;
use crate::inputs::Input;
use crate::{Error, Result, TrustedApprovals};

/// Rendered manifests, with what `kubectl apply` would be told beside them.
#[derive(Clone)]
pub struct Manifests {
    pub inputs: Vec<Input>,
    /// The namespace of objects that name none.
    pub namespace: String,
    /// The labels of each namespace that has no Namespace object in the inputs. Where they are
    /// unknown, a policy that selects by them is taken to cover the namespace.
    pub namespace_labels: Option<Labels>,
    /// Images that are neither approved nor pinned.
    pub skip: Vec<Skip>,
    /// Take each `tag@digest` as its tag, to follow where that points now.
    pub update: bool,
}

impl Manifests {
    /// These files, for the namespace `default`.
    pub fn new(inputs: Vec<Input>) -> Self {
        Self {
            inputs,
            namespace: "default".into(),
            namespace_labels: None,
            skip: Vec::new(),
            update: false,
        }
    }

    /// Fails on a kustomization, since what it builds is not what its folder holds.
    pub(crate) fn surveyor<'a>(&self, trusted: &TrustedApprovals<'a>) -> Result<Surveyor<'a>> {
        Error::all(self.inputs.iter().filter_map(Input::unrendered))?;
        let sources = self.inputs.iter().map(Input::source);
        let mut scope = Scope::new(&self.namespace, sources, trusted.policies());
        scope.other_labels.clone_from(&self.namespace_labels);
        Ok(Surveyor {
            policies: trusted.loaded().map(|(policy, _)| policy).collect(),
            scope,
        })
    }

    pub(crate) fn skips(&self, image: &Image) -> bool {
        self.skip
            .iter()
            .any(|skip| skip.matches(image.text(), image.reference().ok().as_ref()))
    }
}
