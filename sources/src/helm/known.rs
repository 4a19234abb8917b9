//! What holds for every release of a chart, and so is worked out once a run: its files, the APIs
//! that it asks about, and those that its `crds` folders define.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use regex::regex;
use walkdir::WalkDir;

use super::stage::{CHART, Stage};
use crate::cache::{Keep, Secrets};
use crate::inputs::{self, Input};
use crate::json::{items, text};
use crate::memo::Memo;
use crate::program::Program;
use crate::release::{Chart, Release, Subcharts};
use crate::render::{Rendered, Renderer};
use crate::repository::{Edits, Repository};
use crate::scratch::Content;
use crate::stream::{self, CRD};
use crate::{Finding, files};

/// Each API that some CRDs serve, with and without its kind, beside its group.
pub(crate) type Definitions = BTreeSet<(String, String)>;

type Build = (Chart, Subcharts);

#[derive(Default)]
pub(crate) struct KnownCharts {
    files: Memo<PathBuf, Result<Arc<[ChartFile]>, Finding>>,
    interests: Memo<Build, Arc<Interest>>,
    definitions: Memo<Build, Arc<Definitions>>,
}

pub(super) struct ChartFile {
    /// From the chart's folder.
    pub name: PathBuf,
    /// With its links resolved.
    pub path: PathBuf,
    pub content: Content,
}

/// What a chart's files say about APIs.
#[derive(Default)]
pub(super) struct Interest {
    /// The groups that it may ask about.
    pub groups: BTreeSet<String>,
    pub may_ask_about_any: bool,
    may_have_crds: bool,
}

impl Interest {
    pub(super) fn asks(&self) -> bool {
        self.may_ask_about_any || !self.groups.is_empty()
    }
}

impl KnownCharts {
    /// The files below a folder, with its own `values.yaml` first. None may be outside the repository.
    pub(super) fn files(
        &self,
        folder: &Path,
        repository: &Repository,
    ) -> Result<Arc<[ChartFile]>, Finding> {
        self.files.get(folder.into(), || read(folder, repository))
    }
}

fn read(folder: &Path, repository: &Repository) -> Result<Arc<[ChartFile]>, Finding> {
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name();
    // Each of Argo CD's overrides belongs to its own Applications, and not to all of the chart's.
    let is_the_charts = |name: &str| name != ".git" && !name.starts_with(".argocd-source");
    let mut found = Vec::new();
    for entry in walk
        .into_iter()
        .filter_entry(|entry| is_the_charts(&entry.file_name().to_string_lossy()))
    {
        let entry = entry.map_err(|cause| files::io_error("read", folder, &cause.into()))?;
        if entry.file_type().is_file()
            && let Ok(name) = entry.path().strip_prefix(folder)
        {
            let path = repository.resolve(entry.path())?;
            found.push(ChartFile {
                name: name.into(),
                content: Content::new(files::read(&path)?),
                path,
            });
        }
    }
    found.sort_by_key(|file| file.name != Path::new("values.yaml"));
    Ok(found.into())
}

impl Release {
    fn build(&self) -> Build {
        (self.chart.clone(), self.subcharts)
    }

    /// Looks at its chart with no values. One that cannot be staged fails when it is rendered.
    fn with_bare_stage<T: Default>(
        &self,
        renderer: &Renderer,
        look: impl FnOnce(&Stage<'_>) -> T,
    ) -> Arc<T> {
        let bare = Self {
            subcharts: self.subcharts,
            ..Self::new(self.chart.clone(), "", "")
        };
        let mut rendered = Rendered::new(renderer.cache.open(renderer.options.reuse));
        let edits = Edits::new();
        let stage = Stage::new(&bare, renderer, &edits, &mut rendered);
        Arc::new(stage.map(|stage| look(&stage)).unwrap_or_default())
    }

    pub(super) fn interest(&self, renderer: &Renderer) -> Arc<Interest> {
        let find = || self.with_bare_stage(renderer, interest);
        renderer.known_charts.interests.get(self.build(), find)
    }

    /// What is in the `crds` folders of the chart, which helm installs before it renders.
    pub(super) fn definitions(&self, renderer: &Renderer) -> Arc<Definitions> {
        if !self.interest(renderer).may_have_crds {
            return Arc::default();
        }
        let find =
            || self.with_bare_stage(renderer, |stage| definitions(stage).unwrap_or_default());
        renderer.known_charts.definitions.get(self.build(), find)
    }
}

fn interest(stage: &Stage<'_>) -> Interest {
    let templates = stage.templates();
    let mut groups = BTreeSet::new();
    if templates.may_mention("APIVersions") {
        for (_, text) in &templates.files {
            let quoted = regex!(r#"["`]([a-z0-9-]+\.[a-z0-9.-]+)/(?:v\d|%)"#).captures_iter(text);
            groups.extend(quoted.map(|found| found[1].to_owned()));
        }
    }
    Interest {
        groups,
        may_ask_about_any: templates.has_archives,
        may_have_crds: templates.has_crds || templates.has_archives,
    }
}

fn definitions(stage: &Stage<'_>) -> Result<Definitions, Finding> {
    let inputs = format!("crds {}", stage.scratch.digest());
    let listing = stage.cache.entry(&[Program::Helm], &inputs, || {
        let mut defined = Definitions::new();
        if stage.templates().has_archives {
            let arguments = ["show".into(), "crds".into(), format!("./{CHART}")];
            defined = defined_in(&stage.scratch.helm(&arguments, &[])?);
        }
        for (path, content) in &stage.scratch.files {
            if files::is_yaml(path) && is_a_crds_file(path) {
                defined.extend(defined_in(content.text()));
            }
        }
        let lines = defined
            .iter()
            .map(|(group, api)| format!("{group} {api}\n"));
        Ok((lines.collect(), Keep::Without(Secrets::StayInPlace)))
    })?;
    let pairs = listing.lines().filter_map(|line| line.split_once(' '));
    Ok(pairs
        .map(|(group, api)| (group.into(), api.into()))
        .collect())
}

/// Whether a staged file is in the `crds` folder of the chart or of a subchart.
fn is_a_crds_file(path: &Path) -> bool {
    let names: Vec<_> = path.iter().skip(1).collect();
    let mut rest = &names[..];
    while let [folder, _, inner @ ..] = rest
        && *folder == "charts"
    {
        rest = inner;
    }
    rest.first().is_some_and(|folder| *folder == "crds")
}

pub(super) fn defined_in(manifests: &str) -> Definitions {
    let mut defined = Definitions::new();
    for part in stream::parts(manifests).filter(|part| part.contains(CRD)) {
        let input = [Input::from_text("", part)];
        for definition in inputs::objects(&input)
            .flatten()
            .filter(|it| it.kind() == CRD)
        {
            let spec = definition.to_json()["spec"].take();
            let (group, kind) = (text(&spec["group"]), text(&spec["names"]["kind"]));
            for version in items(&spec["versions"])
                .iter()
                .filter(|it| it["served"] == true)
            {
                let version = format!("{group}/{}", text(&version["name"]));
                defined.insert((group.into(), format!("{version}/{kind}")));
                defined.insert((group.into(), version));
            }
        }
    }
    defined
}
