//! Fetches charts with the user's helm, and keeps those of an exact version.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use preclear_model::image::Digest;
use regex::regex;
use tempfile::TempDir;

use crate::repository::{Edits, lock};
use crate::scratch::Scratch;
use crate::{Code, Finding, Options, files};

/// A chart in an OCI registry or an HTTP chart repository.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Remote {
    pub address: String,
    /// In a registry, it may end in a digest.
    pub name: String,
    /// Empty for the newest.
    pub version: String,
}

impl Remote {
    pub(super) fn is_exact(&self) -> bool {
        self.name.contains("@sha256:")
            || regex!(r"^v?\d+\.\d+\.\d+([-+_][0-9A-Za-z.+_-]+)?$").is_match(&self.version)
    }

    /// The warning for a chart that the cluster may get in another version.
    pub(super) fn range_warning(&self) -> Option<Finding> {
        let version = if self.version.is_empty() {
            "*"
        } else {
            &self.version
        };
        let message = format!("{version:?} is not one version of the chart {}", self.name);
        let help = "the newest that fits was rendered: write an exact version, such as 1.2.3";
        (!self.is_exact()).then(|| Finding::warning(Code::VersionRange, message).help(help))
    }
}

/// A folder with an unpacked chart.
enum Fetched {
    Kept(PathBuf),
    /// A range may mean another chart tomorrow, so this one lasts for the run.
    Temporary(
        PathBuf,
        #[expect(dead_code, reason = "dropping it deletes the folder")] TempDir,
    ),
}

type Slot = OnceLock<Result<Fetched, Finding>>;

#[derive(Default)]
pub(crate) struct Charts {
    fetched: Mutex<HashMap<Remote, Arc<Slot>>>,
}

impl Charts {
    /// The folder of a chart. It is fetched once, however many releases ask at the same time.
    pub(super) fn folder(&self, chart: &Remote, options: &Options) -> Result<PathBuf, Finding> {
        let slot = Arc::clone(lock(&self.fetched).entry(chart.clone()).or_default());
        match slot.get_or_init(|| fetch(chart, options)) {
            Ok(Fetched::Kept(folder) | Fetched::Temporary(folder, _)) => Ok(folder.clone()),
            Err(error) => Err(error.clone()),
        }
    }
}

fn fetch(chart: &Remote, options: &Options) -> Result<Fetched, Finding> {
    let cache = options
        .chart_cache
        .clone()
        .or_else(user_cache)
        .filter(|_| chart.is_exact());
    let key = Digest::of(format!(
        "{:?}",
        [&chart.address, &chart.name, &chart.version]
    ));
    let kept = cache
        .as_ref()
        .map(|cache| cache.join(key.to_string().replace(':', "-")));
    if let Some(kept) = kept.as_ref().filter(|kept| kept.is_dir()) {
        tracing::debug!("the chart {} is in {kept:?}", chart.name);
        return Ok(Fetched::Kept(kept.clone()));
    }

    if options.offline {
        let message = format!("the chart {} is not in the cache", chart.name);
        return Err(
            Finding::warning(Code::NotRendered, message).help("run `preclear sync --check`")
        );
    }

    // A cache that cannot be written costs only time.
    let in_cache = cache.and_then(|cache| {
        fs::create_dir_all(&cache)
            .and_then(|()| TempDir::new_in(cache))
            .ok()
    });
    let download = in_cache.map_or_else(TempDir::new, Ok);
    let download =
        download.map_err(|cause| files::io_error("write", &std::env::temp_dir(), &cause))?;
    let unpacked = pull(chart, download.path(), options)?;
    // One rename, so that a killed run leaves no half of a chart for the next to trust.
    Ok(
        match kept.filter(|kept| fs::rename(&unpacked, kept).is_ok()) {
            Some(kept) => Fetched::Kept(kept),
            None => Fetched::Temporary(unpacked, download),
        },
    )
}

fn pull(chart: &Remote, into: &Path, options: &Options) -> Result<PathBuf, Finding> {
    let Remote {
        address,
        name,
        version,
    } = chart;
    let mut arguments = vec![
        "pull".into(),
        "--untar".into(),
        format!("--untardir={}", into.display()),
    ];
    arguments.extend((!version.is_empty()).then(|| format!("--version={version}")));
    // Any other scheme would be handed to a plugin of helm's.
    match address.split_once("://") {
        Some(("oci", path)) => {
            let host = path.split('/').next().unwrap_or_default();
            let is_plain = options.plain_http.iter().any(|plain| plain == host);
            arguments.extend(is_plain.then(|| "--plain-http".into()));
            arguments.extend(["--".into(), format!("{address}/{name}")]);
        }
        Some(("http" | "https", _)) if !name.contains("://") => {
            arguments.extend([format!("--repo={address}"), "--".into(), name.clone()]);
        }
        _ => {
            let message = format!("the chart {name} is in no OCI registry or HTTP repository");
            return Err(Finding::warning(Code::NotRendered, message));
        }
    }

    let edits = Edits::new();
    let scratch = Scratch::new(options, &edits)?;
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
            let message = format!("cannot fetch the chart {name}: {}", error.message);
            Finding::error(Code::ToolFailed, message).help("a private chart needs helm's own login")
        })?;
    let unpacked = files::list(into)?
        .into_iter()
        .find(|path| path.join("Chart.yaml").is_file());
    unpacked.ok_or_else(|| Finding::error(Code::RenderFailed, format!("{name} is not a chart")))
}

fn user_cache() -> Option<PathBuf> {
    let set = std::env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    Some(
        set.or_else(|| Some(std::env::home_dir()?.join(".cache")))?
            .join("preclear/charts"),
    )
}
