//! The branch that a pull request is for. Everything that excuses the change, or lets it be signed,
//! is read from there, since the change may have edited its own copy.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use preclear_model::approval::Approvals;
use preclear_model::diff::{Effect, Version, compare};
use preclear_model::policy::Retention;
use preclear_system::cleanup::TempFolder;

use crate::approvals::retention::ImageSet;
use crate::approvals::{Restored, Store};
use crate::project::documents;
use crate::project::git::Git;
use crate::release::prune::in_use;
use crate::release::state::{State, StateFile};
use crate::{Code, Context, Error, Finding, LoadedPolicy, LoadedTarget, Project, Result, files};

pub(super) struct Base {
    /// As it was given.
    pub name: String,
    /// Where the change left the branch.
    pub fork: Revision,
    /// The branch as it is now, if it has moved on since.
    tip: Option<Revision>,
    git: Git,
    /// The records that an approver had signed off at the fork, by their path in the checkout.
    trusted: HashSet<PathBuf>,
}

/// The project as one commit has it, in a temporary folder.
pub(super) struct Revision {
    folder: TempFolder,
    /// A broken branch must not stop the pull request that mends it.
    pub project: Result<Project>,
    /// By the name of their Target.
    states: BTreeMap<String, State>,
}

impl Revision {
    fn read(commit: &str, project: &Project, git: &Git) -> Result<Self> {
        let folder = TempFolder::new()
            .map_err(|error| files::io_error("write in", &std::env::temp_dir(), &error))?;
        git.export(commit, folder.path())?;
        let paths = project
            .paths
            .iter()
            .filter_map(|path| Some(folder.path().join(git.inside(path)?)));
        let documents = Error::collect(
            paths
                .filter(|path| path.exists())
                .map(|path| documents::read_path(&path)),
        );
        let project = documents
            .and_then(|files| Project::of(files.into_iter().flatten().collect(), &|_| None));

        let mut states = BTreeMap::new();
        for target in project
            .iter()
            .flat_map(|project| project.targets().unwrap_or_default())
        {
            if let Ok(file) = StateFile::read(&target.output_folder()) {
                states.insert(target.name.clone(), file.state);
            }
        }
        Ok(Self {
            folder,
            project,
            states,
        })
    }

    /// What a project admits or trusts that this revision did not.
    fn loosened_by(&self, project: &Project) -> Vec<String> {
        let Ok(earlier) = &self.project else {
            return vec!["the policy there cannot be read, so nothing can be compared".into()];
        };
        let [old, new] = [earlier, project].map(|project| {
            let policies = project.policies();
            policies
                .map(|policy| (policy, Approvals::new(policy, [])))
                .collect::<Vec<_>>()
        });
        let [old, new] = [&old, &new].map(|all| {
            all.iter()
                .map(|(policy, approvals)| Version { policy, approvals })
                .collect::<Vec<_>>()
        });
        let loosenings = compare(&old, &new)
            .into_iter()
            .filter(|change| change.effect == Effect::Loosens);
        loosenings
            .map(|it| {
                format!(
                    "policy {:?}: {} {} {}",
                    it.policy, it.noun, it.subject, it.what
                )
            })
            .collect()
    }
}

impl Base {
    pub(super) fn read(name: &str, project: &Project) -> Result<Self> {
        let no_history = |why: String| {
            let error = Finding::error(
                Code::InvalidUsage,
                format!("cannot find where this branch left {name}: {why}"),
            );
            error.help("fetch that branch and the history of both, as `fetch-depth: 0` or `GIT_DEPTH: 0` does")
        };
        let git = project
            .git()
            .ok_or_else(|| no_history("this is no Git checkout".into()))?;
        if let Some(outside) = project.paths.iter().find(|path| git.inside(path).is_none()) {
            let message = format!(
                "{} is outside the checkout, so {name} does not have it",
                outside.display()
            );
            return Err(Finding::error(Code::InvalidUsage, message).into());
        }
        expect_to_write_inside(project, &git)?;
        let tip = git.commit(name).map_err(|why| no_history(why.text()))?;
        let fork = git
            .fork_from(&tip)
            .map_err(|_| no_history("they share no commit that is here".into()))?;
        let tip = if tip == fork {
            None
        } else {
            Some(Revision::read(&tip, project, &git)?)
        };
        Ok(Self {
            name: name.into(),
            fork: Revision::read(&fork, project, &git)?,
            tip,
            git,
            trusted: HashSet::new(),
        })
    }

    /// A Target's state where the change began.
    pub(super) fn state(&self, target: &str) -> Option<&State> {
        self.fork.states.get(target)
    }

    /// A message without the place of the checkout, or of the fork's copy of it.
    pub(super) fn without_place(&self, message: &str) -> String {
        let [fork, current] = [self.fork.folder.path(), Path::new(".")]
            .map(|folder| files::identity(folder).join(""));
        let in_checkout = message.replace(
            &*fork.to_string_lossy(),
            &self.git.top.join("").to_string_lossy(),
        );
        in_checkout.replace(&*current.to_string_lossy(), "")
    }

    /// The images that the branch uses, and those that its clusters may still run.
    pub(super) fn keeps(&self, policy: &LoadedPolicy, now: Timestamp) -> ImageSet {
        let retention = policy.retention.unwrap_or(Retention { keep: 0, days: 0 });
        let at_fork = self
            .fork
            .states
            .values()
            .flat_map(State::iter)
            .map(|(.., pins)| pins);
        let mut images = in_use(&[], at_fork.filter(|_| retention.days > 0), retention, now);
        let states = self
            .tip
            .iter()
            .chain([&self.fork])
            .flat_map(|revision| revision.states.values());
        images.add(
            states
                .flat_map(State::iter)
                .flat_map(|(.., pins)| pins.now()),
        );
        images
    }

    /// Reads the fork's records, and gives the files of those that the change must not have deleted.
    pub(super) fn lost_records(
        &mut self,
        store: &Store<'_>,
        context: &Context<'_>,
    ) -> Result<Restored> {
        let mut restored = Restored::new();
        let Ok(earlier) = self
            .fork
            .project
            .as_ref()
            .map_err(Clone::clone)
            .and_then(|it| Store::read_damaged(it, context))
        else {
            return Ok(restored);
        };
        for theirs in &earlier.records {
            let paths = theirs
                .stored()
                .filter_map(|stored| stored.path.strip_prefix(self.fork.folder.path()).ok());
            self.trusted.extend(paths.map(Into::into));
            if let Some(policy) = store.project.named(&theirs.policy.name) {
                restored.extend(
                    store[policy.id].lost_records(theirs, &self.keeps(policy, context.now))?,
                );
            }
        }
        Ok(restored)
    }

    /// Whether a record was trusted at the fork. Its name is the hash of its content.
    pub(super) fn trusts(&self, record: &Path) -> bool {
        self.git
            .inside(record)
            .is_some_and(|path| self.trusted.contains(&path))
    }

    /// Fails if the run would approve something under a policy that nobody has reviewed.
    ///
    /// What the branch approves already may be signed again. Otherwise a looser rule, which can make
    /// approvals stale, could never merge.
    pub(super) fn expect_may_sign(&self, store: &Store<'_>) -> Result<()> {
        let mut to_sign = store.records.iter().flat_map(|records| records.to_sign());
        if to_sign.all(|replaced| replaced.is_some_and(|path| self.trusts(path))) {
            return Ok(());
        }
        let loosenings = self.fork.loosened_by(store.project);
        let is_merged = self
            .tip
            .as_ref()
            .is_some_and(|tip| tip.loosened_by(store.project).is_empty());
        if loosenings.is_empty() || is_merged {
            return Ok(());
        }
        let message = format!(
            "this change loosens the policy of {}, so nothing new is signed for it",
            self.name
        );
        let help = format!(
            "{}\nMerge that in a pull request of its own, and then release.",
            loosenings.join("\n")
        );
        Err(Error::refused([
            Finding::error(Code::CannotSign, message).help(help)
        ]))
    }
}

/// A pull request chooses these folders, and the job that syncs it may have a key.
fn expect_to_write_inside(project: &Project, git: &Git) -> Result<()> {
    let outputs = project.targets()?.iter().map(LoadedTarget::output_folder);
    let records = project.policies().map(LoadedPolicy::records_folder);
    let is_its_own = |path: PathBuf| !path.iter().any(|name| name == ".." || name == ".git");
    for folder in outputs.chain(records) {
        if !git.inside(&folder).is_some_and(is_its_own) {
            let message = format!(
                "{} is not among the checkout's files, so a pull request cannot write it",
                folder.display()
            );
            let help =
                "keep each Target's `output` and each policy's `approvals` in the repository";
            return Err(Finding::error(Code::InvalidUsage, message)
                .help(help)
                .into());
        }
    }
    Ok(())
}
