//! Where a Kyverno rule applies: its `match` and `exclude`.

use crate::formula::Owner;
use crate::glob::wildcard_matches;
use crate::input::Field;
use crate::note::Notes;
use crate::scope::{self, Kinds, Scope};

const USERS: [&str; 3] = ["subjects", "roles", "clusterRoles"];

/// The rule applies wherever one of these does.
pub(super) fn scopes(document: Field<'_>, rule: Field<'_>, notes: &mut Notes) -> Vec<Scope> {
    let mut base = Scope::default();
    if document.get("kind").text() == "Policy" {
        base.only_beside(document, notes);
    }
    let alternatives = alternatives(rule.required("match"));
    let judges_others = alternatives.iter().any(|all| kinds(all) != Kinds::Pods);
    exclude(&mut base, rule.get("exclude"), judges_others, notes);

    let mut scopes = Vec::new();
    for filters in alternatives {
        let mut scope = base.clone();
        filters
            .iter()
            .for_each(|filter| include(&mut scope, *filter, kinds(&filters), notes));
        if !scopes.contains(&scope) {
            scopes.push(scope);
        }
    }
    if scopes.contains(&base) {
        vec![base]
    } else {
        scopes
    }
}

/// Any of the outer list, and all of each inner one.
pub(super) fn alternatives(block: Field<'_>) -> Vec<Vec<Field<'_>>> {
    match (block.get("any").if_set(), block.get("all").if_set()) {
        (Some(any), _) => any.items().map(|filter| vec![filter]).collect(),
        (None, Some(all)) => vec![all.items().collect()],
        (None, None) => vec![vec![block]],
    }
}

/// What all of these filters match.
fn kinds(filters: &[Field<'_>]) -> Kinds {
    let lists = || filters.iter().map(|filter| filter.at("resources.kinds"));
    let is_other = |kind: &str| !kind.split('/').any(|part| part == "Pod");
    let has_others = lists().all(|list| !list.is_set() || list.texts().any(is_other));
    Kinds::new(lists().all(has_pods), has_others)
}

pub(super) fn has_pods(kinds: Field<'_>) -> bool {
    let is_pod = |kind: &str| wildcard_matches(kind, "Pod") || wildcard_matches(kind, "v1/Pod");
    !kinds.is_set() || kinds.texts().any(is_pod)
}

fn include(scope: &mut Scope, filter: Field<'_>, kinds: Kinds, notes: &mut Notes) {
    let resources = filter.get("resources");
    notes.only(filter, "resources subjects roles clusterRoles");
    notes.only(
        resources,
        "kinds namespaces namespaceSelector selector operations name names annotations",
    );
    for name in USERS {
        scope::live_object(filter.get(name), notes);
    }
    for name in ["name", "names", "annotations"] {
        scope::live_object(resources.get(name), notes);
    }
    scope::note_operations(resources.get("operations"), notes);
    scope.include(resources.get("namespaces"), notes);
    scope.select_namespaces(resources, notes);
    let labels = resources.get("selector");
    scope.select(labels, resources.get("kinds"), kinds, notes);
}

/// An exclusion is kept only if it is one condition: dropping part of it would exclude more.
fn exclude(scope: &mut Scope, block: Field<'_>, judges_others: bool, notes: &mut Notes) {
    for filters in alternatives(block) {
        let mut conditions = Vec::new();
        let mut pods = true;
        for (name, field) in filters.iter().flat_map(|filter| filter.entries()) {
            if name == "resources" {
                pods &= has_pods(field.get("kinds"));
                conditions.extend(field.entries().filter(|(name, _)| *name != "kinds"));
            } else {
                conditions.push((name, field));
            }
        }
        conditions.retain(|(_, field)| field.is_set());
        let names_kinds = |filter: &Field<'_>| filter.at("resources.kinds").is_set();
        let kept = match conditions.as_slice() {
            [] => !filters.iter().any(names_kinds),
            [("namespaces", list)] if pods => {
                scope.leave_out(*list, notes);
                true
            }
            [("namespaceSelector", labels)] if pods => {
                exclude_label(scope, Owner::Namespace, *labels)
            }
            [("selector", labels)] if pods => {
                let kept = exclude_label(scope, Owner::Pod, *labels);
                if kept && judges_others {
                    notes.looser(*labels, scope::TEMPLATE_LABELS);
                }
                kept
            }
            _ => false,
        };
        if !kept {
            notes.stricter(filters[0], format!("the exclusion on line {} is dropped: Preclear can leave out only namespaces, or one label of a namespace or Pod", filters[0].location().line()));
        }
    }
}

fn exclude_label(scope: &mut Scope, owner: Owner, labels: Field<'_>) -> bool {
    let requirements = scope::requirements(labels).unwrap_or_default();
    let [only] = requirements.as_slice() else {
        return false;
    };
    scope.require(owner, only.clone().negated());
    true
}
