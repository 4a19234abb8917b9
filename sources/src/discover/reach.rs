//! Renders each part by itself, to learn which others it deploys.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use preclear_model::target::{KIND, Target};
use preclear_model::{Source, yaml};
use serde_json::json;

use super::part::Part;
use crate::resource::{GitOps, Resource};
use crate::{Code, Context, Error, Finding, Options, Result, Sources, Unit};

/// A part, and what follows from deploying it.
pub(super) struct Reach {
    pub part: Part,
    /// The tool whose objects it holds, if they deploy more than one chart each.
    pub tool: Option<GitOps>,
    /// The names of those objects.
    pub declared: BTreeSet<String>,
    /// Whether they deploy some file of this repository.
    pub leads_into_repository: bool,
    /// Whether it is a chart that renders to nothing.
    is_empty: bool,
    files: HashSet<PathBuf>,
}

impl Reach {
    /// Also gives the error of a part that needs a program which is not installed.
    pub(super) fn of_each(
        parts: Vec<Part>,
        folder: &Path,
        options: Options,
        context: &Context<'_>,
    ) -> Result<(Vec<Self>, Option<Finding>)> {
        let targets = Error::collect(parts.iter().map(|part| target(part, folder)))?;
        let with_folders: Vec<_> = targets.iter().map(|target| (target, folder)).collect();
        let sources = Sources::render(&with_folders, options, context)?;

        let mut units_of = vec![Vec::new(); parts.len()];
        for unit in sources.units() {
            units_of[unit.target].push(unit);
        }
        let pairs = parts.into_iter().zip(units_of);
        let reaches = pairs.map(|(part, units)| Self::of(part, &units)).collect();
        let units = sources.units().iter();
        let mut findings = units.flat_map(|unit| &unit.rendered.findings);
        let missing_tool = findings.find(|finding| finding.code == Code::ToolMissing);
        Ok((reaches, missing_tool.cloned()))
    }

    fn of(part: Part, units: &[&Unit]) -> Self {
        let (own, declared): (Vec<&Unit>, Vec<&Unit>) =
            units.iter().partition(|unit| unit.declaration.is_none());
        let resources = own.iter().flat_map(|unit| unit.rendered.resources());
        let roots: Vec<_> = resources.filter(|it| it.gitops().is_some()).collect();
        let name = |it: &&Resource| format!("{:?}/{}", it.namespace, it.name);
        let is_empty = |unit: &&Unit| {
            let findings = &unit.rendered.findings;
            crate::inputs::objects(unit.inputs()).next().is_none()
                && !unit.inputs().is_empty()
                && !findings.iter().any(Finding::is_error)
        };
        let reads = units.iter().flat_map(|unit| &unit.rendered.reads);
        Self {
            tool: roots.first().and_then(|resource| resource.gitops()),
            declared: roots.iter().map(name).collect(),
            leads_into_repository: !roots.is_empty()
                && declared.iter().any(|unit| !unit.rendered.reads.is_empty()),
            is_empty: matches!(part, Part::Chart { .. }) && own.iter().all(is_empty),
            files: reads.cloned().collect(),
            part,
        }
    }

    pub(super) fn reads(&self, part: &Part) -> bool {
        self.reads_any(&part.key_files())
    }

    fn reads_any(&self, files: &[PathBuf]) -> bool {
        files.iter().any(|file| self.files.contains(file))
    }

    pub(super) fn noun(&self) -> &'static str {
        match (self.tool, &self.part) {
            (Some(GitOps::Flux), _) => "Flux root",
            (Some(GitOps::ArgoCd), _) => "Argo CD root",
            (None, Part::Manifests { .. } | Part::Tree { .. }) => "manifest folder",
            (None, Part::Overlay(_)) => "overlay",
            (None, Part::Chart { .. }) => "chart",
            (None, Part::Helmfile { .. }) => "helmfile",
        }
    }
}

/// The parts that no other deploys, and apart from them those that deploy nothing. Of two that
/// deploy each other, as a cluster's folder and Flux's own in it do, the first stays.
pub(super) fn outermost(reaches: Vec<Reach>) -> (Vec<Reach>, Vec<Part>) {
    let key_files: Vec<_> = reaches.iter().map(|it| it.part.key_files()).collect();
    let deploys = |one: usize, other: usize| reaches[one].reads_any(&key_files[other]);
    let is_deployed = |own: usize| {
        let mut others = (0..reaches.len()).filter(|other| *other != own);
        others.any(|other| deploys(other, own) && (other < own || !deploys(own, other)))
    };
    let deployed: Vec<_> = (0..reaches.len()).map(is_deployed).collect();

    let (mut kept, mut empty) = (Vec::new(), Vec::new());
    for (reach, is_deployed) in reaches.into_iter().zip(deployed) {
        match (is_deployed, reach.is_empty) {
            (true, _) => {}
            (false, true) => empty.push(reach.part),
            (false, false) => kept.push(reach),
        }
    }
    (kept, empty)
}

fn target(part: &Part, folder: &Path) -> Result<Target> {
    let text = json!({
        "apiVersion": "preclear.dev/v1",
        "kind": KIND,
        "metadata": {"name": "part"},
        // Nothing is compiled, so the output is a folder that no repository has.
        "spec": {"sources": part.sources(folder), "output": ".preclear-no-output"},
    });
    let source = Source::new("a source that was found", format!("{text:#}"));
    let empty = || Err(Finding::error(Code::Internal, "a Target has no document"));
    let document = yaml::documents(&source).next().unwrap_or_else(empty)?;
    Target::read(&source, &document).map_err(|errors| Error::invalid(Code::InvalidTarget, errors))
}
