//! Which namespace an object goes to, and which policies cover it there.

use std::collections::HashMap;
use std::sync::Arc;

use preclear_model::Source;
use preclear_model::policy::{Coverage, Labels, Policy};

use crate::{Object, objects};

pub struct Scope {
    default_namespace: String,
    /// From the Namespace objects in the input. `None` where two of them disagree.
    labels: Arc<HashMap<String, Option<Labels>>>,
    /// Those of every namespace that has no object in the input.
    pub other_labels: Option<Labels>,
}

impl Scope {
    /// Input that cannot be read is passed over here: the caller's own pass reports it.
    pub fn new<'a>(
        default_namespace: &str,
        sources: impl IntoIterator<Item = &'a Arc<Source>>,
        policies: impl IntoIterator<Item = &'a Policy>,
    ) -> Self {
        let selects = |policy: &Policy| policy.namespaces.selector.requirements().next().is_some();
        let needs_labels = policies.into_iter().any(selects);
        let mut scope = Self {
            default_namespace: default_namespace.into(),
            labels: Arc::default(),
            other_labels: None,
        };
        // A Namespace may come after its workloads, so this is a pass of its own.
        for source in sources {
            if needs_labels && source.text().contains("Namespace") {
                for object in objects(source).flatten() {
                    scope.learn(&object);
                }
            }
        }
        scope
    }

    /// Takes note of an object's labels, if it is a Namespace.
    pub fn learn(&mut self, object: &Object) {
        if (object.group(), object.kind()) == ("", "Namespace") {
            let given = object.labels();
            let entry = Arc::make_mut(&mut self.labels).entry(object.name().to_owned());
            let known = entry.or_insert_with(|| Some(given.clone()));
            known.take_if(|known| *known != given);
        }
    }

    /// The same namespaces, for objects that go to another one when they name none. It is cheap.
    #[must_use]
    pub fn with_default_namespace(&self, namespace: &str) -> Self {
        Self {
            default_namespace: namespace.into(),
            labels: Arc::clone(&self.labels),
            other_labels: self.other_labels.clone(),
        }
    }

    pub fn namespace<'a>(&'a self, object: &'a Object) -> &'a str {
        object.namespace().unwrap_or(&self.default_namespace)
    }

    pub fn labels(&self, namespace: &str) -> Option<&Labels> {
        let given = self.labels.get(namespace);
        given.unwrap_or(&self.other_labels).as_ref()
    }

    /// A namespace whose labels are not known counts as covered.
    pub fn covers(&self, policy: &Policy, object: &Object) -> bool {
        let namespace = self.namespace(object);
        policy.namespaces.covers(namespace, self.labels(namespace)) != Coverage::NotCovered
            && (!object.is_workload() || policy.pods.selects(&object.pod_labels()))
    }
}
