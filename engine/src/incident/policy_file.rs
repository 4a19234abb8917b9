//! Reads policies without their keys, and writes their files back as they were saved.

use std::path::PathBuf;
use std::sync::Arc;

use preclear_model::Source;
use preclear_model::policy::Policy;
use preclear_model::text::Encoding;
use preclear_model::yaml::edit::{Editor, End};
use preclear_model::yaml::{self, Node};
use serde_json::Value;

use super::PolicyEdit;
use crate::project::documents::{self, ProjectFile, Role};
use crate::project::{compiled_folders, name_clash};
use crate::{Code, Coded, Error, Finding, Result, files};

/// The files that hold a project's policies and Targets.
#[derive(Default)]
pub(super) struct PolicyFiles {
    files: Vec<PolicyFile>,
    /// In order of name.
    pub policies: Vec<Draft>,
    /// Each Target's output, and every other folder of the checkout that has one of the policies.
    pub outputs: Vec<PathBuf>,
}

struct PolicyFile {
    path: PathBuf,
    source: Arc<Source>,
    encoding: Encoding,
    is_changed: bool,
}

/// One policy, as it was read and as it is with what has been added.
pub(super) struct Draft {
    pub before: Policy,
    pub after: Policy,
    file: usize,
    /// Which document of the file it is.
    position: usize,
    is_changed: bool,
}

impl PolicyFiles {
    pub(super) fn read(paths: &[PathBuf]) -> Result<Self> {
        let project_files = documents::read(paths)?;
        let mut read = Self::default();
        for file in &project_files {
            read.add_file(file)?;
        }
        read.policies
            .sort_by(|a, b| a.before.name.cmp(&b.before.name));
        let neighbours = read.policies.array_windows();
        Error::all(neighbours.filter_map(|[a, b]| name_clash(&a.before, &b.before)))?;

        let names: Vec<_> = read
            .policies
            .iter()
            .map(|draft| draft.before.name.as_str())
            .collect();
        let compiled = compiled_folders(&project_files, &names);
        read.outputs.extend(compiled);
        Ok(read)
    }

    fn add_file(&mut self, file: &ProjectFile) -> Result<()> {
        for (position, (role, document)) in file.documents.iter().enumerate() {
            if *role == Role::Target {
                // An error elsewhere in a Target must not hold up an emergency.
                let output = document.at("spec.output").and_then(Node::as_str);
                self.outputs
                    .extend(output.map(|output| file.path.with_file_name(output)));
            } else if *role == Role::Policy {
                let before = without_keys(&file.source, document)?;
                let after = before.clone();
                self.policies.push(Draft {
                    before,
                    after,
                    file: self.files.len(),
                    position,
                    is_changed: false,
                });
            }
        }
        self.files.push(PolicyFile {
            path: file.path.clone(),
            source: file.source.clone(),
            encoding: file.encoding,
            is_changed: false,
        });
        Ok(())
    }

    /// Adds an item to a list of the policy at this index. Nothing is written yet.
    pub(super) fn add(&mut self, index: usize, field: &str, item: &Value) -> Result<()> {
        let draft = &mut self.policies[index];
        let file = &mut self.files[draft.file];
        let document = yaml::documents(&file.source).flatten().nth(draft.position);
        let keys = ["spec", field].map(String::from);
        let editor = Editor::new(&file.source, document.as_ref());
        file.source = editor.push(&keys, item, End::Last, None).ok_or_else(|| {
            let message = format!("cannot add to `spec.{field}` without changing something else");
            let help = format!(
                "write the list out with no anchor or alias, or add this to it and run the command again: {item}"
            );
            let mut error = Finding::error(Code::InvalidPolicy, message).help(help);
            error.location = document.as_ref().map(|it| it.along(&keys).unwrap_or(it).location());
            error
        })?;
        for document in yaml::documents(&file.source).skip(draft.position).take(1) {
            draft.after = without_keys(&file.source, &document.coded(Code::Internal)?)?;
        }
        file.is_changed = true;
        draft.is_changed = true;
        Ok(())
    }

    pub(super) fn write(&self) -> Result<Vec<PolicyEdit>> {
        for file in self.files.iter().filter(|file| file.is_changed) {
            files::write_atomic(&file.path, &file.encoding.encode(file.source.text()))?;
        }
        let edits = self.policies.iter().map(|draft| PolicyEdit {
            policy: draft.after.name.clone(),
            file: self.files[draft.file].source.name().into(),
            changed: draft.is_changed,
        });
        Ok(edits.collect())
    }
}

/// Nothing that is compiled depends on a key or a trust root, so none is opened.
fn without_keys(source: &Arc<Source>, document: &Node) -> Result<Policy> {
    let read = Policy::read(source, document, &|_| Ok("{}".into()), |_| Ok(()));
    read.map(|(policy, ())| policy)
        .map_err(|errors| Error::invalid(Code::InvalidPolicy, errors))
}
