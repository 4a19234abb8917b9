//! Keys and keyless identities, as other tools write them.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use preclear_model::image::Repository;
use preclear_model::policy::Claim;
use regex::Regex;

use super::field::Field;
use super::glob::{has_wildcard, wildcard_regex};
use super::note::Notes;

pub(crate) const PUBLIC_REKOR: &str = "https://rekor.sigstore.dev";
pub(crate) const LOGS_ARE_CHECKED: &str =
    "a keyless signature of the public instance must now have its log entry and its SCT";

#[derive(Clone)]
pub(crate) struct Signer {
    /// A suggestion: the printer makes it unique.
    pub name: String,
    pub who: Who,
    pub root: Root,
}

impl PartialEq for Signer {
    fn eq(&self, other: &Self) -> bool {
        self.who == other.who && self.root == other.root
    }
}

#[derive(Clone, PartialEq)]
pub(crate) enum Who {
    Key { key: Key, require_log: bool },
    Keyless { issuer: Text, subject: Text, claims: BTreeMap<Claim, String> },
}

#[derive(Clone, PartialEq)]
pub(crate) enum Key {
    Der(Vec<u8>),
    /// A person has to fetch it. This is the place that names it, which tells two such keys apart.
    Missing(String),
}

#[derive(Clone, PartialEq)]
pub(crate) enum Text {
    Exact(String),
    /// It must match the whole text.
    Regex(String),
}

#[derive(Clone, PartialEq)]
pub(crate) enum Root {
    PublicGood,
    GitHub,
    Inline(serde_json::Value),
    /// A person has to fetch it.
    Missing,
}

impl Key {
    /// Reports a key that the policy does not hold.
    pub(crate) fn missing(at: Field<'_>, message: &str, help: &str, notes: &mut Notes) -> Self {
        notes.unsupported(at, message, format!("{help}, and give the file as the signer's `key`"));
        Self::Missing(at.location().to_string())
    }

    pub(crate) fn in_kms(at: Field<'_>, notes: &mut Notes) -> Self {
        let help = "save its public half with `cosign public-key --key URI`";
        Self::missing(at, "this key is held in a KMS", help, notes)
    }

    pub(crate) fn in_secret(at: Field<'_>, notes: &mut Notes) -> Self {
        Self::missing(
            at,
            "this key is held in a Secret",
            "save the public key from the Secret",
            notes,
        )
    }

    pub(crate) fn in_variable(at: Field<'_>, notes: &mut Notes) -> Self {
        let message = "this key comes from a variable, which is known only in the cluster";
        Self::missing(at, message, "save the public key that it stands for", notes)
    }

    pub(crate) fn certificate(at: Field<'_>, notes: &mut Notes) -> Self {
        let help = "to trust one certificate's key, save it with `openssl x509 -pubkey -noout`";
        Self::missing(
            at,
            "Preclear does not verify signatures against X.509 certificates",
            help,
            notes,
        )
    }

    pub(crate) fn notary(at: Field<'_>, notes: &mut Notes) -> Self {
        let help = "sign the images with cosign as well";
        Self::missing(at, "Preclear does not verify Notary signatures", help, notes)
    }

    /// One or more keys in PEM, or one that is reported as missing.
    pub(crate) fn inline(at: Field<'_>, notes: &mut Notes) -> Vec<Self> {
        let text = at.text().trim();
        let key = match pem_blocks(text, "PUBLIC KEY") {
            Some(keys) => return keys.into_iter().map(Self::Der).collect(),
            None if text.starts_with("k8s://") => Self::in_secret(at, notes),
            None if text.contains("{{") => Self::in_variable(at, notes),
            None if text.contains("://") => Self::in_kms(at, notes),
            None => {
                Self::missing(at, "this is not a public key in PEM", "save the public key", notes)
            }
        };
        vec![key]
    }
}

/// The contents of a text that is nothing but PEM blocks with this label.
pub(crate) fn pem_blocks(text: &str, label: &str) -> Option<Vec<Vec<u8>>> {
    let (begin, end) = (format!("-----BEGIN {label}-----"), format!("-----END {label}-----"));
    let blocks = text.trim().strip_suffix(&end)?.split(&end).map(|block| {
        let body: String = block.trim().strip_prefix(&begin)?.split_whitespace().collect();
        STANDARD.decode(body).ok().filter(|der| !der.is_empty())
    });
    blocks.collect()
}

/// Reports a hash that cosign does not use unless it is told to.
pub(crate) fn default_hash(algorithm: Field<'_>, notes: &mut Notes) {
    if algorithm.is_set() && !algorithm.text().eq_ignore_ascii_case("sha256") {
        notes.unsupported(
            algorithm,
            "a signer has no choice of hash algorithm",
            "restore the rule, and see with `preclear verify` whether these signatures pass",
        );
    }
}

impl Root {
    pub(crate) fn missing(at: Field<'_>, message: &str, notes: &mut Notes) -> Self {
        let help = "describe that Sigstore instance with `cosign trusted-root create`, and give the file as the signer's `trustRoot`";
        notes.unsupported(at, message, help);
        Self::Missing
    }

    /// The public instance, unless the URL names another, or one of `own` brings its own material.
    pub(crate) fn public_unless(
        url: Field<'_>,
        public: &str,
        own: &[Field<'_>],
        notes: &mut Notes,
    ) -> Self {
        let other = url.if_set().filter(|url| url.text().trim_end_matches('/') != public);
        match own.iter().find_map(|it| it.if_set()).or(other) {
            Some(at) => Self::missing(
                at,
                "this is part of a private Sigstore instance, whose whole trust root is needed",
                notes,
            ),
            None => Self::PublicGood,
        }
    }
}

impl Text {
    /// `*` is any text, and `?` any one character.
    pub(crate) fn wildcard(text: &str) -> Self {
        if has_wildcard(text) {
            Self::Regex(wildcard_regex(text))
        } else {
            Self::Exact(text.into())
        }
    }

    /// A regex that may match anywhere in the text, as Go's `MatchString` has it.
    pub(crate) fn unanchored(at: Field<'_>, notes: &mut Notes) -> Self {
        let regex = at.text();
        let whole = if regex.contains('|') || regex.contains("(?") {
            format!(".*(?:{regex}).*")
        } else {
            let ends_in = |end: &str| regex.strip_suffix(end).is_some_and(|it| !it.ends_with('\\'));
            let before = if regex.starts_with('^') || regex.starts_with(".*") { "" } else { ".*" };
            let after = if ends_in("$") || ends_in(".*") { "" } else { ".*" };
            if !before.is_empty() || !after.is_empty() {
                notes.info(at, "this regex was not anchored, so `.*` is added to keep its meaning: consider removing that");
            }
            format!("{before}{regex}{after}")
        };
        if Regex::new(regex).is_err() {
            notes.unsupported(
                at,
                "Preclear cannot read this regex",
                "write it in plain RE2 syntax",
            );
        }
        Self::Regex(whole)
    }

    pub(crate) fn anything(at: Field<'_>, what: &str, notes: &mut Notes) -> Self {
        notes.info(
            at,
            format!("no {what} is named, so any is trusted, as it was before: consider naming one"),
        );
        Self::Regex(".*".into())
    }
}

/// Cosign's own identities, as policy-controller and ImageValidatingPolicy list them. Any will do.
pub(crate) fn identities(keyless: Field<'_>, notes: &mut Notes) -> Vec<Who> {
    let list = keyless.get("identities");
    let mut identities: Vec<_> = list.items().collect();
    if identities.is_empty() {
        identities.push(keyless.get("no identity"));
    }
    let each = identities.into_iter().map(|identity| {
        notes.only(identity, "issuer issuerRegExp subject subjectRegExp");
        let mut text = |name: &str| match (
            identity.get(&format!("{name}RegExp")).if_set(),
            identity.get(name).if_set(),
        ) {
            (Some(regex), _) => Text::unanchored(regex, notes),
            (None, Some(exact)) => Text::Exact(exact.text().into()),
            (None, None) => Text::anything(identity, name, notes),
        };
        Who::Keyless { issuer: text("issuer"), subject: text("subject"), claims: BTreeMap::new() }
    });
    each.collect()
}

/// Where signatures are kept, if not beside the image.
pub(crate) fn signature_repository(at: Field<'_>, notes: &mut Notes) -> Option<Repository> {
    let text = at.if_set()?.text();
    // Our parser would take a bare registry for an image on Docker Hub.
    let repository = text.parse().ok().filter(|_| text.contains('/'));
    if repository.is_none() {
        let help = "write the repository's full name as `signatureRepository`";
        notes.unsupported(at, format!("`{text}` is not a repository"), help);
    }
    repository
}

pub(crate) fn note_credentials(at: Field<'_>, notes: &mut Notes) {
    if at.is_set() {
        notes.info(at, "registries are now read where `preclear approve` runs, with its Docker or Podman credentials");
    }
}

pub(crate) fn no_timestamp_for_key(at: Field<'_>, notes: &mut Notes) {
    if at.is_set() {
        let help = "demand a log entry with `requireLog`, or trust the key alone";
        notes.unsupported(at, "a signer with a key cannot demand a timestamp", help);
    }
}

pub(crate) fn no_annotations(of_attestation: Field<'_>, notes: &mut Notes) {
    if of_attestation.says_something() {
        let help = "check a field of the predicate with `where`";
        notes.unsupported(of_attestation, "an attestation's annotations are not signed", help);
    }
}
