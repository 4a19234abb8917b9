//! Renders one release of a chart with the user's helm.

mod capabilities;
mod post_render;
mod stage;
mod unpinned;
mod upgrade;
mod written;

use std::collections::BTreeSet;
use std::path::Path;

use regex::regex;

pub(super) use self::capabilities::Apis;
use self::post_render::documents;
pub(super) use self::stage::parse_values;
use self::stage::{CHART, Stage};
use self::written::is_digest;
use crate::inputs::Input;
use crate::release::{AllValues, Installed};
pub(super) use crate::release::{Chart, Hooks, Parameter, Release, Values};
use crate::render::{Rendered, Renderer};
use crate::repository::Edits;
use crate::{Code, Finding};

impl Release {
    pub(super) fn render(
        &self,
        renderer: &Renderer,
        edits: &Edits,
        rendered: &mut Rendered,
    ) -> Result<(), Finding> {
        let stage = Stage::new(self, renderer, edits, rendered)?;
        let printed = match stage.template(None) {
            Err(_) if self.lacks_values => {
                stage.guess_required_values()?;
                stage.template(None)?
            }
            printed => printed?,
        };
        if !regex!(r#"(?m)^[^#]*\bkind["']?\s*:"#).is_match(&printed) && !stage.templates().has_crds
        {
            let finding = Finding::warning(Code::NotRendered, "helm printed no object");
            rendered
                .findings
                .push(finding.help("check its values, and that its templates are all there"));
        }
        let mut text = stage.post_render(printed)?;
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
