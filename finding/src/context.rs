//! What every job takes from its caller: the time, a cache, and somewhere to report progress.

use std::path::Path;

use jiff::Timestamp;

use crate::Finding;

/// Hears how a job is going. Every method does nothing unless it is overridden.
pub trait Progress: Sync {
    /// A step such as `Verifying` starts, with this many items.
    fn start(&self, _step: &str, _items: usize) {}

    fn advance(&self) {}

    fn finish(&self) {}

    /// The job has to wait for another run that is using this folder.
    fn wait_for(&self, _folder: &Path) {}

    /// A warning or a note that stands whether or not the job goes on to succeed.
    fn remark(&self, _diagnostic: &Finding) {}
}

struct Silent;

impl Progress for Silent {}

/// The surroundings of a job.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The time at which approvals are dated, and exceptions and ages are judged.
    pub now: Timestamp,
    /// The folder that keeps fetched charts and renderings for later runs.
    pub cache: Option<&'a Path>,
    pub progress: &'a dyn Progress,
}

impl<'a> Context<'a> {
    /// A job at this time that has no cache, and reports nothing as it goes.
    pub fn at(now: Timestamp) -> Self {
        Self {
            now,
            cache: None,
            progress: &Silent,
        }
    }

    /// For a part of the job whose steps and remarks would only repeat the whole's.
    #[must_use]
    pub fn silenced(self) -> Self {
        Self {
            progress: &Silent,
            ..self
        }
    }

    pub fn remark(&self, finding: Finding) {
        self.progress.remark(&finding);
    }

    /// Runs one step. `work` calls its argument as each item is done.
    pub fn step<T>(
        &self,
        step: &str,
        items: usize,
        work: impl FnOnce(&(dyn Fn() + Sync)) -> T,
    ) -> T {
        self.progress.start(step, items);
        let result = work(&|| self.progress.advance());
        self.progress.finish();
        result
    }
}
