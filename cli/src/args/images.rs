//! How `approve`, `verify` and `build` are told their images.

use std::path::PathBuf;

use preclear_engine::inputs::{self, Exclude, Input};
use preclear_engine::model::image::Reference;
use preclear_engine::release::approve::Images;
use preclear_engine::release::{Manifests, NamedImage, Skip};
use preclear_engine::{Code, Finding};

use super::ManifestArgs;
use crate::exit::Result;
use crate::ui;

#[derive(clap::Args)]
pub(crate) struct ImageArgs {
    /// Read the manifests in these files or folders, or on standard input with `-`
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Take this image, whatever exceptions cover it. Repeat it for more
    #[arg(long, value_name = "REF")]
    image: Vec<Reference>,
    /// Take the images in this file, one a line, or on standard input with `-`
    #[arg(long, value_name = "FILE")]
    image_list: Vec<PathBuf>,
    #[command(flatten)]
    manifests: ManifestArgs,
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

    pub(crate) fn read(&self) -> Result<Images> {
        self.read_with(|paths, exclude| inputs::read(paths, &exclude))
    }

    pub(crate) fn read_with(
        &self,
        read: impl FnOnce(&[PathBuf], Exclude) -> Result<Vec<Input>>,
    ) -> Result<Images> {
        let manifests = Manifests {
            namespace: self.manifests.namespace.clone(),
            skip: self.skip.clone(),
            update: self.update,
            ..Manifests::new(read(&self.inputs, self.manifests.exclude.get()?)?)
        };
        let mut named: Vec<_> = self.image.iter().cloned().map(NamedImage::from).collect();
        for path in &self.image_list {
            let listed = NamedImage::read_list(path)?;
            if listed.is_empty() {
                let message = format!(
                    "{} lists no image, so nothing was checked from it",
                    path.display()
                );
                let warning = Finding::warning(Code::NothingChecked, message);
                ui::finding(&warning.help("check the command that wrote it"));
            }
            named.extend(listed);
        }
        Ok(Images { manifests, named })
    }
}
