//! The files in which Docker and Podman keep their logins.

use std::collections::BTreeMap;
use std::env;
use std::io::ErrorKind;
use std::path::PathBuf;

use base64::prelude::*;
use serde::Deserialize;

use super::credentials::Credential;
use super::mirror::normal_prefix;
use crate::oci::or_empty;

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Config {
    auths: Option<BTreeMap<String, Option<Login>>>,
    cred_helpers: Option<BTreeMap<String, Option<String>>>,
    creds_store: Option<String>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Login {
    #[serde(deserialize_with = "or_empty")]
    auth: String,
    #[serde(deserialize_with = "or_empty")]
    username: String,
    #[serde(deserialize_with = "or_empty")]
    password: String,
    #[serde(deserialize_with = "or_empty")]
    identitytoken: String,
    #[serde(deserialize_with = "or_empty")]
    registrytoken: String,
}

/// Every configuration that exists, most specific first, and a warning for each unusable one.
pub(super) fn load() -> (Vec<Config>, Vec<String>) {
    let variable = |name| {
        env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let at_home = |folder| env::home_dir().map(|home| home.join(folder));
    let podman = |folder: PathBuf| folder.join("containers/auth.json");
    let paths = [
        variable("REGISTRY_AUTH_FILE"),
        variable("DOCKER_CONFIG")
            .or_else(|| at_home(".docker"))
            .map(|folder| folder.join("config.json")),
        variable("XDG_RUNTIME_DIR").map(podman),
        variable("XDG_CONFIG_HOME")
            .or_else(|| at_home(".config"))
            .map(podman),
    ];
    let inline = env::var("DOCKER_AUTH_CONFIG").map(|json| ("DOCKER_AUTH_CONFIG".into(), Ok(json)));
    let files = paths.into_iter().flatten();
    let files = files.map(|path| (path.display().to_string(), std::fs::read_to_string(path)));

    let (mut configs, mut warnings) = (Vec::new(), Vec::new());
    for (name, text) in inline.into_iter().chain(files) {
        let text = text.as_deref();
        match text.map(|text| text.trim_start_matches('\u{feff}').trim()) {
            Ok("") => {}
            Ok(json) => match serde_json::from_str(json) {
                Ok(config) => configs.push(config),
                // The parser's own message can quote a secret.
                Err(at) => warnings.push(format!(
                    "{name} is malformed at line {}, column {}, so its logins are not used",
                    at.line(),
                    at.column()
                )),
            },
            Err(cause) if cause.kind() == ErrorKind::NotFound => {}
            Err(cause) => warnings.push(format!("{name} cannot be read for its logins: {cause}")),
        }
    }
    (configs, warnings)
}

impl Config {
    /// The credential helper that answers for a host.
    pub(super) fn helper(&self, host: &str) -> Option<&str> {
        let mut helpers = self.cred_helpers.iter().flatten();
        let own = helpers.find(|(key, _)| scope(key).as_deref() == Some(host));
        own.and_then(|(_, name)| name.as_ref())
            .or(self.creds_store.as_ref())
            .map(String::as_str)
            .filter(|name| !name.is_empty())
    }

    /// The stored login whose scope is the longest prefix of `host/repository`.
    pub(super) fn login(&self, host: &str, repository: &str) -> Option<Credential> {
        let wanted = format!("{host}/{repository}/");
        let logins = self.auths.iter().flatten().filter_map(|(key, login)| {
            let scope = scope(key).filter(|scope| wanted.starts_with(&format!("{scope}/")))?;
            Some((scope.len(), login.as_ref()?.credential()?))
        });
        logins
            .max_by_key(|(length, _)| *length)
            .map(|(_, credential)| credential)
    }
}

/// Docker's keys may be URLs, whose path means nothing. Podman's may name part of a registry.
fn scope(key: &str) -> Option<String> {
    let key = match key.split_once("://") {
        Some((_, rest)) => rest.split('/').next()?,
        None => key,
    };
    // A bare name here is a host. It must not become an account on Docker Hub.
    let (host, path) = key.split_at(key.find('/').unwrap_or(key.len()));
    let port = if host.contains(':') { "" } else { ":443" };
    normal_prefix(&format!("{host}{port}{path}"))
}

impl Login {
    fn credential(&self) -> Option<Credential> {
        if !self.registrytoken.is_empty() {
            return Some(Credential::RegistryToken(self.registrytoken.clone()));
        }
        if !self.identitytoken.is_empty() {
            return Some(Credential::IdentityToken(self.identitytoken.clone()));
        }
        let pair = BASE64_STANDARD_NO_PAD.decode(self.auth.trim().trim_end_matches('='));
        let pair = String::from_utf8(pair.unwrap_or_default()).unwrap_or_default();
        let apart = (self.username.as_str(), self.password.as_str());
        let (user, password) = pair.split_once(':').unwrap_or(apart);
        if password.is_empty() {
            return None;
        }
        Some(Credential::Password {
            user: user.into(),
            password: password.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_login_serves_its_own_host_and_path_only() {
        let login = |user: &str| json!({"username": user, "password": "p"});
        let config: Config = serde_json::from_value(json!({"auths": {
            "https://index.docker.io/v1/": login("hub"),
            "quay.example": {"auth": BASE64_STANDARD.encode("all:a:b")},
            "quay.example/team": login("team"),
            "intranet": login("intranet"),
            "empty.example": {},
        }}))
        .unwrap();
        let user = |host, repository| match config.login(host, repository) {
            Some(Credential::Password { user, .. }) => user,
            _ => "nobody".into(),
        };
        assert_eq!(user("docker.io", "library/redis"), "hub");
        assert_eq!(user("docker.io", "intranet/app"), "hub");
        assert_eq!(user("intranet:443", "app"), "intranet");
        assert_eq!(user("quay.example", "team/app"), "team");
        assert_eq!(user("quay.example", "team2/app"), "all");
        assert_eq!(user("quay.example:5000", "app"), "nobody");
        assert_eq!(user("quay.example.evil", "app"), "nobody");
        assert_eq!(user("empty.example", "app"), "nobody");
    }
}
