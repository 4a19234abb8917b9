//! Adds to a repository's Renovate configuration, and leaves the rest of its text as it is.
//!
//! None is made where there is none: that would turn Renovate on, and its defaults read no file
//! of ours.

use std::path::Path;

use jsonc_parser::cst::{CstArray, CstInputValue, CstObject, CstRootNode};
use jsonc_parser::{ParseOptions, json};
use preclear_model::text;

use super::changes::Changes;
use super::top_of;
use crate::{Code, Context, Finding, files};

/// Where Renovate looks, in its order.
const FILES: [&str; 14] = [
    "renovate.json",
    "renovate.jsonc",
    "renovate.json5",
    ".github/renovate.json",
    ".github/renovate.jsonc",
    ".github/renovate.json5",
    ".gitlab/renovate.json",
    ".gitlab/renovate.jsonc",
    ".gitlab/renovate.json5",
    ".renovaterc",
    ".renovaterc.json",
    ".renovaterc.jsonc",
    ".renovaterc.json5",
    PACKAGE,
];
/// It counts only if it has a `renovate` field.
const PACKAGE: &str = "package.json";
/// The address that the pipeline commits under.
const PIPELINE_AUTHOR: &str = "preclear@noreply.invalid";

pub(super) struct Additions {
    /// Globs of the files that Renovate must not change, from the project's folder.
    pub left_alone: Vec<String>,
    /// Renovate gives up a branch that someone else has pushed to, unless it is told of them.
    pub has_pipeline: bool,
}

impl Additions {
    pub(super) fn add_to_configuration(
        &self,
        folder: &Path,
        changes: &mut Changes,
        context: &Context<'_>,
    ) -> Result<(), Finding> {
        let (top, below) = top_of(folder);
        let mut paths = FILES.iter().map(|name| top.join(name));
        let Some(path) = paths.find(|path| path.is_file()) else {
            return Ok(());
        };
        let before = files::read(&path)?;
        let prefix = regex::regex!(r"[\\*?\[\]{}()!#]").replace_all(&below, r"\$0");
        let globs = self.left_alone.iter();
        let globs: Vec<_> = globs.map(|glob| format!("{prefix}{glob}")).collect();
        match self.extended(&path, &before, &globs) {
            Ok(after) if after == before => {}
            Ok(after) => changes.extend(path, before, after),
            Err(_) if path.ends_with(PACKAGE) || globs.is_empty() => {}
            Err(why) => {
                let message = format!("cannot add to {}: {why}", path.display());
                let rule = serde_json::json!({"matchFileNames": globs, "enabled": false});
                let help = format!("mend it, and add to its `packageRules`: {rule}");
                context.remark(Finding::warning(Code::FileError, message).help(help));
            }
        }
        Ok(())
    }

    fn extended(&self, path: &Path, bytes: &[u8], globs: &[String]) -> Result<Vec<u8>, String> {
        let (source, encoding) = text::decode("it", bytes).map_err(|error| error.message)?;
        let root = CstRootNode::parse(source.text(), &ParseOptions::default());
        let root = root.map_err(|error| error.to_string())?;
        let mut settings = root.object_value_or_create();
        if path.ends_with(PACKAGE) {
            settings = settings.and_then(|package| package.object_value("renovate"));
        }
        let settings = settings.ok_or("it is not an object")?;

        // `ignorePaths` would take the place of a preset's, while rules add up.
        if globs.iter().any(|glob| !source.text().contains(glob)) {
            let globs = globs.iter().cloned().map(CstInputValue::String).collect();
            let globs = CstInputValue::Array(globs);
            list(&settings, "packageRules")?.append(json!({
                "description": "Preclear writes these files",
                "matchFileNames": globs,
                "enabled": false,
            }));
        }
        if self.has_pipeline && !source.text().contains(PIPELINE_AUTHOR) {
            let has_own_list = settings.get("gitIgnoredAuthors").is_some();
            if has_own_list || !extends_a_shared_preset(&settings) {
                list(&settings, "gitIgnoredAuthors")?.append(json!(PIPELINE_AUTHOR));
            }
        }
        Ok(encoding.encode(&root.to_string()))
    }
}

fn list(settings: &CstObject, name: &str) -> Result<CstArray, String> {
    let list = settings.array_value_or_create(name);
    list.ok_or_else(|| format!("its `{name}` is not a list"))
}

/// Such a preset, as in `github>acme/renovate`, may list authors that a list here would hide.
fn extends_a_shared_preset(settings: &CstObject) -> bool {
    let presets = settings.array_value("extends").map(|list| list.elements());
    let mut presets = presets.unwrap_or_default().into_iter();
    presets.any(|preset| preset.to_string().contains('>'))
}
