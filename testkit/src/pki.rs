//! A company's own certificate authority, with revocation lists and a timestamp authority.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering};

use jiff::{SignedDuration, Timestamp};
use sha2::{Digest, Sha256};

use crate::der::{self, critical, ecdsa_with_sha256, extension, oid, sequence};
use crate::keys::{Key, to_pem};

const KEY_USAGE: &str = "2.5.29.15";
const PURPOSES: &str = "2.5.29.37";
const CODE_SIGNING: &str = "1.3.6.1.5.5.7.3.3";
const SERVER: &str = "1.3.6.1.5.5.7.3.1";

/// What a certificate is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Authority,
    CodeSigning,
    WebServer,
    /// With the address of its authority's revocation list.
    RevocableCodeSigning,
    /// Which cosign allows, and Notation does not.
    CodeSigningAndWebServer,
    Timestamping,
}

/// A key, with its certificate and the certificates above that.
pub struct Certified {
    pub key: Key,
    name: Vec<u8>,
    serial: u8,
    /// DER, from its own to the root's.
    pub chain: Vec<Vec<u8>>,
}

/// Negative for the past.
pub fn in_days(days: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_hours(24 * days)
}

impl Certified {
    /// A subject is written `C=US, O=Acme`. `E=…` becomes an email address among its other names.
    pub fn root(subject: &str) -> Self {
        Self::make(None, subject, Role::Authority, &(-1000..1000))
    }

    pub fn issue(&self, subject: &str, role: Role) -> Self {
        self.issue_for(subject, role, -500..500)
    }

    /// It is valid over these days, counted from today.
    pub fn issue_for(&self, subject: &str, role: Role, days: Range<i64>) -> Self {
        Self::make(Some(self), subject, role, &days)
    }

    fn make(issuer: Option<&Self>, subject: &str, role: Role, days: &Range<i64>) -> Self {
        static SERIALS: AtomicU8 = AtomicU8::new(0);
        let serial = SERIALS.fetch_add(1, Ordering::Relaxed) % 127 + 1;
        let key = Key::generate();
        let parts = subject
            .split(", ")
            .map(|part| part.split_once('=').unwrap());
        let (emails, attributes): (Vec<_>, Vec<_>) = parts.partition(|(name, _)| *name == "E");
        let name = distinguished_name(&attributes);
        let mut extensions = extensions_of(role);
        for (_, email) in emails {
            extensions.push(extension(
                "2.5.29.17",
                &sequence(&[&der::tagged(0x81, email)]),
            ));
        }
        let life = [days.start, days.end].map(|day| der::utc_time(in_days(day)));
        let body = sequence(&[
            &der::tagged(0xa0, der::integer(2)),
            &der::integer(serial),
            &ecdsa_with_sha256(),
            issuer.map_or(&name, |issuer| &issuer.name),
            &sequence(&[&life.concat()]),
            &name,
            &key.public_der(),
            &der::tagged(0xa3, sequence(&[&extensions.concat()])),
        ]);
        let mut chain = vec![der::signed(
            &body,
            issuer.map_or(&key, |issuer| &issuer.key),
        )];
        chain.extend(issuer.into_iter().flat_map(|issuer| issuer.chain.clone()));
        Self {
            key,
            name,
            serial,
            chain,
        }
    }

    pub fn pem(&self) -> String {
        to_pem("CERTIFICATE", &self.chain[0])
    }

    /// Its own certificate and all those above.
    pub fn chain_pem(&self) -> String {
        self.chain
            .iter()
            .map(|der| to_pem("CERTIFICATE", der))
            .collect()
    }

    /// This authority's revocation list in PEM, whose next update is due in so many days.
    pub fn crl(&self, revoked: &[&Self], days: i64) -> String {
        let issued = der::utc_time(in_days(-400));
        let entry = |holder: &&Self| sequence(&[&der::integer(holder.serial), &issued]);
        let entries: Vec<_> = revoked.iter().flat_map(entry).collect();
        let body = sequence(&[
            &der::integer(1),
            &ecdsa_with_sha256(),
            &self.name,
            &issued,
            &der::utc_time(in_days(days)),
            &if entries.is_empty() {
                Vec::new()
            } else {
                sequence(&[&entries])
            },
            &der::tagged(0xa0, sequence(&[&extension("2.5.29.20", &der::integer(1))])),
        ]);
        to_pem("X509 CRL", &der::signed(&body, &self.key))
    }

    /// This timestamp authority's RFC 3161 token for some bytes.
    pub fn timestamp(&self, issuer: &Self, bytes: &[u8], time: Timestamp) -> Vec<u8> {
        let hash = der::octets(Sha256::digest(&self.chain[0]));
        let signing_certificate = der::attribute(
            "1.2.840.113549.1.9.16.2.47",
            &sequence(&[&sequence(&[&sequence(&[&hash])])]),
        );
        let signer = der::Stamper {
            key: &self.key,
            id: sequence(&[&issuer.name, &der::integer(self.serial)]),
            attributes: signing_certificate,
            certificates: der::tagged(0xa0, self.chain.concat()),
        };
        signer.token(bytes, time)
    }
}

fn distinguished_name(attributes: &[(&str, &str)]) -> Vec<u8> {
    let arcs = [("CN", 3), ("C", 6), ("ST", 8), ("O", 10), ("OU", 11)];
    let attribute = |(name, value): &(&str, &str)| {
        let (_, arc) = arcs
            .iter()
            .find(|(known, _)| known == name)
            .expect("a known attribute");
        der::set(&[&sequence(&[
            &oid(&format!("2.5.4.{arc}")),
            &der::utf8(value),
        ])])
    };
    sequence(&[&attributes.iter().flat_map(attribute).collect::<Vec<_>>()])
}

fn extensions_of(role: Role) -> Vec<Vec<u8>> {
    let signs = critical(KEY_USAGE, &der::tagged(3, [7, 0x80]));
    let purposes =
        |ids: &[&str]| sequence(&[&ids.iter().flat_map(|id| oid(id)).collect::<Vec<_>>()]);
    match role {
        Role::Authority => vec![
            critical(KEY_USAGE, &der::tagged(3, [1, 0x06])),
            critical("2.5.29.19", &sequence(&[&der::TRUE])),
        ],
        Role::CodeSigning => vec![signs, extension(PURPOSES, &purposes(&[CODE_SIGNING]))],
        Role::RevocableCodeSigning => {
            let address = der::tagged(
                0xa0,
                der::tagged(0xa0, der::tagged(0x86, "http://ca.test/ca.crl")),
            );
            let mut extensions = extensions_of(Role::CodeSigning);
            extensions.push(extension("2.5.29.31", &sequence(&[&sequence(&[&address])])));
            extensions
        }
        Role::WebServer => vec![signs, extension(PURPOSES, &purposes(&[SERVER]))],
        Role::CodeSigningAndWebServer => {
            vec![
                signs,
                extension(PURPOSES, &purposes(&[CODE_SIGNING, SERVER])),
            ]
        }
        Role::Timestamping => vec![signs, critical(PURPOSES, &purposes(&["1.3.6.1.5.5.7.3.8"]))],
    }
}
