//! What manifests and clusters refer to, in any namespace.

use std::collections::HashSet;
use std::path::PathBuf;

use preclear_model::Severity;
use preclear_model::approval::Entry;
use preclear_model::image::{Digest, Reference, Repository, Tag};
use preclear_workloads::{Object, known_places, live};

use crate::cluster::Cluster;
use crate::inputs::{self, Exclude, InputFile};
use crate::{Code, Context, Finding, Policies, Result};

/// The images that must stay approved.
#[derive(Debug, Default)]
pub struct Used {
    /// In any repository, since a node reports a digest under whichever name it first pulled.
    digests: HashSet<Digest>,
    tags: HashSet<(Repository, Tag)>,
}

impl Used {
    /// What these manifests and dumps of clusters use. A path with no object in it is an error:
    /// most likely the command that was to write it failed, and running images would go.
    pub fn read(
        paths: &[PathBuf],
        exclude: &Exclude,
        policies: &Policies,
        context: &Context<'_>,
    ) -> Result<Self> {
        let mut used = Self::default();
        for path in paths {
            let mut objects = 0;
            for file in inputs::find(std::slice::from_ref(path), exclude)? {
                objects += used.add_file(&file, policies, context)?;
            }
            if objects == 0 {
                return Err(holds_nothing(&path.to_string_lossy()).into());
            }
        }
        Ok(used)
    }

    /// Adds what a live cluster uses, old revisions included.
    pub fn add_cluster(&mut self, cluster: &Cluster, policies: &Policies) -> Result<()> {
        cluster.read_workloads(|object| self.add_object(&object, policies))
    }

    /// Gives the number of objects in it.
    fn add_file(
        &mut self,
        file: &InputFile,
        policies: &Policies,
        context: &Context<'_>,
    ) -> Result<usize, Finding> {
        let objects = file.stream(|object| match (object.group(), object.kind()) {
            // What the API server answers when it refuses a request.
            ("", "Status") => Err(holds_nothing(&file.name())),
            _ => self.add_object(&object, policies),
        })?;
        if objects == 0 && file.is_blank() {
            return Err(holds_nothing(&file.name()));
        }
        // What a kustomization builds may use other tags than its folder's files do.
        if let Some(error) = file.unrendered() {
            context.remark(error.with_severity(Severity::Warning));
        }
        Ok(objects)
    }

    fn add_object(&mut self, object: &Object, policies: &Policies) -> Result<(), Finding> {
        // `sync` approves what is in operators' known places, whatever the policy declares.
        let known = object.images(known_places()).unwrap_or_default();
        for image in object.images(policies.image_paths())?.iter().chain(&known) {
            self.extend(image.text().parse().ok());
        }
        self.digests.extend(live::reported_digests(object));
        Ok(())
    }

    pub(crate) fn has(&self, entry: &Entry) -> bool {
        let is_used_tag = |tag: &Tag| self.tags.contains(&(entry.repository.clone(), tag.clone()));
        entry
            .via
            .iter()
            .chain([&entry.digest])
            .any(|digest| self.digests.contains(digest))
            || entry.tags.iter().any(is_used_tag)
    }
}

impl Extend<Reference> for Used {
    fn extend<I: IntoIterator<Item = Reference>>(&mut self, images: I) {
        for image in images {
            match image.digest() {
                Some(digest) => self.digests.extend([digest.clone()]),
                None => self.tags.extend(
                    image
                        .effective_tag()
                        .map(|tag| (image.repository().clone(), tag)),
                ),
            }
        }
    }
}

fn holds_nothing(name: &str) -> Finding {
    Finding::error(
        Code::InvalidInput,
        format!("{name} holds no Kubernetes object"),
    )
    .help("nothing was pruned")
}
