//! The places from which well-known operators take the images of their Pods.

use std::sync::LazyLock;

use preclear_model::policy::ImagePath;
use preclear_model::{Finding, Source, yaml};

#[expect(
    clippy::expect_used,
    reason = "the file is part of the program, and tests read it"
)]
static KNOWN: LazyLock<Vec<ImagePath>> = LazyLock::new(|| read().expect("known.yaml is valid"));

/// Entries in the form of a policy's `imagePaths`. Pass them to
/// [`Object::images`](crate::Object::images), after the policy's own.
pub fn known_places() -> &'static [ImagePath] {
    &KNOWN
}

fn read() -> Result<Vec<ImagePath>, Finding> {
    let source = Source::new("known.yaml", include_str!("known.yaml"));
    let mut places = Vec::new();
    for list in yaml::documents(&source) {
        for entry in list?.items().unwrap_or_default() {
            places.push(ImagePath::try_from(&entry.to_json())?);
        }
    }
    Ok(places)
}
