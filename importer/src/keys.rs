//! Public keys and certificates: in a policy, in a Secret of the input, or given by their URI.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};

use crate::field::Field;
use crate::note::Notes;

/// The entry of a Secret that cosign reads for `k8s://namespace/name`.
const COSIGN_ENTRY: &str = "cosign.pub";

#[derive(Clone, PartialEq)]
pub(crate) enum Key {
    Der(Vec<u8>),
    /// A person has to fetch it. This is the place that names it, which tells two such keys apart.
    Missing(String),
}

/// Which entry of a Secret holds the key.
#[derive(Clone, Copy)]
pub(crate) enum Entry {
    Cosign,
    /// policy-controller takes a Secret with one entry, whatever its name.
    Only,
}

impl Key {
    /// Reports a key that the input does not hold.
    pub(crate) fn missing(at: Field<'_>, message: &str, help: &str, notes: &mut Notes) -> Self {
        notes.unsupported(at, message, help);
        Self::Missing(at.location().to_string())
    }

    pub(crate) fn in_variable(at: Field<'_>, notes: &mut Notes) -> Self {
        let message = "this key comes from a variable, which is known only in the cluster";
        let help = "import the ConfigMap that holds it too, or give its file as the signer's `key`";
        Self::missing(at, message, help, notes)
    }

    /// One or more keys in PEM or behind a URI, or one that is reported as missing.
    pub(crate) fn read(at: Field<'_>, text: &str, notes: &mut Notes) -> Vec<Self> {
        let text = text.trim();
        if let Some(keys) = pem_blocks(text, "PUBLIC KEY") {
            return keys.into_iter().map(Self::Der).collect();
        }
        if let Some(secret) = text.strip_prefix("k8s://") {
            let (namespace, name) = secret.split_once('/').unwrap_or(("", secret));
            return Self::in_secret(at, namespace, name, Entry::Cosign, notes);
        }
        if let Some(keys) = at.input().key(text) {
            return keys.iter().cloned().map(Self::Der).collect();
        }
        let key = if text.contains("{{") {
            Self::in_variable(at, notes)
        } else if text.contains("://") {
            let help = "save its public half with `cosign public-key --key URI`, and import again with `--key URI=FILE`";
            Self::missing(at, "this key is held in a KMS", help, notes)
        } else {
            let help = "save the public key, and give the file as the signer's `key`";
            Self::missing(at, "this is not a public key in PEM", help, notes)
        };
        vec![key]
    }

    pub(crate) fn in_secret(
        at: Field<'_>,
        namespace: &str,
        name: &str,
        entry: Entry,
        notes: &mut Notes,
    ) -> Vec<Self> {
        let given = at
            .input()
            .key(&format!("k8s://{namespace}/{name}"))
            .map(<[_]>::to_vec);
        let keys = given.or_else(|| {
            let entries = at.input().secret(namespace, name)?;
            let text = match entry {
                Entry::Cosign => entries.get(COSIGN_ENTRY),
                Entry::Only => entries.values().next().filter(|_| entries.len() == 1),
            };
            pem_blocks(text?, "PUBLIC KEY")
        });
        // Both tools read only the first key of a Secret.
        let key = keys.into_iter().flatten().next().map(Self::Der).unwrap_or_else(|| {
            let message =
                "this key is held in a Secret, and the input has no such Secret with a public key";
            let help = format!(
                "import the Secret too, or give the key with `--key k8s://{namespace}/{name}=FILE`"
            );
            Self::missing(at, message, &help, notes)
        });
        vec![key]
    }

    /// The key that a certificate is for.
    pub(crate) fn of_certificate(at: Field<'_>, text: &str, notes: &mut Notes) -> Self {
        let first = certificates(text).into_iter().flatten().next();
        let certificate = first.and_then(|der| Certificate::from_der(&der).ok());
        let key = certificate
            .and_then(|parsed| parsed.tbs_certificate.subject_public_key_info.to_der().ok());
        key.map_or_else(|| Self::no_certificate(at, "this", notes), Self::Der)
    }

    pub(crate) fn no_certificate(at: Field<'_>, what: &str, notes: &mut Notes) -> Self {
        let message = format!("{what} is not an X.509 certificate in PEM");
        Self::missing(
            at,
            &message,
            "write the certificate here, and import again",
            notes,
        )
    }
}

/// The certificates of a text that is nothing but valid ones, in DER.
pub(crate) fn certificates(text: &str) -> Option<Vec<Vec<u8>>> {
    let blocks = pem_blocks(text, "CERTIFICATE")?;
    blocks
        .iter()
        .all(|der| Certificate::from_der(der).is_ok())
        .then_some(blocks)
}

/// The contents of a text that is nothing but PEM blocks with this label. So no private key that
/// sits beside a public one is ever copied.
pub(crate) fn pem_blocks(text: &str, label: &str) -> Option<Vec<Vec<u8>>> {
    let begin = format!("-----BEGIN {label}-----");
    let end = format!("-----END {label}-----");
    let blocks = text.trim().strip_suffix(&end)?.split(&end).map(|block| {
        let body: String = block
            .trim()
            .strip_prefix(&begin)?
            .split_whitespace()
            .collect();
        STANDARD.decode(body).ok().filter(|der| !der.is_empty())
    });
    blocks.collect()
}
