//! Which places of an object a job takes images from, and the warnings about all the others.

use preclear_model::policy::ImagePath;
use preclear_workloads::{Image, Object, Reason, known_places};

use crate::{Code, Coded, Finding};

/// Where a job looks, beside the places that are always used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Places {
    /// Only where a policy's `imagePaths` say, so that a place that Preclear has newly learnt of
    /// cannot fail a run that passed.
    #[default]
    Declared,
    /// In operators' known places too. This is for `sync`, which also renders HelmReleases and
    /// Applications, and says itself where it could not.
    AlsoKnown,
}

impl Places {
    pub(crate) fn images<'a>(
        self,
        object: &Object,
        declared: impl Iterator<Item = &'a ImagePath>,
    ) -> Result<Vec<Image>, Finding> {
        object
            .images(declared.chain(self.known()))
            .coded(Code::InvalidInput)
    }

    /// What [`Self::images`] passes over, and a Pod may yet run.
    pub(crate) fn warnings<'a>(
        self,
        object: &Object,
        declared: impl Iterator<Item = &'a ImagePath>,
    ) -> Vec<Finding> {
        let overlooked = object.overlooked(declared.chain(self.known()));
        let warnings = overlooked.into_iter().filter_map(|warning| {
            let code = match warning.reason {
                Reason::NotRendered if self == Self::AlsoKnown => return None,
                Reason::NotRendered => Code::NotRendered,
                Reason::DefaultImage => Code::ImageUnchecked,
                _ => Code::HiddenImage,
            };
            Some(warning.finding.with_code(code))
        });
        warnings.collect()
    }

    fn known<'a>(self) -> &'a [ImagePath] {
        if self == Self::AlsoKnown {
            known_places()
        } else {
            &[]
        }
    }
}
