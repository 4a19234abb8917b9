//! Whether signed OpenVEX clears a finding. The newest statement on it decides.

use std::collections::HashMap;

use jiff::Timestamp;
use preclear_model::image::Digest;
use preclear_model::policy::predicate;
use preclear_model::words::shown;

use crate::discovery::Attested;
use crate::report;
use crate::report::vex::{self, Affected, VexStatement};
use crate::requirement::age::earliest;
use crate::requirement::testimony::{self, Testimony};
use crate::requirement::{CLOCK_SKEW, Statement};

/// The statements of one document, or why it cannot be read.
pub(in crate::requirement) struct Vex(pub(super) Result<Vec<VexStatement>, String>);

impl Vex {
    /// Nothing for an attestation that neither is OpenVEX nor has its type.
    pub(super) fn read(attested: &Attested<'_>) -> Option<Self> {
        let report = match Statement::read(attested.payload) {
            Ok(statement) => report::unwrapped(statement.into_predicate()),
            Err(why) => return Some(Self(Err(why))),
        };
        if !vex::is_vex(&report) && !predicate::is(attested.predicate_type, predicate::OPENVEX) {
            return None;
        }
        let unknown_form = || "it is not OpenVEX in a form that Preclear knows".into();
        Some(Self(vex::read(&report).ok_or_else(unknown_form)))
    }
}

/// Every statement that was found for a candidate.
#[derive(Default)]
pub(super) struct Statements<'a> {
    /// By each name of the vulnerability, in upper case.
    by_id: HashMap<String, Vec<Signed<'a>>>,
    /// The documents that cannot be read. Any of them may withdraw any statement.
    pub(super) unreadable: Vec<String>,
}

#[derive(Clone, Copy)]
struct Signed<'a> {
    statement: &'a VexStatement,
    /// The digest that its document was attested for.
    subject: &'a Digest,
    time: Option<Timestamp>,
    /// False if its signer is in doubt or its date is in the future. It can then only withdraw.
    can_clear: bool,
}

pub(super) enum Ruling {
    Cleared,
    /// With what the refusal should add, if anything was said of it.
    Stands(Option<String>),
}

impl<'a> Statements<'a> {
    pub(super) fn add(
        &mut self,
        subject: &'a Digest,
        testimonies: &[&'a Testimony<'a, Vex>],
        now: Timestamp,
    ) {
        let (trusted, unproven) = testimony::sort(testimonies);
        let trusted = trusted
            .iter()
            .map(|it| (it.label, it.contents, it.signed_at(), true));
        let unproven = unproven
            .iter()
            .map(|it| (it.label, it.contents, None, false));
        for (label, Vex(statements), signed_at, is_trusted) in trusted.chain(unproven) {
            let statements = match statements {
                Ok(statements) => statements,
                Err(why) => {
                    self.unreadable.push(format!(
                        "no VEX counts while {label} may withdraw it: {why}"
                    ));
                    continue;
                }
            };
            for statement in statements {
                let time = earliest([statement.time, signed_at]);
                let is_future = time.is_some_and(|time| time.duration_since(now) > CLOCK_SKEW);
                let signed = Signed {
                    statement,
                    subject,
                    time,
                    can_clear: is_trusted && !is_future,
                };
                for id in statement.ids() {
                    self.by_id
                        .entry(id.to_uppercase())
                        .or_default()
                        .push(signed);
                }
            }
        }
    }

    /// `names` are those of one flaw.
    pub(super) fn rule_on(&self, names: &[&str], affected: &Affected<'_>) -> Ruling {
        let named: Vec<_> = names
            .iter()
            .filter_map(|name| self.by_id.get(&name.to_uppercase()))
            .flatten()
            .collect();
        if named.is_empty() || !self.unreadable.is_empty() {
            return Ruling::Stands(None);
        }
        let applies = |it: &&Signed<'_>| {
            affected.digests.contains(&it.subject) && it.statement.is_about(affected)
        };
        let (clearing, contrary): (Vec<&Signed<'_>>, Vec<_>) = named
            .into_iter()
            .filter(applies)
            .partition(|it| it.statement.clears());
        let newest_clearing = clearing
            .iter()
            .filter(|it| it.can_clear)
            .map(|it| it.time)
            .max();
        // With no time, or with the same time, a contrary statement may be the later one.
        let is_current =
            |it: &&&Signed<'_>| it.time.is_none() || it.time >= newest_clearing.flatten();
        let why = match (contrary.iter().find(is_current), newest_clearing) {
            (None, Some(_)) => return Ruling::Cleared,
            (Some(contrary), _) => format!("VEX says {}", shown(&contrary.statement.status)),
            (None, None) if clearing.is_empty() => "its VEX is for another image or package".into(),
            (None, None) => "its VEX cannot be verified, or is dated in the future".into(),
        };
        Ruling::Stands(Some(why))
    }
}
