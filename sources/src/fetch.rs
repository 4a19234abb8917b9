//! Fetches artifacts, and charts with the user's helm.

use std::path::{Path, PathBuf};

use preclear_system::cleanup::TempFolder;
use regex::regex;
use serde_json::Value;

use crate::json::{given, items, text};
use crate::oci::{self, Layer};
use crate::repository::Edits;
use crate::scratch::{Content, Files, Scratch};
use crate::{Code, Finding, Options, files, git};

/// A chart or an artifact in an OCI registry, or a chart in an HTTP repository.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Remote {
    pub address: String,
    /// In a registry, it may end in a digest, or in a tag that is no version.
    pub name: String,
    /// Empty for the newest.
    pub version: String,
    /// Whether the sources say that the registry has no TLS.
    pub is_insecure: bool,
    /// What is unpacked of an artifact. A chart has none.
    pub layer: Option<Layer>,
}

fn is_version(text: &str) -> bool {
    regex!(r"^v?\d+\.\d+\.\d+([-+_][0-9A-Za-z.+_-]+)?$").is_match(text)
}

impl Remote {
    pub(super) fn new(address: &str, name: &str, version: &str) -> Self {
        Self {
            address: address.trim_end_matches('/').into(),
            name: name.into(),
            version: version.into(),
            is_insecure: false,
            layer: None,
        }
    }

    /// What is at an `oci://` address, by a digest, a version, or any other tag.
    pub(super) fn tagged(url: &str, reference: &str) -> Self {
        let (address, name) = url
            .trim_end_matches('/')
            .rsplit_once('/')
            .unwrap_or_default();
        if reference.starts_with("sha256:") {
            Self::new(address, &format!("{name}@{reference}"), "")
        } else if is_version(reference) {
            Self::new(address, name, reference)
        } else {
            Self::new(address, &format!("{name}:{reference}"), "")
        }
    }

    pub(super) fn is_exact(&self) -> bool {
        self.name.contains("@sha256:") || is_version(&self.version)
    }

    /// The warning for a chart that is not exact, so that the cluster may get another version.
    pub(super) fn range_warning(&self, rendered: &str) -> Finding {
        let (name, version) = match self.name.split_once(':') {
            Some(tagged) => tagged,
            None if self.version.is_empty() => (self.name.as_str(), "*"),
            None => (self.name.as_str(), self.version.as_str()),
        };
        let message = format!("{version:?} is not one version of the chart {name}");
        let help = format!("write an exact version: {rendered:?} is the one that was rendered");
        Finding::warning(Code::VersionRange, message).help(help)
    }
}

pub(crate) fn fetch(remote: &Remote, options: &Options) -> Result<Files, Finding> {
    if options.offline {
        let message = format!("{} is not in the cache", remote.name);
        let help = "run `preclear sync --check`";
        return Err(Finding::warning(Code::NotRendered, message).help(help));
    }
    if let Some(layer) = &remote.layer {
        return oci::pull(remote, layer, options);
    }

    let download = TempFolder::new()
        .map_err(|cause| files::io_error("write", &std::env::temp_dir(), &cause))?;
    let folder = pull(remote, download.path(), options)?;
    let mut chart = Files::new();
    for name in git::walk(&folder, &folder) {
        let content = Content::new(files::read(&folder.join(&name))?);
        chart.insert(name.into(), content);
    }
    Ok(chart)
}

/// The chart's address in a registry, with a digest in the place of a tag that is no version.
fn by_digest(registry: &str, chart: &Remote, options: &Options) -> Result<String, Finding> {
    let written = format!("{registry}/{}", chart.name);
    let Some((name, tag)) = chart.name.split_once(':').filter(|_| !chart.is_exact()) else {
        return Ok(written);
    };
    let unresolved = || {
        let message = format!("the tag {tag:?} of the chart {name} was not looked up");
        Finding::warning(Code::NotRendered, message).help("write a version or a digest")
    };
    let resolver = options.registries.as_ref().ok_or_else(unresolved)?;
    match resolver.resolve(&written.parse().map_err(|_| unresolved())?) {
        Ok(digest) => Ok(format!("{registry}/{name}@{digest}")),
        // The resolver may have a login, so it never goes without TLS on a source's word.
        Err(_) if chart.is_insecure => Err(unresolved()),
        Err(error) => Err(error),
    }
}

fn pull(chart: &Remote, into: &Path, options: &Options) -> Result<PathBuf, Finding> {
    let Remote { address, name, .. } = chart;
    let edits = Edits::new();
    let mut scratch = Scratch::new(options, &edits);
    let mut arguments = vec![
        "pull".into(),
        "--untar".into(),
        format!("--untardir={}", into.display()),
    ];
    if !chart.version.is_empty() {
        arguments.push(format!("--version={}", chart.version));
    }
    let login = address
        .split_once("://")
        .and_then(|(_, rest)| rest.split_once('@'));
    let secrets = login.map(|(login, _)| login.to_owned());
    let secrets = secrets.as_slice();

    // Any other scheme would be handed to a plugin of helm's.
    let pulled = match address.split_once("://") {
        Some(("oci", path)) => {
            let host = path.split('/').next().unwrap_or_default();
            if options.plain_http.iter().any(|plain| plain == host) {
                arguments.push("--plain-http".into());
            } else if chart.is_insecure {
                // A pull request can say this of any host, so no login may go there in the clear.
                scratch.log_out();
                arguments.push("--plain-http".into());
            }
            arguments.extend([
                "--".into(),
                format!("oci://{}", by_digest(path, chart, options)?),
            ]);
            scratch.helm(&arguments, secrets)
        }
        Some(("http" | "https", _)) if !name.contains("://") => {
            from_repository(chart, &arguments, &scratch, secrets)
        }
        _ => {
            let message = format!("the chart {name} is in no OCI registry or HTTP repository");
            return Err(Finding::warning(Code::NotRendered, message));
        }
    };
    pulled.map_err(|error| not_fetched(name, error))?;

    let unpacked = files::list(into)?
        .into_iter()
        .find(|path| path.join("Chart.yaml").is_file());
    unpacked.ok_or_else(|| Finding::error(Code::RenderFailed, format!("{name} is not a chart")))
}

/// Pulls from an HTTP repository by its address, or else as the user has added it to helm.
///
/// Given only an address, helm asks for the index with no login. It also reads the cached index of
/// every repository that was ever added, and fails if one is gone, so it is shown none of them.
fn from_repository(
    chart: &Remote,
    pull: &[String],
    scratch: &Scratch<'_>,
    secrets: &[String],
) -> Result<String, Finding> {
    let Remote { address, name, .. } = chart;
    let helm = |start: &[String], rest: &[&str]| {
        let mut arguments = start.to_vec();
        arguments.extend(rest.iter().map(|it| it.to_string()));
        scratch.helm(&arguments, secrets)
    };
    let indexes = TempFolder::new()
        .map_err(|cause| files::io_error("write", &std::env::temp_dir(), &cause))?;
    let cache = format!("--repository-cache={}", indexes.path().display());

    let by_address = format!("--repo={address}");
    let none_added = "--repository-config=none.yaml";
    let refusal = match helm(pull, &[&cache, none_added, &by_address, "--", name]) {
        Ok(printed) => return Ok(printed),
        Err(refusal) => refusal,
    };

    // Helm 3 fails where none was added.
    let added = helm(&[], &["repo", "list", "--output=json"]).unwrap_or_default();
    let added: Value = added.parse().unwrap_or_default();
    let is_it = |entry: &&Value| text(&entry["url"]).trim_end_matches('/') == address;
    let entries = items(&added).iter().filter(is_it);
    for alias in entries.filter_map(|entry| given(&entry["name"])) {
        // Helm 3 succeeds even where it got no index.
        let index = indexes.path().join(format!("{alias}-index.yaml"));
        if helm(&[], &["repo", "update", &cache, "--", alias]).is_ok() && index.is_file() {
            return helm(pull, &[&cache, "--", &format!("{alias}/{name}")]);
        }
    }
    Err(refusal)
}

fn not_fetched(name: &str, error: Finding) -> Finding {
    if error.code != Code::RenderFailed {
        return error;
    }
    if regex!("(?i)mediatype|number of descriptors").is_match(&error.message) {
        let message = format!("the artifact {name} is not a chart");
        return Finding::warning(Code::NotRendered, message);
    }
    let wants_a_login = regex!(r"(?i)\b40[13]\b|unauthorized|denied|credential");
    let help = if wants_a_login.is_match(&error.message) {
        "a private chart needs helm's own login: `helm registry login`, or `helm repo add`"
    } else {
        "check its address and version, and that its server can be reached from here"
    };
    let message = format!("cannot fetch the chart {name}: {}", error.message);
    Finding::error(Code::ToolFailed, message).help(help)
}
