//! What a cluster holds, as `kubectl get` prints it, and which of that will make Pods again.

mod dump;
mod status;
mod workload;

use std::collections::{BTreeSet, HashMap};

use preclear_model::workload::{CRON_JOB, Kind};

pub use self::dump::read_dump;
pub use self::status::{manifest_digest, reported_digests};
use self::workload::Life;
pub use self::workload::{Container, Id, Workload};

/// What to ask `kubectl get` for: every built-in kind that has or makes Pods, and the namespaces,
/// whose labels decide which policies cover them.
pub const DUMP_KINDS: &str = "ns,pods,deploy,rs,rc,sts,ds,jobs,cronjobs";

/// Real chains of owners have three or four links. This ends a loop.
const MOST_OWNERS: usize = 16;

pub struct Inventory(HashMap<Id, Workload>);

impl FromIterator<Workload> for Inventory {
    fn from_iter<I: IntoIterator<Item = Workload>>(workloads: I) -> Self {
        let mut inventory = Self(workloads.into_iter().map(|it| (it.id.clone(), it)).collect());
        inventory.foretell_scheduled_pods();
        inventory
    }
}

impl Inventory {
    /// Between a CronJob's runs, only its last Pod shows what the next will have injected.
    fn foretell_scheduled_pods(&mut self) {
        let mut pods: Vec<_> = self.0.values().filter(|it| it.is_pod()).collect();
        pods.sort_by_key(|pod| (pod.life != Life::Finished, &pod.created, &pod.id));
        let last: HashMap<_, _> = pods.into_iter().map(|pod| (self.owner(pod), pod)).collect();
        let idle = last.into_iter().filter(|(owner, pod)| {
            pod.life == Life::Finished && owner.kind == CRON_JOB && self.0.contains_key(owner)
        });
        let injected = idle.map(|(_, pod)| {
            let containers = pod.containers.iter().filter(|it| self.is_injected(pod, &it.image));
            let containers = containers.map(|it| Container { image_id: None, ..it.clone() });
            (pod.id.clone(), containers.collect())
        });
        for (id, containers) in Vec::from_iter(injected) {
            if let Some(pod) = self.0.get_mut(&id) {
                (pod.containers, pod.life) = (containers, Life::Foretold);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The Pods that would be replaced, and the templates that could make more, in a fixed order.
    pub fn live(&self) -> Vec<&Workload> {
        let is_live = |it: &&Workload| match it.life {
            Life::Present | Life::Foretold => true,
            // It is replaced from its controller's template. Without that, it stands in for it.
            Life::Terminating => it.controller.is_some() && self.controllers(it).next().is_none(),
            Life::Finished => false,
        };
        let mut live: Vec<_> = self.0.values().filter(is_live).collect();
        live.sort_by_key(|it| &it.id);
        live
    }

    /// Those that the input has, from the nearest up.
    fn controllers<'a>(&'a self, of: &'a Workload) -> impl Iterator<Item = &'a Workload> {
        let next = |it: &&Workload| self.0.get(it.controller.as_ref()?);
        std::iter::successors(Some(of), next).skip(1).take(MOST_OWNERS)
    }

    /// The top of its chain of controllers, which the input need not have.
    pub fn owner<'a>(&'a self, of: &'a Workload) -> &'a Id {
        let top = self.controllers(of).last().unwrap_or(of);
        top.controller.as_ref().unwrap_or(&top.id)
    }

    /// Whether something other than its controller gave a Pod this image.
    pub fn is_injected(&self, pod: &Workload, image: &str) -> bool {
        let has_template = self.controllers(pod).next().is_some_and(|it| {
            // An older Pod came from a template that is gone.
            it.revision.is_none() || pod.revision.is_none() || it.revision == pod.revision
        });
        let mut written = self.controllers(pod).flat_map(|it| &it.containers);
        pod.is_pod() && has_template && !written.any(|it| it.image == image)
    }

    /// The built-in kinds of the controllers that are named and are not in the input.
    pub fn missing_kinds(&self) -> BTreeSet<&'static str> {
        let named = self.live().into_iter().filter_map(|it| it.controller.as_ref());
        let missing = named.filter(|id| !self.0.contains_key(id));
        missing.filter_map(|id| Some(Kind::in_group(&id.group, &id.kind)?.name)).collect()
    }
}
