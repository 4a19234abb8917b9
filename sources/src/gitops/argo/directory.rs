//! What Argo CD takes from a folder of plain manifests.

use std::path::{Path, PathBuf};

use globset::{Glob, GlobMatcher};
use regex::regex;
use serde_json::Value;

use crate::gitops::planner::{Planner, in_the_tools_way};
use crate::json::given;
use crate::recipe::Recipe;
use crate::repository::not_rendered;
use crate::tree::walk;
use crate::{Code, Finding};

/// A file that has this anywhere is passed over.
const SKIP_MARKER: &str = "+argocd:skip-file-rendering";

const EXCLUDE_IT: &str = "name it in the Application's `directory.exclude`, or move it";

pub(super) fn directory(
    folder: PathBuf,
    settings: &Value,
    planner: &mut Planner<'_>,
) -> Result<Recipe, Finding> {
    let filter = Filter::new(&folder, settings)?;
    check_ours(&folder, settings, planner)?;
    let repository = planner.repository;
    let selection = planner.selection;
    if filter.recurses || crate::files::list(&folder).is_ok_and(|names| names.is_empty()) {
        planner
            .unit
            .caveats
            .extend(repository.lacks_submodule(&folder));
    }
    let leaves_out = |path: &Path| {
        let is_excluded = !repository.is_artifact && selection.excludes(path);
        path.ends_with(".git") || repository.is_ours(path) || is_excluded
    };
    let mut files = Vec::new();
    walk(&folder, leaves_out, |entry| {
        let path = entry.path();
        if entry.file_type().is_dir() {
            return Ok(entry.depth() == 0 || (filter.recurses && !entry.path_is_symlink()));
        }
        if !filter.takes(path) {
            return Ok(false);
        }
        let resolved = repository.resolve(path)?;
        // A file that cannot be read is listed, so that the rendering says why.
        let file = repository.read(&resolved, planner.edits).ok();
        let text = file.as_ref().map_or("", |file| file.source.text());
        if text.contains(SKIP_MARKER) {
            return Ok(false);
        }
        let shown = repository.shown(path);
        if path.extension().is_some_and(|it| it == "jsonnet") {
            planner.warn(not_rendered(format!("{} is Jsonnet", shown.display())));
        } else if regex!(r#"(?m)^apiVersion:\s*["']?preclear\.dev/"#).is_match(text) {
            planner.warn(in_the_tools_way("Argo CD", shown, EXCLUDE_IT));
        } else {
            files.push(resolved);
        }
        Ok(false)
    })?;
    Ok(Recipe::Files {
        source: folder,
        files,
    })
}

/// Argo CD would send the output's kustomization to the cluster, and fails on a sign-off, which is
/// JSON and no Kubernetes object. Neither need have been written yet.
pub(super) fn check_ours(
    folder: &Path,
    settings: &Value,
    planner: &mut Planner<'_>,
) -> Result<(), Finding> {
    let filter = Filter::new(folder, settings)?;
    let repository = planner.repository;
    for ours in &repository.ours {
        let (file, shown) = if repository.outputs.contains(ours) {
            (
                ours.join("kustomization.yaml"),
                ours.join("kustomization.yaml"),
            )
        } else {
            (ours.join("_sign-offs/0.sigstore.json"), ours.clone())
        };
        if filter.takes(&file) {
            planner.warn(in_the_tools_way(
                "Argo CD",
                repository.shown(&shown),
                EXCLUDE_IT,
            ));
        }
    }
    Ok(())
}

struct Filter {
    folder: PathBuf,
    recurses: bool,
    takes_any_extension: bool,
    include: Option<GlobMatcher>,
    exclude: Option<GlobMatcher>,
}

impl Filter {
    fn new(folder: &Path, settings: &Value) -> Result<Self, Finding> {
        let glob = |field: &str| {
            // To Argo CD `**` is only `*`, which crosses folders, so `**/` needs a folder to be there.
            let glob = given(&settings[field]).map(|it| regex!(r"\*+").replace_all(it, "*"));
            let glob = glob.as_deref().map(Glob::new).transpose();
            let glob =
                glob.map_err(|error| Finding::error(Code::RenderFailed, error.to_string()))?;
            Ok::<_, Finding>(glob.map(|glob| glob.compile_matcher()))
        };
        Ok(Self {
            folder: folder.into(),
            recurses: settings["recurse"] == true,
            takes_any_extension: settings["disableExtensionFilter"] == true,
            include: glob("include")?,
            exclude: glob("exclude")?,
        })
    }

    fn takes(&self, file: &Path) -> bool {
        let Ok(relative) = file.strip_prefix(&self.folder) else {
            return false;
        };
        let extension = file.extension().and_then(|it| it.to_str());
        (self.takes_any_extension || matches!(extension, Some("yaml" | "yml" | "json" | "jsonnet")))
            && (self.recurses || relative.iter().count() == 1)
            && self
                .include
                .as_ref()
                .is_none_or(|glob| glob.is_match(relative))
            && !self
                .exclude
                .as_ref()
                .is_some_and(|glob| glob.is_match(relative))
    }
}
