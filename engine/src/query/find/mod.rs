//! Finds the approved images that hold a package or a vulnerability, from their signed SBOMs and
//! scans. An image is called clean only on the word of a signer of its rules.

mod question;
mod search;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use preclear_model::image::{Digest, Reference, Repository, Tag};
use preclear_model::policy::{Admit, Need, Policy, Requirements, Unmatched};
use preclear_verifier::report::Format;
use preclear_verifier::{Access, Candidate, Demand, Verifier};
use serde::Serialize;

pub use self::question::Question;
use self::search::Search;
use crate::Project;
use crate::approvals::releases_and_stale;
use crate::cluster::Cluster;
use crate::query::explain::{LiveUse, SourceUse, uses};
use crate::{Code, Context, Failure, Finding, LoadedPolicy, Result, TrustedApprovals};

/// Where to look.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The registries or layouts that hold the attestations.
    pub access: Access,
    /// The clusters to ask where the images run.
    pub clusters: Vec<Cluster>,
}

/// The answer for every approved image.
#[derive(Debug, Serialize)]
pub struct Report {
    /// In order of repository and digest.
    pub results: Vec<Found>,
    /// What was not searched, and the verifier's warnings.
    pub findings: Vec<Finding>,
}

/// The answer for one image.
#[derive(Debug, Serialize)]
pub struct Found {
    pub repository: Repository,
    pub digest: Digest,
    pub status: Status,
    /// Why the status is unknown.
    pub reason: Option<String>,
    /// The tags that it was approved under.
    pub tags: BTreeSet<Tag>,
    /// The names of the policies that approve it.
    pub policies: BTreeSet<String>,
    pub matches: BTreeSet<Match>,
    /// What the answer rests on.
    pub attestations: Vec<Attestation>,
    /// Where the Targets' sources use it.
    pub sources: Vec<SourceUse>,
    /// Where the clusters use it.
    pub live: Vec<LiveUse>,
}

/// Whether an image holds what was asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Some trusted SBOM or scan names it.
    Found,
    /// Trusted SBOMs or scans cover the whole image, and none names it.
    Absent,
    /// There is nothing trusted to read, or not all of it could be read.
    Unknown,
}

/// A package that was asked for, or that has the vulnerability.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Match {
    /// Its name, as the SBOM or the scan spells it.
    pub package: Option<String>,
    /// Absent if that does not say.
    pub version: Option<String>,
    /// Whether the scan was told to ignore the vulnerability.
    pub suppressed: bool,
}

/// A trusted SBOM or scan.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Attestation {
    /// The image, an index that holds it, or one of its children.
    pub subject: Digest,
    /// When it was made, if that is known.
    pub time: Option<Timestamp>,
    /// What kind of report it is.
    pub format: Format,
    /// The signer's name in the policy.
    pub signer: String,
}

impl Report {
    pub fn with_status(&self, status: Status) -> impl Iterator<Item = &Found> {
        self.results
            .iter()
            .filter(move |result| result.status == status)
    }

    /// Nothing only if there are approved images, and each of them is known to be clean.
    pub fn failure(&self) -> Option<Failure> {
        let has = |status| self.with_status(status).next().is_some();
        if has(Status::Found) {
            Some(Failure::Refused)
        } else {
            (has(Status::Unknown) || self.results.is_empty()).then_some(Failure::Unknown)
        }
    }
}

/// One digest of one repository, with all that any policy knows of it.
struct Image<'a> {
    result: Found,
    via: BTreeSet<Digest>,
    /// The policies whose rules for it name a signer.
    demands: Vec<(&'a LoadedPolicy, Requirements<'a>)>,
}

/// Searches every approved image. Stale approvals are searched too, since a cluster may have them.
pub fn find(
    question: &Question,
    trusted: &TrustedApprovals<'_>,
    project: &Project,
    options: &Options,
    context: &Context<'_>,
) -> Result<Report> {
    let live = uses::live(&options.clusters)?;
    let mut images = approved(trusted);
    let mut findings: Vec<_> = trusted.policies().filter_map(unsearched).collect();
    if images.is_empty() {
        findings.push(Finding::warning(
            Code::NothingChecked,
            "no image is approved, so none was searched",
        ));
    }
    findings.extend(search(question, &mut images, &options.access, context)?);

    let names = Names::of(&images);
    let is_approved = |image: &Reference| !names.positions(image, None).is_empty();
    let rendering = preclear_sources::Options {
        plain_http: options.access.plain_http.clone(),
        ..Default::default()
    };
    for (image, used) in uses::in_sources(project, rendering, &is_approved, &mut findings, context)
    {
        for position in names.positions(&image, None) {
            images[position].result.sources.push(used.clone());
        }
    }
    for (image, running, used) in live {
        for position in names.positions(&image, running.as_ref()) {
            images[position].result.live.push(used.clone());
        }
    }
    Ok(Report {
        results: images.into_iter().map(|image| image.result).collect(),
        findings,
    })
}

fn approved<'a>(trusted: &TrustedApprovals<'a>) -> Vec<Image<'a>> {
    let mut images = BTreeMap::new();
    for (policy, approvals) in trusted.loaded() {
        for (repository, release) in releases_and_stale(approvals) {
            let Need::Approval(requirements) = policy.policy.need(repository) else {
                continue;
            };
            let key = (repository, release.digest.clone());
            let image = images
                .entry(key)
                .or_insert_with(|| Image::new(repository, &release.digest));
            image.result.tags.extend(release.tags.iter().cloned());
            image.result.policies.insert(policy.name.clone());
            image.via.extend(release.via.iter().cloned());
            if requirements
                .rules()
                .iter()
                .any(|rule| !rule.evidence.is_empty())
            {
                image.demands.push((policy, requirements));
            }
        }
    }
    images.into_values().collect()
}

/// Gives the verifier's warnings.
fn search(
    question: &Question,
    images: &mut [Image<'_>],
    access: &Access,
    context: &Context<'_>,
) -> Result<Vec<Finding>> {
    let name = |it: &Image<'_>| (it.result.repository.clone(), it.result.digest.clone());
    let names: Vec<_> = images.iter().map(name).collect();
    let mut candidates = Vec::new();
    let mut results = Vec::new();
    let mut other_types = BTreeSet::new();
    for (image, (repository, digest)) in images.iter_mut().zip(&names) {
        let (result, demands) = (&mut image.result, &image.demands);
        if demands.is_empty() {
            result.reason =
                Some("its rules name no signer, so no SBOM or scan of it can be trusted".into());
            continue;
        }
        for rule in demands.iter().flat_map(|(_, asked)| asked.rules()) {
            let wanted = rule.evidence.iter().flat_map(|it| &it.attestations);
            other_types.extend(wanted.map(|it| it.predicate_type.as_str()));
        }
        let demands = demands.iter().map(|(policy, requirements)| Demand {
            trust: &policy.trust,
            requirements,
        });
        candidates.push(Candidate {
            repository,
            digest,
            via: image.via.iter().collect(),
            demands: demands.collect(),
        });
        results.push(result);
    }
    let verifier = Verifier::open(access, &[])?;
    let search = Search {
        question,
        verifier: &verifier,
        other_types,
        context,
    };
    search.run(&candidates, &mut results);
    Ok(verifier.close()?)
}

/// A note if a policy admits images that no approval lists.
fn unsearched(policy: &Policy) -> Option<Finding> {
    let admits_others = policy.unmatched != Unmatched::Deny
        || !policy.exceptions.is_empty()
        || policy
            .rules
            .iter()
            .any(|rule| rule.admit < Admit::ApprovedTag);
    let message = format!(
        "policy {:?} also admits images with no approval, and those were not searched",
        policy.name
    );
    admits_others.then(|| Finding::note(Code::NothingChecked, message))
}

impl Image<'_> {
    fn new(repository: &Repository, digest: &Digest) -> Self {
        let result = Found {
            repository: repository.clone(),
            digest: digest.clone(),
            status: Status::Unknown,
            reason: None,
            tags: BTreeSet::new(),
            policies: BTreeSet::new(),
            matches: BTreeSet::new(),
            attestations: Vec::new(),
            sources: Vec::new(),
            live: Vec::new(),
        };
        Self {
            result,
            via: BTreeSet::new(),
            demands: Vec::new(),
        }
    }
}

/// The positions of the images that a digest or a tag can stand for.
#[derive(Default)]
struct Names {
    /// In any repository, since a mirror holds the same content.
    digests: HashMap<Digest, BTreeSet<usize>>,
    tags: HashMap<(Repository, Tag), BTreeSet<usize>>,
}

impl Names {
    fn of(images: &[Image<'_>]) -> Self {
        let mut names = Self::default();
        for (position, Image { result, via, .. }) in images.iter().enumerate() {
            for digest in via.iter().chain([&result.digest]) {
                let positions = names.digests.entry(digest.clone());
                positions.or_default().insert(position);
            }
            for tag in &result.tags {
                let name = (result.repository.clone(), tag.clone());
                names.tags.entry(name).or_default().insert(position);
            }
        }
        names
    }

    /// `running` is the digest that a node reports.
    fn positions(&self, image: &Reference, running: Option<&Digest>) -> BTreeSet<usize> {
        let by_digest = image
            .digest()
            .into_iter()
            .chain(running)
            .find_map(|digest| self.digests.get(digest));
        let tag = image.effective_tag().filter(|_| image.digest().is_none());
        let by_tag = || self.tags.get(&(image.repository().clone(), tag?));
        by_digest.or_else(by_tag).cloned().unwrap_or_default()
    }
}
