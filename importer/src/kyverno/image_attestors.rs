//! An attestor of an ImageValidatingPolicy.

use crate::demand::Demand;
use crate::evidence::{Attestation, Evidence, no_notary_attestation};
use crate::expression::cel::Cel;
use crate::expression::value::Value;
use crate::input::Field;
use crate::keys::{Entry, Key};
use crate::note::Notes;
use crate::signer::{self, Log, PUBLIC_REKOR, Root, Signer, Who};

/// Where Kyverno looks for a Secret, unless it is installed elsewhere.
const NAMESPACE: &str = "kyverno";

/// Demands its signature on the image, or on an attestation.
pub(super) fn demand(
    cel: &Cel<'_>,
    attestor: Field<'_>,
    attestation: Option<&Attestation>,
    notes: &mut Notes,
) -> Demand {
    let cosign = attestor.get("cosign");
    let source = cosign.get("source");
    notes.only(
        cosign,
        "key keyless certificate ctlog source tuf annotations",
    );
    notes.only(source, "repository pullSecrets PullSecrets");
    let secrets = source.get("pullSecrets").or(source.get("PullSecrets"));
    signer::note_credentials(secrets, notes);

    let signers = match attestor.get("notary").if_set() {
        Some(notary) => {
            notes.only(notary, "certs tsaCerts");
            no_notary_attestation(notary, attestation, notes);
            let roots = text(cel, notary.get("certs"), "value");
            let timestamp_roots = text(cel, notary.get("tsaCerts"), "value");
            vec![Who::notation(notary, &roots, &timestamp_roots, notes)]
        }
        None => cosign_signers(cel, cosign, notes),
    };
    let log = cosign.get("ctlog");
    let own = [
        cosign.at("keyless.roots"),
        cosign.get("tuf"),
        log.get("rekorPubKey"),
        log.get("ctLogPubKey"),
        log.get("tsaCertChain"),
    ];
    let root = Root::public_unless(log.get("url"), PUBLIC_REKOR, &own, notes);
    let named = |who| Signer::new(attestor.get("name").text(), who, &root);
    let signers = signers.into_iter().map(named).collect();
    let (annotations, repository) = (cosign.get("annotations"), source.get("repository"));
    Evidence::of_attestor(signers, attestation, annotations, repository, notes).into()
}

/// Any one of these will do.
fn cosign_signers(cel: &Cel<'_>, cosign: Field<'_>, notes: &mut Notes) -> Vec<Who> {
    let log = cosign.get("ctlog");
    notes.only(
        log,
        "url rekorPubKey ctLogPubKey tsaCertChain insecureIgnoreTlog insecureIgnoreSCT",
    );
    let logged = Log::required_if(!log.get("insecureIgnoreTlog").is_true());
    let ignores_sct = log.get("insecureIgnoreSCT").is_true();

    if let Some(keyless) = cosign.get("keyless").if_set() {
        notes.only(keyless, "identities roots");
        if logged == Log::Optional || ignores_sct {
            notes.stricter(log, signer::LOGS_ARE_CHECKED);
        }
        return signer::identities(keyless, notes);
    }
    if let Some(certificate) = cosign.get("certificate").if_set() {
        notes.only(certificate, "cert certChain");
        let own = text(cel, certificate.get("cert"), "value");
        let chain = text(cel, certificate.get("certChain"), "value");
        if !ignores_sct && !chain.is_empty() {
            notes.looser(certificate, signer::NO_SCT);
        }
        return vec![Who::certified(certificate, &own, &chain, logged, notes)];
    }

    let key = cosign.get("key");
    notes.only(key, "data kms secretRef expression hashAlgorithm");
    signer::default_hash(key.get("hashAlgorithm"), notes);
    let keys = if let Some(secret) = key.get("secretRef").if_set() {
        let namespace = secret.get("namespace").text_or(NAMESPACE);
        Key::referred(secret, namespace, Entry::Cosign, notes)
    } else if let Some(kms) = key.get("kms").if_set() {
        Key::read(kms, kms.text(), notes)
    } else {
        let at = key.get("expression").or(key.get("data"));
        Key::read(at, &text(cel, key, "data"), notes)
    };
    let first = keys.into_iter().take(1);
    first.map(|key| Who::Key(key, logged)).collect()
}

/// Text that is given in one field, or by the `expression` beside it. One that cannot be worked out
/// is written as a variable, which is then reported.
fn text(cel: &Cel<'_>, holder: Field<'_>, field: &str) -> String {
    let Some(expression) = holder.get("expression").if_set() else {
        return holder.get(field).text().into();
    };
    match cel.value(expression.text()) {
        Ok(Value::Text(text)) => text,
        _ => "{{ expression }}".into(),
    }
}
