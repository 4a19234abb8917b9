//! One registry: its scheme, its share of requests, and attempts until one gives an answer.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use preclear_model::image::grammar::DOCKER_HUB;
use reqwest::header::HeaderValue;
use reqwest::{Method, StatusCode, Url};
use tokio::sync::{OnceCell, Semaphore};

use super::Read;
use super::auth::Authenticator;
use super::credentials::Credentials;
use super::mirror::normal_prefix;
use super::retry::{self, RequestError};
use super::transport::{self, Request, Response, Transport, UNTRUSTED_CERTIFICATE};
use crate::store::{Access, FetchError, SetupError};
use crate::sync::locked;

/// After this many reads in a row have spent all their retries, the registry is taken to be down.
/// Otherwise an outage would cost a full round of timeouts for every image.
const GIVE_UP_AFTER: u32 = 16;

/// What all hosts have in common.
pub(super) struct Shared {
    pub(super) transport: Transport,
    pub(super) credentials: Credentials,
    plain_http: Vec<String>,
    retries: u32,
    concurrency: usize,
}

impl Shared {
    pub(super) fn new(access: &Access) -> Result<Self, SetupError> {
        let plain_http = access.plain_http.iter().map(|host| {
            normal_prefix(host).filter(|normal| !normal.contains('/')).ok_or_else(|| {
                SetupError(format!("`{host}` is not a registry: --plain-http takes HOST[:PORT]"))
            })
        });
        Ok(Self {
            transport: Transport::new(access)?,
            credentials: Credentials::new(access.timeout),
            plain_http: plain_http.collect::<Result<_, _>>()?,
            retries: access.retries,
            concurrency: access.concurrency.max(1).into(),
        })
    }
}

pub(super) struct Host {
    name: String,
    shared: Arc<Shared>,
    slots: Semaphore,
    /// Unset only for a loopback registry that has not answered yet.
    scheme: OnceLock<&'static str>,
    authenticator: Authenticator,
    failures_in_a_row: AtomicU32,
    /// The repositories that have answered a request with no login.
    public: Mutex<HashSet<String>>,
    pinged: OnceCell<()>,
}

impl Host {
    pub(super) fn new(name: &str, shared: Arc<Shared>) -> Self {
        let loopback =
            Url::parse(&format!("http://{name}")).is_ok_and(|url| transport::is_loopback(&url));
        let scheme = match shared.plain_http.iter().any(|plain| plain == name) {
            true => OnceLock::from("http"),
            false if loopback => OnceLock::new(),
            false => OnceLock::from("https"),
        };
        Self {
            name: name.into(),
            slots: Semaphore::new(shared.concurrency),
            scheme,
            authenticator: Authenticator::new(name, Arc::clone(&shared)),
            failures_in_a_row: AtomicU32::new(0),
            public: Mutex::default(),
            pinged: OnceCell::new(),
            shared,
        }
    }

    /// Makes attempts until `accept` takes one. It sees failures too, so that it can let them pass.
    pub(super) async fn read<T>(
        &self,
        read: &Read<'_>,
        accept: impl Fn(Result<Response, RequestError>) -> Result<T, RequestError>,
    ) -> Result<T, FetchError> {
        // The slot is held through pauses, so a registry that asks for less traffic gets less.
        let _slot = self.slots.acquire().await;
        if self.failures_in_a_row.load(Ordering::Relaxed) >= GIVE_UP_AFTER {
            let name = &self.name;
            return Err(FetchError::Unavailable(format!(
                "{name} was not asked, since it keeps failing"
            )));
        }
        let say = |why: &str| {
            let why = self.shared.credentials.redact(why);
            format!("{} {}{}: {why}", read.method, self.name, read.target)
        };
        let mut retries = 0;
        loop {
            let attempt = self.attempt(read).await;
            if attempt.as_ref().is_ok_and(|answer| matches!(answer.status.as_u16(), 200 | 404)) {
                self.failures_in_a_row.store(0, Ordering::Relaxed);
            }
            let (why, retry_after) = match accept(attempt) {
                Ok(accepted) => return Ok(accepted),
                Err(RequestError::Absent(why)) => return Err(FetchError::Absent(say(&why))),
                Err(RequestError::Fatal(why)) => return Err(FetchError::Unavailable(say(&why))),
                Err(RequestError::Transient { why, retry_after }) => (why, retry_after),
            };
            match retry::pause(retries, retry_after).filter(|_| retries < self.shared.retries) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => {
                    self.failures_in_a_row.fetch_add(1, Ordering::Relaxed);
                    let tries = if retries > 0 {
                        format!(", after {} tries", retries + 1)
                    } else {
                        String::new()
                    };
                    let wait =
                        retry_after.map(|it| format!("; it asks for a wait of {}s", it.as_secs()));
                    return Err(FetchError::Unavailable(say(&format!(
                        "{why}{tries}{}",
                        wait.unwrap_or_default()
                    ))));
                }
            }
            retries += 1;
        }
    }

    /// One request, and one more if it turns out to need a login.
    async fn attempt(&self, read: &Read<'_>) -> Result<Response, RequestError> {
        let sent = self.authenticator.authorization(read.repository, None).await?;
        let mut answer = self.send(read, sent.as_ref()).await?;
        let may_be_hidden = sent.is_none() && self.may_be_hidden(read.repository, &answer);
        if may_be_hidden {
            self.pinged.get_or_try_init(|| self.ping()).await?;
        }
        if self.learn(&answer) || may_be_hidden {
            let renewed = self.authenticator.authorization(read.repository, sent.as_ref()).await?;
            if renewed.is_some() {
                answer = self.send(read, renewed.as_ref()).await?;
            }
        }
        if matches!(answer.status.as_u16(), 401 | 403) {
            let hint = self.authenticator.hint(read.repository).await;
            return Err(RequestError::Fatal(format!("{}. {hint}", answer.complaint())));
        }
        Ok(answer)
    }

    /// Some registries answer 404 for a private repository, and challenge only at `/v2/`.
    fn may_be_hidden(&self, repository: &str, anonymous: &Response) -> bool {
        let mut public = locked(&self.public);
        public.extend(anonymous.status.is_success().then(|| repository.to_owned()));
        anonymous.status == StatusCode::NOT_FOUND && !public.contains(repository)
    }

    async fn ping(&self) -> Result<(), RequestError> {
        let read =
            Read { method: Method::GET, repository: "", target: "/v2/".into(), limit: 1 << 20 };
        let answer = self.send(&read, None).await?;
        if self.learn(&answer) || answer.status == StatusCode::NOT_FOUND {
            return Ok(());
        }
        answer.success().map(drop)
    }

    /// Whether this is a challenge. One from wherever a redirect led must not draw this host's
    /// credentials.
    fn learn(&self, answer: &Response) -> bool {
        let own = self.url(answer.url.scheme(), "/");
        let is_challenge = answer.status == StatusCode::UNAUTHORIZED
            && own.is_ok_and(|own| own.origin() == answer.url.origin());
        if is_challenge {
            self.authenticator.learn(answer);
        }
        is_challenge
    }

    fn url(&self, scheme: &str, target: &str) -> Result<Url, RequestError> {
        let host = if self.name == DOCKER_HUB { "registry-1.docker.io" } else { &self.name };
        Url::parse(&format!("{scheme}://{host}{target}"))
            .map_err(|cause| RequestError::Fatal(format!("it is not an address: {cause}")))
    }

    async fn send(
        &self,
        read: &Read<'_>,
        authorization: Option<&HeaderValue>,
    ) -> Result<Response, RequestError> {
        let over = async |scheme| {
            let (method, url) = (read.method.clone(), self.url(scheme, &read.target)?);
            let request = Request { method, url, authorization, form: None, limit: read.limit };
            self.shared.transport.exchange(&request).await
        };
        if let Some(scheme) = self.scheme.get() {
            return over(scheme).await;
        }
        // Only on loopback, where there is no network to listen in, is the scheme found by trying.
        // A TLS server answers plain HTTP with a 400, or hangs up.
        let plain = over("http").await;
        if plain.as_ref().is_ok_and(|answer| answer.status != StatusCode::BAD_REQUEST) {
            self.scheme.get_or_init(|| "http");
            return plain;
        }
        match over("https").await {
            Ok(answer) => {
                self.scheme.get_or_init(|| "https");
                Ok(answer)
            }
            Err(RequestError::Fatal(why)) if why.contains(UNTRUSTED_CERTIFICATE) => {
                Err(RequestError::Fatal(why))
            }
            Err(_) => plain,
        }
    }
}
