//! What a chart deploys only when it is upgraded, such as a migration's Job or init container.

use std::collections::HashSet;

use preclear_model::image::Reference;

use super::stage::{Stage, Templates};
use super::{Schemas, documents};
use crate::compare::{Identity, identity, images_of};
use crate::inputs::{self, Input};
use crate::{Code, Finding};

impl Stage<'_> {
    /// The objects of an upgrade that are new, or that have an image which they lack in `installed`.
    pub(super) fn only_on_upgrade(
        &self,
        installed: &str,
        schemas: Schemas,
    ) -> Result<String, Finding> {
        if !self.release.is_upgraded {
            return Ok(String::new());
        }
        let templates = self.templates();
        if !templates.may_mention(".IsUpgrade") && !templates.may_mention(".IsInstall") {
            return Ok(String::new());
        }
        let upgraded = self.upgrade(&templates, schemas)?;

        // Nearly all are the same text as before, and need not be parsed.
        let (installed, mut upgraded): (HashSet<_>, Vec<_>) = (
            documents(installed).collect(),
            documents(&upgraded).collect(),
        );
        let unchanged: HashSet<_> = upgraded
            .extract_if(.., |it| installed.contains(it))
            .collect();
        let known: Vec<_> = installed
            .difference(&unchanged)
            .flat_map(|it| objects(it))
            .collect();
        let is_known = |(identity, images): &(Identity, Vec<Reference>)| {
            let mut alike = known.iter().filter(|(other, _)| other == identity);
            alike.any(|(_, theirs)| images.iter().all(|image| theirs.contains(image)))
        };
        upgraded.retain(|text| !objects(text).iter().all(is_known));
        Ok(upgraded.concat())
    }

    fn upgrade(&self, templates: &Templates<'_>, schemas: Schemas) -> Result<String, Finding> {
        let render =
            |stage: &Self| stage.post_render(stage.template(Some("--is-upgrade"), schemas)?);
        if let Ok(text) = render(self) {
            return Ok(text);
        }
        // Many charts refuse an upgrade unless they can look up the passwords that the installation
        // made up. They do so in their Secrets and their notes, which hold no container.
        let mut stage = self.clone();
        let has_containers = |text: &str| text.contains("ontainers:");
        for (path, text) in &templates.files {
            let is_secret = text.contains("kind: Secret") && !text.contains("define ");
            if path.ends_with("NOTES.txt") || (is_secret && !has_containers(text)) {
                stage.scratch.write(path, "");
            }
        }
        let matters = templates.files.iter().any(|(_, text)| {
            has_containers(text) && (text.contains(".IsUpgrade") || text.contains(".IsInstall"))
        });
        match render(&stage) {
            Err(error) if matters => {
                let message = format!("an upgrade could not be rendered: {}", error.message);
                let help = "give it the values that the chart asks for";
                Err(Finding::warning(Code::NotRendered, message).help(help))
            }
            rendered => Ok(rendered.unwrap_or_default()),
        }
    }
}

fn objects(text: &str) -> Vec<(Identity, Vec<Reference>)> {
    let input = [Input::from_text("", text)];
    let objects = inputs::objects(&input).flatten();
    objects.map(|it| (identity(&it), images_of(&it))).collect()
}
