//! What could not be rendered or seen. Where a policy enforces it is an error, until a Target's
//! `accept` names it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use preclear_model::Severity;
use preclear_model::policy::Mode;
use preclear_model::target::{Accept, UNSEEN};
use preclear_sources::Unit;
use preclear_workloads::{Object, Overlooked};

use crate::{Code, Finding, LoadedPolicy, LoadedTarget, Project};

/// One finding, on one source or object.
#[derive(Debug)]
pub(crate) struct Unseen {
    pub finding: Finding,
    /// The name that an `accept` for it is printed with.
    subject: String,
    /// The same for all that are reported as one.
    cause: String,
    /// The name of the Target whose `accept` could take it.
    target: Option<String>,
    /// For a guess from plain text, the entry of `imagePaths` that settles it, and the image.
    guess: Option<(String, String)>,
}

impl Unseen {
    /// The finding keeps its severity.
    pub(crate) fn new(subject: String, finding: Finding) -> Self {
        Self {
            cause: finding.message.replacen(&subject, "", 1),
            finding,
            subject,
            target: None,
            guess: None,
        }
    }

    pub(crate) fn in_object(object: &Object, finding: Finding) -> Self {
        Self::new(object.to_string(), finding)
    }

    /// What a source's own findings say that it lacks.
    pub(crate) fn in_source(unit: &Unit, target: &LoadedTarget) -> Vec<Self> {
        let findings = unit.findings().into_iter().filter(is_unseen);
        findings
            .map(|finding| Self::new(unit.name.clone(), finding).under(&target.policies()))
            .collect()
    }

    /// An error, if one of these policies enforces.
    pub(crate) fn under(mut self, policies: &[&LoadedPolicy]) -> Self {
        if policies.iter().any(|policy| policy.mode == Mode::Enforce) {
            self.finding.severity = Severity::Error;
        }
        self
    }

    pub(crate) fn caused_by(self, cause: String) -> Self {
        Self { cause, ..self }
    }

    /// All guesses about one object, or about one custom kind, are reported as one.
    pub(crate) fn guessed_in(object: &Object, overlooked: Overlooked) -> Self {
        let cause = if object.group().contains('.') {
            format!("{} of {}", object.kind(), object.group())
        } else {
            format!("{} {}", object.kind(), object.name())
        };
        let image = overlooked.images.first().cloned().unwrap_or_default();
        Self {
            cause,
            guess: Some((overlooked.entry.to_string(), image)),
            ..Self::in_object(object, overlooked.finding)
        }
    }
}

/// Whether a source's finding is about what it hides. An error that it has anyway is not.
pub(crate) fn is_unseen(finding: &Finding) -> bool {
    UNSEEN.contains(&finding.code) && !finding.is_error()
}

pub(crate) fn is_accepted(code: Code, names: &[&str], accept: &[Accept]) -> bool {
    let covers = |entry: &Accept| names.iter().any(|name| entry.covers(code, name));
    accept.iter().any(covers)
}

/// Takes out what a Target accepts, and gives its number. `source` has the names of the source
/// that holds the objects.
pub(crate) fn accept(all: &mut Vec<Unseen>, source: &[&str], target: &LoadedTarget) -> usize {
    let before = all.len();
    all.retain_mut(|unseen| {
        unseen.target.get_or_insert_with(|| target.name.clone());
        let names = [source, &[unseen.subject.as_str()]].concat();
        !is_accepted(unseen.finding.code, &names, &target.accept)
    });
    before - all.len()
}

/// For a job that only approves, and so promises nothing about what runs.
pub(crate) fn warnings(mut all: Vec<Unseen>, project: &Project) -> Vec<Finding> {
    for target in project.targets().unwrap_or_default() {
        accept(&mut all, &[], target);
    }
    for unseen in &mut all {
        unseen.finding.severity = Severity::Warning;
    }
    report(all)
}

/// One finding for each cause, in the order in which they were met.
pub(crate) fn report(all: Vec<Unseen>) -> Vec<Finding> {
    let mut positions = HashMap::new();
    let mut groups: Vec<Vec<Unseen>> = Vec::new();
    for unseen in all {
        let key = (
            unseen.finding.code,
            unseen.finding.is_error(),
            unseen.cause.clone(),
        );
        let position = *positions.entry(key).or_insert(groups.len());
        match groups.get_mut(position) {
            Some(group) => group.push(unseen),
            None => groups.push(vec![unseen]),
        }
    }
    groups.iter().map(|group| as_one(group)).collect()
}

fn as_one(group: &[Unseen]) -> Finding {
    let mut finding = group[0].finding.clone();
    let subjects: BTreeSet<_> = group.iter().map(|unseen| &unseen.subject).collect();
    let guesses: BTreeMap<_, _> = group.iter().filter_map(|it| it.guess.clone()).collect();
    let count = subjects.len().max(guesses.len());
    if count > 1 {
        finding.message += &format!(" (and {} more like it)", count - 1);
    }
    if guesses.len() > 1 {
        let mut help = "add these to the policy's `imagePaths`, with `ignore: true` where no Pod runs the image:".to_owned();
        for (entry, image) in guesses {
            help += &format!("\n- {entry}  # {image}");
        }
        finding.help = Some(help);
    }
    let targets: BTreeSet<_> = group.iter().filter_map(|it| it.target.as_ref()).collect();
    // A guess has its own way to be silenced. So has most else, in a project with no Target.
    let has_another_way = finding
        .help
        .as_ref()
        .is_some_and(|it| it.contains("`imagePaths`"));
    if has_another_way && (targets.is_empty() || !finding.is_error()) {
        return finding;
    }
    let whose = match targets.len() {
        0 => "a Target".into(),
        _ => {
            let names: Vec<_> = targets
                .iter()
                .map(|name| format!("Target {name:?}"))
                .collect();
            names.join(" and ")
        }
    };
    let mut help = finding.help.map(|help| help + "\n").unwrap_or_default();
    help += &format!("To go on without seeing it, add to the `accept` of {whose}:");
    for subject in subjects {
        let subject = serde_json::Value::from(subject.as_str());
        help += &format!(
            "\n- {{code: {}, in: {subject}, reason: Say why this is safe.}}",
            finding.code
        );
    }
    Finding {
        help: Some(help),
        ..finding
    }
}
