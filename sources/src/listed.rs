//! An `images` source: a list in the Target itself, which is rendered as one Pod and pinned in place.

use std::path::PathBuf;

use preclear_model::image::Reference;
use preclear_model::target::KIND;
use preclear_model::yaml::Node;
use preclear_model::yaml::edit::{self, Editor};
use serde_json::json;

use crate::inputs::Input;
use crate::render::Rendered;
use crate::repository::{Edits, Repository, rewritten};
use crate::{Code, Finding};

/// The name of every such source of a Target.
pub(crate) const NAME: &str = "images";

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct List {
    /// The Target's file, with links resolved.
    pub file: PathBuf,
    pub target: String,
    /// Its position in `sources`.
    pub position: usize,
}

impl List {
    pub(crate) fn render(
        &self,
        repository: &Repository,
        edits: &Edits,
        rendered: &mut Rendered,
    ) -> Result<(), Finding> {
        rendered.reads.push(self.file.clone());
        let (_, images) = self.read(repository, &repository.read(&self.file, edits)?)?;
        let containers: Vec<_> = images
            .iter()
            .enumerate()
            .map(|(position, image)| json!({"name": format!("image-{position}"), "image": image}))
            .collect();
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": NAME}, "spec": {"containers": containers}});
        rendered
            .inputs
            .push(Input::from_text(NAME, format!("{pod:#}\n")));
        Ok(())
    }

    /// The Target's file, with `new` in place of each item that is `old`.
    pub(crate) fn pin(
        &self,
        repository: &Repository,
        mut file: Input,
        old: &Reference,
        new: &Reference,
    ) -> Option<Input> {
        let (_, images) = self.read(repository, &file).ok()?;
        for (position, _) in images
            .iter()
            .enumerate()
            .filter(|(_, image)| image.parse().as_ref() == Ok(old))
        {
            let (document, _) = self.read(repository, &file).ok()?;
            let path = edit::path(&format!("spec.sources.{}.images.{position}", self.position));
            let source =
                Editor::new(&file.source, Some(&document)).set(&path, &json!(new.to_string()))?;
            file = rewritten(&file, source);
        }
        Some(file)
    }

    /// The Target's document, and the images in the list.
    fn read(&self, repository: &Repository, file: &Input) -> Result<(Node, Vec<String>), Finding> {
        let documents = repository.documents(file).unwrap_or_default();
        let has =
            |document: &Node, path, text| document.at(path).and_then(Node::text) == Some(text);
        let target = documents
            .iter()
            .find(|it| has(it, "kind", KIND) && has(it, "metadata.name", &self.target));
        let path = edit::path(&format!("spec.sources.{}.images", self.position));
        let Some((target, items)) =
            target.and_then(|target| Some((target, target.along(&path)?.items()?)))
        else {
            let message = format!("{} changed during this run", file.source.name());
            return Err(Finding::error(Code::ConcurrentRun, message).help("run it again"));
        };
        Ok((
            target.clone(),
            items
                .iter()
                .filter_map(Node::text)
                .map(Into::into)
                .collect(),
        ))
    }
}
