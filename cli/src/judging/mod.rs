//! The cluster's verdict on manifests, found by running the generated objects offline.

mod explain;
mod report;

use jiff::Timestamp;
use preclear_compiler::offline::{self, Cluster, Objection, Request, Response};
use preclear_compiler::{Action, Options};
use preclear_model::lock::Approvals;
use preclear_model::policy::{Setting, UsedIn};
use preclear_model::workload::POD;
use preclear_model::{Finding, Location, Severity};
use preclear_workloads::{Image, Object, Scope};
use serde_json::Value;

use self::explain::Explanation;
use self::report::{Judged, Report};
use crate::failure::Result;
use crate::inputs::{self, Input};
use crate::policies::{self, Loaded};

pub(crate) struct Judge<'a> {
    policies: &'a [Loaded],
    approvals: &'a [Approvals],
    cluster: Cluster,
    pub now: Timestamp,
    pub explain: bool,
}

impl<'a> Judge<'a> {
    pub(crate) fn new(
        policies: &'a [Loaded],
        approvals: &'a [Approvals],
        options: &Options,
    ) -> Result<Self> {
        let cluster = Cluster::new(policies::with_approvals(policies, approvals), options)?;
        Ok(Self { policies, approvals, cluster, now: Timestamp::now(), explain: false })
    }

    /// Judges the creation of every workload. Input with none is an error, not a pass.
    pub(crate) fn inputs(&self, inputs: &[Input], scope: &Scope) -> Result<Report> {
        let (mut report, mut errors) = (Report::default(), Vec::new());
        let unrendered = inputs.iter().filter_map(Input::unrendered);
        report.remarks.extend(unrendered.map(|it| Finding { severity: Severity::Warning, ..it }));
        for object in inputs::objects(inputs) {
            errors.extend(object.and_then(|object| self.object(&object, scope, &mut report)).err());
        }
        if errors.is_empty() && report.results.is_empty() {
            let error = Finding::error("the input holds no workload, so nothing was checked");
            errors.push(
                error.help("pass rendered manifests, such as the output of `kustomize build`"),
            );
        }
        for (namespace, policy) in std::mem::take(&mut report.assumed) {
            let message = format!(
                "the labels of namespace {namespace:?} are unknown, so policy {policy:?} is assumed to cover it"
            );
            let help = "add its Namespace object to the input, or pass --namespace-labels";
            report.remarks.push(Finding::note(message).help(help));
        }
        if errors.is_empty() { Ok(report) } else { Err(errors.into()) }
    }

    fn object(
        &self,
        object: &Object,
        scope: &Scope,
        report: &mut Report,
    ) -> std::result::Result<(), Finding> {
        let mut images = object.images(self.policies.iter().flat_map(|it| &it.image_paths))?;
        if object.is_workload() && images.is_empty() {
            let message = format!("{object} names no image, so its Pods were not checked");
            report.remarks.push(Finding::warning(message).at(object.location()));
        }
        for parameter in images.extract_if(.., |image| object.is_parameter(image)) {
            let message = format!(
                "{object}: {:?} is filled in at run time, so it was not checked",
                parameter.text()
            );
            report.remarks.push(Finding::warning(message).at(parameter.location()));
        }
        let namespace = scope.namespace(object);
        let send = |object| {
            let namespace_labels = scope.labels(namespace);
            self.cluster.admit(Request {
                namespace,
                namespace_labels,
                object,
                old_object: None,
                now: self.now,
            })
        };
        // The API server does not see an image in an argument or a ConfigMap, only a later Pod of it.
        let is_built_in = object.is_built_in_workload();
        let is_custom = !is_built_in && !object.group().is_empty();
        let (seen, unseen): (Vec<_>, Vec<_>) =
            images.into_iter().partition(|it| is_custom || it.is_in_pod());
        if !unseen.is_empty() {
            let response = send(pod_of(object, &unseen));
            let later =
                response.objections.iter().flat_map(|it| self.findings(object, &unseen, it));
            let help = "this object is admitted, but a Pod that runs this image would not be";
            report.remarks.extend(later.map(|it| {
                Finding { severity: it.severity.min(Severity::Warning), ..it }.help(help)
            }));
        }
        if !object.is_workload() && seen.is_empty() {
            return Ok(());
        }
        let response = send(if is_built_in { object.to_json() } else { pod_of(object, &seen) });
        report
            .assumed
            .extend(response.assumed.iter().map(|policy| (namespace.into(), policy.clone())));
        let location = object.location();
        let mut judged = Judged {
            file: location.file().into(),
            line: location.line(),
            kind: object.kind().into(),
            namespace: namespace.into(),
            name: object.name().into(),
            verdict: response.verdict(),
            messages: response.objections.iter().map(|it| it.message.clone()).collect(),
            explanations: Vec::new(),
            findings: response
                .objections
                .iter()
                .flat_map(|it| self.findings(object, &seen, it))
                .collect(),
        };
        if self.explain {
            self.explain(object, &seen, scope, &response, &mut judged);
        }
        report.results.push(judged);
        Ok(())
    }

    fn findings(&self, object: &Object, images: &[Image], objection: &Objection) -> Vec<Finding> {
        let severity = match objection.action {
            Action::Deny => Severity::Error,
            Action::Warn => Severity::Warning,
            Action::Audit => Severity::Note,
        };
        let finding = |message: &str, location: Option<Location>| {
            let whose = if self.policies.len() > 1 {
                format!(" under policy {:?}", objection.policy)
            } else {
                String::new()
            };
            Finding::new(severity, format!("{object}{whose}: {message}"))
                .at(location.unwrap_or_else(|| object.location()))
        };
        if objection.refusals.is_empty() {
            return vec![finding(&objection.message, None)];
        }
        let each = objection.refusals.iter().map(|refusal| {
            let image = refusal.among(images, |it| (it.place(), it.text()));
            finding(&refusal.message, image.map(Image::location))
        });
        each.collect()
    }

    fn explain(
        &self,
        object: &Object,
        images: &[Image],
        scope: &Scope,
        response: &Response,
        judged: &mut Judged,
    ) {
        let used_in = object.used_in();
        let setting = Setting { namespace: scope.namespace(object), used_in, now: self.now };
        let mutated = match used_in {
            UsedIn::Pod => Vec::new(),
            UsedIn::Template => offline::images(&response.object),
        };
        for image in images {
            let place = image.place();
            let text =
                mutated.iter().find(|(it, _)| *it == place).map_or(image.text(), |(_, text)| text);
            for (policy, approvals) in self.policies.iter().zip(self.approvals) {
                let covered = scope.covers(policy, object).then_some(setting);
                let explanation = Explanation::new(&place, text, policy, approvals, covered);
                judged
                    .findings
                    .push(Finding::note(format!("{object}: {explanation}")).at(image.location()));
                judged.explanations.push(explanation);
            }
        }
    }
}

/// A Pod that runs these images.
fn pod_of(object: &Object, images: &[Image]) -> Value {
    offline::workload(POD, &object.pod_labels(), images.iter().map(|it| (it.place(), it.text())))
}
