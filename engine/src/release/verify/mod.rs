//! Puts the plan's requests to the registries, and adds what passes to the approvals in memory.

mod again;
mod approval;
mod children;
mod lookup;
mod recheck;
mod report;
mod resolve;

use std::collections::BTreeMap;

use preclear_verifier::{Access, Platform, Problem};

use self::approval::Approver;
use self::lookup::Registries;
pub(crate) use self::recheck::Recheck;
pub use self::report::{ImageResult, Outcome, Report};
use self::report::{Status, Subject};
use super::plan::{Request, Resolved, Step};
use crate::approvals::{Store, promotion};
use crate::{Context, Result, TrustedApprovals};

/// How images are looked up.
#[derive(Debug, Clone, Default)]
pub struct Lookup {
    /// Registries, mirrors, layouts and time limits.
    pub access: Access,
    /// Approve this child of an index, instead of the index.
    pub platform: Option<Platform>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// What is new and passes is added to the store.
    Approve,
    /// Everything is verified afresh.
    Verify,
}

/// One run against the registries.
pub(crate) struct Verification<'run> {
    pub lookup: &'run Lookup,
    pub purpose: Purpose,
    pub context: &'run Context<'run>,
}

impl Verification<'_> {
    /// Checks some approvals again, and then takes the plan's steps.
    pub(crate) fn run<'a>(
        &self,
        store: &mut Store<'a>,
        recheck: Recheck<'a>,
        steps: Vec<Step<'a>>,
        report: &mut Report,
    ) -> Result<Resolved> {
        let groups = promotion::in_order(store.project)?;
        let requests = distinct_requests(steps, report);
        let mut resolved = Resolved::new();
        if requests.is_empty() && recheck.is_empty() {
            return Ok(resolved);
        }

        let tagged = requests
            .iter()
            .filter(|request| request.image.tag().is_some());
        let repositories = tagged.map(|request| request.image.repository());
        let repositories: Vec<_> = repositories
            .chain(recheck.unproven_repositories())
            .collect();
        let registries = Registries::open(&self.lookup.access, &repositories, self.context)?;
        recheck.run(&registries, store, report, self.context)?;

        for policies in groups {
            let is_due =
                |request: &&Request<'_>| policies.iter().any(|due| due.id == request.policy.id);
            let due: Vec<_> = requests.iter().filter(is_due).collect();
            if due.is_empty() {
                continue;
            }
            let approver = Approver {
                run: self,
                trusted: TrustedApprovals::of_store(store),
            };
            for (policy, record) in approver.approve(&due, &registries, report, &mut resolved)? {
                // A policy that asks only for digests needs no approver: its pins are enough.
                if policy.keeps_approvals() {
                    store[policy.id].add(record);
                }
            }
        }
        report.warnings.extend(registries.close()?);
        Ok(resolved)
    }

    /// Only what is read gets saved, so saving evidence reads that of approved images too.
    fn verifies_approved(&self) -> bool {
        self.purpose == Purpose::Verify || self.lookup.access.save_evidence.is_some()
    }
}

/// Each request once, in order of image. The other steps go straight to the report.
fn distinct_requests<'a>(steps: Vec<Step<'a>>, report: &mut Report) -> Vec<Request<'a>> {
    let mut requests = BTreeMap::new();
    for step in steps {
        match step {
            Step::LookUp(request) | Step::Settled(request) => {
                let key = (
                    request.image.clone(),
                    request.takes_platform,
                    request.policy.id,
                );
                let known = requests.entry(key).or_insert_with(|| request.clone());
                // Of two requests for one image, the stricter stays.
                if (!request.is_optional, request.claim) > (!known.is_optional, known.claim) {
                    *known = request;
                }
            }
            Step::Refused(request, why) => report.add(
                Subject::of(&request, None),
                Status::failed(&request, Problem::refused(why)),
            ),
            Step::Unneeded(request) => report.add(Subject::of(&request, None), Status::Skipped),
        }
    }
    requests.into_values().collect()
}
