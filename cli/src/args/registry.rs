//! The flags that say how images are looked up.

use std::path::PathBuf;
use std::time::Duration;

use preclear_engine::model::time::parse_age;
use preclear_engine::release::verify::Lookup;
use preclear_engine::{
    Access, Layout, MeansAbsent, Mirror, Platform, TufMirror, allow_root_refresh,
};

#[derive(clap::Args)]
pub(crate) struct LookupArgs {
    /// Approve this child of an index instead of the index, such as linux/amd64
    ///
    /// Among several versions of an operating system, choose as in windows/amd64:10.0.20348.
    #[arg(long, value_name = "OS/ARCH")]
    platform: Option<Platform>,
    /// Verify approved images too, and add all that is read to this OCI layout, for --layout
    #[arg(long, value_name = "DIR")]
    save_evidence: Option<PathBuf>,
    #[command(flatten)]
    registries: RegistryArgs,
}

/// Where evidence is read from.
#[derive(clap::Args)]
pub(crate) struct RegistryArgs {
    /// Count the Sigstore bundles in this file too, such as `gh attestation download` saves
    #[arg(long, value_name = "FILE")]
    bundle: Vec<PathBuf>,
    /// Look images up elsewhere and keep their names, as in docker.io=mirror.example/hub
    #[arg(long, value_name = "PREFIX=PREFIX", help_heading = REGISTRIES)]
    mirror: Vec<Mirror>,
    /// Read this OCI layout and no network. REPOSITORY is that of the images it does not name
    #[arg(long, value_name = "[REPOSITORY=]DIR", conflicts_with = "mirror", help_heading = REGISTRIES)]
    layout: Vec<Layout>,
    /// Reach this registry without TLS. One on loopback needs no flag
    #[arg(long, value_name = "HOST", help_heading = REGISTRIES)]
    plain_http: Vec<String>,
    /// Trust the certificate authorities in this file too, or a registry's own certificate
    #[arg(long, value_name = "FILE", help_heading = REGISTRIES)]
    registry_ca: Vec<PathBuf>,
    /// Take this answer from this registry to mean that there is no evidence: 403, or html
    #[arg(long, value_name = "HOST=ANSWER", help_heading = REGISTRIES)]
    means_absent: Vec<MeansAbsent>,
    /// Refresh a built-in trust root from a copy of its TUF repository, as in github=https://tuf.example
    #[arg(long, value_name = "ROOT=URL", help_heading = REGISTRIES)]
    tuf_mirror: Vec<TufMirror>,
    /// Never refresh a built-in trust root
    #[arg(long, env = "PRECLEAR_NO_TUF", help_heading = REGISTRIES)]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    no_tuf: bool,
    /// Give up on a registry or a credential helper that stays silent for this long
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration, help_heading = REGISTRIES)]
    timeout: Duration,
    /// Give up when all lookups together have taken this long, such as 10m
    #[arg(long, value_name = "TIME", value_parser = duration, help_heading = REGISTRIES)]
    deadline: Option<Duration>,
    /// Repeat a request that fails for a passing reason up to this many times
    #[arg(long, value_name = "N", default_value_t = Access::default().retries, help_heading = REGISTRIES)]
    retries: u32,
    /// Send one registry at most this many requests at a time
    #[arg(long, value_name = "N", default_value_t = Access::default().concurrency, help_heading = REGISTRIES)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=256))]
    concurrency: u16,
}

const REGISTRIES: &str = "Registries";

impl LookupArgs {
    pub(crate) fn get(&self) -> Lookup {
        let mut lookup = Lookup {
            platform: self.platform.clone(),
            access: self.registries.get(),
        };
        lookup.access.save_evidence.clone_from(&self.save_evidence);
        lookup
    }
}

impl RegistryArgs {
    /// From here on a trust root may be refreshed, so call this before any approval is read.
    pub(crate) fn get(&self) -> Access {
        let access = Access {
            mirrors: self.mirror.clone(),
            layouts: self.layout.clone(),
            plain_http: self.plain_http.clone(),
            certificate_authorities: self.registry_ca.clone(),
            bundles: self.bundle.clone(),
            means_absent: self.means_absent.clone(),
            timeout: self.timeout,
            deadline: self.deadline,
            retries: self.retries,
            concurrency: self.concurrency,
            tuf_mirrors: self.tuf_mirror.clone(),
            ..Default::default()
        };
        if !self.no_tuf {
            allow_root_refresh(&access);
        }
        access
    }
}

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let brief = text
        .parse::<jiff::SignedDuration>()
        .ok()
        .filter(|duration| duration.is_positive());
    let parsed = brief.map_or_else(|| parse_age(text), Ok);
    parsed
        .map(|duration| duration.unsigned_abs())
        .map_err(|_| "write a number and a unit, such as 30s".into())
}
