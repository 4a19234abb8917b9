//! What Kyverno does about a rule that fails, which can differ by namespace. Its default is to audit.

use preclear_model::policy::Mode;

use crate::glob::has_wildcard;
use crate::input::Field;
use crate::note::Notes;
use crate::scope::Scope;

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Enforce,
    Audit,
}

const ACTIONS: [(&str, Action); 2] = [("Enforce", Action::Enforce), ("Audit", Action::Audit)];

/// The usual action, and the list that overrides it.
struct Setting<'a> {
    usual: Action,
    overrides: Field<'a>,
}

impl<'a> Setting<'a> {
    fn of_policy(spec: Field<'a>) -> Self {
        let usual = spec.get("validationFailureAction").word(&ACTIONS);
        Self {
            usual: usual.unwrap_or(Action::Audit),
            overrides: spec.get("validationFailureActionOverrides"),
        }
    }

    fn of_validate(spec: Field<'a>, validate: Field<'a>, notes: &mut Notes) -> Self {
        let policy = Self::of_policy(spec);
        let overrides = validate.get("failureActionOverrides");
        let Some(usual) = validate.get("failureAction").word(&ACTIONS) else {
            return Self {
                overrides: overrides.or(policy.overrides),
                ..policy
            };
        };
        if usual == Action::Enforce && policy.overrides.is_set() && !overrides.is_set() {
            notes.stricter(
                policy.overrides,
                "a rule with its own `failureAction` no longer heeds these",
            );
        }
        Self { usual, overrides }
    }

    /// For `verifyImages`, one action holds for the whole policy: that of the first rule that has
    /// one, and within it that of the first entry.
    fn of_verify_images(spec: Field<'a>, rule: Field<'a>, notes: &mut Notes) -> Self {
        let first = spec.get("rules").items().find_map(|rule| {
            let entry = rule.get("verifyImages").items().next();
            let holder = entry.unwrap_or(rule.get("validate"));
            let usual = holder.get("failureAction").word(&ACTIONS)?;
            let overrides = holder.get("failureActionOverrides");
            Some(Self { usual, overrides })
        });
        let setting = first.unwrap_or_else(|| Self::of_policy(spec));
        for entry in rule.get("verifyImages").items() {
            let own = entry.get("failureAction");
            if own.word(&ACTIONS).is_some_and(|own| own != setting.usual) {
                notes.info(own, "Kyverno ignores this action and takes the first in the policy, so the import does too: consider changing `mode`");
            }
        }
        setting
    }
}

/// Gives each scope its mode, and splits it by namespace where the action is overridden.
pub(super) fn split<'a>(
    scopes: &[Scope],
    spec: Field<'a>,
    rule: Field<'a>,
    notes: &mut Notes,
) -> Vec<(Mode, Scope)> {
    let Setting { usual, overrides } = if rule.get("verifyImages").is_set() {
        Setting::of_verify_images(spec, rule, notes)
    } else {
        Setting::of_validate(spec, rule.get("validate"), notes)
    };
    let other = if usual == Action::Enforce {
        Action::Audit
    } else {
        Action::Enforce
    };
    let everywhere = |action| {
        let mode = mode(spec, action);
        scopes.iter().map(|scope| (mode, scope.clone())).collect()
    };
    let differs = |item: Field<'_>| item.required("action").word(&ACTIONS) != Some(usual);
    if !overrides.items().any(differs) {
        return everywhere(usual);
    }

    let names_in = |item: Field<'a>| item.get("namespaces").texts();
    let named: Vec<_> = overrides.items().flat_map(names_in).collect();
    let lists_names = |item: Field<'_>| {
        item.get("namespaces").is_set() && !item.get("namespaceSelector").is_set()
    };
    let has_globs = named.iter().any(|name| has_wildcard(name));
    // A glob can be left out of a policy that enforces, but cannot be selected for one.
    let only_spares =
        usual == Action::Enforce && overrides.items().all(differs) && !named.contains(&"*");
    if !overrides.items().all(lists_names) || (has_globs && !only_spares) {
        notes.stricter(overrides, "these overrides do not list namespaces by name, so the rule is enforced everywhere: copy the policy to give some namespaces another `mode`");
        return everywhere(Action::Enforce);
    }

    // The first override that names a namespace decides.
    let first_for = |name: &str| {
        overrides
            .items()
            .find(|item| names_in(*item).any(|own| own == name))
    };
    let mut overridden = named;
    overridden.retain(|name| first_for(name).is_some_and(differs));
    let mut targets = Vec::new();
    for scope in scopes {
        let mut rest = scope.clone();
        rest.exclude
            .extend(overridden.iter().map(|name| (*name).into()));
        targets.push((mode(spec, usual), rest));

        let mut inside = scope.clone();
        if !has_globs {
            inside.only_in(overridden.iter().copied());
        }
        if !overridden.is_empty() {
            targets.push((mode(spec, other), inside));
        }
    }
    targets
}

fn mode(spec: Field<'_>, action: Action) -> Mode {
    if spec.get("admission").flag() == Some(false) {
        Mode::Audit
    } else if action == Action::Enforce {
        Mode::Enforce
    } else if spec.get("emitWarning").is_true() {
        Mode::Warn
    } else {
        Mode::Audit
    }
}
