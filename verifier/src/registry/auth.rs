//! Answering a registry's challenge, with a password or with tokens that are renewed as they expire.
//! See <https://distribution.github.io/distribution/spec/auth/token/>.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::*;
use reqwest::header::{HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Method, StatusCode, Url};
use serde::Deserialize;
use tokio::time::Instant;

use super::Read;
use super::credentials::Credential;
use super::host::Shared;
use super::login::Logins;
use super::retry::RequestError;
use super::transport::{self, Request, Response};
use crate::sync::locked;

const MAX_TOKEN: u64 = 1 << 20;
/// What the specification says a token lasts when the service does not.
const USUAL_LIFE: u64 = 60;

#[derive(Clone)]
enum Challenge {
    Basic,
    Bearer(TokenService),
}

#[derive(Clone)]
struct TokenService {
    asked_by: Url,
    realm: String,
    service: Option<String>,
    scope: Option<String>,
}

impl Challenge {
    fn of(answer: &Response) -> Option<Self> {
        let headers = answer.headers.get_all(WWW_AUTHENTICATE).into_iter();
        let headers = headers.filter_map(|header| header.to_str().ok());
        let offered: Vec<_> = headers
            .flat_map(http_auth::ChallengeParser::new)
            .flatten()
            .collect();
        let find = |scheme| {
            let mut offers = offered.iter();
            offers.find(|offer| offer.scheme.eq_ignore_ascii_case(scheme))
        };
        let bearer = find("bearer").and_then(|offer| {
            let parameter = |wanted| {
                let mut parameters = offer.params.iter();
                let found = parameters.find(|(name, _)| name.eq_ignore_ascii_case(wanted));
                found.map(|(_, value)| value.to_unescaped())
            };
            Some(Self::Bearer(TokenService {
                asked_by: answer.url.clone(),
                realm: parameter("realm")?,
                service: parameter("service"),
                scope: parameter("scope"),
            }))
        });
        bearer.or(find("basic").map(|_| Self::Basic))
    }
}

struct Token {
    header: HeaderValue,
    renew_at: Instant,
}

#[derive(Deserialize)]
struct Grant {
    token: Option<String>,
    access_token: Option<String>,
    expires_in: Option<serde_json::Value>,
}

pub(super) struct Authenticator {
    host: String,
    shared: Arc<Shared>,
    /// Remembered, so that only the first requests to a host are turned away.
    challenge: Mutex<Option<Challenge>>,
    /// By the registry that takes them, and by scope.
    tokens: Mutex<HashMap<(String, String), TokenSlot>>,
    pub(super) logins: Logins,
}

/// Locked while its token is fetched, so that this is done once.
type TokenSlot = Arc<tokio::sync::Mutex<Option<Token>>>;

impl Authenticator {
    pub(super) fn new(host: &str, shared: Arc<Shared>) -> Self {
        Self {
            host: host.into(),
            shared,
            challenge: Mutex::default(),
            tokens: Mutex::default(),
            logins: Logins::default(),
        }
    }

    pub(super) fn learn(&self, answer: &Response) {
        if let Some(challenge) = Challenge::of(answer) {
            *locked(&self.challenge) = Some(challenge);
        }
    }

    /// The `Authorization` header for a repository. It is a new one if `refused` is the current.
    pub(super) async fn authorization(
        &self,
        repository: &str,
        refused: Option<&HeaderValue>,
    ) -> Result<Option<HeaderValue>, RequestError> {
        let challenge = locked(&self.challenge).clone();
        let Some(challenge) = challenge else {
            return Ok(None);
        };
        let credential = self.shared.credentials.get(&self.host, repository).await;
        match (challenge, &credential) {
            (_, Some(Credential::RegistryToken(token))) => header("Bearer", token).map(Some),
            (Challenge::Basic, _) => basic(credential.as_ref()),
            (Challenge::Bearer(service), _) => {
                let scope = pull_scope(repository);
                match self.token(&service, &scope, credential, refused).await {
                    Err(RequestError::Fatal(why)) => {
                        let hint = self.hint(repository).await;
                        Err(RequestError::Fatal(format!("{why}. {hint}")))
                    }
                    token => token.map(Some),
                }
            }
        }
    }

    /// Repeats a request that was redirected to another registry, with the token that this gives to
    /// anyone. A redirect must not be able to spend the user's login for a host of its choice.
    pub(super) async fn follow_as_guest(
        &self,
        read: &Read<'_>,
        challenge: Response,
    ) -> Result<Response, RequestError> {
        let Some(Challenge::Bearer(service)) = Challenge::of(&challenge) else {
            return Ok(challenge);
        };
        let path = challenge.url.path();
        let path = path.strip_prefix("/v2/").unwrap_or_default();
        let repository = path.rsplitn(3, '/').nth(2).unwrap_or(read.repository);
        let scope = service.scope.clone().unwrap_or(pull_scope(repository));
        let token = self.token(&service, &scope, None, None).await?;
        let request = read.request(challenge.url, Some(&token));
        self.shared.transport.exchange(&request).await
    }

    async fn token(
        &self,
        service: &TokenService,
        scope: &str,
        credential: Option<Credential>,
        refused: Option<&HeaderValue>,
    ) -> Result<HeaderValue, RequestError> {
        let registry = service.asked_by.origin().ascii_serialization();
        let key = (registry, scope.to_owned());
        let slot = Arc::clone(locked(&self.tokens).entry(key).or_default());
        let mut slot = slot.lock().await;
        let is_usable =
            |token: &&Token| Instant::now() < token.renew_at && Some(&token.header) != refused;
        if let Some(token) = slot.as_ref().filter(is_usable) {
            return Ok(token.header.clone());
        }
        let realm = transport::follow(&service.asked_by, &service.realm)?;
        let name = realm.host_str().unwrap_or_default().to_owned();
        let token = self
            .fetch_token(realm, service.service.as_deref(), scope, credential)
            .await;
        let token = token.map_err(|error| error.of(&format!("the token service {name}")))?;
        Ok(slot.insert(token).header.clone())
    }

    async fn fetch_token(
        &self,
        mut url: Url,
        service: Option<&str>,
        scope: &str,
        credential: Option<Credential>,
    ) -> Result<Token, RequestError> {
        let mut fields = vec![("scope", scope)];
        fields.extend(service.map(|service| ("service", service)));
        let password = basic(credential.as_ref())?;
        let (method, form) = if let Some(Credential::IdentityToken(token)) = &credential {
            let grant = [("grant_type", "refresh_token"), ("client_id", "preclear")];
            fields.extend(grant.into_iter().chain([("refresh_token", token.as_str())]));
            (Method::POST, Some(fields.as_slice()))
        } else {
            url.query_pairs_mut().extend_pairs(&fields);
            (Method::GET, None)
        };
        let request = Request {
            method,
            url,
            authorization: password.as_ref(),
            form,
            limit: MAX_TOKEN,
        };
        let send = async || self.shared.transport.exchange(&request).await;
        let is_refusal = |answer: &Response| answer.status == StatusCode::UNAUTHORIZED;
        let answer = self.logins.send(password.as_ref(), send, is_refusal);
        let answer = answer.await?.success().map_err(|error| match error {
            // A token service that is not found says nothing about the image.
            RequestError::Absent(why) => RequestError::Fatal(why),
            other => other,
        })?;
        let no_token = || RequestError::transient("its answer holds no token");
        let grant: Grant = serde_json::from_slice(&answer.body).map_err(|_| no_token())?;
        let mut tokens = grant.token.into_iter().chain(grant.access_token);
        let token = tokens.find(|it| !it.is_empty()).ok_or_else(no_token)?;
        self.shared.credentials.conceal(&token);
        let stated = grant.expires_in.and_then(|life| life.as_u64());
        let life = stated.filter(|life| *life > 0).unwrap_or(USUAL_LIFE);
        let life = Duration::from_secs(life.min(86_400));
        Ok(Token {
            header: header("Bearer", &token)?,
            renew_at: Instant::now() + life.mul_f64(0.8),
        })
    }

    /// What to do about being turned away.
    pub(super) async fn hint(&self, repository: &str) -> String {
        let host = &self.host;
        match self.shared.credentials.get(host, repository).await {
            Some(_) => format!("Check that the credentials for {host} may read {repository}"),
            None => format!("There are no credentials for {host}: check the name, or log in to it"),
        }
    }
}

fn pull_scope(repository: &str) -> String {
    format!("repository:{repository}:pull")
}

fn basic(credential: Option<&Credential>) -> Result<Option<HeaderValue>, RequestError> {
    let Some(Credential::Password { user, password }) = credential else {
        return Ok(None);
    };
    let pair = BASE64_STANDARD.encode(format!("{user}:{password}"));
    header("Basic", &pair).map(Some)
}

fn header(scheme: &str, secret: &str) -> Result<HeaderValue, RequestError> {
    let mut header = HeaderValue::try_from(format!("{scheme} {secret}")).map_err(|_| {
        RequestError::Fatal("a token holds characters that HTTP cannot carry".into())
    })?;
    header.set_sensitive(true);
    Ok(header)
}
