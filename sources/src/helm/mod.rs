//! Renders one release of a chart with the user's helm.

mod stage;
mod unpinned;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

pub(super) use self::stage::parse_values;
use self::stage::{CHART, Stage};
pub(super) use self::unpinned::marker;
use super::fetch::Remote;
use super::json;
use super::render::{Rendered, Renderer};
use super::repository::Edits;
use super::scratch::Scratch;
use crate::Finding;
use crate::inputs::Input;

/// Helm's limit on a release's name.
const LONGEST_NAME: usize = 53;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Chart {
    /// A folder or an archive of the repository.
    Local(PathBuf),
    Remote(Remote),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Values {
    File(PathBuf),
    InChart { path: String, optional: bool },
    Inline(Value),
}

/// A value for helm's `--set`, which overrides every file.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Parameter {
    pub name: String,
    pub value: String,
    pub is_string: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Release {
    pub chart: Chart,
    pub name: String,
    pub namespace: String,
    /// Weakest first.
    pub values: Vec<Values>,
    /// Whether `values` stand in for the chart's `values.yaml`, as Flux's `valuesFiles` do.
    pub replaces_defaults: bool,
    pub parameters: Vec<Parameter>,
    pub kubernetes: Option<String>,
    pub api_versions: Vec<String>,
    pub runs_tests: bool,
    /// The kustomizations of a HelmRelease's `postRenderers`.
    pub post_renderers: Vec<Value>,
    /// The inline values that have a [`marker`], since their comments are lost by now.
    pub followed: Vec<String>,
    /// The values that came from a Secret, which no message may show.
    pub secrets: Vec<String>,
}

impl Chart {
    pub(super) fn remote(address: &str, name: &str, version: &str) -> Self {
        let address = address.trim_end_matches('/').into();
        Self::Remote(Remote {
            address,
            name: name.into(),
            version: version.into(),
        })
    }

    /// A name for a release that was given none.
    pub(super) fn release_name(&self) -> String {
        let name = match self {
            Self::Local(path) => path.file_name().unwrap_or_default().to_string_lossy(),
            Self::Remote(remote) => remote.name.split('@').next().unwrap_or_default().into(),
        };
        let name = name.trim_end_matches(".tgz").to_lowercase();
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        name[..name.len().min(LONGEST_NAME)]
            .trim_matches('-')
            .into()
    }
}

impl Release {
    pub(super) fn new(chart: Chart, name: &str, namespace: &str) -> Self {
        Self {
            chart,
            name: name.into(),
            namespace: namespace.into(),
            values: Vec::new(),
            replaces_defaults: false,
            parameters: Vec::new(),
            kubernetes: None,
            api_versions: Vec::new(),
            runs_tests: false,
            post_renderers: Vec::new(),
            followed: Vec::new(),
            secrets: Vec::new(),
        }
    }

    /// The repository's files among its values, weakest first.
    pub(super) fn value_files(&self) -> impl DoubleEndedIterator<Item = &PathBuf> {
        self.values.iter().filter_map(|values| match values {
            Values::File(path) => Some(path),
            _ => None,
        })
    }

    pub(super) fn render(
        &self,
        renderer: &Renderer,
        edits: &Edits,
        rendered: &mut Rendered,
    ) -> Result<(), Finding> {
        let scratch = Scratch::new(&renderer.options, edits)?;
        let layers = Stage {
            renderer,
            edits,
            scratch: &scratch,
        }
        .release(self, rendered)?;

        let text = self.template(&scratch, &layers, &[])?;
        let text = text.clone() + &self.only_on_upgrade(&scratch, &layers, &text);
        rendered.meant = unpinned::meant(self, &scratch, &layers, &text);
        let name = format!("{}/{} (rendered)", self.namespace, self.name);
        rendered
            .inputs
            .push(Input::from_text(&name, self.post_render(&scratch, text)?));
        Ok(())
    }

    /// Every value that the templates see, with the defaults of the chart and its subcharts.
    pub(super) fn all_values(&self, renderer: &Renderer, edits: &Edits) -> Result<Value, Finding> {
        const PROBE: &str = "templates/preclear-values.yaml";
        let scratch = Scratch::new(&renderer.options, edits)?;
        let stage = Stage {
            renderer,
            edits,
            scratch: &scratch,
        };
        let layers = stage.release(self, &mut Rendered::default())?;

        if scratch.path(CHART).is_file() {
            let chart = scratch.path(CHART).display().to_string();
            let defaults = scratch.helm(&["show".into(), "values".into(), chart], &self.secrets)?;
            return Ok(parse_values(&defaults).unwrap_or_default());
        }
        // `helm show values` leaves out subcharts, so a template of ours prints them all.
        scratch.write(Path::new(CHART).join(PROBE), "values: {{ toJson .Values }}")?;
        let printed = self.template(&scratch, &layers, &[format!("--show-only={PROBE}")])?;
        let json = printed
            .lines()
            .find_map(|line| line.strip_prefix("values: "));
        Ok(json
            .and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_default())
    }

    fn template(
        &self,
        scratch: &Scratch<'_>,
        layers: &[PathBuf],
        flags: &[String],
    ) -> Result<String, Finding> {
        let mut arguments = vec!["template".into(), format!("--namespace={}", self.namespace)];
        arguments.extend(
            self.kubernetes
                .iter()
                .map(|version| format!("--kube-version={}", full(version))),
        );
        arguments.extend(
            self.api_versions
                .iter()
                .map(|version| format!("--api-versions={version}")),
        );
        arguments.extend((!self.runs_tests).then(|| "--skip-tests".into()));
        // helm runs in the scratch folder, and would split a longer path at a comma.
        let names = layers.iter().filter_map(|path| path.file_name());
        arguments.extend(names.map(|name| format!("--values={}", name.display())));
        for Parameter {
            name,
            value,
            is_string,
        } in &self.parameters
        {
            let is_list = value.starts_with('{') && value.ends_with('}');
            let value = if is_list {
                value.clone()
            } else {
                value.replace("\\,", ",").replace(',', "\\,")
            };
            arguments.push(format!(
                "--set{}={name}={value}",
                if *is_string { "-string" } else { "" }
            ));
        }
        arguments.extend_from_slice(flags);
        arguments.extend(["--".into(), self.name.clone(), format!("./{CHART}")]);
        scratch.helm(&arguments, &self.secrets)
    }

    /// The objects that the chart makes only when it is upgraded, such as a migration's Job.
    fn only_on_upgrade(
        &self,
        scratch: &Scratch<'_>,
        layers: &[PathBuf],
        installed: &str,
    ) -> String {
        let files = walkdir::WalkDir::new(scratch.path(CHART))
            .into_iter()
            .flatten();
        let mut texts = files.flat_map(|entry| std::fs::read_to_string(entry.path()));
        if !texts.any(|text| text.contains(".IsUpgrade") || text.contains(".IsInstall")) {
            return String::new();
        }
        // Many charts refuse an upgrade without the passwords that the installation made up.
        let upgraded = self
            .template(scratch, layers, &["--is-upgrade".into()])
            .unwrap_or_default();
        let identity = |json: &Value| (json["kind"].clone(), json["metadata"]["name"].clone());
        let known: Vec<_> = documents(installed)
            .map(|(_, json)| identity(&json))
            .collect();
        let new = documents(&upgraded).filter(|(_, json)| !known.contains(&identity(json)));
        new.map(|(text, _)| text).collect()
    }

    /// Helm 3 hands no hook to a post-renderer, so a pin there must not be counted on for one.
    fn post_render(&self, scratch: &Scratch<'_>, text: String) -> Result<String, Finding> {
        if self.post_renderers.is_empty() {
            return Ok(text);
        }
        let mut hooks = String::new();
        let mut objects = String::new();
        for (text, json) in documents(&text) {
            let is_hook = json["metadata"]["annotations"]
                .get("helm.sh/hook")
                .is_some();
            if is_hook { &mut hooks } else { &mut objects }.push_str(&text);
        }
        let folder = Path::new("post-renderer");
        for renderer in &self.post_renderers {
            let patches = json::items(&renderer["patches"]);
            let kustomization = json!({
                "resources": ["objects.yaml"],
                "patches": patches,
                "images": json::items(&renderer["images"]),
            });
            scratch.write(folder.join("objects.yaml"), &objects)?;
            scratch.write(folder.join("kustomization.yaml"), kustomization.to_string())?;
            objects = scratch.kustomize(folder, || self.secrets.clone())?;
        }
        Ok(objects + &hooks)
    }
}

/// Each document of helm's output, as text that starts with its `---`, and as a value.
fn documents(text: &str) -> impl Iterator<Item = (String, Value)> {
    text.trim_start_matches("---\n")
        .split("\n---\n")
        .map(|document| {
            (
                format!("---\n{document}\n"),
                parse_values(document).unwrap_or_default(),
            )
        })
}

/// Charts compare `1.34` with ranges such as `>=1.25.0-0`, as they would a server's version.
fn full(version: &str) -> String {
    if version.matches('.').count() == 1 {
        format!("{version}.0")
    } else {
        version.into()
    }
}
