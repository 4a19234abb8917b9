//! `vulnerabilities`: the newest scan of each platform must find nothing that the rule denies.

mod family;
mod scan;
mod verdict;
mod vex;

use preclear_model::image::{Digest, Repository};
use preclear_model::policy::{self, predicate};

pub(super) use self::family::Family;
use self::scan::Pool;
pub(super) use self::scan::Scan;
pub(super) use self::vex::Vex;
use super::assessment::Assessment;
use super::reasons::Signers;
use super::testimony::{Testimony, UNREADABLE};
use crate::discovery::Attestation;

/// The `vulnerabilities` of one alternative of a rule.
pub(super) struct Check<'a> {
    pub(super) alternative: &'a policy::Evidence,
    wanted: &'a policy::Vulnerabilities,
    scanners: Signers<'a>,
    vex_signers: Signers<'a>,
    repository: &'a Repository,
    pool: Pool,
}

/// The predicate types that a scan is read from.
pub(super) fn scan_types() -> Vec<&'static str> {
    [predicate::SCANS, predicate::UNTYPED].concat()
}

fn vex_types() -> Vec<&'static str> {
    [&[predicate::OPENVEX], predicate::UNTYPED].concat()
}

impl<'a> Check<'a> {
    pub(super) fn new(
        alternative: &'a policy::Evidence,
        wanted: &'a policy::Vulnerabilities,
        scanners: Signers<'a>,
        repository: &'a Repository,
    ) -> Self {
        let vex_signers = Signers {
            all: &wanted.vex_signed_by,
            ..scanners
        };
        Self {
            alternative,
            wanted,
            scanners,
            vex_signers,
            repository,
            pool: Pool::default(),
        }
    }

    pub(super) fn predicate_types(&self) -> Vec<&'static str> {
        if self.wanted.vex_signed_by.is_empty() {
            return scan_types();
        }
        [scan_types(), vex_types()].concat()
    }

    /// An attestation with no type of its own may be a scan, VEX, or neither.
    pub(super) fn assess(&self, digest: &Digest, found: &Attestation<'_>) -> Vec<Assessment<'a>> {
        let scan = self
            .as_scan(digest, found)
            .map(|it| Assessment::Scan(self.wanted, it));
        let vex = self
            .as_vex(digest, found)
            .map(|it| Assessment::Vex(self.wanted, it));
        scan.into_iter().chain(vex).collect()
    }

    fn as_scan(&self, digest: &Digest, found: &Attestation<'_>) -> Option<Testimony<'a, Scan>> {
        let types = scan_types();
        match found {
            Attestation::Readable(attested)
                if predicate::is_any(attested.predicate_type, &types) =>
            {
                let read = || Scan::read(attested, self.wanted, &self.pool, self.scanners.now);
                Some(Testimony::of(self.scanners, attested, read))
            }
            Attestation::Readable(_) => None,
            Attestation::Obscure(obscure) => Testimony::of_obscure(
                self.scanners,
                obscure,
                digest,
                &types,
                Scan::unreadable(UNREADABLE.into()),
            ),
        }
    }

    fn as_vex(&self, digest: &Digest, found: &Attestation<'_>) -> Option<Testimony<'a, Vex>> {
        let types = vex_types();
        match found {
            _ if self.wanted.vex_signed_by.is_empty() => None,
            Attestation::Readable(attested)
                if predicate::is_any(attested.predicate_type, &types) =>
            {
                Some(Testimony::of(self.vex_signers, attested, || {
                    Vex::read(attested)
                }))
            }
            Attestation::Readable(_) => None,
            Attestation::Obscure(obscure) => Testimony::of_obscure(
                self.vex_signers,
                obscure,
                digest,
                &types,
                Vex(Err(UNREADABLE.into())),
            ),
        }
    }
}
