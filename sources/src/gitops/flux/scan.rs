//! What Flux takes from a folder that has no kustomization.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use globset::GlobMatcher;

use crate::artifact::Artifact;
use crate::gitops::planner::{Planner, in_the_tools_way};
use crate::kustomize::FILE_NAMES;
use crate::tree::pattern;
use crate::{Finding, files};

/// What source-controller leaves out of a repository that has no rule of its own, of all that might
/// be taken for a manifest.
const IGNORED: &str = ".github/\n.circleci/\n.travis.yml\n.gitlab-ci.yml\nappveyor.yml\n.drone.yml\n\
    cloudbuild.yaml\ncodeship-services.yml\ncodeship-steps.yml\n.goreleaser.yml\n.sops.yaml\n.flux.yaml";

/// A file or an overlay.
pub(super) struct Entry {
    /// From the folder that was scanned.
    pub name: PathBuf,
    /// In the checkout, resolved.
    pub path: PathBuf,
    pub is_overlay: bool,
}

pub(super) fn scan(
    artifact: &Artifact,
    folder: &Path,
    planner: &mut Planner<'_>,
) -> Result<Vec<Entry>, Finding> {
    let mut ignore = Ignore {
        root: &planner.repository.root,
        has_files: planner
            .repository
            .listing()
            .iter()
            .any(|name| Path::new(name).ends_with(".sourceignore")),
        rules: HashMap::new(),
    };
    check_records(artifact, folder, &mut ignore, planner);
    let mut entries = Vec::new();
    let mut waiting: Vec<_> = artifact
        .names_in(folder)
        .into_iter()
        .rev()
        .map(PathBuf::from)
        .collect();
    while let Some(name) = waiting.pop() {
        let at = folder.join(&name);
        let found = artifact.find_with_ignore(&at).unwrap_or_else(|why| {
            planner.warn(why);
            None
        });
        let is_passed_over = |(path, _): &(PathBuf, &str)| {
            name.ends_with(".git")
                || planner.leaves_out(path)
                || (path.is_dir() && path.is_symlink())
        };
        if found.as_ref().is_some_and(is_passed_over) {
            continue;
        }
        if let Some((path, rules)) = found.filter(|(path, _)| path.is_file()) {
            let is_manifest = path
                .extension()
                .is_some_and(|it| it == "yaml" || it == "yml");
            if is_manifest && !ignore.has(&path, rules) {
                let path = planner.repository.resolve(&path)?;
                entries.push(Entry {
                    name,
                    path,
                    is_overlay: false,
                });
            }
            continue;
        }
        let mut kept = |file: &str| {
            let (path, rules) = artifact.find_with_ignore(&at.join(file)).ok()??;
            Some(path).filter(|path| !ignore.has(path, rules))
        };
        if let Some(file) = FILE_NAMES.into_iter().find_map(&mut kept) {
            let path = planner.repository.resolve(&files::folder_of(&file))?;
            entries.push(Entry {
                name,
                path,
                is_overlay: true,
            });
        } else if kept("Chart.yaml").is_none() {
            waiting.extend(
                artifact
                    .names_in(&at)
                    .into_iter()
                    .rev()
                    .map(|it| name.join(it)),
            );
        }
    }
    Ok(entries)
}

/// Flux fails on a YAML file that is no Kubernetes object, as a record is. The compiled policy has
/// a kustomization, and so is applied.
fn check_records(
    artifact: &Artifact,
    folder: &Path,
    ignore: &mut Ignore<'_>,
    planner: &mut Planner<'_>,
) {
    let repository = planner.repository;
    for records in &repository.ours {
        let Some((at, rules)) = artifact.place_of(records) else {
            continue;
        };
        let is_an_overlay = |above: &Path| {
            FILE_NAMES
                .iter()
                .any(|name| matches!(artifact.find(&above.join(name)), Ok(Some(_))))
        };
        let mut above = at.ancestors().take_while(|above| above.starts_with(folder));
        if at.starts_with(folder)
            && !repository
                .outputs
                .iter()
                .any(|output| records.starts_with(output))
            && !above.any(is_an_overlay)
            && !ignore.has(&records.join("record.yaml"), rules)
        {
            let help =
                "name the folder in `.sourceignore`, or move it with the policy's `approvals`";
            planner.warn(in_the_tools_way("Flux", repository.shown(records), help));
        }
    }
}

/// The `.sourceignore` files of the checkout.
struct Ignore<'a> {
    root: &'a Path,
    has_files: bool,
    /// By the folder that they start from, and the text that they were given as, if not in a file.
    rules: HashMap<(PathBuf, Option<String>), Vec<Rule>>,
}

struct Rule {
    glob: GlobMatcher,
    ignores: bool,
}

impl Ignore<'_> {
    /// The last rule that matches decides. Unlike in Git, it can take back a file whose folder
    /// another rule has ignored.
    fn has(&mut self, file: &Path, own_rules: &str) -> bool {
        let folders = file
            .ancestors()
            .skip(1)
            .take_while(|it| it.starts_with(self.root));
        let mut lists = vec![(self.root.to_owned(), Some(own_rules.to_owned()))];
        lists.extend(folders.map(|folder| (folder.to_owned(), None)));
        if !self.has_files && own_rules.is_empty() {
            lists.push((self.root.to_owned(), Some(IGNORED.to_owned())));
        }
        for (folder, given) in lists {
            let rules = self
                .rules
                .entry((folder.clone(), given.clone()))
                .or_insert_with(|| {
                    let read =
                        || String::from_utf8(files::read(&folder.join(".sourceignore")).ok()?).ok();
                    given
                        .or_else(read)
                        .unwrap_or_default()
                        .lines()
                        .filter_map(rule)
                        .collect()
                });
            let path = file.strip_prefix(&folder).unwrap_or(file);
            if let Some(rule) = rules.iter().rev().find(|rule| rule.glob.is_match(path)) {
                return rule.ignores;
            }
        }
        false
    }
}

fn rule(line: &str) -> Option<Rule> {
    let line = line.trim_end();
    if line.is_empty() || line.starts_with('#') {
        return None;
    }
    let written = line.trim_start_matches('!');
    let name = written.trim_end_matches('/');
    let start = if name.contains('/') { "" } else { "**/" };
    let path = format!("{start}{}", name.trim_start_matches('/'));
    let glob = if written.ends_with('/') {
        format!("{path}/**")
    } else {
        format!("{{{path},{path}/**}}")
    };
    Some(Rule {
        glob: pattern(&glob).ok()?.compile_matcher(),
        ignores: !line.starts_with('!'),
    })
}
