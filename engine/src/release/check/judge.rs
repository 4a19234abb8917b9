//! Sends each object to the offline cluster, and places its objections in the source.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;
use preclear_compiler::offline::{self, Cluster, Objection, Request, Response};
use preclear_compiler::{Action, Options};
use preclear_model::policy::{Setting, UsedIn};
use preclear_model::workload::POD;
use preclear_model::{Location, Severity};
use preclear_workloads::{Image, Object, Scope};
use rayon::prelude::*;
use serde_json::Value;

use super::{Explanation, Report, WorkloadResult};
use crate::inputs::{self, Input};
use crate::release::survey::Surveyor;
use crate::release::unseen::Unseen;
use crate::{Code, Coded, Error, Finding, Result, TrustedApprovals};

/// So many objects' results wait in memory to be put in order.
const BATCH: usize = 1_000;

pub(crate) struct Judge<'a> {
    trusted: &'a TrustedApprovals<'a>,
    cluster: Cluster,
    now: Timestamp,
    pub(super) explains: bool,
    /// The namespaces that each policy is assumed to cover.
    assumed: Mutex<BTreeMap<String, BTreeSet<String>>>,
}

impl<'a> Judge<'a> {
    pub(crate) fn new(
        trusted: &'a TrustedApprovals<'a>,
        options: &Options,
        now: Timestamp,
    ) -> Result<Self> {
        let cluster = Cluster::new(trusted.iter(), options).coded(Code::OutputLimit)?;
        Ok(Self {
            trusted,
            cluster,
            now,
            explains: false,

            assumed: Mutex::default(),
        })
    }

    pub(crate) fn judge(&self, inputs: &[Input], surveyor: &Surveyor<'_>) -> Result<Report> {
        self.judge_with(inputs, surveyor, |_, _| None)
    }

    /// `remark` may have more to say of each image.
    pub(super) fn judge_with(
        &self,
        inputs: &[Input],
        surveyor: &Surveyor<'_>,
        remark: impl Fn(&Object, &Image) -> Option<Finding> + Sync,
    ) -> Result<Report> {
        let judge = |object: Result<Object, Finding>| {
            let (object, mut judged) = (object?, Report::default());
            let images = checkable_images(&object, surveyor, &mut judged.unseen)?;
            let remarks = images.iter().filter_map(|image| remark(&object, image));
            judged.remarks.extend(remarks);
            self.object(&object, images, &surveyor.scope, &mut judged);
            Ok::<_, Finding>(judged)
        };
        let mut objects = inputs::objects(inputs).enumerate().peekable();
        let (mut report, mut errors) = (Report::default(), Vec::new());
        while objects.peek().is_some() {
            // One thread reads at a time, while the others judge what they have read.
            let batch = objects.by_ref().take(BATCH).par_bridge();
            let mut batch: Vec<_> = batch.map(|(position, it)| (position, judge(it))).collect();
            batch.sort_unstable_by_key(|(position, _)| *position);
            for (_, outcome) in batch {
                match outcome {
                    Ok(judged) => report.append(judged),
                    Err(error) => errors.push(error),
                }
            }
        }

        Error::all(errors)?;
        Ok(report)
    }

    /// A note for each policy that was assumed to cover some namespaces.
    pub(crate) fn assumptions(self) -> impl Iterator<Item = Finding> {
        let assumed = self
            .assumed
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        assumed.into_iter().map(|(policy, namespaces)| {
            let first = namespaces.first().map_or("", String::as_str);
            let (more, them) = match namespaces.len() {
                1 => (String::new(), "it"),
                count => (format!(" and of {} more", count - 1), "them"),
            };
            let message = format!("the labels of namespace {first:?}{more} are unknown, so policy {policy:?} is assumed to cover {them}");
            Finding::note(Code::NamespaceAssumed, message).help("add its Namespace object to the input, or pass --namespace-labels")
        })
    }

    fn object(&self, object: &Object, images: Vec<Image>, scope: &Scope, judged: &mut Report) {
        // The API server does not see an image in an argument or a ConfigMap, only a later Pod of it.
        let is_built_in = object.is_built_in_workload();
        let is_custom = !is_built_in && !object.group().is_empty();
        let (seen, unseen): (Vec<_>, Vec<_>) = images
            .into_iter()
            .partition(|image| is_custom || image.is_in_pod());
        judged.unseen.extend(self.later_pod(object, &unseen, scope));
        if !object.is_workload() && seen.is_empty() {
            return;
        }

        let namespace = scope.namespace(object);
        let sent = if is_built_in {
            object.to_json()
        } else {
            pod_of(object, &seen)
        };
        let response = self.send(sent, namespace, scope);
        for policy in &response.assumed {
            let mut assumed = self.assumed.lock().unwrap_or_else(PoisonError::into_inner);
            assumed
                .entry(policy.clone())
                .or_default()
                .insert(namespace.into());
        }
        let location = object.location();
        let objections = response.objections.iter();
        let mut result = WorkloadResult {
            file: location.file().into(),
            line: location.line(),
            kind: object.kind().into(),
            namespace: namespace.into(),
            name: object.name().into(),
            verdict: response.verdict(),
            messages: objections
                .clone()
                .map(|objection| objection.message.clone())
                .collect(),
            explanations: Vec::new(),
            findings: objections
                .flat_map(|objection| self.placed(object, &seen, objection))
                .collect(),
        };
        if self.explains {
            self.explain(object, &seen, scope, &response, &mut result);
        }
        judged.results.push(result);
    }

    /// The refusals of a Pod that runs these images.
    fn later_pod(&self, object: &Object, images: &[Image], scope: &Scope) -> Vec<Unseen> {
        let mut refusals = Vec::new();
        if images.is_empty() {
            return refusals;
        }
        let response = self.send(pod_of(object, images), scope.namespace(object), scope);
        for objection in &response.objections {
            for refusal in self.placed(object, images, objection) {
                let severity = refusal.severity.max(Severity::Warning);
                let remark = refusal
                    .with_code(Code::LaterPodRefused)
                    .with_severity(severity);
                let help = "this object is admitted, but a Pod that runs this image would not be";
                refusals.push(Unseen::in_object(object, remark.help(help)));
            }
        }
        refusals
    }

    fn send(&self, object: Value, namespace: &str, scope: &Scope) -> Response {
        let namespace_labels = scope.labels(namespace);
        self.cluster.admit(Request {
            namespace,
            namespace_labels,
            object,
            old_object: None,
            now: self.now,
        })
    }

    /// A finding for each image that an objection refuses, where that image is written.
    fn placed(&self, object: &Object, images: &[Image], objection: &Objection) -> Vec<Finding> {
        let severity = match objection.action {
            Action::Deny => Severity::Error,
            Action::Warn => Severity::Warning,
            Action::Audit => Severity::Note,
        };
        let whose = match self.trusted.iter().len() {
            1 => String::new(),
            _ => format!(" under policy {:?}", objection.policy),
        };
        let finding = |message: &str, location: Option<Location>| {
            let finding = Finding::new(
                severity,
                Code::ImagePolicy,
                format!("{object}{whose}: {message}"),
            );
            finding.at(location.unwrap_or_else(|| object.location()))
        };
        if objection.refusals.is_empty() {
            return vec![finding(&objection.message, None)];
        }
        let placed = objection.refusals.iter().map(|refusal| {
            let image = refusal.among(images, |image| (image.place(), image.text()));
            finding(&refusal.message, image.map(Image::location))
        });
        placed.collect()
    }

    fn explain(
        &self,
        object: &Object,
        images: &[Image],
        scope: &Scope,
        response: &Response,
        result: &mut WorkloadResult,
    ) {
        let used_in = object.used_in();
        let setting = Setting {
            namespace: scope.namespace(object),
            used_in,
            now: self.now,
        };
        let mutated = match used_in {
            UsedIn::Pod | UsedIn::EphemeralContainer => Vec::new(),
            UsedIn::Template => offline::images(&response.object),
        };
        for image in images {
            let place = image.place();
            let after_mutation = mutated
                .iter()
                .find(|(mutated_place, _)| *mutated_place == place);
            let text = after_mutation.map_or(image.text(), |(_, text)| text);
            for (policy, _) in self.trusted.loaded() {
                let covered = scope.covers(policy, object).then_some(setting);
                let explanation = Explanation::new(&place, text, policy, self.trusted, covered);
                let note = Finding::note(Code::Explanation, format!("{object}: {explanation}"));
                result.findings.push(note.at(image.location()));
                result.explanations.push(explanation);
            }
        }
    }
}

/// An object's images, with a remark on each that cannot be judged before it runs.
fn checkable_images(
    object: &Object,
    surveyor: &Surveyor<'_>,
    unseen: &mut Vec<Unseen>,
) -> Result<Vec<Image>, Finding> {
    let mut images = surveyor.images(object)?;
    let hidden = surveyor.overlooked(object);
    let is_explained = hidden
        .iter()
        .any(|unseen| unseen.finding.code == Code::ImageUnchecked);

    unseen.extend(hidden);
    let unchecked = |message: String, location| {
        let finding = Finding::warning(Code::ImageUnchecked, message).at(location);
        Unseen::in_object(object, finding).under(&surveyor.covering(object))
    };

    if object.is_workload() && images.is_empty() && !is_explained {
        let message = format!("{object} names no image, so its Pods were not checked");
        unseen.push(unchecked(message, object.location()));
    }
    for parameter in images.extract_if(.., |image| object.is_parameter(image)) {
        let message = format!(
            "{object}: {:?} is filled in at run time, so it was not checked",
            parameter.text()
        );
        unseen.push(unchecked(message, parameter.location()));
    }
    Ok(images)
}

/// A Pod that runs these images.
fn pod_of(object: &Object, images: &[Image]) -> Value {
    offline::workload(
        POD,
        &object.pod_labels(),
        images.iter().map(|image| (image.place(), image.text())),
    )
}
