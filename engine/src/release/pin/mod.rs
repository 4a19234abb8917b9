//! Turns `app:v1` into `app:v1@sha256:…` from the approvals, with no network.

mod choose;
mod component;
mod function;
mod skip;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use preclear_model::image::Reference;
use preclear_model::{Location, Source, yaml};
use preclear_workloads::{Field, Object, Scope, Splice};

use self::choose::Chooser;
pub use self::function::pin_resource_list;
pub use self::skip::Skip;
use crate::inputs::{self, Input};
use crate::release::hidden::Places;
use crate::{Code, Error, Finding, Manifests, Result, TrustedApprovals, files};

/// Which images [`pin`] changes.
#[derive(Clone, Default)]
pub struct Options {
    /// Move each `tag@digest` to the digest that the tag is now approved with.
    pub update: bool,
    /// Images to leave as they are.
    pub skip: Vec<Skip>,
}

/// Manifests with their images pinned. Nothing has been written.
pub struct Pinned {
    /// One for each input, in order.
    pub files: Vec<PinnedFile>,
    /// An error is an image that could not be pinned. The files must then not be used.
    pub findings: Vec<Finding>,
}

/// One input with its images pinned.
pub struct PinnedFile {
    pub(crate) input: Input,
    pub(crate) result: Arc<Source>,
    /// False for a chart's values, a kustomization and the like.
    pub(crate) has_objects: bool,
    /// The objects in which some image was replaced.
    pub changed: Vec<ChangedObject>,
}

/// An object in which some image was replaced.
pub struct ChangedObject {
    /// Its kind.
    pub kind: String,
    /// The namespace that it names itself.
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
    /// Each replacement.
    pub images: Vec<Replacement>,
    location: Location,
    group: String,
    fields: Vec<Field>,
}

/// One image that was pinned.
pub struct Replacement {
    /// Where it is written.
    pub location: Location,
    /// What was written.
    pub from: String,
    /// What is written now.
    pub to: Reference,
}

/// A change to one file that is still to be made.
pub struct Update {
    /// The file.
    pub path: PathBuf,
    /// Its text now, which is empty for a new file.
    pub old: String,
    /// Its text afterwards.
    pub new: String,
    bytes: Vec<u8>,
}

impl Update {
    /// Replaces the file in one step.
    pub fn write(&self) -> Result<()> {
        Ok(files::write_atomic(&self.path, &self.bytes)?)
    }
}

/// Pins each image of the manifests. It fails only on input that cannot be read.
pub fn pin(
    trusted: &TrustedApprovals<'_>,
    manifests: &Manifests,
    options: &Options,
) -> Result<Pinned> {
    let scope = manifests.scope(trusted.policies());
    let findings = manifests.unrendered().collect();
    let mut run = Run {
        trusted,
        scope,
        options,
        findings,
        unreadable: Vec::new(),
    };
    let files = manifests
        .inputs
        .iter()
        .map(|input| run.file(input))
        .collect();
    Error::all(run.unreadable)?;
    Ok(Pinned {
        files,
        findings: run.findings,
    })
}

impl Pinned {
    /// Whether some image could not be pinned.
    pub fn has_errors(&self) -> bool {
        self.findings.iter().any(Finding::is_error)
    }

    /// Whether the input held any Kubernetes object.
    pub fn has_objects(&self) -> bool {
        self.files.iter().any(|file| file.has_objects)
    }

    /// The changes that would pin the inputs in place.
    pub fn updates(&self) -> Vec<Update> {
        let changed = self
            .files
            .iter()
            .filter(|file| file.result.text() != file.input.source.text());
        let update = |file: &PinnedFile| Update {
            path: file
                .input
                .path
                .clone()
                .unwrap_or_else(|| file.result.name().into()),
            old: file.input.source.text().into(),
            new: file.result.text().into(),
            bytes: file.bytes(),
        };
        changed.map(update).collect()
    }

    /// The change, if any, that would make this folder a Kustomize component with the pins.
    pub fn component(&self, folder: &Path) -> Result<Option<Update>> {
        component::update(folder, &self.files)
    }

    /// All the files as one YAML stream, without those that hold no object.
    pub fn stream(&self) -> String {
        let mut stream = String::new();
        for file in self.files.iter().filter(|file| file.has_objects) {
            for part in file.parts() {
                let opening = if part.starts_with("---") { "" } else { "---\n" };
                let closing = if part.ends_with('\n') { "" } else { "\n" };
                stream.extend([opening, part, closing]);
            }
        }
        stream
    }
}

impl PinnedFile {
    /// The pinned text.
    pub fn text(&self) -> &str {
        self.result.text()
    }

    /// The pinned text, in the encoding of the input.
    pub fn bytes(&self) -> Vec<u8> {
        self.input.encoding.encode(self.text())
    }

    /// JSON objects may follow each other directly, but in YAML each needs its `---`.
    fn parts(&self) -> Vec<&str> {
        let text = self.text();
        let mut bounds = vec![0];
        if text.trim_start().starts_with('{') {
            let later = yaml::manifests(&self.result)
                .flatten()
                .skip(1)
                .map(|document| document.span().start);
            bounds.extend(later.take_while(|start| text[..*start].trim_end().ends_with('}')));
        }
        bounds.push(text.len());
        bounds
            .array_windows()
            .map(|[start, end]| &text[*start..*end])
            .collect()
    }
}

struct Run<'a> {
    trusted: &'a TrustedApprovals<'a>,
    scope: Scope,
    options: &'a Options,
    findings: Vec<Finding>,
    unreadable: Vec<Finding>,
}

impl Run<'_> {
    fn file(&mut self, input: &Input) -> PinnedFile {
        let result = Arc::clone(&input.source);
        let mut file = PinnedFile {
            input: input.clone(),
            result,
            has_objects: false,
            changed: Vec::new(),
        };
        let mut splice = Splice::new(&input.source);
        for object in inputs::objects(std::slice::from_ref(input)) {
            file.has_objects = true;
            match object.and_then(|object| self.object(&object, &mut splice)) {
                Ok(changed) => file.changed.extend(changed),
                Err(error) => self.unreadable.push(error),
            }
        }
        if self.unreadable.is_empty() {
            match splice.finish() {
                Ok(result) => file.result = result.unwrap_or(file.result),
                Err(errors) => self
                    .findings
                    .extend(Error::invalid(Code::CannotPin, errors).findings),
            }
        }
        file
    }

    fn object(
        &mut self,
        object: &Object,
        splice: &mut Splice,
    ) -> Result<Option<ChangedObject>, Finding> {
        // Its controller would see a difference from its own template, and replace it without end.
        if object.controller().is_some() {
            return Ok(None);
        }
        let covering = self
            .trusted
            .iter()
            .filter(|(policy, _)| self.scope.covers(policy, object));
        let namespace = self.scope.namespace(object);
        let chooser = Chooser {
            policies: covering.collect(),
            object,
            namespace,
            options: self.options,
        };
        let mut replacements = Vec::new();
        for image in Places::Declared.images(object, self.trusted.image_paths())? {
            if !self.options.update {
                self.findings
                    .extend(self.trusted.tag_mismatch(image.text(), || image.location()));
            }
            let replaced = chooser.choose(&image).and_then(|choice| {
                choice
                    .map(|to| splice.replace(object, &image, &to).map(|()| to))
                    .transpose()
            });
            match replaced {
                Ok(None) => {}
                Ok(Some(to)) => {
                    replacements.push(Replacement {
                        location: image.location(),
                        from: image.text().into(),
                        to,
                    });
                }
                Err(mut finding) => {
                    // Under Helm and kustomize, the file and line are those of a stream nobody sees.
                    finding.message = format!("{object}: {}", finding.message);
                    self.findings
                        .push(finding.with_code(Code::CannotPin).at(image.location()));
                }
            }
        }
        Ok((!replacements.is_empty()).then(|| ChangedObject {
            kind: object.kind().into(),
            namespace: object.namespace().map(Into::into),
            name: object.name().into(),
            images: replacements,
            location: object.location(),
            group: object.group().into(),
            fields: splice.fields(object),
        }))
    }
}
