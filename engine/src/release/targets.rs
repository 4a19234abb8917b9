//! Renders a project's Targets, and surveys what they deploy.

use std::sync::Arc;

use preclear_sources::{Followed, Sources, Unit};
use preclear_workloads::{Image, Object, Scope};
use rayon::prelude::*;

use super::chart_tags::ChartTags;
use super::state::{Pins, StateFile};
use super::survey::{ImageUse, Surveyor};
use super::unseen::is_accepted;
use crate::inputs::{self, Input};
use crate::words::one_line;
use crate::{Code, Context, Error, Finding, LoadedPolicy, LoadedTarget, Project, Result, Signing};

/// Every Target is rendered, whichever a job is for: retention needs them all, and so does knowing
/// which files they share.
pub(crate) struct Rendering<'a> {
    pub sources: Sources,
    pub targets: Vec<RenderedTarget<'a>>,
}

pub(crate) struct RenderedTarget<'a> {
    pub loaded: &'a LoadedTarget,
    pub(super) state_file: StateFile,
    /// It knows the Namespace objects of all the Target's sources.
    scope: Scope,
}

/// A rendered source with its images.
pub(crate) struct Surveyed<'a, 'run> {
    pub unit: &'run Unit,
    pub target: &'run RenderedTarget<'a>,
    pub uses: Vec<ImageUse<'a>>,
    /// Why it could not be rendered or read.
    pub error: Option<Error>,
}

impl<'a> Rendering<'a> {
    pub(crate) fn of(
        project: &'a Project,
        mut options: preclear_sources::Options,
        context: &Context<'_>,
    ) -> Result<Self> {
        let loaded = project.targets()?;
        let state_files = Error::collect(
            loaded
                .iter()
                .map(|target| StateFile::read(&target.output_folder())),
        )?;
        options
            .leave_out
            .extend(project.policies().map(LoadedPolicy::records_folder));
        for (target, file) in state_files.iter().enumerate() {
            if file.is_version_1 {
                let images = file.state.iter().flat_map(|(.., pins)| pins.now().cloned());
                options.reads_tag_comments.insert(target, images.collect());
            }
            for (source, _, pins) in file.state.iter() {
                let followed = pins.followed.iter().map(|pin| Followed {
                    target,
                    source: source.into(),
                    pin: pin.clone(),
                });
                options.followed.extend(followed);
            }
        }

        let with_folders: Vec<_> = loaded
            .iter()
            .map(|target| (&target.target, target.folder.as_path()))
            .collect();
        let sources = Sources::render(&with_folders, options, context)?;
        let mut targets = Vec::new();
        for (position, (loaded, state_file)) in loaded.iter().zip(state_files).enumerate() {
            let units = sources
                .units()
                .iter()
                .filter(|unit| unit.target == position);
            let texts = units.flat_map(Unit::inputs).map(Input::source);
            let scope = Scope::new(
                &loaded.namespace,
                texts,
                loaded.policies().into_iter().map(|it| &it.policy),
            );
            targets.push(RenderedTarget {
                loaded,
                state_file,
                scope,
            });
        }
        Ok(Self { sources, targets })
    }

    pub(crate) fn target_of(&self, unit: &Unit) -> &RenderedTarget<'a> {
        &self.targets[unit.target]
    }

    /// `units` are those that were rendered, before or after they are pinned.
    pub(crate) fn survey<'run>(&'run self, units: &'run [Unit]) -> Vec<Surveyed<'a, 'run>> {
        let survey = |unit| {
            let target = self.target_of(unit);
            match target.uses_in(unit) {
                Ok(uses) => Surveyed {
                    unit,
                    target,
                    uses,
                    error: None,
                },
                Err(error) => Surveyed {
                    unit,
                    target,
                    uses: Vec::new(),
                    error: Some(error),
                },
            }
        };
        units.par_iter().map(survey).collect()
    }
}

impl<'a> RenderedTarget<'a> {
    pub(crate) fn surveyor(&self, unit: &Unit) -> Surveyor<'a> {
        Surveyor {
            policies: self.loaded.policies(),
            scope: self.scope.with_default_namespace(&unit.namespace),
        }
    }

    /// What a source had of an image's repository after the last run.
    pub(super) fn earlier(&self, unit: &Unit, used: &ImageUse<'_>) -> &Pins {
        self.state_file
            .state
            .get(&state_name(unit), used.image.repository())
    }

    /// Text that is no reference is left to the check, which says what the cluster will do.
    pub(crate) fn uses_in_object(
        &self,
        unit: &Unit,
        object: &Object,
    ) -> Result<Vec<(Image, ImageUse<'a>)>, Finding> {
        let surveyor = self.surveyor(unit);
        let mut uses = Vec::new();
        for image in surveyor.images(object)? {
            if let Some(mut used) = surveyor.use_of(object, &image) {
                if unit.is_list() {
                    used = ImageUse {
                        text: used.text,
                        ..ImageUse::anywhere(&used.image, self.loaded.policies(), &used.location)
                    };
                }
                used.image = unit.meant(&used.image);
                used.tags_elsewhere = self
                    .state_file
                    .state
                    .tags_elsewhere(&state_name(unit), &used.image);
                uses.push((image, used));
            }
        }
        Ok(uses)
    }

    fn uses_in(&self, unit: &Unit) -> Result<Vec<ImageUse<'a>>> {
        let failures = unit.findings().into_iter().filter(Finding::is_error);
        Error::all(failures.map(|error| match error.code {
            // A chart that could not be fetched may be there on the next try.
            Code::ToolFailed => Error::unknown([error]),
            _ => Error::from(error),
        }))?;
        let each = inputs::objects(unit.inputs()).map(|object| {
            let uses = self.uses_in_object(unit, &object?)?.into_iter();
            Ok::<Vec<_>, Finding>(uses.map(|(_, used)| used).collect())
        });
        Ok(Error::collect(each)?.into_iter().flatten().collect())
    }
}

impl Surveyed<'_, '_> {
    pub(crate) fn is_of(&self, target: &RenderedTarget<'_>) -> bool {
        self.target.loaded.name == target.loaded.name
    }

    /// Whether every image that it deploys is known.
    pub(crate) fn is_whole(&self) -> bool {
        self.error.is_none() && self.unit.is_whole()
    }

    /// Whether it is whole, or its Target accepts all that it lacks. It then keeps the approvals
    /// that it had, and need not hold up retention for others.
    pub(crate) fn is_accounted_for(&self) -> bool {
        let accept = &self.target.loaded.accept;
        let is_accepted = |it: &Finding| is_accepted(it.code, &self.unit.names(), accept);
        self.error.is_none() && self.unit.omissions().iter().all(is_accepted)
    }
}

/// A source's name as the state has it.
pub(super) fn state_name(unit: &Unit) -> String {
    one_line(&unit.name)
}

/// How kustomize and helm are run in a job that may have a key.
pub(super) fn renderers(signing: &Signing, plain_http: &[String]) -> preclear_sources::Options {
    preclear_sources::Options {
        hidden_variables: signing.variable().into_iter().map(Into::into).collect(),
        plain_http: plain_http.into(),
        tag_resolver: Some(Arc::new(ChartTags::new(plain_http))),
        ..Default::default()
    }
}
