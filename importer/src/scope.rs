//! The namespaces and Pods that a source policy covers.

use std::collections::BTreeSet;

use preclear_model::Finding;
use preclear_model::policy::{Coverage, KUBE_SYSTEM, LabelRequirement, Operator, Selector};

use super::field::Field;
use super::glob::{has_wildcard, wildcard_matches};
use super::note::Notes;

const BUILT_IN_NAMESPACES: [&str; 4] = ["default", "kube-node-lease", "kube-public", KUBE_SYSTEM];

/// By default everything, kube-system included.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Scope {
    pub namespaces: Selector,
    pub exclude: BTreeSet<String>,
    pub pods: Selector,
}

impl Scope {
    pub(crate) fn may_cover_kube_system(&self) -> bool {
        !self.exclude.contains(KUBE_SYSTEM)
            && self.namespaces.covers_namespace(KUBE_SYSTEM, None) != Coverage::NotCovered
    }

    /// The tools that are told to skip kube-system are told so outside their policies.
    pub(crate) fn note_kube_system(&self, at: Field<'_>, tool: &str, notes: &mut Notes) {
        if self.may_cover_kube_system() {
            notes.info(at, format!("kube-system is covered, because this policy does not leave it out: if your {tool} installation skips it, remove `includeKubeSystem`"));
        }
    }

    pub(crate) fn only_in<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) {
        self.namespaces.match_expressions.push(LabelRequirement::of_name(Operator::In, names));
    }

    /// Limits it to the namespace of a namespaced policy.
    pub(crate) fn only_beside(&mut self, document: Field<'_>, notes: &mut Notes) {
        match document.get("metadata").get("namespace").if_set() {
            Some(namespace) => self.only_in([namespace.text()]),
            None => notes.unsupported(
                document.get("metadata"),
                "this policy covers the namespace that it is applied to, but names none",
                "add `metadata.namespace`, and import again",
            ),
        }
    }

    /// Limits it to a list of namespaces, if there is one.
    pub(crate) fn include(&mut self, list: Field<'_>, notes: &mut Notes) {
        if !list.is_set() || list.texts().any(|name| name == "*") {
            return;
        }
        match list.items().find(|name| has_wildcard(name.text())) {
            None => self.only_in(list.texts()),
            Some(name) => notes.unsupported(
                name,
                format!(
                    "the API server cannot select namespaces by a wildcard, as `{}` does",
                    name.text()
                ),
                "label those namespaces, and select them with `namespaces.selector`",
            ),
        }
    }

    pub(crate) fn leave_out(&mut self, list: Field<'_>, notes: &mut Notes) {
        for item in list.items() {
            let name = item.text();
            if has_wildcard(name) {
                let known = BUILT_IN_NAMESPACES.into_iter().filter(|it| wildcard_matches(name, it));
                self.exclude.extend(known.map(Into::into));
                notes.stricter(item, format!("`{name}` leaves out only Kubernetes' own namespaces now: list any others that it matches in `namespaces.exclude`"));
            } else {
                self.exclude.insert(name.into());
            }
        }
    }

    /// Limits it by the labels of the objects that the source judged, if those were Pods.
    pub(crate) fn select(
        &mut self,
        labels: Field<'_>,
        kinds: Field<'_>,
        pods: bool,
        notes: &mut Notes,
    ) {
        if pods {
            return narrow(&mut self.pods, labels, notes);
        }
        notes.stricter(kinds, "Pods are not among the kinds named here, but Preclear always judges Pods, and every workload that makes them");
        if labels.is_set() {
            notes.stricter(labels, "these are a workload's own labels, which its Pods need not have, so every Pod is covered: if the pod templates have them too, put them in `pods.selector`");
        }
    }

    /// Reads the fields that a webhook has, and that Kyverno and Kubewarden take from it.
    pub(crate) fn of_webhook(spec: Field<'_>, rules: Field<'_>, notes: &mut Notes) -> Self {
        let mut scope = Self::default();
        narrow(&mut scope.namespaces, spec.get("namespaceSelector"), notes);
        let mut resources = rules.items().flat_map(|rule| rule.get("resources").texts());
        let pods = !rules.is_set() || resources.any(|it| matches!(it, "pods" | "*" | "*/*"));
        scope.select(spec.get("objectSelector"), rules, pods, notes);
        for rule in rules.items() {
            live_object(rule.get("resourceNames"), notes);
            note_operations(rule.get("operations"), notes);
        }
        scope
    }
}

pub(crate) fn note_operations(operations: Field<'_>, notes: &mut Notes) {
    if operations.is_set() && !operations.texts().any(|it| matches!(it, "CREATE" | "*")) {
        notes.stricter(operations, "new objects are now judged too");
    }
}

/// Reports a condition on the request that is neither a namespace nor a label.
pub(crate) fn live_object(condition: Field<'_>, notes: &mut Notes) {
    if condition.says_something() {
        notes.unsupported(
            condition,
            "this is a check on the live object or request, and Preclear selects by namespace and Pod label only",
            "say where the rule applies with `namespaces` or `pods.selector`",
        );
    }
}

/// Adds a Kubernetes label selector's requirements to another's.
pub(crate) fn narrow(selector: &mut Selector, more: Field<'_>, notes: &mut Notes) {
    let Some(more) = more.if_set() else { return };
    let read: Selector = match serde_json::from_value(more.to_json()) {
        Ok(read) => read,
        Err(why) => {
            return more.malformed(Finding::error(format!("this is no label selector: {why}")));
        }
    };
    selector.match_expressions.extend(read.match_expressions);
    for (key, value) in read.match_labels {
        // Only Kyverno accepts wildcards here.
        let (operator, values) = if value == "*" && !has_wildcard(&key) {
            (Operator::Exists, Vec::new())
        } else if has_wildcard(&key) || has_wildcard(&value) {
            let message = "the API server cannot select labels by a wildcard";
            notes.unsupported(more, message, "list the values in `matchExpressions`");
            continue;
        } else if *selector.match_labels.entry(key.clone()).or_insert_with(|| value.clone())
            == value
        {
            continue;
        } else {
            (Operator::In, vec![value])
        };
        selector.match_expressions.push(LabelRequirement { key, operator, values });
    }
}
