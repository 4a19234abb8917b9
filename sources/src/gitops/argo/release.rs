//! The release that an Application makes of a chart.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::require_checkout;
use super::source::Source;
use crate::gitops::planner::{KEEP_PLAIN, Planner};
use crate::gitops::set_value::{self, Step};
use crate::guess::is_encrypted;
use crate::helm::{Chart, Parameter, Release, Subcharts, Tests, Values, parse_values};
use crate::json::{given, items, strings, text};
use crate::recipe::Recipe;
use crate::repository::not_rendered;
use crate::tree::{normal, pattern};
use crate::{Code, Finding};

/// Where a file that a source names is.
enum Place {
    /// From the top of the repository.
    Checkout(PathBuf),
    InChart(String),
}

pub(super) fn release(
    chart: Chart,
    source: &Source<'_>,
    planner: &mut Planner<'_>,
) -> Result<Recipe, Finding> {
    let helm = &source.json["helm"];
    let namespace = given(&helm["namespace"]).unwrap_or(&planner.unit.namespace);
    let mut release = Release::new(
        chart,
        given(&helm["releaseName"]).unwrap_or(source.name),
        namespace,
    );
    release.kubernetes = given(&helm["kubeVersion"])
        .map(Into::into)
        .or(planner.selection.kubernetes.clone());
    release.api_versions = strings(&helm["apiVersions"]);
    release.is_upgraded = false;
    release.subcharts = Subcharts::BuiltIfOneIsMissing;
    if helm["skipTests"] == true {
        release.tests = Tests::Skipped;
    }
    release.checks_schema = helm["skipSchemaValidation"] != true;

    let mut places = Vec::new();
    for written in strings(&helm["valueFiles"]) {
        match place(&written, &release.chart, source, planner) {
            Ok(place) => places.push(place),
            Err(why) => {
                release.lacks_values = true;
                planner.warn(why);
            }
        }
    }
    let optional = helm["ignoreMissingValueFiles"] == true;
    let overrides = planner.unit.planned_from.clone();
    for place in expand_globs(places, optional, planner)? {
        match value_file(place, optional, planner) {
            Ok(Some(Values::File(path))) if path.exists() => {
                // A missing file is a place for a pin only if it would override all that are there.
                planner.unit.planned_from.clone_from(&overrides);
                release.values.push(Values::File(path));
            }
            Ok(values) => release.values.extend(values),
            Err(why) => planner.warn(why),
        }
    }

    // `valuesObject` takes the place of `values`, and is not merged with it.
    let object = helm.get("valuesObject").filter(|it| !it.is_null()).cloned();
    let inline = object.or_else(|| parse_values(text(&helm["values"])));
    let inline =
        inline.ok_or_else(|| Finding::error(Code::RenderFailed, "`helm.values` is not YAML"))?;
    release.values.push(Values::Inline(inline));
    for parameter in items(&helm["parameters"]) {
        release.parameters.push(Parameter {
            name: text(&parameter["name"]).into(),
            value: source.expand(text(&parameter["value"]), planner),
            is_string: parameter["forceString"] == true,
        });
    }
    for parameter in items(&helm["fileParameters"]) {
        let (name, path) = (text(&parameter["name"]), text(&parameter["path"]));
        if let Err(why) = add_file_parameter(name, path, &mut release, source, planner) {
            planner.warn(why);
        }
    }
    Ok(Recipe::Chart(Box::new(release)))
}

fn place(
    written: &str,
    chart: &Chart,
    source: &Source<'_>,
    planner: &mut Planner<'_>,
) -> Result<Place, Finding> {
    // helm-secrets puts its scheme, and perhaps a key's path, before the file's.
    let written = match written.split_once("://") {
        Some((scheme, rest)) if scheme.starts_with("secrets") => {
            rest.rsplit('?').next().unwrap_or(rest)
        }
        _ => written,
    };
    if written.contains("://") {
        // An address may end in a token.
        let name = written.split('?').next().unwrap_or_default();
        let name = name.rsplit('/').next().unwrap_or_default();
        let message = format!("its values in {name} are not in the repository");
        return Err(Finding::warning(Code::EncryptedValue, message).help(KEEP_PLAIN));
    }
    if let Some((name, path)) = written.strip_prefix('$').and_then(|it| it.split_once('/'))
        && let Some(lender) = items(&source.spec["sources"])
            .iter()
            .find(|it| it["ref"] == name)
    {
        require_checkout(lender, planner)?;
        return Ok(Place::Checkout(source.expand(path, planner).into()));
    }
    let path = source.expand(written, planner);
    Ok(match chart {
        Chart::Local(folder) => Place::Checkout(planner.repository.inside(folder).join(path)),
        Chart::Remote(_) => Place::InChart(path),
    })
}

/// A file counts once: where it is named, or else where a glob first matches it.
fn expand_globs(
    places: Vec<Place>,
    optional: bool,
    planner: &Planner<'_>,
) -> Result<Vec<Place>, Finding> {
    let is_glob = |path: &Path| path.to_string_lossy().contains(['*', '?', '[']);
    let key = |path: &Path| {
        planner
            .repository
            .inside(&normal(&planner.in_checkout(path)))
    };
    let mut named = Vec::new();
    for place in &places {
        if let Place::Checkout(path) = place {
            named.push(key(path));
        }
    }
    let mut seen = Vec::new();
    let mut expanded = Vec::new();
    for place in places {
        let paths = match place {
            Place::Checkout(glob) if is_glob(&glob) => {
                let matcher = pattern(&key(&glob).to_string_lossy())?.compile_matcher();
                let listing = planner.repository.listing().iter();
                let mut paths: Vec<_> = listing
                    .filter(|it| matcher.is_match(it))
                    .map(PathBuf::from)
                    .collect();
                if paths.is_empty() && !optional {
                    return Err(not_rendered(format!(
                        "this repository has no {}",
                        glob.display()
                    )));
                }
                // In a folder, files come before folders.
                paths.sort_by_key(|path| (path.parent().map(Path::to_owned), path.clone()));
                paths.retain(|path| !named.contains(path));
                paths
            }
            Place::Checkout(path) => vec![path],
            Place::InChart(glob) if is_glob(Path::new(&glob)) => {
                return Err(not_rendered(format!(
                    "{glob} is a glob for files inside its chart"
                )));
            }
            Place::InChart(_) => {
                expanded.push(place);
                continue;
            }
        };
        for path in paths {
            if !seen.contains(&key(&path)) {
                seen.push(key(&path));
                expanded.push(Place::Checkout(path));
            }
        }
    }
    Ok(expanded)
}

fn value_file(
    place: Place,
    optional: bool,
    planner: &mut Planner<'_>,
) -> Result<Option<Values>, Finding> {
    let path = match place {
        Place::Checkout(path) => path,
        Place::InChart(path) => return Ok(Some(Values::InChart { path, optional })),
    };
    if optional
        && planner
            .optional_path(&path)?
            .is_none_or(|file| !file.exists())
    {
        planner.depend_on(&path)?;
        return Ok(planner.optional_path(&path)?.map(Values::File));
    }
    let file = planner.path(path)?;
    if is_encrypted(planner.repository.read(&file, planner.edits)?.source.text()) {
        let values = planner.repository.read_json(&file, planner.edits)?;
        return Ok(Some(Values::Inline(planner.decrypted(values))));
    }
    Ok(Some(Values::File(file)))
}

/// helm's `--set-file`, as one more layer. That differs only inside a list, which a layer replaces.
fn add_file_parameter(
    name: &str,
    path: &str,
    release: &mut Release,
    source: &Source<'_>,
    planner: &mut Planner<'_>,
) -> Result<(), Finding> {
    let steps =
        set_value::steps(name).filter(|steps| steps.iter().all(|it| matches!(it, Step::Key(_))));
    let (Some(steps), Place::Checkout(path)) =
        (steps, place(path, &release.chart, source, planner)?)
    else {
        return Err(not_rendered(format!(
            "its file parameter {name:?} was not applied"
        )));
    };
    let file = planner
        .repository
        .read(&planner.path(&path)?, planner.edits)?;
    planner.depend_on(&path)?;
    let mut values = json!({});
    set_value::set(&mut values, &steps, file.source.text().into());
    release.values.push(Values::Inline(values));
    release
        .parameters
        .retain(|parameter| parameter.name != name);
    Ok(())
}
