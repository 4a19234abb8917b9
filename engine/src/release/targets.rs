//! Renders a project's Targets, and surveys what they deploy.

use std::path::Path;
use std::sync::Arc;

use preclear_model::target::Target;
use preclear_sources::{Afresh, Followed, Sources, Unit};
use preclear_workloads::{Image, Object, Scope};
use rayon::prelude::*;

use super::source_registries::SourceRegistries;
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
#[derive(Clone)]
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
        for policy in project.policies() {
            options.image_paths.extend_from_slice(&policy.image_paths);
        }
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

        let sources = Sources::render(&with_folders(loaded), options, context)?;
        let mut targets = Vec::new();
        for (position, (loaded, state_file)) in loaded.iter().zip(state_files).enumerate() {
            targets.push(RenderedTarget {
                loaded,
                state_file,
                scope: scope_of(loaded, position, &sources),
            });
        }
        Ok(Self { sources, targets })
    }

    /// Renders the units at these positions with nothing from the cache.
    pub(crate) fn render_afresh(
        &mut self,
        positions: &[(usize, Afresh)],
        context: &Context<'_>,
    ) -> Result<()> {
        let loaded = self.targets.iter().map(|target| target.loaded);
        self.sources
            .render_afresh(positions, &with_folders(loaded), context)?;
        for (position, target) in self.targets.iter_mut().enumerate() {
            target.scope = scope_of(target.loaded, position, &self.sources);
        }
        Ok(())
    }

    pub(crate) fn target_of(&self, unit: &Unit) -> &RenderedTarget<'a> {
        &self.targets[unit.target]
    }

    pub(crate) fn survey(&self) -> Vec<Surveyed<'a, '_>> {
        let units = self.sources.units().par_iter();
        units.map(|unit| self.survey_one(unit)).collect()
    }

    /// The same sources with their pins. Only those that have changed are read again.
    pub(crate) fn survey_pinned<'run>(
        &'run self,
        before: &[Surveyed<'a, 'run>],
        units: &'run [Unit],
    ) -> Vec<Surveyed<'a, 'run>> {
        let survey = |(unit, before): (&'run Unit, &Surveyed<'a, 'run>)| {
            if unit.is_rendered_as(before.unit) {
                Surveyed {
                    unit,
                    ..before.clone()
                }
            } else {
                self.survey_one(unit)
            }
        };
        units.par_iter().zip(before).map(survey).collect()
    }

    fn survey_one<'run>(&'run self, unit: &'run Unit) -> Surveyed<'a, 'run> {
        let target = self.target_of(unit);
        let (uses, error) = match target.uses_in(unit) {
            Ok(uses) => (uses, None),
            Err(error) => (Vec::new(), Some(error)),
        };
        Surveyed {
            unit,
            target,
            uses,
            error,
        }
    }
}

fn with_folders<'t>(
    targets: impl IntoIterator<Item = &'t LoadedTarget>,
) -> Vec<(&'t Target, &'t Path)> {
    let targets = targets.into_iter();
    targets
        .map(|it| (&it.target, it.folder.as_path()))
        .collect()
}

fn scope_of(loaded: &LoadedTarget, position: usize, sources: &Sources) -> Scope {
    let units = sources.units().iter().filter(|it| it.target == position);
    Scope::new(
        &loaded.namespace,
        units.flat_map(Unit::inputs).map(Input::source),
        loaded.policies().into_iter().map(|it| &it.policy),
    )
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
                used.has_moved = self.has_moved(unit, &used);
                uses.push((image, used));
            }
        }
        Ok(uses)
    }

    /// Under a mirror's prefix a copy is meant, whatever its tag points to there.
    fn has_moved(&self, unit: &Unit, used: &ImageUse<'_>) -> bool {
        used.image
            .tag()
            .is_some_and(|tag| used.tags_elsewhere.contains(tag))
            && used.may_pin
            && unit.holds_digest_apart(&used.image)
            && !self.earlier(unit, used).has_now(&used.identity())
            && used.originals().next().is_none()
    }

    fn uses_in(&self, unit: &Unit) -> Result<Vec<ImageUse<'a>>> {
        let failures = unit.findings().into_iter().filter(Finding::is_error);
        Error::all(failures.map(|error| match error.code {
            // A chart that could not be fetched may be there on the next try.
            Code::ToolFailed => Error::unknown([error]),
            _ => Error::from(error),
        }))?;
        let mut uses = Vec::new();
        Error::collect(inputs::objects(unit.inputs()).map(|object| {
            let of_object = self.uses_in_object(unit, &object?)?;
            uses.extend(of_object.into_iter().map(|(_, used)| used));
            Ok::<_, Finding>(())
        }))?;
        Ok(uses)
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
pub(crate) fn renderers(signing: &Signing, plain_http: &[String]) -> preclear_sources::Options {
    preclear_sources::Options {
        hidden_variables: signing.variable().into_iter().map(Into::into).collect(),
        plain_http: plain_http.into(),
        registries: Some(Arc::new(SourceRegistries::new(plain_http))),
        ..Default::default()
    }
}
