//! How a run is told its images.

use std::path::{Path, PathBuf};

use preclear_model::image::Reference;
use preclear_model::{Finding, Location};

use crate::failure::Result;
use crate::inputs::{self, Input};
use crate::pinning::Skip;

/// The images to look at.
pub(crate) struct Images<'a> {
    pub manifests: &'a [Input],
    /// For objects that name none.
    pub namespace: &'a str,
    /// Named one by one, so no exception covers them.
    pub named: Vec<(Reference, Option<Location>)>,
    pub skip: &'a [Skip],
    /// A manifest's `tag@digest` stands for its tag, as it does for `pin --update`.
    pub update: bool,
}

/// How `approve` and `verify` are told their images.
#[derive(clap::Args)]
pub(crate) struct ImageArgs {
    /// Manifests: files, folders, or - for standard input
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// An image by name, whatever exceptions cover it. Repeat it for more
    #[arg(long, value_name = "REF")]
    image: Vec<Reference>,
    /// A file of images, one a line, or - for standard input
    #[arg(long, value_name = "FILE")]
    image_list: Vec<PathBuf>,
    #[command(flatten)]
    namespace: inputs::NamespaceArg,
    /// Pass over these images: a pattern, `name:tag`, or a placeholder. Repeat it for more
    #[arg(long, value_name = "PATTERN")]
    skip: Vec<Skip>,
    /// Take each `tag@digest` in the manifests as its tag, to find where that points now
    #[arg(long)]
    update: bool,
}

impl ImageArgs {
    pub(crate) fn is_empty(&self) -> bool {
        self.inputs.is_empty() && self.image.is_empty() && self.image_list.is_empty()
    }

    pub(crate) fn manifests(&self) -> Result<Vec<Input>> {
        Ok(inputs::read(&self.inputs)?)
    }

    /// Leaves out the folders that the run writes to.
    pub(crate) fn manifests_outside(&self, outputs: &[PathBuf]) -> Result<Vec<Input>> {
        Ok(inputs::read_except(&self.inputs, outputs)?)
    }

    pub(crate) fn with<'a>(&'a self, manifests: &'a [Input]) -> Result<Images<'a>> {
        let mut named: Vec<_> = self.image.iter().map(|image| (image.clone(), None)).collect();
        let mut errors = Vec::new();
        for path in &self.image_list {
            read_list(path, &mut named, &mut errors)?;
        }
        let (namespace, skip, update) = (self.namespace.get(), &*self.skip, self.update);
        let images = Images { manifests, namespace, named, skip, update };
        if errors.is_empty() { Ok(images) } else { Err(errors.into()) }
    }
}

fn read_list(
    path: &Path,
    named: &mut Vec<(Reference, Option<Location>)>,
    errors: &mut Vec<Finding>,
) -> Result<()> {
    if path.is_dir() {
        return Err(Finding::error(format!("{} is a folder, not a list", path.display())).into());
    }
    for Input { source, .. } in inputs::read(&[path.into()])? {
        let mut start = 0;
        for line in source.text().split_inclusive(['\n', '\r']) {
            let text = line.split('#').next().unwrap_or_default().trim();
            let at = source.at(start..start + line.trim_end().len());
            start += line.len();
            match text.parse() {
                Ok(image) => named.push((image, Some(at))),
                Err(_) if text.is_empty() => {}
                Err(why) => {
                    errors.push(Finding::error(format!("this is not an image: {why}")).at(at))
                }
            }
        }
    }
    Ok(())
}
