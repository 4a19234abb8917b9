//! Which namespace an object goes to, and which policies cover it there.

use std::collections::HashMap;
use std::sync::Arc;

use preclear_model::Source;
use preclear_model::policy::{Coverage, Labels, Policy};

use crate::{Object, objects};

pub struct Scope {
    default_namespace: String,
    /// From the Namespace objects in the input. `None` where two of them disagree.
    labels: HashMap<String, Option<Labels>>,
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
        let mut labels = HashMap::new();
        // A Namespace may come after its workloads, so this is a pass of its own.
        for source in
            sources.into_iter().filter(|it| needs_labels && it.text().contains("Namespace"))
        {
            for object in objects(source).flatten() {
                if (object.group(), object.kind()) == ("", "Namespace") {
                    let given = object.labels();
                    labels
                        .entry(object.name().to_owned())
                        .and_modify(|known: &mut Option<_>| drop(known.take_if(|it| *it != given)))
                        .or_insert(Some(given));
                }
            }
        }
        Self { default_namespace: default_namespace.into(), labels, other_labels: None }
    }

    pub fn namespace<'a>(&'a self, object: &'a Object) -> &'a str {
        object.namespace().unwrap_or(&self.default_namespace)
    }

    pub fn labels(&self, namespace: &str) -> Option<&Labels> {
        self.labels.get(namespace).unwrap_or(&self.other_labels).as_ref()
    }

    /// A namespace whose labels are not known counts as covered.
    pub fn covers(&self, policy: &Policy, object: &Object) -> bool {
        let namespace = self.namespace(object);
        policy.namespaces.covers(namespace, self.labels(namespace)) != Coverage::NotCovered
            && (!object.is_workload() || policy.pods.selects(&object.pod_labels()))
    }
}
