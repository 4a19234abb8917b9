//! Renders Targets that have no policy yet, to learn what their policy and pipeline must cover.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use preclear_model::image::{Reference, Repository};
use preclear_model::target::{self, Target, TargetSource};
use preclear_model::{Source, yaml};
use preclear_sources::{GitOps, Sources, Unit};
use preclear_workloads::{Image, Object, known_places};

use crate::project::documents;
use crate::release::targets::renderers;
use crate::words::{count, shown};
use crate::{Code, Coded, Context, DEFAULT_POLICY_FILE, Error, Finding, Result, Signing, inputs};

#[derive(Default)]
pub(super) struct Survey {
    pub has_target: bool,
    /// Whether a source is a registry or a cluster, which only `sync --live` reads.
    pub has_live_source: bool,
    pub gitops: Option<GitOps>,
    pub repositories: BTreeSet<Repository>,
}

/// What a survey is for.
#[derive(Clone, Copy)]
pub(super) enum Scope<'a> {
    /// That needs no list of repositories, and so no chart is fetched.
    Pipeline,
    Policy {
        plain_http: &'a [String],
    },
}

impl Survey {
    /// That of the Targets in a file of this folder.
    pub(super) fn of(
        file: &Arc<Source>,
        folder: &Path,
        scope: Scope<'_>,
        context: &Context<'_>,
    ) -> Result<Self> {
        let mut targets = Vec::new();
        for document in yaml::documents(file) {
            let document = document.coded(Code::InvalidPolicy)?;
            if documents::kind(&document) == target::KIND {
                let target = Target::read(file, &document);
                targets.push(target.map_err(|it| Error::invalid(Code::InvalidTarget, it))?);
            }
        }
        let folder = Path::new(".").join(folder);
        let with_folders: Vec<_> = targets.iter().map(|it| (it, folder.as_path())).collect();
        let options = match scope {
            Scope::Pipeline => preclear_sources::Options {
                offline: true,
                ..renderers(&Signing::NoKey, &[])
            },
            Scope::Policy { plain_http } => renderers(&Signing::NoKey, plain_http),
        };
        let sources = Sources::render(&with_folders, options, context)?;

        let mut all_sources = targets.iter().flat_map(|target| &target.sources);
        let mut survey = Self {
            has_target: !targets.is_empty(),
            has_live_source: all_sources
                .any(|it| matches!(it, TargetSource::Registry(_) | TargetSource::Cluster(_))),
            gitops: sources.gitops(),
            repositories: BTreeSet::new(),
        };
        if let Scope::Policy { .. } = scope {
            survey.add_repositories(sources.units(), context)?;
        }
        Ok(survey)
    }

    fn add_repositories(&mut self, units: &[Unit], context: &Context<'_>) -> Result<(), Finding> {
        let mut gaps = Vec::new();
        for unit in units {
            let mut omissions = unit.omissions();
            if let Some(missing) = omissions.iter().find(|it| it.code == Code::ToolMissing) {
                return Err(missing.clone());
            }
            for object in inputs::objects(unit.inputs()) {
                match object.and_then(|it| repositories(&it)) {
                    Ok(found) => self.repositories.extend(found),
                    Err(error) => omissions.push(error),
                }
            }
            gaps.extend(omissions.into_iter().next());
        }
        if let Some(first) = gaps.first() {
            let message = format!(
                "{} could not be read whole, so the policy may lack a registry. The first: {}",
                count(gaps.len(), "source"),
                shown(&first.message)
            );
            let help =
                "`preclear sync` says what each needs, and names any image that no rule covers";
            let mut warning = Finding::warning(Code::NotRendered, message).help(help);
            // The Targets' lines will be others once the policy stands before them.
            let location = first.location.clone();
            warning.location = location.filter(|it| it.source().name() != DEFAULT_POLICY_FILE);
            context.remark(warning);
        }
        Ok(())
    }
}

/// With those of the images that `sync` will ask to have declared in `imagePaths`.
fn repositories(object: &Object) -> Result<Vec<Repository>, Finding> {
    let images = object.images(known_places()).coded(Code::InvalidInput)?;
    let mut references: Vec<_> = images.iter().flat_map(Image::reference).collect();
    for overlooked in object.overlooked(known_places()) {
        references.extend(
            overlooked
                .images
                .iter()
                .flat_map(|it| it.parse::<Reference>()),
        );
    }
    Ok(references
        .iter()
        .map(|it| it.repository().clone())
        .collect())
}
