//! What the compiler is told of a Target's state.

use std::collections::BTreeSet;
use std::path::Path;

use preclear_compiler::InUse;
use preclear_model::image::Reference;

use super::{State, StateFile};

/// What the state in a compiled folder says. It changes no verdict, so a file that is missing or
/// damaged stops nothing here. `sync` reports a damaged one.
pub(crate) fn in_use_at(folder: &Path) -> InUse {
    StateFile::read(folder)
        .map(|file| file.state.in_use())
        .unwrap_or_default()
}

impl State {
    /// It takes only what the file will hold, so that compiling from that gives the same bytes.
    pub(crate) fn in_use(&self) -> InUse {
        let mut in_use = InUse::default();
        for (.., pins) in self.iter() {
            let add = |images: &mut BTreeSet<_>, image: &Reference| {
                images.insert(image.clone());
                if pins.is_digest_only {
                    images.insert(image.normal());
                }
            };
            for (replaced, now) in pins.groups() {
                now.iter().for_each(|image| add(&mut in_use.now, image));
                replaced
                    .iter()
                    .for_each(|image| add(&mut in_use.before, image));
            }
        }
        in_use
    }
}
