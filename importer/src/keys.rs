//! Public keys and certificates: in a policy, in a Secret of the input, or given by their URI.

use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};

use crate::input::{Field, pem_blocks};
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

    /// One or more keys in PEM or behind a URI, or one that is reported as missing.
    pub(crate) fn read(at: Field<'_>, text: &str, notes: &mut Notes) -> Vec<Self> {
        let text = text.trim();
        if let Some(keys) = pem_blocks(text, "PUBLIC KEY") {
            return keys.into_iter().map(Self::Der).collect();
        }
        if let Some(secret) = text.strip_prefix("k8s://") {
            let (namespace, name) = secret.split_once('/').unwrap_or(("", secret));
            return vec![Self::in_secret(at, namespace, name, Entry::Cosign, notes)];
        }
        if let Some(keys) = at.input().key(text) {
            return keys.iter().cloned().map(Self::Der).collect();
        }
        let (message, help) = if text.contains("{{") {
            (
                "this key comes from a variable, which is known only in the cluster",
                "import the ConfigMap that holds it too, or give its file as the signer's `key`",
            )
        } else if text.contains("://") {
            (
                "this key is held in a KMS",
                "save its public half with `cosign public-key --key URI`, and import again with `--key URI=FILE`",
            )
        } else {
            (
                "this is not a public key in PEM",
                "save the public key, and give the file as the signer's `key`",
            )
        };
        vec![Self::missing(at, message, help, notes)]
    }

    /// The key in the Secret that a field refers to by `name`.
    pub(crate) fn referred(
        at: Field<'_>,
        namespace: &str,
        entry: Entry,
        notes: &mut Notes,
    ) -> Vec<Self> {
        let name = at.get("name").text();
        vec![Self::in_secret(at, namespace, name, entry, notes)]
    }

    fn in_secret(
        at: Field<'_>,
        namespace: &str,
        name: &str,
        entry: Entry,
        notes: &mut Notes,
    ) -> Self {
        let uri = format!("k8s://{namespace}/{name}");
        let keys = at.input().key(&uri).map(<[_]>::to_vec).or_else(|| {
            let entries = at.input().secret(namespace, name)?;
            let text = match entry {
                Entry::Cosign => entries.get(COSIGN_ENTRY),
                Entry::Only => entries.values().next().filter(|_| entries.len() == 1),
            };
            pem_blocks(text?, "PUBLIC KEY")
        });
        // Both tools read only the first key of a Secret.
        if let Some(first) = keys.into_iter().flatten().next() {
            return Self::Der(first);
        }
        let message =
            "this key is held in a Secret, and the input has no such Secret with a public key";
        let help = format!("import the Secret too, or give the key with `--key {uri}=FILE`");
        Self::missing(at, message, &help, notes)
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
        let help = "write the certificate here, and import again";
        Self::missing(at, &message, help, notes)
    }
}

/// The certificates of a text that is nothing but valid ones, in DER.
pub(crate) fn certificates(text: &str) -> Option<Vec<Vec<u8>>> {
    let blocks = pem_blocks(text, "CERTIFICATE")?;
    let is_valid = |der: &Vec<u8>| Certificate::from_der(der).is_ok();
    Some(blocks).filter(|blocks| blocks.iter().all(is_valid))
}
