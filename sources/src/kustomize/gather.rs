//! Finds the files that a kustomization reads, and lays them out in a scratch copy.
//!
//! A kustomization is copied as it is, unless it asks for something that needs a flag of
//! kustomize's. Those flags would let a pull request run programs or read any file, so the copy is
//! changed to do without them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use preclear_model::yaml;
use serde_json::{Map, Value, json};

use super::charts::{self, Charts};
use super::fields::KUSTOMIZATION;
use super::overlay::{Build, FILE_NAMES};
use crate::cache::CacheUse;
use crate::helm::Release;
use crate::json::{given, items, text};
use crate::render::{Rendered, Renderer};
use crate::repository::Edits;
use crate::scratch::Scratch;
use crate::tree::normal;
use crate::{Code, Finding};

/// Real overlays nest about five deep.
const MAX_DEPTH: usize = 64;

/// The fields that name files or folders, in a kustomization and in a built-in plugin's settings.
const PATH_FIELDS: [&str; 25] = [
    "patches.path",
    "patchesStrategicMerge",
    "patchesJson6902.path",
    "replacements.path",
    "transformers",
    "generators",
    "validators",
    "configurations",
    "crds",
    "openapi.path",
    "configMapGenerator.files",
    "configMapGenerator.envs",
    "configMapGenerator.env",
    "secretGenerator.files",
    "secretGenerator.envs",
    "secretGenerator.env",
    "components",
    "resources",
    "bases",
    "path",
    "paths",
    "files",
    "envs",
    "env",
    "targetFilePath",
];
const PLUGIN_FIELDS: [&str; 3] = ["transformers", "generators", "validators"];

/// The folder, beside a copied kustomization, for what we add to it.
const ADDED: &str = ".preclear";

/// A folder as kustomize reaches it, and as it is once links are resolved.
struct Folder {
    spelled: PathBuf,
    resolved: PathBuf,
}

pub(super) struct Gathered<'a> {
    build: &'a Build,
    renderer: &'a Renderer,
    edits: &'a Edits,
    seen: HashSet<PathBuf>,
    /// The overlay's kustomization first, and each kustomization's files before its bases.
    pub reads: Vec<PathBuf>,
    /// The original of each spelled path.
    copies: Vec<(PathBuf, PathBuf)>,
    /// The kustomizations that are not copied as they are.
    changed: Vec<(PathBuf, Value)>,
    /// The charts of `helmCharts`, each with the file that its objects go into.
    pub charts: Vec<(PathBuf, Release)>,
    pub warnings: Vec<Finding>,
    /// Whether kustomize is left to fetch something, which may be another thing tomorrow.
    pub fetches: bool,
}

impl<'a> Gathered<'a> {
    pub(super) fn new(build: &'a Build, renderer: &'a Renderer, edits: &'a Edits) -> Self {
        Self {
            build,
            renderer,
            edits,
            seen: HashSet::new(),
            reads: Vec::new(),
            copies: Vec::new(),
            changed: Vec::new(),
            charts: Vec::new(),
            warnings: Vec::new(),
            fetches: false,
        }
    }

    /// The overlay's folder, as kustomize reaches it.
    pub(super) fn start(&self) -> PathBuf {
        match &self.build.layout {
            Some((_, path)) => self.renderer.repository.root.join(path),
            None => self.build.folder.clone(),
        }
    }

    pub(super) fn overlay(&mut self) -> Result<(), Finding> {
        let folder = Folder {
            spelled: self.start(),
            resolved: self.build.folder.clone(),
        };
        let outcome = self.kustomization(&folder, "default", 0);
        let mut seen = HashSet::new();
        self.reads.retain(|path| seen.insert(path.clone()));
        outcome
    }

    /// The scratch copy starts at the repository's root, so that kustomize's messages do too. It
    /// lacks the objects of the charts, which are added to `rendered`.
    pub(super) fn stage(&self, rendered: &mut Rendered) -> Result<Scratch<'a>, Finding> {
        let repository = &self.renderer.repository;
        let mut scratch = Scratch::new(&self.renderer.options, self.edits);
        for (path, original) in &self.copies {
            scratch.copy(original, repository.inside(path))?;
        }
        for (path, kustomization) in &self.changed {
            scratch.write(repository.inside(path), kustomization.to_string());
        }
        for (_, release) in &self.charts {
            let mut chart = Rendered::new(rendered.cache.clone());
            let outcome = release.render_in_overlay(self.renderer, self.edits, &mut chart);
            rendered.fetched.extend(chart.fetched);
            outcome?;
            rendered.reads.extend(chart.reads);
            rendered.findings.extend(chart.findings);
            rendered.charts.extend(chart.charts);
        }
        Ok(scratch)
    }

    pub(super) fn add_charts(
        &self,
        scratch: &mut Scratch<'_>,
        cache: &CacheUse,
    ) -> Result<(), Finding> {
        for (path, release) in &self.charts {
            let objects = release.render_whole(self.renderer, self.edits, cache)?;
            scratch.write(
                self.renderer.repository.inside(path),
                charts::as_resources(objects)?,
            );
        }
        Ok(())
    }

    /// The checkout's file or folder at a path from a kustomization, if there is one.
    fn locate(&self, folder: &Folder, path: &str) -> Result<Option<PathBuf>, Finding> {
        let Some((artifact, _)) = &self.build.layout else {
            return Ok(Some(folder.resolved.join(path)).filter(|path| path.exists()));
        };
        let root = &self.renderer.repository.root;
        let spelled = normal(&folder.spelled.join(path));
        let Ok(path) = spelled.strip_prefix(root) else {
            return Ok(None);
        };
        match artifact.find(path)? {
            None if artifact.leads_to_a_part(path) => Ok(Some(root.clone())),
            found => Ok(found),
        }
    }

    /// `namespace` is that of the overlays above, which charts take if they have none.
    fn kustomization(
        &mut self,
        folder: &Folder,
        namespace: &str,
        depth: usize,
    ) -> Result<(), Finding> {
        if depth > MAX_DEPTH {
            let message = format!("its bases are nested more than {MAX_DEPTH} deep");
            return Err(Finding::error(Code::RenderFailed, message));
        }
        if !self.seen.insert(folder.spelled.clone()) {
            return Ok(());
        }
        let repository = &self.renderer.repository;
        let path = folder.spelled.join(FILE_NAMES[0]);
        let mut written = Map::new();
        let mut files = FILE_NAMES
            .iter()
            .filter_map(|name| self.locate(folder, name).transpose());
        if let Some(file) = files.next() {
            let original = repository.resolve(&file?)?;
            self.copy(&path, &original);
            if let Value::Object(fields) = repository.read_json(&original, self.edits)? {
                written = fields;
            }
        } else if let Some(finding) = repository
            .lacks_submodule(&folder.resolved)
            .filter(|_| depth > 0)
        {
            return Err(finding);
        } else if depth > 0 {
            let shown = repository.shown(&folder.resolved).display();
            let message = format!("{shown} has no kustomization");
            return Err(Finding::error(Code::RenderFailed, message));
        }

        let mut respelled = Value::Object(written.clone());
        KUSTOMIZATION.respell(&mut respelled);
        if let Some(mut finding) = KUSTOMIZATION.check(&respelled, "") {
            finding.message = format!("{}: {}", repository.shown(&path).display(), finding.message);
            self.warnings.push(finding);
        }
        let mut fields = respelled.as_object().cloned().unwrap_or_default();
        if depth == 0 {
            self.build.add_to(&mut fields);
        }
        let bases = self.references(&mut fields, folder, true)?;
        let namespace = fields
            .get("namespace")
            .and_then(given)
            .unwrap_or(namespace)
            .to_owned();
        self.helm_charts(&mut fields, folder, &namespace)?;
        if fields != written {
            self.changed.push((path, fields.into()));
        }
        bases
            .iter()
            .try_for_each(|base| self.kustomization(base, &namespace, depth + 1))
    }

    fn copy(&mut self, spelled: &Path, original: &Path) {
        self.reads.push(original.into());
        self.copies.push((spelled.into(), original.into()));
    }

    /// Takes in the files that some fields name, and gives the folders.
    fn references(
        &mut self,
        fields: &mut Map<String, Value>,
        folder: &Folder,
        is_kustomization: bool,
    ) -> Result<Vec<Folder>, Finding> {
        let repository = &self.renderer.repository;
        let mut bases = Vec::new();
        for field in PATH_FIELDS {
            let (name, inner) = field.split_once('.').unwrap_or((field, ""));
            let Some(value) = fields.get_mut(name) else {
                continue;
            };
            let mut dropped = Vec::new();
            for slot in slots(value, inner) {
                let written = text(slot).to_owned();
                let key = written
                    .find('=')
                    .filter(|_| field.ends_with("files"))
                    .map_or(0, |at| at + 1);
                let (key, path) = written.split_at(key);
                let is_a_path = !path.is_empty() && !path.contains('\n') && !is_address(path);
                let found = if is_a_path {
                    self.locate(folder, path)?
                } else {
                    None
                };
                let joined = found.clone().unwrap_or(folder.resolved.join(path));
                if name == "resources" && repository.is_ours(&joined) {
                    dropped.push(slot.clone());
                    continue;
                }
                // An address, an inline patch or a slip: kustomize knows what to do with each.
                if found.is_none() {
                    if is_a_path && let Some(finding) = repository.lacks_submodule(&normal(&joined))
                    {
                        return Err(finding);
                    }
                    let is_a_plugin_with_an_address =
                        PLUGIN_FIELDS.contains(&name) && path.contains("://");
                    self.fetches |= is_address(path)
                        || (is_a_path && path.contains(['@', ':']))
                        || is_a_plugin_with_an_address;
                    if self.renderer.options.offline && is_address(path) {
                        let message = "it has a remote base, which was not fetched";
                        return Err(Finding::warning(Code::NotRendered, message));
                    }
                    continue;
                }
                let resolved = repository.resolve(&joined)?;
                let mut spelled = normal(&folder.spelled.join(path));
                if resolved.is_dir() {
                    bases.push(Folder { spelled, resolved });
                    continue;
                }
                if is_kustomization
                    && PLUGIN_FIELDS.contains(&name)
                    && !self.plugin(&resolved, folder)?
                {
                    dropped.push(slot.clone());
                    continue;
                }
                // Flux lets a kustomization read files above its folder, and kustomize does not.
                if !spelled.starts_with(&folder.spelled) {
                    let name = spelled.file_name().unwrap_or_default().to_string_lossy();
                    let beside = format!("{ADDED}/{}/{name}", self.copies.len());
                    spelled = folder.spelled.join(&beside);
                    *slot = format!("{key}{beside}").into();
                }
                self.copy(&spelled, &resolved);
            }
            if let Some(list) = value.as_array_mut() {
                list.retain(|item| !dropped.contains(item));
            }
        }
        Ok(bases)
    }

    /// Whether a file configures only plugins that are built into kustomize.
    fn plugin(&mut self, path: &Path, folder: &Folder) -> Result<bool, Finding> {
        let file = self.renderer.repository.read(path, self.edits)?;
        for document in yaml::manifests(&file.source).flatten() {
            let Value::Object(mut fields) = document.to_json() else {
                continue;
            };
            if fields
                .get("apiVersion")
                .is_some_and(|version| version == "builtin")
            {
                self.references(&mut fields, folder, false)?;
                continue;
            }
            let is_ksops = fields.get("kind").is_some_and(|kind| kind == "ksops");
            let code = if is_ksops {
                Code::EncryptedValue
            } else {
                Code::NotRendered
            };
            let warning = Finding::warning(code, "it was built without this plugin");
            let help = "Preclear runs no program that the repository names";
            self.warnings
                .push(warning.at(document.location()).help(help));
            return Ok(false);
        }
        Ok(true)
    }

    /// Replaces `helmCharts` by files of the objects that they give.
    fn helm_charts(
        &mut self,
        fields: &mut Map<String, Value>,
        folder: &Folder,
        namespace: &str,
    ) -> Result<(), Finding> {
        let Some(entries) = fields.remove("helmCharts") else {
            return Ok(());
        };
        let charts = Charts {
            repository: &self.renderer.repository,
            edits: self.edits,
            build: self.build,
            folder: &folder.resolved,
            globals: fields.remove("helmGlobals").unwrap_or_default(),
            namespace,
        };
        let mut resources = items(fields.get("resources").unwrap_or(&Value::Null)).to_vec();
        for entry in items(&entries) {
            let name = format!("{ADDED}/chart-{}.yaml", self.charts.len());
            let release = charts.release(entry, &mut self.reads)?;
            self.charts.push((folder.spelled.join(&name), release));
            resources.push(json!(name));
        }
        fields.insert("resources".into(), resources.into());
        Ok(())
    }
}

/// Whether kustomize would fetch this.
fn is_address(text: &str) -> bool {
    let is_short_form = text.starts_with("github.com") || text.starts_with("git@");
    !text.contains(char::is_whitespace) && (is_short_form || text.contains("://"))
}

/// The strings of a value, or of its field `inner`, through any lists.
fn slots<'a>(value: &'a mut Value, inner: &str) -> Vec<&'a mut Value> {
    match value {
        Value::Array(list) => list
            .iter_mut()
            .flat_map(|item| slots(item, inner))
            .collect(),
        Value::Object(map) => map
            .get_mut(inner)
            .map_or_else(Vec::new, |value| slots(value, "")),
        Value::String(_) if inner.is_empty() => vec![value],
        _ => Vec::new(),
    }
}
