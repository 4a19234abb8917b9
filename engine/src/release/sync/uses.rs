//! The images that a Target's sources use, and the policies that judge each.

use jiff::Timestamp;
use preclear_model::image::Reference;
use preclear_model::policy::{Lookup, Setting, UsedIn};
use preclear_sources::Unit;
use preclear_workloads::{Image, Object, Scope};
use rayon::prelude::*;

use crate::inputs::{self, Input};
use crate::release::hidden::Places;
use crate::{Code, Error, Finding, LoadedPolicy, LoadedTarget, Result};

/// One image at one place of a rendered source.
pub(super) struct ImageUse<'a> {
    /// As it is rendered.
    pub text: String,
    /// With the tag that the source names, which a chart may not render beside a digest.
    pub image: Reference,
    /// The Target's policies that cover its object.
    pub policies: Vec<&'a LoadedPolicy>,
    pub may_pin: bool,
    namespace: String,
    used_in: UsedIn,
}

impl<'a> ImageUse<'a> {
    pub(super) fn setting(&self, now: Timestamp) -> Setting<'_> {
        Setting {
            namespace: &self.namespace,
            used_in: self.used_in,
            now,
        }
    }

    /// The policies under which it needs a digest, or an approval.
    pub(super) fn demanding(&self) -> impl Iterator<Item = &'a LoadedPolicy> {
        let demands = |policy: &&LoadedPolicy| {
            !matches!(
                policy.lookup(&self.image, &self.namespace, self.used_in),
                Lookup::Skip
            )
        };
        self.policies.iter().copied().filter(demands)
    }

    /// The image in the normal spelling, with both its tag and its digest.
    pub(super) fn identity(&self) -> Reference {
        Reference::new(
            self.image.repository().clone(),
            self.image.effective_tag(),
            self.image.digest().cloned(),
        )
    }
}

/// Finds the images in one Target's sources.
pub(super) struct Finder<'a, 'run> {
    pub target: &'run LoadedTarget<'a>,
    /// It knows the Namespace objects of all the Target's sources.
    scope: Scope,
}

impl<'a, 'run> Finder<'a, 'run> {
    pub(super) fn new<'u>(
        target: &'run LoadedTarget<'a>,
        units: impl Iterator<Item = &'u Unit>,
    ) -> Self {
        let sources: Vec<_> = units.flat_map(Unit::inputs).map(Input::source).collect();
        let scope = Scope::new(
            &target.namespace,
            sources,
            target.policies.iter().map(|loaded| &loaded.policy),
        );
        Self { target, scope }
    }

    pub(super) fn scope(&self, unit: &Unit) -> Scope {
        self.scope.with_default_namespace(&unit.namespace)
    }

    /// Text that is no reference is left to the check, which says what the cluster will do.
    pub(super) fn in_object(
        &self,
        unit: &Unit,
        object: &Object,
    ) -> Result<Vec<(Image, ImageUse<'a>)>, Finding> {
        let scope = self.scope(unit);
        let declared = self
            .target
            .policies
            .iter()
            .flat_map(|policy| &policy.image_paths);
        let mut uses = Vec::new();
        for image in Places::AlsoKnown.images(object, declared)? {
            let Some(reference) = image
                .reference()
                .ok()
                .filter(|_| !object.is_parameter(&image))
            else {
                continue;
            };
            let found = ImageUse {
                text: image.text().into(),
                image: unit.meant(&reference),
                policies: self
                    .target
                    .policies
                    .iter()
                    .copied()
                    .filter(|policy| scope.covers(policy, object))
                    .collect(),
                // A controller would see a difference from its own template, and replace the object.
                may_pin: image.may_pin() && object.controller().is_none(),
                namespace: scope.namespace(object).into(),
                used_in: object.used_in(),
            };
            uses.push((image, found));
        }
        Ok(uses)
    }

    pub(super) fn in_unit(&self, unit: &Unit) -> Result<Vec<ImageUse<'a>>> {
        let mut uses = Vec::new();
        let mut errors = Vec::new();
        for object in inputs::objects(unit.inputs()) {
            match object.and_then(|object| self.in_object(unit, &object)) {
                Ok(found) => uses.extend(found.into_iter().map(|(_, found)| found)),
                Err(error) => errors.push(error),
            }
        }
        Error::all(errors)?;
        Ok(uses)
    }
}

/// A rendered source with its images.
pub(super) struct Surveyed<'a, 'run> {
    pub unit: &'run Unit,
    pub finder: &'run Finder<'a, 'run>,
    pub uses: Vec<ImageUse<'a>>,
    /// Why it could not be rendered or read.
    pub error: Option<Error>,
}

impl Surveyed<'_, '_> {
    /// Whether every image that it deploys is known.
    pub(super) fn is_whole(&self) -> bool {
        self.error.is_none() && self.unit.is_whole()
    }
}

/// `finders` has one for each Target, in the order in which they were rendered.
pub(super) fn survey<'a, 'run>(
    units: &'run [Unit],
    finders: &'run [Finder<'a, 'run>],
) -> Vec<Surveyed<'a, 'run>> {
    let survey = |unit: &'run Unit| {
        let finder = &finders[unit.target];
        let failed = unit
            .findings()
            .into_iter()
            .filter(Finding::is_error)
            .map(|error| {
                match error.code {
                    // A chart that could not be fetched may be there on the next try.
                    Code::ToolFailed => Error::unknown([error]),
                    _ => Error::from(error),
                }
            });
        match Error::all(failed).and_then(|()| finder.in_unit(unit)) {
            Ok(uses) => Surveyed {
                unit,
                finder,
                uses,
                error: None,
            },
            Err(error) => Surveyed {
                unit,
                finder,
                uses: Vec::new(),
                error: Some(error),
            },
        }
    };
    units.par_iter().map(survey).collect()
}
