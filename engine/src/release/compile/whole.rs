//! Makes sure that a compiled folder has lost no file, and no part of one.

use std::collections::BTreeMap;
use std::path::Path;

use preclear_compiler::KUSTOMIZATION;
use preclear_compiler::stored::Folder;
use preclear_model::{Source, yaml};

use super::compiled_files;
use crate::{Code, Coded, Finding};

/// The text of each of our files, by name.
type Texts = BTreeMap<String, String>;

/// The files that the kustomization lists, in its order. One that is missing or cut off is an
/// error, since its objects would otherwise be deleted from a cluster as leftovers.
pub(crate) fn read(path: &Path) -> Result<Folder, Finding> {
    let texts = compiled_files(path)?;
    if !texts.contains_key(KUSTOMIZATION) {
        return Err(lacks(path, KUSTOMIZATION));
    }
    let names = listed(path, &texts)?;
    if names.is_empty() {
        return Err(damaged(path, "holds no admission policy"));
    }
    if let Some(name) = texts
        .keys()
        .find(|name| *name != KUSTOMIZATION && !names.contains(name))
    {
        return Err(damaged(
            path,
            &format!("has {name}, which its {KUSTOMIZATION} does not list"),
        ));
    }
    let sources = names
        .iter()
        .map(|name| Source::new(path.join(name).display().to_string(), &texts[name]));
    let folder = Folder::read(sources).coded(Code::InvalidInput)?;
    check_bound(path, &texts, &folder)?;
    Ok(folder)
}

/// The names that the kustomization lists, if there is one. Each is among the texts.
pub(crate) fn listed(path: &Path, texts: &Texts) -> Result<Vec<String>, Finding> {
    let Some(text) = texts.get(KUSTOMIZATION) else {
        return Ok(Vec::new());
    };
    let source = Source::new(path.join(KUSTOMIZATION).display().to_string(), text);
    let kustomization = yaml::documents(&source)
        .next()
        .transpose()
        .coded(Code::InvalidInput)?;
    let resources = kustomization
        .iter()
        .filter_map(|document| document.get("resources")?.items());
    let names = resources
        .flatten()
        .map(|name| name.as_str().unwrap_or_default().to_owned());
    let names: Vec<_> = names.into_iter().collect();
    match names.iter().find(|name| !texts.contains_key(*name)) {
        Some(name) => Err(lacks(path, name)),
        None => Ok(names),
    }
}

/// A file ends with its binding, so one that has none was cut off.
pub(crate) fn check_bound(path: &Path, texts: &Texts, folder: &Folder) -> Result<(), Finding> {
    for name in texts.keys().filter(|name| *name != KUSTOMIZATION) {
        let object_name = name.trim_end_matches(".yaml");
        if !folder
            .objects()
            .iter()
            .any(|object| object["spec"]["policyName"] == object_name)
        {
            return Err(damaged(path, &format!("has only a part of {name}")));
        }
    }
    Ok(())
}

fn lacks(path: &Path, name: &str) -> Finding {
    damaged(path, &format!("has no {name} that Preclear wrote"))
}

fn damaged(path: &Path, what: &str) -> Finding {
    Finding::error(Code::InvalidInput, format!("{} {what}", path.display())).help(
        "name a folder that `preclear sync` or `preclear compile` wrote, or restore it from Git",
    )
}
