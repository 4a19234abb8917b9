//! The namespaces and Pods that a source policy covers.

use std::collections::BTreeSet;

use preclear_model::policy::{Coverage, KUBE_SYSTEM, LabelRequirement, Operator, Selector};

use super::glob::{has_wildcard, wildcard_matches};
use super::note::Notes;
use crate::formula::{Atom, Owner};
use crate::input::Field;

/// The kinds of object that a source policy judged.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kinds {
    Pods,
    PodsAndOthers,
    Others,
}

impl Kinds {
    pub(crate) fn new(has_pods: bool, has_others: bool) -> Self {
        match (has_pods, has_others) {
            (true, false) => Self::Pods,
            (true, true) => Self::PodsAndOthers,
            (false, _) => Self::Others,
        }
    }
}

pub(crate) const TEMPLATE_LABELS: &str =
    "a workload was chosen by its own labels, and is now chosen by those of its pod template";

/// By default everything, kube-system included.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Scope {
    pub namespaces: Selector,
    /// Names and globs.
    pub exclude: BTreeSet<String>,
    pub pods: Selector,
}

impl Scope {
    pub(crate) fn may_cover_kube_system(&self) -> bool {
        let leaves_it_out = |glob: &String| wildcard_matches(glob, KUBE_SYSTEM);
        !self.exclude.iter().any(leaves_it_out)
            && self.namespaces.covers_namespace(KUBE_SYSTEM, None) != Coverage::NotCovered
    }

    pub(crate) fn only_in<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) {
        let listed = LabelRequirement::of_name(Operator::In, names);
        self.require(Owner::Namespace, listed);
    }

    pub(crate) fn require(&mut self, owner: Owner, requirement: LabelRequirement) {
        match owner {
            Owner::Pod => self.pods.match_expressions.push(requirement),
            Owner::Namespace => self.namespaces.match_expressions.push(requirement),
        }
    }

    /// Limits it to the namespace of a namespaced policy.
    pub(crate) fn only_beside(&mut self, document: Field<'_>, notes: &mut Notes) {
        match document.at("metadata.namespace").if_set() {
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
            if item.text().chars().all(|character| character == '*') {
                notes.stricter(item, "this left out every namespace, and is dropped: delete the policy if that was meant");
            } else {
                self.exclude.insert(item.text().into());
            }
        }
    }

    /// Limits it by the `namespaceSelector` of a mapping.
    pub(crate) fn select_namespaces(&mut self, of: Field<'_>, notes: &mut Notes) {
        narrow(&mut self.namespaces, of.get("namespaceSelector"), notes);
    }

    /// Limits it by the labels of the objects that the source judged, if Pods were among them.
    pub(crate) fn select(
        &mut self,
        labels: Field<'_>,
        at: Field<'_>,
        kinds: Kinds,
        notes: &mut Notes,
    ) {
        if kinds == Kinds::Others {
            notes.stricter(at, "Pods are not among the kinds named here, but Preclear always judges Pods, and every workload that makes them");
            if labels.says_something() {
                notes.stricter(labels, "these are a workload's own labels, which its Pods need not have, so every Pod is covered: if the pod templates have them too, put them in `pods.selector`");
            }
            return;
        }
        if kinds == Kinds::PodsAndOthers && labels.says_something() {
            notes.looser(labels, TEMPLATE_LABELS);
        }
        narrow(&mut self.pods, labels, notes);
    }

    /// Reads the fields that a webhook has, and that Kubewarden takes from it.
    pub(crate) fn of_webhook(spec: Field<'_>, rules: Field<'_>, notes: &mut Notes) -> Self {
        let mut scope = Self::default();
        scope.limit(spec, rules, notes);
        scope
    }

    /// Reads an admission policy's `matchConstraints`, or its binding's `matchResources`.
    pub(crate) fn constrain(&mut self, constraints: Field<'_>, notes: &mut Notes) {
        notes.only(
            constraints,
            "resourceRules excludeResourceRules namespaceSelector objectSelector matchPolicy",
        );
        self.limit(constraints, constraints.get("resourceRules"), notes);
        if let Some(excluded) = constraints.get("excludeResourceRules").if_set() {
            notes.stricter(excluded, "these resources are no longer left out");
        }
    }

    fn limit(&mut self, selectors: Field<'_>, rules: Field<'_>, notes: &mut Notes) {
        self.select_namespaces(selectors, notes);
        let resources = || rules.items().flat_map(|rule| rule.get("resources").texts());
        let has_pods = resources().any(|name| matches!(name, "pods" | "*" | "*/*"));
        let has_others = resources().any(|name| name.split('/').next() != Some("pods"));
        // A binding with no rules of its own has its policy's, which may be for anything.
        let kinds = Kinds::new(has_pods || !rules.is_set(), has_others || !rules.is_set());
        self.select(selectors.get("objectSelector"), rules, kinds, notes);
        for rule in rules.items() {
            live_object(rule.get("resourceNames"), notes);
            note_operations(rule.get("operations"), notes);
        }
    }
}

/// Everything that a label selector asks. `None` if a policy cannot ask it.
pub(crate) fn requirements(labels: Field<'_>) -> Option<Vec<LabelRequirement>> {
    let mut selector = Selector::default();
    let mut problems = Notes::default();
    narrow(&mut selector, labels, &mut problems);
    if problems.any_unsupported() {
        return None;
    }
    Some(selector.requirements().collect())
}

/// Drops "the label is there" where another literal gives that label's value.
pub(crate) fn without_implied(mut literals: Vec<(&Atom, bool)>) -> Vec<(&Atom, bool)> {
    let label = |literal: &(&Atom, bool), operator| match literal {
        (Atom::Label(owner, it), true) if it.operator == operator => Some((*owner, it.key.clone())),
        _ => None,
    };
    let with_value = |literal: &(&Atom, bool)| label(literal, Operator::In);
    let valued: Vec<_> = literals.iter().filter_map(with_value).collect();
    literals.retain(|it| label(it, Operator::Exists).is_none_or(|key| !valued.contains(&key)));
    literals
}

pub(crate) fn note_operations(operations: Field<'_>, notes: &mut Notes) {
    let creates = |operation| matches!(operation, "CREATE" | "*");
    if operations.is_set() && !operations.texts().any(creates) {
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
        Err(why) => return more.invalid(format!("this is no label selector: {why}")),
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
        } else if *selector
            .match_labels
            .entry(key.clone())
            .or_insert_with(|| value.clone())
            == value
        {
            continue;
        } else {
            (Operator::In, vec![value])
        };
        selector.match_expressions.push(LabelRequirement {
            key,
            operator,
            values,
        });
    }
}
