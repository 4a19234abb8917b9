//! Fetches charts with the user's helm, and keeps charts and artifacts of an exact version.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use preclear_model::image::Digest;
use preclear_system::cleanup::TempFolder;
use regex::regex;

use crate::cache::unused;
use crate::memo::Memo;
use crate::oci::{self, Layer};
use crate::repository::Edits;
use crate::scratch::Scratch;
use crate::{Code, Finding, Options, files};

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

/// A folder with an unpacked chart. A range may mean another chart tomorrow, so such a chart is in
/// a temporary folder, which lasts for the run.
type Fetched = (PathBuf, Option<TempFolder>);

pub(crate) struct Charts {
    cache: Option<PathBuf>,
    fetched: Memo<Remote, Result<Arc<Fetched>, Finding>>,
}

impl Charts {
    pub(super) fn new(cache: Option<&Path>) -> Self {
        let cache = cache.map(|it| it.join("charts"));
        if let Some(charts) = &cache {
            unused::delete_unused(charts);
        }
        Self {
            cache,
            fetched: Memo::default(),
        }
    }

    /// One with the same cache.
    pub(super) fn another(&self) -> Self {
        Self {
            cache: self.cache.clone(),
            fetched: Memo::default(),
        }
    }

    pub(super) fn has_kept(&self, chart: &Remote) -> bool {
        kept_at(chart, self.cache.as_deref()).is_some_and(|folder| folder.is_dir())
    }

    /// The folder of a chart. It is fetched once, however many releases ask at the same time.
    pub(super) fn folder(&self, chart: &Remote, options: &Options) -> Result<PathBuf, Finding> {
        let first_time = || fetch(chart, self.cache.as_deref(), options).map(Arc::new);
        let (folder, _) = &*self.fetched.get(chart.clone(), first_time)?;
        Ok(folder.clone())
    }
}

/// Where a cache has it, or would.
fn kept_at(chart: &Remote, cache: Option<&Path>) -> Option<PathBuf> {
    let mut key = format!("{:?}", [&chart.address, &chart.name, &chart.version]);
    // What came without TLS must not stand in for what is asked for with it.
    if chart.is_insecure {
        key += " insecure";
    }
    if let Some(layer) = &chart.layer {
        key += &format!(" {layer:?}");
    }
    let name = Digest::of(key).as_str().replace(':', "-");
    Some(cache.filter(|_| chart.is_exact())?.join(name))
}

fn fetch(chart: &Remote, cache: Option<&Path>, options: &Options) -> Result<Fetched, Finding> {
    let kept = kept_at(chart, cache);
    if let Some(kept) = kept.as_ref().filter(|kept| kept.is_dir()) {
        tracing::debug!("{} is in {kept:?}", chart.name);
        unused::mark_as_used(kept);
        return Ok((kept.clone(), None));
    }
    if options.offline {
        let message = format!("{} is not in the cache", chart.name);
        let help = "run `preclear sync --check`";
        return Err(Finding::warning(Code::NotRendered, message).help(help));
    }

    // A cache that cannot be written costs only time.
    let download = match kept.as_deref().and_then(Path::parent) {
        Some(cache) => fs::create_dir_all(cache).and_then(|()| TempFolder::new_in(cache)),
        None => TempFolder::new(),
    };
    let download = download
        .or_else(|_| TempFolder::new())
        .map_err(|cause| files::io_error("write", &std::env::temp_dir(), &cause))?;
    let unpacked = match &chart.layer {
        Some(layer) => oci::pull(chart, layer, download.path(), options)?,
        None => pull(chart, download.path(), options)?,
    };
    // One rename, so that a killed run leaves no half of a chart for the next to trust.
    match kept {
        Some(kept) if fs::rename(&unpacked, &kept).is_ok() => Ok((kept, None)),
        _ => Ok((unpacked, Some(download))),
    }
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
    // Any other scheme would be handed to a plugin of helm's.
    match address.split_once("://") {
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
        }
        Some(("http" | "https", _)) if !name.contains("://") => {
            arguments.extend([format!("--repo={address}"), "--".into(), name.clone()]);
        }
        _ => {
            let message = format!("the chart {name} is in no OCI registry or HTTP repository");
            return Err(Finding::warning(Code::NotRendered, message));
        }
    }

    let login = address
        .split_once("://")
        .and_then(|(_, rest)| rest.split_once('@'));
    let secrets = login.map(|(login, _)| login.to_owned());
    scratch
        .helm(&arguments, secrets.as_slice())
        .map_err(|error| {
            if error.code != Code::RenderFailed {
                return error;
            }
            if regex!("(?i)mediatype|number of descriptors").is_match(&error.message) {
                let message = format!("the artifact {name} is not a chart");
                return Finding::warning(Code::NotRendered, message);
            }
            let message = format!("cannot fetch the chart {name}: {}", error.message);
            Finding::error(Code::ToolFailed, message).help("a private chart needs helm's own login")
        })?;
    let unpacked = files::list(into)?
        .into_iter()
        .find(|path| path.join("Chart.yaml").is_file());
    unpacked.ok_or_else(|| Finding::error(Code::RenderFailed, format!("{name} is not a chart")))
}
