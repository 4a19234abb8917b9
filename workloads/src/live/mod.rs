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

/// Workloads in order of their ids, each once.
pub struct Inventory(Vec<Workload>);

impl FromIterator<Workload> for Inventory {
    /// Of two with one id, the later counts.
    fn from_iter<I: IntoIterator<Item = Workload>>(workloads: I) -> Self {
        let mut workloads: Vec<_> = workloads.into_iter().collect();
        workloads.reverse();
        workloads.sort_by(|one, other| one.id.cmp(&other.id));
        workloads.dedup_by(|one, other| one.id == other.id);
        let mut inventory = Self(workloads);
        inventory.foretell_scheduled_pods();
        inventory
    }
}

impl Inventory {
    /// Between a CronJob's runs, only its last Pod shows what the next will have injected.
    fn foretell_scheduled_pods(&mut self) {
        let is_scheduled = |pod: &&Workload| pod.is_pod() && self.owner(pod).kind == CRON_JOB;
        let mut pods: Vec<_> = self.0.iter().filter(is_scheduled).collect();
        pods.sort_by_key(|pod| (pod.life != Life::Finished, &pod.created, &pod.id));
        let last: HashMap<_, _> = pods.into_iter().map(|pod| (self.owner(pod), pod)).collect();
        let mut foretold = Vec::new();
        for (owner, pod) in last {
            if pod.life == Life::Finished && self.position(owner).is_some() {
                let mut injected = pod.containers().to_vec();
                injected.retain(|container| self.is_injected(pod, &container.image));
                injected.iter_mut().for_each(|added| added.image_id = None);
                foretold.extend(self.position(&pod.id).map(|at| (at, injected)));
            }
        }
        for (position, injected) in foretold {
            self.0[position].containers = injected.into();
            self.0[position].life = Life::Foretold;
        }
    }

    fn position(&self, id: &Id) -> Option<usize> {
        self.0.binary_search_by(|workload| workload.id.cmp(id)).ok()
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
        self.0.iter().filter(is_live).collect()
    }

    /// Those that the input has, from the nearest up.
    fn controllers<'a>(&'a self, of: &'a Workload) -> impl Iterator<Item = &'a Workload> {
        let next = |child: &&Workload| Some(&self.0[self.position(child.controller.as_ref()?)?]);
        std::iter::successors(Some(of), next)
            .skip(1)
            .take(MOST_OWNERS)
    }

    /// The top of its chain of controllers, which the input need not have.
    pub fn owner<'a>(&'a self, of: &'a Workload) -> &'a Id {
        let top = self.controllers(of).last().unwrap_or(of);
        top.controller.as_ref().unwrap_or(&top.id)
    }

    /// Whether something other than its controller gave a Pod this image.
    pub fn is_injected(&self, pod: &Workload, image: &str) -> bool {
        let has_image =
            |template: &Workload| template.containers().iter().any(|one| one.image == image);
        let mut controllers = self.controllers(pod);
        let Some(nearest) = controllers.next().filter(|_| pod.is_pod()) else {
            return false;
        };
        // An older Pod came from a template that is gone.
        let is_current = nearest.revision.is_none()
            || pod.revision.is_none()
            || nearest.revision == pod.revision;
        is_current && !has_image(nearest) && !controllers.any(has_image)
    }

    /// The built-in kinds of the controllers that are named and are not in the input.
    pub fn missing_kinds(&self) -> BTreeSet<&'static str> {
        let named = self.live().into_iter().flat_map(|it| &it.controller);
        let missing = named.filter(|id| self.position(id).is_none());
        missing
            .filter_map(|id| Some(Kind::in_group(&id.group, &id.kind)?.name))
            .collect()
    }
}
