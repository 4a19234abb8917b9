//! Reads the compiled folder that is to be applied, and makes sure that it is whole.

use std::path::Path;

use preclear_compiler::KUSTOMIZATION;
use preclear_compiler::stored::Folder;
use preclear_model::{Source, yaml};

use crate::compile::compiled_files;
use crate::diagnostic::Coded;
use crate::{Code, Diagnostic};

/// The files that the kustomization lists, in its order. One that is missing or cut off is an
/// error, since its objects would otherwise be deleted from the cluster as leftovers.
pub(super) fn read(path: &Path) -> Result<Folder, Diagnostic> {
    let damaged = |what: String| {
        Diagnostic::error(Code::InvalidInput, format!("{} {what}", path.display()))
            .help("name a folder that `preclear sync` or `preclear compile` wrote, or restore it from Git")
    };
    let files = compiled_files(path)?;
    let source = |name: &str| {
        let text = files
            .get(name)
            .ok_or_else(|| damaged(format!("has no {name} that Preclear wrote")))?;
        Ok::<_, Diagnostic>(Source::new(path.join(name).display().to_string(), text))
    };

    let kustomization = yaml::documents(&source(KUSTOMIZATION)?)
        .next()
        .transpose()
        .coded(Code::InvalidInput)?;
    let listed = kustomization
        .iter()
        .filter_map(|document| document.get("resources")?.items())
        .flatten();
    let names = Vec::from_iter(listed.map(|name| name.as_str().unwrap_or_default()));
    if names.is_empty() {
        return Err(damaged("holds no admission policy".into()));
    }
    if let Some(name) = files
        .keys()
        .find(|name| *name != KUSTOMIZATION && !names.contains(&name.as_str()))
    {
        return Err(damaged(format!(
            "has {name}, which its {KUSTOMIZATION} does not list"
        )));
    }

    let sources: Vec<_> = names
        .iter()
        .map(|name| source(name))
        .collect::<Result<_, _>>()?;
    let folder = Folder::read(sources).coded(Code::InvalidInput)?;
    for name in names {
        let object_name = name.trim_end_matches(".yaml");
        let is_bound = folder
            .objects()
            .any(|object| object["spec"]["policyName"] == object_name);
        if !is_bound {
            return Err(damaged(format!("has only a part of {name}")));
        }
    }
    Ok(folder)
}
