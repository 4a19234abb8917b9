//! The running processes, as `/proc` shows them.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

pub(super) struct Table;

impl Table {
    pub(super) fn read() -> Self {
        Self
    }

    /// Each process's id, and its parent's.
    pub(super) fn parents(&self) -> Vec<(u32, u32)> {
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        processes
            .filter_map(|entry| {
                let id = entry.file_name().to_str()?.parse().ok()?;
                Some((id, parent(id)?))
            })
            .collect()
    }

    pub(super) fn memory(&self, id: u32) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix("VmRSS:"))?;
        let kibibytes: u64 = line.split_whitespace().next()?.parse().ok()?;
        Some(1024 * kibibytes)
    }

    pub(super) fn kill(&self, id: u32) {
        if let Some(pid) = id.try_into().ok().and_then(Pid::from_raw) {
            // It may have ended meanwhile.
            let _ = kill_process(pid, Signal::KILL);
        }
    }
}

fn parent(id: u32) -> Option<u32> {
    let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
    // Its name is in parentheses and may hold anything. Its state and its parent follow.
    let stat = String::from_utf8_lossy(&stat);
    stat.rsplit_once(')')?
        .1
        .split_whitespace()
        .nth(1)?
        .parse()
        .ok()
}
