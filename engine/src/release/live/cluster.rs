//! A `cluster` source. Whoever can create a Pod or an Event writes its input, so it never gets an
//! unsigned image approved, and never chooses which host is contacted.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use preclear_model::image::{Digest, Reference};
use preclear_model::policy::{Coverage, Need};
use preclear_model::target::{ClusterSource, TargetSource};

use super::leftovers::{Leftovers, Witness};
use super::{CLUSTER, Found, Live, keep, report_approved};
use crate::approvals::Store;
use crate::cluster::Cluster;
use crate::release::plan::{Planner, Request};
use crate::release::survey::ImageUse;
use crate::release::verify::{Purpose, Report};
use crate::{Code, Finding, Result, TrustedApprovals};

/// How many images of one namespace a run looks up that are not approved yet.
const MOST_NEW: usize = 100;

/// One image in one namespace.
struct Sighting<'a> {
    used: ImageUse<'a>,
    sources: Vec<&'a ClusterSource>,
    /// The digests that nodes report for it. With none, it is only in a template or an Event.
    running: BTreeSet<Digest>,
    has_pod: bool,
    witness: Witness,
}

impl<'a> Live<'a, '_> {
    pub(super) fn read_clusters(
        &self,
        store: &mut Store<'a>,
        found: &mut Found,
        report: &mut Report,
    ) -> Result<()> {
        let Some(seen) = found.get_mut(CLUSTER) else {
            return Ok(());
        };
        let sightings = self.sightings()?;
        let before = TrustedApprovals::of_store(store);
        let lapsed = self.ask(Purpose::Verify, lapsable(&sightings, &before), store)?;

        let (requests, mut passed_over) = self.allowed_requests(&sightings, &before);
        let mark = store.mark();
        let mut outcomes = self.ask(Purpose::Approve, requests, store)?;
        if store.mark() != mark && !self.has_room(store)? {
            store.undo(&mark);
            outcomes.nothing_was_written();
            let message =
                "the admission policy is nearly full, so nothing more is approved for the cluster";
            let help = "the room that is left is for the sources in Git. Lower `retention`, raise `shards`, or narrow `namespaces`";
            report.warnings.push(
                Finding::warning(Code::OutputLimit, message)
                    .at(self.target.location.clone())
                    .help(help),
            );
        }
        report_approved(&mut outcomes, report);

        let trusted = TrustedApprovals::of_store(store);
        let mut leftovers = Leftovers::new(&outcomes, &trusted, self.context.now);
        for (
            position,
            Sighting {
                used,
                running,
                witness,
                ..
            },
        ) in sightings.iter().enumerate()
        {
            keep(seen, used, &trusted);
            for digest in running {
                let image =
                    Reference::new(used.image.repository().clone(), None, Some(digest.clone()));
                if !seen
                    .images
                    .get(image.repository())
                    .into_iter()
                    .flatten()
                    .any(|kept| kept.digest() == Some(digest))
                {
                    keep(
                        seen,
                        &ImageUse::anywhere(&image, used.policies.clone(), &used.location),
                        &trusted,
                    );
                }
            }
            // A rollout brings it what its source has.
            if !self.in_git.contains(&used.identity()) {
                leftovers.add_sighting(used, *witness, passed_over.remove(&position));
            }
        }
        leftovers.add_lapsed(&lapsed);
        report.warnings.extend(leftovers.of_clusters());
        Ok(())
    }

    fn sightings(&self) -> Result<Vec<Sighting<'a>>> {
        let mut images = BTreeMap::<_, (BTreeSet<_>, bool, Witness)>::new();
        for cluster in Cluster::each(&self.target.contexts) {
            for used in cluster.images_in_use()? {
                let (running, has_pod, witness) = images
                    .entry((used.owner.namespace, used.image))
                    .or_default();
                running.extend(used.running);
                *has_pod |= used.containers > 0;
                *witness = Witness::Workload;
            }
            for refused in cluster.refused_images()? {
                images.entry(refused).or_default();
            }
        }

        let mut sightings = Vec::new();
        for ((namespace, image), (running, has_pod, witness)) in images {
            let sources = self
                .target
                .sources
                .iter()
                .filter_map(|source| match source {
                    TargetSource::Cluster(source)
                        if source
                            .namespaces
                            .as_ref()
                            .is_none_or(|list| list.contains(&namespace)) =>
                    {
                        Some(source)
                    }
                    _ => None,
                });
            let sources: Vec<_> = sources.collect();
            let Some(first) = sources.first() else {
                continue;
            };
            let mut policies = self.target.policies();
            policies.retain(|policy| {
                policy.namespaces.covers(&namespace, None) != Coverage::NotCovered
            });
            // Under a mirror's name, a digest is admitted by the approval of its original.
            let mut originals = policies
                .iter()
                .filter_map(|policy| policy.mirrors.original(&image));
            let original = originals.find(|original| original.digest().is_some());
            let image = original.unwrap_or(image);
            // Nothing here is rewritten, so a tag beside a digest is only a hint.
            let used = ImageUse {
                namespace,
                may_pin: false,
                ..ImageUse::anywhere(&image, policies, &first.location)
            };
            sightings.push(Sighting {
                used,
                sources,
                running,
                has_pod,
                witness,
            });
        }
        Ok(sightings)
    }

    /// Also gives the reason for each sighting that is not looked up, by its position.
    fn allowed_requests(
        &self,
        sightings: &[Sighting<'a>],
        trusted: &TrustedApprovals<'a>,
    ) -> (Vec<Request<'a>>, HashMap<usize, String>) {
        let planner = Planner {
            trusted,
            now: self.context.now,
            update: false,
        };
        let mut requests = Vec::new();
        let mut passed_over = HashMap::new();
        let mut new_in = HashMap::<_, usize>::new();
        for (position, sighting) in sightings.iter().enumerate() {
            // Where a source in Git has the tag, a release decides what it stands for.
            if self.in_git.contains(&sighting.used.identity()) {
                continue;
            }
            for request in self.requests(&sighting.used, trusted) {
                let mut objection = objection(&request, &sighting.sources);
                if objection.is_none() && !planner.is_settled(&request) {
                    let count = new_in.entry(&sighting.used.namespace).or_default();
                    *count += 1;
                    if *count > MOST_NEW {
                        objection = Some(format!(
                            "one run looks up {MOST_NEW} new images of a namespace"
                        ));
                    }
                }
                match objection {
                    Some(why) => drop(passed_over.insert(position, why)),
                    None => requests.push(request),
                }
            }
        }
        (requests, passed_over)
    }

    /// Whether the admission policy is still well within its limits.
    fn has_room(&self, store: &Store<'a>) -> Result<bool> {
        let trusted = TrustedApprovals::of_store(store);
        for target in store.project.targets()? {
            let options = target.options.for_compiler()?;
            for policy in target.policies() {
                if !matches!(
                    preclear_compiler::compile(policy, trusted.of(policy), &options),
                    Ok((_, None))
                ) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

/// Why a cluster's word is not enough to have an image looked up.
fn objection(request: &Request<'_>, sources: &[&ClusterSource]) -> Option<String> {
    let repository = request.image.repository();
    if sources
        .iter()
        .flat_map(|source| &source.approve)
        .any(|pattern| pattern.matches(repository))
    {
        return None;
    }
    let rules = request.policy.rules_for(repository);
    if rules.iter().all(|rule| rule.evidence.is_empty()) {
        return Some("its rules ask for no signature, and `approve` does not name it".into());
    }
    let mut patterns = rules.iter().flat_map(|rule| &rule.images);
    if !patterns.any(|pattern| pattern.matches(repository) && pattern.host().is_some()) {
        return Some(format!(
            "no rule spells out the host {}, so it was not contacted",
            repository.host()
        ));
    }
    None
}

/// The approved images that run, and whose evidence can age or be overtaken by a newer scan.
fn lapsable<'a>(sightings: &[Sighting<'a>], trusted: &TrustedApprovals<'a>) -> Vec<Request<'a>> {
    let mut requests = Vec::new();
    for Sighting { used, .. } in sightings.iter().filter(|sighting| sighting.has_pod) {
        let (image, repository) = (used.identity(), used.image.repository());
        for &policy in &used.policies {
            let approvals = trusted.of(policy);

            if let Some(digest) = approvals.approved_digest_of(&image)
                && matches!(policy.need(repository), Need::Approval(wanted) if wanted.can_lapse())
            {
                let image = Reference::new(repository.clone(), None, Some(digest.clone()));
                requests.push(Request {
                    is_optional: true,
                    takes_platform: false,
                    ..Request::new(policy, &image, None)
                });
            }
        }
    }
    requests
}
