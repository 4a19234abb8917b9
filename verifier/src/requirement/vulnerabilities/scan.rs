//! What is kept of one scan: when it was made, of what, and the findings that the rule denies.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::HashSet;
use std::fmt;
use std::rc::Rc;

use jiff::Timestamp;
use preclear_model::policy::{Rating, Vulnerabilities, predicate};
use preclear_model::words::shown;

use crate::discovery::Attested;
use crate::report::{self, Document, Item, Scanned};
use crate::requirement::{CLOCK_SKEW, Statement};

/// The findings of one scan that a refusal lists.
pub(super) const MAX_LISTED: usize = 50;

pub(in crate::requirement) struct Scan {
    /// When it says that it was made, or why that is not known.
    pub(super) stated_time: Result<Timestamp, String>,
    pub(super) scanned: Scanned,
    /// The gravest first, or why there is no telling what it found.
    pub(super) denied: Result<Vec<Rc<Vulnerability>>, String>,
    /// How many more there are, which nothing could clear and no refusal would list.
    pub(super) not_kept: usize,
}

/// One vulnerability in one package.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Vulnerability {
    /// The scanner's ID, and after it the aliases.
    pub(super) ids: Vec<String>,
    package: String,
    pub(super) package_url: Option<String>,
    rating: Option<Rating>,
    fixed_in: Option<String>,
    is_suppressed: bool,
}

/// An image's daily scans find much the same, so each finding is held once for all of them.
#[derive(Default)]
pub(super) struct Pool(RefCell<HashSet<Rc<Vulnerability>>>);

impl Pool {
    fn share(&self, vulnerability: Vulnerability) -> Rc<Vulnerability> {
        let mut all = self.0.borrow_mut();
        if let Some(known) = all.get(&vulnerability) {
            return Rc::clone(known);
        }
        let new = Rc::new(vulnerability);
        all.insert(Rc::clone(&new));
        new
    }
}

impl Scan {
    /// Nothing for an attestation that neither is a scan nor has the type of one.
    pub(super) fn read(
        attested: &Attested<'_>,
        wanted: &Vulnerabilities,
        pool: &Pool,
        now: Timestamp,
    ) -> Option<Self> {
        const UNKNOWN_FORM: &str =
            "it is not a vulnerability report of Trivy or Grype, in a form that Preclear knows";
        let predicate = match Statement::read(attested.payload) {
            Ok(statement) => statement.into_predicate(),
            Err(why) => return Some(Self::unreadable(why)),
        };
        let finished = predicate["metadata"]["scanFinishedOn"]
            .as_str()
            .and_then(report::time);
        let report = report::unwrapped(predicate);
        let document = Document::read(&report).filter(Document::is_scan);
        if document.is_none() && !predicate::is_any(attested.predicate_type, predicate::SCANS) {
            return None;
        }
        // `trivy convert` gives an old report a new `scanFinishedOn`, so the earlier time counts.
        let made = document.as_ref().and_then(|it| report::time(it.made?));
        let stated_time = match made.into_iter().chain(finished).min() {
            Some(time) if time.duration_since(now) <= CLOCK_SKEW => Ok(time),
            // Such a date would stay the newest, and fresh, for as long as its author liked.
            Some(time) => Err(format!("it is dated in the future, at {time}")),
            None => Err("it states none, and no log or timestamp authority dates it".into()),
        };
        let mut scan = Self {
            stated_time,
            ..Self::unreadable(UNKNOWN_FORM.into())
        };
        let Some(document) = document else {
            return Some(scan);
        };
        if document.lists_vulnerabilities {
            let mut denied = denied(&document, wanted, now);
            // Only VEX can still clear one, so without it a count is enough.
            if wanted.vex_signed_by.is_empty() {
                scan.not_kept = denied.len().saturating_sub(MAX_LISTED);
                denied.truncate(MAX_LISTED);
            }
            // `collect` would keep the allocation of the whole list.
            let mut shared = Vec::with_capacity(denied.len());
            shared.extend(denied.into_iter().map(|it| pool.share(it)));
            scan.denied = Ok(shared);
        }
        scan.scanned = document.scanned;
        Some(scan)
    }

    pub(super) fn unreadable(why: String) -> Self {
        Self {
            stated_time: Err(why.clone()),
            scanned: Scanned::default(),
            denied: Err(why),
            not_kept: 0,
        }
    }
}

/// A severity that we do not know may be the gravest, so it is always denied.
fn denied(document: &Document<'_>, wanted: &Vulnerabilities, now: Timestamp) -> Vec<Vulnerability> {
    let is_denied = |item: &&Item<'_>| {
        item.is_vulnerability
            && item.rating.is_none_or(|rating| rating >= wanted.deny)
            && (item.fixed_in.is_some() || !wanted.only_fixable)
    };
    let mut denied: Vec<_> = document
        .items
        .iter()
        .filter(is_denied)
        .map(Vulnerability::of)
        .collect();
    denied.retain(|it| !it.is_cleared(|names| is_ignored(names, wanted, now)));
    denied.sort();
    denied.dedup();
    denied.sort_by_key(|it| Reverse(it.rating));
    denied
}

pub(super) fn is_ignored(names: &[&str], wanted: &Vulnerabilities, now: Timestamp) -> bool {
    let mut in_force = wanted
        .ignore
        .iter()
        .filter(|ignore| ignore.is_in_force(now));
    in_force.any(|ignore| names.iter().any(|name| ignore.names(name)))
}

impl Vulnerability {
    fn of(item: &Item<'_>) -> Self {
        Self {
            ids: item.ids.iter().map(ToString::to_string).collect(),
            package: match item.version {
                Some(version) => format!("{} {version}", item.name),
                None => item.name.clone(),
            },
            package_url: item.url.map(String::from),
            rating: item.rating,
            fixed_in: item.fixed_in.clone(),
            is_suppressed: item.is_suppressed,
        }
    }

    /// `clears` is given the names of one flaw. A distribution's advisory can cover several CVEs,
    /// and clearing one of them leaves the others.
    pub(super) fn is_cleared(&self, mut clears: impl FnMut(&[&str]) -> bool) -> bool {
        let all: Vec<_> = self.ids.iter().map(String::as_str).collect();
        let (cves, advisories): (Vec<&str>, Vec<&str>) =
            all.iter().partition(|id| id.starts_with("CVE-"));
        let flaws = match cves.as_slice() {
            [] => return clears(&all),
            [first, ..] if *first == all[0] => &cves[..1],
            several => several,
        };
        flaws
            .iter()
            .all(|cve| clears(&[&[*cve], advisories.as_slice()].concat()))
    }
}

impl fmt::Display for Vulnerability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = self
            .ids
            .first()
            .map_or("a finding with no ID".into(), shown);
        let rating = self
            .rating
            .map_or("no known severity".into(), |it| it.to_string());
        write!(f, "{id} ({rating}) in {}, ", shown(&self.package))?;
        match self.fixed_in.as_deref() {
            None => f.write_str("with no fix")?,
            Some("") => f.write_str("with a fix")?,
            Some(versions) => write!(f, "fixed in {}", shown(versions))?,
        }
        if self.is_suppressed {
            f.write_str("; that the scanner was told to ignore it does not count")?;
        }
        Ok(())
    }
}
