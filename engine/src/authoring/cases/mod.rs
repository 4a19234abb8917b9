//! Runs a policy's own cases through the CEL that it compiles to. It needs no approval, key or network.

mod placeholders;
mod run;
mod suite;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use preclear_model::policy::Policy;
use preclear_model::shape::not_one_of;
use preclear_model::{Location, Severity, yaml};

pub use self::run::Outcome;
use self::run::Run;
use self::suite::Suite;
use crate::project::documents::{self, POLICY_KIND, TEST_KIND};
use crate::{Code, Coded, Context, Error, Finding, LoadedPolicy, Project, Result, files};

pub struct Report {
    pub outcomes: Vec<Outcome>,
    /// The rules that decided no case's image.
    pub unreached: Vec<UnreachedRule>,
}

/// A rule that no case reaches.
pub struct UnreachedRule {
    pub policy: String,
    pub rule: String,
    pub location: Location,
}

impl UnreachedRule {
    pub fn warning(&self) -> Finding {
        let Self { rule, policy, .. } = self;
        let message = format!("no case reaches rule {rule:?} of policy {policy:?}");
        Finding::warning(Code::NotTested, message).at(self.location.clone())
    }
}

/// Runs the `ImagePolicyTest` documents in `cases`, or with none those beside the policies.
pub fn run(policy_paths: &[PathBuf], cases: &[PathBuf], context: &Context<'_>) -> Result<Report> {
    let project = Project::of(documents::read(policy_paths)?, &|path| {
        stand_in_key(path, context)
    })?;
    let mut run = Run::default();
    let mut errors = Vec::new();
    for (file, mut suite) in suites(&project, cases)? {
        match policies_under_test(&file, &suite, &project) {
            Ok(tested) => {
                placeholders::fill(&mut suite, &tested, context)?;
                run.suite(suite, &tested, context.now)?;
            }
            // A folder may hold the cases of a policy that this run was not given.
            Err(unknown) if cases.is_empty() && names_neighbours(&file, &suite) => {
                let mut warning = unknown.with_code(Code::NotTested);
                warning.message += ", so these cases did not run";
                context.remark(warning.with_severity(Severity::Warning));
            }
            Err(unknown) => errors.push(unknown),
        }
    }
    if errors.is_empty() && run.outcomes.is_empty() {
        let help =
            format!("put a document of `kind: {TEST_KIND}` beside the policy, or name its file");
        let message = "there are no cases, so nothing was tested";
        errors.push(Finding::error(Code::NothingChecked, message).help(help));
    }
    Error::all(errors)?;

    let mut unreached = Vec::new();
    for policy in project.policies() {
        for rule in &policy.rules {
            if !run.reached.contains(&(&policy.name, rule.name.clone())) {
                unreached.push(UnreachedRule {
                    policy: policy.name.clone(),
                    rule: rule.name.clone(),
                    location: rule.location.clone(),
                });
            }
        }
    }
    Ok(Report {
        outcomes: run.outcomes,
        unreached,
    })
}

/// Cases check no signature, so they can run before a policy's keys and certificates exist.
fn stand_in_key(path: &Path, context: &Context<'_>) -> Option<String> {
    if !matches!(path.extension()?.to_str()?, "pub" | "crt" | "cer" | "pem") {
        return None;
    }
    let message = format!(
        "{} is missing, which the cases can do without. A rule or an approver that names its signer needs it.",
        path.display()
    );
    context.remark(Finding::note(Code::NotTested, message));
    // It holds a key and then a certificate, and each reader passes over the other.
    Some(include_str!("stand_in.pem").into())
}

/// Each suite, with the file that holds it.
fn suites(project: &Project, cases: &[PathBuf]) -> Result<Vec<(PathBuf, Suite)>> {
    let mut places = cases.to_vec();
    if cases.is_empty() {
        places.extend(project.policies().map(|it| files::folder_of(&it.path)));
        places.sort();
        places.dedup();
    }
    let mut suites = Vec::new();
    let mut errors = Vec::new();
    for place in places {
        let before = suites.len() + errors.len();
        let in_folder = place.is_dir();
        let files = if in_folder {
            documents::yaml_files(&place)?
        } else {
            vec![place.clone()]
        };
        for file in &files {
            let file = file.strip_prefix(".").unwrap_or(file);
            match read(file, in_folder) {
                Ok(read) => suites.extend(read.into_iter().map(|suite| (file.into(), suite))),
                Err(error) => errors.push(error),
            }
        }
        if !cases.is_empty() && suites.len() + errors.len() == before {
            let message = format!("{} holds no {TEST_KIND}", place.display());
            errors.push(Finding::error(Code::InvalidCases, message).into());
        }
    }
    Error::all(errors)?;
    Ok(suites)
}

fn read(file: &Path, in_folder: bool) -> Result<Vec<Suite>> {
    let source = files::read_source(file)?;
    // The files beside a policy may be anything, such as templates that are not yet YAML.
    let mentions = |text| source.text().contains(text);
    let may_hold_cases = mentions(TEST_KIND) || (mentions("preclear.dev/v") && mentions("cases"));
    if in_folder && !may_hold_cases {
        return Ok(Vec::new());
    }
    let mut suites = Vec::new();
    let mut errors = Vec::new();
    for document in yaml::documents(&source) {
        match document {
            // Either sign is enough, so that one typing error cannot make cases vanish.
            Ok(document)
                if documents::kind(&document) == TEST_KIND || document.get("cases").is_some() =>
            {
                match Suite::read(&source, &document) {
                    Ok(suite) => suites.push(suite),
                    Err(findings) => errors.extend(findings),
                }
            }
            Ok(_) => {}
            Err(finding) => errors.push(finding),
        }
    }
    if errors.is_empty() {
        Ok(suites)
    } else {
        Err(Error::invalid(Code::InvalidCases, errors))
    }
}

/// Whether each policy that a suite names is in its folder. Otherwise the name is misspelt.
fn names_neighbours(file: &Path, suite: &Suite) -> bool {
    let beside = documents::yaml_files(&files::folder_of(file)).unwrap_or_default();
    let mut names = BTreeSet::new();
    for source in beside.iter().flat_map(|file| files::read_source(file)) {
        for document in yaml::documents(&source).flatten() {
            if documents::kind(&document) == POLICY_KIND {
                let name = document.at("metadata.name").and_then(yaml::Node::text);
                names.extend(name.map(String::from));
            }
        }
    }
    suite.policies.iter().all(|(name, _)| names.contains(name))
}

/// The policies that a suite names, or else those in its folder, or else all of them.
fn policies_under_test<'a>(
    file: &Path,
    suite: &Suite,
    project: &'a Project,
) -> Result<Vec<&'a Policy>, Finding> {
    if suite.policies.is_empty() {
        let folder = |path: &Path| files::identity(&files::folder_of(path));
        let is_beside = |policy: &LoadedPolicy| folder(&policy.path) == folder(file);
        let any_is_beside = project.policies().any(is_beside);
        let chosen = project
            .policies()
            .filter(|policy| !any_is_beside || is_beside(policy));
        return Ok(chosen.map(|loaded| &loaded.policy).collect());
    }
    let names: Vec<_> = project.policies().map(|it| it.name.as_str()).collect();
    let named = suite.policies.iter().map(|(name, location)| {
        let found = project.named(name).map(|loaded| &loaded.policy);
        found
            .ok_or_else(|| not_one_of("policy", name, &names).at(location.clone()))
            .coded(Code::InvalidCases)
    });
    named.collect()
}
