//! The running processes, on a system that has no `/proc`.

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

pub(super) struct Table(System);

impl Table {
    pub(super) fn read() -> Self {
        let mut system = System::new();
        let details = ProcessRefreshKind::nothing().without_tasks().with_memory();
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
        Self(system)
    }

    /// Each process's id, and its parent's.
    pub(super) fn parents(&self) -> Vec<(u32, u32)> {
        let mut parents = Vec::new();
        for (id, process) in self.0.processes() {
            let parent = process.parent().and_then(|id| self.0.process(id));
            // On Windows an orphan keeps its parent's id, which a later process may be given.
            if let Some(parent) = parent.filter(|it| it.start_time() <= process.start_time()) {
                parents.push((id.as_u32(), parent.pid().as_u32()));
            }
        }
        parents
    }

    pub(super) fn memory(&self, id: u32) -> Option<u64> {
        Some(self.0.process(Pid::from_u32(id))?.memory())
    }

    pub(super) fn kill(&self, id: u32) {
        if let Some(process) = self.0.process(Pid::from_u32(id)) {
            process.kill();
        }
    }
}
