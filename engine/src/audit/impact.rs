//! What enforcing the policies would do to each owner's Pods at their next restart.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use preclear_compiler::Options;
use preclear_compiler::offline::{self, Cluster, Request};
use preclear_model::Finding;
use preclear_model::image::Reference;
use preclear_model::lock::Approvals;
use preclear_model::policy::{
    Coverage, Decision, Lookup, Mode, Policy, Refusal, Setting, UsedIn, Verdict,
};
use preclear_model::workload::{POD, Place};
use preclear_workloads::Scope;
use preclear_workloads::live::{Container, Id, Inventory, Workload, manifest_digest};
use serde::Serialize;

use super::running::{self, State};
use crate::TrustedApprovals;

#[derive(Default)]
pub struct Impact {
    pub owners: BTreeMap<Id, Owner>,
    /// Each digest in use that needs an approval. Where it is unknown, the tag.
    pub in_use: BTreeSet<Reference>,
    /// The namespaces that count as covered only because their labels are unknown.
    pub assumed: BTreeSet<String>,
}

#[derive(Default)]
pub struct Owner {
    pub pods: usize,
    pub objections: BTreeSet<Objection>,
    /// The place and image of each container that is in none of its templates.
    pub injected: BTreeSet<(String, String)>,
    /// With the Pods that each is true of.
    pub running: BTreeMap<Running, BTreeSet<String>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Objection {
    pub place: String,
    pub image: String,
    pub policy: String,
    pub verdict: Verdict,
    pub message: String,
    #[serde(skip)]
    pub remedy: Remedy,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remedy {
    /// Approving and pinning it, or an exception.
    Approval,
    Exception,
    /// It is revoked or malformed, which no exception overrides.
    AnotherImage,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Running {
    pub place: String,
    pub image: String,
    #[serde(rename = "imageID")]
    pub image_id: String,
    pub state: State,
    pub message: String,
}

impl Owner {
    pub fn verdict(&self) -> Verdict {
        self.objections.iter().map(|it| it.verdict).max().unwrap_or(Verdict::Admit)
    }
}

pub(super) struct Auditor<'a> {
    policies: Vec<(Policy, &'a Approvals)>,
    cluster: Cluster,
    scope: &'a Scope,
    now: Timestamp,
}

impl<'a> Auditor<'a> {
    /// Whatever a policy's mode, the question is what enforcing it would do. Nothing is mutated,
    /// because a replacement Pod never is.
    pub(super) fn new(
        trusted: &'a TrustedApprovals<'_>,
        scope: &'a Scope,
        now: Timestamp,
    ) -> Result<Self, Finding> {
        let mut policies: Vec<_> =
            trusted.iter().map(|(policy, approvals)| (policy.clone(), approvals)).collect();
        policies.iter_mut().for_each(|(policy, _)| policy.mode = Mode::Enforce);
        let each = policies.iter().map(|(policy, approvals)| (policy, *approvals));
        let cluster = Cluster::new(each, &Options::default())?;
        Ok(Self { policies, cluster, scope, now })
    }

    pub(super) fn impact(&self, inventory: &Inventory) -> Impact {
        let (mut impact, mut judged, mut unseen) = (Impact::default(), HashMap::new(), Vec::new());
        let mut seen = BTreeSet::new();
        for workload in inventory.live() {
            let covering = self.covering(workload, &mut impact.assumed);
            if covering.is_empty() {
                continue;
            }
            let owner = impact.owners.entry(inventory.owner(workload).clone()).or_default();
            owner.pods += usize::from(workload.is_present_pod());
            // Replicas are judged alike, so CEL runs once for them all.
            let images =
                Vec::from_iter(workload.containers.iter().map(|it| (&it.place, &it.image)));
            let key = (&workload.id.namespace, workload.used_in, covering.clone(), images);
            for objection in judged.entry(key).or_insert_with(|| self.objections(workload)).iter() {
                // Nobody can pin an image that is in no manifest.
                let is_stuck = objection.remedy == Remedy::Approval
                    && !objection.image.contains('@')
                    && inventory.is_injected(workload, &objection.image);
                let remedy = if is_stuck { Remedy::Exception } else { objection.remedy };
                owner.objections.insert(Objection { remedy, ..objection.clone() });
            }
            for container in &workload.containers {
                if inventory.is_injected(workload, &container.image) {
                    owner.injected.insert((container.place.to_string(), container.image.clone()));
                }
                let Ok(image) = container.image.parse::<Reference>() else { continue };
                for policy in &covering {
                    match self.running(*policy, workload, container, &image, owner) {
                        Some(in_use) if in_use.digest().is_some() => {
                            seen.insert(image.normal());
                            impact.in_use.insert(in_use);
                        }
                        unknown => unseen.extend(unknown),
                    }
                }
            }
        }
        impact.in_use.extend(unseen.into_iter().filter(|tag| !seen.contains(tag)));
        impact
    }

    /// The policies that cover a workload, by index.
    fn covering(&self, workload: &Workload, assumed: &mut BTreeSet<String>) -> Vec<usize> {
        let namespace = workload.id.namespace.as_str();
        let covers = |at: &usize| {
            let policy = &self.policies[*at].0;
            let coverage = policy.namespaces.covers(namespace, self.scope.labels(namespace));
            assumed.extend((coverage == Coverage::Assumed).then(|| namespace.into()));
            coverage != Coverage::NotCovered && policy.pods.selects(&workload.labels)
        };
        (0..self.policies.len()).filter(covers).collect()
    }

    /// A template is judged as one, and so an image that is excepted `templatesOnly` passes. What
    /// its Pods run instead shows only in them.
    fn objections(&self, workload: &Workload) -> Vec<Objection> {
        let kind = if workload.used_in == UsedIn::Pod { POD } else { &workload.id.kind };
        let namespace = &workload.id.namespace;
        let response = self.cluster.admit(Request {
            namespace,
            namespace_labels: self.scope.labels(namespace),
            object: offline::workload(
                kind,
                &workload.labels,
                workload.containers.iter().map(describe),
            ),
            old_object: None,
            now: self.now,
        });
        let mut all = Vec::new();
        for objection in response.objections {
            let about = |place: &str, image: &str, message: &str| Objection {
                place: place.into(),
                image: image.into(),
                policy: objection.policy.clone(),
                verdict: objection.action.verdict(),
                message: message.into(),
                remedy: self.remedy(&objection.policy, workload, image),
            };
            if objection.refusals.is_empty() {
                all.push(about("", "", &objection.message));
            }
            for refusal in &objection.refusals {
                let image =
                    refusal.among(&workload.containers, describe).map_or("", |it| &it.image);
                all.push(about(&refusal.place, image, &refusal.message));
            }
        }
        all
    }

    fn remedy(&self, policy: &str, workload: &Workload, image: &str) -> Remedy {
        let setting =
            Setting { namespace: &workload.id.namespace, used_in: workload.used_in, now: self.now };
        let found = self.policies.iter().find(|(it, _)| it.name == policy);
        match found.map(|(policy, approvals)| policy.decide(image, setting, approvals)) {
            Some(Decision::Refused(_, Refusal::NoDigest | Refusal::NotApproved)) => {
                Remedy::Approval
            }
            Some(Decision::Refused(..) | Decision::Unmatched) => Remedy::Exception,
            _ => Remedy::AnotherImage,
        }
    }

    /// Notes any doubt about what a container runs. Gives that, if it needs an approval.
    fn running(
        &self,
        policy: usize,
        workload: &Workload,
        container: &Container,
        image: &Reference,
        owner: &mut Owner,
    ) -> Option<Reference> {
        let (policy, approvals) = &self.policies[policy];
        let needs_approval = match policy.lookup(image, &workload.id.namespace, workload.used_in) {
            Lookup::Skip => false,
            Lookup::IfPossible(wanted) | Lookup::Required(wanted) => wanted.needs_approval(),
        };
        if let Some(image_id) = &container.image_id
            && let Some((state, words)) = running::doubt(image, image_id, approvals, needs_approval)
        {
            let place = container.place.to_string();
            let message = format!("{place}: {image} {words}");
            let running = Running {
                place,
                image: image.to_string(),
                image_id: image_id.clone(),
                state,
                message,
            };
            owner.running.entry(running).or_default().insert(workload.id.name.clone());
        }
        match image.digest().cloned().or_else(|| manifest_digest(container.image_id.as_ref()?)) {
            _ if !needs_approval => None,
            Some(digest) if approvals.revoked().contains_key(&digest) => None,
            Some(digest) => Some(Reference::new(image.repository().clone(), None, Some(digest))),
            None => Some(image.normal()),
        }
    }
}

fn describe(container: &Container) -> (Place, &str) {
    (container.place.clone(), &container.image)
}
