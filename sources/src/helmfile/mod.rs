//! Asks helmfile which releases an environment has. Each is then rendered as any chart is.

mod dependencies;
mod run;
mod stand_ins;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use self::run::{Sandbox, State};
use crate::guess::Guess;
use crate::json::{given, items, strings, text};
use crate::render::{Rendered, Renderer};
use crate::repository::{Edits, Repository, not_rendered};
use crate::resource::{HELMFILE_RELEASE, Resource};
use crate::tree::pattern;
use crate::{Code, Finding, files};

/// The fields of a release that list files, or hold what such a file would.
const LAYERED: [&str; 2] = ["values", "secrets"];

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Helmfile {
    /// Its folder is resolved. It may itself be a link, as when environments share one file.
    pub path: PathBuf,
    pub environment: String,
    pub guess: Guess,
}

impl Helmfile {
    /// The `path` of the one that a source names.
    pub(crate) fn locate(written: &Path, repository: &Repository) -> Result<PathBuf, Finding> {
        let resolved = repository.resolve(written)?;
        match written.file_name() {
            Some(name) if resolved.is_file() => {
                Ok(repository.resolve(&files::folder_of(written))?.join(name))
            }
            _ => Ok(resolved),
        }
    }

    pub(crate) fn render(
        &self,
        renderer: &Renderer,
        edits: &Edits,
        rendered: &mut Rendered,
    ) -> Result<(), Finding> {
        let repository = &renderer.repository;
        let sandbox = Sandbox::new(renderer, edits, self.guess)?;
        // One run names each release's files, which may take a pin. The other gives their content.
        let states = sandbox.build(&self.path, &self.environment, &[])?;
        let embedded = sandbox.build(&self.path, &self.environment, &["--embed-values"])?;
        if sandbox.holds_a_guess {
            let gap = Finding::warning(
                Code::UnsetVariable,
                "an environment variable or a secret store",
            );
            rendered
                .guessed
                .push(gap.help("write the value in the helmfile's environment"));
        }

        let mut releases = Vec::new();
        for (state, embedded) in states.iter().zip(&embedded) {
            let pairs = items(&state.json["releases"])
                .iter()
                .zip(items(&embedded.json["releases"]));
            for (release, embedded) in pairs.filter(|(release, _)| is_installed(release, state)) {
                let layers = layers(
                    release,
                    embedded,
                    state,
                    &sandbox,
                    edits,
                    &mut rendered.reads,
                )?;
                releases.push(resource(release, layers, state, repository));
            }
            let environment = &state.json["environments"][&self.environment];
            let mut named: Vec<_> = items(&environment["values"])
                .iter()
                .rev()
                .filter_map(given)
                .collect();
            named.extend(items(&state.json["bases"]).iter().filter_map(given));
            for name in named {
                rendered
                    .reads
                    .extend(matching(&files::folder_of(&state.file), name, &sandbox));
            }
            rendered.reads.push(repository.resolve(&state.file)?);
        }
        if releases.is_empty() {
            let message = format!(
                "it has no release in the environment {:?}",
                self.environment
            );
            return Err(not_rendered(message).help("name another `environment`"));
        }
        rendered.declare(releases);
        Ok(())
    }
}

/// Whether a path has one of the names that helmfile looks for.
pub fn is_helmfile(path: &Path) -> bool {
    let names = [
        "helmfile.yaml",
        "helmfile.yml",
        "helmfile.yaml.gotmpl",
        "helmfile.d",
    ];
    names.iter().any(|name| path.ends_with(name))
}

/// A `condition` names a flag among the state's values.
fn is_installed(release: &Value, state: &State) -> bool {
    let is_enabled = |condition: &str| {
        let keys = condition.split('.');
        condition.eq_ignore_ascii_case("true")
            || keys.fold(&state.json["renderedvalues"], |value, key| &value[key]) == true
    };
    release["installed"] != false && given(&release["condition"]).is_none_or(is_enabled)
}

/// A release's values, weakest first: `{file}` for one that helm can read as it is, and `{inline}`
/// for any other. Those that come from a template are added to `reads`.
fn layers(
    release: &Value,
    embedded: &Value,
    state: &State,
    sandbox: &Sandbox<'_>,
    edits: &Edits,
    reads: &mut Vec<PathBuf>,
) -> Result<Vec<Value>, Finding> {
    let repository = &sandbox.renderer.repository;
    let folder = files::folder_of(&state.file);
    let mut layers = Vec::new();
    for field in LAYERED {
        let mut contents = items(&embedded[field]).iter();
        for entry in items(&release[field]) {
            let name =
                given(entry).map(|name| format!("{}{name}", text(&release["valuesPathPrefix"])));
            let file = name
                .as_ref()
                .map(|name| matching(&folder, name, sandbox).pop());
            // helmfile has passed over a missing file, or it would have failed.
            if file == Some(None) {
                continue;
            }
            let content = contents.next().unwrap_or(&Value::Null);
            let is_as_written = |file: &Path| {
                let written = repository.read_json(file, edits);
                written
                    .is_ok_and(|it| it == *content || (it.is_null() && strings(content).is_empty()))
            };
            match file.flatten() {
                Some(file)
                    if field == "values" && files::is_yaml(&file) && is_as_written(&file) =>
                {
                    layers.push(json!({"file": repository.inside(&file)}));
                }
                file => {
                    reads.extend(file);
                    layers.push(json!({"inline": content}));
                }
            }
        }
        if contents.next().is_some() {
            let message = format!(
                "the `{field}` of {} name a file outside the repository",
                release["name"]
            );
            return Err(Finding::error(Code::RenderFailed, message));
        }
    }
    Ok(layers)
}

/// The repository's files that a path or a glob names.
fn matching(folder: &Path, name: &str, sandbox: &Sandbox<'_>) -> Vec<PathBuf> {
    let repository = &sandbox.renderer.repository;
    let path = repository.inside(&crate::tree::normal(&folder.join(name)));
    let glob = pattern(&path.to_string_lossy()).map(|glob| glob.compile_matcher());
    let is_it = |name: &&PathBuf| path == **name || glob.as_ref().is_ok_and(|it| it.is_match(name));
    let names = sandbox.names.iter().filter(is_it);
    names
        .flat_map(|name| repository.resolve(&repository.root.join(name)))
        .collect()
}

/// A release with all that it needs of its state.
fn resource(
    release: &Value,
    layers: Vec<Value>,
    state: &State,
    repository: &Repository,
) -> Resource {
    let (group, kind) = HELMFILE_RELEASE;
    let repositories: Value = items(&state.json["repositories"])
        .iter()
        .map(|it| {
            let address = json!({"url": it["url"], "oci": it["oci"], "plainHttp": it["plainHttp"]});
            (text(&it["name"]), address)
        })
        .collect();
    let namespace = given(&state.json["namespace"]).or(given(&release["namespace"]));
    Resource {
        kind: kind.into(),
        name: text(&release["name"]).into(),
        namespace: namespace.map(Into::into),
        json: json!({
            "apiVersion": format!("{group}/v1"),
            "kind": kind,
            "release": release,
            "layers": layers,
            "file": repository.inside(&state.file),
            "repositories": repositories,
            "defaults": state.json["helmDefaults"],
            "kubeVersion": state.json["kubeVersion"],
            "apiVersions": state.json["apiVersions"],
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only a newer helmfile than that of the tests takes such a condition.
    #[test]
    fn a_condition_may_be_true_or_false_in_any_case() {
        let state = State {
            file: PathBuf::new(),
            json: Value::Null,
        };
        for (condition, expected) in [("true", true), ("True", true), ("False", false)] {
            let release = json!({"condition": condition});
            assert_eq!(is_installed(&release, &state), expected, "{condition}");
        }
    }
}
