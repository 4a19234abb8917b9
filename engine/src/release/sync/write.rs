//! Writes what a `sync` has worked out, or under `--check` names it.

use std::path::PathBuf;

use preclear_sources::FileEdit;

use super::stages::Stages;
use super::{Report, out_of_date};
use crate::approvals::{Restored, Store};
use crate::project::write::{Content, FileChange};
use crate::release::compile::FolderChange;
use crate::release::state::State;
use crate::release::targets::RenderedTarget;
use crate::{Failure, Result};

/// The files that change beside the new approvals, in the order in which they are written. So the next
/// run finishes the work wherever this one is cut off.
pub(super) struct Changes {
    /// Sign-offs, and then the records that they cover.
    restored: Vec<FileChange>,
    /// A pin that is not known to follow its chart's tag would pass for the team's own choice, so
    /// the state says so first.
    followed: Vec<FileChange>,
    /// Until the state is written, it still has the digests that the pins overwrite.
    pins: Vec<FileChange>,
    states: Vec<FileChange>,
    folders: Vec<FolderChange>,
}

impl Changes {
    pub(super) fn new(
        restored: &Restored,
        edits: Vec<FileEdit>,
        states: &[(&RenderedTarget<'_>, State)],
        folders: Vec<FolderChange>,
    ) -> Self {
        let pins = edits.into_iter().map(|edit| FileChange {
            path: edit.path,
            before: edit.before,
            after: edit.after.into(),
        });
        let restored = restored.iter().map(|(path, bytes)| FileChange {
            path: path.clone(),
            before: None,
            after: Content::Bytes(bytes.clone()),
        });
        let mut restored: Vec<_> = restored.collect();
        restored.sort_by_key(|file| {
            file.path
                .extension()
                .is_some_and(|extension| extension == "yaml")
        });
        let mut changes = Self {
            restored,
            followed: Vec::new(),
            pins: pins.collect(),
            states: Vec::new(),
            folders,
        };
        for (RenderedTarget { state_file, .. }, state) in states {
            let with_followed = state_file.state.with_followed_of(state);
            if let Some(change) = state_file.change_to(state) {
                if with_followed != state_file.state {
                    changes
                        .followed
                        .extend(state_file.change_to(&with_followed));
                }
                changes.states.push(change);
            }
        }
        changes
    }

    fn paths(&self) -> Vec<PathBuf> {
        let files = self
            .restored
            .iter()
            .chain(&self.pins)
            .chain(&self.states)
            .map(|file| file.path.clone());
        files
            .chain(self.folders.iter().flat_map(FolderChange::paths))
            .collect()
    }
}

impl Stages<'_, '_> {
    pub(super) fn write(
        &self,
        store: &Store<'_>,
        changes: Changes,
        report: &mut Report,
    ) -> Result<()> {
        report.changed = changes.paths();
        if self.options.check {
            for path in &report.changed {
                report
                    .remarks
                    .push(out_of_date(format!("{} is out of date", path.display())));
                report.failure = Some(Failure::Refused);
            }
            return Ok(());
        }

        if let Some(base) = self.base {
            base.expect_may_sign(store)?;
        }
        let approvals = store.sign(&self.options.signing)?.expect_all()?;
        let lock = store.project.lock(self.context)?;
        let Changes {
            restored,
            followed,
            pins,
            states,
            folders,
        } = &changes;
        pins.iter()
            .chain(states)
            .try_for_each(|file| file.check(&lock))?;
        folders.iter().try_for_each(|folder| folder.check(&lock))?;

        restored.iter().try_for_each(|file| file.write(&lock))?;
        report.approvals.written = approvals.write(&lock)?;
        report
            .changed
            .splice(..0, report.approvals.written.iter().map(Into::into));
        followed
            .iter()
            .chain(pins)
            .chain(states)
            .try_for_each(|file| file.write(&lock))?;
        Ok(folders.iter().try_for_each(|folder| folder.write(&lock))?)
    }
}
