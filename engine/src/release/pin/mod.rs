//! Turns `app:v1` into `app:v1@sha256:…` from the approvals, with no network.

mod function;

use std::sync::Arc;

use preclear_model::image::{Digest, Reference};
use preclear_model::{Location, Source, yaml};
use preclear_workloads::{Image, Object, Splice};

pub use self::function::pin_resource_list;
use super::plan::{Pin, Planner, Resolved};
use super::survey::Surveyor;
use crate::inputs::{self, Input};
use crate::project::write::{Content, FileChange};
use crate::{Code, Context, Error, Finding, Manifests, Project, Result, TrustedApprovals};

/// Manifests with their images pinned. Nothing has been written.
pub struct Pinned {
    /// One for each input, in order.
    pub files: Vec<PinnedFile>,
    /// An error is an image that could not be pinned. The files must then not be used.
    pub findings: Vec<Finding>,
}

/// One input with its images pinned.
pub struct PinnedFile {
    pub input: Input,
    pub(crate) result: Arc<Source>,
    /// False for a chart's values, a kustomization and the like.
    pub(crate) has_objects: bool,
    pub replacements: Vec<Replacement>,
}

/// One image that was pinned.
pub struct Replacement {
    /// The kind of its object.
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub location: Location,
    pub from: String,
    pub to: Reference,
}

/// Pins each image of the manifests. It fails only on input that cannot be read.
pub fn pin(
    trusted: &TrustedApprovals<'_>,
    manifests: &Manifests,
    context: &Context<'_>,
) -> Result<Pinned> {
    pin_resolved(trusted, manifests, &Resolved::new(), context)
}

/// The same in a run that has looked tags up.
pub(super) fn pin_resolved(
    trusted: &TrustedApprovals<'_>,
    manifests: &Manifests,
    resolved: &Resolved,
    context: &Context<'_>,
) -> Result<Pinned> {
    let mut pinner = Pinner {
        planner: Planner {
            trusted,
            now: context.now,
            update: manifests.update,
        },
        surveyor: manifests.surveyor(trusted)?,
        manifests,
        resolved,
        findings: Vec::new(),
    };
    let files = Error::collect(manifests.inputs.iter().map(|input| pinner.file(input)))?;
    Ok(Pinned {
        files,
        findings: pinner.findings,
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

    /// The files that differ from their inputs.
    pub fn changed(&self) -> impl Iterator<Item = &PinnedFile> {
        self.files
            .iter()
            .filter(|file| file.text() != file.input.source.text())
    }

    /// Pins the inputs in place, unless one has been edited since it was read.
    pub fn write(&self, project: &Project, context: &Context<'_>) -> Result<()> {
        let mut changes = Vec::new();
        for file in self.changed() {
            let before = Some(Digest::of(file.input.bytes()));
            changes.extend(file.input.path.clone().map(|path| FileChange {
                path,
                before,
                after: Content::Bytes(file.bytes()),
            }));
        }
        let lock = project.lock(context)?;
        changes.iter().try_for_each(|change| change.check(&lock))?;
        Ok(changes.iter().try_for_each(|change| change.write(&lock))?)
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

struct Pinner<'a, 'run> {
    planner: Planner<'a, 'run>,
    surveyor: Surveyor<'a>,
    manifests: &'run Manifests,
    resolved: &'run Resolved,
    findings: Vec<Finding>,
}

impl Pinner<'_, '_> {
    fn file(&mut self, input: &Input) -> Result<PinnedFile> {
        let mut splice = Splice::new(&input.source);
        let objects = inputs::objects(std::slice::from_ref(input));
        let of_objects = Error::collect(objects.map(|object| self.object(&object?, &mut splice)))?;
        let result = splice.finish().unwrap_or_else(|errors| {
            self.findings
                .extend(Error::invalid(Code::CannotPin, errors).findings);
            None
        });
        Ok(PinnedFile {
            input: input.clone(),
            result: result.unwrap_or_else(|| Arc::clone(&input.source)),
            has_objects: !of_objects.is_empty(),
            replacements: of_objects.into_iter().flatten().collect(),
        })
    }

    fn object(
        &mut self,
        object: &Object,
        splice: &mut Splice,
    ) -> Result<Vec<Replacement>, Finding> {
        let mut replacements = Vec::new();
        for image in self.surveyor.images(object)? {
            match self.image(object, &image, splice) {
                Ok(None) => {}
                Ok(Some(to)) => replacements.push(Replacement {
                    kind: object.kind().into(),
                    namespace: self.surveyor.scope.namespace(object).into(),
                    name: object.name().into(),
                    location: image.location(),
                    from: image.text().into(),
                    to,
                }),
                Err(mut finding) => {
                    // Under Helm and kustomize, the file and line are those of a stream nobody sees.
                    finding.message = format!("{object}: {}", finding.message);
                    self.findings
                        .push(finding.with_code(Code::CannotPin).at(image.location()));
                }
            }
        }
        Ok(replacements)
    }

    /// The replacement, if one is due. A finding says why there is none, and may be a warning.
    fn image(
        &self,
        object: &Object,
        image: &Image,
        splice: &mut Splice,
    ) -> Result<Option<Reference>, Finding> {
        let may_pin = image.may_pin() && object.controller().is_none();
        if !may_pin || self.manifests.skips(image) || self.surveyor.covering(object).is_empty() {
            return Ok(None);
        }
        if object.is_parameter(image) {
            let warning = Finding::warning(
                Code::CannotPin,
                format!(
                    "{:?} is a template placeholder, left as it is",
                    image.text()
                ),
            );
            return Err(warning.help(
                "the Pod is judged when it is made, so pass an approved digest as the value",
            ));
        }
        let Some(used) = self.surveyor.use_of(object, image) else {
            return image.reference().map(|_| None);
        };
        match self.planner.pin(&used, None, self.resolved) {
            Pin::Keep => Ok(None),
            Pin::To(pinned) => splice
                .replace(object, image, &pinned)
                .map(|()| Some(pinned)),
            Pin::Missing(why) | Pin::Refused(why) => Err(why),
        }
    }
}
