//! Evidence from the real Sigstore instances, from Sigstore's conformance suite, and from Notation.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use base64::prelude::*;
use preclear_model::Source;
use preclear_model::image::Digest;
use preclear_model::policy::Policy;
use preclear_testkit::keys::Key;
use preclear_testkit::sigstore::Instance;
use preclear_testkit::tools::shared_data;
use serde_json::{Value, json};

use super::{Trust, VerifiedSignature};
use crate::der_to_pem;
use crate::evidence::{Claim, Envelope, Format, SIGNATURE_PREDICATE, Signed};

const ACTIONS: &str = "https://token.actions.githubusercontent.com";
const BEACON: &str = "https://github.com/sigstore-conformance/extremely-dangerous-public-oidc-beacon\
    /.github/workflows/extremely-dangerous-oidc-beacon.yml@refs/heads/main";

/// A policy with one signer. `file` is its `trustRoot` file.
fn prepared(signer: &Value, file: &str) -> Result<(Policy, Trust), String> {
    let spec = json!({"signers": {"s": signer}, "rules": [{"name": "r", "images": ["**"], "admit": "any"}]});
    let policy = json!({
        "apiVersion": "preclear.dev/v1", "kind": "ImagePolicy", "metadata": {"name": "p"}, "spec": spec,
    });
    let source = Source::new("policy", policy.to_string());
    let policy = Policy::parse(&source, &|_| Ok(file.into())).unwrap();
    let trust = Trust::of(&policy).map_err(|errors| errors[0].message.clone())?;
    Ok((policy, trust))
}

/// Whether a signer, as a policy writes it, vouches for a digest.
fn vouches(
    signer: &Value,
    file: &str,
    signed: &Signed,
    digest: &Digest,
) -> Result<VerifiedSignature, String> {
    let (policy, trust) = prepared(signer, file)?;
    let verdict = trust.verify_sigstore(&policy.signers[0], signed, digest, jiff::Timestamp::now());
    verdict.map_err(|rejection| rejection.why)
}

fn conformance_case(case: &Path) -> Result<VerifiedSignature, String> {
    let text = |name| fs::read_to_string(case.join(name)).ok();
    let artifact =
        fs::read(case.join("artifact")).or_else(|_| fs::read(case.with_file_name("a.txt")));
    let artifact = artifact.unwrap();
    let mut signer = match text("key.pub") {
        Some(key) => json!({"key": key, "requireLog": true}),
        None => json!({"keyless": {
            "issuer": text("issuer").as_deref().unwrap_or(ACTIONS).trim(),
            "subject": text("identity").as_deref().unwrap_or(BEACON).trim(),
        }}),
    };
    let root = text("trusted_root.json");
    signer["trustRoot"] = if root.is_some() {
        "file"
    } else {
        "public-good"
    }
    .into();
    let signed = Signed::from_bundle(&fs::read(case.join("bundle.sigstore.json")).unwrap());
    let mut signed = signed.map_err(|why| why.to_string())?;
    let digest = Digest::of(&artifact);
    signed.message = artifact;
    vouches(&signer, &root.unwrap_or_default(), &signed, &digest)
}

#[test]
fn every_conformance_bundle_gets_its_expected_result() {
    let Some(suite) = shared_data("sigstore/conformance") else {
        return;
    };
    let cases = fs::read_dir(suite)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut counts = [0, 0];
    for case in cases.filter(|case| case.is_dir()) {
        let (result, must_fail) = (
            conformance_case(&case),
            case.to_string_lossy().ends_with("_fail"),
        );
        assert_eq!(result.is_err(), must_fail, "{}: {result:?}", case.display());
        counts[usize::from(must_fail)] += 1;
    }
    assert_eq!(counts, [21, 49]);
}

/// It passes as it is, with a time, and fails with any other identity, root or digest.
fn passes_only_as_it_is(signer: &Value, signed: &Signed, digest: &Digest, predicate_type: &str) {
    assert!(vouches(signer, "", signed, digest).unwrap().time.is_some());
    let claim = Claim::of(signed).unwrap();
    assert_eq!(claim.predicate_type, predicate_type);
    assert!(claim.about(digest).is_some() && claim.about(&Digest::of("other")).is_none());

    let other_root = if signer["trustRoot"] == "github" {
        "public-good"
    } else {
        "github"
    };
    let changes = [
        (
            "/key",
            Key::generate().public_pem(),
            "not signed with that key",
        ),
        (
            "/keyless/issuer",
            "https://other.test".into(),
            "its issuer is",
        ),
        (
            "/keyless/subject",
            "other@other.test".into(),
            "its subject is",
        ),
        (
            "/keyless/claims/sourceRef",
            "refs/heads/other".into(),
            "its sourceRef is",
        ),
        ("/trustRoot", "file".into(), ""),
        ("/trustRoot", other_root.into(), ""),
    ];
    for (pointer, value, why) in changes {
        let mut changed = signer.clone();
        let Some(field) = changed.pointer_mut(pointer) else {
            continue;
        };
        *field = value.into();
        let refusal = vouches(
            &changed,
            &Instance::with_logs().trusted_root(),
            signed,
            digest,
        );
        assert!(
            refusal.as_ref().is_err_and(|said| said.contains(why)),
            "{changed}: {refusal:?}"
        );
    }
}

#[test]
fn real_bundles_pass_only_with_their_own_identity_root_and_digest() {
    let provenance = "https://slsa.dev/provenance/v1";
    for (file, root, workflow, source_ref, predicate_type, digest) in [
        (
            "keyless-image-signature.json",
            "public-good",
            "kubewarden/kubewarden-controller/.github/workflows/release.yml@refs/tags/v1.34.0",
            "refs/tags/v1.34.0",
            SIGNATURE_PREDICATE,
            "c811d58de79c92f03214e63aa339484e488d694ae8a6283b5f3f17a9faf50172",
        ),
        (
            "github-instance-provenance.jsonl",
            "github",
            "actions/attest-demo/.github/workflows/build-python.yml@refs/heads/main",
            "refs/heads/main",
            provenance,
            "ae57936def59bc4c75edd3a837d89bcefc6d3a5e31d55a6fa7a71624f92c3c3b",
        ),
        (
            "public-good-provenance.json",
            "public-good",
            "github/artifact-attestations-workflows/.github/workflows/attest.yml\
             @09b495c3f12c7881b3cc17209a327792065c1a1d",
            "refs/heads/main",
            provenance,
            "49a3aa6075e0f49f82843e74b5baa614ad2a588e6675612bf108a0a008c5ac25",
        ),
    ] {
        let Some(path) = shared_data(&format!("sigstore/{file}")) else {
            return;
        };
        let signed = Signed::from_bundle(&fs::read(path).unwrap()).unwrap();
        let subject = format!("https://github.com/{workflow}");
        let keyless =
            json!({"issuer": ACTIONS, "subject": subject, "claims": {"sourceRef": source_ref}});
        let signer = json!({"keyless": keyless, "trustRoot": root});
        let digest = format!("sha256:{digest}").parse().unwrap();
        passes_only_as_it_is(&signer, &signed, &digest, predicate_type);
        assert!(
            vouches(&signer, "", &signed, &Digest::of("other"))
                .unwrap_err()
                .contains("subjects")
        );
    }
}

#[test]
fn real_legacy_signatures_pass_only_with_their_own_signer_root_and_digest() {
    for name in ["legacy-keyless", "legacy-key-logged"] {
        let Some(folder) = shared_data(&format!("sigstore/{name}")) else {
            return;
        };
        let file = fs::read_to_string(folder.join("signature-1")).unwrap();
        let layer: Value = serde_json::from_str(file.split_once('\n').unwrap().1).unwrap();
        let annotations: BTreeMap<_, _> =
            serde_json::from_value(layer["annotations"].clone()).unwrap();
        let payload = BASE64_STANDARD
            .decode(layer["payload"].as_str().unwrap())
            .unwrap();
        let mut signer = match fs::read_to_string(folder.join("cosign2.pub")) {
            Ok(key) => json!({"key": key, "requireLog": true}),
            Err(_) => {
                json!({"keyless": {"issuer": "https://github.com/login/oauth", "subject": "mitr@redhat.com"}})
            }
        };
        signer["trustRoot"] = "public-good".into();
        let digest = Digest::of(fs::read(folder.join("manifest.json")).unwrap());
        let signed = Signed::from_legacy_signature(payload.clone(), &annotations).unwrap();
        passes_only_as_it_is(&signer, &signed, &digest, SIGNATURE_PREDICATE);

        let other = Digest::of("other");
        let changed = String::from_utf8(payload)
            .unwrap()
            .replace(digest.as_str(), other.as_str());
        let changed = Signed::from_legacy_signature(changed.into(), &annotations).unwrap();
        assert!(vouches(&signer, "", &changed, &other).is_err());
    }
}

/// Whether a signer who trusts the root of this very envelope accepts it at that time.
fn notation_verdict(
    envelope: &Envelope,
    timestamp_root: Option<&str>,
    time: &str,
) -> Result<VerifiedSignature, String> {
    let Envelope::Notation(inner) = envelope else {
        panic!()
    };
    let mut notation = json!({"roots": der_to_pem(inner.chain.last().unwrap()).unwrap()});
    if let Some(pem) = timestamp_root {
        notation["timestampRoots"] = pem.into();
    }
    let (policy, trust) = prepared(&json!({"notation": notation}), "")?;
    let verdict = trust.verify(
        &policy.signers[0],
        envelope,
        &Digest::of(""),
        time.parse().unwrap(),
    );
    verdict.map_err(|rejection| rejection.why)
}

#[test]
fn notations_own_timestamp_counts_under_its_own_root_until_the_signature_expires() {
    let blob = "603ff134e97a79cd7a15560b76137c2c4a10451daab11327a7c6f86dac250fee";
    let path = format!("notation/e2e-with-timestamped-signature/blobs/sha256/{blob}");
    let Some(path) = shared_data(&path) else {
        return;
    };
    let mut envelope = Format::NotationJws
        .read(&fs::read(path).unwrap(), &BTreeMap::new())
        .unwrap();
    // Microsoft stamped it, and the token holds the certificate of the issuing authority first.
    let Envelope::Notation(inner) = &envelope else {
        panic!()
    };
    let token = inner.timestamp.as_ref().unwrap();
    let issuer = (0..token.len() - 4).find_map(|at| {
        let length = usize::from(u16::from_be_bytes([token[at + 2], token[at + 3]]));
        der_to_pem(
            token
                .get(at..at + 4 + length)
                .filter(|der| der.starts_with(&[0x30, 0x82]))?,
        )
    });
    let microsoft = issuer.as_deref();
    let other =
        der_to_pem(&fs::read(shared_data("notation/globalsignTSARoot.cer").unwrap()).unwrap());
    let that_day = "2025-01-21T10:00:00Z";
    let time = notation_verdict(&envelope, microsoft, that_day)
        .unwrap()
        .time
        .unwrap();
    assert!(time.to_string().starts_with("2025-01-21T09:17:4"), "{time}");
    let other_root = notation_verdict(&envelope, other.as_deref(), that_day);
    assert!(other_root.unwrap_err().contains("any of `timestampRoots`"));
    let later = notation_verdict(&envelope, microsoft, "2025-01-22T00:00:00Z");
    assert!(later.unwrap_err().contains("the signature expired"));

    let Envelope::Notation(inner) = &mut envelope else {
        panic!()
    };
    let token = inner.timestamp.as_mut().unwrap();
    let stated = token
        .windows(8)
        .position(|bytes| bytes == b"20250121")
        .unwrap();
    token[stated + 7] = b'0';
    let backdated = notation_verdict(&envelope, microsoft, that_day);
    assert!(
        backdated
            .unwrap_err()
            .contains("was not signed by the authority")
    );
}

#[test]
fn notations_own_cose_envelope_counts_while_its_certificate_is_valid() {
    let Some(path) = shared_data("notation/blob.cose.sig") else {
        return;
    };
    let envelope = Format::NotationCose
        .read(&fs::read(path).unwrap(), &BTreeMap::new())
        .unwrap();
    assert_eq!(
        envelope.claim().unwrap().predicate_type,
        SIGNATURE_PREDICATE
    );
    notation_verdict(&envelope, None, "2025-01-07T12:00:00Z").unwrap();
    assert!(
        notation_verdict(&envelope, None, "2025-01-09T00:00:00Z")
            .unwrap_err()
            .contains("expired")
    );
}
