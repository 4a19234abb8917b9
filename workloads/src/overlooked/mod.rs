//! Warns of images that [`Object::images`] does not give, and that a Pod may yet run.

mod scan;
mod text;

use std::collections::HashMap;

use preclear_model::policy::ImagePath;
use preclear_model::yaml::Node;
use preclear_model::{Code, Finding};
use serde_json::{Value, json};

use crate::declared::Ignored;
use crate::{Image, Object};

/// Its Gateways run a proxy whose image is built into it.
const ENVOY_GATEWAY: &str = "gateway.envoyproxy.io/gatewayclass-controller";

/// A warning that an object may lead to Pods whose images were not looked at.
#[derive(Debug, Clone)]
pub struct Overlooked {
    pub reason: Reason,
    /// Its help has the entry to paste, and says how to silence it.
    pub finding: Finding,
    /// The entry of `imagePaths` that ends the warning.
    pub entry: ImagePath,
    /// The images that the entry would find.
    pub images: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    /// A kind that we do not know has containers.
    PodTemplate,
    /// An argument, a variable, a ConfigMap or a custom resource has what is plainly an image.
    ImageText,
    /// A HelmRelease or an Application, whose images show only once it is rendered.
    NotRendered,
    /// A custom resource names no image, so its operator will use one that is built into it.
    DefaultImage,
}

/// An image, with the entry that would find it.
struct Sighting {
    reason: Reason,
    image: Image,
    entry: ImagePath,
}

impl Object {
    /// What [`images`](Self::images) passes over, given the same declared places: one warning for
    /// each entry that is missing. A Secret is never looked into.
    pub fn overlooked<'a>(
        &self,
        declared: impl IntoIterator<Item = &'a ImagePath>,
    ) -> Vec<Overlooked> {
        let declared = self.entries_for(declared);
        // `images` reports an entry that does not fit its object.
        let Ok(ignored) = Ignored::new(&declared, &self.found) else {
            return Vec::new();
        };
        if let ("helm.toolkit.fluxcd.io", "HelmRelease")
        | ("fluxcd.controlplane.io", "ResourceSet")
        | ("argoproj.io", "Application" | "ApplicationSet") = (self.group(), self.kind())
        {
            return self.not_rendered(&ignored).into_iter().collect();
        }
        let mut warnings: Vec<_> = self.default_image(&declared).into_iter().collect();
        let mut sightings = scan::sightings(self);
        if sightings.is_empty() {
            return warnings;
        }

        let mut seen = Seen::default();
        for image in self.images(declared).unwrap_or_default() {
            seen.insert(&image);
        }
        sightings.retain(|sighting| !ignored.has(&sighting.image) && seen.insert(&sighting.image));
        let by_entry = sightings.chunk_by(|one, next| one.entry == next.entry);
        warnings.extend(by_entry.map(|alike| self.warning(&alike[0], &alike[1..])));
        warnings
    }

    fn default_image(&self, declared: &[&ImagePath]) -> Option<Overlooked> {
        let has = |field| self.node().at(field).is_some_and(|value| !value.is_null());
        let text = |field| self.node().at(field).and_then(Node::text);
        let field = match (self.group(), self.kind()) {
            ("postgresql.cnpg.io", "Cluster") if !has("spec.imageCatalogRef") => "spec.imageName",
            ("postgresql.cnpg.io", "Pooler")
                if !has("spec.template") && !has("spec.pgbouncer.imageCatalogRef") =>
            {
                "spec.pgbouncer.image"
            }
            ("monitoring.coreos.com", _) if self.is_workload() => {
                if has("spec.image") && has("spec.thanos") {
                    "spec.thanos.image"
                } else {
                    "spec.image"
                }
            }
            ("gateway.networking.k8s.io", "GatewayClass")
                if text("spec.controllerName") == Some(ENVOY_GATEWAY) =>
            {
                "spec.parametersRef"
            }
            ("gateway.envoyproxy.io", "EnvoyProxy")
                if has("spec.provider.kubernetes.envoyDaemonSet") =>
            {
                "spec.provider.kubernetes.envoyDaemonSet.container.image"
            }
            ("gateway.envoyproxy.io", "EnvoyProxy") => {
                "spec.provider.kubernetes.envoyDeployment.container.image"
            }
            ("fluxcd.controlplane.io", "FluxInstance") => "spec.distribution",
            _ => return None,
        };
        let silences = |entry: &&ImagePath| entry.ignores() && entry.path.to_string() == field;
        // The Flux Operator has no field for an image.
        let has_no_field = self.kind() == "FluxInstance";
        if (has(field) && !has_no_field) || declared.iter().any(silences) {
            return None;
        }
        let message = format!("{self} leaves its image to its operator, so that was not seen");
        let finding = Finding::warning(Code::ImageUnchecked, message);
        let remedy = match self.kind() {
            "FluxInstance" => {
                "list the images of Flux's controllers in an `images` source of the Target".into()
            }
            "GatewayClass" => {
                format!("set `{field}` to an EnvoyProxy that names the proxy's image")
            }
            _ => format!("set `{field}`"),
        };
        self.unseen(Reason::DefaultImage, field, finding, &remedy)
    }

    fn not_rendered(&self, ignored: &Ignored) -> Option<Overlooked> {
        if ignored.has_value(&self.found.get("spec")?) {
            return None;
        }
        let message = format!("{self} was not rendered, so its images were not seen");
        let finding = Finding::warning(Code::NotRendered, message);
        self.unseen(
            Reason::NotRendered,
            "spec",
            finding,
            "`preclear sync` renders it",
        )
    }

    /// A warning about one field of this object, with the entry that silences it.
    fn unseen(
        &self,
        reason: Reason,
        field: &str,
        finding: Finding,
        remedy: &str,
    ) -> Option<Overlooked> {
        let entry = self.entry(json!({"name": self.name(), "path": field, "ignore": true}))?;
        let help = format!("{remedy}. To silence this, add to the policy's `imagePaths`: {entry}");
        let finding = finding.at(self.location()).help(help);
        Some(Overlooked {
            reason,
            finding,
            entry,
            images: Vec::new(),
        })
    }

    /// An entry about this object's kind, with these other fields.
    fn entry(&self, mut fields: Value) -> Option<ImagePath> {
        fields["kind"] = self.kind().into();
        if self.group().contains('.') {
            fields["group"] = self.group().into();
        }
        ImagePath::try_from(&fields).ok()
    }

    fn warning(&self, sighting: &Sighting, others: &[Sighting]) -> Overlooked {
        let (reason, image, entry) = (sighting.reason, &sighting.image, sighting.entry.clone());
        let what = match reason {
            Reason::PodTemplate => "it has a pod template with",
            _ => "it seems to name the image",
        };
        let more = match others.len() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        let text = image.text();
        let message = format!("{self}: {what} {text:?}{more}, which nothing checks or pins");
        let help = format!(
            "add this to the policy's `imagePaths`, with `ignore: true` if no Pod runs it: {entry}"
        );
        let finding = Finding::warning(Code::HiddenImage, message)
            .at(image.location())
            .help(help);
        let all = [sighting].into_iter().chain(others);
        Overlooked {
            reason,
            finding,
            entry,
            images: all.map(|it| it.image.text().into()).collect(),
        }
    }
}

/// Images by the position of the string that holds them.
#[derive(Default)]
struct Seen(HashMap<Vec<usize>, Vec<Image>>);

impl Seen {
    /// False if it overlaps one that is there already.
    fn insert(&mut self, image: &Image) -> bool {
        let in_same_string = self.0.entry(image.holder.position.clone()).or_default();
        let is_new = !in_same_string.iter().any(|known| known.overlaps(image));
        if is_new {
            in_same_string.push(image.clone());
        }
        is_new
    }
}
