//! Which kinds of evidence each registry has shown in this run.
//!
//! A proxy cache that hides referrers answers just as a registry with no evidence does. One image
//! cannot tell them apart, but it is not chance when every image loses its evidence at once.

use std::collections::HashMap;
use std::sync::Mutex;

use preclear_model::image::Repository;

use crate::sync::locked;

/// By registry and by what was signed: whether any image had some, from anyone.
#[derive(Default)]
pub(crate) struct Sightings(Mutex<HashMap<(String, String), bool>>);

impl Sightings {
    pub(crate) fn note(&self, repository: &Repository, signed: &str, is_there: bool) {
        *locked(&self.0)
            .entry((repository.host().into(), signed.into()))
            .or_default() |= is_there;
    }

    /// Whether this was looked for at the repository's registry, and no image there had any.
    pub(crate) fn is_gone(&self, repository: &Repository, signed: &str) -> bool {
        locked(&self.0).get(&(repository.host().into(), signed.into())) == Some(&false)
    }
}
