//! The library policies that ask for evidence, against evidence that passes and evidence that fails.

use jiff::{SignedDuration, Timestamp};
use preclear_model::image::Digest;
use preclear_testkit::evidence::{Evidence, FORMATS, Signer};
use preclear_testkit::notation::{Envelope, Notation};
use preclear_testkit::pki::{Certified, Role};
use preclear_testkit::process::Run;
use preclear_testkit::registry::Registry;
use preclear_testkit::sigstore::{Identity, Instance};
use serde_json::{Value, json};

use super::Started;

const GITHUB: &str = "https://token.actions.githubusercontent.com";
const RELEASE: &str = "https://github.com/shop/web/.github/workflows/release.yml@refs/tags/v1";
const PASSES: &str = "";

impl Started {
    /// Fills in the placeholders as a user would, and trusts a test instance for the public one.
    fn keyless(name: &str, instance: &Instance) -> Self {
        let started = Self::new(name);
        let policy = started
            .project
            .read("preclear.yaml")
            .replace("<your-org>", "shop")
            .replace("<your-group>", "shop");
        started.project.write("root.json", instance.trusted_root());
        started.project.write(
            "preclear.yaml",
            policy.replace(
                "      keyless:",
                "      trustRoot: root.json\n      keyless:",
            ),
        );
        started
    }

    fn approve(&self, registry: &Registry) -> Run {
        let image = "--image registry.example.com/web:v1 --signing-key keys/gate.key";
        self.online(&format!("approve {image}"), registry)
    }

    /// Approves a new image that has this evidence, in each format. A refusal must give `reason`.
    #[track_caller]
    fn expect<'a>(&self, reason: &str, evidence: impl Fn(&Digest) -> Vec<Evidence<'a>>) {
        for format in FORMATS {
            let registry = Registry::start();
            let digest = registry.push_image("web", "v1");
            evidence(&digest)
                .iter()
                .for_each(|it| registry.attach("web", &digest, it, format));
            self.approve(&registry)
                .exits(i32::from(reason != PASSES))
                .says(reason);
            let is_recorded = self
                .project
                .entries()
                .iter()
                .any(|entry| entry.digest == digest);
            assert_eq!(is_recorded, reason == PASSES);
        }
    }
}

fn workflow(subject: &str, owner: &str) -> Identity {
    Identity::new(GITHUB, subject).claim("sourceOwner", &format!("https://github.com/{owner}"))
}

#[test]
fn key_signed_needs_the_release_key() {
    let it = Started::new("key-signed");
    it.expect(PASSES, |digest| {
        vec![Evidence::signature(&it.release, digest)]
    });
    it.expect("release", |digest| {
        vec![Evidence::signature(&it.gate, digest)]
    });
    it.expect("release", |_| vec![]);
}

#[test]
fn two_party_signed_needs_both_keys() {
    let it = Started::new("two-party-signed");
    it.expect(PASSES, |digest| {
        [&it.release, &it.security]
            .map(|key| Evidence::signature(key, digest))
            .into()
    });
    it.expect("security", |digest| {
        vec![Evidence::signature(&it.release, digest); 2]
    });
}

#[test]
fn github_actions_keyless_needs_our_release_workflow_run_by_us_for_a_tag() {
    let instance = Instance::with_logs();
    let it = Started::keyless("github-actions-keyless", &instance);
    for (identity, reason) in [
        (workflow(RELEASE, "shop"), PASSES),
        (
            workflow(&RELEASE.replace("tags/v1", "heads/main"), "shop"),
            "heads/main",
        ),
        (
            workflow(&RELEASE.replace("shop", "shop-x"), "shop"),
            "shop-x",
        ),
        (workflow(RELEASE, "caller"), "sourceOwner"),
    ] {
        it.expect(reason, |digest| {
            vec![Evidence::signature(
                Signer::Keyless(&instance, &identity),
                digest,
            )]
        });
    }
}

#[test]
fn gitlab_ci_keyless_needs_our_pipeline_on_main() {
    let instance = Instance::with_logs();
    let it = Started::keyless("gitlab-ci-keyless", &instance);
    for (issuer, project, branch, reason) in [
        ("https://gitlab.com", "shop/team/web", "main", PASSES),
        ("https://gitlab.com", "shop/web", "main-2", "main-2"),
        ("https://gitlab.com", "shop-x/web", "main", "shop-x"),
        (
            "https://gitlab.example",
            "shop/web",
            "main",
            "gitlab.example",
        ),
    ] {
        let identity = Identity::new(
            issuer,
            &format!("https://gitlab.com/{project}//.gitlab-ci.yml@refs/heads/{branch}"),
        );
        it.expect(reason, |digest| {
            vec![Evidence::signature(
                Signer::Keyless(&instance, &identity),
                digest,
            )]
        });
    }
}

#[test]
fn slsa_provenance_needs_a_hosted_build_of_our_source() {
    let (instance, identity) = (Instance::with_logs(), workflow(RELEASE, "shop"));
    let (it, ci) = (
        Started::keyless("slsa-provenance", &instance),
        Signer::Keyless(&instance, &identity),
    );
    for (owner, runner, reason) in [
        ("shop", "github-hosted", PASSES),
        ("shop", "self-hosted", "where"),
        ("shop-x", "github-hosted", "where"),
    ] {
        let predicate = json!({"buildDefinition": {
            "buildType": "https://actions.github.io/buildtypes/workflow/v1",
            "externalParameters": {"workflow": {"repository": format!("https://github.com/{owner}/web")}},
            "internalParameters": {"github": {"runner_environment": runner}},
        }});
        it.expect(reason, |digest| {
            vec![Evidence::attestation(
                ci,
                digest,
                "https://slsa.dev/provenance/v1",
                predicate.clone(),
            )]
        });
    }
    it.expect("slsa.dev/provenance/v1", |digest| {
        vec![Evidence::signature(ci, digest)]
    });
}

#[test]
fn sbom_required_takes_either_format_if_it_lists_something() {
    let it = Started::new("sbom-required");
    for (kind, list) in [
        ("https://spdx.dev/Document", "packages"),
        ("https://cyclonedx.org/bom", "components"),
    ] {
        let sbom = |key, digest: &Digest, items: Value| {
            vec![Evidence::attestation(
                key,
                digest,
                kind,
                json!({list: items}),
            )]
        };
        it.expect(PASSES, |digest| {
            sbom(&it.release, digest, json!([{"name": "musl"}]))
        });
        it.expect("where", |digest| sbom(&it.release, digest, json!([])));
        it.expect("release", |digest| {
            sbom(&it.gate, digest, json!([{"name": "musl"}]))
        });
    }
}

#[test]
fn fresh_vulnerability_scan_needs_a_recent_report_with_nothing_critical() {
    let it = Started::new("fresh-vulnerability-scan");
    let found = |severity| json!({"SchemaVersion": 2, "Results": [{"Target": "clean"}, {"Vulnerabilities": [{"Severity": severity}]}]});
    for (days, result, reason) in [
        (1, found("HIGH"), PASSES),
        (
            1,
            json!({"SchemaVersion": 2, "ArtifactName": "scratch"}),
            PASSES,
        ),
        (1, found("CRITICAL"), "1 finding rated critical or worse"),
        (1, json!({"findings": []}), "in a form that Preclear knows"),
        (8, found("HIGH"), "maxAge"),
    ] {
        let finished = Timestamp::now() - SignedDuration::from_hours(24 * days);
        let predicate =
            json!({"scanner": {"result": result}, "metadata": {"scanFinishedOn": finished}});
        let kind = "https://cosign.sigstore.dev/attestation/vuln/v1";
        it.expect(reason, |digest| {
            vec![Evidence::attestation(
                &it.scanner,
                digest,
                kind,
                predicate.clone(),
            )]
        });
    }
}

#[test]
fn company_ca_needs_our_pipelines_certificate_from_our_authority() {
    let it = Started::new("company-ca");
    let stranger = Certified::root("CN=Root");
    for (authority, email, reason) in [
        (&it.authority, "ci@example.com", PASSES),
        (&it.authority, "intern@example.com", "its subject is"),
        (&stranger, "ci@example.com", "any of `roots`"),
    ] {
        let holder = authority.issue(&format!("CN=builder, E={email}"), Role::CodeSigning);
        let signer = Signer::Certified(&holder, None);
        it.expect(reason, |digest| vec![Evidence::signature(signer, digest)]);
    }
}

#[test]
fn notation_signed_needs_our_subject_under_our_authority() {
    let it = Started::new("notation-signed");
    let stranger = Certified::root("CN=Root");
    for (authority, company, reason) in [
        (&it.authority, "Example", PASSES),
        (&it.authority, "Other", "subject"),
        (&stranger, "Example", "any of `roots`"),
    ] {
        let holder = authority.issue(&format!("C=US, ST=WA, O={company}"), Role::CodeSigning);
        let registry = Registry::start();
        let digest = registry.push_image("web", "v1");
        registry.attach_layer(
            "web",
            &digest,
            Notation::new(&holder, &digest).layer(Envelope::Jws),
        );
        it.approve(&registry)
            .exits(i32::from(reason != PASSES))
            .says(reason);
    }
}

#[test]
fn non_root_images_needs_a_number_that_is_not_zero() {
    let it = Started::new("non-root-images");
    let registry = Registry::start();
    for user in ["1000", "65532:65532"] {
        registry.push_configured("web", "v1", json!({"config": {"User": user}}));
        it.approve(&registry).exits(0);
    }
    // The last is 0 to a runtime that keeps 32 bits.
    for user in ["", "0", "00", "0:1000", "root", "app", "4294967296"] {
        registry.push_configured("web", "v1", json!({"config": {"User": user}}));
        it.approve(&registry).exits(1).says("`where` is false");
    }
}
