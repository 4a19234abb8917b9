//! Signing with no key in CI.

use std::process::Command;

use preclear_testkit::evidence::{Evidence, Signer};
use preclear_testkit::process::{Run, Server, eventually, free_port};
use preclear_testkit::sigstore::{Identity, Instance};
use preclear_testkit::tools::{Set, tool};
use preclear_verifier::sign_off::PREDICATE_TYPE;
use serde_json::{Value, json};

use super::{RULE, Repo, SIGNERS};

impl Repo {
    /// Puts this script on PATH as `cosign`. The arguments of each call that signs go to the file `calls`.
    fn with_cosign(&self, script: &str, arguments: &str) -> Command {
        self.write_program(
            "bin/cosign",
            format!("#!/bin/bash\n[[ $1 == version ]] || echo \"$@\" >>calls\n{script}\n"),
        );
        let mut command = self.mirrored(arguments);
        command.env(
            "PATH",
            format!("{}:/usr/bin:/bin", self.path("bin").display()),
        );
        // Nothing but loopback may be reached, so a call to a public service fails the test.
        command.env("HTTPS_PROXY", format!("http://{}", self.registry.host()));
        command
    }
}

#[test]
fn a_key_in_vault_signs_a_whole_run_with_one_call_of_either_cosign() {
    let Some(vault) = tool(Set::Current, "vault") else {
        return;
    };
    let repo = Repo::new("");
    let address = format!("127.0.0.1:{}", free_port());
    let variables = [
        ("VAULT_ADDR", format!("http://{address}")),
        ("VAULT_TOKEN", "root".into()),
    ];
    let client = |program: &std::path::Path, arguments: &str| {
        repo.here(
            Command::new(program)
                .env_clear()
                .env("HOME", repo.root())
                .envs(variables.clone())
                .args(arguments.split(' ')),
        )
    };
    let mut server = Command::new(&vault);
    server.env_clear().env("HOME", repo.root());
    server
        .args([
            "server",
            "-dev",
            "-dev-no-store-token",
            "-dev-root-token-id=root",
        ])
        .arg(format!("-dev-listen-address={address}"));
    let logs = crate::project::Project::new();
    let mut server = Server::start(&mut server, &logs.path("vault.log"));
    server
        .wait_ready(|| {
            std::net::TcpStream::connect(&address).is_ok()
                && client(&vault, "secrets enable transit").code == Some(0)
        })
        .unwrap();
    let cosigns = [Set::Oldest, Set::Current].map(|set| tool(set, "cosign").unwrap());
    client(&cosigns[1], "generate-key-pair --kms hashivault://gate").exits(0);
    repo.spec(&format!(
        "{SIGNERS}  vault: {{key: cosign.pub}}\napprovers: [vault]\n{RULE}"
    ));

    for (cosign, tag) in cosigns.iter().zip(["v1", "v2"]) {
        for app in ["a", "b", "c"] {
            repo.publish(app, tag);
            repo.deploy(app, &format!("r.test/{app}:{tag}"));
        }
        let sync = |key: &str| {
            repo.write("calls", "");
            let script = format!("exec '{}' \"$@\"", cosign.display());
            Run::of(
                repo.with_cosign(&script, &format!("sync --signing-key {key}"))
                    .envs(variables.clone()),
            )
        };
        sync("hashivault://missing")
            .exits(3)
            .says("cosign could not sign");
        sync("hashivault://gate").exits(0);
        let calls = repo.read("calls");
        assert_eq!(calls.lines().count(), 1);
        for deprecated in ["--new-bundle-format", "--tlog-upload"] {
            assert_eq!(calls.contains(deprecated), *cosign == cosigns[0], "{calls}");
        }
        repo.run("sync --check").exits(0);
    }
    assert!(
        repo.records()
            .iter()
            .all(|name| repo.read(name).contains("approver: vault"))
    );
    let record = &repo.records()[0];
    let verify = |sign_off: &String| {
        let flags = format!(
            "--key cosign.pub --insecure-ignore-tlog --new-bundle-format --type {PREDICATE_TYPE}"
        );
        client(
            &cosigns[1],
            &format!("verify-blob-attestation {flags} --bundle {sign_off} {record}"),
        )
        .code
    };
    let mut verdicts: Vec<_> = repo.sign_offs().iter().map(verify).collect();
    verdicts.sort();
    assert_eq!(verdicts, [Some(0), Some(1)]);
}

/// No Fulcio is at hand, so the test itself answers for cosign, as a Sigstore instance of its own.
#[test]
fn keyless_signs_as_the_job_and_only_an_approvers_identity_counts() {
    const HAND_OVER: &str = r#"[[ $1 == version ]] && exec echo '{"gitVersion": "v3.1.0"}'
while (($#)); do [[ $1 == --statement ]] && from=$2; [[ $1 == --bundle ]] && to=$2; shift; done
cp "$from" asking && mv asking asked
for _ in {1..3000}; do [[ -e answer ]] && exec mv answer "$to"; sleep 0.02; done"#;
    let instance = Instance::with_logs();
    let repo = Repo::new("");
    repo.write("root.json", instance.trusted_root());
    let ci = "  ci: {trustRoot: root.json, keyless: {issuer: 'https://ci.test', subject: 'https://ci.test/main'}}";
    repo.spec(&format!("{SIGNERS}{ci}\napprovers: [gate, ci]\n{RULE}"));
    repo.publish("web", "v1");
    repo.deploy("web", "r.test/web:v1");
    let sync_as = |subject: &str| {
        let mut command = repo.with_cosign(HAND_OVER, "sync --keyless");
        let run = std::thread::spawn(move || Run::of(&mut command));
        let statement: Value = eventually("a statement", || {
            serde_json::from_slice(&std::fs::read(repo.path("asked")).ok()?).ok()
        });
        repo.remove("asked");
        let digest = format!(
            "sha256:{}",
            statement["subject"][0]["digest"]["sha256"]
                .as_str()
                .unwrap()
        );
        let identity = Identity::new("https://ci.test", subject);
        let evidence = Evidence::attestation(
            Signer::Keyless(&instance, &identity),
            &digest.parse().unwrap(),
            PREDICATE_TYPE,
            json!({}),
        );
        repo.write("answering", evidence.bundle().to_string());
        std::fs::rename(repo.path("answering"), repo.path("answer")).unwrap();
        run.join().unwrap()
    };
    sync_as("https://ci.test/fork").exits(1).says("no approver");
    assert!(repo.records().is_empty());
    sync_as("https://ci.test/main").exits(0);
    assert!(repo.read(&repo.records()[0]).contains("approver: ci"));
    assert!(!repo.read("calls").contains("--key"));
    assert!(!repo.read("calls").contains("--new-bundle-format"));
}
