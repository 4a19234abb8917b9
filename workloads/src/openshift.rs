//! Images that OpenShift fills in from an image stream, whatever the manifest says.

use preclear_model::policy::{BLANK_IMAGE, UsedIn};
use preclear_model::yaml::Node;

use crate::{Image, Object};

pub(crate) fn is_set_by_trigger(object: &Object, image: &Image) -> bool {
    if (object.group(), object.kind()) == ("apps.openshift.io", "DeploymentConfig") {
        return container_name(object, image).is_some_and(|name| has_trigger_for(object, name));
    }
    // Kubernetes demands an image, so OpenShift's convention is to write a space.
    image.text() == BLANK_IMAGE && object.used_in() == UsedIn::Template
}

fn container_name<'a>(object: &'a Object, image: &Image) -> Option<&'a str> {
    let pod_spec = object.node().at("spec.template.spec")?;
    for list in ["containers", "initContainers"] {
        for container in pod_spec.get(list).and_then(Node::items).unwrap_or_default() {
            if container.get("image").map(Node::span) == Some(image.holder.node.span()) {
                return container.get("name")?.text();
            }
        }
    }
    None
}

fn has_trigger_for(object: &Object, container: &str) -> bool {
    let triggers = object.node().at("spec.triggers").and_then(Node::items);
    let triggers = triggers.unwrap_or_default().iter();
    let names = triggers.filter_map(|one| one.at("imageChangeParams.containerNames")?.items());
    names.flatten().any(|name| name.text() == Some(container))
}
