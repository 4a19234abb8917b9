//! `preclear test`.

mod run;
mod suite;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use preclear_model::policy::{Policy, Rule};
use preclear_model::shape::not_one_of;
use preclear_model::{Finding, Severity, yaml};
use serde_json::json;

use self::run::Run;
use self::suite::Suite;
use crate::failure::{Exit, Result};
use crate::files;
use crate::policies::{self, Loaded, PolicyArgs, TEST_KIND};
use crate::ui::{self, Format};

/// Run a policy's own cases through the CEL that it compiles to
#[derive(clap::Args)]
#[command(after_help = "Examples:
  preclear test
  preclear test -p policies/ tests/ --format json")]
pub(crate) struct Args {
    /// Files of ImagePolicyTest documents, or folders of them. Default: those beside the policy
    #[arg(value_name = "CASES")]
    cases: Vec<PathBuf>,
    #[command(flatten)]
    policy: PolicyArgs,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Args {
    pub(crate) fn run(self) -> Result {
        let policies = policies::load_for_tests(&self.policy.policies)?;
        let (mut run, mut errors) = (Run::default(), Vec::new());
        for (file, suite) in self.suites(&policies)? {
            match tested(&file, &suite, &policies) {
                Ok(tested) => run.suite(suite, &tested)?,
                // A folder may hold the cases of a policy that this run was not given.
                Err(unknown) if self.cases.is_empty() && names_neighbours(&file, &suite) => {
                    let message = format!("{}, so these cases did not run", unknown.message);
                    ui::finding(&Finding { severity: Severity::Warning, message, ..unknown });
                }
                Err(unknown) => errors.push(unknown),
            }
        }
        if errors.is_empty() && run.outcomes.is_empty() {
            let help = format!(
                "put a document of `kind: {TEST_KIND}` beside the policy, or name its file"
            );
            errors.push(Finding::error("there are no cases, so nothing was tested").help(help));
        }
        if !errors.is_empty() {
            return Err(errors.into());
        }
        let rules = policies.iter().flat_map(|it| std::iter::repeat(&it.policy).zip(&it.rules));
        let unreached = rules
            .filter(|(policy, rule)| !run.reached.contains(&(&policy.name, rule.name.clone())));
        self.print(&run, &unreached.collect::<Vec<_>>())
    }

    fn suites(&self, policies: &[Loaded]) -> Result<Vec<(PathBuf, Suite)>> {
        let beside: BTreeSet<_> = policies.iter().map(|it| files::folder_of(&it.path)).collect();
        let places =
            if self.cases.is_empty() { Vec::from_iter(beside) } else { self.cases.clone() };
        let (mut suites, mut errors) = (Vec::new(), Vec::new());
        for place in places {
            let before = (suites.len(), errors.len());
            let in_folder = place.is_dir();
            for file in if in_folder { policies::yaml_files(&place)? } else { vec![place.clone()] }
            {
                let file = file.strip_prefix(".").unwrap_or(&file);
                if let Err(error) = read(file, in_folder, &mut suites, &mut errors) {
                    errors.push(error);
                }
            }
            if !self.cases.is_empty() && (suites.len(), errors.len()) == before {
                errors.push(Finding::error(format!("{} holds no {TEST_KIND}", place.display())));
            }
        }
        if errors.is_empty() { Ok(suites) } else { Err(errors.into()) }
    }

    fn print(&self, run: &Run<'_>, unreached: &[(&Policy, &Rule)]) -> Result {
        let failed: Vec<_> = run.outcomes.iter().filter(|it| !it.passed).collect();
        if self.format == Format::Json {
            let unreached = unreached.iter().map(|(policy, rule)| {
                let (file, line) = (rule.location.file(), rule.location.line());
                json!({"policy": policy.name, "rule": rule.name, "file": file, "line": line})
            });
            let unreached = Vec::from_iter(unreached);
            ui::json(&json!({"version": 1, "results": run.outcomes, "unreached": unreached}))?;
        } else {
            let warnings = unreached.iter().map(|(policy, rule)| {
                let message =
                    format!("no case reaches rule {:?} of policy {:?}", rule.name, policy.name);
                Finding::warning(message).at(rule.location.clone())
            });
            let findings = failed.iter().map(|it| it.failure()).chain(warnings);
            let findings: String = findings.map(|it| ui::annotated(&it)).collect();
            let (total, failed) = (run.outcomes.len(), failed.len());
            let (cases, passed) = (ui::count(total, "case"), total - failed);
            let coverage = match unreached.len() {
                0 => "Every rule was reached.".into(),
                count => format!("No case reached {}.", ui::count(count, "rule")),
            };
            ui::output(format!(
                "{findings}{cases}: {passed} passed, {failed} failed. {coverage}\n"
            ))?;
        }
        Ok(Exit::refused_if(!failed.is_empty()))
    }
}

fn read(
    file: &Path,
    in_folder: bool,
    suites: &mut Vec<(PathBuf, Suite)>,
    errors: &mut Vec<Finding>,
) -> std::result::Result<(), Finding> {
    let source = files::read_source(file)?;
    // The files beside a policy may be anything, such as templates that are not yet YAML.
    let mentions = |text| source.text().contains(text);
    if in_folder && !(mentions(TEST_KIND) || mentions("preclear.dev/v") && mentions("cases")) {
        return Ok(());
    }
    for document in yaml::documents(&source) {
        let document = document?;
        // Either sign is enough, so that one typing error cannot make cases vanish.
        if policies::kind(&document) == TEST_KIND || document.get("cases").is_some() {
            match Suite::read(&source, &document) {
                Ok(suite) => suites.push((file.into(), suite)),
                Err(findings) => errors.extend(findings),
            }
        }
    }
    Ok(())
}

/// Whether each policy that a suite names is in its folder. Otherwise the name is misspelt.
fn names_neighbours(file: &Path, suite: &Suite) -> bool {
    let beside = policies::yaml_files(&files::folder_of(file)).unwrap_or_default();
    let mut names = BTreeSet::new();
    for source in beside.iter().filter_map(|file| files::read_source(file).ok()) {
        let found =
            yaml::documents(&source).flatten().filter(|it| policies::kind(it) == "ImagePolicy");
        names.extend(found.filter_map(|it| Some(it.at("metadata.name")?.text()?.to_owned())));
    }
    suite.policies.iter().all(|(name, _)| names.contains(name))
}

/// The policies that a suite names, or else those in its folder, or else all of them.
fn tested<'a>(
    file: &Path,
    suite: &Suite,
    policies: &'a [Loaded],
) -> std::result::Result<Vec<&'a Policy>, Finding> {
    if suite.policies.is_empty() {
        let folder = |path: &Path| files::folder_of(path).canonicalize().ok();
        let is_beside = |policy: &Loaded| folder(&policy.path) == folder(file);
        let any_beside = policies.iter().any(is_beside);
        let chosen = policies.iter().filter(|it| !any_beside || is_beside(it));
        return Ok(chosen.map(|it| &it.policy).collect());
    }
    let names = Vec::from_iter(policies.iter().map(|it| it.name.as_str()));
    let named = suite.policies.iter().map(|(name, at)| {
        let found = policies.iter().find(|it| it.name == *name).map(|it| &it.policy);
        found.ok_or_else(|| not_one_of("policy", name, &names).at(at.clone()))
    });
    named.collect()
}
