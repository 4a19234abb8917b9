//! What enforcing the policies would do to each owner's Pods at their next restart.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use preclear_model::policy::{Coverage, Verdict};
use preclear_workloads::live::{Inventory, Workload};

use super::dump::Dump;
use super::judge::{Judge, Judgement};
use super::report::{ClusterReport, Injected, Objection, Owner, Uncovered};
use crate::Result;

/// Everything but the drift.
pub(super) fn of(dump: &Dump, judge: &mut Judge<'_>) -> Result<ClusterReport> {
    let live = dump.inventory.live();
    let mut report = ClusterReport::default();
    let mut pod_counts: BTreeMap<_, _> = dump.namespaces.iter().map(|name| (name, 0)).collect();
    for in_namespace in live.chunk_by(|one, next| one.id.namespace == next.id.namespace) {
        let pods = in_namespace.iter().filter(|it| it.is_present_pod()).count();
        pod_counts.insert(&in_namespace[0].id.namespace, pods);
        let owners = owners_in(in_namespace, dump, judge, &mut report.assumed)?;
        report.owners.extend(owners);
    }

    for (namespace, pods) in pod_counts {
        let mut coverage = judge.coverage(namespace, &dump.scope);
        if coverage.all(|(_, coverage)| coverage == Coverage::NotCovered) {
            report.uncovered.push(Uncovered {
                namespace: namespace.clone(),
                pods,
            });
        }
    }
    if let Some(cluster) = &dump.cluster {
        report.context = cluster.context().map(Into::into);
    }
    Ok(report)
}

/// `workloads` are those of one namespace.
fn owners_in(
    workloads: &[&Workload],
    dump: &Dump,
    judge: &mut Judge<'_>,
    assumed: &mut BTreeSet<String>,
) -> Result<Vec<Owner>> {
    let namespace = &workloads[0].id.namespace;
    let mut policies = Vec::new();
    for (policy, coverage) in judge.coverage(namespace, &dump.scope) {
        if coverage == Coverage::Assumed {
            assumed.insert(namespace.clone());
        }
        if coverage != Coverage::NotCovered {
            policies.push(policy);
        }
    }

    let mut owners = Vec::new();
    let mut positions = HashMap::new();
    let mut judged = HashMap::new();
    for workload in workloads {
        let covering = || policies.iter().filter(|policy| policy.selects(workload));
        if covering().next().is_none() {
            continue;
        }
        let id = dump.inventory.owner(workload);
        let position = *positions.entry(id).or_insert_with(|| {
            owners.push(Owner::new(id.clone()));
            owners.len() - 1
        });
        add_workload(&mut owners[position], workload, &dump.inventory);
        for policy in covering() {
            // Replicas share one list of containers, which is judged once for them all.
            let containers = std::ptr::from_ref(workload.containers());
            let key = (policy.name(), workload.used_in, containers);
            let judgement = match judged.entry(key) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(judge.judge(policy, workload, &dump.scope)?),
            };
            add_judgement(&mut owners[position], judgement, workload);
        }
    }
    owners.sort_unstable_by(|one, other| one.id.cmp(&other.id));
    Ok(owners)
}

fn add_workload(owner: &mut Owner, workload: &Workload, inventory: &Inventory) {
    owner.pods += usize::from(workload.is_present_pod());
    for container in workload.containers() {
        if inventory.is_injected(workload, &container.image) {
            let (place, image) = (container.place.to_string(), container.image.clone());
            insert(&mut owner.injected, Injected { place, image });
        }
    }
}

fn add_judgement(owner: &mut Owner, judgement: &Judgement, workload: &Workload) {
    for objection in &judgement.objections {
        if workload.is_mirror() && objection.verdict == Verdict::Deny {
            insert(&mut owner.refused_mirrors, workload.id.name.clone());
        }
        add_objection(&mut owner.objections, Arc::clone(objection));
    }
    for running in &judgement.running {
        let doubts = &mut owner.running;
        let found = doubts.binary_search_by(|(known, _)| known.cmp(running));
        let position = found.unwrap_or_else(|position| {
            doubts.insert(position, (Arc::clone(running), Vec::new()));
            position
        });
        insert(&mut doubts[position].1, workload.id.name.clone());
    }
}

/// A Pod is told another remedy than its template. Where both are refused, the template's will do.
fn add_objection(objections: &mut Vec<Arc<Objection>>, new: Arc<Objection>) {
    let same = objections.iter_mut().find(|old| {
        (&old.place, &old.image, &old.policy, old.verdict)
            == (&new.place, &new.image, &new.policy, new.verdict)
    });
    match same {
        Some(old) if new.is_of_template => *old = new,
        Some(_) => {}
        None => insert(objections, new),
    }
}

/// Keeps a list as a sorted set, which for one or two items is a tenth the size of a `BTreeSet`.
fn insert<T: Ord>(set: &mut Vec<T>, item: T) {
    if let Err(position) = set.binary_search(&item) {
        set.insert(position, item);
    }
}
