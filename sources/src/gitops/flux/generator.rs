//! The artifacts that an ArtifactGenerator puts together.

use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use globset::GlobSet;
use regex::{Regex, regex};
use serde_json::Value;
use walkdir::WalkDir;

use super::fields::ARTIFACT_GENERATOR;
use super::source;
use crate::artifact::{Artifact, Origin};
use crate::gitops::planner::{Planner, missing, namespace_of};
use crate::json::{given, items, text};
use crate::tree::{from_top, pattern};
use crate::{Code, Finding};

const GLOB_CHARACTERS: [char; 3] = ['*', '?', '['];

/// One entry of an artifact's `copy`.
pub(super) struct Operation<'a> {
    /// A reference to where it copies from.
    pub source: &'a Value,
    /// A path or a glob there.
    pub from: String,
    /// A path in the artifact.
    pub to: String,
    pub strategy: String,
    exclude: Vec<String>,
}

/// How the ExternalArtifact of a reference is made.
pub(super) fn operations<'a>(
    reference: &Value,
    namespace: &str,
    planner: &mut Planner<'a>,
) -> Result<Vec<Operation<'a>>, Finding> {
    let namespace = namespace_of(reference, namespace);
    let name = text(&reference["name"]);
    let may_make_it = |spec: &Value| {
        spec.get("pathPattern").is_some()
            || items(&spec["artifacts"])
                .iter()
                .any(|it| it["name"] == name)
    };
    let generators = planner.all(|resource, its_namespace| {
        resource.kind == "ArtifactGenerator"
            && its_namespace == namespace
            && may_make_it(&resource.json["spec"])
    });
    for (generator, _) in generators {
        let spec = &generator["spec"];
        for captures in captures(spec, namespace, planner)? {
            let filled = |value: &Value| {
                let text = text(value).to_owned();
                captures
                    .iter()
                    .fold(text, |text, (key, value)| text.replace(key, value))
            };
            let mut artifacts = items(&spec["artifacts"]).iter();
            let Some(artifact) = artifacts.find(|it| filled(&it["name"]).to_lowercase() == name)
            else {
                continue;
            };
            planner.check(&ARTIFACT_GENERATOR, spec, "ArtifactGenerator spec.");
            let operation = |copy: &Value| {
                let (source, from) = aliased(spec, &filled(&copy["from"]))?;
                Ok(Operation {
                    source,
                    from,
                    to: filled(&copy["to"]).trim_start_matches("@artifact/").into(),
                    strategy: given(&copy["strategy"]).unwrap_or("Overwrite").into(),
                    exclude: items(&copy["exclude"]).iter().map(filled).collect(),
                })
            };
            return items(&artifact["copy"]).iter().map(operation).collect();
        }
    }
    planner.misses_an_object = true;
    Err(missing(reference))
}

/// The source and the path of `@alias/path`.
fn aliased<'a>(spec: &'a Value, written: &str) -> Result<(&'a Value, String), Finding> {
    let (alias, path) = written
        .trim_start_matches('@')
        .split_once('/')
        .unwrap_or_default();
    let source = items(&spec["sources"])
        .iter()
        .find(|it| it["alias"] == alias);
    let source = source.ok_or_else(|| {
        Finding::error(
            Code::RenderFailed,
            format!("its ArtifactGenerator has no source for {written:?}"),
        )
    })?;
    Ok((source, path.into()))
}

/// For each folder that a `pathPattern` matches, every `{name}` in that with its text.
fn captures(
    spec: &Value,
    namespace: &str,
    planner: &mut Planner<'_>,
) -> Result<Vec<Vec<(String, String)>>, Finding> {
    let Some(written) = given(&spec["pathPattern"]) else {
        return Ok(vec![Vec::new()]);
    };
    let (source, path) = aliased(spec, written)?;
    let artifact = source::repository(source, namespace, planner)?;
    let name = regex!(r"\{\w+\}");
    let literals: Vec<_> = name.split(&path).map(regex::escape).collect();
    let matcher = Regex::new(&format!("^{}$", literals.join("([^/]+)")));
    let matcher = matcher.map_err(|cause| Finding::error(Code::RenderFailed, cause.to_string()))?;
    let mut all = Vec::new();
    for folder in expand(&artifact, &name.replace_all(&path, "*"))? {
        let folder = folder.to_string_lossy().replace(MAIN_SEPARATOR, "/");
        if let Some(found) = matcher.captures(&folder) {
            let pairs = name.find_iter(&path).zip(found.iter().skip(1).flatten());
            all.push(
                pairs
                    .map(|(key, text)| (key.as_str().into(), text.as_str().into()))
                    .collect(),
            );
        }
    }
    Ok(all)
}

pub(super) fn artifact(
    reference: &Value,
    namespace: &str,
    planner: &mut Planner<'_>,
) -> Result<Artifact, Finding> {
    let mut artifact = Artifact::default();
    for operation in operations(reference, namespace, planner)? {
        let to = from_top(&operation.to);
        match source::repository(
            operation.source,
            namespace_of(reference, namespace),
            planner,
        ) {
            Ok(source) => operation.copy(&source, &mut artifact)?,
            Err(why) => artifact.add(source::unknown(operation.source, &why), &to),
        }
    }
    Ok(artifact)
}

impl Operation<'_> {
    /// As source-watcher's builder, which is like `cp -r`.
    fn copy(&self, source: &Artifact, artifact: &mut Artifact) -> Result<(), Finding> {
        let to = from_top(&self.to);
        let is_folder = |artifact: &Artifact, path: &Path| !artifact.names_in(path).is_empty();
        let mut copies = Vec::new();
        match self.from.strip_suffix("/**") {
            Some(folder) if !folder.contains(GLOB_CHARACTERS) => {
                copies.push((from_top(folder), to))
            }
            _ if self.from.contains(GLOB_CHARACTERS) => {
                for from in expand(source, &self.from)? {
                    copies.push((from.clone(), to.join(from)));
                }
            }
            _ => {
                let from = from_top(&self.from);
                let goes_inside = self.to.is_empty()
                    || self.to.ends_with('/')
                    || is_folder(source, &from)
                    || is_folder(artifact, &to);
                let name = from.file_name().filter(|_| goes_inside);
                copies.push((from.clone(), name.map_or(to.clone(), |name| to.join(name))));
            }
        }
        let excluded = self.excluded()?;
        for (from, to) in copies {
            let is_plain = match self.strategy.as_str() {
                "Overwrite" => true,
                "Merge" => is_folder(source, &from) || matches!(artifact.find(&to), Ok(None)),
                _ => false,
            };
            if is_plain {
                artifact.add(self.without(&excluded, source.below(&from), &from), &to);
            } else {
                let why = format!(
                    "its ArtifactGenerator makes {:?} by the strategy {}",
                    self.to, self.strategy
                );
                let all_of_it = if self.strategy == "Merge" {
                    to
                } else {
                    from_top(&self.to)
                };
                artifact.add(Artifact::of(Origin::Unknown(why)), &all_of_it);
            }
        }
        Ok(())
    }

    /// A glob with no `/` matches a name at any depth.
    fn excluded(&self) -> Result<GlobSet, Finding> {
        let mut set = GlobSet::builder();
        for glob in &self.exclude {
            let start = if glob.contains('/') { "" } else { "**/" };
            set.add(pattern(&format!("{start}{glob}"))?);
        }
        set.build()
            .map_err(|cause| Finding::error(Code::RenderFailed, cause.to_string()))
    }

    /// A path is matched from the top of its source, and from where the glob of `from` starts.
    fn without(&self, excluded: &GlobSet, mut copied: Artifact, from: &Path) -> Artifact {
        let literal = self
            .from
            .split('/')
            .take_while(|part| !part.contains(GLOB_CHARACTERS));
        let base: PathBuf = literal.collect();
        for part in copied.parts.iter_mut().filter(|_| !excluded.is_empty()) {
            let Origin::Checkout { path, left_out, .. } = &mut part.origin else {
                continue;
            };
            for entry in WalkDir::new(&*path)
                .sort_by_file_name()
                .into_iter()
                .flatten()
            {
                let rest = entry.path().strip_prefix(&*path).unwrap_or(entry.path());
                let in_source: PathBuf = from.iter().chain(&part.to).chain(rest).collect();
                let from_base = in_source.strip_prefix(&base).unwrap_or(&in_source);
                if excluded.is_match(&in_source) || excluded.is_match(from_base) {
                    left_out.push(entry.into_path());
                }
            }
        }
        copied
    }
}

/// The paths that match as in Go's `fs.Glob`, where `**` is no more than `*`.
fn expand(artifact: &Artifact, glob: &str) -> Result<Vec<PathBuf>, Finding> {
    let mut paths = vec![PathBuf::new()];
    for part in glob.split('/').filter(|part| !matches!(*part, "" | ".")) {
        let matcher = pattern(&part.replace("**", "*"))?.compile_matcher();
        let mut below = Vec::new();
        for path in paths {
            let names = artifact.names_in(&path).into_iter();
            below.extend(
                names
                    .filter(|name| matcher.is_match(name) && name != ".git")
                    .map(|name| path.join(name)),
            );
        }
        paths = below;
    }
    Ok(paths)
}
