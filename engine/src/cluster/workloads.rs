//! Reads what a cluster runs, one object at a time.

use std::collections::{BTreeMap, HashSet};

use preclear_model::image::{Digest, Reference};
use preclear_workloads::Object;
use preclear_workloads::live::{DUMP_KINDS, Id, Inventory, Workload, manifest_digest};

use super::kubectl::Cluster;
use crate::{Finding, Result};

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
            Err(self.failed("kubectl printed no object"))
        } else {
            Ok(())
        }
    }
}
