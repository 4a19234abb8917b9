//! Flux's image automation, which rewrites each value that a `$imagepolicy` comment marks.
//!
//! It must neither take a pin away on each run, nor raise a tag and leave the old digest.

use std::collections::HashSet;
use std::ops::Range;
use std::path::PathBuf;

use preclear_model::image::Reference;
use regex::regex;

use super::places::{File, Places};
use crate::compare::images;
use crate::inputs;
use crate::repository::Edits;
use crate::{Code, Finding, Sources, Unit, files};

/// A marked value.
struct Marker<'a> {
    value: &'a str,
    span: Range<usize>,
    /// `namespace:name` of the ImagePolicy.
    policy: &'a str,
    /// `tag`, `digest` or `name`. It is empty where the whole image is written.
    part: &'a str,
}

fn markers(text: &str) -> impl Iterator<Item = Marker<'_>> {
    let marked = regex!(
        r#"([^\s"']*)["']?[ \t]+#[ \t]*\{[ \t]*"\$imagepolicy"[ \t]*:[ \t]*"([^":]+:[^":]+):?(\w*)""#
    );
    marked.captures_iter(text).map(|found| {
        let (_, [value, policy, part]) = found.extract();
        let start = found.get_match().start();
        Marker {
            value,
            span: start..start + value.len(),
            policy,
            part,
        }
    })
}

/// Whether the tag at an offset is marked, and so is a field for its digest.
pub(super) fn has_digest_apart(file: &File, at: usize) -> bool {
    let tag = markers(file.text()).find(|marker| marker.span.contains(&at));
    tag.is_some_and(|tag| {
        markers(file.text()).any(|it| (it.policy, it.part) == (tag.policy, "digest"))
    })
}

pub(super) struct Automation<'a> {
    sources: &'a Sources,
    edits: &'a Edits,
    marked_files: HashSet<&'a PathBuf>,
    /// The Target and the `namespace:name` of each ImagePolicy that finds digests.
    reflecting: HashSet<(usize, String)>,
}

impl<'a> Automation<'a> {
    pub(super) fn new(sources: &'a Sources, edits: &'a Edits) -> Self {
        let reads = sources.units.iter().flat_map(|unit| &unit.rendered.reads);
        let mut marked_files: HashSet<_> = reads.filter(|path| files::is_yaml(path)).collect();
        marked_files.retain(|path| {
            let file = sources.renderer.repository.read(path, edits);
            file.is_ok_and(|file| file.source.text().contains("$imagepolicy"))
        });

        let mut reflecting = HashSet::new();
        for unit in sources.units.iter().filter(|_| !marked_files.is_empty()) {
            for object in inputs::objects(unit.inputs()).flatten() {
                if (object.group(), object.kind()) == ("image.toolkit.fluxcd.io", "ImagePolicy")
                    && let Some("Always" | "IfNotPresent") =
                        object.to_json()["spec"]["digestReflectionPolicy"].as_str()
                {
                    let namespace = object.namespace().unwrap_or(&unit.namespace);
                    reflecting.insert((unit.target, format!("{namespace}:{}", object.name())));
                }
            }
        }
        Self {
            sources,
            edits,
            marked_files,
            reflecting,
        }
    }

    /// An error for each marker that would undo a pin of this unit.
    pub(super) fn conflicts(&self, unit: &Unit) -> Vec<Finding> {
        let mut reads = self
            .sources
            .lineage(unit)
            .into_iter()
            .flat_map(|it| &it.rendered.reads);
        if self.marked_files.is_empty() || !reads.any(|path| self.marked_files.contains(path)) {
            return Vec::new();
        }
        let mut pinned: Vec<_> = images(unit.inputs())
            .iter()
            .map(|it| unit.meant(it))
            .collect();
        pinned.retain(|image| image.digest().is_some());
        let mut places = Places::anywhere(self.sources, unit);
        places.reread(self.edits);

        let mut errors = Vec::new();
        for file in &places.files {
            for marker in markers(file.text()).filter(|it| file.is_about_images(it.span.start)) {
                let conflict = |image| self.conflict(&marker, image, &places);
                if let Some(error) = pinned.iter().find_map(conflict) {
                    errors.push(error.at(file.input.source.at(marker.span.clone())));
                }
            }
        }
        errors
    }

    fn conflict(
        &self,
        marker: &Marker<'_>,
        image: &Reference,
        places: &Places<'_>,
    ) -> Option<Finding> {
        let (tag, digest) = (image.tag()?.as_str(), image.digest()?.as_str());
        let pin = format!("{tag}@{digest}");
        let hex = digest.rsplit(':').next()?;
        let policy = marker.policy;
        let texts = || places.files.iter().map(File::text);
        let is_reflected = self
            .reflecting
            .contains(&(places.unit.target, policy.into()));
        let is_digest_marked = texts()
            .flat_map(markers)
            .any(|it| (it.policy, it.part, it.value) == (policy, "digest", digest));
        // The digest is then a value of its own, which stays when the tag is raised.
        let stands_alone =
            || !texts().any(|text| text.contains(&pin)) && texts().any(|text| text.contains(hex));

        let harm = match marker.part {
            "" if marker.value.ends_with(&pin) && !is_reflected => "drop the pin",
            "tag" if marker.value == pin => "drop the pin",
            "tag" if marker.value == tag && is_digest_marked && !is_reflected => "drop the pin",
            "tag" if marker.value == tag && !is_digest_marked && stands_alone() => {
                "raise the tag and leave the old digest"
            }
            _ => return None,
        };
        let mut steps = Vec::new();
        if !is_reflected {
            steps.push(format!(
                "give the ImagePolicy {} `digestReflectionPolicy: IfNotPresent`, and have it in the Target's sources",
                policy.replace(':', "/")
            ));
        }
        let digest_marker = format!(r#"`# {{"$imagepolicy": "{policy}:digest"}}`"#);
        if marker.part == "tag" && !is_digest_marked {
            steps.push(format!(
                "keep the digest in a `digest` field with the marker {digest_marker}"
            ));
        } else if marker.part.is_empty() {
            steps.push(format!(
                "this marker then writes the digest too, as {digest_marker} would"
            ));
        }
        let message = format!(
            "Flux's image automation would {harm} of {}",
            image.unpinned()
        );
        Some(Finding::error(Code::CannotPin, message).help(steps.join("; ")))
    }
}
