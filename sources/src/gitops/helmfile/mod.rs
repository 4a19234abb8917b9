//! What one release of a helmfile installs.

mod patches;

use std::path::Path;

use preclear_model::Location;
use preclear_model::yaml::Node;
use serde_json::Value;

use super::planner::Planner;
use crate::fields::Fields;
use crate::helm::{Chart, Dependency, Hooks, Parameter, Release, Values};
use crate::json::{given, is_zero, items, strings, text};
use crate::recipe::Recipe;
use crate::repository::not_rendered;
use crate::resource::HELMFILE_RELEASE;
use crate::{Finding, Unit, files};

/// The settings of a release, which `helmDefaults` has too, as of helmfile 1.7. Among those that
/// are left out are `postRenderer`, `forceNamespace`, `args` and `reuseValues`.
const FIELDS: Fields = Fields(&[
    (
        "",
        "chart chartPath directory version verify keyring enableDNS devel wait waitRetries \
         waitForJobs timeout recreatePods force installed updateStrategy atomic rollbackOnFailure \
         cleanupOnFail forceConflicts historyMax condition createNamespace \
         disableOpenAPIValidation disableValidation disableValidationOnInstall missingFileHandler \
         missingFileHandlerConfig needs hooks unitTests name description namespace labels values \
         secrets set setString valuesTemplate setTemplate apiVersions kubeVersion \
         valuesPathPrefix kubeContext insecureSkipTLSVerify plainHttp verifyTemplate waitTemplate \
         installedTemplate conditionTemplate jsonPatches strategicMergePatches adopt skipDeps \
         skipRefresh skipSchemaValidation cascade suppressOutputLineRegex skipCRDs diffArgs \
         disableAutoDetectedKubeVersionForDiff inherit suppressDiff deleteWait deleteTimeout \
         syncReleaseLabels takeOwnership serverSide trackMode trackTimeout trackLogs \
         trackFailedLogs helmStuckGrace trackKinds skipKinds trackResources kubedogQPS \
         kubedogBurst trackFailOnError transformers dependencies",
    ),
    ("dependencies", "chart version alias"),
    ("set", "name value values"),
    ("setString", "name value values"),
]);

/// `object` is what [`crate::helmfile`] has made of it.
pub(super) fn release(
    object: &Value,
    namespace: &str,
    planner: &mut Planner<'_>,
) -> Result<Recipe, Finding> {
    let spec = &object["release"];
    for (settings, prefix) in [(spec, ""), (&object["defaults"], "helmDefaults.")] {
        // helmfile prints what is not set, too.
        let mut set = settings.as_object().cloned().unwrap_or_default();
        set.retain(|_, value| !is_zero(value) && *value != 0);
        planner.check(&FIELDS, &set.into(), prefix);
    }
    // helmfile tries to run such a hook, and fails, only for a release that has no patches.
    let prepares = |hook: &Value| strings(&hook["events"]).iter().any(|it| it == "prepare");
    if items(&spec["hooks"]).iter().any(prepares) {
        planner.warn(not_rendered("it was rendered without its `prepare` hook"));
    }
    planner.unit.namespace = namespace.into();
    let folder = files::folder_of(Path::new(text(&object["file"])));
    let mut release = Release::new(
        chart(spec, object, &folder, planner)?,
        text(&spec["name"]),
        namespace,
    );
    let written = given(&spec["kubeVersion"]).or(given(&object["kubeVersion"]));
    let written = written.map(String::from);
    // helmfile passes these two to `helm template`. An installation asks the cluster.
    release.kubernetes = planner.selection.kubernetes.clone().or(written.clone());
    release.api_versions = [
        planner.selection.apis.seen_by(&release.chart),
        strings(&object["apiVersions"]),
        strings(&spec["apiVersions"]),
    ]
    .concat();
    release.checks_schema = [spec, &object["defaults"]]
        .iter()
        .all(|it| it["skipSchemaValidation"] != true);

    for layer in items(&object["layers"]) {
        release.values.push(match given(&layer["file"]) {
            Some(path) => Values::File(planner.path(path)?),
            None => Values::Inline(planner.decrypted(layer["inline"].clone())),
        });
    }
    for dependency in items(&spec["dependencies"]) {
        release.dependencies.push(Dependency {
            chart: chart(dependency, object, &folder, planner)?,
            alias: given(&dependency["alias"]).map(Into::into),
        });
    }

    release.parameters = parameters(&spec["set"], false);
    match patches::kustomization(spec, &folder, planner) {
        // helmfile then runs `helm template` without `setString`, and installs what kustomize
        // makes of that.
        Some(kustomization) => {
            release.post_renderers.push(kustomization);
            release.hooks = Hooks::PostRenderedWithTheRest;
            release.is_upgraded = false;
            release.kubernetes = written.or(release.kubernetes);
        }
        None => release
            .parameters
            .extend(parameters(&spec["setString"], true)),
    }
    Ok(Recipe::Chart(Box::new(release)))
}

fn parameters(entries: &Value, is_string: bool) -> Vec<Parameter> {
    let mut parameters = Vec::new();
    for entry in items(entries) {
        let escaped = strings(&entry["values"])
            .into_iter()
            .map(|it| it.replace(',', "\\,"));
        let list = format!("{{{}}}", escaped.collect::<Vec<_>>().join(","));
        let value = match given(&entry["value"]) {
            Some(value) => value.replace('{', "\\{").replace('}', "\\}"),
            None if list != "{}" => list,
            None => continue,
        };
        let name = text(&entry["name"]).into();
        parameters.push(Parameter {
            name,
            value,
            is_string,
        });
    }
    parameters
}

/// The name of a unit's release, if these are the documents of its helmfile.
pub(super) fn locate(unit: &Unit, documents: &[Node]) -> Option<Location> {
    let declaration = unit
        .declaration
        .as_ref()
        .filter(|by| by.kind == HELMFILE_RELEASE.1)?;
    let releases = documents
        .iter()
        .filter_map(|it| it.get("releases")?.items())
        .flatten();
    let mut names = releases.filter_map(|release| release.get("name"));
    Some(
        names
            .find(|name| name.text() == Some(&declaration.name))?
            .location(),
    )
}

/// `spec` is the release, or one of its `dependencies`.
fn chart(
    spec: &Value,
    object: &Value,
    folder: &Path,
    planner: &Planner<'_>,
) -> Result<Chart, Finding> {
    let written = given(&spec["chart"]).unwrap_or(text(&spec["directory"]));
    let version = text(&spec["version"]);
    // helm looks for a folder first, even under the name of a repository.
    let path = planner.optional_path(&folder.join(written))?;
    if let Some(path) = path.filter(|path| path.is_file() || path.join("Chart.yaml").is_file()) {
        return Ok(Chart::Local(path));
    }

    let repository = &object["repositories"][written.split('/').next().unwrap_or_default()];
    let url = match (given(&repository["url"]), written.split_once('/')) {
        (Some(url), Some((_, name))) if repository["oci"] == true => {
            format!(
                "oci://{}/{name}",
                url.trim_start_matches("oci://").trim_end_matches('/')
            )
        }
        (Some(url), Some((_, name))) => return Ok(Chart::remote(url, name, version)),
        _ if written.starts_with("oci://") => written.into(),
        _ => {
            // An address may hold a token.
            let name = written.split('?').next().unwrap_or_default();
            let name = name.rsplit('@').next().unwrap_or_default();
            return Err(not_rendered(format!(
                "{name} is a chart neither here nor in one of its `repositories`"
            )));
        }
    };
    let mut chart = in_registry(&url, version);
    if let Chart::Remote(remote) = &mut chart {
        remote.is_insecure = [repository, &object["release"], &object["defaults"]]
            .iter()
            .any(|it| it["plainHttp"] == true);
    }
    Ok(chart)
}

/// A digest comes first, from the address or else from `version`. Then come `version`, and a tag
/// in the address.
fn in_registry(url: &str, version: &str) -> Chart {
    let (address, last) = url.rsplit_once('/').unwrap_or_default();
    let name = last.split([':', '@']).next().unwrap_or_default();
    let url = format!("{address}/{name}");
    match (
        last.split_once('@').or(version.split_once('@')),
        last.split_once(':'),
    ) {
        (Some((_, digest)), _) => Chart::tagged(&url, digest),
        (None, Some((_, tag))) if version.is_empty() => Chart::tagged(&url, tag),
        (None, _) => Chart::remote(address, name, version),
    }
}
