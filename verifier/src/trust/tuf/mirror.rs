//! Fetching a built-in trust root's updates from a copy of its TUF repository.

use std::str::FromStr;

use preclear_model::words::shown;
use reqwest::Url;
use sigstore_trust_root::SigstoreInstance;

/// `ROOT=URL`. The mirror is not trusted: what it serves must be signed by the instance.
#[derive(Debug, Clone)]
pub struct TufMirror {
    name: SigstoreInstance,
    url: Url,
}

impl FromStr for TufMirror {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str =
            "write public-good=URL or github=URL, with a URL that starts with https:// or http://";
        let (name, url) = match text.split_once('=') {
            Some(("public-good", url)) => (SigstoreInstance::PublicGood, url),
            Some(("github", url)) => (SigstoreInstance::GitHub, url),
            _ => return Err(FORM),
        };
        match Url::parse(url) {
            Ok(url) if matches!(url.scheme(), "https" | "http") => Ok(Self { name, url }),
            _ => Err(FORM),
        }
    }
}

pub(super) fn url_of(name: SigstoreInstance, mirrors: &[TufMirror]) -> Result<Url, String> {
    match mirrors.iter().rfind(|mirror| mirror.name == name) {
        Some(mirror) => Ok(mirror.url.clone()),
        None => Url::parse(name.tuf_url()).map_err(shown),
    }
}
