//! The reads of the OCI distribution API, each checked against the digest that it should have.

mod absent;
mod auth;
mod config;
mod credentials;
mod helper;
mod host;
mod login;
mod mirror;
mod pace;
mod referrers;
mod retry;
mod tags;
mod tls;
mod transport;
mod tuf;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

pub use absent::MeansAbsent;
use host::{Host, Shared};
pub use mirror::Mirror;
use pace::Endpoint;
use preclear_model::Finding;
use preclear_model::image::{Digest, Repository, Tag};
use reqwest::header::HeaderValue;
use reqwest::{Method, StatusCode, Url};
use retry::RequestError;
use transport::{Request, Response};
pub(crate) use tuf::TufRepository;

use crate::oci::{Descriptor, MAX_MANIFEST, OLD_SCHEMA};
use crate::store::{Access, FetchError, Fetched, Name};
use crate::sync::locked;

const CONTENT_DIGEST: &str = "docker-content-digest";
const SCHEMA_1: &str = "application/vnd.docker.distribution.manifest.v1+";
const MAX_PAGES: usize = 1000;
const MAX_REFERRERS: usize = 10_000;

pub(crate) struct Registries {
    mirrors: Vec<Mirror>,
    shared: Arc<Shared>,
    hosts: Mutex<HashMap<String, Arc<Host>>>,
}

/// One read, relative to a repository.
struct Read<'a> {
    method: Method,
    repository: &'a str,
    /// The URL's path and query.
    target: String,
    limit: u64,
    endpoint: Endpoint,
    /// Whether it asks if there is any evidence, to which some registries have their own "no".
    is_search: bool,
}

impl<'a> Read<'a> {
    fn get(repository: &'a str, endpoint: Endpoint, name: &str, limit: u64) -> Self {
        let target = format!("/v2/{repository}/{endpoint}/{name}");
        Self {
            method: Method::GET,
            repository,
            target,
            limit,
            endpoint,
            is_search: false,
        }
    }

    fn request<'r>(&self, url: Url, authorization: Option<&'r HeaderValue>) -> Request<'r> {
        Request {
            method: self.method.clone(),
            url,
            authorization,
            form: None,
            limit: self.limit,
        }
    }
}

impl Registries {
    pub(crate) fn new(access: &Access) -> Result<Self, Finding> {
        let shared = Arc::new(Shared::new(access)?);
        Ok(Self {
            mirrors: access.mirrors.clone(),
            shared,
            hosts: Mutex::default(),
        })
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        self.shared.credentials.warnings()
    }

    pub(crate) fn lacks_credentials(&self, at: &Repository) -> bool {
        let located = mirror::locate(&self.mirrors, at);
        let host = located.split('/').next().unwrap_or_default();
        self.shared.credentials.failed_for(host)
    }

    /// The registry that is really asked.
    pub(crate) fn host_of(&self, at: &Repository) -> String {
        self.locate(at).0.name().into()
    }

    fn locate(&self, repository: &Repository) -> (Arc<Host>, String) {
        let located = mirror::locate(&self.mirrors, repository);
        let (name, path) = located.split_once('/').unwrap_or((&located, ""));
        let mut hosts = locked(&self.hosts);
        let host = hosts
            .entry(name.into())
            .or_insert_with(|| Arc::new(Host::new(name, Arc::clone(&self.shared))));
        (Arc::clone(host), path.into())
    }

    /// An answer to HEAD has no body to say what is wrong, and some registries lack the method.
    /// So any failure leaves the question to a GET, except a rate limit, which a GET would spend.
    pub(crate) async fn head(
        &self,
        at: &Repository,
        tag: &Tag,
    ) -> Result<Option<Digest>, FetchError> {
        let (host, path) = self.locate(at);
        let mut read = Read::get(&path, Endpoint::Manifests, tag.as_str(), 0);
        read.method = Method::HEAD;
        host.read(&read, |answer| match answer {
            Ok(answer) if answer.status == StatusCode::TOO_MANY_REQUESTS => Err(answer.error()),
            Ok(answer) if answer.status == StatusCode::OK => Ok(stated_digest(&answer)),
            _ => Ok(None),
        })
        .await
    }

    pub(crate) async fn manifest(
        &self,
        at: &Repository,
        name: Name<'_>,
    ) -> Result<Fetched, FetchError> {
        let (fetched, stated) = self.fetch_manifest(at, name).await?;
        if stated.as_ref() == Some(&fetched.digest) {
            return Ok(fetched);
        }
        // Nothing says what the tag's bytes should hash to, so the registry must know that hash.
        let by_digest = self.fetch_manifest(at, Name::Digest(&fetched.digest)).await;
        match (by_digest, stated) {
            (Ok((confirmed, _)), _) => Ok(confirmed),
            (Err(FetchError::Absent(_)), Some(other)) => Err(FetchError::Unsupported(format!(
                "its registry knows it only as {other:.19}, and only a SHA-256 digest can be signed"
            ))),
            (Err(error), _) => Err(FetchError::Unavailable(format!(
                "the manifest that was sent for {at}{name} cannot be confirmed: {error}"
            ))),
        }
    }

    /// A manifest, and the digest that it is said to have. If that is SHA-256, it has been checked.
    async fn fetch_manifest(
        &self,
        at: &Repository,
        name: Name<'_>,
    ) -> Result<(Fetched, Option<Digest>), FetchError> {
        let (host, path) = self.locate(at);
        let mut read = Read::get(&path, Endpoint::Manifests, name.as_str(), MAX_MANIFEST);
        read.is_search = name.is_evidence_tag();
        host.read(&read, |answer| {
            let answer = answer?.success()?;
            // Docker's first format is signed in place, and so never hashes to its own digest.
            let kind = answer.header("content-type");
            if kind.is_some_and(|kind| kind.starts_with(SCHEMA_1)) {
                return Err(RequestError::Unsupported(OLD_SCHEMA.into()));
            }
            let stated = match name {
                Name::Digest(digest) => Some(digest.clone()),
                Name::Tag(_) => stated_digest(&answer),
            };
            Ok((hashed(answer.body, stated.as_ref())?, stated))
        })
        .await
    }

    pub(crate) async fn blob(
        &self,
        at: &Repository,
        digest: &Digest,
        size: u64,
    ) -> Result<Vec<u8>, FetchError> {
        let (host, path) = self.locate(at);
        let read = Read::get(&path, Endpoint::Blobs, digest.as_str(), size);
        let fetched = host.read(&read, |answer| {
            hashed(answer?.success()?.body, Some(digest))
        });
        Ok(fetched.await?.bytes)
    }

    pub(crate) async fn referrers(
        &self,
        at: &Repository,
        subject: &Digest,
    ) -> Result<Vec<Descriptor>, FetchError> {
        let (host, path) = self.locate(at);
        let mut read = Read::get(&path, Endpoint::Referrers, subject.as_str(), MAX_MANIFEST);
        let mut listed = Vec::new();
        for page in 0..MAX_PAGES {
            read.is_search = page == 0;
            let answer = host.read(&read, |answer| {
                referrers::page(host.name(), answer?, page == 0)
            });
            let (descriptors, next) = answer.await?;
            listed.extend(descriptors);
            match next {
                Some(next) => read.target = next,
                None => return Ok(listed),
            }
            if listed.len() > MAX_REFERRERS {
                break;
            }
        }
        Err(FetchError::Unavailable(format!(
            "{at}@{subject} has over {MAX_REFERRERS} referrers, or {MAX_PAGES} pages of them"
        )))
    }
}

fn stated_digest(answer: &Response) -> Option<Digest> {
    answer.header(CONTENT_DIGEST)?.parse().ok()
}

/// The bytes with their digest, which must be the stated one if that is SHA-256.
fn hashed(body: Vec<u8>, stated: Option<&Digest>) -> Result<Fetched, RequestError> {
    let fetched = Fetched::new(body);
    match stated.filter(|stated| stated.sha256_hex().is_some()) {
        Some(stated) if *stated != fetched.digest => {
            let why = format!("the content hashes to {}, not to {stated}", fetched.digest);
            Err(RequestError::transient(why))
        }
        _ => Ok(fetched),
    }
}
