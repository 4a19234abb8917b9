//! One HTTP exchange: redirects, time limits and a capped body.

use std::error::Error;
use std::net::IpAddr;
use std::sync::OnceLock;
use std::time::Duration;

use preclear_model::Finding;
use preclear_model::words::shown;
use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{Client, Method, StatusCode, Url};
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::retry::{self, RequestError};
use super::tls;
use crate::store::Access;
use rustls_pki_types::CertificateDer;

const ACCEPT: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json, */*;q=0.1";
const MAX_REDIRECTS: usize = 10;
const MAX_COMPLAINT: u64 = 16 << 10;
/// A body that arrives more slowly than this, in bytes a second, counts as a hang.
const SLOWEST: u64 = 16 << 10;
pub(super) const UNTRUSTED_CERTIFICATE: &str = "invalid peer certificate";

pub(super) struct Request<'a> {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) authorization: Option<&'a HeaderValue>,
    pub(super) form: Option<&'a [(&'a str, &'a str)]>,
    pub(super) limit: u64,
}

#[derive(Clone)]
pub(super) struct Response {
    /// Where it came from, after redirects.
    pub(super) url: Url,
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: Vec<u8>,
}

impl Response {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub(super) fn success(self) -> Result<Self, RequestError> {
        if self.status == StatusCode::OK {
            Ok(self)
        } else {
            Err(self.error())
        }
    }

    pub(super) fn error(&self) -> RequestError {
        let why = self.complaint();
        let asked = self.header("retry-after");
        let retry_after = asked.and_then(|wait| retry::retry_after(wait, jiff::Timestamp::now()));
        match self.status.as_u16() {
            404 => RequestError::Absent(why),
            429 => RequestError::Throttled(why, retry_after),
            408 | 500.. => RequestError::Transient(why, retry_after),
            _ => RequestError::Fatal(why),
        }
    }

    /// Whether it is a web page, such as the one that a proxy shows for any unknown path.
    pub(super) fn is_html(&self) -> bool {
        self.body.trim_ascii_start().starts_with(b"<")
    }

    /// The status, and the registry's own words.
    pub(super) fn complaint(&self) -> String {
        let json: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let error = &json["errors"][0];
        let words = match (error["code"].as_str(), error["message"].as_str()) {
            (Some(code), Some(message)) => format!("{code}: {message}"),
            _ if self.is_html() => String::new(),
            _ => String::from_utf8_lossy(&self.body).into_owned(),
        };
        match shown(words) {
            words if words.is_empty() => self.status.to_string(),
            words => format!("{} ({words})", self.status),
        }
    }
}

pub(super) struct Transport {
    authorities: Vec<CertificateDer<'static>>,
    timeout: Duration,
    /// Made on first use, since reading the system's authorities costs more than a small run.
    loopback_plain: OnceLock<Result<Client, String>>,
    loopback_tls: OnceLock<Result<Client, String>>,
    remote: OnceLock<Result<Client, String>>,
}

impl Transport {
    pub(super) fn new(access: &Access) -> Result<Self, Finding> {
        let authorities = tls::read_certificates(&access.certificate_authorities)?;
        Ok(Self {
            authorities,
            timeout: access.timeout,
            loopback_plain: OnceLock::new(),
            loopback_tls: OnceLock::new(),
            remote: OnceLock::new(),
        })
    }

    fn client(&self, url: &Url) -> Result<&Client, RequestError> {
        let (loopback, plain) = (is_loopback(url), url.scheme() == "http");
        let slot = match (loopback, plain) {
            (true, true) => &self.loopback_plain,
            (true, false) => &self.loopback_tls,
            (false, _) => &self.remote,
        };
        let made = slot.get_or_init(|| {
            let mut builder = Client::builder()
                .user_agent(concat!("preclear/", env!("CARGO_PKG_VERSION")))
                .redirect(reqwest::redirect::Policy::none());
            // A proxy's loopback is not ours. Docker makes the same exception.
            if loopback {
                builder = builder.no_proxy();
            }
            if loopback && plain {
                builder = builder.tls_certs_only([]);
            } else if !self.authorities.is_empty() {
                let config = tls::config(&self.authorities).map_err(shown)?;
                builder = builder.tls_backend_preconfigured(config);
            }
            builder.build().map_err(root_cause)
        });
        made.as_ref()
            .map_err(|cause| RequestError::Fatal(format!("TLS cannot be set up: {cause}")))
    }

    pub(super) async fn exchange(&self, request: &Request<'_>) -> Result<Response, RequestError> {
        let mut url = request.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let at_home = url.origin() == request.url.origin();
            let client = self.client(&url)?;
            let mut builder = client.request(request.method.clone(), url.clone());
            builder = builder.header(header::ACCEPT, ACCEPT);
            if let Some(authorization) = request.authorization.filter(|_| at_home) {
                builder = builder.header(header::AUTHORIZATION, authorization);
            }
            if let Some(form) = request.form.filter(|_| at_home) {
                builder = builder.form(form);
            }
            let started = Instant::now();
            let response = self.in_time(builder.send()).await;
            // The query is left out, since a redirect's often holds a signed grant.
            let place = url.origin().ascii_serialization() + url.path();
            let status = response.as_ref().map(|it| it.status());
            let status = status.as_ref().map_or("failed", StatusCode::as_str);
            let elapsed = started.elapsed().as_millis();
            tracing::debug!("{} {place}: {status} in {elapsed} ms", request.method);
            let response = response?;
            let location = response.headers().get(header::LOCATION);
            match location.filter(|_| response.status().is_redirection()) {
                Some(location) => url = follow(&url, location.to_str().unwrap_or_default())?,
                None => return self.receive(response, url, request.limit).await,
            }
        }
        Err(RequestError::Fatal(format!(
            "it redirects more than {MAX_REDIRECTS} times"
        )))
    }

    async fn receive(
        &self,
        mut response: reqwest::Response,
        url: Url,
        limit: u64,
    ) -> Result<Response, RequestError> {
        let (status, started) = (response.status(), Instant::now());
        let mut body = Vec::new();
        while let Some(chunk) = self.in_time(response.chunk()).await? {
            body.extend_from_slice(&chunk);
            let received = body.len() as u64;
            if status.is_success() && received > limit {
                return Err(RequestError::transient(format!(
                    "the answer is over its {limit} bytes"
                )));
            } else if !status.is_success() && received > MAX_COMPLAINT {
                break;
            }
            let allowed = self.timeout.saturating_mul(2);
            if started.elapsed() > allowed.saturating_add(Duration::from_secs(received / SLOWEST)) {
                return Err(RequestError::transient("the answer is arriving too slowly"));
            }
        }
        Ok(Response {
            url,
            status,
            headers: std::mem::take(response.headers_mut()),
            body,
        })
    }

    async fn in_time<T>(
        &self,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, RequestError> {
        let cause = match timeout(self.timeout, step).await {
            Ok(Ok(done)) => return Ok(done),
            Ok(Err(error)) => root_cause(error),
            Err(_) => format!("no answer in {:?}", self.timeout),
        };
        Err(if cause.contains(UNTRUSTED_CERTIFICATE) {
            let remedy = "If a private authority issued it, pass that with --registry-ca";
            RequestError::Fatal(format!("{cause}. {remedy}"))
        } else if cause.contains("InvalidContentType") {
            let why = "it does not speak TLS. If that is intended, name it with --plain-http";
            RequestError::Fatal(why.into())
        } else {
            RequestError::transient(cause)
        })
    }
}

/// Where a server may send us next: never from TLS to plain HTTP, and never from outside this
/// machine to a service on it.
pub(super) fn follow(from: &Url, to: &str) -> Result<Url, RequestError> {
    let refuse = |why: &str| Err(RequestError::Fatal(format!("it refers us to {why}")));
    let Ok(mut url) = from.join(to) else {
        return refuse("a malformed address");
    };
    if is_loopback(&url) && !is_loopback(from) {
        return refuse("this machine's loopback");
    }
    let plain_is_fine = from.scheme() == "http" && (is_loopback(&url) || !is_loopback(from));
    if url.scheme() != "https" && !(url.scheme() == "http" && plain_is_fine) {
        return refuse("an address without TLS");
    }
    // Both fail only for a URL without a host, which an HTTP one always has.
    let _ = (url.set_username(""), url.set_password(None));
    Ok(url)
}

pub(super) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    let address = address.map(|address| address.to_canonical());
    host == "localhost"
        || address.is_ok_and(|address| address.is_loopback() || address.is_unspecified())
}

/// The URL is left out, since a redirect's query often holds a signed grant.
fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    causes.last().map(shown).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_cannot_send_us_off_tls_or_onto_loopback() {
        let allowed = |from: &str, to| follow(&from.parse().unwrap(), to).is_ok();
        assert!(allowed("https://a.example/v2/", "https://cdn.example/blob"));
        assert!(allowed(
            "http://127.0.0.1:1/v2/",
            "http://localhost:2/token"
        ));
        assert!(allowed("http://a.example/v2/", "/token"));
        assert!(!allowed("https://a.example/v2/", "http://a.example/token"));
        assert!(!allowed("http://127.0.0.1:1/v2/", "http://a.example/token"));
        assert!(!allowed(
            "https://a.example/v2/",
            "https://[::ffff:127.0.0.1]/"
        ));
        assert!(!allowed("https://a.example/v2/", "file:///token"));
    }
}
