//! Runs Go templates with the user's helm, which has the same language and Sprig's functions.

use std::collections::HashMap;

use regex::{Captures, regex};
use serde_json::{Value, json};

use crate::cache::{CacheUse, Keep, Secrets};
use crate::helm::parse_values;
use crate::json::{items, text};
use crate::program::Program;
use crate::repository::Edits;
use crate::scratch::Scratch;
use crate::{Finding, Options};

/// What Go prints for a key that a map does not have.
pub(super) const NO_VALUE: &str = "<no value>";

/// `include` is used, since `tpl` would drop [`NO_VALUE`].
const DRIVER: &str = r#"
{{- $work := .Files.Get "work.json" | fromJson }}
results:
{{- range $work.jobs }}
- {{ include .template (index $work.data (int .data) | deepCopy) | toJson }}
{{- end }}
"#;

/// Argo CD's functions that helm lacks.
const HELPERS: &str = r#"
{{- define "preclear.normalize" }}
{{- regexReplaceAll "[^-a-z0-9.]" (lower .) "-" | trunc 253 | trimAll "-." }}
{{- end }}
{{- define "preclear.slugify" }}
{{- $slug := regexReplaceAll .apart (lower .text) "-" | trimAll "-_" }}
{{- $words := regexFind (printf "^.{1,%d}-" .length) $slug | trimSuffix "-" }}
{{- if and .words $words (gt (len $slug) .length) }}{{ $words }}{{ else }}{{ trunc .length $slug }}{{ end }}
{{- end }}
"#;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    ApplicationSet,
    /// Actions are between `<<` and `>>`, and the data is called `inputs`.
    ResourceSet,
}

/// How helm is run for one set.
pub(super) struct Helm<'a> {
    pub options: &'a Options,
    pub cache: CacheUse,
}

/// Gives the result of each job: a template, and a position in `data`. helm runs once for all.
pub(super) fn run(
    jobs: &[(&str, usize)],
    data: &[&Value],
    dialect: Dialect,
    helm: &Helm<'_>,
) -> Result<Vec<String>, Finding> {
    if jobs.is_empty() {
        return Ok(Vec::new());
    }
    let edits = Edits::new();
    let mut scratch = Scratch::new(helm.options, &edits);
    let mut paths = HashMap::new();
    let mut work = Vec::new();
    for (template, data) in jobs {
        if !paths.contains_key(template) {
            let path = format!("set/templates/_{}.tpl", paths.len());
            scratch.write(&path, translate(template, dialect));
            paths.insert(template, path);
        }
        work.push(json!({"template": paths[template], "data": data}));
    }
    scratch.write(
        "set/Chart.yaml",
        "{apiVersion: v2, name: set, version: 1.0.0}",
    );
    scratch.write(
        "set/work.json",
        json!({"jobs": work, "data": data}).to_string(),
    );
    scratch.write("set/templates/_helpers.tpl", HELPERS);
    scratch.write("set/templates/results.yaml", DRIVER);
    let inputs = format!("set {}", scratch.digest());
    let printed = helm.cache.entry(&[Program::Helm], &inputs, || {
        let printed = scratch.helm(&["template".into(), "./set".into()], &[])?;
        Ok((printed, Keep::Without(Secrets::StayInPlace)))
    });
    let printed = printed.map_err(|mut error| {
        // The start of helm's complaint is about our own files.
        let ours = regex!(r#"(?s)^.*set/templates/_\d+\.tpl["):\d]*\s*"#);
        error.message = ours.replace(&error.message, "a template failed: ").into();
        error
    })?;
    let results = parse_values(&printed).unwrap_or_default();
    Ok(items(&results["results"])
        .iter()
        .map(|it| text(it).into())
        .collect())
}

/// A template with helm's delimiters and functions.
fn translate(template: &str, dialect: Dialect) -> String {
    let actions = match dialect {
        Dialect::ApplicationSet => regex!(r#"(?s)\{\{((?:"(?:\\.|[^"\\])*"|`[^`]*`|.)*?)\}\}"#),
        Dialect::ResourceSet => regex!(r#"(?s)<<((?:"(?:\\.|[^"\\])*"|`[^`]*`|.)*?)>>|\{"#),
    };
    let mut definitions = String::new();
    let translated = actions.replace_all(template, |found: &Captures<'_>| match found.get(1) {
        Some(action) => [
            "{{",
            &translate_action(action.as_str(), dialect, &mut definitions),
            "}}",
        ]
        .concat(),
        None => r#"{{"{"}}"#.into(),
    });
    definitions + &translated
}

/// A function that helm lacks becomes an `include`, which takes a piped argument in the same way.
fn translate_action(action: &str, dialect: Dialect, definitions: &mut String) -> String {
    let words = regex!(
        r#"(?s)"(?:\\.|[^"\\])*"|`[^`]*`|slugify\b(?:\s+(\d+))?(?:\s+(true|false))?|[.$]?\w+\.?"#
    );
    let translated = words.replace_all(action, |found: &Captures<'_>| match (&found[0], dialect) {
        ("inputs" | "inputs.", Dialect::ResourceSet) => found[0].replace("inputs", "$"),
        ("mustToYaml", Dialect::ResourceSet) => "toYaml".into(),
        ("normalize", Dialect::ApplicationSet) => r#"include "preclear.normalize""#.into(),
        (word, _) if word.split_whitespace().next() == Some("slugify") => {
            let (usual_length, apart) = match dialect {
                Dialect::ApplicationSet => ("50", "[^a-z0-9]+"),
                Dialect::ResourceSet => ("63", "[^a-z0-9_]+"),
            };
            let length = found.get(1).map_or(usual_length, |it| it.as_str());
            let words = found.get(2).map_or("true", |it| it.as_str());
            let name = format!("preclear.slugify-{length}-{words}");
            if !definitions.contains(&name) {
                let arguments = format!(r#"dict "text" . "length" {length} "words" {words} "apart" "{apart}""#);
                *definitions += &format!(
                    r#"{{{{ define "{name}" }}}}{{{{ include "preclear.slugify" ({arguments}) }}}}{{{{ end }}}}"#
                );
            }
            format!(r#"include "{name}""#)
        }
        (word, _) => word.into(),
    });
    translated.into()
}
