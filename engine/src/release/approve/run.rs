//! One run against the registries: the old approvals again, and then the requested images.

use std::collections::BTreeMap;
use std::path::Path;

use preclear_model::image::{Digest, Reference, Repository};

use super::Lookup;
use super::decide::Decider;
use super::lookup::Registries;
use super::recheck::Recheck;
use super::report::Report;
use super::requests::Requests;
use crate::approvals::{Store, promotion};
use crate::project::policies::PolicyId;
use crate::{Context, Finding, LoadedPolicy, Result};

pub(crate) struct Run<'run> {
    pub lookup: &'run Lookup,
    pub purpose: Purpose<'run>,
    pub context: &'run Context<'run>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose<'a> {
    /// What passes is added to the store: to this lock, or else where each policy keeps approvals.
    Approve { lock: Option<&'a Path> },
    /// Everything is verified afresh, and nothing is added.
    Verify,
}

/// What a run has learnt, beside its report and its changes to the store.
#[derive(Default)]
pub(crate) struct Findings<'a> {
    /// The digest of each requested image that passed.
    pub digests: BTreeMap<(PolicyId, Reference), Digest>,
    /// The repositories that have a new approval.
    pub approved: Vec<(&'a LoadedPolicy, Repository)>,
    /// The policies that have a new approval and no place for it, with the reason.
    pub unstored: Vec<(&'a LoadedPolicy, Finding)>,
}

impl Run<'_> {
    pub(crate) fn carry_out<'a>(
        &self,
        store: &mut Store<'a>,
        recheck: &Recheck,
        requests: &Requests<'a>,
        report: &mut Report,
    ) -> Result<Findings<'a>> {
        let groups = promotion::in_order(store.policies)?;
        let claims = recheck.claims(store)?;
        let tagged = requests
            .iter()
            .filter(|request| request.image.tag().is_some() || request.claimed_tag.is_some());
        let repositories = tagged
            .map(|request| request.image.repository())
            .chain(claims.unproven_repositories());
        let registries = Registries::open(
            &self.lookup.access,
            &repositories.collect::<Vec<_>>(),
            self.context,
        )?;
        recheck.carry_out(claims, &registries, store, report, self.context)?;

        let mut findings = Findings::default();
        for policies in groups {
            let is_due = |policy: &LoadedPolicy| policies.iter().any(|due| due.id == policy.id);
            let requests: Vec<_> = requests
                .iter()
                .filter(|request| is_due(request.policy))
                .collect();
            if requests.is_empty() {
                continue;
            }
            let mut destinations = BTreeMap::new();
            if let Purpose::Approve { lock } = self.purpose {
                for request in &requests {
                    destinations
                        .entry(request.policy.id)
                        .or_insert_with(|| store.destination(request.policy, lock));
                }
            }
            let decider = Decider {
                run: self,
                store,
                trusted: store.approvals(),
                destinations: &destinations,
            };
            for approval in decider.decide(&requests, &registries, report, &mut findings.digests)? {
                let policy = approval.policy;
                match destinations.get(&policy.id) {
                    Some(Ok(place)) => {
                        findings
                            .approved
                            .push((policy, approval.entry.repository.clone()));
                        store.add(*place, approval.entry, approval.grounds);
                    }
                    Some(Err(why))
                        if findings
                            .unstored
                            .iter()
                            .all(|(known, _)| known.id != policy.id) =>
                    {
                        findings.unstored.push((policy, why.clone()));
                    }
                    _ => {}
                }
            }
        }
        report.warnings.extend(registries.close()?);
        Ok(findings)
    }

    /// Only what is read gets saved, so saving evidence reads that of approved images too.
    pub(super) fn verifies_approved(&self) -> bool {
        self.purpose == Purpose::Verify || self.lookup.access.save_evidence.is_some()
    }
}
