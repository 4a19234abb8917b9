//! The CEL that pins tags in top-level workloads, without ever starting a rollout of its own.

use preclear_model::policy::{Admit, Policy};
use preclear_model::workload::{CRON_JOB, JOB, template_path};

use super::body::Body;
use super::index::Index;
use super::judge::RULES;
use super::table::{Layout, Table, Tags, Title};
use super::{pod, reference};
use crate::cel::{EMPTY, Expr, Named, Variables, cases, dynamic, function, list, name, texts};
use crate::objects::Effect;
use crate::shard::Shard;

const EXCEPTIONS: Title = Title(
    "exceptions",
    "The exceptions with no end, by an image or by the literal text of a pattern.",
);
const ENDING: Title = Title(
    "endingExceptions",
    "The exceptions for a tag that will end.",
);
const EXCEPTED_TAGS: &str = "exceptedTags";
/// All that an exception with an end changes here. The last is always there.
pub(crate) const ENDING_VARIABLES: &[&str] = &[ENDING.0, EXCEPTED_TAGS];

pub(super) fn pinning(
    policy: &Policy,
    pins: &Tags<'_>,
    shard: Shard,
    layout: Layout,
    api_version: &'static str,
) -> Body {
    let mut variables = Variables::default();
    let title = Title(
        "pins",
        "Each repository's tags, with the SHA-256 digest to pin each to.",
    );
    let pins = Table::of_tags(&mut variables, title, pins, layout);
    let rules = Index::of_rules(policy);
    let rules_for = rules.define(&mut variables, RULES);

    // A template has no ephemeral containers.
    let for_templates = || {
        policy
            .exceptions
            .iter()
            .filter(|exception| !exception.ephemeral_only)
    };
    // Mutation cannot see the clock. An image whose exception will end is pinned, so that it can.
    let exceptions =
        Index::of_exceptions(for_templates().filter(|exception| exception.until.is_none()));
    let exceptions_for = exceptions.define(&mut variables, EXCEPTIONS);

    let tagged = tagged_places(&mut variables);
    let old_spec = variables.define(
        "oldSpec",
        "The template's spec before an update.",
        pod::template(&pod::old_object()).field("spec"),
    );
    let old = variables.define(
        "oldContainers",
        "Its containers and image volumes.",
        pod::is_create().then(EMPTY, pod::containers(&old_spec)),
    );
    let references = reference::parse(&mut variables, &tagged, |c| {
        vec![("pointer", c.field("pointer")), ("kept", kept(&old, c))]
    });
    let mine = references.filter("r", |r| {
        (!reference::is_malformed(r)).and(shard.pins(&r.field("repository"), &r.field("tag")))
    });
    let resolved = mine.map("r", |r| {
        let hex = pins.hex_of(&r.field("repository"), &r.field("tag"));
        dynamic([("reference", r.clone()), ("hex", hex)])
    });
    let resolved = variables.define(
        "resolved",
        "The tags of this shard, each with its digest if it has one.",
        resolved,
    );

    // Its old digest may be why the tag has an exception, so that must not come back.
    let ending =
        Index::of_tag_exceptions(for_templates().filter(|exception| exception.until.is_some()));
    let ending_for = ending.define(&mut variables, ENDING);
    let excepted = references
        .filter("r", |r| ending_for(r).size().is_not(0))
        .map("r", |r| r.field("pointer"));
    let excepted = variables.define(
        EXCEPTED_TAGS,
        "Where the tags are that have an exception which will end.",
        if ending.is_empty() { EMPTY } else { excepted },
    );

    let changes = resolved.map("p", |p| {
        let (r, hex) = (p.field("reference"), p.field("hex"));
        let locking = list(["approved", "approved-tag", "pinned"]);
        let has_never = policy.rules.iter().any(|rule| rule.admit == Admit::Never);
        let is_never =
            rules_for(&r).exists("g", |g| g.exists("e", |e| e.field("admit").is("never")));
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
                (
                    hex.is_not(""),
                    reference::with_tag(&r.field("image")) + "@sha256:" + &hex,
                ),
                (r.field("pointer").is_in(&excepted), "".into()),
                (
                    Expr::from(!rules.is_empty())
                        .and(needs_digest)
                        .and(!is_never.and(has_never)),
                    r.field("kept"),
                ),
            ],
            "",
        );
        texts([("pointer", r.field("pointer")), ("image", image)])
    });
    let changes = variables
        .define(
            "changes",
            "The new text of each, which is empty if it stays as it is.",
            changes,
        )
        .filter("c", |c| c.field("image").is_not(""));
    let patch = changes.map("c", |c| {
        let path = spec_pointer() + c.field("pointer");
        Expr::Struct(
            "JSONPatch",
            vec![
                ("op", "replace".into()),
                ("path", path),
                ("value", function("string", c.field("image"))),
            ],
        )
    });
    Body {
        conditions: conditions(policy),
        variables,
        effect: Effect::Mutate {
            api_version,
            patch: patch.print(),
        },
    }
}

fn conditions(policy: &Policy) -> Vec<Named> {
    let template = pod::template(&pod::object());
    let conditions = [
        (
            "has-no-controller",
            "A controller would undo the change, or make another copy.",
            !pod::has_controller(),
        ),
        (
            "template-changes",
            "Otherwise scaling or labelling would pin the template, and start a rollout.",
            pod::is_create().or(template.is_not(pod::template(&pod::old_object()))),
        ),
        (
            "pods-are-covered",
            "The policy's `pods.selector`.",
            pod::selects(&policy.pods, &template),
        ),
    ];
    let needed = conditions
        .into_iter()
        .filter(|(_, _, condition)| *condition != true.into());
    needed
        .map(|(name, comment, condition)| Named::new(name, comment, &condition))
        .collect()
}

/// Each image that has no digest, with a JSON pointer to it from the Pod's spec.
fn tagged_places(variables: &mut Variables) -> Expr {
    let spec = variables.define(
        "spec",
        "The pod template's spec.",
        pod::template(&pod::object()).field("spec"),
    );
    let lists = ["containers", "initContainers", "volumes"].map(|field| {
        // Mutation runs before the object is validated, so anything may be missing.
        let present = spec.has(field).and(spec.field(field).is_not(name("null")));
        let items = variables.define(
            field,
            "One of its lists, which may be missing.",
            present.then(spec.field(field), EMPTY),
        );
        let names = items.map("c", |c| function("string", c.field("name")));
        let names = variables.define(
            &format!("{field}Names"),
            "The names in that list, which give each its position.",
            names,
        );
        let is_volume = field == "volumes";
        let image = if is_volume {
            "image.reference"
        } else {
            "image"
        };
        let with_image = items.filter("c", |c| {
            if is_volume {
                pod::is_image_volume(c)
            } else {
                c.has("image")
            }
        });
        with_image.map("c", |c| {
            let index = function(
                "string",
                names.call("indexOf", [function("string", c.field("name"))]),
            );
            let pointer =
                Expr::from(format!("/{field}/")) + index + format!("/{}", image.replace('.', "/"));
            let fields = [
                ("pointer", pointer),
                ("name", c.field("name")),
                ("image", c.path(image)),
            ];
            texts(
                fields
                    .into_iter()
                    .chain(is_volume.then(|| ("volume", c.field("name")))),
            )
        })
    });
    let [containers, init_containers, volumes] = lists;
    let places = variables.define(
        "places",
        "Each image, with a JSON pointer to it.",
        containers + init_containers + volumes,
    );
    variables.define(
        "tagged",
        "Those that have no digest.",
        places.filter("c", |c| !c.field("image").call("contains", ["@"])),
    )
}

/// What this place held before, if that is the same image with a digest.
fn kept(old: &Expr, place: &Expr) -> Expr {
    let image = place.field("image");
    let pinned = old.filter("o", |o| {
        let starts = |name: Expr| o.field("image").call("startsWith", [name + "@"]);
        pod::same_place(o, place).and(starts(image.clone()).or(starts(reference::with_tag(&image))))
    });
    pinned
        .map("o", |o| function("string", o.field("image")))
        .first_text()
}

fn spec_pointer() -> Expr {
    let pointer = |kind| format!("/{}/spec", template_path(kind).replace('.', "/"));
    pod::kind_is(CRON_JOB).then(pointer(CRON_JOB), pointer(""))
}
