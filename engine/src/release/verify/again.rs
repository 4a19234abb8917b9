//! Verifies approved digests again for the sources that newly take them, and records that.

use std::collections::{BTreeMap, BTreeSet};

use preclear_model::approval::{Entry, Taker};
use preclear_model::policy::Need;

use super::Verification;
use super::lookup::{Case, Registries};
use super::report::{Report, Status, Subject};
use crate::approvals::Store;
use crate::release::plan::{Request, Taking};
use crate::{Result, TrustedApprovals};

/// One digest under one policy, with all the sources that take it.
struct Due<'a> {
    request: Request<'a>,
    case: Case<'a>,
    /// With no tag and with the time that it had, so it moves no tag and restarts no clock.
    entry: Entry,
}

impl Verification<'_> {
    pub(crate) fn again_for<'a>(
        &self,
        mut takings: Vec<Taking<'a>>,
        store: &mut Store<'a>,
        report: &mut Report,
    ) -> Result<()> {
        // What this run has just approved needs only a note of whom it was for.
        takings.retain(|taking| {
            let records = &mut store[taking.request.policy.id];
            let Some(entry) = records.new_entry(taking.request.image.repository(), &taking.digest)
            else {
                return true;
            };
            entry.verified_for.insert(taking.taker.clone());
            false
        });
        if takings.is_empty() {
            return Ok(());
        }

        let all = due(takings, &TrustedApprovals::of_store(store));
        let registries = Registries::open(&self.lookup.access, &[], self.context)?;
        let answers = registries.verify(&all.iter().map(|due| &due.case).collect::<Vec<_>>());
        for (
            Due {
                request,
                case,
                entry,
            },
            answer,
        ) in all.into_iter().zip(answers)
        {
            let status = match answer {
                Ok(verified) => {
                    let record = case.record(entry, verified);
                    let evidence = record.entry.evidence.clone();
                    store[case.policy.id].restate(record, None);
                    Status::Verified(evidence)
                }
                Err(mut problem) => {
                    problem
                        .details
                        .extend(entry.verified_for.iter().map(why_verified));
                    Status::failed(&request, problem)
                }
            };
            report.add(Subject::of(&request, Some(&case.digest)), status);
        }
        report.warnings.extend(registries.close()?);
        Ok(())
    }
}

fn due<'a>(takings: Vec<Taking<'a>>, trusted: &TrustedApprovals<'a>) -> Vec<Due<'a>> {
    let mut all = BTreeMap::new();
    for Taking {
        request,
        digest,
        taker,
        ..
    } in takings
    {
        let (policy, repository) = (request.policy, request.image.repository().clone());
        let (Need::Approval(requirements), Some(recorded)) = (
            policy.need(&repository),
            trusted.of(policy).recorded(&repository, &digest),
        ) else {
            continue;
        };
        let due = all
            .entry((request.image.clone(), policy.id))
            .or_insert_with(|| Due {
                request: request.clone(),
                case: Case {
                    policy,
                    requirements,
                    repository,
                    digest,
                    via: recorded.entry.via.clone(),
                },
                entry: Entry {
                    tags: BTreeSet::new(),
                    verified_for: BTreeSet::new(),
                    ..recorded.entry.clone()
                },
            });
        due.request.is_optional &= request.is_optional;
        due.entry.verified_for.insert(taker);
    }
    all.into_values().collect()
}

fn why_verified(Taker { target, source, .. }: &Taker) -> String {
    format!(
        "it was approved earlier, and is verified again because it is new to {source} of Target {target:?}"
    )
}
