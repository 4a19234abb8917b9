//! Tells of the images that a live source has and that are not admitted, all in one finding.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use preclear_model::image::Reference;
use preclear_model::policy::{Decision, Refusal, Unmatched};
use preclear_verifier::{Problem, ProblemKind};
use serde_json::json;

use crate::release::check::reason;
use crate::release::plan::admits_tags;
use crate::release::survey::ImageUse;
use crate::release::verify::Report;
use crate::words::{count, shell_word};
use crate::{Code, Finding, LoadedPolicy, TrustedApprovals};

/// A namespace can make the list as long as it likes.
const MOST_LISTED: usize = 200;
const EXCEPTION_LENGTH: SignedDuration = SignedDuration::from_hours(30 * 24);

/// What shows an image in a namespace. Whoever pastes an exception must be able to tell the two apart.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Witness {
    Workload,
    #[default]
    Event,
}

impl Witness {
    fn reason(self) -> &'static str {
        match self {
            Self::Workload => "It ran before the policy did.",
            Self::Event => {
                "No workload has it. An Event, which can be forged, says that it was refused."
            }
        }
    }
}

pub(super) struct Leftovers<'run> {
    /// By policy, and by the image as it is written.
    problems: HashMap<(&'run str, &'run str), &'run Problem>,
    trusted: &'run TrustedApprovals<'run>,
    now: Timestamp,
    /// Each image with its reason.
    refused: BTreeMap<Reference, String>,
    /// The namespaces in which an exception would admit each.
    exceptions: BTreeMap<(Reference, Witness), BTreeSet<String>>,
    /// The repositories that only need a rule, each with the `admit` that it would have.
    unmatched: BTreeMap<String, &'static str>,
    findings: Vec<Finding>,
}

impl<'run> Leftovers<'run> {
    pub(super) fn new(
        outcomes: &'run Report,
        trusted: &'run TrustedApprovals<'run>,
        now: Timestamp,
    ) -> Self {
        let problems = outcomes.results.iter().filter_map(|it| {
            Some((
                (it.policy.as_str(), it.image.as_str()),
                it.problem.as_ref()?,
            ))
        });
        Self {
            problems: problems.collect(),
            trusted,
            now,
            refused: BTreeMap::new(),
            exceptions: BTreeMap::new(),
            unmatched: BTreeMap::new(),
            findings: Vec::new(),
        }
    }

    /// A tag of a registry, which a workload may take with its digest.
    pub(super) fn add_tag(&mut self, used: &ImageUse<'_>) {
        for policy in &used.policies {
            let approvals = self.trusted.of(policy);
            let digest = used
                .image
                .tag()
                .and_then(|tag| approvals.resolve(used.image.repository(), tag));
            let pinned = digest.map_or(used.text.clone(), |digest| {
                used.image.pinned(digest.clone()).to_string()
            });
            let why = match (
                self.problem(policy, used),
                policy.decide(&pinned, used.setting(self.now), approvals),
            ) {
                (Some(why), _) => why,
                (
                    None,
                    Decision::Met(_)
                    | Decision::Excepted(_)
                    | Decision::Refused(_, Refusal::NoDigest),
                ) => continue,
                (None, _) => format!(
                    "it {}",
                    reason(&pinned, policy, approvals, Some(used.setting(self.now)))
                ),
            };
            self.refused.insert(used.image.clone(), why);
        }
    }

    /// An image of a cluster, as its Pod has it.
    pub(super) fn add_sighting(
        &mut self,
        used: &ImageUse<'_>,
        witness: Witness,
        passed_over: Option<String>,
    ) {
        for policy in &used.policies {
            let (approvals, setting) = (self.trusted.of(policy), used.setting(self.now));
            let problem = self.problem(policy, used).or(passed_over.clone());
            let decision = policy.decide(&used.text, setting, approvals);
            let is_bare = used.image.digest().is_none();
            match decision {
                Decision::Met(_) | Decision::Excepted(_) => continue,
                Decision::Unmatched if policy.unmatched != Unmatched::Deny => continue,
                Decision::Unmatched => {
                    let admit = self
                        .unmatched
                        .entry(used.image.repository().to_string())
                        .or_insert("approved");
                    if is_bare {
                        *admit = "approved-tag";
                    }
                }
                _ => {}
            }

            let mut why = problem.unwrap_or_else(|| {
                format!(
                    "it {}",
                    reason(&used.text, policy, approvals, Some(setting))
                )
            });
            if matches!(decision, Decision::Refused(_, Refusal::NoDigest)) {
                why += ". It runs by tag, which takes `admit: approved-tag`";
            }
            self.refused.entry(used.image.clone()).or_insert(why);
            if !matches!(decision, Decision::Revoked { .. }) {
                let namespaces = self.exceptions.entry((used.image.clone(), witness));
                namespaces.or_default().insert(used.namespace.clone());
            }
        }
    }

    /// Why an image was not approved. A tag that is admitted bare, and has moved to such an image,
    /// needs more than a line in a list.
    fn problem(&mut self, policy: &LoadedPolicy, used: &ImageUse<'_>) -> Option<String> {
        let problem = *self
            .problems
            .get(&(policy.name.as_str(), used.text.as_str()))?;
        let (image, repository) = (used.identity(), used.image.repository());
        let approvals = self.trusted.of(policy);
        let is_admitted = image
            .tag()
            .is_some_and(|tag| approvals.approves_tag(repository, tag));
        if is_admitted
            && image.digest().is_none()
            && admits_tags(policy, repository)
            && problem.kind == ProblemKind::Refused
        {
            self.advise_revoking(
                &image.to_string(),
                "is admitted by its tag, and what that points to now fails",
                problem,
            );
        }
        Some(problem.summary.clone())
    }

    /// The running images that were verified again.
    pub(super) fn add_lapsed(&mut self, outcomes: &Report) {
        for result in &outcomes.results {
            match &result.problem {
                Some(problem) if problem.kind == ProblemKind::Refused => self.advise_revoking(
                    &result.image,
                    "is running, and its evidence no longer passes",
                    problem,
                ),
                Some(problem) => self.findings.push(Finding::warning(
                    Code::CouldNotVerify,
                    format!("{} is running: {}", result.image, problem.summary),
                )),
                None => {}
            }
        }
    }

    fn advise_revoking(&mut self, image: &str, what: &str, problem: &Problem) {
        let mut help = problem.details.clone();
        help.push(format!(
            "to refuse it: preclear revoke {} --reason 'Its evidence fails'",
            shell_word(image)
        ));
        self.findings.push(
            Finding::warning(
                Code::ImageRefused,
                format!("{image} {what}: {}", problem.summary),
            )
            .help(help.join("\n")),
        );
    }

    pub(super) fn of_registries(self) -> Vec<Finding> {
        self.with_list("followed tag", "could not be approved", Vec::new())
    }

    pub(super) fn of_clusters(self) -> Vec<Finding> {
        let mut remedy = Vec::new();
        if !self.unmatched.is_empty() {
            remedy.push("For what is there to stay, add these to the policy's `rules`, and their images to the `cluster` source's `approve`:".into());
            for (position, (repository, admit)) in
                self.unmatched.iter().take(MOST_LISTED).enumerate()
            {
                let name = repository
                    .rsplit('/')
                    .next()
                    .unwrap_or_default()
                    .replace(['.', '_'], "-");
                remedy.push(format!("  - {}", json!({"name": format!("{name:.50}-{}", position + 1), "images": [repository], "admit": admit})));
            }
        }
        let until = format!("{}T00:00:00Z", (self.now + EXCEPTION_LENGTH).strftime("%F"));
        let mut exceptions = Vec::new();
        for ((image, witness), namespaces) in self.exceptions.iter().take(MOST_LISTED) {
            let exception = json!({"images": [image.normal().to_string()], "namespaces": namespaces, "until": until, "reason": witness.reason()});
            exceptions.push(format!("  - {exception}"));
        }
        if !exceptions.is_empty() {
            remedy.push(
                "To admit them for now, add those that you know to the policy's `exceptions`:"
                    .into(),
            );
            remedy.extend(exceptions);
        }
        self.with_list("image", "of the cluster would be refused", remedy)
    }

    fn with_list(mut self, noun: &str, what: &str, remedy: Vec<String>) -> Vec<Finding> {
        if !self.refused.is_empty() {
            let mut lines: Vec<_> = self
                .refused
                .iter()
                .take(MOST_LISTED)
                .map(|(image, why)| format!("{image}: {why}"))
                .collect();
            if self.refused.len() > MOST_LISTED {
                lines.push(format!("and {} more", self.refused.len() - MOST_LISTED));
            }
            lines.extend(remedy);
            let message = format!("{} {what}", count(self.refused.len(), noun));
            self.findings
                .push(Finding::warning(Code::ImageRefused, message).help(lines.join("\n")));
        }
        self.findings
    }
}
