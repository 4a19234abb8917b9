//! The parts of OCI manifests and indexes that verification reads.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use preclear_model::image::Digest;
use preclear_model::words::shown;
use regex::regex;
use serde::{Deserialize, Deserializer, Serialize};

pub(crate) const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const DOCKER_INDEX: &str = "application/vnd.docker.distribution.manifest.list.v2+json";
pub(crate) const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
/// Registries must take manifests of 4 MiB. A `.sig` manifest grows with every signature.
pub(crate) const MAX_MANIFEST: u64 = 16 << 20;
pub(crate) const OLD_SCHEMA: &str =
    "it is not a manifest of schema version 2. Push it again with a current tool";
pub(crate) const MAX_BLOB: u64 = 256 << 20;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Descriptor {
    pub(crate) media_type: String,
    /// Kept as text, so that one odd descriptor does not hide its neighbours.
    pub(crate) digest: String,
    pub(crate) size: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) artifact_type: Option<String>,
    #[serde(deserialize_with = "or_empty")]
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) annotations: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) platform: Option<Platform>,
}

impl Descriptor {
    pub(crate) fn sha256(&self) -> Option<Digest> {
        self.digest
            .parse()
            .ok()
            .filter(|digest: &Digest| digest.sha256_hex().is_some())
    }

    /// Whether it says that it is an index, which is what a runtime goes by.
    pub(crate) fn is_index(&self) -> bool {
        [INDEX, DOCKER_INDEX].contains(&self.media_type.as_str())
    }

    pub(crate) fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.get(name).map(String::as_str)
    }
}

/// An image manifest or an index.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Manifest {
    schema_version: u32,
    media_type: Option<String>,
    pub(crate) artifact_type: Option<String>,
    pub(crate) config: Option<Descriptor>,
    #[serde(default, deserialize_with = "or_empty")]
    pub(crate) layers: Vec<Descriptor>,
    #[serde(default, deserialize_with = "or_empty")]
    pub(crate) manifests: Vec<Descriptor>,
    pub(crate) subject: Option<Descriptor>,
    #[serde(default, deserialize_with = "or_empty")]
    pub(crate) annotations: BTreeMap<String, String>,
}

impl Manifest {
    pub(crate) fn parse(json: &[u8]) -> Result<Self, String> {
        match serde_json::from_slice::<Self>(json) {
            Ok(manifest) if manifest.schema_version == 2 => Ok(manifest),
            Ok(_) => Err(OLD_SCHEMA.into()),
            Err(cause) => Err(format!("it is not a manifest: {}", shown(cause))),
        }
    }

    pub(crate) fn is_index(&self) -> bool {
        self.config.is_none() && self.layers.is_empty()
    }

    /// Its artifact type. Before OCI 1.1, the media type of the config stood for that.
    pub(crate) fn kind(&self) -> &str {
        match (&self.artifact_type, &self.config) {
            (Some(kind), _) => kind,
            (None, Some(config)) => &config.media_type,
            (None, None) => "",
        }
    }

    pub(crate) fn descriptor(&self, digest: &Digest, size: usize) -> Descriptor {
        let usual = if self.is_index() { INDEX } else { MANIFEST };
        Descriptor {
            media_type: self.media_type.as_deref().unwrap_or(usual).into(),
            digest: digest.to_string(),
            size: size as i64,
            artifact_type: self.artifact_type.clone(),
            ..Descriptor::default()
        }
    }
}

/// Go writes an empty list or map as `null`, and other tools an empty text too.
pub(crate) fn or_empty<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    from: D,
) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// `os/architecture[/variant][:os.version]`, such as `linux/amd64` or `windows/amd64:10.0.20348`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Platform {
    #[serde(default)]
    os: String,
    #[serde(default)]
    architecture: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    variant: Option<String>,
    #[serde(rename = "os.version", skip_serializing_if = "Option::is_none")]
    os_version: Option<String>,
}

impl Platform {
    /// The variant, where leaving it out means the architecture's usual one, as in containerd.
    fn variant(&self) -> &str {
        match (self.variant.as_deref(), self.architecture.as_str()) {
            (None | Some(""), "amd64") => "v1",
            (None | Some(""), "arm64") => "v8",
            (None | Some(""), "arm") => "v7",
            (variant, _) => variant.unwrap_or(""),
        }
    }

    /// A wanted version may leave out its last numbers, which change with each monthly patch.
    pub(crate) fn fits(&self, wanted: &Self) -> bool {
        let version = format!("{}.", self.os_version.as_deref().unwrap_or_default());
        let has_version = |start: &String| version.starts_with(&format!("{start}."));
        self.os == wanted.os
            && self.architecture == wanted.architecture
            && self.variant() == wanted.variant()
            && wanted.os_version.as_ref().is_none_or(has_version)
    }

    /// Whether they are one, in whichever way each spells its variant.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.may_be(other) && self.variant() == other.variant()
    }

    /// Whether nothing that both of them state tells them apart.
    pub(crate) fn may_be(&self, other: &Self) -> bool {
        let agree = |own: &Option<String>, others: &Option<String>| match (own, others) {
            (Some(own), Some(others)) => own.is_empty() || others.is_empty() || own == others,
            _ => true,
        };
        self.os == other.os
            && self.architecture == other.architecture
            && agree(&self.variant, &other.variant)
            && agree(&self.os_version, &other.os_version)
    }

    pub(crate) fn is_stated(&self) -> bool {
        !self.os.is_empty() && !self.architecture.is_empty()
    }

    /// BuildKit lists its provenance in the index as `unknown/unknown`.
    pub(crate) fn runs(&self) -> bool {
        self.os != "unknown"
    }
}

impl FromStr for Platform {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "a platform is os/architecture[/variant], such as linux/amd64, and may end in :OS_VERSION";
        let form = regex!(r"^([a-z0-9.]+)/([a-z0-9.]+)(?:/([a-z0-9.]+))?(?::([a-z0-9.]+))?$");
        let parts = form.captures(text).ok_or(FORM)?;
        let platform = Self {
            os: parts[1].into(),
            architecture: parts[2].into(),
            variant: parts.get(3).map(|it| it.as_str().into()),
            os_version: parts.get(4).map(|it| it.as_str().into()),
        };
        platform.runs().then_some(platform).ok_or(FORM)
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.os, self.architecture)?;
        self.variant
            .iter()
            .try_for_each(|variant| write!(f, "/{variant}"))?;
        self.os_version
            .iter()
            .try_for_each(|version| write!(f, ":{version}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_platform_without_a_variant_means_the_usual_one() {
        let is = |a: &str, b: &str| a.parse::<Platform>().unwrap().fits(&b.parse().unwrap());
        assert!(is("linux/arm64", "linux/arm64/v8"));
        assert!(!is("linux/amd64", "linux/amd64/v3"));
        assert!(!is("linux/arm", "linux/arm/v6"));
        for bad in [
            "linux",
            "linux/",
            "a/b/c/d",
            "unknown/unknown",
            "linux/amd64,linux/arm64",
        ] {
            assert!(bad.parse::<Platform>().is_err(), "{bad}");
        }
    }

    #[test]
    fn json_that_is_no_manifest_is_not_read_as_an_empty_one() {
        assert!(Manifest::parse(b"{}").is_err());
        assert!(
            Manifest::parse(br#"{"schemaVersion":2,"manifests":null}"#)
                .unwrap()
                .is_index()
        );
    }
}
