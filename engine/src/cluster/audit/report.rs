//! What an audit found.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use preclear_model::policy::Verdict;
use preclear_workloads::live::Id;
use serde::Serialize;

use super::{Drift, ExceptionUse, State};

/// The result for all the clusters of a run.
pub struct Report {
    /// The time as of which they were judged.
    pub at: Timestamp,
    /// One for each origin, in order.
    pub clusters: Vec<ClusterReport>,
    /// Every exception of every policy. It is empty if no workload was seen.
    pub exceptions: Vec<ExceptionUse>,
    /// If they were asked for: each image of a covered workload, with why it is admitted or not.
    pub images: BTreeMap<String, BTreeSet<String>>,
}

/// The result for one cluster.
#[derive(Default)]
pub struct ClusterReport {
    /// Absent for a dump, and for kubectl's current context.
    pub context: Option<String>,
    /// The covered workloads, in order of namespace, kind and name.
    pub owners: Vec<Owner>,
    /// The namespaces that no policy covers.
    pub uncovered: Vec<Uncovered>,
    /// The namespaces that count as covered only because their labels are unknown.
    pub assumed: BTreeSet<String>,
    /// Absent if drift was not checked.
    pub drift: Option<Vec<Drift>>,
}

/// The top of a chain of controllers, with what is true of its templates and Pods.
#[derive(Debug)]
pub struct Owner {
    pub id: Id,
    /// How many Pods it has now.
    pub pods: usize,
    /// What the API server would say about them.
    pub objections: Vec<Arc<Objection>>,
    /// The containers that are in none of its templates.
    pub injected: Vec<Injected>,
    /// Each doubt about what runs, with the names of the Pods that it is true of.
    pub running: Vec<(Arc<Running>, Vec<String>)>,
    /// Its Pods that mirror a static Pod, and would be refused.
    pub refused_mirrors: Vec<String>,
}

/// A refusal or a warning for one image.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Objection {
    /// Such as `container "web"`.
    pub place: String,
    /// As it is written.
    pub image: String,
    pub policy: String,
    /// What enforcing that policy would do.
    pub verdict: Verdict,
    /// In the API server's words.
    pub message: String,
    #[serde(skip)]
    pub(super) is_of_template: bool,
}

/// An image that a webhook added to a Pod, or rewrote.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Injected {
    /// Such as `container "proxy"`.
    pub place: String,
    /// As the Pod has it.
    pub image: String,
}

/// A container that may not be running what is approved.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Running {
    /// Such as `container "web"`.
    pub place: String,
    /// As the Pod has it.
    pub image: String,
    /// What the kubelet reports.
    #[serde(rename = "imageID")]
    pub image_id: String,
    pub state: State,
    /// The same in words.
    pub message: String,
}

/// A namespace in which any image is admitted.
#[derive(Debug, Serialize)]
pub struct Uncovered {
    pub namespace: String,
    /// How many Pods it has now.
    pub pods: usize,
}

impl Report {
    /// Whether nothing would be refused, and nothing has drifted.
    pub fn is_clean(&self) -> bool {
        self.clusters
            .iter()
            .all(|cluster| cluster.count(Verdict::Deny) == 0 && cluster.drifted() == 0)
    }
}

impl ClusterReport {
    pub fn count(&self, verdict: Verdict) -> usize {
        let owners = self.owners.iter();
        owners.filter(|owner| owner.verdict() == verdict).count()
    }

    /// How many admission objects are not what `compile` would write, but for a provider's changes.
    pub fn drifted(&self) -> usize {
        let objects = self.drift.iter().flatten();
        objects.filter(|drift| drift.is_failure()).count()
    }
}

impl Owner {
    pub(super) fn new(id: Id) -> Self {
        Self {
            id,
            pods: 0,
            objections: Vec::new(),
            injected: Vec::new(),
            running: Vec::new(),
            refused_mirrors: Vec::new(),
        }
    }

    /// The gravest of its objections.
    pub fn verdict(&self) -> Verdict {
        let verdicts = self.objections.iter().map(|objection| objection.verdict);
        verdicts.max().unwrap_or(Verdict::Admit)
    }
}
