//! One registry: its scheme, its share of requests, and attempts until one gives an answer.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use preclear_model::image::grammar::DOCKER_HUB;
use preclear_model::{Code, Finding};
use reqwest::header::HeaderValue;
use reqwest::{StatusCode, Url};
use tokio::sync::{OnceCell, Semaphore};

use tokio::time::Instant;

use super::auth::Authenticator;
use super::credentials::Credentials;
use super::mirror::normal_prefix;
use super::pace::{Endpoint, Pace};
use super::retry::{self, RequestError};
use super::transport::{self, Response, Transport, UNTRUSTED_CERTIFICATE};
use super::{MeansAbsent, Read, absent};
use crate::store::{Access, FetchError};
use crate::sync::locked;

/// How often one read may wait its turn again at a registry that is answering others.
const MAX_THROTTLED: u32 = 30;

/// What all hosts have in common.
pub(super) struct Shared {
    pub(super) transport: Transport,
    pub(super) credentials: Credentials,
    plain_http: Vec<String>,
    means_absent: Vec<MeansAbsent>,
    retries: u32,
    concurrency: usize,
}

impl Shared {
    pub(super) fn new(access: &Access) -> Result<Self, Finding> {
        let plain_http = access.plain_http.iter().map(|host| {
            let normal = normal_prefix(host).filter(|normal| !normal.contains('/'));
            let message = format!("`{host}` is not a registry: --plain-http takes HOST[:PORT]");
            normal.ok_or_else(|| Finding::error(Code::InvalidUsage, message))
        });
        Ok(Self {
            transport: Transport::new(access)?,
            credentials: Credentials::new(access.timeout),
            plain_http: plain_http.collect::<Result<_, _>>()?,
            means_absent: access.means_absent.clone(),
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
    pace: Pace,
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
            pace: Pace::default(),
            public: Mutex::default(),
            pinged: OnceCell::new(),
            shared,
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// Makes attempts until `accept` takes one. It sees failures too, so that it can let them pass.
    pub(super) async fn read<T>(
        &self,
        read: &Read<'_>,
        accept: impl Fn(Result<Response, RequestError>) -> Result<T, RequestError>,
    ) -> Result<T, FetchError> {
        // The slot is held through pauses, so a registry that asks for less traffic gets less.
        let _slot = self.slots.acquire().await;
        if self.pace.is_down(read.endpoint) {
            let (name, endpoint) = (&self.name, read.endpoint);
            let why = format!("{name} was not asked for {endpoint}, since it keeps failing");
            return Err(FetchError::Unavailable(why));
        }
        let say = |why: &str| {
            let why = self.shared.credentials.redact(why);
            format!("{} {}{}: {why}", read.method, self.name, read.target)
        };
        let mut retries: u32 = 0;
        let mut turned_away = 0;
        let mut last_sent = Instant::now();
        loop {
            self.pace.wait_for_turn().await;
            let earlier = std::mem::replace(&mut last_sent, Instant::now());
            let attempt = self.attempt(read).await;
            let status = attempt.as_ref().map(|answer| answer.status.as_u16());
            if matches!(status, Ok(200 | 404)) {
                self.pace.note_answer(read.endpoint);
            }
            let error = match accept(attempt) {
                Ok(accepted) => return Ok(accepted),
                Err(error) => error,
            };
            let is_throttled = matches!(error, RequestError::Throttled(..));
            let (why, retry_after) = match error {
                RequestError::Absent(why) => return Err(FetchError::Absent(say(&why))),
                RequestError::Fatal(why) => return Err(FetchError::Unavailable(say(&why))),
                RequestError::Unsupported(why) => return Err(FetchError::Unsupported(why)),
                RequestError::Transient(why, wait) | RequestError::Throttled(why, wait) => {
                    (why, wait)
                }
            };
            let mut doublings = retries;
            if is_throttled {
                self.pace.slow_down(read.endpoint, last_sent);
                // Rate limits count by the second, so the first pause is about that long.
                doublings = retries.saturating_add(2);
            }
            // A registry that answers others is only busy, and that costs no retry.
            let is_busy = is_throttled && self.pace.has_answered_since(read.endpoint, earlier);

            let pause = retry::pause(doublings, retry_after);
            let Some(pause) = pause.filter(|_| retries < self.shared.retries) else {
                self.pace.note_failure(read.endpoint);
                let complaint = gave_up(why, retries + turned_away + 1, retry_after);
                return Err(FetchError::Unavailable(say(&complaint)));
            };
            tracing::debug!("{}: trying again in {pause:.1?}", self.name);
            tokio::time::sleep(pause).await;
            if is_busy && turned_away < MAX_THROTTLED {
                turned_away += 1;
            } else {
                retries += 1;
            }
        }
    }

    /// One request, and one more if it turns out to need a login.
    async fn attempt(&self, read: &Read<'_>) -> Result<Response, RequestError> {
        let auth = &self.authenticator;
        let sent = auth.authorization(read.repository, None).await?;
        let mut answer = self.send_with_login(read, sent.as_ref()).await?;
        let may_be_hidden = sent.is_none() && self.may_be_hidden(read.repository, &answer);
        if may_be_hidden {
            self.pinged.get_or_try_init(|| self.ping()).await?;
        }
        if self.learn(&answer) || may_be_hidden {
            let renewed = auth.authorization(read.repository, sent.as_ref()).await?;
            if renewed.is_some() {
                answer = self.send_with_login(read, renewed.as_ref()).await?;
            }
        }
        if answer.status == StatusCode::UNAUTHORIZED && !self.is_own(&answer) {
            answer = self.authenticator.follow_as_guest(read, answer).await?;
        }
        let means_absent = |setting: &MeansAbsent| setting.applies(&self.name, &answer);
        if read.is_search && self.shared.means_absent.iter().any(means_absent) {
            answer.status = StatusCode::NOT_FOUND;
        }
        if matches!(answer.status.as_u16(), 401 | 403) {
            let mut hint = self.authenticator.hint(read.repository).await;
            if read.is_search && answer.status == StatusCode::FORBIDDEN {
                hint.push_str(&absent::forbidden_hint(&self.name));
            }
            let why = format!("{}. {hint}", answer.complaint());
            return Err(RequestError::Fatal(why));
        }
        Ok(answer)
    }

    async fn send_with_login(
        &self,
        read: &Read<'_>,
        authorization: Option<&HeaderValue>,
    ) -> Result<Response, RequestError> {
        let password = authorization.filter(|header| header.as_bytes().starts_with(b"Basic "));
        let send = async || self.send(read, authorization).await;
        let is_refusal =
            |answer: &Response| answer.status == StatusCode::UNAUTHORIZED && self.is_own(answer);
        let logins = &self.authenticator.logins;
        logins.send(password, send, is_refusal).await
    }

    /// Some registries answer 404 for a private repository, and challenge only at `/v2/`.
    fn may_be_hidden(&self, repository: &str, anonymous: &Response) -> bool {
        let mut public = locked(&self.public);
        if anonymous.status.is_success() {
            public.insert(repository.into());
        }
        anonymous.status == StatusCode::NOT_FOUND && !public.contains(repository)
    }

    async fn ping(&self) -> Result<(), RequestError> {
        let mut read = Read::get("", Endpoint::Manifests, "", 1 << 20);
        read.target = "/v2/".into();
        let answer = self.send(&read, None).await?;
        if self.learn(&answer) || answer.status == StatusCode::NOT_FOUND {
            return Ok(());
        }
        answer.success().map(drop)
    }

    /// Whether this is a challenge. One from wherever a redirect led must not draw this host's
    /// credentials.
    fn learn(&self, answer: &Response) -> bool {
        let is_challenge = answer.status == StatusCode::UNAUTHORIZED && self.is_own(answer);
        if is_challenge {
            self.authenticator.learn(answer);
        }
        is_challenge
    }

    /// Whether an answer is this host's, and not from wherever a redirect led.
    fn is_own(&self, answer: &Response) -> bool {
        self.url(answer.url.scheme(), "/")
            .is_ok_and(|own| own.origin() == answer.url.origin())
    }

    fn url(&self, scheme: &str, target: &str) -> Result<Url, RequestError> {
        let host = if self.name == DOCKER_HUB {
            "registry-1.docker.io"
        } else {
            &self.name
        };
        Url::parse(&format!("{scheme}://{host}{target}"))
            .map_err(|cause| RequestError::Fatal(format!("it is not an address: {cause}")))
    }

    async fn send(
        &self,
        read: &Read<'_>,
        authorization: Option<&HeaderValue>,
    ) -> Result<Response, RequestError> {
        let over = async |scheme| {
            let request = read.request(self.url(scheme, &read.target)?, authorization);
            self.shared.transport.exchange(&request).await
        };
        if let Some(scheme) = self.scheme.get() {
            return over(scheme).await;
        }
        // Only on loopback, where there is no network to listen in, is the scheme found by trying.
        // A TLS server answers plain HTTP with a 400, or hangs up.
        let plain = over("http").await;
        if matches!(&plain, Ok(answer) if answer.status != StatusCode::BAD_REQUEST) {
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

fn gave_up(mut why: String, tries: u32, retry_after: Option<Duration>) -> String {
    if tries > 1 {
        why.push_str(&format!(", after {tries} tries"));
    }
    if let Some(wait) = retry_after {
        why.push_str(&format!("; it asks for a wait of {}s", wait.as_secs()));
    }
    why
}
