//! Validates a rule's `vulnerabilities`.

use std::sync::Arc;

use regex::regex;

use super::not_empty;
use super::signers::Signers;
use crate::Finding;
use crate::policy::{Ignore, Signer, Vulnerabilities, raw};
use crate::shape::Place;
use crate::time::{parse_age, parse_time};

/// `inherited` is the rule's own `signedBy`, if it has one.
pub(super) fn read(
    raw: raw::Vulnerabilities,
    at: &Place<'_>,
    signers: &Signers,
    inherited: Option<&[Arc<Signer>]>,
) -> Vulnerabilities {
    let vex_at = at.field("vexSignedBy");
    let vex_names = not_empty(raw.vex_signed_by, &vex_at).unwrap_or_default();
    Vulnerabilities {
        signed_by: signers.own_or_inherited("`vulnerabilities`", raw.signed_by, inherited, at),
        deny: raw.deny,
        only_fixable: raw.only_fixable,
        max_age: raw
            .max_age
            .and_then(|age| at.field("maxAge").check(parse_age(&age))),
        vex_signed_by: signers.all_named(&vex_names, &vex_at),
        ignore: at
            .field("ignore")
            .items(raw.ignore)
            .map(|(raw, at)| ignore(raw, &at))
            .collect(),
    }
}

fn ignore(raw: raw::Ignore, at: &Place<'_>) -> Ignore {
    if !regex!(r"^[A-Za-z][A-Za-z0-9_:.-]*$").is_match(&raw.id) {
        let finding = Finding::invalid(format!("{:?} is not a vulnerability's ID", raw.id));
        at.field("id")
            .error(finding.help("write one ID with no wildcard, such as CVE-2026-1234"));
    }
    if raw.reason.trim().is_empty() {
        at.field("reason")
            .error(Finding::invalid("an `ignore` needs a reason"));
    }
    Ignore {
        id: raw.id,
        reason: raw.reason,
        until: raw
            .until
            .and_then(|until| at.field("until").check(parse_time(&until))),
    }
}
