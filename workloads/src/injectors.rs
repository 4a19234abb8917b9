//! The labels, annotations and settings that ask a well-known webhook to add a container to a Pod.

use preclear_model::yaml::{Node, glob_matches};
use preclear_model::{Code, Finding};

use crate::{Object, places};

/// A webhook that adds containers.
#[derive(Debug)]
pub struct Injector {
    pub name: &'static str,
    /// Globs for the keys that ask for it.
    keys: &'static [&'static str],
    /// Where the image that it adds is chosen.
    setting: &'static str,
}

const ISTIO: Injector = Injector {
    name: "Istio",
    keys: &["istio-injection", "istio.io/rev", "sidecar.istio.io/inject"],
    setting: "`global.proxy.image` and `global.proxy_init.image`",
};

const INJECTORS: [Injector; 8] = [
    ISTIO,
    Injector {
        name: "Linkerd",
        keys: &["linkerd.io/inject"],
        setting: "`proxy.image` and `proxyInit.image`",
    },
    Injector {
        name: "Kuma",
        keys: &["kuma.io/sidecar-injection"],
        setting: "`dataPlane.image` and `dataPlane.initImage`",
    },
    Injector {
        name: "Consul",
        keys: &["consul.hashicorp.com/connect-inject"],
        setting: "`global.imageConsulDataplane` and `global.imageK8S`",
    },
    Injector {
        name: "Vault",
        keys: &["vault.hashicorp.com/agent-inject"],
        setting: "`injector.agentImage`",
    },
    Injector {
        name: "Dapr",
        keys: &["dapr.io/enabled"],
        setting: "`dapr_sidecar_injector.image`",
    },
    Injector {
        name: "Datadog",
        keys: &[
            "admission.datadoghq.com/enabled",
            "admission.datadoghq.com/*-lib.*",
        ],
        setting: "the annotation `admission.datadoghq.com/LANGUAGE-lib.custom-image`",
    },
    Injector {
        name: "OpenTelemetry",
        keys: &[
            "sidecar.opentelemetry.io/inject",
            "instrumentation.opentelemetry.io/inject-*",
        ],
        setting: "the `image` fields of its Instrumentation or OpenTelemetryCollector",
    },
];

impl Object {
    /// Whether what it asks of an injector holds for Pods outside its own namespace.
    pub fn injects_elsewhere(&self) -> bool {
        let of_type = (self.group(), self.kind());
        matches!(of_type, ("", "Namespace") | ("argoproj.io", "Application"))
            || self.configures_istio()
    }

    /// Istio's settings name the sidecar's image only in parts. They can give it to Pods that have no
    /// label, as `enableNamespacesByDefault` and `alwaysInjectSelector` do, and to every Gateway.
    fn configures_istio(&self) -> bool {
        match (self.group(), self.kind()) {
            ("", "ConfigMap") => self.name().starts_with("istio-sidecar-injector"),
            ("install.istio.io", "IstioOperator") | ("sailoperator.io", "Istio") => true,
            _ => false,
        }
    }

    /// A warning for each injector that it asks for: for its Pods, for a namespace, or for all.
    pub fn injectors(&self) -> Vec<(&'static Injector, Finding)> {
        if self.configures_istio() {
            return vec![(&ISTIO, ISTIO.warning(self).at(self.location()))];
        }

        let path = match (self.group(), self.kind()) {
            ("", "Namespace") => Some("metadata"),
            ("argoproj.io", "Application") => Some("spec.syncPolicy.managedNamespaceMetadata"),
            (group, kind) => places::shape_of(group, kind).and_then(places::pod_metadata),
        };
        let Some(metadata) = path.and_then(|path| self.node().at(path)) else {
            return Vec::new();
        };
        let mappings = ["labels", "annotations"].map(|field| metadata.get(field));
        let entries: Vec<_> = mappings
            .into_iter()
            .flatten()
            .filter_map(Node::entries)
            .flatten()
            .collect();
        let mut found = Vec::new();
        for injector in &INJECTORS {
            let mut own = entries.iter().filter(|(key, _)| {
                let key = key.text().unwrap_or_default();
                injector.keys.iter().any(|glob| glob_matches(glob, key))
            });
            // One key that says no wins, as on Istio's own Pods, which also name their revision.
            let declines = own
                .clone()
                .any(|(_, value)| matches!(value.text(), Some("false" | "disabled")));
            if let Some((key, _)) = own.next().filter(|_| !declines) {
                found.push((injector, injector.warning(self).at(key.location())));
            }
        }
        found
    }
}

impl Injector {
    fn warning(&self, object: &Object) -> Finding {
        let message = format!(
            "{object} asks {} to add a container, whose image was not seen",
            self.name
        );
        let help = format!(
            "pin that image in {}, or give its rule `admit: approved-tag`; list it in an \
             `images` source of the Target",
            self.setting
        );
        Finding::warning(Code::InjectedImage, message).help(help)
    }
}
