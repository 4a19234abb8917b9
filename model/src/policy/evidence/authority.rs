//! Signers whose certificates come from an authority that the policy names.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use super::TextMatch;
use crate::Finding;
use crate::shape::not_one_of;

/// The PEM text of what a signer's certificates are checked against.
#[derive(Debug, Clone)]
pub struct Authorities {
    pub roots: String,
    pub timestamp_roots: Option<String>,
    /// Certificate revocation lists. With none, revocation is not checked.
    pub crls: Vec<String>,
    /// Whether a certificate counts unchecked, though it says where its revocation is published.
    pub skips_revocation: bool,
}

/// cosign with a certificate from a company's own authority.
#[derive(Debug, Clone)]
pub struct CertificateSigner {
    pub authorities: Authorities,
    pub subject: TextMatch,
    pub require_log: bool,
}

/// A signer of the Notary Project's kind.
#[derive(Debug, Clone)]
pub struct NotationSigner {
    pub authorities: Authorities,
    /// Absent for anyone whom the roots certify.
    pub subject: Option<DistinguishedName>,
    /// Whether the roots are those of a signing authority, whose own word dates a signature.
    pub signing_authority: bool,
}

/// The attributes that a subject may name, with their object identifiers (RFC 4519).
const ATTRIBUTES: [(&str, &str); 11] = [
    ("C", "2.5.4.6"),
    ("ST", "2.5.4.8"),
    ("L", "2.5.4.7"),
    ("O", "2.5.4.10"),
    ("OU", "2.5.4.11"),
    ("CN", "2.5.4.3"),
    ("STREET", "2.5.4.9"),
    ("POSTALCODE", "2.5.4.17"),
    ("SERIALNUMBER", "2.5.4.5"),
    ("DC", "0.9.2342.19200300.100.1.25"),
    ("E", "1.2.840.113549.1.9.1"),
];

/// Attributes that a certificate's subject must have. It may have others too.
/// See "Trusted Identities Constraints" in the Notary Project's trust-store-trust-policy.md.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DistinguishedName(BTreeMap<&'static str, String>);

impl DistinguishedName {
    /// Each attribute's object identifier, with the value that it must have.
    pub fn attributes(&self) -> impl Iterator<Item = (&'static str, &str)> {
        ATTRIBUTES
            .iter()
            .filter_map(|(name, oid)| Some((*oid, self.0.get(name)?.as_str())))
    }
}

impl FromStr for DistinguishedName {
    type Err = Finding;

    fn from_str(text: &str) -> Result<Self, Finding> {
        let invalid = |message: String| {
            Finding::invalid(message)
                .help(r#"write it as "C=US, ST=WA, O=Acme", with `\,` for a comma in a value"#)
        };
        let text = text
            .trim_start()
            .strip_prefix("x509.subject:")
            .unwrap_or(text);
        let mut attributes = BTreeMap::new();
        for part in split_at_commas(text) {
            let Some((written, value)) = part.split_once('=') else {
                return Err(invalid(format!("{:?} is not NAME=VALUE", part.trim())));
            };
            let written = written.trim().to_uppercase();
            let wanted = if written == "S" { "ST" } else { &written };
            let names = ATTRIBUTES.map(|(name, _)| name);
            let name = names.into_iter().find(|name| *name == wanted);
            let name = name.ok_or_else(|| not_one_of("attribute", &written, &names))?;
            let value = unescape(value);
            if value.is_empty() || attributes.insert(name, value).is_some() {
                return Err(invalid(format!(
                    "the subject needs exactly one value for {name}"
                )));
            }
        }
        // Without these, a public authority's customer elsewhere could have the same name.
        match ["C", "ST", "O"]
            .into_iter()
            .find(|name| !attributes.contains_key(name))
        {
            Some(name) => Err(invalid(format!(
                "a subject needs C, ST and O, and this lacks {name}"
            ))),
            None => Ok(Self(attributes)),
        }
    }
}

impl fmt::Display for DistinguishedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = ATTRIBUTES.iter().filter_map(|(name, _)| {
            let value = self.0.get(name)?.replace('\\', r"\\").replace(',', r"\,");
            Some(format!("{name}={value}"))
        });
        f.write_str(&parts.into_iter().collect::<Vec<_>>().join(", "))
    }
}

fn split_at_commas(text: &str) -> impl Iterator<Item = &str> {
    let mut is_escaped = false;
    text.split(move |character| {
        let separates = character == ',' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        separates
    })
}

/// Drops the spaces around a value, and the backslash before a character that is meant as it is.
fn unescape(written: &str) -> String {
    let mut value = String::new();
    let mut significant = 0;
    let mut characters = written.trim_start().chars();
    while let Some(character) = characters.next() {
        value.extend(if character == '\\' {
            characters.next()
        } else {
            Some(character)
        });
        if character != ' ' {
            significant = value.len();
        }
    }
    value.truncate(significant);
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_is_read_as_a_trust_policy_writes_it() {
        let name: DistinguishedName = r"x509.subject: o=Acme\, Inc.\  ,S=WA, C=US"
            .parse()
            .unwrap();
        assert_eq!(name.attributes().last(), Some(("2.5.4.10", "Acme, Inc. ")));
        for (text, why) in [
            ("C=US, O=Acme", "lacks ST"),
            ("C=US, ST=WA, O=A, O=B", "exactly one value for O"),
            ("C=US, ST=WA, O=", "exactly one value for O"),
            ("*", "not NAME=VALUE"),
            ("C=US, ST=WA, O=A, XYZ=B", "XYZ"),
        ] {
            let error = text.parse::<DistinguishedName>().unwrap_err();
            assert!(error.message.contains(why), "{text}: {error}");
        }
    }
}
