//! What manifests and clusters refer to, in any namespace.

use std::path::PathBuf;

use preclear_workloads::{Object, known_places, live};

use crate::approvals::retention::ImageSet;
use crate::cluster::Cluster;
use crate::inputs::{self, Exclude, InputFile};
use crate::{Code, Finding, Project, Result};

/// The images that must stay approved.
#[derive(Debug, Default)]
pub struct Used {
    pub(super) images: ImageSet,
}

impl Used {
    /// What these manifests and dumps of clusters use. A path with no object in it is an error:
    /// most likely the command that was to write it failed, and running images would go.
    pub fn read(paths: &[PathBuf], exclude: &Exclude, project: &Project) -> Result<Self> {
        let mut used = Self::default();
        for path in paths {
            let mut objects = 0;
            for file in inputs::find(std::slice::from_ref(path), exclude)? {
                objects += used.add_file(&file, project)?;
            }
            if objects == 0 {
                return Err(holds_nothing(&path.to_string_lossy()).into());
            }
        }
        Ok(used)
    }

    /// Adds what a live cluster uses, old revisions included.
    pub fn add_cluster(&mut self, cluster: &Cluster, project: &Project) -> Result<()> {
        cluster.read_workloads(|object| self.add_object(&object, project))
    }

    /// Gives the number of objects in it.
    fn add_file(&mut self, file: &InputFile, project: &Project) -> Result<usize, Finding> {
        // What a kustomization builds may use other tags than its folder's files do.
        if let Some(error) = file.unrendered() {
            return Err(error);
        }
        let objects = file.stream(|object| match (object.group(), object.kind()) {
            // What the API server answers when it refuses a request.
            ("", "Status") => Err(holds_nothing(&file.name())),
            _ => self.add_object(&object, project),
        })?;
        if objects == 0 && file.is_blank() {
            return Err(holds_nothing(&file.name()));
        }
        Ok(objects)
    }

    fn add_object(&mut self, object: &Object, project: &Project) -> Result<(), Finding> {
        for image in object.images(project.image_paths().chain(known_places()))? {
            self.images.add(&image.text().parse().ok());
        }
        self.images.digests.extend(live::reported_digests(object));
        Ok(())
    }
}

fn holds_nothing(name: &str) -> Finding {
    Finding::error(
        Code::InvalidInput,
        format!("{name} holds no Kubernetes object"),
    )
    .help("nothing was pruned")
}
