//! Warns of images that [`Object::images`] does not give, and that a Pod may yet run.

mod scan;
mod text;

use std::collections::HashMap;

use preclear_model::policy::ImagePath;
use preclear_model::{Code, Finding};
use serde_json::{Value, json};

use crate::declared::{self, Ignored};
use crate::{Image, Object, known_places};

/// A warning that an object may lead to Pods whose images were not looked at.
#[derive(Debug, Clone)]
pub struct Overlooked {
    pub reason: Reason,
    /// Its help has the entry to paste, and says how to silence it.
    pub finding: Finding,
    /// The entry of `imagePaths` that ends the warning.
    pub entry: ImagePath,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    /// One of the [`known_places`] has an image, and was not among the declared places.
    KnownPlace,
    /// A kind that we do not know has containers.
    PodTemplate,
    /// An argument, a variable, a ConfigMap or a custom resource has what is plainly an image.
    ImageText,
    /// A HelmRelease or an Application, whose images show only once it is rendered.
    NotRendered,
    /// A custom resource names no image, so its operator will use one that is built into it.
    DefaultImage,
}

/// An image, with the entry that would find it.
struct Sighting {
    reason: Reason,
    image: Image,
    entry: ImagePath,
}

impl Object {
    /// What [`images`](Self::images) passes over, given the same declared places: one warning for
    /// each entry that is missing. A Secret is never looked into.
    pub fn overlooked<'a>(
        &self,
        declared: impl IntoIterator<Item = &'a ImagePath>,
    ) -> Vec<Overlooked> {
        let declared = self.entries_for(declared);
        // `images` reports an entry that does not fit its object.
        let Ok(ignored) = Ignored::new(&declared, &self.found) else {
            return Vec::new();
        };
        if self.is_rendered_in_the_cluster() {
            return Vec::from_iter(self.not_rendered(&ignored));
        }
        let mut warnings = Vec::from_iter(self.default_image(&declared));
        let mut sightings = self.in_known_places();
        sightings.extend(scan::sightings(self));
        if sightings.is_empty() {
            return warnings;
        }

        let mut seen = Seen::default();
        for image in self.images(declared).unwrap_or_default() {
            seen.insert(&image);
        }
        sightings.retain(|sighting| !ignored.has(&sighting.image) && seen.insert(&sighting.image));
        let by_entry = sightings.chunk_by(|one, next| one.entry == next.entry);
        warnings.extend(by_entry.map(|alike| self.warning(&alike[0], alike.len() - 1)));
        warnings
    }

    fn is_rendered_in_the_cluster(&self) -> bool {
        matches!(
            (self.group(), self.kind()),
            ("helm.toolkit.fluxcd.io", "HelmRelease")
                | ("argoproj.io", "Application" | "ApplicationSet")
        )
    }

    fn not_rendered(&self, ignored: &Ignored) -> Option<Overlooked> {
        self.found
            .get("spec")
            .filter(|spec| !ignored.has_value(spec))?;
        let entry = self.entry(json!({"name": self.name(), "path": "spec", "ignore": true}))?;
        let message = format!("{self} was not rendered, so its images were not seen");
        let help = format!(
            "`preclear sync` renders it. To silence this, add to the policy's `imagePaths`: {entry}"
        );
        let finding = Finding::warning(Code::NotRendered, message)
            .at(self.location())
            .help(help);
        Some(Overlooked {
            reason: Reason::NotRendered,
            finding,
            entry,
        })
    }

    fn default_image(&self, declared: &[&ImagePath]) -> Option<Overlooked> {
        let has = |field| self.node().at(field).is_some_and(|value| !value.is_null());
        let field = match (self.group(), self.kind()) {
            ("postgresql.cnpg.io", "Cluster") if !has("spec.imageCatalogRef") => "spec.imageName",
            ("postgresql.cnpg.io", "Pooler")
                if !has("spec.template") && !has("spec.pgbouncer.imageCatalogRef") =>
            {
                "spec.pgbouncer.image"
            }
            ("monitoring.coreos.com", _) if self.is_workload() => "spec.image",
            _ => return None,
        };
        let silences = |entry: &&ImagePath| entry.ignores() && entry.path.to_string() == field;
        if has(field) || declared.iter().any(silences) {
            return None;
        }
        let entry = self.entry(json!({"name": self.name(), "path": field, "ignore": true}))?;
        let message = format!("{self} leaves its image to its operator, so that was not seen");
        let help =
            format!("set `{field}`. To silence this, add to the policy's `imagePaths`: {entry}");
        let finding = Finding::warning(Code::ImageUnchecked, message)
            .at(self.location())
            .help(help);
        Some(Overlooked {
            reason: Reason::DefaultImage,
            finding,
            entry,
        })
    }

    fn in_known_places(&self) -> Vec<Sighting> {
        let mut sightings = Vec::new();
        for entry in self.entries_for(known_places()) {
            for image in declared::find(entry, &self.found).unwrap_or_default() {
                sightings.push(Sighting {
                    reason: Reason::KnownPlace,
                    image,
                    entry: entry.clone(),
                });
            }
        }
        sightings
    }

    /// An entry about this object's kind, with these other fields.
    fn entry(&self, mut fields: Value) -> Option<ImagePath> {
        fields["kind"] = self.kind().into();
        if self.group().contains('.') {
            fields["group"] = self.group().into();
        }
        ImagePath::try_from(&fields).ok()
    }

    fn warning(&self, sighting: &Sighting, others: usize) -> Overlooked {
        let Sighting {
            reason,
            image,
            entry,
        } = sighting;
        let what = match reason {
            Reason::KnownPlace => "an operator makes Pods with",
            Reason::PodTemplate => "it has a pod template with",
            _ => "it seems to name the image",
        };
        let more = if others == 0 {
            String::new()
        } else {
            format!(" and {others} more")
        };
        let message = format!(
            "{self}: {what} {:?}{more}, which nothing checks or pins",
            image.text()
        );
        let help = format!(
            "add this to the policy's `imagePaths`, with `ignore: true` if no Pod runs it: {entry}"
        );
        let finding = Finding::warning(Code::HiddenImage, message)
            .at(image.location())
            .help(help);
        Overlooked {
            reason: *reason,
            finding,
            entry: entry.clone(),
        }
    }
}

/// Images by the position of the string that holds them.
#[derive(Default)]
struct Seen(HashMap<Vec<usize>, Vec<Image>>);

impl Seen {
    /// False if it overlaps one that is there already.
    fn insert(&mut self, image: &Image) -> bool {
        let in_same_string = self.0.entry(image.holder.position.clone()).or_default();
        let is_new = !in_same_string.iter().any(|known| known.overlaps(image));
        in_same_string.extend(is_new.then(|| image.clone()));
        is_new
    }
}
