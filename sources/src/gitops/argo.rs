//! What one source of an Argo CD Application deploys.

use std::path::{Path, PathBuf};

use globset::Glob;
use serde_json::{Value, json};

use super::planner::{Planner, is_encrypted, not_rendered};
use crate::helm::{Chart, Parameter, Release, Values, parse_values};
use crate::json::{items, strings, text};
use crate::kustomize::{self, Build};
use crate::recipe::Recipe;
use crate::repository::Edits;
use crate::tree::walk;
use crate::{Code, Finding, files};

/// The fields of `source.kustomize` that go into the kustomization as they are.
const ADDITIONS: [&str; 6] = [
    "namespace",
    "namePrefix",
    "nameSuffix",
    "commonLabels",
    "patches",
    "components",
];

pub(super) fn application(
    object: &Value,
    part: usize,
    planner: &mut Planner<'_>,
) -> Result<Recipe, Finding> {
    let spec = &object["spec"];
    let name = text(&object["metadata"]["name"]);
    let source = items(&spec["sources"]).get(part).unwrap_or(&spec["source"]);
    if let Some(namespace) = spec["destination"]["namespace"]
        .as_str()
        .filter(|name| !name.is_empty())
    {
        planner.unit.namespace = namespace.into();
    }
    if source.get("plugin").is_some() || source.is_null() {
        return Err(not_rendered("a plugin or a hydrator renders it"));
    }
    if strings(source)
        .iter()
        .any(|value| value.contains("$ARGOCD_") || value.contains("${ARGOCD_"))
    {
        let message =
            "it uses a variable of Argo CD's build environment, which was left as written";
        planner.warn(Finding::warning(Code::UnsetVariable, message).help("write the value out"));
    }

    let address = text(&source["repoURL"]);
    let version = text(&source["targetRevision"]);
    let remote = match (source["chart"].as_str(), address.rsplit_once('/')) {
        (Some(chart), _) if address.contains("://") => Some(Chart::remote(address, chart, version)),
        (Some(chart), _) => Some(Chart::remote(&format!("oci://{address}"), chart, version)),
        (None, Some((address, chart))) if address.starts_with("oci://") => {
            Some(Chart::remote(address, chart, version))
        }
        (None, _) => None,
    };
    if let Some(chart) = remote {
        return release(chart, name, source, spec, planner);
    }

    // A source with no path only lends its files to another.
    let Some(path) = source["path"]
        .as_str()
        .filter(|path| !planner.leaves_out(path))
    else {
        return Ok(Recipe::Nothing);
    };
    require_checkout(source, planner)?;
    let folder = planner.path(path)?;
    for overrides in [
        ".argocd-source.yaml".into(),
        format!(".argocd-source-{name}.yaml"),
    ] {
        if folder.join(&overrides).exists() {
            planner.warn(not_rendered(format!(
                "the overrides in {overrides} were not applied"
            )));
        }
    }
    let is_directory = source.get("directory").is_some();
    if !is_directory && source.get("kustomize").is_none() && folder.join("Chart.yaml").is_file() {
        release(Chart::Local(folder), name, source, spec, planner)
    } else if !is_directory && kustomize::file_in(&folder).is_some() {
        Ok(overlay(folder, &source["kustomize"]))
    } else {
        directory(folder, &source["directory"], planner)
    }
}

/// A branch cannot be told from a tag by its name, so only commits and versions count as fixed.
fn require_checkout(source: &Value, planner: &Planner<'_>) -> Result<(), Finding> {
    let revision = text(&source["targetRevision"]);
    let is_commit = revision.len() >= 7 && revision.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_version = revision.contains('.')
        && revision
            .trim_start_matches('v')
            .starts_with(|c: char| c.is_ascii_digit());
    planner.require_checkout(
        text(&source["repoURL"]),
        (is_commit || is_version).then_some(revision),
    )
}

fn release(
    chart: Chart,
    name: &str,
    source: &Value,
    spec: &Value,
    planner: &mut Planner<'_>,
) -> Result<Recipe, Finding> {
    let helm = &source["helm"];
    let namespace = helm["namespace"]
        .as_str()
        .unwrap_or(&planner.unit.namespace);
    let mut release = Release::new(
        chart,
        helm["releaseName"].as_str().unwrap_or(name),
        namespace,
    );
    release.kubernetes = helm["kubeVersion"]
        .as_str()
        .map(Into::into)
        .or(planner.selection.kubernetes.clone());
    release.api_versions = strings(&helm["apiVersions"]);
    release.is_upgraded = false;

    let optional = helm["ignoreMissingValueFiles"] == true;
    for path in strings(&helm["valueFiles"]) {
        match value_file(&path, &release.chart, spec, optional, planner) {
            Ok(values) => release.values.extend(values),
            Err(why) => planner.warn(why),
        }
    }
    // `valuesObject` takes the place of `values`, and is not merged with it.
    let inline = helm
        .get("valuesObject")
        .cloned()
        .or_else(|| parse_values(text(&helm["values"])));
    let inline =
        inline.ok_or_else(|| Finding::error(Code::RenderFailed, "`helm.values` is not YAML"))?;
    release.values.push(Values::Inline(inline));
    for parameter in items(&helm["parameters"]) {
        release.parameters.push(Parameter {
            name: text(&parameter["name"]).into(),
            value: text(&parameter["value"]).into(),
            is_string: parameter["forceString"] == true,
        });
    }
    if !items(&helm["fileParameters"]).is_empty() {
        planner.warn(not_rendered("its `fileParameters` were not applied"));
    }
    Ok(Recipe::Chart(Box::new(release)))
}

fn value_file(
    path: &str,
    chart: &Chart,
    spec: &Value,
    optional: bool,
    planner: &Planner<'_>,
) -> Result<Option<Values>, Finding> {
    let unreadable = || {
        // An address may end in a token.
        let name = path.split('?').next().unwrap_or_default();
        let name = name.rsplit('/').next().unwrap_or_default();
        let message = format!("its values in {name} are encrypted, or are not in the repository");
        Finding::warning(Code::EncryptedValue, message)
            .help("keep what chooses an image in plain text")
    };
    let from_top = match (
        path.strip_prefix('$').and_then(|rest| rest.split_once('/')),
        chart,
    ) {
        _ if path.contains("://") => return Err(unreadable()),
        (Some((name, path)), _) => {
            let lender = items(&spec["sources"])
                .iter()
                .find(|source| source["ref"] == name);
            require_checkout(lender.ok_or_else(unreadable)?, planner)?;
            PathBuf::from(path)
        }
        (None, Chart::Local(folder)) => planner.repository.inside(folder).join(path),
        (None, Chart::Remote(_)) => {
            return Ok(Some(Values::InChart {
                path: path.into(),
                optional,
            }));
        }
    };
    let file = match planner.path(from_top) {
        Err(missing) if optional && !missing.is_error() => return Ok(None),
        file => file?,
    };
    if is_encrypted(planner.repository.read(&file, &Edits::new())?.source.text()) {
        return Err(unreadable());
    }
    Ok(Some(Values::File(file)))
}

fn overlay(folder: PathBuf, settings: &Value) -> Recipe {
    let mut build = Build::of(folder);
    for field in ADDITIONS {
        if let Some(value) = settings.get(field).filter(|value| !value.is_null()) {
            build.additions.insert(field.into(), value.clone());
        }
    }
    let images: Vec<_> = strings(&settings["images"])
        .iter()
        .map(|text| image_entry(text))
        .collect();
    if !images.is_empty() {
        build.additions.insert("images".into(), images.into());
    }
    Recipe::Build(Box::new(build))
}

/// The entry that `kustomize edit set image` makes of `[name=]repository[:tag][@digest]`.
fn image_entry(text: &str) -> Value {
    let (old, new) = text
        .split_once('=')
        .map_or((None, text), |(old, new)| (Some(old), new));
    let (new, digest) = new
        .split_once('@')
        .map_or((new, None), |(new, digest)| (new, Some(digest)));
    let tagged = new.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let (name, tag) = tagged.map_or((new, None), |(name, tag)| (name, Some(tag)));
    json!({"name": old.unwrap_or(name), "newName": old.map(|_| name), "newTag": tag, "digest": digest})
}

fn directory(
    folder: PathBuf,
    settings: &Value,
    planner: &mut Planner<'_>,
) -> Result<Recipe, Finding> {
    let glob = |field: &str| {
        let written = settings[field].as_str().filter(|glob| !glob.is_empty());
        let glob = written
            .map(|glob| Glob::new(glob).map(|glob| glob.compile_matcher()))
            .transpose();
        glob.map_err(|error| Finding::error(Code::RenderFailed, error.to_string()))
    };
    let include = glob("include")?;
    let exclude = glob("exclude")?;
    let is_wanted = |path: &Path| {
        let relative = path.strip_prefix(&folder).unwrap_or(path);
        include.as_ref().is_none_or(|glob| glob.is_match(relative))
            && !exclude.as_ref().is_some_and(|glob| glob.is_match(relative))
    };

    let repository = planner.repository;
    let selection = planner.selection;
    let leaves_out = |path: &Path| {
        path.ends_with(".git") || repository.is_ours(path) || selection.excludes(path)
    };
    let mut files = Vec::new();
    walk(&folder, leaves_out, |entry| {
        let path = entry.path();
        if entry.file_type().is_dir() {
            return Ok(
                entry.depth() == 0 || (settings["recurse"] == true && !entry.path_is_symlink())
            );
        }
        if is_wanted(path) && files::is_yaml(path) {
            files.push(repository.resolve(path)?);
        } else if is_wanted(path) && path.extension() == Some("jsonnet".as_ref()) {
            let shown = repository.shown(path).display();
            planner.warn(not_rendered(format!("{shown} is Jsonnet")));
        }
        Ok(false)
    })?;
    Ok(Recipe::Files {
        source: folder,
        files,
    })
}
