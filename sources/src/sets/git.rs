//! The `git` generator, on the checkout.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};
use regex::regex;
use serde_json::{Value, json};

use super::language::{Language, normalize};
use crate::json::{given, items, merge, text};
use crate::repository::{Edits, Repository};
use crate::tree::is_hidden;
use crate::{Code, Finding, git};

pub(super) struct Git<'a> {
    pub repository: &'a Repository,
    pub edits: &'a Edits,
    pub language: Language,
}

impl Git<'_> {
    /// Adds the files that give parameters to `reads`.
    pub(super) fn parameters(
        &self,
        generator: &Value,
        reads: &mut Vec<PathBuf>,
    ) -> Result<Vec<Value>, Finding> {
        let revision = given(&generator["revision"]).filter(|it| git::is_fixed(it));
        self.repository
            .require_checkout(text(&generator["repoURL"]), revision)?;
        let prefix = given(&generator["pathParamPrefix"]);
        let is_of_folders = !items(&generator["directories"]).is_empty();
        let listed = items(
            &generator[if is_of_folders {
                "directories"
            } else {
                "files"
            }],
        );
        for item in listed {
            let start = text(&item["path"])
                .split(['*', '?', '['])
                .next()
                .unwrap_or_default();
            if let Some(finding) = self
                .repository
                .lacks_submodule(&self.repository.root.join(start))
            {
                return Err(finding);
            }
        }
        let wanted = globs(listed, false, is_of_folders)?;
        let excluded = globs(listed, true, is_of_folders)?;
        let is_wanted = |path: &&str| wanted.is_match(path) && !excluded.is_match(path);
        if is_of_folders {
            let folders = self.folders().into_iter().filter(is_wanted);
            return Ok(folders
                .map(|folder| self.path_parameters(folder, None, prefix))
                .collect());
        }

        let mut all = Vec::new();
        for name in self
            .repository
            .listing()
            .iter()
            .map(String::as_str)
            .filter(is_wanted)
        {
            let path = self.repository.resolve(&self.repository.root.join(name))?;
            let content = match self.repository.read_json(&path, self.edits)? {
                Value::Array(list) => list,
                Value::Null => vec![json!({})],
                one => vec![one],
            };
            if !content.iter().all(Value::is_object) {
                let message = format!("{name} holds neither a mapping nor a list of mappings");
                return Err(Finding::error(Code::RenderFailed, message));
            }
            let (folder, file) = name.rsplit_once('/').unwrap_or((".", name));
            for object in content {
                let mut parameters = self.language.shape(object);
                merge(
                    &mut parameters,
                    &self.path_parameters(folder, Some(file), prefix),
                );
                all.push(parameters);
            }
            if !reads.contains(&path) {
                reads.push(path);
            }
        }
        Ok(all)
    }

    /// Git has no empty folder, and Argo CD passes over hidden ones.
    fn folders(&self) -> BTreeSet<&str> {
        let mut folders = BTreeSet::new();
        for file in self.repository.listing() {
            let above = file.match_indices('/').map(|(end, _)| &file[..end]);
            folders.extend(above.take_while(|folder| !is_hidden(Path::new(folder))));
        }
        folders
    }

    fn path_parameters(&self, folder: &str, file: Option<&str>, prefix: Option<&str>) -> Value {
        let segments: Vec<_> = folder.split('/').collect();
        let basename = segments.last().copied().unwrap_or_default();
        let mut path = json!({"basename": basename, "basenameNormalized": normalize(basename)});
        if let Some(file) = file {
            path["filename"] = file.into();
            path["filenameNormalized"] = normalize(file).into();
        }
        let mut parameters = self.language.shape(json!({"path": path}));
        if self.language == Language::Go {
            parameters["path"]["path"] = folder.into();
            parameters["path"]["segments"] = segments.into();
        } else {
            parameters["path"] = folder.into();
            for (index, segment) in segments.into_iter().enumerate() {
                parameters[format!("path[{index}]")] = segment.into();
            }
        }
        match prefix {
            Some(prefix) => self.language.shape(json!({prefix: parameters})),
            None => parameters,
        }
    }
}

/// Folders match as in Go's `path.Match`. Files match as in `git ls-files`, where `*` crosses
/// folders and a folder stands for all that is in it. Neither has `**` or braces.
fn globs(listed: &[Value], excludes: bool, is_of_folders: bool) -> Result<GlobSet, Finding> {
    let invalid = |error: globset::Error| Finding::error(Code::RenderFailed, error.to_string());
    let mut set = GlobSet::builder();
    for item in listed
        .iter()
        .filter(|item| (item["exclude"] == true) == excludes)
    {
        let glob = regex!(r"\*+").replace_all(text(&item["path"]), "*");
        let glob = regex!("[{}]").replace_all(&glob, "[$0]");
        let mut globs = vec![glob.to_string()];
        if !is_of_folders {
            let glob = glob.trim_start_matches("./").trim_end_matches('/');
            globs = vec![glob.into()];
            if !glob.contains(['*', '?', '[']) {
                globs.push(format!("{glob}/*"));
            }
        }
        for glob in globs {
            set.add(
                GlobBuilder::new(&glob)
                    .literal_separator(is_of_folders)
                    .build()
                    .map_err(invalid)?,
            );
        }
    }
    set.build().map_err(invalid)
}
