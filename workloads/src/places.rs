//! Where each kind that we know keeps its images. A key named `image` means nothing elsewhere.

use preclear_model::Finding;
use preclear_model::workload::{CRON_JOB, Kind, POD};
use preclear_model::yaml::{Found, Node, Path};

use crate::{Image, Role};

/// A type in some API that holds images.
#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Pod,
    /// Anything with a Pod template in `spec.template`.
    Templated,
    CronJob,
    PodSpec,
    Container(Role),
    Volume,
    Experiment,
    Analysis,
    Workflow,
    CronWorkflow,
    WorkflowSpec,
    WorkflowStep,
    /// A Tekton resource. Its `spec` is a task, a pipeline, or a run of either.
    Tekton,
    TektonSpec,
    StepAction,
    Monitoring,
}

fn built_in(group: &str, kind: &str) -> Option<Shape> {
    Kind::in_group(group, kind).map(|kind| match kind.name {
        POD => Shape::Pod,
        CRON_JOB => Shape::CronJob,
        _ => Shape::Templated,
    })
}

pub(crate) fn shape_of(group: &str, kind: &str) -> Option<Shape> {
    Some(match (group, kind) {
        ("argoproj.io", "Rollout") | ("serving.knative.dev", "Service" | "Configuration") => {
            Shape::Templated
        }
        ("serving.knative.dev", "Revision") => Shape::Pod,
        ("argoproj.io", "Experiment") => Shape::Experiment,
        ("argoproj.io", "AnalysisTemplate" | "ClusterAnalysisTemplate" | "AnalysisRun") => {
            Shape::Analysis
        }
        ("argoproj.io", "Workflow" | "WorkflowTemplate" | "ClusterWorkflowTemplate") => {
            Shape::Workflow
        }
        ("argoproj.io", "CronWorkflow") => Shape::CronWorkflow,
        ("tekton.dev", "Task" | "ClusterTask" | "TaskRun" | "Pipeline" | "PipelineRun") => {
            Shape::Tekton
        }
        ("tekton.dev", "StepAction") => Shape::StepAction,
        (
            "monitoring.coreos.com",
            "Prometheus" | "PrometheusAgent" | "Alertmanager" | "ThanosRuler",
        ) => Shape::Monitoring,
        _ => return built_in(group, kind),
    })
}

/// The keys that lead from an object to the metadata of its Pods.
pub(crate) fn pod_metadata(shape: Shape) -> Option<&'static str> {
    match shape {
        // Tekton copies a resource's own labels to its Pods.
        Shape::Pod | Shape::Tekton => Some("metadata"),
        Shape::Templated => Some("spec.template.metadata"),
        Shape::CronJob => Some("spec.jobTemplate.spec.template.metadata"),
        Shape::Workflow | Shape::Monitoring => Some("spec.podMetadata"),
        Shape::CronWorkflow => Some("spec.workflowSpec.podMetadata"),
        _ => None,
    }
}

/// How a run-time parameter starts, in the kinds that have them.
pub(crate) fn parameter_opening(shape: Shape) -> Option<&'static str> {
    match shape {
        Shape::Tekton | Shape::StepAction => Some("$("),
        Shape::Workflow | Shape::CronWorkflow | Shape::Analysis => Some("{{"),
        _ => None,
    }
}

fn parts(shape: Shape) -> &'static [(&'static str, Shape)] {
    const CONTAINER: Shape = Shape::Container(Role::Container);
    const INIT: (&str, Shape) = ("initContainers[*]", Shape::Container(Role::InitContainer));
    const VOLUMES: (&str, Shape) = ("volumes[*]", Shape::Volume);
    match shape {
        Shape::Pod => &[("spec", Shape::PodSpec)],
        Shape::Templated => &[("spec.template.spec", Shape::PodSpec)],
        Shape::CronJob => &[("spec.jobTemplate", Shape::Templated)],
        Shape::PodSpec => &[
            ("containers[*]", CONTAINER),
            INIT,
            (
                "ephemeralContainers[*]",
                Shape::Container(Role::EphemeralContainer),
            ),
            VOLUMES,
        ],
        Shape::Container(_) | Shape::Volume => &[],
        Shape::Experiment => &[("spec.templates[*].template.spec", Shape::PodSpec)],
        Shape::Analysis => &[("spec.metrics[*].provider.job", Shape::Templated)],
        Shape::Workflow => &[("spec", Shape::WorkflowSpec)],
        Shape::CronWorkflow => &[("spec.workflowSpec", Shape::WorkflowSpec)],
        Shape::WorkflowSpec => &[
            ("templates[*]", Shape::WorkflowStep),
            ("templateDefaults", Shape::WorkflowStep),
            VOLUMES,
        ],
        Shape::WorkflowStep => &[
            ("container", CONTAINER),
            ("script", CONTAINER),
            ("containerSet.containers[*]", CONTAINER),
            ("sidecars[*]", CONTAINER),
            INIT,
            VOLUMES,
            ("steps[*][*].inline", Shape::WorkflowStep),
            ("dag.tasks[*].inline", Shape::WorkflowStep),
        ],
        Shape::Tekton => &[("spec", Shape::TektonSpec)],
        Shape::TektonSpec => &[
            ("steps[*]", CONTAINER),
            ("stepTemplate", CONTAINER),
            ("sidecars[*]", CONTAINER),
            VOLUMES,
            ("podTemplate.volumes[*]", Shape::Volume),
            ("taskRunTemplate.podTemplate.volumes[*]", Shape::Volume),
            ("taskSpec", Shape::TektonSpec),
            ("pipelineSpec", Shape::TektonSpec),
            ("tasks[*]", Shape::TektonSpec),
            ("finally[*]", Shape::TektonSpec),
        ],
        Shape::StepAction => &[("spec", CONTAINER)],
        Shape::Monitoring => &[
            ("spec", CONTAINER),
            ("spec.thanos", CONTAINER),
            ("spec", Shape::PodSpec),
        ],
    }
}

pub(crate) fn find(shape: Shape, at: &Found, images: &mut Vec<Image>) -> Result<(), Finding> {
    let own = match shape {
        Shape::Container(role) => Some(("image", role)),
        Shape::Volume => Some(("image.reference", Role::Volume)),
        _ => None,
    };
    if let Some((path, role)) = own {
        // Some custom resources have containers with no name.
        let name = at.node.get("name").and_then(Node::text).unwrap_or("main");
        for holder in path.parse::<Path>()?.select(at)? {
            images.extend(Image::whole(holder, role, name)?);
        }
    }
    for (path, shape) in parts(shape) {
        for part in path.parse::<Path>()?.select(at)? {
            find(*shape, &part, images)?;
        }
    }
    Ok(())
}
