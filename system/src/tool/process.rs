//! A process together with those that it has started.
//!
//! They stay in our process group, since only that may ask at the terminal for a PIN or a password.
//! So they are found through `/proc`, and on other systems only the first is known.

use std::fs;

/// The bytes that a process and its descendants have in memory.
pub(super) fn memory(id: u32) -> u64 {
    let resident = |id: u32| {
        let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix("VmRSS:"))?;
        line.split_whitespace().next()?.parse::<u64>().ok()
    };
    1024 * with_descendants(id)
        .into_iter()
        .filter_map(resident)
        .sum::<u64>()
}

/// The caller must not have waited for it yet, or its id could be another process's by now.
#[cfg(unix)]
pub(crate) fn kill_with_descendants(id: u32) {
    use rustix::process::{Pid, Signal, kill_process};
    for pid in with_descendants(id)
        .into_iter()
        .filter_map(|id| Pid::from_raw(id.try_into().ok()?))
    {
        // It may have ended meanwhile.
        let _ = kill_process(pid, Signal::KILL);
    }
}

fn with_descendants(id: u32) -> Vec<u32> {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let parents: Vec<(u32, u32)> = processes
        .filter_map(|entry| {
            let id = entry.file_name().to_str()?.parse().ok()?;
            Some((id, parent(id)?))
        })
        .collect();

    let mut all = vec![id];
    let mut next = 0;
    while let Some(&ancestor) = all.get(next) {
        let children = parents
            .iter()
            .filter(|(child, parent)| *parent == ancestor && *child != id);
        all.extend(children.map(|(child, _)| *child));
        next += 1;
    }
    all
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
