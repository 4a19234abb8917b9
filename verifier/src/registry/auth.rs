//! Answering a registry's challenge, with a password or with tokens that are renewed as they expire.
//! See <https://distribution.github.io/distribution/spec/auth/token/>.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::*;
use reqwest::header::{HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Method, Url};
use serde::Deserialize;
use tokio::time::Instant;

use super::credentials::Credential;
use super::host::Shared;
use super::retry::RequestError;
use super::transport::{self, Request, Response};
use crate::sync::locked;

const MAX_TOKEN: u64 = 1 << 20;
/// What the specification says a token lasts when the service does not.
const USUAL_LIFE: u64 = 60;

#[derive(Clone)]
enum Challenge {
    Basic,
    Bearer { asked_by: Url, realm: String, service: Option<String> },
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
    tokens: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Option<Token>>>>>,
}

impl Authenticator {
    pub(super) fn new(host: &str, shared: Arc<Shared>) -> Self {
        Self { host: host.into(), shared, challenge: Mutex::default(), tokens: Mutex::default() }
    }

    pub(super) fn learn(&self, answer: &Response) {
        let headers = answer.headers.get_all(WWW_AUTHENTICATE).into_iter();
        let headers = headers.filter_map(|header| header.to_str().ok());
        let offered: Vec<_> = headers.flat_map(http_auth::ChallengeParser::new).flatten().collect();
        let find = |scheme| offered.iter().find(|offer| offer.scheme.eq_ignore_ascii_case(scheme));
        let bearer = find("bearer").and_then(|offer| {
            let parameter = |wanted| {
                let found = offer.params.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
                found.map(|(_, value)| value.to_unescaped())
            };
            let (realm, service) = (parameter("realm")?, parameter("service"));
            Some(Challenge::Bearer { asked_by: answer.url.clone(), realm, service })
        });
        if let Some(challenge) = bearer.or(find("basic").map(|_| Challenge::Basic)) {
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
        let Some(challenge) = challenge else { return Ok(None) };
        let credential = self.shared.credentials.get(&self.host, repository).await;
        let (asked_by, realm, service) = match (&challenge, &credential) {
            (_, Some(Credential::RegistryToken(token))) => {
                return header("Bearer", token).map(Some);
            }
            (Challenge::Basic, _) => return basic(credential.as_ref()),
            (Challenge::Bearer { asked_by, realm, service }, _) => (asked_by, realm, service),
        };
        let slot = {
            let mut tokens = locked(&self.tokens);
            Arc::clone(tokens.entry(repository.into()).or_default())
        };
        let mut slot = slot.lock().await;
        let usable =
            |token: &Token| Instant::now() < token.renew_at && Some(&token.header) != refused;
        if !slot.as_ref().is_some_and(usable) {
            let realm = transport::follow(asked_by, realm)?;
            let name = realm.host_str().unwrap_or_default().to_owned();
            let token = self.fetch_token(realm, service.as_deref(), repository, credential).await;
            *slot =
                Some(token.map_err(|it| it.map(|why| format!("the token service {name}: {why}")))?);
        }
        Ok(slot.as_ref().map(|token| token.header.clone()))
    }

    async fn fetch_token(
        &self,
        mut url: Url,
        service: Option<&str>,
        repository: &str,
        credential: Option<Credential>,
    ) -> Result<Token, RequestError> {
        let scope = format!("repository:{repository}:pull");
        let mut fields = vec![("scope", scope.as_str())];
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
        let request =
            Request { method, url, authorization: password.as_ref(), form, limit: MAX_TOKEN };
        let answer = self.shared.transport.exchange(&request).await?;
        let answer = match answer.success() {
            Ok(answer) => answer,
            // A token service that is not found says nothing about the image.
            Err(RequestError::Absent(why) | RequestError::Fatal(why)) => {
                return Err(RequestError::Fatal(format!("{why}. {}", self.hint(repository).await)));
            }
            Err(passing) => return Err(passing),
        };
        let no_token = || RequestError::transient("its answer holds no token");
        let grant: Grant = serde_json::from_slice(&answer.body).map_err(|_| no_token())?;
        let token =
            [grant.token, grant.access_token].into_iter().flatten().find(|it| !it.is_empty());
        let token = token.ok_or_else(no_token)?;
        self.shared.credentials.conceal(&token);
        let life = grant.expires_in.and_then(|life| life.as_u64()).filter(|life| *life > 0);
        let life = Duration::from_secs(life.unwrap_or(USUAL_LIFE).min(86_400));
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

fn basic(credential: Option<&Credential>) -> Result<Option<HeaderValue>, RequestError> {
    let Some(Credential::Password { user, password }) = credential else { return Ok(None) };
    header("Basic", &BASE64_STANDARD.encode(format!("{user}:{password}"))).map(Some)
}

fn header(scheme: &str, secret: &str) -> Result<HeaderValue, RequestError> {
    let mut header = HeaderValue::try_from(format!("{scheme} {secret}")).map_err(|_| {
        RequestError::Fatal("a token holds characters that HTTP cannot carry".into())
    })?;
    header.set_sensitive(true);
    Ok(header)
}
