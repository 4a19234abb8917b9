//! Signers and their trust roots, as other tools write them.

use std::collections::BTreeMap;

use preclear_model::image::Repository;
use preclear_model::policy::Claim;
use regex::Regex;

use super::glob::{has_wildcard, wildcard_regex};
use super::keys::{Key, certificates};
use super::note::Notes;
use crate::input::Field;

pub(crate) const PUBLIC_REKOR: &str = "https://rekor.sigstore.dev";
pub(crate) const LOGS_ARE_CHECKED: &str =
    "a keyless signature of the public instance must now have its log entry and its SCT";

pub(crate) const NO_SCT: &str = "a certificate from your own authority no longer needs an SCT";

#[derive(Clone)]
pub(crate) struct Signer {
    /// A suggestion: the printer makes it unique.
    pub name: String,
    pub who: Who,
    pub root: Root,
}

impl Signer {
    pub(crate) fn new(name: &str, who: Who, root: &Root) -> Self {
        let (name, root) = (name.into(), root.clone());
        Self { name, who, root }
    }
}

impl PartialEq for Signer {
    fn eq(&self, other: &Self) -> bool {
        self.who == other.who && self.root == other.root
    }
}

#[derive(Clone, PartialEq)]
pub(crate) enum Who {
    Key(Key, Log),
    Keyless {
        issuer: Text,
        subject: Text,
        claims: BTreeMap<Claim, String>,
    },
    /// cosign, with any certificate that these, in DER, lead to.
    Certificate(Vec<Vec<u8>>, Log),
    Notation {
        roots: Vec<Vec<u8>>,
        timestamp_roots: Vec<Vec<u8>>,
    },
}

/// Whether a signature counts only if a transparency log recorded it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Log {
    Required,
    Optional,
}

impl Log {
    pub(crate) fn required_if(is_required: bool) -> Self {
        if is_required {
            Self::Required
        } else {
            Self::Optional
        }
    }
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

impl Who {
    /// What cosign trusts when it is given a certificate, a chain, or both.
    pub(crate) fn certified(
        at: Field<'_>,
        certificate: &str,
        chain: &str,
        log: Log,
        notes: &mut Notes,
    ) -> Self {
        if !certificate.is_empty() {
            if !chain.is_empty() {
                notes.looser(
                    at,
                    "the certificate's key is now trusted without a check of its chain",
                );
            }
            return Self::Key(Key::of_certificate(at, certificate, notes), log);
        }
        let Some(roots) = certificates(chain) else {
            return Self::Key(Key::no_certificate(at, "this chain", notes), log);
        };
        notes.info(at, "any certificate from this authority is trusted, as it was before: consider naming a `subject`");
        Self::Certificate(roots, log)
    }

    pub(crate) fn notation(
        at: Field<'_>,
        roots: &str,
        timestamp_roots: &str,
        notes: &mut Notes,
    ) -> Self {
        let timestamp_roots = if timestamp_roots.is_empty() {
            Some(Vec::new())
        } else {
            certificates(timestamp_roots)
        };
        let (Some(roots), Some(timestamp_roots)) = (certificates(roots), timestamp_roots) else {
            let key = Key::no_certificate(at, "what this Notary attestor trusts", notes);
            return Self::Key(key, Log::Optional);
        };
        notes.looser(at, "a Notary certificate is no longer checked for revocation online: give the signer `crls`");
        Self::Notation {
            roots,
            timestamp_roots,
        }
    }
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
        let other = url
            .if_set()
            .filter(|url| url.text().trim_end_matches('/') != public);
        match own.iter().find_map(|field| field.if_set()).or(other) {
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
    pub(crate) fn unanchored(at: Field<'_>, regex: &str, notes: &mut Notes) -> Self {
        let whole = if regex.contains('|') || regex.contains("(?") {
            format!(".*(?:{regex}).*")
        } else {
            let is_open_at_start = !regex.starts_with('^') && !regex.starts_with(".*");
            let rest = regex.strip_suffix('$').or(regex.strip_suffix(".*"));
            let is_open_at_end = rest.is_none_or(|rest| rest.ends_with('\\'));
            let before = if is_open_at_start { ".*" } else { "" };
            let after = if is_open_at_end { ".*" } else { "" };
            if is_open_at_start || is_open_at_end {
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
        identities.push(keyless.absent());
    }
    let each = identities.into_iter().map(|identity| {
        notes.only(identity, "issuer issuerRegExp subject subjectRegExp");
        let mut text = |name: &str| match (
            identity.get(&format!("{name}RegExp")).if_set(),
            identity.get(name).if_set(),
        ) {
            (Some(regex), _) => Text::unanchored(regex, regex.text(), notes),
            (None, Some(exact)) => Text::Exact(exact.text().into()),
            (None, None) => Text::anything(identity, name, notes),
        };
        Who::Keyless {
            issuer: text("issuer"),
            subject: text("subject"),
            claims: BTreeMap::new(),
        }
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
