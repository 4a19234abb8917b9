//! Where a Kyverno rule applies, and what a failure does there.

use preclear_model::policy::{LabelRequirement, Mode, Selector};

use crate::field::Field;
use crate::glob::{has_wildcard, wildcard_matches};
use crate::note::Notes;
use crate::scope::{self, Scope};

const USERS: [&str; 3] = ["subjects", "roles", "clusterRoles"];
const ACTIONS: [(&str, bool); 2] = [("Enforce", true), ("Audit", false)];

/// The rule applies wherever one of these does.
pub(super) fn scopes(document: Field<'_>, rule: Field<'_>, notes: &mut Notes) -> Vec<Scope> {
    let mut base = Scope::default();
    if document.get("kind").text() == "Policy" {
        base.only_beside(document, notes);
    }
    scope::live_object(rule.get("preconditions"), notes);
    scope::live_object(rule.get("celPreconditions"), notes);
    exclude(&mut base, rule.get("exclude"), notes);

    let mut scopes = Vec::new();
    for filters in alternatives(rule.required("match")) {
        let mut scope = base.clone();
        let pods = filters.iter().all(|filter| has_pods(filter.get("resources").get("kinds")));
        filters.iter().for_each(|filter| include(&mut scope, *filter, pods, notes));
        if !scopes.contains(&scope) {
            scopes.push(scope);
        }
    }
    if scopes.contains(&base) { vec![base] } else { scopes }
}

/// Any of the outer list, and all of each inner one.
fn alternatives(block: Field<'_>) -> Vec<Vec<Field<'_>>> {
    match (block.get("any").if_set(), block.get("all").if_set()) {
        (Some(any), _) => any.items().map(|filter| vec![filter]).collect(),
        (None, Some(all)) => vec![all.items().collect()],
        (None, None) => vec![vec![block]],
    }
}

fn has_pods(kinds: Field<'_>) -> bool {
    let is_pod = |kind: &str| ["Pod", "v1/Pod"].iter().any(|pod| wildcard_matches(kind, pod));
    !kinds.is_set() || kinds.texts().any(is_pod)
}

fn include(scope: &mut Scope, filter: Field<'_>, pods: bool, notes: &mut Notes) {
    let resources = filter.get("resources");
    notes.only(filter, "resources subjects roles clusterRoles");
    notes.only(
        resources,
        "kinds namespaces namespaceSelector selector operations name names annotations",
    );
    let of_object = ["name", "names", "annotations"].map(|it| resources.get(it));
    for condition in USERS.map(|it| filter.get(it)).into_iter().chain(of_object) {
        scope::live_object(condition, notes);
    }
    scope::note_operations(resources.get("operations"), notes);
    scope.include(resources.get("namespaces"), notes);
    scope::narrow(&mut scope.namespaces, resources.get("namespaceSelector"), notes);
    scope.select(resources.get("selector"), resources.get("kinds"), pods, notes);
}

/// An exclusion is kept only if it is one condition: dropping part of it would exclude more.
fn exclude(scope: &mut Scope, block: Field<'_>, notes: &mut Notes) {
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
        let kept = match conditions.as_slice() {
            [] if !filters.iter().any(|it| it.get("resources").get("kinds").is_set()) => true,
            [("namespaces", list)] if pods => {
                scope.leave_out(*list, notes);
                true
            }
            [("namespaceSelector", labels)] if pods => {
                exclude_labels(&mut scope.namespaces, *labels)
            }
            [("selector", labels)] if pods => exclude_labels(&mut scope.pods, *labels),
            _ => false,
        };
        if !kept {
            notes.stricter(filters[0], format!("the exclusion on line {} is dropped: Preclear can leave out only namespaces, or one label of a namespace or Pod", filters[0].location().line()));
        }
    }
}

fn exclude_labels(from: &mut Selector, labels: Field<'_>) -> bool {
    let (mut excluded, mut problems) = (Selector::default(), Notes::default());
    scope::narrow(&mut excluded, labels, &mut problems);
    let is_one = excluded.requirements().count() == 1 && !problems.any_unsupported();
    if is_one {
        from.match_expressions.extend(excluded.requirements().map(LabelRequirement::negated));
    }
    is_one
}

/// Splits scopes by namespace where the action is overridden. Kyverno's default is to audit.
pub(super) fn with_modes(
    scopes: &[Scope],
    spec: Field<'_>,
    entry: Field<'_>,
    notes: &mut Notes,
) -> Vec<(Mode, Scope)> {
    let mode = |enforces: bool| match (spec.get("admission").flag(), spec.get("emitWarning").flag())
    {
        (Some(false), _) => Mode::Audit,
        _ if enforces => Mode::Enforce,
        (_, Some(true)) => Mode::Warn,
        _ => Mode::Audit,
    };
    let own = entry.get("failureAction").word(&ACTIONS);
    let usual = own.or(spec.get("validationFailureAction").word(&ACTIONS)).unwrap_or(false);
    let list = entry.get("failureActionOverrides").or(spec.get("validationFailureActionOverrides"));
    let differs = |it: &Field<'_>| it.required("action").word(&ACTIONS) != Some(usual);
    let everywhere =
        |enforces| scopes.iter().map(|scope| (mode(enforces), scope.clone())).collect();
    if own == Some(true) || !list.items().any(|it| differs(&it)) {
        return everywhere(usual);
    }
    let is_plain = |it: Field<'_>| {
        let names = it.get("namespaces");
        names.is_set() && !names.texts().any(has_wildcard) && !it.get("namespaceSelector").is_set()
    };
    if !list.items().all(is_plain) {
        notes.stricter(list, "these overrides do not list namespaces by name, so the rule is enforced everywhere: copy the policy to give some namespaces another `mode`");
        return everywhere(true);
    }
    // The first override that names a namespace decides.
    let first_for =
        |name: &str| list.items().find(|it| it.get("namespaces").texts().any(|it| it == name));
    let named = list.items().flat_map(|it| it.get("namespaces").texts());
    let overridden: Vec<_> =
        named.filter(|name| first_for(name).as_ref().is_some_and(differs)).collect();
    let mut targets = Vec::new();
    for scope in scopes {
        let (mut rest, mut inside) = (scope.clone(), scope.clone());
        rest.exclude.extend(overridden.iter().map(|name| (*name).into()));
        inside.only_in(overridden.iter().copied());
        targets.push((mode(usual), rest));
        targets.extend((!overridden.is_empty()).then_some((mode(!usual), inside)));
    }
    targets
}
