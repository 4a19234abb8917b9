//! What a kubelet reports that each container runs.

use preclear_model::image::Digest;
use preclear_model::workload::Place;
use preclear_model::yaml::Node;

use crate::Object;

const LISTS: [&str; 3] = [
    "containerStatuses",
    "initContainerStatuses",
    "ephemeralContainerStatuses",
];

/// The manifest's digest in an `imageID`, whatever the scheme and the repository before it: a node
/// reports the first name under which it pulled the content. A bare `sha256:…` is the ID of the
/// image's config, which no lock or registry knows it by.
pub fn manifest_digest(image_id: &str) -> Option<Digest> {
    image_id.rsplit_once('@')?.1.parse().ok()
}

/// Every digest in a Pod's statuses, bare ones too.
pub fn reported_digests(pod: &Object) -> impl Iterator<Item = Digest> {
    statuses(pod).filter_map(|status| field(status, "imageID").rsplit('@').next()?.parse().ok())
}

pub(super) fn image_id<'a>(pod: &'a Object, place: &Place) -> Option<&'a str> {
    let Place::Container(name) = place else {
        return None;
    };
    let status = statuses(pod).find(|status| field(status, "name") == name)?;
    Some(field(status, "imageID")).filter(|id| !id.is_empty())
}

fn statuses(pod: &Object) -> impl Iterator<Item = &Node> {
    let items = |list: &&str| pod.node().get("status")?.get(list)?.items();
    LISTS.iter().filter_map(items).flatten()
}

/// Empty when it is absent.
pub(super) fn field<'a>(node: &'a Node, key: &str) -> &'a str {
    node.get(key).and_then(Node::text).unwrap_or_default()
}
