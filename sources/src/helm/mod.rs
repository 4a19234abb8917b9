//! Renders one release of a chart with the user's helm.

mod capabilities;
mod stage;
mod unpinned;
mod upgrade;
mod written;

use std::collections::BTreeSet;
use std::path::Path;

use regex::regex;
use serde_json::{Value, json};

pub(super) use self::capabilities::Apis;
pub(super) use self::stage::parse_values;
use self::stage::{CHART, Stage};
use self::written::is_digest;
use crate::Finding;
use crate::inputs::Input;
use crate::json::items;
use crate::release::{AllValues, Installed};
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
        let mut text = stage.post_render(stage.template(None)?)?;
        match stage.only_on_upgrade(&text) {
            Ok(more) => text += &more,
            Err(gap) => rendered.findings.push(gap),
        }
        let name = format!("{}/{} (rendered)", self.namespace, self.name);
        rendered.inputs.push(Input::from_text(&name, text));
        rendered.charts.push(Installed {
            release: self.clone(),
            objects: rendered.inputs.clone(),
            written: stage.written,
            without: Default::default(),
            all_values: Default::default(),
        });
        Ok(())
    }

    pub(super) fn all_values(&self, renderer: &Renderer) -> Result<AllValues, Finding> {
        const PROBE: &str = "templates/preclear-values.yaml";
        let edits = Edits::new();
        let stage = Stage::new(self, renderer, &edits, &mut Rendered::default())?;
        let json = if stage.scratch.path(CHART).is_file() {
            let arguments = ["show".into(), "values".into(), format!("./{CHART}")];
            parse_values(&stage.scratch.helm(&arguments, &[])?).unwrap_or_default()
        } else {
            // `helm show values` leaves out subcharts, so a template of ours prints them all.
            let probe = Path::new(CHART).join(PROBE);
            stage.scratch.write(probe, "values: {{ toJson .Values }}")?;
            let printed = stage.template(Some(&format!("--show-only={PROBE}")))?;
            parse_values(&printed).unwrap_or_default()["values"].take()
        };
        let templates = stage.templates();
        let mut digest_keys = BTreeSet::new();
        for (_, text) in &templates.files {
            let read = regex!(r"\w\)?\.(digest|sha|sha256)\b").captures_iter(text);
            digest_keys.extend(read.map(|found| found[1].to_owned()));
        }
        if templates.has_archives {
            digest_keys.insert("digest".into());
        }
        Ok(AllValues { json, digest_keys })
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
            } else if release.nulls_digests && is_digest(&parameter.value) {
                arguments.push(format!("--set={}=null", parameter.name));
            }
        }
        arguments.extend(flag.map(String::from));
        arguments.extend(["--".into(), release.name.clone(), format!("./{CHART}")]);
        self.scratch.helm(&arguments, &release.secrets)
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
