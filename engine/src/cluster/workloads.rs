//! Reads live clusters through the user's own `kubectl`, one object at a time.

use std::collections::{BTreeMap, HashSet};
use std::process::Command;

use preclear_model::image::{Digest, Reference};
use preclear_workloads::Object;
use preclear_workloads::live::{DUMP_KINDS, Id, Inventory, Workload, manifest_digest, read_dump};

use crate::{Code, Error, Finding, Result, tool};

/// One cluster, by its name in the kubeconfig.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cluster {
    context: Option<String>,
}

/// An image that a workload of a cluster runs, or will run when it next makes a Pod.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ImageUse {
    /// The top of the chain of controllers, such as a Deployment.
    pub owner: Id,
    /// As the Pod or the template has it.
    pub image: Reference,
    /// What the kubelet reports. For an index it may be a child's digest.
    pub running: Option<Digest>,
    /// How many containers of present Pods have it. With none, only a template does.
    pub containers: usize,
}

impl Cluster {
    /// The cluster of each context, once. With no context, it is kubectl's current one.
    pub fn each(contexts: &[String]) -> Vec<Self> {
        let mut seen = HashSet::new();
        let distinct = contexts.iter().filter(|context| seen.insert(*context));
        let clusters: Vec<_> = distinct
            .map(|name| Self {
                context: Some(name.clone()),
            })
            .collect();
        if clusters.is_empty() {
            vec![Self::default()]
        } else {
            clusters
        }
    }

    /// Absent for kubectl's current context.
    pub fn context(&self) -> Option<&str> {
        self.context.as_deref()
    }

    /// What its live workloads use, in order of owner.
    pub fn images_in_use(&self) -> Result<Vec<ImageUse>> {
        let mut workloads = Vec::new();
        let mut pool = HashSet::new();
        self.read_workloads(|object| {
            if object.is_workload() {
                let mut workload =
                    Workload::read(&object, object.namespace().unwrap_or("default"))?;
                workload.labels.clear();
                workload.share_containers(&mut pool);
                workloads.push(workload);
            }
            Ok(())
        })?;

        let inventory = Inventory::from_iter(workloads);
        let mut counts = BTreeMap::new();
        for workload in inventory.live() {
            let owner = inventory.owner(workload);
            for container in workload.containers() {
                let running = container.image_id.as_deref().and_then(manifest_digest);
                let count = counts
                    .entry((owner, &container.image, running))
                    .or_insert(0);
                *count += usize::from(workload.is_present_pod());
            }
        }
        let uses = counts
            .into_iter()
            .filter_map(|((owner, image, running), containers)| {
                Some(ImageUse {
                    owner: owner.clone(),
                    image: image.parse().ok()?,
                    running,
                    containers,
                })
            });
        Ok(uses.collect())
    }

    /// Hands over each namespace and each workload, finished ones and old revisions too. Act on
    /// them only once this has succeeded.
    pub(crate) fn read_workloads(
        &self,
        mut each: impl FnMut(Object) -> Result<(), Finding>,
    ) -> Result<()> {
        let mut is_empty = true;
        self.read(DUMP_KINDS, |object| {
            is_empty = false;
            each(object)
        })?;
        // Every cluster has namespaces, so this is no answer, and must not read as "nothing runs".
        if is_empty {
            Err(self.unreadable("kubectl printed no object"))
        } else {
            Ok(())
        }
    }

    /// Hands over each object of these kinds, in every namespace. Any failure is
    /// [`Failure::Unknown`](crate::Failure::Unknown).
    pub(crate) fn read(
        &self,
        kinds: &str,
        each: impl FnMut(Object) -> Result<(), Finding>,
    ) -> Result<()> {
        let mut command = Command::new("kubectl");
        command.args(["get", kinds, "--all-namespaces", "--output=json"]);
        command.args(self.context().map(|name| format!("--context={name}")));
        let streamed = tool::stream(&mut command, |stdout| {
            read_dump("kubectl's output", stdout, each)
        });
        let (read, ran) = streamed.map_err(|missing| Error::unknown([missing]))?;
        let complaint = tool::complaint(&ran.stderr);
        // When it may list only some kinds, kubectl prints those as a whole list, and fails.
        match read {
            Ok(()) if ran.status.success() => Ok(()),
            _ if !ran.status.success() && !complaint.is_empty() => Err(self.unreadable(&complaint)),
            Err(damage) => Err(self.unreadable(&damage.message)),
            Ok(()) => Err(self.unreadable(&format!("kubectl ended with {}", ran.status))),
        }
    }

    fn unreadable(&self, why: &str) -> Error {
        let cluster = match self.context() {
            Some(name) => format!("the cluster of context {name:?}"),
            None => "the cluster".into(),
        };
        let error = Finding::error(Code::ToolFailed, format!("cannot read {cluster}: {why}"));
        Error::unknown(
            [error.help("check that kubectl reaches it, and may list in all namespaces")],
        )
    }
}
