//! Imported signers and conditions, against signed images in a registry.

use base64::prelude::*;
use preclear_testkit::evidence::{Evidence, Format, Signer};
use preclear_testkit::keys::Key;
use preclear_testkit::process::Run;
use preclear_testkit::registry::Registry;
use preclear_testkit::sigstore::{Identity, Instance};
use serde_json::{Value, json};

use super::{cluster_image_policy, import, verdicts};
use crate::project::Project;

fn run(project: &Project, registry: &Registry, command: &str, tag: &str) -> Run {
    project.run(&format!(
        "{command} --image r.test/web:{tag} --mirror r.test={}",
        registry.host()
    ))
}

fn kyverno(entry: &Value) -> String {
    let rule =
        json!({"name": "r", "match": {"resources": {"kinds": ["Pod"]}}, "verifyImages": [entry]});
    let spec = json!({"validationFailureAction": "Enforce", "rules": [rule]});
    json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "p"}, "spec": spec}).to_string()
}

#[test]
fn an_imported_key_approves_what_it_signed_and_nothing_else() {
    let (project, registry, key) = (Project::new(), Registry::start(), Key::generate());
    let signed = registry.push_signed("web", "signed", &key, Format::Legacy);
    let strange = registry.push_signed("web", "strange", &Key::generate(), Format::Legacy);
    import(
        &project,
        &cluster_image_policy(&format!("key: {{data: {}}}", json!(key.public_pem()))),
    )
    .exits(0);
    run(&project, &registry, "verify", "strange")
        .exits(1)
        .says("ours");
    run(
        &project,
        &registry,
        "approve --signing-key keys/gate.key",
        "signed",
    )
    .exits(0);
    let images = format!("r.test/web@{signed} r.test/web@{strange} r.test/web:signed nginx@D");
    assert_eq!(
        verdicts(&project, "shop", &images),
        ["admit", "deny", "deny", "deny"]
    );
}

#[test]
fn a_key_in_a_kms_is_given_by_its_uri() {
    let (project, registry, key) = (Project::new(), Registry::start(), Key::generate());
    registry.push_signed("web", "signed", &key, Format::Bundle);
    registry.push_signed("web", "strange", &Key::generate(), Format::Bundle);
    project
        .write(
            "old.yaml",
            cluster_image_policy("key: {kms: 'awskms:///k?v=1'}"),
        )
        .new_key("keys/gate");
    project
        .write("kms.pub", key.public_pem())
        .write("kms.key", key.private_pem());
    let import = |key: &str| project.run(&format!("import old.yaml --key {key}"));
    project.write(
        "preclear.yaml",
        import("awskms:///k?v=1=kms.pub").exits(0).stdout,
    );
    run(&project, &registry, "verify", "signed").exits(0);
    run(&project, &registry, "verify", "strange")
        .exits(1)
        .says("ours");

    import("awskms:///k?v=1=kms.key")
        .exits(2)
        .says("not a public key")
        .never_says("BEGIN");
    import("awskms:///other=kms.pub")
        .exits(2)
        .says("no policy in the input names");
    import("awskms:///k?v=1=gone.pub")
        .exits(2)
        .says("cannot read");
    import("kms.pub").exits(2).says("write the key's URI");
}

#[test]
fn the_commented_rule_works_once_its_key_is_saved() {
    let (project, registry, key) = (Project::new(), Registry::start(), Key::generate());
    registry.push_signed("web", "signed", &key, Format::Bundle);
    registry.push_image("web", "bare");
    let printed = import(
        &project,
        &cluster_image_policy("{name: kms, key: {kms: 'awskms:///k'}}"),
    )
    .exits(1)
    .stdout;
    run(&project, &registry, "verify", "signed").exits(1);

    let mut is_draft = false;
    let edited = printed
        .lines()
        .filter(|line| !line.contains("admit: never"))
        .map(|line| {
            is_draft = (is_draft || line.contains("# signers:") || line.contains("# signedBy:"))
                && line.contains('#');
            line.replacen("# ", "", usize::from(is_draft)) + "\n"
        });
    project
        .write("preclear.yaml", edited.collect::<String>())
        .write("keys/kms.pub", key.public_pem());
    run(&project, &registry, "verify", "signed").exits(0);
    run(&project, &registry, "verify", "bare").exits(1);
}

#[test]
fn kyverno_conditions_and_its_demand_for_a_log_entry_are_verified() {
    let (project, registry, key) = (Project::new(), Registry::start(), Key::generate());
    let scan = "https://r.test/scan";
    let (now, old) = (jiff::Timestamp::now().to_string(), "2020-01-01T00:00:00Z");
    for (tag, critical, end) in [
        ("clean", 0, now.as_str()),
        ("holed", 1, &now),
        ("old", 0, old),
    ] {
        let digest = registry.push_image("web", tag);
        let predicate = json!({"critical": critical, "end": end, "scanner": "trivy-1"});
        registry.attach(
            "web",
            &digest,
            &Evidence::attestation(&key, &digest, scan, predicate),
            Format::Legacy,
        );
    }
    let conditions = json!([{"all": [
        {"key": "{{ critical }}", "operator": "LessThan", "value": 1},
        {"key": "{{ scanner }}", "operator": "Equals", "value": "trivy-*"},
        {"key": "{{ time_since('', '{{ end }}', '') }}", "operator": "LessThanOrEquals", "value": "168h"},
    ]}]);
    let policy = |rekor: Value| {
        let attestors =
            json!([{"entries": [{"keys": {"publicKeys": key.public_pem(), "rekor": rekor}}]}]);
        kyverno(
            &json!({"imageReferences": ["r.test/*"], "attestations": [{"type": scan, "attestors": attestors, "conditions": conditions}]}),
        )
    };
    import(&project, &policy(json!({"ignoreTlog": true}))).exits(0);
    run(&project, &registry, "verify", "clean").exits(0);
    run(&project, &registry, "verify", "holed")
        .exits(1)
        .says("where");
    run(&project, &registry, "verify", "old")
        .exits(1)
        .says("maxAge");
    import(&project, &policy(Value::Null)).exits(0);
    run(&project, &registry, "verify", "clean")
        .exits(1)
        .says("log");
}

/// An instance's keys as a TrustRoot holds them: PEM inside base64.
fn trust_root(instance: &Instance) -> Value {
    let root: Value = serde_json::from_str(&instance.trusted_root()).unwrap();
    let pem = |label: &str, der: &Value| {
        format!(
            "-----BEGIN {label}-----\n{}\n-----END {label}-----\n",
            der["rawBytes"].as_str().unwrap()
        )
    };
    let each = |name: &str, convert: &dyn Fn(&Value) -> Value| {
        root[name]
            .as_array()
            .unwrap()
            .iter()
            .map(convert)
            .collect::<Value>()
    };
    let log = |log: &Value| json!({"baseURL": log["baseUrl"], "publicKey": BASE64_STANDARD.encode(pem("PUBLIC KEY", &log["publicKey"]))});
    let authority = |authority: &Value| {
        let chain = authority["certChain"]["certificates"]
            .as_array()
            .unwrap()
            .iter();
        json!({"uri": authority["uri"], "certChain": BASE64_STANDARD.encode(chain.map(|it| pem("CERTIFICATE", it)).collect::<String>())})
    };
    let keys = json!({
        "certificateAuthorities": each("certificateAuthorities", &authority),
        "timestampAuthorities": each("timestampAuthorities", &authority),
        "tLogs": each("tlogs", &log),
        "ctLogs": each("ctlogs", &log),
    });
    json!({"apiVersion": "policy.sigstore.dev/v1alpha1", "kind": "TrustRoot", "metadata": {"name": "own"}, "spec": {"sigstoreKeys": keys}})
}

#[test]
fn a_trust_root_with_its_own_keys_verifies_only_its_own_instance() {
    for (instance, witness) in [
        (Instance::with_logs(), "ctlog"),
        (Instance::without_logs(), "rfc3161timestamp"),
    ] {
        let (project, registry, foreign) =
            (Project::new(), Registry::start(), Instance::with_logs());
        for (tag, instance, subject) in [
            ("good", &instance, "acme"),
            ("stranger", &instance, "other"),
            ("foreign", &foreign, "acme"),
        ] {
            let identity =
                Identity::new("https://id.test", &format!("https://git.test/{subject}/ci"));
            let digest = registry.push_image("web", tag);
            registry.attach(
                "web",
                &digest,
                &Evidence::signature(Signer::Keyless(instance, &identity), &digest),
                Format::Bundle,
            );
        }
        let identity = "{issuer: 'https://id.test', subjectRegExp: /acme/}";
        let policy = cluster_image_policy(&format!(
            "{{keyless: {{trustRootRef: own, identities: [{identity}]}}, {witness}: {{trustRootRef: own}}}}"
        ));
        import(&project, &format!("{policy}---\n{}", trust_root(&instance))).exits(0);
        run(&project, &registry, "verify", "good").exits(0);
        run(&project, &registry, "verify", "stranger")
            .exits(1)
            .says("git.test/other");
        assert_ne!(
            run(&project, &registry, "verify", "foreign")
                .says("trust")
                .code,
            Some(0)
        );
    }
}
