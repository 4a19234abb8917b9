//! `sync --live`: reads the `registry` and `cluster` sources anew, and approves what they have that
//! meets its rules. What does not is listed, and fails nothing.

mod cluster;
mod leftovers;
mod registry;

use std::collections::{BTreeMap, HashSet};

use preclear_model::image::{Reference, Repository};
use preclear_model::target::{Target, TargetSource};

use super::plan::{Planner, Request, Step};
use super::state::Seen;
use super::survey::ImageUse;
use super::verify::{self, Lookup, Outcome, Purpose, Recheck, Verification};
use crate::approvals::Store;
use crate::{Context, LoadedTarget, Result, TrustedApprovals};

/// What each of a Target's live sources has, by its name in the state.
pub(super) type Found = BTreeMap<String, Seen>;

const CLUSTER: &str = "cluster";

fn registry_name(repository: &Repository) -> String {
    format!("registry {repository}")
}

/// The names that a Target's live sources have in its state.
pub(super) fn names(target: &Target) -> impl Iterator<Item = String> {
    target.sources.iter().filter_map(|source| match source {
        TargetSource::Registry(source) => Some(registry_name(&source.repository)),
        TargetSource::Cluster(_) => Some(CLUSTER.into()),
        _ => None,
    })
}

pub(super) struct Live<'a, 'run> {
    pub target: &'a LoadedTarget,
    /// The images that the Target's sources in Git have, with and without their digests.
    pub in_git: HashSet<Reference>,
    pub lookup: &'run Lookup,
    pub context: &'run Context<'run>,
}

impl<'a> Live<'a, '_> {
    /// It fails if a registry's list or a cluster cannot be read, so that nothing is forgotten.
    pub(super) fn read(&self, store: &mut Store<'a>, report: &mut verify::Report) -> Result<Found> {
        let mut found: Found = names(self.target)
            .map(|name| (name, Seen::default()))
            .collect();
        self.read_registries(store, &mut found, report)?;
        self.read_clusters(store, &mut found, report)?;
        Ok(found)
    }

    /// What there is to ask about an image. No answer fails the run.
    fn requests(&self, used: &ImageUse<'a>, trusted: &TrustedApprovals<'a>) -> Vec<Request<'a>> {
        let planner = Planner {
            trusted,
            now: self.context.now,
            update: false,
        };
        let steps = planner.steps(used, None).into_iter();
        let requests = steps.filter_map(|step| match step {
            Step::LookUp(request) if request.policy.needs_approvals() => Some(Request {
                is_optional: true,
                ..request
            }),
            _ => None,
        });
        requests.collect()
    }

    /// Gives the outcomes apart from the run's own, since failures here are told in one finding.
    fn ask(
        &self,
        purpose: Purpose,
        requests: Vec<Request<'a>>,
        store: &mut Store<'a>,
    ) -> Result<verify::Report> {
        let mut outcomes = verify::Report::new(store.project);
        let run = Verification {
            lookup: self.lookup,
            purpose,
            context: self.context,
        };
        run.run(
            store,
            Recheck::default(),
            requests.into_iter().map(Step::LookUp).collect(),
            &mut outcomes,
        )?;
        Ok(outcomes)
    }
}

/// Notes an image with the digest that it is approved as, if it is.
fn keep(seen: &mut Seen, used: &ImageUse<'_>, trusted: &TrustedApprovals<'_>) {
    let (image, repository) = (used.identity(), used.image.repository());
    for approvals in used.policies.iter().map(|policy| trusted.of(policy)) {
        if let Some(digest) = approvals.approved_digest_of(&image) {
            // A Pod may put any tag beside a digest, and the state must not come to believe it.
            let tag = image
                .tag()
                .filter(|tag| approvals.resolve(repository, tag) == Some(digest));
            let known = Reference::new(repository.clone(), tag.cloned(), Some(digest.clone()));
            seen.images
                .entry(repository.clone())
                .or_default()
                .insert(known);
        }
    }
}

/// Moves the new approvals and the warnings to the run's report.
fn report_approved(outcomes: &mut verify::Report, report: &mut verify::Report) {
    report.results.extend(
        outcomes
            .results
            .extract_if(.., |result| result.outcome == Outcome::Approved),
    );
    report.warnings.append(&mut outcomes.warnings);
}
