//! Passwords and TLS, against the registry that most others are built from.

use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use preclear_testkit::cosign::Cosign;
use preclear_testkit::evidence::FORMATS;
use preclear_testkit::process::{Server, free_port};
use preclear_testkit::tools::{Set, system_tool, tool};
use serde_json::{Value, json};

use super::Shop;
use super::credentials::login;

/// Starts the registry with tls.pem and tls.key, and gives its address.
fn serve(shop: &Shop, registry: &Path, auth: Value) -> (Server, String) {
    let host = format!("127.0.0.1:{}", free_port());
    let config = json!({
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": shop.path("storage")}},
        "auth": auth,
        "http": {"addr": host, "tls": {"certificate": "tls.pem", "key": "tls.key"}},
    });
    shop.write("registry.json", config.to_string());
    let mut serve = Command::new(registry);
    serve
        .args(["serve", "registry.json"])
        .current_dir(shop.root());
    let mut server = Server::start(&mut serve, &shop.path("registry.log"));
    server
        .wait_ready(|| TcpStream::connect(&host).is_ok())
        .unwrap();
    (server, host)
}

#[test]
fn docker_registry_is_read_with_its_password_and_its_authority_only() {
    let (Some(registry), Some(htpasswd), Some(openssl), Some(crane), Some(cosign)) = (
        system_tool("docker-registry", "docker-registry"),
        system_tool("htpasswd", "apache2-utils"),
        system_tool("openssl", "openssl"),
        tool(Set::Current, "crane"),
        Cosign::find(Set::Current),
    ) else {
        return;
    };
    let shop = Shop::new();
    let run = |command: &mut Command| {
        let command = command
            .env("SSL_CERT_FILE", "ca.pem")
            .env("DOCKER_CONFIG", ".docker");
        shop.here(command).exits(0)
    };
    let request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    for arguments in [
        "-subj /CN=ca -keyout ca.key -out ca.pem",
        "-subj /CN=registry -keyout tls.key -out tls.pem -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ] {
        run(Command::new(&openssl)
            .args(request.split(' '))
            .args(arguments.split_whitespace()));
    }
    run(Command::new(htpasswd).args(["-Bbc", "users", "ann", "right-password"]));
    let (_server, host) = serve(
        &shop,
        &registry,
        json!({"htpasswd": {"realm": "test", "path": "users"}}),
    );

    shop.docker_config(json!({"auths": {&host: login("ann", "right-password")}}));
    cosign.generate_key(&shop.path("ci"));
    shop.require_of(&["ci: {key: ci.pub}"], "signedBy: [ci]");
    let verify = |more| {
        shop.run(&format!(
            "verify --image r.test/web:v1 --mirror r.test={host} {more}"
        ))
    };
    for format in FORMATS {
        let digest = shop.registry.push_image("web", "v1");
        let (from, to) = (
            format!("{}/web:v1", shop.registry.host()),
            format!("{host}/web:v1"),
        );
        run(Command::new(&crane).args(["copy", &from, &to]));
        verify("--registry-ca ca.pem")
            .exits(1)
            .says("it is unsigned");
        run(cosign
            .signing("sign", "ci.key".as_ref(), format)
            .arg(format!("{host}/web@{digest}")));
        verify("--registry-ca ca.pem")
            .exits(0)
            .says(digest.as_str());
    }
    verify("")
        .exits(3)
        .says("invalid peer certificate")
        .says("--registry-ca");
    verify("--registry-ca users")
        .exits(2)
        .says("no PEM certificate");
    shop.docker_config(json!({"auths": {&host: login("ann", "wrong-password")}}));
    verify("--registry-ca ca.pem")
        .exits(3)
        .says("401")
        .never_says("wrong-password");
}

#[test]
fn a_registrys_own_self_signed_certificate_is_trusted_for_its_own_name_only() {
    let Some(registry) = system_tool("docker-registry", "docker-registry") else {
        return;
    };
    let Some(openssl) = system_tool("openssl", "openssl") else {
        return;
    };
    let shop = Shop::new();
    for name in ["tls", "other"] {
        let request = format!(
            "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=registry \
             -keyout {name}.key -out {name}.pem -addext subjectAltName=IP:127.0.0.1"
        );
        shop.here(Command::new(&openssl).args(request.split_whitespace()))
            .exits(0);
    }
    let (_server, host) = serve(&shop, &registry, json!({}));
    let verify = |host: &str, file| {
        shop.run(&format!(
            "verify --image r.test/web:v1 --mirror r.test={host} --registry-ca {file}"
        ))
    };
    // The registry is empty, so an answer over TLS is a refusal.
    verify(&host, "tls.pem").exits(1).says("it does not exist");
    verify(&host, "other.pem")
        .exits(3)
        .says("invalid peer certificate");
    verify(&host.replace("127.0.0.1", "localhost"), "tls.pem")
        .exits(3)
        .says("not valid for name");
}
