//! Where images are used: in the Targets' sources, and in live clusters.

use preclear_model::Severity;
use preclear_model::image::{Digest, Reference};
use preclear_sources::Unit;
use serde::Serialize;

use crate::cluster::Cluster;
use crate::release::targets::Rendering;
use crate::{Code, Context, Finding, Project, Result, inputs};

/// One place where a Target's sources use an image.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SourceUse {
    pub target: String,
    /// The folder, overlay or release that gives the object.
    pub source: String,
    pub namespace: String,
    pub kind: String,
    pub name: String,
    /// As it is rendered.
    pub image: String,
    /// The file that names the image, or else the one that asks for the source.
    pub file: String,
    pub line: usize,
}

/// One workload of a cluster that uses an image.
#[derive(Debug, Clone, Serialize)]
pub struct LiveUse {
    /// Absent for kubectl's current context.
    pub context: Option<String>,
    pub namespace: String,
    pub kind: String,
    pub name: String,
    /// As its Pods or its template have it.
    pub image: String,
    /// How many containers of present Pods have it.
    pub containers: usize,
}

/// The images that are `wanted` in the sources. What cannot be rendered does not hold up the
/// answer: it is added to `findings` as not searched.
pub(crate) fn in_sources(
    project: &Project,
    options: preclear_sources::Options,
    wanted: &dyn Fn(&Reference) -> bool,
    findings: &mut Vec<Finding>,
    context: &Context<'_>,
) -> Vec<(Reference, SourceUse)> {
    if project.targets().is_ok_and(<[_]>::is_empty) {
        let message = "there is no Target, so no source was searched";
        findings.push(Finding::note(Code::NotRendered, message));
        return Vec::new();
    }
    let rendering = match Rendering::of(project, options, context) {
        Ok(rendering) => rendering,
        Err(error) => {
            findings.extend(error.findings.into_iter().map(not_searched));
            return Vec::new();
        }
    };
    let mut uses = Vec::new();
    for unit in rendering.sources.units() {
        if !unit.is_whole() {
            findings.extend(unit.findings().into_iter().map(not_searched));
        }
        let read = in_unit(&rendering, unit, wanted, &mut uses);
        findings.extend(read.err().map(not_searched));
    }
    uses.dedup();
    uses
}

fn in_unit(
    rendering: &Rendering<'_>,
    unit: &Unit,
    wanted: &dyn Fn(&Reference) -> bool,
    uses: &mut Vec<(Reference, SourceUse)>,
) -> Result<(), Finding> {
    let target = rendering.target_of(unit);
    for object in inputs::objects(unit.inputs()) {
        let object = object?;
        for image in target.surveyor(unit).images(&object)? {
            let Some(reference) = image.reference().ok().filter(wanted) else {
                continue;
            };
            let location = rendering
                .sources
                .locate_at(unit, image.text(), &image.location());
            let used = SourceUse {
                target: target.loaded.name.clone(),
                source: unit.name.clone(),
                namespace: object.namespace().unwrap_or(&unit.namespace).into(),
                kind: object.kind().into(),
                name: object.name().into(),
                image: image.text().into(),
                file: location.file().into(),
                line: location.line(),
            };
            uses.push((reference, used));
        }
    }
    Ok(())
}

fn not_searched(mut cause: Finding) -> Finding {
    cause.message.insert_str(0, "not searched: ");
    cause.with_severity(Severity::Warning)
}

/// Every image of these clusters, with the digest that a node reports for it.
pub(crate) fn live(clusters: &[Cluster]) -> Result<Vec<(Reference, Option<Digest>, LiveUse)>> {
    let mut uses = Vec::new();
    for cluster in clusters {
        uses.extend(cluster.images_in_use()?.into_iter().map(|found| {
            let used = LiveUse {
                context: cluster.context().map(Into::into),
                namespace: found.owner.namespace,
                kind: found.owner.kind,
                name: found.owner.name,
                image: found.image.to_string(),
                containers: found.containers,
            };
            (found.image, found.running, used)
        }));
    }
    Ok(uses)
}
