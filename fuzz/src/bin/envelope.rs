//! No change to a signed envelope, of any format, makes a payload trusted that was not signed.
//!
//! An input is a layer's annotations as JSON on one line, and then its bytes.
#![no_main]

use std::collections::BTreeSet;
use std::sync::LazyLock;

use preclear_model::Source;
use preclear_model::image::Digest;
use preclear_model::policy::Policy;
use preclear_testkit::evidence::{Evidence, FORMATS, Layer, Signer};
use preclear_testkit::keys::Key;
use preclear_testkit::notation::{ENVELOPES, Notation};
use preclear_testkit::pki::{Certified, Role, in_days};
use preclear_testkit::sigstore::{Identity, Instance};
use preclear_verifier::Trust;
use preclear_verifier::fuzzing::trusted_payloads;
use serde_json::json;

struct World {
    policy: Policy,
    trust: Trust,
    image: Digest,
    signed: BTreeSet<Vec<u8>>,
}

static WORLD: LazyLock<World> = LazyLock::new(World::new);

impl World {
    /// Makes a signer of each kind, and writes what each signs to the corpus.
    fn new() -> Self {
        let image = Digest::of("image");
        let key = Key::generate();
        let instance = Instance::with_logs();
        let identity = Identity::new("https://issuer.test", "ci@acme.test");
        let root = Certified::root("CN=Root");
        let leaf = root.issue("C=US, ST=WA, O=Acme, E=ci@acme.test", Role::CodeSigning);
        let stamper = root.issue("CN=Stamper", Role::Timestamping);
        let signers = json!({
            "key": {"key": key.public_pem()},
            "keyless": {
                "keyless": {"issuer": "https://issuer.test", "subject": "ci@acme.test"},
                "trustRoot": instance.trusted_root(),
            },
            "company": {"certificate": {"roots": root.pem(), "subject": "ci@acme.test", "timestampRoots": root.pem()}},
            "vendor": {"notation": {"roots": root.pem(), "timestampRoots": root.pem()}},
        });
        let policy = json!({
            "apiVersion": "preclear.dev/v1",
            "kind": "ImagePolicy",
            "metadata": {"name": "fuzz"},
            "spec": {"signers": signers, "rules": [{"name": "all", "images": ["**"], "admit": "any"}]},
        });
        let source = Source::new("policy", policy.to_string());
        let policy = Policy::parse(&source, &|_| Err("no files".into())).unwrap();
        let trust = Trust::of(&policy).unwrap();

        let notation = Notation::new(&leaf, &image).stamped(&stamper, &root, in_days(0));
        let mut layers = Vec::from(ENVELOPES.map(|envelope| notation.layer(envelope)));
        let keyless = Signer::Keyless(&instance, &identity);
        let scan = |signer| Evidence::attestation(signer, &image, "https://scan.test", json!({}));
        for evidence in [
            Evidence::signature(&key, &image),
            Evidence::signature(keyless, &image),
            Evidence::signature(Signer::Certified(&leaf, None), &image).stamped(&stamper, &root),
            scan(Signer::Key(&key)),
            scan(keyless).logged_as_intoto(),
        ] {
            layers.extend(FORMATS.map(|format| evidence.layer(format)));
        }
        let mut world = Self {
            policy,
            trust,
            image: image.clone(),
            signed: BTreeSet::new(),
        };
        for Layer {
            bytes, annotations, ..
        } in layers
        {
            let input = [format!("{}\n", json!(annotations)).into_bytes(), bytes].concat();
            let payloads = world.trusted_in(&input);
            assert!(!payloads.is_empty(), "a seed does not verify");
            world.signed.extend(payloads);
            seed(&input);
        }
        seed(&[b"{}\n", &stamper.timestamp(&root, b"", in_days(0))[..]].concat());
        world
    }

    fn trusted_in(&self, input: &[u8]) -> Vec<Vec<u8>> {
        let mut parts = input.splitn(2, |byte| *byte == b'\n');
        let annotations =
            serde_json::from_slice(parts.next().unwrap_or_default()).unwrap_or_default();
        let bytes = parts.next().unwrap_or_default();
        trusted_payloads(bytes, &annotations, &self.image, &self.policy, &self.trust)
    }
}

/// The corpus is the folder `envelope`, if there is one here.
fn seed(input: &[u8]) {
    let name = Digest::of(input);
    drop(std::fs::write(
        format!("envelope/{}", name.sha256_hex().unwrap()),
        input,
    ));
}

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&WORLD), |input: &[u8]| {
    for payload in WORLD.trusted_in(input) {
        assert!(WORLD.signed.contains(&payload));
    }
});
