//! Which namespaces and Pods a policy covers.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::NamespaceList;

pub type Labels = BTreeMap<String, String>;

/// The label that the API server keeps equal to a namespace's name.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// The namespace that a policy leaves out unless it says otherwise.
pub const KUBE_SYSTEM: &str = "kube-system";

/// A Kubernetes label selector. An empty one selects everything.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Selector {
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: Labels,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<LabelRequirement>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LabelRequirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl LabelRequirement {
    /// A requirement on a namespace's name.
    pub fn of_name(operator: Operator, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            key: NAME_LABEL.into(),
            operator,
            values: names.into_iter().map(Into::into).collect(),
        }
    }

    /// What holds exactly where this does not.
    #[must_use]
    pub fn negated(self) -> Self {
        let operator = match self.operator {
            Operator::In => Operator::NotIn,
            Operator::NotIn => Operator::In,
            Operator::Exists => Operator::DoesNotExist,
            Operator::DoesNotExist => Operator::Exists,
        };
        Self { operator, ..self }
    }

    fn is_met(&self, value: Option<&str>) -> bool {
        let listed = value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        match self.operator {
            Operator::In => listed,
            Operator::NotIn => !listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    Covered,
    /// It depends on labels that are not known, so the safe reading is that it is covered.
    Assumed,
    NotCovered,
}

impl Selector {
    /// Everything that must hold, with `matchLabels` spelt out as expressions.
    pub fn requirements(&self) -> impl Iterator<Item = LabelRequirement> {
        let labels = self
            .match_labels
            .iter()
            .map(|(key, value)| LabelRequirement {
                key: key.clone(),
                operator: Operator::In,
                values: vec![value.clone()],
            });
        labels.chain(self.match_expressions.iter().cloned())
    }

    pub fn selects(&self, labels: &Labels) -> bool {
        self.requirements()
            .all(|it| it.is_met(labels.get(&it.key).map(String::as_str)))
    }

    /// Whether this selects a namespace, whose labels may be unknown.
    pub fn covers_namespace(&self, name: &str, labels: Option<&Labels>) -> Coverage {
        let mut coverage = Coverage::Covered;
        for requirement in self.requirements() {
            let value = match labels {
                _ if requirement.key == NAME_LABEL => Some(name),
                Some(labels) => labels.get(&requirement.key).map(String::as_str),
                None => {
                    coverage = Coverage::Assumed;
                    continue;
                }
            };
            if !requirement.is_met(value) {
                return Coverage::NotCovered;
            }
        }
        coverage
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Namespaces {
    pub selector: Selector,
    /// It holds kube-system unless the policy includes that.
    pub exclude: BTreeSet<String>,
    /// The entries of `exclude` that have a wildcard.
    pub exclude_globs: NamespaceList,
}

impl Namespaces {
    /// One selector that says all of it but for [`Self::exclude_globs`], which no selector can say.
    pub fn to_selector(&self) -> Selector {
        let mut selector = self.selector.clone();
        if !self.exclude.is_empty() {
            selector
                .match_expressions
                .push(LabelRequirement::of_name(Operator::NotIn, &self.exclude));
        }
        selector
    }

    /// Whether some namespace could be covered by both. In doubt, yes.
    pub fn may_meet(&self, other: &Self) -> bool {
        let both = [self, other].map(Self::to_selector);
        let all: Vec<_> = both.iter().flat_map(Selector::requirements).collect();
        all.iter().all(|one| {
            let on_key = || all.iter().filter(|it| it.key == one.key);
            let listed = on_key()
                .flat_map(|it| &it.values)
                .map(|it| Some(it.as_str()));
            // No label has a space, so that stands for every value that is not listed.
            listed
                .chain([None, Some(" ")])
                .any(|value| on_key().all(|it| it.is_met(value)))
        })
    }

    pub fn covers(&self, name: &str, labels: Option<&Labels>) -> Coverage {
        if self.exclude.contains(name) || self.exclude_globs.contains(name) {
            Coverage::NotCovered
        } else {
            self.selector.covers_namespace(name, labels)
        }
    }
}
