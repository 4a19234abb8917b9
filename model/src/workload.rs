//! Kubernetes' own kinds that hold images, and the places in them.

use std::fmt;

#[derive(Debug)]
pub struct Kind {
    pub group: &'static str,
    pub name: &'static str,
    pub resource: &'static str,
    /// Whether people write it and a controller does not. Mutating a ReplicaSet makes its
    /// Deployment's controller create another, without end.
    pub top_level: bool,
}

pub const POD: &str = "Pod";
pub const JOB: &str = "Job";
pub const CRON_JOB: &str = "CronJob";

pub static KINDS: [Kind; 8] = [
    Kind {
        group: "",
        name: POD,
        resource: "pods",
        top_level: false,
    },
    Kind {
        group: "",
        name: "ReplicationController",
        resource: "replicationcontrollers",
        top_level: false,
    },
    Kind {
        group: "apps",
        name: "DaemonSet",
        resource: "daemonsets",
        top_level: true,
    },
    Kind {
        group: "apps",
        name: "Deployment",
        resource: "deployments",
        top_level: true,
    },
    Kind {
        group: "apps",
        name: "ReplicaSet",
        resource: "replicasets",
        top_level: false,
    },
    Kind {
        group: "apps",
        name: "StatefulSet",
        resource: "statefulsets",
        top_level: true,
    },
    Kind {
        group: "batch",
        name: CRON_JOB,
        resource: "cronjobs",
        top_level: true,
    },
    Kind {
        group: "batch",
        name: JOB,
        resource: "jobs",
        top_level: true,
    },
];

impl Kind {
    pub fn named(name: &str) -> Option<&'static Self> {
        KINDS.iter().find(|kind| kind.name == name)
    }

    pub fn in_group(group: &str, name: &str) -> Option<&'static Self> {
        Self::named(name).filter(|kind| kind.group == group)
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            "v1".into()
        } else {
            format!("{}/v1", self.group)
        }
    }
}

/// The group of an `apiVersion`, which is empty for the core group.
pub fn api_group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// The fields that lead from a workload to its pod template.
pub fn template_path(kind: &str) -> &'static str {
    if kind == CRON_JOB {
        "spec.jobTemplate.spec.template"
    } else {
        "spec.template"
    }
}

/// Where a Pod has an image. It prints as a refusal names it: `container "web"`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Place {
    Container(String),
    Volume(String),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Container(name) => write!(f, "container \"{name}\""),
            Self::Volume(name) => write!(f, "volume \"{name}\""),
        }
    }
}
