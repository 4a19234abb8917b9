//! The namespaces in which a managed cluster's provider runs images of its own choosing.

use preclear_model::shape::not_one_of;

use crate::{Code, Coded, Finding};

#[derive(Debug)]
pub struct Provider {
    /// The name that `init --provider` takes.
    pub name: &'static str,
    /// Names and globs. `kube-system` is not among them, since no policy covers it by default.
    pub namespaces: &'static [&'static str],
}

/// Every provider that `init` knows, with the namespaces of its control plane and its add-ons.
pub const PROVIDERS: &[Provider] = &[
    Provider {
        name: "gke",
        namespaces: &[
            "gke-*",
            "gmp-system",
            "cnrm-system",
            "configconnector-operator-system",
            "config-management-system",
            "config-management-monitoring",
            "resource-group-system",
        ],
    },
    Provider {
        name: "eks",
        namespaces: &[
            "amazon-cloudwatch",
            "amazon-guardduty",
            "amazon-network-flow-monitor",
        ],
    },
    Provider {
        name: "aks",
        namespaces: &[
            "aks-command",
            "aks-istio-system",
            "aks-istio-ingress",
            "aks-istio-egress",
            "app-routing-system",
            "calico-system",
            "gatekeeper-system",
            "tigera-operator",
        ],
    },
    Provider {
        name: "openshift",
        namespaces: &["openshift", "openshift-*"],
    },
];

impl Provider {
    pub fn named(name: &str) -> Result<&'static Self, Finding> {
        let names: Vec<_> = PROVIDERS.iter().map(|provider| provider.name).collect();
        let found = PROVIDERS.iter().find(|provider| provider.name == name);
        found
            .ok_or_else(|| not_one_of("provider", name, &names))
            .coded(Code::InvalidUsage)
    }
}
