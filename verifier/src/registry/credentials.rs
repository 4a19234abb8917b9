//! Finding the login for a repository, and keeping it out of messages.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use base64::prelude::*;
use tokio::sync::OnceCell;

use super::config::{self, Config};
use super::helper;
use crate::sync::locked;

/// It has no `Debug`, so that it cannot be printed by accident.
#[derive(Clone)]
pub(super) enum Credential {
    Password {
        user: String,
        password: String,
    },
    /// Exchanged at the token service.
    IdentityToken(String),
    /// Sent to the registry as it is.
    RegistryToken(String),
}

#[derive(Default)]
struct State {
    /// By helper and host, so that each is asked once.
    asked: HashMap<(String, String), Arc<OnceCell<Option<Credential>>>>,
    failed_hosts: BTreeSet<String>,
    warnings: BTreeSet<String>,
    secrets: BTreeSet<String>,
}

/// Nothing is read until a registry asks for a login.
pub(super) struct Credentials {
    timeout: Duration,
    /// The usable ones, and whether there were others.
    configs: OnceLock<(Vec<Config>, bool)>,
    state: Mutex<State>,
}

impl Credentials {
    pub(super) fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            configs: OnceLock::new(),
            state: Mutex::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    pub(super) async fn get(&self, host: &str, repository: &str) -> Option<Credential> {
        let (configs, some_unusable) = self.configs.get_or_init(|| {
            let (configs, warnings) = config::load();
            let some_unusable = !warnings.is_empty();
            self.state().warnings.extend(warnings);
            (configs, some_unusable)
        });
        for config in configs {
            let helped = match config.helper(host) {
                Some(name) => self.ask_once(name, host).await,
                None => None,
            };
            let Some(credential) = helped.or_else(|| config.login(host, repository)) else {
                continue;
            };
            match &credential {
                Credential::Password { user, password } => {
                    self.conceal(password);
                    self.conceal(&BASE64_STANDARD.encode(format!("{user}:{password}")));
                }
                Credential::IdentityToken(token) | Credential::RegistryToken(token) => {
                    self.conceal(token);
                }
            }
            return Some(credential);
        }
        if *some_unusable {
            self.state().failed_hosts.insert(host.into());
        }
        None
    }

    async fn ask_once(&self, name: &str, host: &str) -> Option<Credential> {
        let key = (name.into(), host.into());
        let cell = Arc::clone(self.state().asked.entry(key).or_default());
        let ask = async || {
            let answer = helper::ask(name, host, self.timeout).await;
            answer.unwrap_or_else(|why| {
                let mut state = self.state();
                state.failed_hosts.insert(host.into());
                state.warnings.insert(format!(
                    "docker-credential-{name} {why}, so {host} is asked without its credentials"
                ));
                None
            })
        };
        cell.get_or_init(ask).await.clone()
    }

    pub(super) fn failed_for(&self, host: &str) -> bool {
        self.state().failed_hosts.contains(host)
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        self.state().warnings.iter().cloned().collect()
    }

    pub(super) fn conceal(&self, secret: &str) {
        self.state().secrets.insert(secret.into());
    }

    /// A server may repeat a secret in its complaint, and the complaint may have been cut short.
    pub(super) fn redact(&self, message: &str) -> String {
        let mut message = message.to_owned();
        let state = self.state();
        for secret in state.secrets.iter().filter(|secret| secret.len() >= 4) {
            message = message.replace(secret, "***");
            let start = &secret[..secret.floor_char_boundary(12)];
            if let Some(at) = message.find(start).filter(|_| secret.len() > 12) {
                message.replace_range(at.., "***");
            }
        }
        message
    }
}
