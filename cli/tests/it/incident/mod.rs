//! `revoke`, `except` and `apply`.

mod applying;
mod excepting;
mod revoking;

use std::collections::BTreeMap;

use crate::common::incident::{POLICY, break_the_lock, compiled, conflict};
use crate::project::Project;

fn files(project: &Project, folder: &str) -> BTreeMap<String, String> {
    let names = std::fs::read_dir(project.path(folder)).unwrap();
    let names = names.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names
        .map(|name| (name.clone(), project.read(&format!("{folder}/{name}"))))
        .collect()
}
