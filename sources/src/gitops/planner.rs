//! What Flux and Argo CD objects share on the way to a recipe: other objects, paths and warnings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::cache::WITHHELD;
use crate::fetch::Remote;
use crate::fields::Fields;
use crate::guess::{Guess, is_encrypted};
use crate::helm::parse_values;
use crate::json::{entries, given, text};
use crate::recipe::{Recipe, Unpacked};
use crate::render::Renderer;
use crate::repository::{Edits, Repository, not_rendered};
use crate::resource::Resource;
use crate::walk::Selection;
use crate::{Code, Finding, Unit};

pub(super) const KEEP_PLAIN: &str = "keep what chooses an image in plain text, in the sources";

/// The annotations by which an operator fills a ConfigMap or a Secret from `namespace/name`.
const COPIED_FROM: [&str; 3] = [
    "fluxcd.controlplane.io/copyFrom",
    "reflector.v1.k8s.emberstack.com/reflects",
    "replicator.v1.mittwald.de/replicate-from",
];

pub(super) struct Planner<'a> {
    pub renderer: &'a Renderer,
    /// The checkout, or the artifact that the object deploys.
    pub repository: &'a Repository,
    pub selection: &'a Selection,
    pub edits: &'a Edits,
    pub guess: Guess,
    /// The units in which other objects are looked for, each with its position.
    pub known: &'a [(usize, &'a Unit)],
    /// What is being planned.
    pub unit: Unit,
    /// The units whose objects have gone into the recipe. The first holds the object itself.
    pub needs: Vec<usize>,
    /// Whether it refers to an object that no unit has so far.
    pub misses_an_object: bool,
}

/// The keys of a ConfigMap or a Secret. An encrypted value is `None`.
pub(super) type Data = BTreeMap<String, Option<String>>;

impl<'a> Planner<'a> {
    pub(super) fn warn(&mut self, caveat: Finding) {
        self.unit.caveats.push(caveat);
    }

    /// Warns of the fields of an object's `spec` that we do not know.
    pub(super) fn check(&mut self, fields: &Fields, spec: &Value, prefix: &str) {
        self.unit.caveats.extend(fields.check(spec, prefix));
    }

    /// Notes that the recipe holds a guess for this.
    pub(super) fn guessed(&mut self, what: impl Into<String>) {
        let gap = Finding::warning(Code::EncryptedValue, what).help(KEEP_PLAIN);
        self.unit.guessed.push(gap);
    }

    /// Values with a guess in the place of each that is encrypted.
    pub(super) fn decrypted(&mut self, mut values: Value) -> Value {
        if self.guess.decrypt(&mut values) {
            self.guessed("a value that is encrypted");
            if let Some(fields) = values.as_object_mut() {
                fields.shift_remove("sops");
            }
        }
        values
    }

    /// The objects that fit, each with its namespace. Those in the same unit come first.
    pub(super) fn all(
        &mut self,
        fits: impl Fn(&Resource, &str) -> bool,
    ) -> Vec<(&'a Value, &'a str)> {
        self.search(usize::MAX, fits)
    }

    fn search(
        &mut self,
        most: usize,
        fits: impl Fn(&Resource, &str) -> bool,
    ) -> Vec<(&'a Value, &'a str)> {
        let holder = self.needs[0];
        let own = self.known.iter().filter(|(index, _)| *index == holder);
        let others = self.known.iter().filter(|(index, _)| *index != holder);
        let mut found = Vec::new();
        for (index, unit) in own.chain(others) {
            let fits = |it: &Resource| fits(it, it.namespace.as_ref().unwrap_or(&unit.namespace));
            let mut resources = unit.rendered.resources();
            if resources
                .iter()
                .any(|it| it.json.get(WITHHELD).is_some() && fits(it))
            {
                let whole = unit.afresh(self.renderer);
                self.unit.caveats.extend(whole.error().cloned());
                resources = whole.resources();
            }
            for resource in resources.iter().filter(|it| fits(it)) {
                let namespace = resource.namespace.as_ref().unwrap_or(&unit.namespace);
                if !self.needs.contains(index) {
                    self.needs.push(*index);
                }
                found.push((&resource.json, namespace.as_str()));
                if found.len() == most {
                    return found;
                }
            }
        }
        found
    }

    /// The object that a `{kind, name, namespace}` refers to.
    pub(super) fn find(&mut self, reference: &Value, namespace: &str) -> Option<&'a Value> {
        let wanted = namespace_of(reference, namespace);
        let is_it = |resource: &Resource, namespace: &str| {
            reference["kind"] == resource.kind
                && reference["name"] == resource.name
                && namespace == wanted
        };
        let found = self.search(1, is_it).pop();
        self.misses_an_object |= found.is_none();
        found.map(|(object, _)| object)
    }

    /// As [`find`](Self::find), for an object without which nothing can be rendered.
    pub(super) fn require(
        &mut self,
        reference: &Value,
        namespace: &str,
    ) -> Result<&'a Value, Finding> {
        self.find(reference, namespace)
            .ok_or_else(|| missing(reference))
    }

    /// What a ConfigMap or a Secret holds, or `None` if only the cluster knows. One that is
    /// optional, and that nothing in the sources makes, is empty.
    pub(super) fn data(&mut self, reference: &Value, namespace: &str) -> Option<Data> {
        if let Some(mut object) = self.find(reference, namespace) {
            if let Some(original) = original_of(object) {
                object = self
                    .find(&original, namespace)
                    .filter(|it| original_of(it).is_none())?;
            }
            let data = data(object);
            self.unit.takes_a_secret |=
                object["kind"] == "Secret" && data.values().any(Option::is_some);
            return Some(data);
        }
        let makes_it = |resource: &Resource, its_namespace: &str| {
            let name = given(&resource.json["spec"]["target"]["name"]).unwrap_or(&resource.name);
            matches!(resource.kind.as_str(), "ExternalSecret" | "SealedSecret")
                && reference["kind"] == "Secret"
                && reference["name"] == name
                && its_namespace == namespace
        };
        if reference["optional"] == true && self.search(1, makes_it).is_empty() {
            return Some(Data::new());
        }
        None
    }

    /// Plans with the files of an OCI artifact in the place of the checkout's.
    pub(super) fn in_artifact(
        &mut self,
        artifact: &Remote,
        plan: impl FnOnce(&mut Planner<'_>) -> Result<Recipe, Finding>,
    ) -> Result<Recipe, Finding> {
        // Such an artifact is often pushed from this repository after the merge, so what the
        // registry has now is the release before.
        if !artifact.is_exact() {
            let name = &artifact.name;
            let message = format!("it deploys the artifact {name} by neither version nor digest");
            let help = "write one; or, if the artifact is made from this repository, \
                        name its folder in the Target's `sources`";
            return Err(not_rendered(message).help(help));
        }

        let Renderer {
            charts, options, ..
        } = self.renderer;
        let folder = charts.get(artifact, options)?.folder()?;
        let mut inner = Planner {
            repository: &Repository::of_artifact(&folder),
            unit: self.unit.clone(),
            needs: self.needs.clone(),
            ..*self
        };
        let recipe = plan(&mut inner);
        inner.unit.planned_from.clear();
        self.unit = inner.unit;
        self.needs = inner.needs;
        self.misses_an_object = inner.misses_an_object;

        match recipe? {
            Recipe::Chart(_) => Err(not_rendered("its chart is a folder inside an artifact")),
            recipe => Ok(Recipe::Unpacked(Box::new(Unpacked {
                artifact: artifact.clone(),
                folder,
                recipe,
            }))),
        }
    }

    /// Resolves a path from the top of the repository.
    pub(super) fn path(&self, path: impl AsRef<Path>) -> Result<PathBuf, Finding> {
        let path = path.as_ref();
        let found = self.optional_path(path)?;
        let holder = if self.repository.is_artifact {
            "its artifact"
        } else {
            "this repository"
        };
        found.ok_or_else(|| not_rendered(format!("{holder} has no {}", path.display())))
    }

    /// The same for a path that need not be there. A pin may have just made it.
    pub(super) fn optional_path(&self, path: &Path) -> Result<Option<PathBuf>, Finding> {
        let joined = self.in_checkout(path);
        if joined.exists() {
            return self.repository.resolve(&joined).map(Some);
        }
        let vacancy = self.repository.vacancy(&joined)?;
        if let Some(finding) = self.repository.lacks_submodule(&vacancy) {
            return Err(finding);
        }
        Ok(Some(vacancy).filter(|path| self.edits.contains_key(path)))
    }

    /// Notes a file that decides the recipe, or would if it were there, so that it can take a pin.
    /// Each is stronger than those before.
    pub(super) fn depend_on(&mut self, path: &Path) -> Result<(), Finding> {
        let path = match self.optional_path(path)? {
            Some(path) => path,
            None => self.repository.vacancy(&self.in_checkout(path))?,
        };
        self.unit.planned_from.insert(0, path);
        Ok(())
    }

    /// Whether a path of the checkout is compiled output, or is excluded.
    pub(super) fn leaves_out(&self, path: &Path) -> bool {
        let is_excluded = !self.repository.is_artifact && self.selection.excludes(path);
        is_excluded || self.repository.is_ours(path)
    }

    pub(super) fn in_checkout(&self, path: &Path) -> PathBuf {
        self.repository
            .root
            .join(path.strip_prefix("/").unwrap_or(path))
    }
}

/// A reference to the object of which this one becomes a copy in the cluster.
fn original_of(object: &Value) -> Option<Value> {
    let annotations = &object["metadata"]["annotations"];
    let written = COPIED_FROM.iter().find_map(|it| given(&annotations[it]))?;
    let (namespace, name) = written.split_once('/').unwrap_or(("", written));
    Some(json!({"kind": object["kind"], "namespace": namespace, "name": name}))
}

pub(super) fn data(object: &Value) -> Data {
    let mut data = Data::new();
    for field in ["data", "stringData"] {
        for (key, value) in entries(&object[field]) {
            let mut value = text(value).to_owned();
            if field == "data"
                && object["kind"] == "Secret"
                && let Ok(bytes) =
                    BASE64_STANDARD.decode(value.split_whitespace().collect::<String>())
                && let Ok(decoded) = String::from_utf8(bytes)
            {
                value = decoded;
            }
            data.insert(key.clone(), Some(value).filter(|it| !hides_its_keys(it)));
        }
    }
    data
}

/// A file that SOPS has encrypted value by value still shows its keys. One whose extension SOPS
/// does not know is encrypted whole, under the one key `data`.
fn hides_its_keys(value: &str) -> bool {
    let is_whole = |file: Value| file["data"].is_string() && entries(&file).count() == 2;
    is_encrypted(value)
        && (value.starts_with("ENC[")
            || !value.contains("sops")
            || parse_values(value).is_some_and(is_whole))
}

/// The namespace of the object that a reference names.
pub(super) fn namespace_of<'a>(reference: &'a Value, namespace: &'a str) -> &'a str {
    given(&reference["namespace"]).unwrap_or(namespace)
}

pub(super) fn missing(reference: &Value) -> Finding {
    let message = format!("its {} is not in the sources", described(reference));
    Finding::warning(Code::NotRendered, message)
        .help("add the folder that holds it to the Target's `sources`")
}

pub(super) fn described(reference: &Value) -> String {
    format!(
        "{} {:?}",
        text(&reference["kind"]),
        text(&reference["name"])
    )
}

/// The error for something of ours that a tool would try to apply, and fail on.
pub(super) fn in_the_tools_way(tool: &str, path: &Path, help: &str) -> Finding {
    let message = format!("{tool} reads {} too, and cannot apply it", path.display());
    Finding::error(Code::InvalidTarget, message).help(help)
}
