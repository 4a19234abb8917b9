//! Reads policies without their keys, and writes their files back as they were saved.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use preclear_model::Source;
use preclear_model::policy::Policy;
use preclear_model::text::{self, Encoding};
use preclear_model::yaml::edit::{Editor, End};
use preclear_model::yaml::{self, Node};
use serde_json::Value;

use super::PolicyEdit;
use crate::project::policies::{self, TARGET_KIND};
use crate::{Code, Coded, Error, Finding, Result, files};

/// The files that hold a project's policies and Targets.
#[derive(Default)]
pub(super) struct PolicyFiles {
    files: Vec<PolicyFile>,
    /// In order of name.
    pub policies: Vec<Draft>,
    /// Each Target's compiled folder.
    pub target_outputs: Vec<PathBuf>,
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
        let mut read = Self::default();
        let mut seen = HashSet::new();
        for path in paths {
            for file in policies::yaml_files(path)? {
                if seen.insert(files::identity(&file)) {
                    read.add_file(&file, path.is_dir())?;
                }
            }
        }
        if read.policies.is_empty() {
            let error = Finding::error(Code::InvalidPolicy, "there is no ImagePolicy to change");
            return Err(error.help("name its file with --policy").into());
        }
        read.policies
            .sort_by(|a, b| a.before.name.cmp(&b.before.name));
        let neighbours = read.policies.array_windows();
        Error::all(neighbours.filter_map(|[a, b]| policies::name_clash(&a.before, &b.before)))?;
        Ok(read)
    }

    fn add_file(&mut self, path: &Path, in_folder: bool) -> Result<()> {
        let decoded = text::decode(path.display().to_string(), files::read(path)?);
        let (source, encoding) = decoded.coded(Code::FileError)?;
        for (position, document) in yaml::documents(&source).enumerate() {
            let document = document.coded(Code::InvalidPolicy)?;
            if policies::kind(&document) == TARGET_KIND {
                // An error elsewhere in a Target must not hold up an emergency.
                let output = document.at("spec.output").and_then(Node::as_str);
                self.target_outputs
                    .extend(output.map(|output| path.with_file_name(output)));
            } else if policies::is_policy(&document, in_folder) {
                let before = without_keys(&source, &document)?;
                let after = before.clone();
                let file = self.files.len();
                self.policies.push(Draft {
                    before,
                    after,
                    file,
                    position,
                    is_changed: false,
                });
            }
        }
        self.files.push(PolicyFile {
            path: path.into(),
            source,
            encoding,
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
