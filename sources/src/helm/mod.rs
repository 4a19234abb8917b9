//! Renders one release of a chart with the user's helm.

mod added;
mod capabilities;
mod known;
mod post_render;
mod stage;
mod subcharts;
mod unpinned;
mod upgrade;
mod written;

use std::collections::BTreeSet;
use std::path::Path;

use preclear_model::image::Digest;
use regex::regex;
use serde_json::Value;

pub(super) use self::capabilities::Apis;
pub(super) use self::known::{Definitions, KnownCharts};
use self::post_render::{documents, without_tests};
pub(super) use self::stage::parse_values;
use self::stage::{CHART, Stage};
use self::written::is_digest;
use crate::cache::{CacheUse, Keep};
use crate::inputs::Input;
use crate::program::Program;
use crate::release::{AllValues, Installed};
pub(super) use crate::release::{
    Chart, Dependency, Hooks, Parameter, Release, Subcharts, Tests, Values,
};
use crate::render::{Rendered, Renderer};
use crate::repository::Edits;
use crate::stream::without_schemas;
use crate::{Code, Finding};

impl Release {
    pub(super) fn render(
        &self,
        renderer: &Renderer,
        edits: &Edits,
        rendered: &mut Rendered,
    ) -> Result<(), Finding> {
        self.render_with(Schemas::LeftOut, renderer, edits, rendered)
    }

    /// The same for a chart of an overlay, which shares helm's run with [`Self::render_whole`].
    pub(super) fn render_in_overlay(
        &self,
        renderer: &Renderer,
        edits: &Edits,
        rendered: &mut Rendered,
    ) -> Result<(), Finding> {
        self.render_with(Schemas::Kept, renderer, edits, rendered)
    }

    fn render_with(
        &self,
        schemas: Schemas,
        renderer: &Renderer,
        edits: &Edits,
        rendered: &mut Rendered,
    ) -> Result<(), Finding> {
        let stage = Stage::new(self, renderer, edits, rendered)?;
        let programs: &[_] = if stage.post_renderers().is_empty() {
            &[Program::Helm]
        } else {
            &[Program::Helm, Program::Kustomize]
        };
        let digest = stage.digest();
        let text = stage.cache.entry(programs, digest.as_str(), || {
            let (text, gap) = stage.objects(schemas)?;
            let keep = match gap {
                None => Keep::Images,
                Some(_) => Keep::Nothing,
            };
            rendered.findings.extend(gap);
            Ok((without_schemas(text), keep))
        })?;
        if !regex!(r#"(?m)^[^#]*\bkind["']?\s*:"#).is_match(&text) && !stage.templates().has_crds {
            let finding = Finding::warning(Code::NotRendered, "helm printed no object");
            rendered
                .findings
                .push(finding.help("check its values, and that its templates are all there"));
        }

        let name = format!("{}/{} (rendered)", self.namespace, self.name);
        rendered.inputs.push(Input::from_text(&name, text));
        rendered.charts.push(Installed {
            release: self.clone(),
            digest,
            programs,
            cache: stage.cache,
            objects: rendered.inputs.clone(),
            written: stage.written,
            without: Default::default(),
            all_values: Default::default(),
        });
        Ok(())
    }

    /// Its objects with nothing left out, for an overlay that may patch any part of them.
    pub(super) fn render_whole(
        &self,
        renderer: &Renderer,
        edits: &Edits,
        cache: &CacheUse,
    ) -> Result<String, Finding> {
        let stage = Stage::new(self, renderer, edits, &mut Rendered::new(cache.clone()))?;
        Ok(stage.objects(Schemas::Kept)?.0)
    }

    pub(super) fn all_values(&self, renderer: &Renderer) -> Result<AllValues, Finding> {
        const PROBE: &str = "templates/preclear-values.yaml";
        let edits = Edits::new();
        let mut stage = Stage::new(self, renderer, &edits, &mut Rendered::default())?;
        let json = if stage.scratch.get(CHART).is_some() {
            let arguments = ["show".into(), "values".into(), format!("./{CHART}")];
            parse_values(&stage.scratch.helm(&arguments, &[])?).unwrap_or_default()
        } else {
            // `helm show values` leaves out subcharts, so a template of ours prints them all.
            let probe = Path::new(CHART).join(PROBE);
            stage.scratch.write(probe, "values: {{ toJson .Values }}");
            let printed = stage.template(Some(&format!("--show-only={PROBE}")), Schemas::Kept)?;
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

/// What becomes of the schemas of a chart's CRDs.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Schemas {
    Kept,
    LeftOut,
}

impl Stage<'_> {
    /// It changes with all that decides the objects, and not with where the files came from.
    fn digest(&self) -> Digest {
        let mut settings = Release {
            dependencies: Vec::new(),
            chart: Chart::Local(CHART.into()),
            values: Vec::new(),
            ..self.release.clone()
        };
        settings
            .post_renderers
            .iter_mut()
            .for_each(Value::sort_all_objects);
        Digest::of(format!("{settings:?} {}", self.scratch.digest()))
    }

    /// The objects of an installation and of an upgrade, and why some of the latter may be missing.
    fn objects(&self, mut schemas: Schemas) -> Result<(String, Option<Finding>), Finding> {
        // A patch may be of a schema.
        if self
            .release
            .post_renderers
            .iter()
            .any(|it| it.get("patches").is_some())
        {
            schemas = Schemas::Kept;
        }
        let mut stage = self.clone();
        let printed = match stage.template(None, schemas) {
            Err(_) if self.release.lacks_values => {
                stage.guess_required_values();
                stage.template(None, schemas)?
            }
            printed => printed?,
        };
        let text = stage.post_render(printed)?;
        Ok(match stage.only_on_upgrade(&text, schemas) {
            Ok(more) => (text + &more, None),
            Err(gap) => (text, Some(gap)),
        })
    }

    fn template(&self, flag: Option<&str>, schemas: Schemas) -> Result<String, Finding> {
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
        if release.tests == Tests::Skipped {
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

        let inputs = format!("helm {arguments:?} {}", self.scratch.digest());
        let run = || self.scratch.helm(&arguments, &release.secrets);
        let printed = match schemas {
            Schemas::LeftOut => self.cache.once(&inputs, || run().map(without_schemas)),
            Schemas::Kept => self.cache.once(&format!("whole {inputs}"), run),
        }?;
        Ok(match release.tests {
            Tests::NotRun => without_tests(&printed),
            Tests::Run | Tests::Skipped => printed,
        })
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
