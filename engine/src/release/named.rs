//! Images that are named one by one, so that no exception covers them.

use std::path::Path;

use preclear_model::Location;
use preclear_model::image::Reference;

use crate::inputs::{self, Exclude};
use crate::{Code, Error, Finding, Result};

/// An image that is in no manifest.
#[derive(Debug, Clone)]
pub struct NamedImage {
    pub(super) image: Reference,
    pub(super) location: Option<Location>,
}

impl From<Reference> for NamedImage {
    fn from(image: Reference) -> Self {
        Self {
            image,
            location: None,
        }
    }
}

impl NamedImage {
    /// Reads a file of images, one a line, in which `#` starts a comment.
    pub fn read_list(path: &Path) -> Result<Vec<Self>> {
        if path.is_dir() {
            let message = format!("{} is a folder, not a list", path.display());
            return Err(Finding::error(Code::InvalidInput, message).into());
        }
        let mut images = Vec::new();
        let mut errors = Vec::new();
        for input in inputs::read(&[path.into()], &Exclude::default())? {
            let mut start = 0;
            for line in input.source.text().split_inclusive(['\n', '\r']) {
                let text = line.split('#').next().unwrap_or_default().trim();
                let location = input.source.at(start..start + line.trim_end().len());
                start += line.len();
                match text.parse() {
                    Ok(image) => images.push(Self {
                        image,
                        location: Some(location),
                    }),
                    Err(_) if text.is_empty() => {}
                    Err(why) => {
                        let message = format!("this is not an image: {why}");
                        errors.push(Finding::error(Code::InvalidInput, message).at(location));
                    }
                }
            }
        }
        Error::all(errors)?;
        Ok(images)
    }
}
