//! Turns INPUT arguments (files, folders and `-`) into decoded text.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use preclear_model::policy::check_namespace;
use preclear_model::text::{self, Encoding};
use preclear_model::{Finding, Source, yaml};
use preclear_workloads::{Object, RENDER_CHART, Scope};

use crate::files::{self, identity};
use crate::policies::Loaded;

#[derive(clap::Args)]
pub(crate) struct NamespaceArg {
    /// The namespace of objects that name none
    #[arg(short, long, value_name = "NS", default_value = "default", value_parser = namespace)]
    namespace: String,
}

impl NamespaceArg {
    pub(crate) fn get(&self) -> &str {
        &self.namespace
    }
}

fn namespace(name: &str) -> Result<String, Finding> {
    check_namespace(name).map(|()| name.into())
}

#[derive(Clone)]
pub(crate) struct Input {
    pub(crate) source: Arc<Source>,
    pub(crate) encoding: Encoding,
    /// `None` for standard input.
    pub(crate) path: Option<PathBuf>,
    /// Its path below the folder that was given, or else its file name.
    pub(crate) relative: PathBuf,
}

impl Input {
    /// An error if this is a kustomization that does more than list files.
    pub(crate) fn unrendered(&self) -> Option<Finding> {
        const INERT: [&str; 5] = ["apiVersion", "kind", "metadata", "resources", "sortOptions"];
        self.relative.file_stem().filter(|stem| *stem == "kustomization")?;
        let document = yaml::documents(&self.source).next()?.ok()?;
        let mut keys = document.entries()?.iter().map(|(key, _)| key);
        let key = keys.find(|key| !INERT.contains(&key.text().unwrap_or_default()))?;
        let finding = Finding::error("this changes the manifests, and it was not applied to them");
        Some(finding.at(key.location()).help("render first: `kustomize build DIR | preclear … -`"))
    }
}

pub(crate) fn objects(inputs: &[Input]) -> impl Iterator<Item = Result<Object, Finding>> {
    inputs.iter().flat_map(|input| preclear_workloads::objects(&input.source))
}

/// `namespace` is for objects that name none.
pub(crate) fn scope(inputs: &[Input], namespace: &str, policies: &[Loaded]) -> Scope {
    Scope::new(namespace, inputs.iter().map(|it| &it.source), policies.iter().map(|it| &it.policy))
}

/// Every input once: arguments in order, and each folder's manifests sorted by name.
pub(crate) fn read(arguments: &[PathBuf]) -> Result<Vec<Input>, Vec<Finding>> {
    read_except(arguments, &[])
}

/// Like [`read`], but stays out of some folders, so that a run does not read its own earlier output.
pub(crate) fn read_except(
    arguments: &[PathBuf],
    outputs: &[PathBuf],
) -> Result<Vec<Input>, Vec<Finding>> {
    let mut walk =
        Walk { outputs: outputs.iter().map(|it| identity(it)).collect(), ..Walk::default() };
    for argument in arguments {
        if argument == Path::new("-") {
            walk.file(None, "stdin.yaml".into());
        } else if argument.is_dir() {
            walk.folder(argument, Path::new(""));
        } else {
            walk.file(Some(argument), argument.file_name().unwrap_or_default().into());
        }
    }
    if walk.errors.is_empty() { Ok(walk.inputs) } else { Err(walk.errors) }
}

#[derive(Default)]
struct Walk {
    outputs: Vec<PathBuf>,
    /// Files and folders, with links resolved. It ends a loop of links.
    seen: HashSet<Option<PathBuf>>,
    inputs: Vec<Input>,
    errors: Vec<Finding>,
}

impl Walk {
    fn folder(&mut self, folder: &Path, relative: &Path) {
        if !self.seen.insert(Some(identity(folder))) {
            return;
        }
        if folder.join("Chart.yaml").is_file() {
            let message = format!("{} is an unrendered Helm chart", folder.display());
            return self.errors.push(Finding::error(message).help(RENDER_CHART));
        }
        let paths = match files::list(folder) {
            Ok(paths) => paths,
            Err(error) => return self.errors.push(error),
        };
        for path in paths {
            let name = path.file_name().unwrap_or_default();
            let relative = relative.join(name);
            if path.is_dir() {
                let is_hidden = name.as_encoded_bytes().starts_with(b".");
                if !is_hidden && !self.outputs.contains(&identity(&path)) {
                    self.folder(&path, &relative);
                }
            } else if is_manifest(&path) {
                self.file(Some(&path), relative);
            }
        }
    }

    fn file(&mut self, path: Option<&Path>, relative: PathBuf) {
        if !self.seen.insert(path.map(identity)) {
            return;
        }
        let name = path.map_or_else(|| "<stdin>".into(), |path| path.display().to_string());
        let bytes = match path {
            Some(path) => files::read_bytes(path),
            None => files::read_capped(std::io::stdin(), 0),
        };
        let bytes = bytes.map_err(|why| files::io_error("read", Path::new(&name), &why));
        match bytes.and_then(|bytes| text::decode(name, bytes)) {
            Ok((source, encoding)) => {
                self.inputs.push(Input { source, encoding, path: path.map(Into::into), relative });
            }
            Err(error) => self.errors.push(error),
        }
    }
}

/// A broken link counts, so that it is reported. A pipe or a device does not: reading could hang.
fn is_manifest(path: &Path) -> bool {
    files::is_yaml(path) && (path.is_file() || !path.exists())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn folder(files: &[&str]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for file in files.iter().map(|file| root.path().join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        root
    }

    #[test]
    fn a_folder_gives_each_manifest_once_in_order_of_name() {
        let root = folder(&["z.yml", "a/b.JSON", "a.yaml", ".git/c.yaml", "d.txt", "out/e.yaml"]);
        #[cfg(unix)]
        std::os::unix::fs::symlink(root.path(), root.path().join("a/loop")).unwrap();
        let arguments = ["", "z.yml", "d.txt"].map(|name| root.path().join(name));
        let inputs = read_except(&arguments, &[root.path().join("out")]).unwrap();
        let found: Vec<_> = inputs.iter().map(|input| input.relative.as_path()).collect();
        assert_eq!(found, ["a/b.JSON", "a.yaml", "z.yml", "d.txt"].map(Path::new));
    }

    #[test]
    fn a_chart_and_a_missing_file_are_both_reported() {
        let root = folder(&["chart/Chart.yaml"]);
        let errors = read(&[root.path().into(), root.path().join("gone.yaml")]).err().unwrap();
        assert!(errors[0].to_string().contains("unrendered Helm chart (render it first"));
        assert!(errors[1].message.starts_with("cannot read") && errors.len() == 2);
    }
}
