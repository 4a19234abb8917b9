//! Certificates in the shapes that Fulcio and a timestamp authority issue.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};

use super::{Identity, Instance};
use crate::der::{self, critical, ecdsa_with_sha256, extension, oid, sequence};
use crate::keys::Key;

const FULCIO: &str = "1.3.6.1.4.1.57264.1";
pub(super) const TSA_SERIAL: u8 = 2;

pub(super) fn authority_name() -> Vec<u8> {
    name("Test CA")
}

fn name(common: &str) -> Vec<u8> {
    sequence(&[&der::set(&[&sequence(&[
        &oid("2.5.4.3"),
        &der::utf8(common),
    ])])])
}

fn for_signing() -> Vec<u8> {
    critical("2.5.29.15", &der::tagged(3, [7, 0x80]))
}

fn decades() -> Range<Timestamp> {
    "2020-01-01T00:00:00Z".parse().unwrap().."2049-01-01T00:00:00Z".parse().unwrap()
}

fn body(
    serial: u8,
    subject: &[u8],
    key: &Key,
    life: &Range<Timestamp>,
    extensions: &[Vec<u8>],
) -> Vec<u8> {
    sequence(&[
        &der::tagged(0xa0, der::integer(2)),
        &der::integer(serial),
        &ecdsa_with_sha256(),
        &authority_name(),
        &sequence(&[&der::utc_time(life.start), &der::utc_time(life.end)]),
        subject,
        &key.public_der(),
        &der::tagged(0xa3, sequence(&[&extensions.concat()])),
    ])
}

impl Instance {
    fn issue(&self, body: &[u8]) -> Vec<u8> {
        der::signed(body, &self.authority)
    }

    pub(super) fn root_certificate(&self) -> Vec<u8> {
        let extensions = [
            critical("2.5.29.15", &der::tagged(3, [1, 0x06])),
            critical("2.5.29.19", &sequence(&[&der::TRUE])),
        ];
        self.issue(&body(
            1,
            &authority_name(),
            &self.authority,
            &decades(),
            &extensions,
        ))
    }

    pub(super) fn tsa_certificate(&self) -> Vec<u8> {
        let usage = critical("2.5.29.37", &sequence(&[&oid("1.3.6.1.5.5.7.3.8")]));
        self.issue(&body(
            TSA_SERIAL,
            &name("Test TSA"),
            &self.tsa,
            &decades(),
            &[for_signing(), usage],
        ))
    }

    /// A ten-minute certificate, with a certificate timestamp if this instance has logs.
    pub(crate) fn certify(&self, key: &Key, identity: &Identity, time: Timestamp) -> Vec<u8> {
        let kind = if identity.subject.contains("://") {
            0x86
        } else {
            0x81
        };
        let mut extensions = vec![
            for_signing(),
            extension("2.5.29.37", &sequence(&[&oid("1.3.6.1.5.5.7.3.3")])),
            critical(
                "2.5.29.17",
                &sequence(&[&der::tagged(kind, &identity.subject)]),
            ),
            extension(&format!("{FULCIO}.1"), identity.issuer.as_bytes()),
            extension(&format!("{FULCIO}.8"), &der::utf8(&identity.issuer)),
        ];
        extensions.extend(identity.claims.iter().map(|(arc, value)| {
            let value = if *arc < 8 {
                value.clone().into_bytes()
            } else {
                der::utf8(value)
            };
            extension(&format!("{FULCIO}.{arc}"), &value)
        }));
        let minutes = SignedDuration::from_mins;
        let life = time - minutes(1)..time + minutes(9);
        let write = |extensions: &[Vec<u8>]| body(3, &sequence(&[]), key, &life, extensions);
        if self.has_logs {
            let list = self.certificate_timestamps(&write(&extensions), time);
            extensions.push(extension("1.3.6.1.4.1.11129.2.4.2", &der::octets(list)));
        }
        self.issue(&write(&extensions))
    }

    /// RFC 6962, sections 3.2 and 3.3.
    fn certificate_timestamps(&self, precertificate: &[u8], time: Timestamp) -> Vec<u8> {
        let sized = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes(), bytes].concat();
        let (when, no_extensions) = (time.as_millisecond().to_be_bytes(), [0, 0]);
        let signed: &[&[u8]] = &[
            &[0, 0],
            &when,
            &[0, 1],
            &self.authority.id(),
            &[0],
            &sized(precertificate),
            &no_extensions,
        ];
        let signature = sized(&self.certificate_log.sign(&signed.concat()));
        let stamp: &[&[u8]] = &[
            &[0],
            &self.certificate_log.id(),
            &when,
            &no_extensions,
            &[4, 3],
            &signature,
        ];
        sized(&sized(&stamp.concat()))
    }
}
