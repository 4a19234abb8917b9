//! One authority of a ClusterImagePolicy. With attestations it asks for those, and no signature.

use preclear_model::image::Repository;

use super::{CONFIG, trust_root};
use crate::demand::Demand;
use crate::evidence::{Attestation, Evidence};
use crate::input::Field;
use crate::keys::{Entry, Key};
use crate::note::Notes;
use crate::signer::{self, Log, Signer, Who};

pub(super) fn read(
    authority: Field<'_>,
    policy: &str,
    roots: &[Field<'_>],
    notes: &mut Notes,
) -> Demand {
    notes.only(
        authority,
        "name key keyless static source ctlog attestations rfc3161timestamp signatureFormat",
    );
    if let Some(fixed) = authority.get("static").if_set() {
        notes.only(fixed, "action message");
        let actions = [("pass", true), ("fail", false)];
        return match fixed.required("action").word(&actions) {
            Some(true) => Demand::default(),
            _ => Demand::impossible(),
        };
    }
    // policy-controller makes up `authority-0` for one that has no name.
    let name = Some(authority.get("name").text())
        .filter(|name| !name.is_empty() && !name.starts_with("authority-"));
    let signers = who(authority, notes);
    let root = trust_root::of(authority, roots, notes);
    let named = |who| Signer::new(name.unwrap_or(policy), who, &root);
    let signers: Vec<_> = signers.into_iter().map(named).collect();

    let mut evidence = Evidence::default();
    for item in authority.get("attestations").items() {
        let attestation = attestation(item, &signers, notes);
        evidence.attestations.push(attestation);
    }
    if evidence.attestations.is_empty() {
        evidence.signed_by = signers;
    }
    evidence.repository = repository(authority.get("source"), notes);
    evidence.into()
}

/// Any one of these will do.
fn who(authority: Field<'_>, notes: &mut Notes) -> Vec<Who> {
    let key = authority.get("key");
    let keyless = authority.get("keyless");
    if key.is_set() == keyless.is_set() {
        authority.invalid("an authority has one of `key`, `keyless` and `static`");
    }
    if keyless.is_set() {
        notes.only(
            keyless,
            "url identities ca-cert trustRootRef insecureIgnoreSCT",
        );
        return signer::identities(keyless, notes);
    }
    notes.only(key, "data kms secretRef hashAlgorithm");
    signer::default_hash(key.get("hashAlgorithm"), notes);
    let keys = match (key.get("kms").if_set(), key.get("secretRef").if_set()) {
        (Some(kms), _) => Key::read(kms, kms.text(), notes),
        (_, Some(secret)) => Key::referred(secret, own_namespace(secret), Entry::Only, notes),
        _ => Key::read(key.get("data"), key.get("data").text(), notes),
    };
    // Despite its name, `ctlog` is Rekor.
    let log = Log::required_if(authority.get("ctlog").is_set());
    keys.into_iter().map(|key| Who::Key(key, log)).collect()
}

/// policy-controller reads Secrets only where it is installed, which is where its ConfigMap is.
fn own_namespace(at: Field<'_>) -> &str {
    let mut config_maps = at.input().of_kind("ConfigMap");
    let config = config_maps.find(|map| map.at("metadata.name").text() == CONFIG);
    let namespace = config.unwrap_or(at.absent()).at("metadata.namespace");
    namespace.text_or("cosign-system")
}

fn repository(sources: Field<'_>, notes: &mut Notes) -> Option<Repository> {
    let mut found = None;
    for source in sources.items() {
        notes.only(source, "oci signaturePullSecrets");
        signer::note_credentials(source.get("signaturePullSecrets"), notes);
        let repository = signer::signature_repository(source.get("oci"), notes);
        if found.is_some() && repository.is_some() {
            let help = "write one alternative in `anyOf` for each `signatureRepository`";
            notes.unsupported(
                source,
                "this authority has a second source of signatures",
                help,
            );
        }
        found = found.or(repository);
    }
    found
}

fn attestation(at: Field<'_>, signers: &[Signer], notes: &mut Notes) -> Attestation {
    notes.only(at, "name predicateType policy");
    let written = at.required("predicateType");
    let uri = written.predicate_type();
    let mut conditions = Vec::new();
    if let Some(policy) = at.get("policy").if_set() {
        let lines = policy.get("data").text().lines();
        let lines = lines.filter(|line| !line.trim_start().starts_with("//"));
        let code: String = lines.flat_map(str::split_whitespace).collect();
        if policy.get("type").text() == "cue" && code == format!("predicateType:\"{uri}\"") {
            notes.info(
                policy,
                "this CUE policy only repeats the predicate type, which `type` checks",
            );
        } else {
            notes.unsupported(
                policy,
                format!("Preclear does not run this {}", language(policy)),
                "write it in CEL as the attestation's `where`, such as `predicate.builder.id == \"x\"`, and a limit on age as `maxAge`",
            );
            conditions.push(Attestation::UNWRITTEN.into());
        }
    }
    Attestation {
        predicate_type: written.text().into(),
        signed_by: signers.to_vec(),
        conditions,
        ..Attestation::default()
    }
}

pub(super) fn language(policy: Field<'_>) -> &'static str {
    match policy.get("type").text() {
        "cue" => "CUE policy",
        "rego" => "Rego policy",
        _ => "policy",
    }
}
