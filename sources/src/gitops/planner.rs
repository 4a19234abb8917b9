//! What Flux and Argo CD objects share on the way to a recipe: other objects, paths and warnings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::json::text;
use crate::kustomize::Build;
use crate::recipe::Recipe;
use crate::repository::Repository;
use crate::resource::Resource;
use crate::walk::{Contents, Selection};
use crate::{Code, Finding, Unit};

pub(super) const NAME_IT: &str = "name what it deploys in the Target's `sources`, or approve its \
    images by name; then annotate it with `preclear.dev/render: \"false\"`";

pub(super) struct Planner<'a> {
    pub repository: &'a Repository,
    pub selection: &'a Selection,
    /// The units in which other objects are looked for, each with its position.
    pub known: &'a [(usize, &'a Unit)],
    /// What is being planned.
    pub unit: Unit,
    /// The units whose objects have gone into the recipe. The first holds the object itself.
    pub needs: Vec<usize>,
    /// Whether it refers to an object that no unit has so far.
    pub misses_an_object: bool,
}

impl<'a> Planner<'a> {
    pub(super) fn warn(&mut self, caveat: Finding) {
        self.unit.caveats.push(caveat);
    }

    /// The object that a `{kind, name, namespace}` refers to. One in the same unit comes first.
    pub(super) fn find(&mut self, reference: &Value, namespace: &str) -> Option<&'a Value> {
        let namespace = reference["namespace"].as_str().unwrap_or(namespace);
        let holder = self.known.iter().filter(|(at, _)| *at == self.needs[0]);
        let (index, json) = holder.chain(self.known).find_map(|(index, unit)| {
            let is_it = |resource: &&Resource| {
                reference["kind"] == resource.kind
                    && reference["name"] == resource.name
                    && resource.namespace.as_ref().unwrap_or(&unit.namespace) == namespace
            };
            Some((*index, &unit.rendered.resources().iter().find(is_it)?.json))
        })?;
        if !self.needs.contains(&index) {
            self.needs.push(index);
        }
        Some(json)
    }

    /// As [`find`](Self::find), for an object without which nothing can be rendered.
    pub(super) fn require(
        &mut self,
        reference: &Value,
        namespace: &str,
    ) -> Result<&'a Value, Finding> {
        self.find(reference, namespace).ok_or_else(|| {
            self.misses_an_object = true;
            let message = format!("its {} is not in the sources", described(reference));
            Finding::warning(Code::NotRendered, message)
                .help("add the folder that holds it to the Target's `sources`")
        })
    }

    /// What can be read of a ConfigMap or a Secret. The rest gives a warning.
    pub(super) fn data(&mut self, reference: &Value, namespace: &str) -> BTreeMap<String, String> {
        let help = "it was rendered without them, so keep what chooses an image in plain text";
        let unknown = |why: &str| {
            let object = described(reference);
            let message = format!("it takes values from the {object}, which {why}");
            Finding::warning(Code::EncryptedValue, message).help(help)
        };
        let Some(object) = self.find(reference, namespace) else {
            self.misses_an_object = true;
            if reference["optional"] != true {
                self.warn(unknown("is not in the sources"));
            }
            return BTreeMap::new();
        };

        let mut data = BTreeMap::new();
        for field in ["data", "stringData"] {
            for (key, value) in object[field].as_object().into_iter().flatten() {
                let is_encoded = field == "data" && object["kind"] == "Secret";
                let packed = || text(value).split_whitespace().collect::<String>();
                let decoded = is_encoded
                    .then(|| BASE64_STANDARD.decode(packed()).ok())
                    .flatten();
                let decoded = decoded.and_then(|bytes| String::from_utf8(bytes).ok());
                data.insert(key.clone(), decoded.unwrap_or_else(|| text(value).into()));
            }
        }
        let count = data.len();
        data.retain(|_, value| !is_encrypted(value));
        if data.len() < count {
            self.warn(unknown("is encrypted"));
        }
        data
    }

    /// Whether the units so far cover all that a folder holds, as they do a cluster's own folder.
    pub(super) fn has_already(&self, contents: &Contents) -> bool {
        let recipes = || self.known.iter().map(|(_, unit)| &*unit.recipe);
        let is_built = |folder: &PathBuf| {
            let build = Recipe::Build(Box::new(Build::of(folder.clone())));
            recipes().any(|recipe| *recipe == build)
        };
        let has_the_files = |recipe: &Recipe| matches!(recipe, Recipe::Files { files, .. } if *files == contents.files);
        !contents.overlays.is_empty()
            && contents.overlays.iter().all(is_built)
            && (contents.files.is_empty() || recipes().any(has_the_files))
    }

    /// Fails unless a Git address and revision may be what is checked out here.
    pub(super) fn require_checkout(
        &self,
        address: &str,
        fixed_at: Option<&str>,
    ) -> Result<(), Finding> {
        // An address may hold a token.
        let shown = address.rsplit('@').next().unwrap_or_default();
        let why = if !self.repository.has_address(address) {
            format!("it deploys from another repository, {shown}")
        } else if let Some(revision) = fixed_at {
            format!("it deploys the revision {revision:?}, and not this checkout")
        } else {
            return Ok(());
        };
        Err(not_rendered(why))
    }

    /// Resolves a path from the top of the repository.
    pub(super) fn path(&self, path: impl AsRef<Path>) -> Result<PathBuf, Finding> {
        let path = path.as_ref().strip_prefix("/").unwrap_or(path.as_ref());
        let joined = self.repository.root.join(path);
        if !joined.exists() {
            let message = format!("this repository has no {}", path.display());
            return Err(not_rendered(message));
        }
        self.repository.resolve(&joined)
    }

    /// Whether a path from the top of the repository is compiled output, or is excluded.
    pub(super) fn leaves_out(&self, path: &str) -> bool {
        let path = self.repository.root.join(path.trim_start_matches('/'));
        self.repository.is_ours(&path) || self.selection.excludes(&path)
    }
}

pub(super) fn not_rendered(why: impl Into<String>) -> Finding {
    Finding::warning(Code::NotRendered, why).help(NAME_IT)
}

/// Whether SOPS has encrypted a value, or some of the values in a text.
pub(super) fn is_encrypted(text: &str) -> bool {
    text.contains("ENC[AES256_GCM,")
}

pub(super) fn described(reference: &Value) -> String {
    let (kind, name) = (text(&reference["kind"]), text(&reference["name"]));
    format!("{kind} {name:?}")
}
