//! Judges the containers of one workload under one policy.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;
use preclear_compiler::offline::{self, Cluster, Request};
use preclear_model::approval::Approvals;
use preclear_model::image::Reference;
use preclear_model::policy::{Coverage, Lookup, Mode, Policy, Rule, Setting, UsedIn, Verdict};
use preclear_model::workload::{POD, Place};
use preclear_workloads::Scope;
use preclear_workloads::live::{Container, Workload};

use super::report::{Objection, Running};
use super::seen::Seen;
use super::{Options, running};
use crate::{Code, Coded, Result, TrustedApprovals};

pub(super) struct Judge<'a> {
    policies: Vec<Rc<Enforced<'a>>>,
    now: Timestamp,
    lists_images: bool,
    /// Running CEL takes a thousand times as long as anything else here, so its answers are kept.
    answers: HashMap<Question, Vec<Arc<Objection>>>,
    seen: Seen,
}

/// A policy in enforce mode, whatever its own: the question is what enforcing it would do.
pub(super) struct Enforced<'a> {
    policy: Policy,
    approvals: &'a Approvals,
    /// Its admission objects, once an image needs their words.
    installed: OnceCell<Cluster>,
}

/// All that the words of a refusal depend on.
#[derive(PartialEq, Eq, Hash)]
struct Question {
    policy: String,
    used_in: UsedIn,
    place: Place,
    image: String,
    /// Absent where the image is refused alike in every namespace.
    namespace: Option<String>,
}

/// What is true of every workload that has the same containers, in one namespace.
#[derive(Default)]
pub(super) struct Judgement {
    pub objections: Vec<Arc<Objection>>,
    pub running: Vec<Arc<Running>>,
}

impl<'a> Judge<'a> {
    pub(super) fn new(
        trusted: &'a TrustedApprovals<'_>,
        options: &Options,
        now: Timestamp,
    ) -> Self {
        let policies = trusted.iter().map(|(policy, approvals)| {
            let mut policy = policy.clone();
            policy.mode = Mode::Enforce;
            Rc::new(Enforced {
                policy,
                approvals,
                installed: OnceCell::new(),
            })
        });
        Self {
            policies: policies.collect(),
            now,
            lists_images: options.list_images,
            answers: HashMap::new(),
            seen: Seen::default(),
        }
    }

    /// Each policy, and whether it covers a namespace.
    pub(super) fn coverage(
        &self,
        namespace: &str,
        scope: &Scope,
    ) -> impl Iterator<Item = (Rc<Enforced<'a>>, Coverage)> {
        self.policies.iter().map(move |enforced| {
            let namespaces = &enforced.policy.namespaces;
            let coverage = namespaces.covers(namespace, scope.labels(namespace));
            (Rc::clone(enforced), coverage)
        })
    }

    pub(super) fn into_seen(self) -> Seen {
        self.seen
    }

    /// A template is judged as one, and so an image that is excepted `templatesOnly` passes. What
    /// its Pods run instead shows only in them.
    pub(super) fn judge(
        &mut self,
        enforced: &Enforced<'_>,
        workload: &Workload,
        scope: &Scope,
    ) -> Result<Judgement> {
        let Enforced {
            policy, approvals, ..
        } = enforced;
        let namespace = &workload.id.namespace;
        let setting = Setting {
            namespace,
            used_in: workload.used_in,
            now: self.now,
        };
        let mut judgement = Judgement::default();
        self.seen.has_workloads = true;
        for container in workload.containers() {
            let decision = policy.decide(&container.image, setting, approvals);
            if self.lists_images {
                self.seen.note_grounds(policy, &container.image, &decision);
            }
            // Whether the words of a refusal could differ from one namespace to another.
            let mut is_local = false;
            if let Ok(written) = container.image.parse::<Reference>() {
                let image = policy.judged_as(&written, approvals);
                let is_confined = |rule: &&Rule| rule.only_in.is_some();
                is_local = self
                    .seen
                    .note_exceptions(policy, [&written, &image], setting)
                    || policy.rules_for(image.repository()).iter().any(is_confined);
                let needs_approval = match policy.lookup(&image, namespace, workload.used_in) {
                    Lookup::Skip => false,
                    Lookup::IfPossible(needed) | Lookup::Required(needed) => {
                        needed.needs_approval()
                    }
                };
                let doubt = running::doubt(container, &image, approvals, needs_approval);
                judgement.running.extend(doubt.map(Arc::new));
            }

            // The differential test holds `decide` to the generated CEL, which only adds the words.
            if policy.verdict(&decision) != Verdict::Admit {
                let question = Question {
                    policy: policy.name.clone(),
                    used_in: workload.used_in,
                    place: container.place.clone(),
                    image: container.image.clone(),
                    namespace: is_local.then(|| namespace.clone()),
                };
                let objections = match self.answers.entry(question) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => {
                        new.insert(enforced.ask(workload, container, scope, self.now)?)
                    }
                };
                judgement.objections.extend(objections.iter().cloned());
            }
        }
        Ok(judgement)
    }
}

impl Enforced<'_> {
    pub(super) fn name(&self) -> &str {
        &self.policy.name
    }

    pub(super) fn selects(&self, workload: &Workload) -> bool {
        self.policy.pods.selects(&workload.labels)
    }

    /// What the API server would say about a workload that had only this container. Nothing is
    /// mutated, because a replacement Pod never is.
    fn ask(
        &self,
        workload: &Workload,
        container: &Container,
        scope: &Scope,
        now: Timestamp,
    ) -> Result<Vec<Arc<Objection>>> {
        let cluster = match self.installed.get() {
            Some(cluster) => cluster,
            None => {
                let cluster = Cluster::new([(&self.policy, self.approvals)], &Default::default());
                let cluster = cluster.coded(Code::OutputLimit)?;
                self.installed.get_or_init(|| cluster)
            }
        };
        let kind = match workload.used_in {
            UsedIn::Pod => POD,
            _ => &workload.id.kind,
        };
        let namespace = &workload.id.namespace;
        let images = [(container.place.clone(), container.image.as_str())];
        let response = cluster.admit(Request {
            namespace,
            namespace_labels: scope.labels(namespace),
            object: offline::workload(kind, &workload.labels, images),
            old_object: None,
            now,
        });

        let objections = response.objections.iter().map(|objection| {
            let refusal = objection.refusals.first().map(|refusal| &refusal.message);
            Arc::new(Objection {
                place: container.place.to_string(),
                image: container.image.clone(),
                policy: objection.policy.clone(),
                verdict: objection.action.verdict(),
                message: refusal.unwrap_or(&objection.message).clone(),
                is_of_template: workload.used_in == UsedIn::Template,
            })
        });
        Ok(objections.collect())
    }
}
