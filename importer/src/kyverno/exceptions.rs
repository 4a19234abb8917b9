//! PolicyExceptions. One that names namespaces, a label or images is kept, and any other is dropped.

use super::{conditions, context, matching};
use crate::check::{exempt, pod};
use crate::draft::{Draft, Exception};
use crate::expression::cel::Cel;
use crate::expression::text::Subject;
use crate::expression::value::Value;
use crate::formula::{Atom, Formula, Lists, Owner, Read, each};
use crate::glob::{has_wildcard, wildcard_matches};
use crate::input::Field;
use crate::note::Notes;
use crate::scope;

/// Applies the exceptions to one rule of a ClusterPolicy or Policy.
pub(super) fn of_rule(policy: Field<'_>, rule: &str, blanks: &mut [Draft], notes: &mut Notes) {
    let name = policy.name().text();
    let full_name = match policy.get("kind").text() {
        "Policy" => format!("{}/{name}", policy.at("metadata.namespace").text()),
        _ => name.into(),
    };
    let names_rule = |entry: Field<'_>| {
        entry.get("policyName").text() == full_name
            && entry
                .get("ruleNames")
                .texts()
                .any(|glob| wildcard_matches(glob, rule))
    };
    for exception in policy.input().of_kind("PolicyException") {
        let spec = exception.get("spec");
        if !spec.get("exceptions").items().any(names_rule) {
            continue;
        }
        let holds = known_fields(spec, "exceptions match conditions background")
            .and_then(|()| conditions::block(&context::built_in(), spec.get("conditions")));
        for filters in matching::alternatives(spec.get("match")) {
            let exempt = holds
                .clone()
                .and_then(|conditions| Ok(matched(&filters)?.and(conditions.holds)));
            apply(exception, exempt, blanks, notes);
        }
    }
}

/// Applies the exceptions to a policy in CEL. One that lists `images` exempts nothing by itself: the
/// policy reads them as `exceptions.allowedImages`, and that variable is returned.
pub(super) fn of_cel_policy(policy: Field<'_>, blanks: &mut [Draft], notes: &mut Notes) -> Value {
    let names_policy = |reference: Field<'_>| {
        reference.get("name").text() == policy.name().text()
            && reference.get("kind").text() == policy.get("kind").text()
    };
    let mut allowed = Vec::new();
    for exception in policy.input().of_kind("PolicyException") {
        let spec = exception.get("spec");
        if !spec.get("policyRefs").items().any(names_policy) {
            continue;
        }
        let exempt = known_fields(spec, "policyRefs matchConditions images reportResult")
            .and_then(|()| Cel::new(policy.input()).all(spec.get("matchConditions")))
            .map(|applies| applies.holds);
        match exempt {
            Ok(applies) if spec.get("images").is_set() => {
                policy.input().mark_used(exception);
                let images = spec.get("images").texts();
                allowed
                    .extend(images.map(|image| Value::Text(image.into()).only_if(applies.clone())));
            }
            exempt => apply(exception, exempt, blanks, notes),
        }
    }
    Value::Object(vec![("allowedImages", Value::List(allowed))])
}

/// Any other field might narrow the exception, so none is passed over.
fn known_fields(mapping: Field<'_>, known: &str) -> Read<()> {
    match mapping.unknown(known).next() {
        Some((name, _)) => Err(format!("Preclear cannot select by `{name}`")),
        None => Ok(()),
    }
}

/// The Pods that all of these filters match.
fn matched(filters: &[Field<'_>]) -> Read<Formula> {
    let mut parts = Vec::new();
    for filter in filters {
        let resources = filter.get("resources");
        known_fields(*filter, "resources")?;
        known_fields(resources, "kinds namespaces selector namespaceSelector")?;
        if !resources.says_something() || !matching::has_pods(resources.get("kinds")) {
            return Err("it is not for Pods".into());
        }
        if let Some(namespaces) = resources.get("namespaces").if_set() {
            let matches = |glob| Subject::Namespace.matches(glob);
            parts.push(Formula::any(each(namespaces.texts(), matches)?));
        }
        for (owner, name) in [
            (Owner::Pod, "selector"),
            (Owner::Namespace, "namespaceSelector"),
        ] {
            let labels = scope::requirements(resources.get(name))
                .ok_or("it selects labels by a wildcard")?;
            for label in labels {
                parts.push(Atom::Label(owner, label).into());
            }
        }
    }
    Ok(Formula::all(parts))
}

fn apply(exception: Field<'_>, exempt: Read<Formula>, blanks: &mut [Draft], notes: &mut Notes) {
    exception.input().mark_used(exception);
    let name = exception.name();
    let applied = exempt.and_then(|exempt| {
        let exempt = pod::with_lists(&exempt, true);
        let cases = exempt.terms().ok_or("it has too many cases")?;
        let mut outcome = Ok(());
        for case in &cases {
            outcome = outcome.and(apply_case(name, case, blanks, notes));
        }
        outcome
    });
    match applied {
        Ok(()) => notes.info(name, "Kyverno heeds a PolicyException only if its installation enables them, and the import takes it that yours does"),
        Err(why) => notes.stricter(name, format!("the PolicyException `{}` is dropped, wholly or in part: {}", name.text(), why)),
    }
}

/// One way in which a Pod is exempt.
fn apply_case(
    name: Field<'_>,
    case: &[(&Atom, bool)],
    blanks: &mut [Draft],
    notes: &mut Notes,
) -> Read<()> {
    let (of_scope, of_images): (Vec<_>, Vec<_>) =
        case.iter().copied().partition(|(atom, _)| atom.is_scope());
    // A label that has some value is there, so the two are one condition.
    let of_scope = scope::without_implied(of_scope);
    let namespaces = match (of_scope.as_slice(), of_images.is_empty()) {
        ([(Atom::Namespace(glob), true)], true) => {
            for draft in blanks {
                draft.scope.exclude.insert(glob.clone());
            }
            return Ok(());
        }
        ([(Atom::Label(owner, label), value)], true) => {
            let unlabelled = if *value {
                label.clone().negated()
            } else {
                label.clone()
            };
            blanks
                .iter_mut()
                .for_each(|draft| draft.scope.require(*owner, unlabelled.clone()));
            return Ok(());
        }
        ([], _) => Vec::new(),
        ([(Atom::Namespace(name), true)], _) if !has_wildcard(name) => vec![name.clone()],
        _ => {
            let why =
                "an exception takes one label, or images in namespaces that are listed by name";
            return Err(why.into());
        }
    };

    let mut of_image = Vec::new();
    for (atom, value) in of_images {
        let Atom::SomeImage(lists, _) = atom else {
            return Err("it depends on more than images and namespaces".into());
        };
        if value {
            notes.stricter(
                name,
                "only these images are exempt now, and not the others in their Pod",
            );
        }
        if !value || *lists != Lists::ALL {
            notes.looser(
                name,
                "these images are now exempt in any container, whatever else their Pod has",
            );
        }
        of_image.push(pod::one_image(&Formula::Is(atom.clone(), value)));
    }
    let images = exempt::images(&Formula::all(of_image), name, notes)?;
    let reason = format!("Imported from the PolicyException {}.", name.text());
    for draft in blanks.iter_mut().filter(|_| !images.is_empty()) {
        draft.except(Exception {
            images: images.clone(),
            namespaces: namespaces.clone(),
            reason: Some(reason.clone()),
        });
    }
    Ok(())
}
