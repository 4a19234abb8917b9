//! Renders one release of a chart with the user's helm.

mod stage;
mod unpinned;

use std::path::Path;

use serde_json::{Value, json};

pub(super) use self::stage::parse_values;
use self::stage::{CHART, Stage};
use crate::Finding;
use crate::inputs::Input;
use crate::json::items;
use crate::release::Installed;
pub(super) use crate::release::{Chart, Parameter, Release, Values};
use crate::render::{Rendered, Renderer};
use crate::repository::Edits;

impl Release {
    pub(super) fn render(
        &self,
        renderer: &Renderer,
        edits: &Edits,
        rendered: &mut Rendered,
    ) -> Result<(), Finding> {
        let stage = Stage::new(self, renderer, edits, rendered)?;
        let installed = stage.template(None)?;
        let upgraded = stage.only_on_upgrade(&installed);
        let name = format!("{}/{} (rendered)", self.namespace, self.name);
        let objects = Input::from_text(&name, stage.post_render(installed + &upgraded)?);
        rendered.inputs.push(objects);
        rendered.charts.push(Installed {
            release: self.clone(),
            objects: rendered.inputs.clone(),
            pins: stage.pins,
            meant: Default::default(),
        });
        Ok(())
    }

    /// Every value that the templates see, with the defaults of the chart and its subcharts.
    pub(super) fn all_values(&self, renderer: &Renderer) -> Result<Value, Finding> {
        const PROBE: &str = "templates/preclear-values.yaml";
        let edits = Edits::new();
        let stage = Stage::new(self, renderer, &edits, &mut Rendered::default())?;
        if stage.scratch.path(CHART).is_file() {
            let arguments = ["show".into(), "values".into(), format!("./{CHART}")];
            return Ok(parse_values(&stage.scratch.helm(&arguments, &[])?).unwrap_or_default());
        }
        // `helm show values` leaves out subcharts, so a template of ours prints them all.
        stage
            .scratch
            .write(Path::new(CHART).join(PROBE), "values: {{ toJson .Values }}")?;
        let printed = stage.template(Some(&format!("--show-only={PROBE}")))?;
        Ok(parse_values(&printed).unwrap_or_default()["values"].take())
    }
}

impl Stage<'_> {
    fn template(&self, flag: Option<&str>) -> Result<String, Finding> {
        let release = self.release;
        let mut arguments = vec![
            "template".into(),
            format!("--namespace={}", release.namespace),
        ];
        if let Some(version) = &release.kubernetes {
            // Charts compare it with ranges such as `>=1.25.0-0`, as they would a server's version.
            let patch = if version.matches('.').count() == 1 {
                ".0"
            } else {
                ""
            };
            arguments.push(format!("--kube-version={version}{patch}"));
        }
        for version in &release.api_versions {
            arguments.push(format!("--api-versions={version}"));
        }
        if !release.runs_tests {
            arguments.push("--skip-tests".into());
        }
        for layer in &self.layers {
            arguments.push(format!("--values={layer}"));
        }
        for parameter in &release.parameters {
            if !release.left_out.contains(&parameter.value) {
                arguments.push(set_flag(parameter));
            }
        }
        arguments.extend(flag.map(String::from));
        arguments.extend(["--".into(), release.name.clone(), format!("./{CHART}")]);
        self.scratch.helm(&arguments, &release.secrets)
    }

    /// The objects that the chart makes only when it is upgraded, such as a migration's Job.
    fn only_on_upgrade(&self, installed: &str) -> String {
        let files = walkdir::WalkDir::new(self.scratch.path(CHART))
            .into_iter()
            .flatten();
        let mut texts = files.flat_map(|entry| std::fs::read_to_string(entry.path()));
        if !texts.any(|text| text.contains(".IsUpgrade") || text.contains(".IsInstall")) {
            return String::new();
        }
        // Many charts refuse an upgrade without the passwords that the installation made up.
        let upgraded = self.template(Some("--is-upgrade")).unwrap_or_default();
        let identity = |json: &Value| (json["kind"].clone(), json["metadata"]["name"].clone());
        let known: Vec<_> = documents(installed)
            .map(|(_, json)| identity(&json))
            .collect();
        let new = documents(&upgraded).filter(|(_, json)| !known.contains(&identity(json)));
        new.map(|(text, _)| text).collect()
    }

    /// Helm 3 hands no hook to a post-renderer, so a pin there must not be counted on for one.
    fn post_render(&self, text: String) -> Result<String, Finding> {
        if self.release.post_renderers.is_empty() {
            return Ok(text);
        }
        let mut hooks = String::new();
        let mut objects = String::new();
        for (text, json) in documents(&text) {
            match json["metadata"]["annotations"].get("helm.sh/hook") {
                Some(_) => hooks.push_str(&text),
                None => objects.push_str(&text),
            }
        }
        let folder = Path::new("post-renderer");
        for renderer in &self.release.post_renderers {
            let kustomization = json!({
                "resources": ["objects.yaml"],
                "patches": items(&renderer["patches"]),
                "images": items(&renderer["images"]),
            });
            self.scratch.write(folder.join("objects.yaml"), &objects)?;
            self.scratch
                .write(folder.join("kustomization.yaml"), kustomization.to_string())?;
            objects = self
                .scratch
                .kustomize(folder, || self.release.secrets.clone())?;
        }
        Ok(objects + &hooks)
    }
}

/// helm splits a value at each comma that is not escaped, unless the value is a list.
fn set_flag(parameter: &Parameter) -> String {
    let Parameter { name, value, .. } = parameter;
    let flag = if parameter.is_string {
        "--set-string"
    } else {
        "--set"
    };
    if value.starts_with('{') && value.ends_with('}') {
        return format!("{flag}={name}={value}");
    }
    format!(
        "{flag}={name}={}",
        value.replace("\\,", ",").replace(',', "\\,")
    )
}

/// Each document of helm's output, as text that starts with its `---`, and as a value.
fn documents(text: &str) -> impl Iterator<Item = (String, Value)> {
    let texts = text.trim_start_matches("---\n").split("\n---\n");
    texts.map(|text| {
        (
            format!("---\n{text}\n"),
            parse_values(text).unwrap_or_default(),
        )
    })
}
