//! Which scans decide, and what is left of their findings after `ignore` and VEX.

use jiff::Timestamp;
use preclear_model::policy::Ground;
use preclear_model::words::count;

use super::Check;
use super::family::{Family, Member, Relation, Subject};
use super::scan::{MAX_LISTED, Scan, Vulnerability, is_ignored};
use super::vex::{Ruling, Statements};
use crate::report::vex::Affected;
use crate::requirement::Outcome;
use crate::requirement::age::{earliest, latest_of_all};
use crate::requirement::assessment::{Assessment, Found};
use crate::requirement::reasons::Reasons;
use crate::requirement::testimony::{self, Trusted, Unproven, check_max_age};

/// All that was found on the digests of a family.
#[derive(Default)]
struct Gathered<'a> {
    trusted: Vec<TrustedScan<'a>>,
    unproven: Vec<(Subject<'a>, Unproven<'a, Scan>)>,
    vex: Statements<'a>,
    reasons: Reasons,
}

struct TrustedScan<'a> {
    subject: Subject<'a>,
    statement: Trusted<'a, Scan>,
    /// Its trusted time, or why it has none.
    time: Result<Timestamp, String>,
}

impl<'a> Check<'a> {
    /// `found` is what a whole search found on each of [`Family::digests`].
    pub(in crate::requirement) fn decide(&self, family: &Family, found: &[&Found<'a>]) -> Outcome {
        let Gathered {
            trusted,
            unproven,
            vex,
            mut reasons,
        } = self.gather(family, found);
        let own = found[0];
        if let Err(summary) = self.check_coverage(family, &trusted, &mut reasons) {
            return Err(reasons.refuse(summary, own));
        }
        let has_newer = |subject: &Subject<'_>, time: &Result<Timestamp, String>| {
            trusted.iter().any(|other| {
                matches!((&other.time, time), (Ok(newer), Ok(older)) if newer > older)
                    && family.are_same(subject, &other.subject)
            })
        };
        let deciding: Vec<_> = trusted
            .iter()
            .filter(|it| !has_newer(&it.subject, &it.time))
            .collect();
        let mut lines = Vec::new();
        for TrustedScan {
            subject,
            statement,
            time,
        } in &deciding
        {
            let name = subject.describe(statement.label);
            if let Err(why) = check_max_age(self.wanted.max_age, time, self.scanners.now) {
                lines.push(format!("{name}: {why}"));
            }
            lines.extend(self.objections(&name, statement.contents, subject, family, &vex));
        }
        // A scan that we cannot verify approves nothing, but it may be a newer failing one, so it
        // can still refuse. That is no proof, so alone it removes no approval.
        reasons.has_doubt |= lines.is_empty();
        for (subject, Unproven { label, contents }) in &unproven {
            if !has_newer(subject, &contents.stated_time) {
                let name = format!(
                    "{}, which may be genuine and newer",
                    subject.describe(label)
                );
                lines.extend(self.objections(&name, contents, subject, family, &vex));
            }
        }
        if !lines.is_empty() {
            reasons.lines.extend(vex.unreadable);
            let mut problem =
                reasons.refuse("its scan does not pass `vulnerabilities`".into(), own);
            problem.details.splice(0..0, lines);
            return Err(problem);
        }
        let time = first_seen(family, &trusted);
        let ground = |signer: &_| Ground::scan(self.alternative, self.wanted, signer);
        Ok(deciding
            .iter()
            .flat_map(|it| it.statement.passed(time, ground))
            .collect())
    }

    fn gather<'s>(&self, family: &'s Family, found: &[&'s Found<'a>]) -> Gathered<'s> {
        let mut all = Gathered::default();
        for (member, found) in family.members.iter().zip(found) {
            let (mut scans, mut documents) = (Vec::new(), Vec::new());
            for assessment in &found.assessments {
                match assessment {
                    Assessment::Scan(wanted, scan) if std::ptr::eq(*wanted, self.wanted) => {
                        all.reasons.note(&scan.authorship);
                        scans.push(scan);
                    }
                    Assessment::Vex(wanted, document) if std::ptr::eq(*wanted, self.wanted) => {
                        all.reasons.note(&document.authorship);
                        documents.push(document);
                    }
                    _ => {}
                }
            }
            all.vex.add(&member.digest, &documents, self.scanners.now);
            let (trusted, unproven) = testimony::sort(&scans);
            for statement in trusted {
                if let Some(subject) = member.subject_of(&statement.contents.scanned) {
                    all.trusted.push(TrustedScan {
                        subject,
                        time: time_of(&statement),
                        statement,
                    });
                }
            }
            for statement in unproven {
                if let Some(subject) = member.subject_of(&statement.contents.scanned) {
                    all.unproven.push((subject, statement));
                }
            }
        }
        all
    }

    /// Scans of some children say nothing of the others. The error is the refusal's summary.
    fn check_coverage(
        &self,
        family: &Family,
        trusted: &[TrustedScan<'_>],
        reasons: &mut Reasons,
    ) -> Result<(), String> {
        let names = self.scanners.names();
        if trusted.is_empty() {
            return Err(format!("it has no Trivy or Grype scan from {names}"));
        }
        if trusted
            .iter()
            .any(|it| it.subject.member.relation != Relation::Child)
        {
            return Ok(());
        }
        let is_unscanned = |child: &&Member| {
            trusted
                .iter()
                .all(|it| it.subject.member.digest != child.digest)
        };
        let unscanned: Vec<_> = family
            .children()
            .filter(is_unscanned)
            .map(|child| format!("{} has none", child.name))
            .collect();
        if unscanned.is_empty() {
            return Ok(());
        }
        reasons.lines.splice(0..0, unscanned);
        Err(format!(
            "neither the index nor all of its platforms have a scan from {names}"
        ))
    }

    /// The lines of a refusal for one scan. There are none if it passes.
    fn objections(
        &self,
        name: &str,
        scan: &Scan,
        subject: &Subject<'_>,
        family: &Family,
        vex: &Statements<'_>,
    ) -> Vec<String> {
        let denied = match &scan.denied {
            Ok(denied) => denied,
            Err(why) => return vec![format!("{name}: {why}")],
        };
        let digests = family.digests_of(subject);
        let mut lines = Vec::new();
        for vulnerability in denied {
            let package_url = vulnerability.package_url.as_deref();
            let affected = Affected {
                repository: self.repository,
                digests: &digests,
                package_url,
            };
            lines.extend(self.objection(vulnerability, &affected, vex));
        }
        if lines.is_empty() {
            return lines;
        }
        let total = lines.len() + scan.not_kept;
        lines.truncate(MAX_LISTED);
        if total > MAX_LISTED {
            lines.push(format!("  and {} more", total - MAX_LISTED));
        }
        let findings = count(total, "finding");
        lines.insert(
            0,
            format!("{name}: {findings} rated {} or worse", self.wanted.deny),
        );
        lines
    }

    /// Nothing if it is cleared.
    fn objection(
        &self,
        vulnerability: &Vulnerability,
        affected: &Affected<'_>,
        vex: &Statements<'_>,
    ) -> Option<String> {
        let mut line = format!("  {vulnerability}");
        let is_cleared = vulnerability.is_cleared(|names| {
            if is_ignored(names, self.wanted, self.scanners.now) {
                return true;
            }
            let Ruling::Stands(why) = vex.rule_on(names, affected) else {
                return true;
            };
            let ended = self
                .wanted
                .ignore
                .iter()
                .filter(|ignore| names.iter().any(|name| ignore.names(name)));
            if let Some(end) = ended.filter_map(|ignore| ignore.until).max() {
                line.push_str(&format!("; its `ignore` ended at {end}"));
            }
            if let Some(why) = why {
                line.push_str(&format!("; {why}"));
            }
            false
        });
        if is_cleared { None } else { Some(line) }
    }
}

/// Signing an old report today does not make it new, and none can be newer than its signature.
fn time_of(statement: &Trusted<'_, Scan>) -> Result<Timestamp, String> {
    match (&statement.contents.stated_time, statement.signed_at()) {
        (Ok(stated), Some(signed)) => Ok(signed.min(*stated)),
        (Err(_), Some(signed)) => Ok(signed),
        (stated, None) => stated.clone(),
    }
}

/// For `minAge`. By its children, an index is as new as the newest of them.
fn first_seen(family: &Family, trusted: &[TrustedScan<'_>]) -> Option<Timestamp> {
    let of = |member: &Member| {
        let own = trusted
            .iter()
            .filter(|it| it.subject.member.digest == member.digest);
        earliest(own.map(|it| it.statement.first_seen()))
    };
    let wholes = family
        .members
        .iter()
        .filter(|it| it.relation != Relation::Child);
    earliest(
        wholes
            .map(of)
            .chain([latest_of_all(family.children().map(of))]),
    )
}
