//! One Kubernetes object.

use std::fmt;

use preclear_model::policy::{ImagePath, Labels, UsedIn};
use preclear_model::workload::{KINDS, Kind, POD, api_group};
use preclear_model::yaml::{Found, Node};
use preclear_model::{Finding, Location, nearest};

use crate::declared::{self, Ignored};
use crate::{Image, openshift, places};

/// It keeps its whole tree alive, so take what is needed and drop it.
#[derive(Debug, Clone)]
pub struct Object {
    /// Which document of the file holds it, not counting empty ones.
    pub(crate) document: usize,
    pub(crate) found: Found,
    api_version: String,
    kind: String,
}

impl Object {
    pub(crate) fn new(
        document: usize,
        found: Found,
        api_version: &str,
        kind: &str,
    ) -> Result<Self, Finding> {
        let object = Self {
            document,
            found,
            api_version: api_version.into(),
            kind: kind.into(),
        };
        // Reading `namespace: 123` as no namespace would choose the wrong policy.
        if let Some(value) = object.metadata("namespace")
            && !value.is_null()
            && value.as_str().is_none()
        {
            let message = format!("a namespace is a string, not {}", value.describe());
            let error = Finding::invalid(message).at(value.location());
            return Err(error.help("put it in quotes"));
        }
        object.misspelt_workload().map_or(Ok(object), Err)
    }

    /// A custom resource's group has a dot, so any other object with containers must be built in.
    fn misspelt_workload(&self) -> Option<Finding> {
        let has = |path| self.node().at(path).is_some();
        let pod_specs = ["spec.containers", "spec.template.spec", "spec.jobTemplate"];
        if self.group().contains('.')
            || self.is_built_in_workload()
            || !pod_specs.into_iter().any(has)
        {
            return None;
        }
        let (kind, version) = (&self.kind, &self.api_version);
        let message = format!("Kubernetes has no kind {kind:?} in {version:?}");
        let finding = Finding::invalid(message).at(self.location());
        let nearest = nearest(&self.kind, KINDS.iter().map(|kind| kind.name));
        let Some(meant) = nearest.and_then(Kind::named) else {
            return Some(finding);
        };
        let version = meant.api_version();
        let help = format!("did you mean `{}` in `{version}`?", meant.name);
        Some(finding.help(help))
    }

    /// Empty for the core group.
    pub fn group(&self) -> &str {
        api_group(&self.api_version)
    }

    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// The name, or else `generateName`, or else empty.
    pub fn name(&self) -> &str {
        let given = |key| self.metadata(key)?.text().filter(|name| !name.is_empty());
        given("name").or(given("generateName")).unwrap_or("")
    }

    pub fn namespace(&self) -> Option<&str> {
        self.metadata("namespace")?
            .as_str()
            .filter(|name| !name.is_empty())
    }

    pub fn location(&self) -> Location {
        self.node().location()
    }

    pub(crate) fn node(&self) -> &Node {
        &self.found.node
    }

    /// What kubectl would send. An item of a typed list gets its `apiVersion` and `kind`.
    pub fn to_json(&self) -> serde_json::Value {
        let mut json = self.node().to_json();
        if let Some(fields) = json.as_object_mut() {
            fields.insert("apiVersion".into(), self.api_version.as_str().into());
            fields.insert("kind".into(), self.kind().into());
        }
        json
    }

    /// The entry of `ownerReferences` that has `controller: true`.
    pub fn controller(&self) -> Option<&Node> {
        let owners = self.metadata("ownerReferences")?.items()?;
        owners
            .iter()
            .find(|owner| owner.get("controller").and_then(Node::as_bool) == Some(true))
    }

    /// Whether this is a Pod, or one of Kubernetes' own kinds that hold a Pod template.
    pub fn is_built_in_workload(&self) -> bool {
        Kind::in_group(self.group(), self.kind()).is_some()
    }

    /// The API server sees only Kubernetes' own templates. Any other image meets it in a Pod.
    pub fn used_in(&self) -> UsedIn {
        if self.kind() != POD && self.is_built_in_workload() {
            UsedIn::Template
        } else {
            UsedIn::Pod
        }
    }

    /// Whether this is a built-in workload, or a custom resource that is known to make Pods.
    pub fn is_workload(&self) -> bool {
        places::shape_of(self.group(), self.kind()).is_some()
    }

    pub(crate) fn labels(&self) -> Labels {
        strings(self.metadata("labels"))
    }

    /// The labels that this object asks for on its Pods. A controller may add more.
    pub fn pod_labels(&self) -> Labels {
        let path = places::shape_of(self.group(), self.kind()).and_then(places::pod_metadata);
        let metadata = path.and_then(|path| self.node().at(path));
        strings(metadata.and_then(|metadata| metadata.get("labels")))
    }

    /// The images in the places known for this kind, then those in the declared places. Of two
    /// entries for one place the first counts, so put [`known_places`](crate::known_places) last.
    pub fn images<'a>(
        &self,
        declared: impl IntoIterator<Item = &'a ImagePath>,
    ) -> Result<Vec<Image>, Finding> {
        let mut images = Vec::new();
        if let Some(shape) = places::shape_of(self.group(), self.kind()) {
            places::find(shape, &self.found, &mut images)?;
        }
        let entries = self.entries_for(declared);
        let ignored = Ignored::new(&entries, &self.found)?;
        for entry in entries.iter().filter(|entry| !entry.ignores()) {
            for image in declared::find(entry, &self.found)? {
                if !ignored.has(&image) && !images.iter().any(|known| known.overlaps(&image)) {
                    images.push(image);
                }
            }
        }
        Ok(images)
    }

    /// The entries of `imagePaths` that are about this object.
    pub(crate) fn entries_for<'a>(
        &self,
        entries: impl IntoIterator<Item = &'a ImagePath>,
    ) -> Vec<&'a ImagePath> {
        let name = self.name();
        let applies = |entry: &&ImagePath| entry.applies_to(self.group(), self.kind(), name);
        entries.into_iter().filter(applies).collect()
    }

    /// Whether an image is a parameter that a controller or the kubelet fills in at run time.
    pub fn is_parameter(&self, image: &Image) -> bool {
        if openshift::is_set_by_trigger(self, image) {
            return true;
        }
        let opening = match places::shape_of(self.group(), self.kind()) {
            _ if !image.is_in_pod() => Some("$("),
            shape => shape.and_then(places::parameter_opening),
        };
        opening.is_some_and(|opening| image.text().contains(opening)) && !image.is_helm_action()
    }

    fn metadata(&self, key: &str) -> Option<&Node> {
        self.node().get("metadata")?.get(key)
    }
}

/// `Deployment shop/web`.
impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace() {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name()),
            None => write!(f, "{} {}", self.kind, self.name()),
        }
    }
}

fn strings(mapping: Option<&Node>) -> Labels {
    let text = |node: &Node| node.text().unwrap_or_default().to_owned();
    let entries = mapping.and_then(Node::entries).unwrap_or_default();
    let pairs = entries.iter().map(|(key, value)| (text(key), text(value)));
    pairs.collect()
}
