//! CEL that reads a request: its Pod or pod template, the images in it, and the time.

use preclear_model::policy::{Operator, Selector};
use preclear_model::workload::{CRON_JOB, POD, template_path};

use crate::cel::{EMPTY, Expr, Variables, all, cases, function, list, name, record, variable};

/// The variable that holds the containers to judge.
pub(crate) const CHANGED: &str = "changed";
const NEW_POD: &str = "pod";
const NEW_CONTAINERS: &str = "containers";
const OLD_POD: &str = "oldPod";
const OLD_CONTAINERS: &str = "oldContainers";

/// One policy covers several kinds. As `dyn`, no field is a type error for any of them.
pub(super) fn object() -> Expr {
    function("dyn", name("object"))
}

pub(super) fn old_object() -> Expr {
    function("dyn", name("oldObject"))
}

pub(super) fn kind_is(kind: &str) -> Expr {
    name("request").path("kind.kind").is(kind)
}

pub(super) fn is_create() -> Expr {
    name("request").field("operation").is("CREATE")
}

pub(super) fn has_controller() -> Expr {
    let metadata = object().field("metadata");
    let is_controller = |owner: &Expr| owner.has("controller").and(owner.field("controller"));
    metadata
        .has("ownerReferences")
        .and(metadata.field("ownerReferences").exists("o", is_controller))
}

pub(super) fn template(workload: &Expr) -> Expr {
    kind_is(CRON_JOB).then(
        workload.path(template_path(CRON_JOB)),
        workload.path(template_path("")),
    )
}

fn pod_or_template(object: &Expr) -> Expr {
    kind_is(POD).then(object, template(object))
}

/// The spec of the request's Pod or pod template, for where no variable can be read.
pub(super) fn spec() -> Expr {
    pod_or_template(&object()).field("spec")
}

/// Whether a volume is an image. A template may leave the reference out.
pub(super) fn is_image_volume(volume: &Expr) -> Expr {
    volume
        .has("image")
        .and(volume.field("image").has("reference"))
}

/// Every container, and every image volume in the shape of one, marked by a `volume` key.
pub(super) fn containers(spec: &Expr) -> Expr {
    let optional = |field| spec.has(field).then(spec.field(field), EMPTY);
    let volumes = spec
        .field("volumes")
        .filter("v", is_image_volume)
        .map("v", |v| {
            let name = v.field("name");
            record([
                ("volume", name.clone()),
                ("name", name),
                ("image", v.path("image.reference")),
            ])
        });
    spec.field("containers")
        + optional("initContainers")
        + optional("ephemeralContainers")
        + spec.has("volumes").then(volumes, EMPTY)
}

/// Whether two entries of [`containers`] are the same place.
pub(super) fn same_place(a: &Expr, b: &Expr) -> Expr {
    a.field("name")
        .is(b.field("name"))
        .and(a.has("volume").is(b.has("volume")))
}

/// How a refusal names one of the [`containers`].
pub(super) fn place(container: &Expr) -> Expr {
    container.has("volume").then("volume \"", "container \"") + container.field("name") + "\""
}

/// Whether a [`place`] is an ephemeral container. No two containers of a Pod have one name.
pub(super) fn is_ephemeral(named: &Expr) -> Expr {
    let spec = object().field("spec");
    let is_named = |container: &Expr| place(container).is(named);
    spec.has("ephemeralContainers")
        .and(spec.field("ephemeralContainers").exists("d", is_named))
}

/// Defines [`CHANGED`] as this printed form of [`changed`], after the variables that it reads.
pub(super) fn define_changed(variables: &mut Variables, changed: String) -> Expr {
    let pod = variables.define(
        NEW_POD,
        "The Pod, or the workload's pod template.",
        pod_or_template(&object()),
    );
    variables.define(
        NEW_CONTAINERS,
        "Its containers of every kind, and its image volumes.",
        containers(&pod.field("spec")),
    );
    let old_pod = variables.define(
        OLD_POD,
        "The Pod or template before an update.",
        pod_or_template(&old_object()),
    );
    variables.define(
        OLD_CONTAINERS,
        "Its containers and image volumes.",
        containers(&old_pod.field("spec")),
    );
    variables.define_printed(
        CHANGED,
        "The containers whose images this request must answer for.",
        changed,
    )
}

/// The containers whose images this request must answer for.
///
/// On a Pod those are the new and the changed ones. A changed template replaces its Pods, so all of
/// its images count. Any other edit has none, and so can never be refused.
pub(super) fn changed(pods: &Selector) -> Expr {
    let [pod, current, old_pod, old] =
        [NEW_POD, NEW_CONTAINERS, OLD_POD, OLD_CONTAINERS].map(variable);
    let kept = |c: &Expr| {
        old.exists("o", |o| {
            same_place(o, c).and(o.field("image").is(c.field("image")))
        })
    };
    // Dropping the label in the same edit must not free a Pod to change its image.
    let was_selected = (!is_create())
        .and(kind_is(POD))
        .and(selects(pods, &old_pod));
    cases(
        [
            (!selects(pods, &pod).or(was_selected), EMPTY),
            (is_create(), current.clone()),
            (!kind_is(POD), pod.is(&old_pod).then(EMPTY, &current)),
            (pod.field("spec").is(old_pod.field("spec")), EMPTY),
        ],
        current.filter("c", |c| !kept(c)),
    )
}

pub(super) fn selects(selector: &Selector, pod: &Expr) -> Expr {
    let (metadata, labels) = (pod.field("metadata"), pod.path("metadata.labels"));
    all(selector.requirements().map(|requirement| {
        let key = Expr::from(requirement.key);
        let present = pod
            .has("metadata")
            .and(metadata.has("labels"))
            .and(key.is_in(&labels));
        let listed = || present.and(labels.at(&key).is_in(list(&requirement.values)));
        match requirement.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => present,
            Operator::DoesNotExist => !present,
        }
    }))
}

/// Times that the API server wrote, of which the latest is now. They are all RFC 3339 in UTC, to
/// the second, so they sort as text.
pub(super) fn server_times() -> Expr {
    let metadata = object().field("metadata");
    let writes = metadata
        .field("managedFields")
        .filter("f", |f| f.has("time"));
    let writes = writes.map("f", |f| f.field("time"));
    list([metadata.field("creationTimestamp")])
        + is_create()
            .or(!metadata.has("managedFields"))
            .then(EMPTY, writes)
}
