//! Finds the running workloads whose next Pods a folder would refuse, and the cluster now admits.
//!
//! A folder has no policy beside it, so this runs its CEL, and the cluster's.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use preclear_compiler::offline::{self, Request, Response};
use preclear_compiler::stored::Set;
use preclear_model::policy::UsedIn;
use preclear_model::workload::POD;
use preclear_workloads::Scope;
use preclear_workloads::live::{Container, Id, Inventory, Workload};
use serde_json::Value;

use super::requests::Snapshot;
use crate::cluster::kubectl::Cluster;
use crate::words::{count, shown};
use crate::{Code, Coded, Error, Finding, Result};

/// How many workloads a refusal names.
const MOST_LISTED: usize = 20;

pub(super) fn check(
    policies: &BTreeSet<&str>,
    objects: &[Value],
    snapshot: &Snapshot,
    cluster: &Cluster,
    now: Timestamp,
) -> Result<()> {
    let (mut after, mut before) = (Vec::new(), Vec::new());
    for policy in policies {
        let (wanted, live) = (
            Set::among(objects, policy),
            Set::among(snapshot.objects(), policy),
        );
        if !wanted.only_adds_to(&live, now) {
            after.push(wanted);
        }
        before.push(live);
    }
    if after.is_empty() {
        return Ok(());
    }

    let judge = Judge {
        selects_pods: after.iter().chain(&before).any(Set::selects_pods),
        after: offline::Cluster::denying(&after).coded(Code::InvalidInput)?,
        // What cannot be run here is taken to admit everything.
        before: offline::Cluster::denying(&before).ok(),
        now,
    };
    let (inventory, namespaces) = read(cluster, judge.selects_pods).map_err(|mut error| {
        let note = Finding::note(
            Code::WorkloadStranded,
            "the folder could refuse a running workload, so `apply` has to read them",
        );
        error.findings.push(note.help(
            "`preclear apply --print-role` prints the rights, and --allow-refusals skips the check",
        ));
        error
    })?;
    let stranded = judge.stranded(&inventory, &namespaces);
    if stranded.is_empty() {
        return Ok(());
    }

    let mut findings = Vec::new();
    for (owner, refusals) in stranded.iter().take(MOST_LISTED) {
        let refusals: Vec<_> = refusals.iter().map(shown).collect();
        let message = format!(
            "{owner} in namespace {} could not replace its Pods: {}",
            owner.namespace,
            refusals.join(" ")
        );
        findings.push(Finding::error(Code::WorkloadStranded, message));
    }
    let message = format!(
        "the folder was not applied, because it would strand {}",
        count(stranded.len(), "running workload")
    );
    let help = "pull and apply the newest output, or approve or except those images. If this is meant, pass --allow-refusals";
    findings.push(Finding::note(Code::WorkloadStranded, message).help(help));
    Err(Error::refused(findings))
}

fn read(cluster: &Cluster, keeps_labels: bool) -> Result<(Inventory, Scope)> {
    let mut namespaces = Scope::new("default", [], []);
    let mut workloads = Vec::new();
    let mut pool = HashSet::new();
    cluster.read_workloads(|object| {
        namespaces.learn(&object);
        if object.is_workload() {
            let mut workload = Workload::read(&object, namespaces.namespace(&object))?;
            if !keeps_labels {
                workload.labels.clear();
            }
            workload.share_containers(&mut pool);
            workloads.push(workload);
        }
        Ok(())
    })?;
    Ok((workloads.into_iter().collect(), namespaces))
}

struct Judge {
    after: offline::Cluster,
    before: Option<offline::Cluster>,
    selects_pods: bool,
    now: Timestamp,
}

impl Judge {
    /// Each owner, with the refusals that are new.
    fn stranded<'a>(
        &self,
        inventory: &'a Inventory,
        namespaces: &Scope,
    ) -> BTreeMap<&'a Id, BTreeSet<String>> {
        let mut stranded = BTreeMap::<_, BTreeSet<_>>::new();
        // Most Pods are replicas, and running CEL is the slow part.
        let mut answers = HashMap::new();
        // A static Pod runs from a file on its node, whatever the API server says.
        for workload in inventory.live().into_iter().filter(|it| !it.is_mirror()) {
            for container in workload.containers() {
                let question = (
                    &workload.id.namespace,
                    workload.used_in,
                    &workload.labels,
                    &container.place,
                    &container.image,
                );
                let answer = answers
                    .entry(question)
                    .or_insert_with(|| self.new_refusal(workload, container, namespaces));
                if let Some(refusal) = answer {
                    stranded
                        .entry(inventory.owner(workload))
                        .or_default()
                        .insert(refusal.clone());
                }
            }
        }
        stranded
    }

    fn new_refusal(
        &self,
        workload: &Workload,
        container: &Container,
        namespaces: &Scope,
    ) -> Option<String> {
        let kind = if workload.used_in == UsedIn::Template {
            "Deployment"
        } else {
            POD
        };
        let request = Request {
            namespace: &workload.id.namespace,
            namespace_labels: namespaces.labels(&workload.id.namespace),
            object: offline::workload(
                kind,
                &workload.labels,
                [(container.place.clone(), container.image.as_str())],
            ),
            old_object: None,
            now: self.now,
        };
        let Response { objections, .. } = self.after.admit(request.clone());
        let is_meant = objections
            .iter()
            .any(|it| it.is_revocation || it.refusals.iter().any(offline::Refusal::has_expired));
        let first = objections.into_iter().next().filter(|_| !is_meant)?;
        let is_admitted_now = self
            .before
            .as_ref()
            .is_none_or(|before| before.admit(request).objections.is_empty());
        is_admitted_now.then_some(first.message)
    }
}
