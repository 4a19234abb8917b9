//! Brings back the records and sign-offs that a revert has deleted. They are signed already, so
//! that needs no key, and they are trusted no more than any other file.

use std::collections::BTreeMap;
use std::path::PathBuf;

use preclear_model::policy::Need;
use preclear_verifier::sign_off::SignOff;

use super::{Records, SIGN_OFFS};
use crate::approvals::retention::ImageSet;
use crate::project::git::Git;
use crate::{Finding, files};

/// Files that a run reads as if they were there, and then writes.
pub(crate) type Restored = BTreeMap<PathBuf, Vec<u8>>;

impl Records<'_> {
    /// A revert brings back a record that retention had removed, but not its sign-off if another
    /// release has deleted that since.
    pub(crate) fn lost_sign_offs(&self, git: &Git) -> Result<Restored, Finding> {
        let mut unsigned: Vec<_> = self.rejected.iter().map(|record| &record.content).collect();
        unsigned.retain(|content| {
            !self
                .sign_offs
                .iter()
                .any(|file| file.covers.contains(content))
        });
        let mut restored = Restored::new();
        if unsigned.is_empty() {
            return Ok(restored);
        }
        for (path, bytes) in git.deleted_from(&self.folder.join(SIGN_OFFS))? {
            let covers_one = |sign_off: SignOff| {
                sign_off
                    .subjects()
                    .iter()
                    .any(|it| unsigned.contains(&&it.digest))
            };
            if !path.exists() && SignOff::parse(&bytes).is_ok_and(covers_one) {
                restored.insert(path, bytes);
            }
        }
        Ok(restored)
    }

    /// The files of an earlier version of this folder that approve a wanted image, where this
    /// version has no approval of it, and they would still count.
    pub(crate) fn lost_records(
        &self,
        earlier: &Records<'_>,
        wanted: &ImageSet,
    ) -> Result<Restored, Finding> {
        let mut restored = Restored::new();
        for stored in earlier.stored() {
            let (record, entry) = (&stored.record, &stored.record.entry);
            if self
                .stored_for(&entry.repository, &entry.digest)
                .next()
                .is_some()
                || !wanted.has(entry)
            {
                continue;
            }
            let (Some(content), Need::Approval(requirements)) =
                (&stored.content, self.policy.need(&entry.repository))
            else {
                continue;
            };
            if entry.requirements != requirements.hash() && !record.still_meets(&requirements) {
                continue;
            }
            let sign_offs = earlier
                .sign_offs
                .iter()
                .filter(|file| file.covers.contains(content));
            for from in sign_offs.map(|file| &file.path).chain([&stored.path]) {
                let to = self
                    .folder
                    .join(from.strip_prefix(&earlier.folder).unwrap_or(from));
                if !to.exists() {
                    restored.insert(to, files::read(from)?);
                }
            }
        }
        Ok(restored)
    }
}
