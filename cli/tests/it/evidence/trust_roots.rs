//! When the binary asks a TUF repository for a newer trust root. The verifier's own tests try what
//! such a repository answers, since only they can put another root in the place of a built-in one.

use preclear_testkit::evidence::{Evidence, Signer};
use preclear_testkit::pki::in_days;
use preclear_testkit::process::Run;
use preclear_testkit::sigstore::{Identity, Instance};
use preclear_testkit::tuf::TufRepository;

use super::gate::Gate;

#[test]
fn only_evidence_unknown_to_a_built_in_root_asks_its_tuf_repository_and_never_under_layout() {
    let (gate, tuf) = (Gate::new(""), TufRepository::start());
    let unknown = Instance::without_logs();
    tuf.publish(1, &unknown.trusted_root(), in_days(7));
    let identity = Identity::new("https://i.test", "ci@i.test");
    let digest = gate.image();
    gate.attach(
        &digest,
        &Evidence::signature(Signer::Keyless(&unknown, &identity), &digest),
    );
    let online = format!("--mirror r.test={}", gate.registry.host());
    let verify = |root: &str, subject: &str, flags: &str| {
        let keyless = format!("{{issuer: 'https://i.test', subject: {subject}}}");
        gate.require_of(
            &format!("ci: {{trustRoot: {root}, keyless: {keyless}}}"),
            "signedBy: [ci]",
        );
        let mut command = gate.project.command();
        command
            .env_remove("PRECLEAR_NO_TUF")
            .args(["verify", "--image", "r.test/web:v1"]);
        command.args(
            ["github", "public-good"].map(|root| format!("--tuf-mirror={root}={}", tuf.url())),
        );
        Run::of(command.args(flags.split(' ')))
    };
    gate.project
        .write("other.json", Instance::without_logs().trusted_root());

    verify(
        "github",
        "ci@i.test",
        &format!("{online} --no-tuf --save-evidence saved"),
    )
    .exits(1)
    .says("to refresh it");
    verify("github", "ci@i.test", "--layout saved")
        .exits(1)
        .says("to refresh it");
    verify("github", "another@i.test", &online)
        .exits(1)
        .says("its subject is");
    verify("other.json", "ci@i.test", &online)
        .exits(1)
        .says("replace the `trustRoot` file");
    assert!(tuf.server.take_requests().is_empty());

    // The mirror's keys are not GitHub's, so nothing that it publishes is believed.
    verify("github", "ci@i.test", &online)
        .exits(3)
        .says("could not be refreshed")
        .says("signature threshold not met");
    assert!(!tuf.server.take_requests().is_empty());
}
