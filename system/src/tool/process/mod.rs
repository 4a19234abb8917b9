//! A process together with those that it has started.
//!
//! They stay in our process group, since only that may ask at the terminal for a PIN or a password.
//! So they are found by their parents' ids.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable.rs")]
mod table;

use self::table::Table;

/// The bytes that a process and its descendants have in memory.
pub(super) fn memory(id: u32) -> u64 {
    let table = Table::read();
    with_descendants(id, &table)
        .into_iter()
        .filter_map(|id| table.memory(id))
        .sum()
}

/// The caller must not have waited for it yet, or its id could be another process's by now.
pub(crate) fn kill_with_descendants(id: u32) {
    let table = Table::read();
    for id in with_descendants(id, &table) {
        table.kill(id);
    }
}

fn with_descendants(id: u32, table: &Table) -> Vec<u32> {
    let parents = table.parents();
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
