//! Logins, tokens and proxies.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::prelude::*;
use preclear_testkit::evidence::{Evidence, Format};
use preclear_testkit::process::Run;
use preclear_testkit::registry::{Registry, Request, Response};
use serde_json::json;

use super::Shop;
#[cfg(unix)]
use crate::manual::{blocks, read};

const PASSWORD: &str = "hunter2-secret";

fn basic(user: &str) -> String {
    format!(
        "Basic {}",
        BASE64_STANDARD.encode(format!("{user}:{PASSWORD}"))
    )
}

pub(super) fn login(user: &str, password: &str) -> serde_json::Value {
    json!({"auth": BASE64_STANDARD.encode(format!("{user}:{password}"))})
}

fn challenge(challenge: &str) -> Response {
    Response::error(401, "UNAUTHORIZED", "log in").with("www-authenticate", challenge)
}

fn ask_for_password(registry: &Registry, user: &'static str) {
    registry.intercept(move |request, usual| match request.authorization() {
        sent if sent == basic(user) => usual,
        _ => challenge("Basic realm=\"test\""),
    });
}

/// Starts a token service, which numbers its tokens. The registry takes each one `uses` times.
fn ask_for_tokens(registry: &Registry, uses: usize, grants: fn(&Request) -> bool) -> Registry {
    let (service, issued, served) = (Registry::start(), AtomicUsize::new(0), AtomicUsize::new(0));
    service.intercept(move |request, _| match grants(request) {
        true => {
            let token = format!("token-{}", issued.fetch_add(1, Ordering::SeqCst));
            Response::new(
                200,
                json!({"access_token": token, "expires_in": 300}).to_string(),
            )
        }
        false => Response::error(
            401,
            "DENIED",
            &format!("bad login {}", request.authorization()),
        ),
    });
    let bearer = format!(
        "Bearer realm=\"http://{}/token\",service=\"a,b\",scope=\"x\"",
        service.host()
    );
    registry.intercept(move |request, usual| {
        if request.authorization()
            != format!("Bearer token-{}", served.load(Ordering::SeqCst) / uses)
        {
            return challenge(&bearer);
        }
        served.fetch_add(1, Ordering::SeqCst);
        usual
    });
    service
}

impl Shop {
    pub(super) fn docker_config(&self, config: serde_json::Value) {
        self.write(".docker/config.json", config.to_string());
    }

    /// `verify`, with a credential helper that runs this script.
    #[cfg(unix)]
    fn with_helper(&self, script: &str) -> Command {
        // Written by another process: a file that this one had open cannot be run at once.
        let install = "mkdir -p bin && cat > bin/docker-credential-test && chmod +x bin/*";
        let mut shell = Command::new("sh");
        let script = format!("#!/bin/sh\n{script}\n");
        Run::with_input(
            shell.args(["-c", install]).current_dir(self.root()),
            script.as_bytes(),
        )
        .exits(0);
        self.docker_config(json!({"credHelpers": {self.registry.host(): "test"}}));
        let mut command = self.mirrored("verify --image r.test/web:v1");
        command.env(
            "PATH",
            format!("{}:/usr/bin:/bin", self.path("bin").display()),
        );
        command
    }
}

#[test]
fn a_login_is_found_wherever_docker_or_podman_keeps_it() {
    for (file, variable) in [
        (".docker/config.json", None),
        (".config/containers/auth.json", None),
        ("custom/config.json", Some(("DOCKER_CONFIG", "custom"))),
        ("run/containers/auth.json", Some(("XDG_RUNTIME_DIR", "run"))),
        ("auth.json", Some(("REGISTRY_AUTH_FILE", "auth.json"))),
    ] {
        let shop = Shop::new();
        shop.signed("web", "v1");
        ask_for_password(&shop.registry, "ann");
        let mut verify = shop.mirrored("verify --image r.test/web:v1");
        Run::of(verify.envs(variable))
            .exits(3)
            .says("There are no credentials for 127.0.0.1");
        shop.write(
            file,
            json!({"auths": {shop.registry.host(): login("ann", PASSWORD)}}).to_string(),
        );
        Run::of(&mut verify).exits(0);
        shop.write(file, json!({"auths": PASSWORD}).to_string());
        Run::of(&mut verify)
            .exits(3)
            .says("is malformed at line 1")
            .never_says(PASSWORD);
    }
}

#[test]
fn a_token_is_fetched_once_and_renewed_when_it_is_refused() {
    for (uses, fetches) in [(100, 1), (2, 3)] {
        let shop = Shop::new();
        shop.signed("web", "v1");
        let service = ask_for_tokens(&shop.registry, uses, |it| {
            it.authorization() == basic("ann")
        });
        shop.docker_config(json!({"auths": {shop.registry.host(): login("ann", PASSWORD)}}));
        shop.verify_web().exits(0);
        let asked = service.take_requests();
        assert_eq!(asked.len(), fetches);
        assert_eq!(asked[0].parameter("scope").unwrap(), "repository:web:pull");
        assert_eq!(asked[0].parameter("service").unwrap(), "a,b");
        assert!(
            shop.registry
                .take_requests()
                .iter()
                .all(|it| !it.authorization().starts_with("Basic"))
        );

        shop.docker_config(json!({"auths": {shop.registry.host(): login("bob", PASSWORD)}}));
        shop.verify_web()
            .exits(3)
            .says("bad login Basic ***")
            .never_says(&basic("bob"));
    }
}

#[test]
fn a_token_is_renewed_before_it_expires() {
    let (shop, service) = (Shop::new(), Registry::start());
    shop.signed("web", "v1");
    service.intercept(|_, _| Response::new(200, r#"{"token": "brief", "expires_in": 1}"#));
    let bearer = format!("Bearer realm=\"http://{}/token\"", service.host());
    shop.registry
        .intercept(move |request, usual| match request.authorization() {
            "" => challenge(&bearer),
            _ => usual,
        });
    shop.registry
        .set_delay(std::time::Duration::from_millis(250));
    shop.verify_web().exits(0);
    assert!(service.take_requests().len() > 1);
}

#[test]
fn an_identity_token_is_exchanged_at_the_token_service() {
    let shop = Shop::new();
    shop.signed("web", "v1");
    let _service = ask_for_tokens(&shop.registry, 100, |request| {
        let form = String::from_utf8_lossy(&request.body);
        form.contains("grant_type=refresh_token") && form.contains("&refresh_token=refresh-me")
    });
    shop.verify_web()
        .exits(3)
        .says("the token service 127.0.0.1: 401");
    shop.docker_config(json!({"auths": {shop.registry.host(): {"identitytoken": "refresh-me"}}}));
    shop.verify_web().exits(0);
}

#[test]
fn each_host_gets_only_its_own_login_also_across_redirects() {
    let (shop, other) = (Shop::new(), Registry::start());
    other.push_signed("db", "v1", &shop.release, Format::Legacy);
    shop.signed("web", "v1");
    shop.docker_config(json!({"auths": {
        shop.registry.host(): login("ann", PASSWORD),
        other.host(): login("bob", PASSWORD),
    }}));
    // The first registry keeps its blobs on the second, which serves them to anyone.
    let (storage, blob) = (
        other.host(),
        std::sync::Arc::new(std::sync::Mutex::new(None)),
    );
    let stored = blob.clone();
    shop.registry
        .intercept(move |request, usual| match request.authorization() {
            sent if sent != basic("ann") => challenge("Basic realm=\"a\""),
            _ if !request.target.contains("/blobs/") => usual,
            _ => {
                *stored.lock().unwrap() = Some(usual);
                Response::new(307, "")
                    .with("location", format!("http://{storage}/stored?grant=s3cret"))
            }
        });
    other.intercept(move |request, usual| match request.url().path() {
        "/stored" => blob.lock().unwrap().clone().unwrap(),
        _ if request.authorization() == basic("bob") => usual,
        _ => challenge("Basic realm=\"b\""),
    });
    let both = format!(
        "verify --image r.test/web:v1 --image r.test/db:v1 --mirror r.test/db={}/db",
        other.host()
    );
    shop.online(&both).exits(0);
    let seen = other.take_requests();
    assert!(
        seen.iter()
            .any(|it| it.target.starts_with("/stored") && it.authorization().is_empty())
    );
    assert!(seen.iter().all(|it| it.authorization() != basic("ann")));
    assert!(
        shop.registry
            .take_requests()
            .iter()
            .all(|it| it.authorization() != basic("bob"))
    );

    // Nor can the host of a redirect draw the login to a token service of its choice.
    let bearer = format!("Bearer realm=\"http://{}/token\"", other.host());
    other.intercept(move |_, _| challenge(&bearer));
    shop.verify_web().exits(3).never_says("s3cret");
    assert!(
        other
            .take_requests()
            .iter()
            .all(|it| it.authorization().is_empty())
    );
}

#[cfg(unix)]
#[test]
fn a_credential_helper_is_asked_once_for_its_host() {
    let shop = Shop::new();
    shop.signed("web", "v1");
    ask_for_password(&shop.registry, "ann");
    let answer = json!({"Username": "ann", "Secret": PASSWORD});
    Run::of(&mut shop.with_helper(&format!("cat >> asked; echo '{answer}'"))).exits(0);
    assert_eq!(shop.read("asked"), shop.registry.host());
}

#[cfg(unix)]
#[test]
fn each_config_in_the_manual_logs_in_to_its_own_registry() {
    let shop = Shop::new();
    shop.signed("web", "v1");
    let user = "00000000-0000-0000-0000-000000000000";
    ask_for_password(&shop.registry, user);
    drop(shop.with_helper(&format!(
        "echo '{}'",
        json!({"Username": user, "Secret": PASSWORD})
    )));
    for name in ["ecr-login", "gcloud"] {
        let link = shop.path(&format!("bin/docker-credential-{name}"));
        std::os::unix::fs::symlink("docker-credential-test", link).unwrap();
    }
    let configs = blocks(&read("docs/reference/registries.md"), "json");
    assert_eq!(configs.len(), 3);
    for config in configs {
        let host = config.split('"').nth(3).unwrap();
        let mut verify = shop.command();
        verify.args(["verify", "--image=r.test/web:v1", "--plain-http", host]);
        verify
            .arg(format!("--mirror=r.test={host}"))
            .env("PATH", shop.path("bin"));
        verify.env("HTTP_PROXY", format!("http://{}", shop.registry.host()));
        Run::of(&mut verify)
            .exits(3)
            .says("There are no credentials");
        Run::of(verify.env("DOCKER_AUTH_CONFIG", config.replace("TOKEN", PASSWORD))).exits(0);
    }
}

#[cfg(unix)]
#[test]
fn when_a_helper_fails_a_public_image_is_read_anonymously_with_a_warning() {
    let shop = Shop::new();
    shop.signed("web", "v1");
    for (script, warning) in [
        (
            format!("echo {PASSWORD}; echo {PASSWORD} >&2; exit 7"),
            "docker-credential-test failed",
        ),
        (
            format!("echo {PASSWORD}"),
            "printed something other than a login",
        ),
        ("exec sleep 600".into(), "gave no answer in 2s"),
    ] {
        let _service = ask_for_tokens(&shop.registry, 100, |it| it.authorization().is_empty());
        let timeout = script.contains("sleep").then_some("--timeout=2s");
        Run::of(shop.with_helper(&script).args(timeout))
            .exits(0)
            .says(warning)
            .never_says(PASSWORD);
    }
    let _service = ask_for_tokens(&shop.registry, 100, |it| it.authorization().is_empty());
    shop.registry.delete("web", "v1");
    Run::of(&mut shop.with_helper("exit 7"))
        .exits(3)
        .says("asked without credentials");
}

#[test]
fn a_remote_registry_is_reached_through_the_proxy_and_with_tls_unless_told_otherwise() {
    let shop = Shop::new();
    shop.signed("web", "v1");
    let mut verify = shop.command();
    verify.args(["verify", "--image", "r.test/web:v1", "--retries", "0"]);
    for variable in ["HTTP_PROXY", "HTTPS_PROXY"] {
        verify.env(variable, format!("http://{}", shop.registry.host()));
    }
    shop.registry.intercept(|it, usual| {
        if it.method == "CONNECT" {
            Response::new(403, "")
        } else {
            usual
        }
    });
    Run::of(&mut verify).exits(3);
    assert_eq!(shop.requests(), ["CONNECT r.test:443"]);
    Run::of(verify.args(["--plain-http", "r.test"])).exits(0);
    assert_eq!(shop.requests()[0], "GET http://r.test/v2/web/manifests/v1");
}

#[test]
fn a_404_that_hides_a_private_repository_draws_the_login_and_drops_nothing() {
    for (hidden, fields) in [
        ("/v2/web/", ""),
        ("/v2/sigs/", "signatureRepository: r.test/sigs"),
    ] {
        let shop = Shop::new();
        shop.require(&format!("signedBy: [release], {fields}"));
        let digest = shop.signed("web", "v1");
        let signature = Evidence::signature(&shop.release, &digest);
        shop.registry
            .attach("sigs", &digest, &signature, Format::Legacy);
        shop.registry
            .intercept(move |request, usual| match &request.target {
                _ if request.authorization() == basic("ann") => usual,
                target if target == "/v2/" => challenge("Basic realm=\"test\""),
                target if target.starts_with(hidden) => Response::error(404, "NAME_UNKNOWN", "no"),
                _ => usual,
            });
        shop.docker_config(json!({"auths": {shop.registry.host(): login("ann", PASSWORD)}}));
        shop.approve("--image r.test/web:v1").exits(0);

        let before = shop.approvals();
        for broken in [json!({"auths": 1}), json!({"credsStore": "not-installed"})] {
            shop.docker_config(broken);
            shop.approve("--reverify --drop-failed")
                .exits(3)
                .says("without credentials");
            assert_eq!(shop.approvals(), before);
        }
    }
}
