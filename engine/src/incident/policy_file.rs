//! Reads policies without their keys, and writes their files back as they were saved.

use std::path::PathBuf;
use std::sync::Arc;

use preclear_model::Source;
use preclear_model::image::Digest;
use preclear_model::policy::Policy;
use preclear_model::yaml::edit::{Editor, End};
use preclear_model::yaml::{self, Node};
use serde_json::Value;

use super::PolicyEdit;
use crate::project::documents::{self, ProjectFile, Role};
use crate::project::write::{Content, FileChange, Lock};
use crate::project::{name_clash, without_keys};
use crate::{Code, Coded, Error, Finding, Result};

/// The files that hold a project's policies and Targets.
pub(super) struct PolicyFiles {
    pub files: Vec<ProjectFile>,
    /// The text of each, with what has been added.
    edited: Vec<Arc<Source>>,
    /// In order of name.
    pub policies: Vec<Draft>,
    /// Each Target's name and compiled folder.
    pub targets: Vec<(String, PathBuf)>,
}

/// One policy, as it was read and as it is with what has been added.
pub(super) struct Draft {
    pub before: Policy,
    pub after: Policy,
    /// Its file.
    pub path: PathBuf,
    file: usize,
    /// Which document of the file it is.
    position: usize,
    is_changed: bool,
}

impl PolicyFiles {
    pub(super) fn read(paths: &[PathBuf]) -> Result<Self> {
        let files = documents::read(paths)?;
        let (mut policies, mut targets) = (Vec::new(), Vec::new());
        for (index, file) in files.iter().enumerate() {
            for (position, (role, document)) in file.documents.iter().enumerate() {
                if *role == Role::Policy {
                    let before = without_keys(&file.source, document)?;
                    policies.push(Draft {
                        after: before.clone(),
                        before,
                        path: file.path.clone(),
                        file: index,
                        position,
                        is_changed: false,
                    });
                }
            }
            // An error elsewhere in a Target must not hold up an emergency.
            for target in file.each(Role::Target) {
                let text = |keys| target.at(keys).and_then(Node::as_str);
                if let Some(output) = text("spec.output") {
                    targets.push((
                        text("metadata.name").unwrap_or_default().to_owned(),
                        file.path.with_file_name(output),
                    ));
                }
            }
        }
        policies.sort_by(|a, b| a.before.name.cmp(&b.before.name));
        Error::all(
            policies
                .array_windows()
                .filter_map(|[a, b]| name_clash(&a.before, &b.before)),
        )?;
        let edited = files.iter().map(|file| Arc::clone(&file.source)).collect();
        Ok(Self {
            files,
            edited,
            policies,
            targets,
        })
    }

    /// Adds items to a list of the policy at this index. Nothing is written yet.
    pub(super) fn add(&mut self, index: usize, field: &str, items: &[Value]) -> Result<()> {
        if items.is_empty() {
            return Ok(());
        }
        let draft = &mut self.policies[index];
        let source = &mut self.edited[draft.file];
        let document = yaml::documents(source).flatten().nth(draft.position);
        let keys = ["spec", field].map(String::from);
        let Some(edited) =
            Editor::new(source, document.as_ref()).push_all(&keys, items, End::Last, None)
        else {
            let message = format!("cannot add to `spec.{field}` without changing something else");
            let items = Value::from(items);
            let help = format!(
                "write the list out with no anchor or alias, or add this to it and run the command again: {items}"
            );
            let mut error = Finding::error(Code::InvalidPolicy, message).help(help);
            error.location = document.map(|it| it.along(&keys).unwrap_or(&it).location());
            return Err(error.into());
        };
        for document in yaml::documents(&edited).skip(draft.position).take(1) {
            draft.after = without_keys(&edited, &document.coded(Code::Internal)?)?;
        }
        *source = edited;
        draft.is_changed = true;
        Ok(())
    }

    /// Fails, and writes nothing, if an editor has saved one of them meanwhile.
    pub(super) fn write(&self, lock: &Lock) -> Result<()> {
        let mut changes = Vec::new();
        for (file, edited) in self.files.iter().zip(&self.edited) {
            if edited.text() != file.source.text() {
                let [before, after] =
                    [&file.source, edited].map(|source| file.encoding.encode(source.text()));
                changes.push(FileChange {
                    path: file.path.clone(),
                    before: Some(Digest::of(before)),
                    after: Content::Bytes(after),
                });
            }
        }
        changes.iter().try_for_each(|change| change.check(lock))?;
        Ok(changes.iter().try_for_each(|change| change.write(lock))?)
    }
}

impl Draft {
    pub(super) fn edit(&self) -> PolicyEdit {
        PolicyEdit {
            policy: self.after.name.clone(),
            file: self.path.display().to_string(),
            changed: self.is_changed,
        }
    }
}
