//! Certificates, Notary and image configs, on images in a registry on loopback.

use preclear_testkit::evidence::{Evidence, Format, Signer};
use preclear_testkit::notation::{Envelope, Notation};
use preclear_testkit::pki::{Certified, Role, in_days};
use preclear_testkit::registry::Registry;
use preclear_testkit::tools::shared_data;
use serde_json::{Value, json};

use super::evidence::{compare, numbers, refused_by_preclear, save_pods};
use super::{cluster_policy, sample};
use crate::project::Project;

#[test]
fn checks_on_an_image_s_config_get_kyverno_s_verdicts() {
    let Some(folder) = shared_data("kyverno-validate") else {
        return;
    };
    let registry = Registry::start();
    let source = json!({"org.opencontainers.image.source": "https://git.test/web"});
    let images = [
        (json!({"Labels": source}), -1),
        (json!({"Labels": source, "Volumes": {"/data": {}}}), -1),
        (json!({"Labels": source, "Volumes": {}}), -400),
        (json!({"Labels": null, "Volumes": null}), -1),
        (
            json!({"Labels": {"org.opencontainers.image.source": ""}}),
            -1,
        ),
    ];
    let images = images.map(|(settings, days)| {
        let config = json!({"config": settings, "created": in_days(days)});
        format!(
            "{}/web@{}",
            registry.host(),
            registry.push_configured("web", "v1", config)
        )
    });
    let expected = [
        ("block-images-with-volumes", "1"),
        ("block-stale-images", "2"),
        ("require-image-source", "34"),
    ];
    let policies = expected.map(|(name, _)| sample(&folder.join(format!("{name}.yaml"))));
    let Some(refusals) = compare(&policies, &images) else {
        return;
    };
    for (name, refused) in expected {
        assert_eq!(numbers(&refusals, name), refused, "{name}");
    }
}

#[test]
fn a_certificate_or_its_authority_is_trusted_for_cosign_and_notary() {
    let registry = Registry::start();
    let subject = "C=US, ST=WA, O=Acme, CN=builder, E=ci@acme.test";
    let root = Certified::root("CN=Root");
    let ours = root.issue(subject, Role::CodeSigning);
    let colleague = root.issue(subject, Role::CodeSigning);
    let stranger = Certified::root("CN=Root").issue(subject, Role::CodeSigning);
    let images = [&ours, &colleague, &stranger].map(|signer| {
        let digest = registry.push_image("web", "v1");
        registry.attach(
            "web",
            &digest,
            &Evidence::signature(Signer::Certified(signer, None), &digest),
            Format::Legacy,
        );
        registry.attach_layer(
            "web",
            &digest,
            Notation::new(signer, &digest).layer(Envelope::Jws),
        );
        format!("{}/web@{digest}", registry.host())
    });

    let policy = |name: &str, format: &str, mut certificates: Value| {
        certificates["rekor"] = json!({"ignoreTlog": true});
        certificates["ctlog"] = json!({"ignoreSCT": true});
        let attestors = json!([{"entries": [{"certificates": certificates}]}]);
        let entry = json!({"imageReferences": ["*"], "type": format, "attestors": attestors});
        cluster_policy(name, json!({"verifyImages": [entry]}))
    };
    let policies = [
        policy("one", "Cosign", json!({"cert": ours.pem()})),
        policy("chain", "Cosign", json!({"certChain": root.pem()})),
    ];

    // Kyverno takes none of the Notary signatures that are made here, so it cannot judge this one.
    let project = Project::new();
    save_pods(&project, &images);
    let notary = policy("notary", "Notary", json!({"cert": root.pem()}));
    assert_eq!(
        numbers(&refused_by_preclear(&project, &[notary]), "notary"),
        "2"
    );

    let Some(refusals) = compare(&policies, &images) else {
        return;
    };
    assert_eq!(
        ["one", "chain"].map(|name| numbers(&refusals, name)),
        ["12", "2"]
    );
}
