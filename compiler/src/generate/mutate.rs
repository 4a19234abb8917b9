//! The CEL that pins tags in top-level workloads, without ever starting a rollout of its own.

use preclear_model::policy::{Admit, Policy};
use preclear_model::workload::{CRON_JOB, JOB, template_path};

use super::index::Index;
use super::shard::{Pins, Shard};
use super::table::Table;
use super::{Body, pod, reference};
use crate::cel::{EMPTY, Expr, Variables, cases, function, list, name, record};
use crate::objects::Effect;

pub(super) fn pinning(
    policy: &Policy,
    pins: &Pins<'_>,
    shard: Shard,
    api_version: &'static str,
) -> Body {
    let mut variables = Variables::default();
    // With an exception for the bare tag, pinning one that a rule forbids would get it refused.
    let permitted = pins.chunk_by(|a, b| a.0 == b.0).flat_map(|of_one_repository| {
        let rules = policy.rules_for(of_one_repository[0].0);
        of_one_repository
            .iter()
            .filter(move |(_, tag, _)| rules.iter().all(|it| it.permits_tag(tag)))
    });
    let rows =
        permitted.map(|(repository, tag, hex)| (repository.as_str(), tag.as_str(), (*hex).into()));
    let pins = Table::nested(&mut variables, "pins", rows);
    let rules = Index::of_rules(policy);
    let rules_for = rules.define(&mut variables, "rules");
    // Mutation cannot see the clock. An image whose exception will end is pinned, so that it can.
    let exceptions = Index::of_exceptions(policy.exceptions.iter().filter(|it| it.until.is_none()));
    let exceptions_for = exceptions.define(&mut variables, "exceptions");

    // Its old digest may be why the tag has an exception, so that must not come back.
    let ending = Index::of_tag_exceptions(policy.exceptions.iter().filter(|it| it.until.is_some()));
    let ending_for = ending.define(&mut variables, "endingExceptions");

    let tagged = tagged_places(&mut variables);
    let old_spec = variables.define("oldSpec", pod::template(&pod::old_object()).field("spec"));
    let old =
        variables.define("oldContainers", pod::is_create().then(EMPTY, pod::containers(&old_spec)));
    let references = reference::parse(&mut variables, &tagged, |c| {
        vec![("pointer", function("string", c.field("pointer"))), ("kept", kept(&old, c))]
    });
    let mine = references.filter("r", |r| {
        (!reference::is_malformed(r)).and(shard.pins(&r.field("repository"), &r.field("tag")))
    });
    let resolved = mine.map("r", |r| {
        let hex = pins.get(&[&r.field("repository"), &r.field("tag")], "");
        record([("reference", function("dyn", r)), ("hex", function("dyn", hex))])
    });
    let changes = variables.define("resolved", resolved).map("p", |p| {
        let (r, hex) = (p.field("reference"), p.field("hex"));
        let locking = list([Admit::Approved, Admit::Pinned].map(|admit| admit.to_string()));
        let needs_digest =
            rules_for(&r).exists("g", |g| g.exists("e", |e| e.field("admit").is_in(locking)));
        let image = cases(
            [
                // A Job's template is immutable, so the only change that helps is back to its old text.
                (pod::kind_is(JOB).and(!pod::is_create()), r.field("kept")),
                (
                    Expr::from(!exceptions.is_empty()).and(exceptions_for(&r).size().is_not(0)),
                    "".into(),
                ),
                (hex.is_not(""), reference::with_tag(&r.field("image")) + "@sha256:" + &hex),
                (Expr::from(!ending.is_empty()).and(ending_for(&r).size().is_not(0)), "".into()),
                (Expr::from(!rules.is_empty()).and(needs_digest), r.field("kept")),
            ],
            "",
        );
        record([
            ("pointer", function("string", r.field("pointer"))),
            ("image", function("string", image)),
        ])
    });
    let changes = variables.define("changes", changes).filter("c", |c| c.field("image").is_not(""));
    let patch = changes.map("c", |c| {
        let path = spec_pointer() + c.field("pointer");
        Expr::Struct(
            "JSONPatch",
            vec![("op", "replace".into()), ("path", path), ("value", c.field("image"))],
        )
    });
    Body {
        conditions: conditions(policy),
        variables,
        effect: Effect::Mutate { api_version, patch: patch.print() },
    }
}

fn conditions(policy: &Policy) -> Vec<(String, String)> {
    let (metadata, template) = (pod::object().field("metadata"), pod::template(&pod::object()));
    let is_controller = |owner: &Expr| owner.has("controller").and(owner.field("controller"));
    let is_owned = metadata
        .has("ownerReferences")
        .and(metadata.field("ownerReferences").exists("o", is_controller));
    let conditions = [
        // A controller would see the change as drift, and undo it or make another copy.
        ("has-no-controller", !is_owned),
        // Otherwise scaling or labelling would pin the template, and start a rollout.
        (
            "template-changes",
            pod::is_create().or(template.is_not(pod::template(&pod::old_object()))),
        ),
        ("pods-are-covered", pod::selects(&policy.pods, &template)),
    ];
    let needed = conditions.into_iter().filter(|(_, condition)| *condition != true.into());
    needed.map(|(name, condition)| (name.into(), condition.print())).collect()
}

/// Each image that has no digest, with a JSON pointer to it from the Pod's spec.
fn tagged_places(variables: &mut Variables) -> Expr {
    let spec = variables.define("spec", pod::template(&pod::object()).field("spec"));
    let lists = ["containers", "initContainers", "volumes"].map(|field| {
        // Mutation runs before the object is validated, so anything may be missing.
        let present = spec.has(field).and(spec.field(field).is_not(name("null")));
        let items = variables.define(field, present.then(spec.field(field), EMPTY));
        let names = items.map("c", |c| function("string", c.field("name")));
        let names = variables.define(&format!("{field}Names"), names);
        let is_volume = field == "volumes";
        let image = if is_volume { "image.reference" } else { "image" };
        let with_image =
            items.filter("c", |c| if is_volume { pod::is_image_volume(c) } else { c.has("image") });
        with_image.map("c", |c| {
            let index =
                function("string", names.call("indexOf", [function("string", c.field("name"))]));
            let pointer =
                Expr::from(format!("/{field}/")) + index + format!("/{}", image.replace('.', "/"));
            let fields = [
                ("pointer", function("dyn", pointer)),
                ("name", c.field("name")),
                ("image", c.path(image)),
            ];
            record(fields.into_iter().chain(is_volume.then(|| ("volume", c.field("name")))))
        })
    });
    let [containers, init_containers, volumes] = lists;
    let places = variables.define("places", containers + init_containers + volumes);
    variables.define("tagged", places.filter("c", |c| !c.field("image").call("contains", ["@"])))
}

/// What this place held before, if that is the same image with a digest.
fn kept(old: &Expr, place: &Expr) -> Expr {
    let image = place.field("image");
    let pinned = old.filter("o", |o| {
        let starts = |name: Expr| o.field("image").call("startsWith", [name + "@"]);
        pod::same_place(o, place).and(starts(image.clone()).or(starts(reference::with_tag(&image))))
    });
    pinned.map("o", |o| function("string", o.field("image"))).first_text()
}

fn spec_pointer() -> Expr {
    let pointer = |kind| format!("/{}/spec", template_path(kind).replace('.', "/"));
    pod::kind_is(CRON_JOB).then(pointer(CRON_JOB), pointer(""))
}
