//! Asking a `docker-credential-*` program for a login.

use std::process::Stdio;
use std::time::Duration;

use preclear_model::image::grammar::DOCKER_HUB;
use serde::Deserialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::credentials::Credential;

const MAX_OUTPUT: u64 = 1 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Output {
    #[serde(default, deserialize_with = "crate::oci::or_empty")]
    username: String,
    secret: String,
}

/// An error never repeats what the helper printed, since that may be a secret.
pub(super) async fn ask(
    name: &str,
    host: &str,
    timeout: Duration,
) -> Result<Option<Credential>, String> {
    if name.contains(['/', '\\']) {
        return Err("is a path, not a name".into());
    }
    let server = if host == DOCKER_HUB {
        "https://index.docker.io/v1/"
    } else {
        host
    };
    let (status, output) = tokio::time::timeout(timeout, run(name, server))
        .await
        .map_err(|_| format!("gave no answer in {timeout:?}"))?
        .map_err(|cause| format!("cannot be run: {cause}"))?;
    if !status.success() {
        if String::from_utf8_lossy(&output).contains("credentials not found") {
            return Ok(None);
        }
        return Err(format!("failed ({status})"));
    }
    let Output { username, secret } =
        serde_json::from_slice(&output).map_err(|_| "printed something other than a login")?;
    Ok(match username.as_str() {
        _ if secret.is_empty() => None,
        "<token>" => Some(Credential::IdentityToken(secret)),
        _ => Some(Credential::Password {
            user: username,
            password: secret,
        }),
    })
}

async fn run(name: &str, server: &str) -> std::io::Result<(std::process::ExitStatus, Vec<u8>)> {
    let mut child = Command::new(format!("docker-credential-{name}"))
        .arg("get")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    if let Some(mut input) = child.stdin.take() {
        // A helper that serves one registry may answer without reading.
        let _ = input.write_all(server.as_bytes()).await;
    }
    let mut output = Vec::new();
    if let Some(pipe) = child.stdout.take() {
        pipe.take(MAX_OUTPUT).read_to_end(&mut output).await?;
    }
    Ok((child.wait().await?, output))
}
