//! Finds the images of objects, and the policies that judge each.

use jiff::Timestamp;
use preclear_model::Location;
use preclear_model::image::{Reference, Tag};
use preclear_model::policy::{ImagePath, Lookup, Setting, UsedIn};
use preclear_workloads::{Image, Object, Reason, Scope, known_places};

use super::unseen::Unseen;
use crate::{Code, Coded, Finding, LoadedPolicy};

/// One image at one place.
#[derive(Clone)]
pub(crate) struct ImageUse<'a> {
    /// As it is written or rendered.
    pub text: String,
    pub location: Location,
    /// With the tag that the source names, which a chart may not render beside a digest.
    pub image: Reference,
    /// The tags that its source had this digest under, before the image moved to this repository.
    pub tags_elsewhere: Vec<Tag>,
    /// Whether a chart now gives this repository a pin that was written for the one before.
    pub has_moved: bool,
    /// The policies that cover its object.
    pub policies: Vec<&'a LoadedPolicy>,
    pub may_pin: bool,
    pub namespace: String,
    pub used_in: UsedIn,
}

impl<'a> ImageUse<'a> {
    pub(crate) fn setting(&self, now: Timestamp) -> Setting<'_> {
        Setting {
            namespace: &self.namespace,
            used_in: self.used_in,
            now,
        }
    }

    pub(crate) fn lookup(&self, policy: &'a LoadedPolicy) -> Lookup<'a> {
        policy.lookup(&self.image, &self.namespace, self.used_in)
    }

    /// The policies under which it needs a digest, or an approval.
    pub(crate) fn demanding(&self) -> impl Iterator<Item = &'a LoadedPolicy> {
        let policies = self.policies.iter().copied();
        policies.filter(|policy| !matches!(self.lookup(policy), Lookup::Skip))
    }

    /// Its original under each policy that could admit it as a copy of that.
    pub(crate) fn originals(&self) -> impl Iterator<Item = Reference> {
        self.policies.iter().filter_map(|policy| {
            self.image.digest()?;
            let original = policy.mirrors.original(&self.image)?;
            let rules = policy.rules_for(original.repository());
            rules
                .iter()
                .any(|rule| rule.admit.needs_approval())
                .then_some(original)
        })
    }

    /// Whether a digest or an approval is needed for it, under its own name or its original's.
    pub(crate) fn is_tracked(&self) -> bool {
        self.demanding().next().is_some() || self.originals().next().is_some()
    }

    /// An image that is in no object, in a namespace that may run it.
    pub(crate) fn anywhere(
        image: &Reference,
        policies: Vec<&'a LoadedPolicy>,
        location: &Location,
    ) -> Self {
        let rules: Vec<_> = policies
            .iter()
            .flat_map(|policy| policy.rules_for(image.repository()))
            .collect();
        let confined = rules
            .iter()
            .flat_map(|rule| &rule.only_in)
            .flat_map(|list| list.entries());
        let mut namespaces = confined.map(|glob| glob.replace(['*', '?'], "x"));
        // With no name, it is in none of the namespaces that an exception is limited to.
        let namespace = namespaces
            .find(|name| rules.iter().all(|rule| rule.permits_namespace(name)))
            .unwrap_or_default();
        Self {
            text: image.to_string(),
            location: location.clone(),
            image: image.clone(),
            tags_elsewhere: Vec::new(),
            has_moved: false,
            policies,
            may_pin: true,
            namespace,
            used_in: UsedIn::Pod,
        }
    }

    /// The image in the normal spelling, with both its tag and its digest.
    pub(crate) fn identity(&self) -> Reference {
        let image = &self.image;
        Reference::new(
            image.repository().clone(),
            image.effective_tag(),
            image.digest().cloned(),
        )
    }
}

/// Some policies, and the namespaces that objects go to.
pub(crate) struct Surveyor<'a> {
    pub policies: Vec<&'a LoadedPolicy>,
    pub scope: Scope,
}

impl<'a> Surveyor<'a> {
    /// Where the policies say that images are, and where well-known operators keep them.
    fn places(&self) -> impl Iterator<Item = &'a ImagePath> {
        let declared = self.policies.iter().flat_map(|policy| &policy.image_paths);
        declared.chain(known_places())
    }

    pub(crate) fn images(&self, object: &Object) -> Result<Vec<Image>, Finding> {
        object.images(self.places()).coded(Code::InvalidInput)
    }

    /// What [`Self::images`] passes over, and a Pod may yet run.
    pub(crate) fn overlooked(&self, object: &Object) -> Vec<Unseen> {
        let mut all = Vec::new();
        for warning in object.overlooked(self.places()) {
            let unseen = Unseen::in_object(object, warning.finding.clone());
            let missing_entry = warning.entry.to_string();
            all.push(match warning.reason {
                // This is only a guess from plain text.
                Reason::ImageText => Unseen::guessed_in(object, warning),
                Reason::PodTemplate => unseen
                    .caused_by(missing_entry)
                    .under(&self.covering(object)),
                Reason::DefaultImage => unseen.under(&self.covering(object)),
                // Its own namespace says nothing of where it deploys to.
                Reason::NotRendered => unseen.under(&self.policies),
            });
        }
        if object.injects_elsewhere() || !self.covering(object).is_empty() {
            for (injector, warning) in object.injectors() {
                all.push(Unseen::in_object(object, warning).caused_by(injector.name.into()));
            }
        }
        all
    }

    pub(crate) fn covering(&self, object: &Object) -> Vec<&'a LoadedPolicy> {
        let policies = self.policies.iter().copied();
        policies
            .filter(|policy| self.scope.covers(policy, object))
            .collect()
    }

    /// There is none for a parameter, or for text that is no reference.
    pub(crate) fn use_of(&self, object: &Object, image: &Image) -> Option<ImageUse<'a>> {
        if object.is_parameter(image) {
            return None;
        }
        Some(ImageUse {
            text: image.text().into(),
            location: image.location(),
            image: image.reference().ok()?,
            tags_elsewhere: Vec::new(),
            has_moved: false,
            policies: self.covering(object),
            // A controller would see a difference from its own template, and replace the object.
            may_pin: image.may_pin() && object.controller().is_none(),
            namespace: self.scope.namespace(object).into(),
            used_in: object.used_in(),
        })
    }
}
