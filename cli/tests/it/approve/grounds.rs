//! The library's parts that approval records are made of: grounds, and sign-offs of many files.

use std::collections::BTreeSet;

use preclear_model::Source;
use preclear_model::image::Digest;
use preclear_model::policy::{Ground, Need, Policy};
use preclear_testkit::cosign::Cosign;
use preclear_testkit::evidence::{Evidence, FORMATS, Format};
use preclear_verifier::sign_off::{self, PREDICATE_TYPE, SignOff, Subject};
use preclear_verifier::{Access, Candidate, Demand, SigningKey, Trust, Verifier};

use super::Shop;
use super::attestations::scan;

impl Shop {
    pub(super) fn load_policy(&self) -> (Policy, Trust) {
        let source = Source::new("preclear.yaml", self.read("preclear.yaml"));
        let policy = Policy::parse(&source, &|name| Ok(self.read(name))).unwrap();
        let trust = Trust::of(&policy).unwrap();
        (policy, trust)
    }

    /// Runs `work` on the library's view of `r.test/web@digest` under the policy.
    pub(super) fn with_verifier<T>(
        &self,
        digest: &Digest,
        work: impl FnOnce(&Verifier, Candidate<'_>) -> T,
    ) -> T {
        let (policy, trust) = self.load_policy();
        let repository = &"r.test/web".parse().unwrap();
        let Need::Approval(requirements) = policy.need(repository) else {
            panic!("no approval is needed")
        };
        let mut access = Access::default();
        access
            .mirrors
            .push(format!("r.test={}", self.registry.host()).parse().unwrap());
        access.retries = 0;
        let demands = vec![Demand {
            trust: &trust,
            requirements: &requirements,
        }];
        let verifier = Verifier::open(&access, &[]).unwrap();
        work(
            &verifier,
            Candidate {
                repository,
                digest,
                via: Vec::new(),
                demands,
            },
        )
    }

    /// The grounds on which it passes, as they come back from a record.
    pub(super) fn grounds(&self, digest: &Digest) -> BTreeSet<Ground> {
        let verified = self.with_verifier(digest, |verifier, candidate| {
            verifier
                .verify(&[candidate], &|| ())
                .remove(0)
                .remove(0)
                .unwrap()
        });
        let stored = serde_json::to_string(verified.grounds()).unwrap();
        let grounds = serde_json::from_str(&stored).unwrap();
        assert!(self.is_met_by(&grounds));
        grounds
    }

    pub(super) fn is_met_by(&self, grounds: &BTreeSet<Ground>) -> bool {
        let (policy, _) = self.load_policy();
        let Need::Approval(requirements) = policy.need(&"r.test/web".parse().unwrap()) else {
            panic!("no approval is needed")
        };
        requirements.is_met_by(grounds)
    }
}

#[test]
fn grounds_stand_while_their_own_keys_and_conditions_meet_every_rule() {
    let shop = Shop::new();
    let clean = "attestations: [{type: vuln, where: predicate.critical == 0}]";
    let original = format!("signedBy: [release], {clean}");
    shop.require(&original);
    let digest = shop.publish(Format::Bundle, |digest| {
        vec![
            Evidence::signature(&shop.release, digest),
            scan(&shop.release, digest, 0, 0),
        ]
    });
    let grounds = shop.grounds(&digest);
    for (fields, stands) in [
        (format!("signedBy: [gate, release], {clean}"), true),
        (format!("signedBy: [renamed], {clean}"), true),
        (
            format!("anyOf: [{{signedBy: [gate]}}, {{{original}}}]"),
            true,
        ),
        ("signedBy: [release]".into(), true),
        (format!("signedBy: [gate], {clean}"), false),
        (format!("signedBy: [logged], {clean}"), false),
        (
            format!("signedBy: [gate, release], threshold: 2, {clean}"),
            false,
        ),
        (
            format!("signedBy: [renamed, release], threshold: 2, {clean}"),
            false,
        ),
        (format!("{original}, annotations: {{env: prod}}"), false),
        (
            format!("{original}, signatureRepository: r.test/other"),
            false,
        ),
        (original.replace("== 0", "< 0"), false),
        (original.replace("vuln", "vuln, maxAge: 1d"), false),
        (original.replace("vuln", "spdx"), false),
        (
            format!("{original}}}, {{name: more, images: ['**'], signedBy: [gate]"),
            false,
        ),
    ] {
        let signers = [
            "renamed: {key: release.pub}",
            "logged: {key: release.pub, requireLog: true}",
        ];
        shop.require_of(&signers, &fields);
        assert_eq!(shop.is_met_by(&grounds), stands, "{fields}");
    }
    shop.require(&original);
    shop.new_key("release");
    assert!(!shop.is_met_by(&grounds));
}

#[test]
fn a_note_of_a_pinned_tag_is_no_ground_for_an_approval() {
    let shop = Shop::new();
    let digest = shop.registry.push_image("web", "v1");
    shop.require("admit: pinned");
    let pinned = shop.grounds(&digest);
    shop.require("admit: approved");
    assert!(!shop.is_met_by(&pinned));
    assert!(!shop.grounds(&digest).is_empty());
}

#[test]
fn one_sign_off_covers_many_files_whether_we_or_cosign_sign_it() {
    let shop = Shop::new();
    let subjects = ["a", "b", "c"].map(|name| Subject::new(format!("web/{name}"), name.as_bytes()));
    let check = |bundle: &str, signer: &str| {
        let (policy, trust) = shop.load_policy();
        let read = SignOff::parse(bundle.as_bytes()).unwrap();
        assert_eq!(read.subjects(), subjects);
        let approvers = read.approvers(&policy, &trust).unwrap_or_default();
        assert_eq!(
            String::from_iter(approvers.iter().map(|one| &*one.signer.name)),
            signer
        );
    };
    for (name, approver) in [("gate", "gate"), ("release", "")] {
        let key = SigningKey::from_pem(&shop.read(&format!("{name}.key")), "").unwrap();
        check(&sign_off::sign(&subjects, &key).unwrap(), approver);
    }

    let Some(maker) = Cosign::both().next() else {
        return;
    };
    maker.generate_key(&shop.path("kms"));
    shop.write("gate.pub", shop.read("kms.pub"));
    shop.write("statement.json", sign_off::statement(&subjects));
    for cosign in Cosign::both() {
        for format in FORMATS {
            let mut attest = cosign.signing("attest-blob", "kms.key".as_ref(), format);
            attest.args(["--type", PREDICATE_TYPE, "--statement", "statement.json"]);
            shop.here(attest.args(["--bundle", "bundle.json"])).exits(0);
            check(&shop.read("bundle.json"), "gate");
        }
    }
}
