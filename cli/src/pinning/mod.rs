//! Pins the images of manifests from the locks. `pin`, `krm` and `build` share it.

mod choose;
mod skip;

use std::sync::Arc;

use preclear_model::image::Reference;
use preclear_model::lock::Approvals;
use preclear_model::policy::Policy;
use preclear_model::{Finding, Location, Severity, Source};
use preclear_workloads::{Field, Object, Scope, Splice, objects};

use self::choose::Chooser;
pub(crate) use self::skip::Skip;
use crate::failure::Result;
use crate::inputs::{self, Input};
use crate::policies::{self, Loaded};

/// A policy, with what it may take from its locks.
type Trusted<'a> = (&'a Policy, &'a Approvals);

#[derive(clap::Args, Default)]
pub(crate) struct Options {
    /// Move each `tag@digest` to the digest that the lock now has for the tag
    #[arg(long)]
    pub update: bool,
    /// Leave these images as they are: a pattern, `name:tag`, or a placeholder. Repeat it for more
    #[arg(long, value_name = "PATTERN")]
    pub skip: Vec<Skip>,
}

pub(crate) struct Pinned<'a> {
    /// One for each input, in order.
    pub files: Vec<File<'a>>,
    /// An error is an image that could not be pinned. The files must then not be used.
    pub findings: Vec<Finding>,
}

pub(crate) struct File<'a> {
    pub input: &'a Input,
    /// The text with its images pinned.
    pub result: Arc<Source>,
    /// False for a chart's values, a kustomization and the like.
    pub has_objects: bool,
    pub changed: Vec<Changed>,
}

/// An object in which some image was replaced.
pub(crate) struct Changed {
    pub location: Location,
    pub group: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub images: Vec<Replaced>,
    pub fields: Vec<Field>,
}

pub(crate) struct Replaced {
    pub location: Location,
    pub from: String,
    pub to: Reference,
}

impl Pinned<'_> {
    pub(crate) fn has_errors(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity == Severity::Error)
    }
}

impl File<'_> {
    /// The result, in the encoding of the input.
    pub(crate) fn bytes(&self) -> Vec<u8> {
        self.input.encoding.encode(self.result.text())
    }
}

/// Writes nothing. It fails on input that cannot be read. `namespace` is for objects with none.
pub(crate) fn pin<'a>(
    inputs: &'a [Input],
    policies: &[Loaded],
    approvals: &[Approvals],
    namespace: &str,
    options: &Options,
) -> Result<Pinned<'a>> {
    let scope = inputs::scope(inputs, namespace, policies);
    let policies = &policies::with_approvals(policies, approvals);
    let mut run = Run { policies, scope, options, findings: Vec::new(), unreadable: Vec::new() };
    let files = inputs.iter().map(|input| run.file(input)).collect();
    if run.unreadable.is_empty() {
        Ok(Pinned { files, findings: run.findings })
    } else {
        Err(run.unreadable.into())
    }
}

struct Run<'a> {
    policies: &'a [Trusted<'a>],
    scope: Scope,
    options: &'a Options,
    findings: Vec<Finding>,
    unreadable: Vec<Finding>,
}

impl Run<'_> {
    fn file<'a>(&mut self, input: &'a Input) -> File<'a> {
        let result = Arc::clone(&input.source);
        let mut file = File { input, result, has_objects: false, changed: Vec::new() };
        let mut splice = Splice::new(&input.source);
        for object in objects(&input.source) {
            file.has_objects = true;
            match object.and_then(|object| self.object(&object, &mut splice)) {
                Ok(changed) => file.changed.extend(changed),
                Err(error) => self.unreadable.push(error),
            }
        }
        if self.unreadable.is_empty() {
            match splice.finish() {
                Ok(result) => file.result = result.unwrap_or(file.result),
                Err(errors) => self.findings.extend(errors),
            }
        }
        file
    }

    fn object(
        &mut self,
        object: &Object,
        splice: &mut Splice,
    ) -> std::result::Result<Option<Changed>, Finding> {
        // Its controller would see a difference from its own template, and replace it without end.
        if object.controller().is_some() {
            return Ok(None);
        }
        let images = object.images(self.policies.iter().flat_map(|(it, _)| &it.image_paths))?;
        let covering = self.policies.iter().filter(|(policy, _)| self.scope.covers(policy, object));
        let chooser = Chooser {
            policies: covering.copied().collect(),
            object,
            namespace: self.scope.namespace(object),
            options: self.options,
        };
        let mut replaced = Vec::new();
        for image in images {
            let outcome = chooser.choose(&image).and_then(|choice| {
                choice.map(|to| splice.replace(object, &image, &to).map(|()| to)).transpose()
            });
            match outcome {
                Ok(None) => {}
                Ok(Some(to)) => {
                    replaced.push(Replaced {
                        location: image.location(),
                        from: image.text().into(),
                        to,
                    });
                }
                // Under Helm and kustomize, the file and line are those of a stream nobody sees.
                Err(finding) => {
                    let message = format!("{object}: {}", finding.message);
                    self.findings.push(Finding { message, ..finding }.at(image.location()));
                }
            }
        }
        Ok((!replaced.is_empty()).then(|| Changed {
            location: object.location(),
            group: object.group().into(),
            kind: object.kind().into(),
            namespace: object.namespace().map(Into::into),
            name: object.name().into(),
            images: replaced,
            fields: splice.fields(object),
        }))
    }
}
