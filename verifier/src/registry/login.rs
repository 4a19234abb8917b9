//! Sending a password that may be wrong only once, since repeating it locks the account.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use preclear_model::image::Digest;
use reqwest::header::HeaderValue;
use tokio::sync::OnceCell;

use super::retry::RequestError;
use super::transport::Response;
use crate::sync::locked;

/// What is known of one host's passwords, by their hashes.
#[derive(Default)]
pub(super) struct Logins(Mutex<HashMap<Digest, Arc<Login>>>);

#[derive(Default)]
struct Login {
    /// Set when its first request has ended, in whatever way. Until then the others wait.
    tried: OnceCell<()>,
    verdict: OnceCell<Verdict>,
}

enum Verdict {
    /// From here on, a refusal is about one repository and not about the password.
    Accepted,
    Refused(Response),
}

impl Logins {
    /// Makes a request that may carry a password. If that has been refused, gives the refusal again.
    pub(super) async fn send(
        &self,
        password: Option<&HeaderValue>,
        request: impl AsyncFn() -> Result<Response, RequestError>,
        is_refusal: impl Fn(&Response) -> bool,
    ) -> Result<Response, RequestError> {
        let Some(password) = password else {
            return request().await;
        };
        let login = Arc::clone(locked(&self.0).entry(Digest::of(password)).or_default());
        let attempt = async || {
            let answer = request().await?;
            // Only the first verdict is kept.
            if is_refusal(&answer) {
                drop(login.verdict.set(Verdict::Refused(answer.clone())));
            } else if matches!(answer.status.as_u16(), 200 | 404) {
                drop(login.verdict.set(Verdict::Accepted));
            }
            Ok(answer)
        };
        let mut first = None;
        let try_first = async || first = Some(attempt().await);
        login.tried.get_or_init(try_first).await;
        match (first, login.verdict.get()) {
            (Some(result), _) => result,
            (None, Some(Verdict::Refused(refusal))) => Ok(refusal.clone()),
            (None, _) => attempt().await,
        }
    }
}
