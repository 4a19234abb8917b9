//! The images that `--skip` names.

use std::str::FromStr;

use preclear_model::Finding;
use preclear_model::image::Reference;
use preclear_model::policy::Excepted;
use preclear_workloads::is_placeholder;

/// Images to pass over. It parses from a pattern, a `name:tag`, or a placeholder.
#[derive(Clone)]
pub enum Skip {
    /// Written as an exception's images are.
    Images(Excepted),
    /// Such as `${IMAGE}`, which a later tool fills in.
    Placeholder(String),
}

impl Skip {
    pub(crate) fn matches(&self, text: &str, image: Option<&Reference>) -> bool {
        match (self, image) {
            // Unlike an exception, this also holds `tag@digest`, to keep it from `--update`.
            (Self::Images(Excepted::Tag(repository, tag)), Some(image)) => {
                image.repository() == repository && image.effective_tag().as_ref() == Some(tag)
            }
            (Self::Images(images), image) => image.is_some_and(|image| images.matches(image)),
            (Self::Placeholder(placeholder), _) => text.contains(placeholder),
        }
    }
}

impl FromStr for Skip {
    type Err = Finding;

    fn from_str(text: &str) -> Result<Self, Finding> {
        if is_placeholder(text) {
            Ok(Self::Placeholder(text.into()))
        } else {
            text.parse().map(Self::Images)
        }
    }
}
