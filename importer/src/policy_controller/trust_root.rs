//! The trust root of an authority. It may take its certificate authority, its log and its timestamp
//! authority each from a different TrustRoot, where a signer of ours has one root.

use base64::prelude::*;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::input::{Field, base64_bytes, pem_blocks};
use crate::note::Notes;
use crate::signer::{PUBLIC_REKOR, Root, no_timestamp_for_key};

const PUBLIC_FULCIO: &str = "https://fulcio.sigstore.dev";
const MIRRORS: [(&str, Root); 3] = [
    ("https://tuf-repo-cdn.sigstore.dev", Root::PublicGood),
    (
        "https://sigstore-tuf-root.storage.googleapis.com",
        Root::PublicGood,
    ),
    ("https://tuf-repo.github.com", Root::GitHub),
];
/// The DER of the object identifier in each kind of key that a log may have.
const LOG_KEYS: [(&[u8], &str); 3] = [
    (
        b"\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07",
        "PKIX_ECDSA_P256_SHA_256",
    ),
    (b"\x06\x05\x2b\x81\x04\x00\x22", "PKIX_ECDSA_P384_SHA_384"),
    (b"\x06\x03\x2b\x65\x70", "PKIX_ED25519"),
];
/// A TrustRoot gives no dates.
const ALWAYS: &str = "1970-01-01T00:00:00Z";

enum Instance<'a> {
    Named(Root),
    /// A TrustRoot's `sigstoreKeys`.
    Keys(Field<'a>),
}

pub(super) fn of(authority: Field<'_>, roots: &[Field<'_>], notes: &mut Notes) -> Root {
    let keyless = authority.get("keyless");
    let log = authority.get("ctlog");
    let stamps = authority.get("rfc3161timestamp");
    notes.only(log, "url trustRootRef");
    notes.only(stamps, "trustRootRef");
    if !keyless.is_set() {
        no_timestamp_for_key(stamps, notes);
    }
    let mut find =
        |user, public| Field::if_set(user).map(|user| instance(user, public, roots, notes));
    let found = [
        find(keyless, PUBLIC_FULCIO),
        find(log, PUBLIC_REKOR),
        find(stamps, ""),
    ];
    let ignores_sct = keyless.get("insecureIgnoreSCT");
    let instances = || found.iter().flatten();
    let mut named = instances().filter_map(|instance| match instance {
        Instance::Named(root) => Some(root),
        Instance::Keys(_) => None,
    });
    let Some(root) = named.next() else {
        let [ca, log, stamps] = found.map(|instance| match instance {
            Some(Instance::Keys(keys)) => Some(keys),
            _ => None,
        });
        return inline(ca, log, stamps, ignores_sct.is_true(), notes);
    };
    let is = |wanted: &Root, instance: &Instance<'_>| matches!(instance, Instance::Named(root) if root == wanted);
    if instances().any(|instance| is(&Root::Missing, instance)) {
        return Root::Missing;
    }
    if !instances().all(|instance| is(root, instance)) {
        let message = "this authority mixes parts of two Sigstore instances";
        return Root::missing(authority, message, notes);
    }
    if *root == Root::PublicGood && stamps.is_set() {
        let message = "a signer of the public instance cannot demand a timestamp";
        notes.unsupported(
            stamps,
            message,
            "restore the rule if an entry in Rekor will do",
        );
    }
    if *root == Root::PublicGood && ignores_sct.is_true() {
        notes.stricter(
            ignores_sct,
            "a certificate of the public instance must have an SCT",
        );
    }
    root.clone()
}

fn instance<'a>(
    user: Field<'_>,
    public: &str,
    roots: &[Field<'a>],
    notes: &mut Notes,
) -> Instance<'a> {
    let own_ca = user.get("ca-cert");
    let reference = user.get("trustRootRef");
    if !reference.is_set() || own_ca.is_set() {
        let root = Root::public_unless(user.get("url"), public, &[own_ca], notes);
        return Instance::Named(root);
    }
    let is_named = |root: &&Field<'_>| root.name().text() == reference.text();
    let Some(root) = roots.iter().find(is_named) else {
        let message = format!("the TrustRoot `{}` is not in the input", reference.text());
        notes.unsupported(reference, message, "import it together with this policy");
        return Instance::Named(Root::Missing);
    };
    let spec = root.required("spec");
    if let Some(keys) = spec.get("sigstoreKeys").if_set() {
        return Instance::Keys(keys);
    }
    // One TUF repository can hold several roots: GitHub's has one for each GHE.com tenant.
    let target = spec.at("remote.trustedRootTarget");
    if !["", "trusted_root.json"].contains(&target.text()) {
        notes.unsupported(
            target,
            format!("this trusts `{}`, which is not the repository's usual root, but a tenant's", target.text()),
            "give that root as the signer's `trustRoot`: for GHE.com, it is among those that `gh attestation trusted-root --hostname TENANT.ghe.com` prints",
        );
        return Instance::Named(Root::Missing);
    }
    let mirror = spec.at("remote.mirror").text().trim_end_matches('/');
    if let Some((_, root)) = MIRRORS.into_iter().find(|(url, _)| *url == mirror) {
        return Instance::Named(root);
    }
    let message = "this trust root is kept in a TUF repository, which Preclear does not read";
    let help = "give its trusted_root.json, which `cosign initialize --mirror URL --root FILE` fetches, as the signer's `trustRoot`";
    notes.unsupported(spec, message, help);
    Instance::Named(Root::Missing)
}

/// A trusted_root.json with the parts that the authority used, since what a root holds is demanded.
fn inline(
    ca: Option<Field<'_>>,
    log: Option<Field<'_>>,
    stamps: Option<Field<'_>>,
    ignores_sct: bool,
    notes: &mut Notes,
) -> Root {
    let Some(any) = ca.or(log) else {
        return Root::PublicGood;
    };
    // With a timestamp authority, policy-controller asks no log.
    let (log, stamps) = match (log, stamps) {
        (None, None) => {
            notes.stricter(any, "a keyless signature now needs a log entry or a timestamp from this root, to date its certificate");
            (ca, ca)
        }
        (_, Some(_)) => (None, stamps),
        other => other,
    };
    let mut list =
        |keys: Option<Field<'_>>, name: &str, read: fn(Field<'_>, &mut Notes) -> Value| {
            keys.iter()
                .flat_map(|keys| keys.get(name).items())
                .map(|item| read(item, notes))
                .collect::<Value>()
        };
    Root::Inline(json!({
        "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
        "certificateAuthorities": list(ca, "certificateAuthorities", certificate_authority),
        "ctlogs": list(ca.filter(|_| !ignores_sct), "ctLogs", transparency_log),
        "tlogs": list(log, "tLogs", transparency_log),
        "timestampAuthorities": list(stamps, "timestampAuthorities", certificate_authority),
    }))
}

fn certificate_authority(at: Field<'_>, _: &mut Notes) -> Value {
    let chain = encoded_pem(at.required("certChain"), "CERTIFICATE");
    let raw = |der| json!({"rawBytes": BASE64_STANDARD.encode(der)});
    let chain: Value = chain.iter().map(raw).collect();
    json!({
        "subject": at.get("subject").text_map(),
        "uri": at.get("uri").text(),
        "certChain": {"certificates": chain},
        "validFor": {"start": ALWAYS},
    })
}

fn transparency_log(at: Field<'_>, notes: &mut Notes) -> Value {
    let key = at.required("publicKey");
    let blocks = encoded_pem(key, "PUBLIC KEY");
    let der = blocks.into_iter().next().unwrap_or_default();
    let details = LOG_KEYS
        .iter()
        .find(|(id, _)| der.windows(id.len()).take(16).any(|bytes| bytes == *id));
    if details.is_none() {
        Root::missing(key, "this log's key is not P-256, P-384 or Ed25519", notes);
    }
    json!({
        "baseUrl": at.get("baseURL").text(),
        "hashAlgorithm": "SHA2_256",
        "publicKey": {
            "rawBytes": BASE64_STANDARD.encode(&der),
            "keyDetails": details.map(|(_, name)| name),
            "validFor": {"start": ALWAYS},
        },
        "logId": {"keyId": BASE64_STANDARD.encode(Sha256::digest(&der))},
    })
}

/// PEM inside base64, as Kubernetes writes bytes.
fn encoded_pem(at: Field<'_>, label: &str) -> Vec<Vec<u8>> {
    let bytes = base64_bytes(at.text()).unwrap_or_default();
    pem_blocks(&String::from_utf8_lossy(&bytes), label).unwrap_or_else(|| {
        at.invalid(format!("expected a PEM {label} in base64"));
        Vec::new()
    })
}
