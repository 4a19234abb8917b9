//! The repository, its clock, and what must hold after every step.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use preclear_engine::inputs::Input;
use preclear_engine::model::policy::Verdict;
use preclear_engine::release::{check, sync};
use preclear_engine::{Context, Manifests, Project, Signing, TrustedApprovals};
use preclear_testkit::api::pod;

use super::branches::Branch;
use crate::common::repo::Repo;

const LONGEST_LAG: SignedDuration = SignedDuration::from_hours(6 * 24);
const MOST_HOURS_A_STEP: i64 = 20;

#[derive(Clone, Copy)]
pub(super) struct Setup {
    pub retention: &'static str,
    pub passes_base: bool,
}

pub(super) struct World {
    pub repo: Repo,
    pub random: fastrand::Rng,
    pub open: Vec<Branch>,
    /// The commit of each release that could still be reverted, by app.
    pub landed: BTreeMap<String, String>,
    /// Every image that main has had, with the time when it last did.
    pub used: BTreeMap<String, Timestamp>,
    pub revoked: BTreeSet<String>,
    pub merges: u64,
    /// For names and tags that are new.
    serial: u64,
    setup: Setup,
    now: Timestamp,
    steps: Vec<String>,
}

impl World {
    pub(super) fn new(setup: Setup, seed: u64, merges: u64) -> Self {
        // `revoke` and `except` go by the real clock, so all of this must lie in the past.
        let long_ago = SignedDuration::from_hours(MOST_HOURS_A_STEP * 10 * merges as i64);
        let mut world = Self {
            repo: Repo::new(&format!("retention: {}", setup.retention)),
            random: fastrand::Rng::with_seed(seed),
            open: Vec::new(),
            landed: BTreeMap::new(),
            used: BTreeMap::new(),
            revoked: BTreeSet::new(),
            merges: 0,
            serial: 0,
            setup,
            now: Timestamp::now() - long_ago,
            steps: Vec::new(),
        };
        for (app, repository) in [("a", "web"), ("b", "web"), ("c", "api")] {
            world.deploy_new_tag(app, repository);
        }
        world.run_sync(false, None).unwrap();
        world.git("init --quiet --initial-branch main");
        world.repo.commit();
        world.note_main();
        world
    }

    pub(super) fn step(&mut self) -> Result<(), String> {
        self.now += SignedDuration::from_mins(self.random.i64(1..=MOST_HOURS_A_STEP * 60));
        self.note_main();
        self.act()?;
        self.git("switch --quiet main");
        self.note_main();
        Ok(())
    }

    pub(super) fn check_promises(&self) -> Result<(), String> {
        self.run_sync(true, None)
            .map_err(|why| format!("main fails its own check: {why}"))?;

        let running = self
            .used
            .iter()
            .filter(|(_, last)| self.now.duration_since(**last) <= LONGEST_LAG);
        let images: BTreeSet<_> = running
            .map(|(image, _)| image)
            .chain(&self.revoked)
            .collect();
        let pods: Vec<_> = images
            .iter()
            .map(|image| pod("shop", &[image]).to_string())
            .collect();
        let manifests = Manifests::new(vec![Input::from_text("pods", pods.join("\n---\n"))]);
        let (project, context) = (self.project(), Context::at(self.now));
        let trusted = TrustedApprovals::read(&project, &context).unwrap();
        let report = check::check(&trusted, &manifests, &Default::default(), &context).unwrap();
        assert_eq!(report.results.len(), images.len());
        for (image, result) in images.into_iter().zip(report.results) {
            match (self.revoked.contains(image), result.verdict) {
                (true, Verdict::Deny) if result.messages.concat().contains("is revoked") => {}
                (false, Verdict::Admit) => {}
                (true, _) => return Err(format!("{image} is not refused as revoked")),
                (false, _) => {
                    return Err(format!(
                        "the cluster still runs {image}: {:?}",
                        result.messages
                    ));
                }
            }
        }
        Ok(())
    }

    /// The example workflow's two jobs.
    pub(super) fn sync_branch(&self) -> Result<(), String> {
        self.run_sync(false, Some("main").filter(|_| self.setup.passes_base))
    }

    pub(super) fn check_merge(&self, base: &str) -> Result<(), String> {
        self.run_sync(true, Some(base).filter(|_| self.setup.passes_base))
    }

    fn run_sync(&self, check: bool, base: Option<&str>) -> Result<(), String> {
        let mut options = sync::Options {
            check,
            base: base.map(Into::into),
            ..Default::default()
        };
        if !check {
            options.signing = Signing::Key(self.repo.path("gate.key").to_str().unwrap().into());
            let mirror = format!("r.test={}", self.repo.registry.host());
            options.lookup.access.mirrors.push(mirror.parse().unwrap());
        }
        let report = sync::sync(&self.project(), &options, &Context::at(self.now))
            .map_err(|error| error.to_string())?;
        self.repo.registry.take_requests();
        let findings: Vec<_> = report
            .findings()
            .map(|finding| format!("{}: {finding}", finding.level()))
            .collect();
        // An app that was excused would pass with its release left undone.
        if report.failure.is_some() || findings.concat().contains("fails in the same way") {
            return Err(findings.join("\n"));
        }
        Ok(())
    }

    fn project(&self) -> Project {
        Project::load(&[self.repo.path("preclear.yaml")]).unwrap()
    }

    /// The image of each app that is checked out.
    pub(super) fn apps(&self) -> BTreeMap<String, String> {
        let image_in = |text: &str| {
            text.split_whitespace()
                .skip_while(|word| *word != "image:")
                .nth(1)
                .unwrap()
                .to_owned()
        };
        let files = self.repo.tree("apps").into_iter();
        files
            .map(|(name, text)| (name.replace("/app.yaml", ""), image_in(&text)))
            .collect()
    }

    fn note_main(&mut self) {
        for image in self.apps().into_values() {
            self.used.insert(image, self.now);
        }
    }

    pub(super) fn new_name(&mut self, prefix: &str) -> String {
        self.serial += 1;
        format!("{prefix}{}", self.serial)
    }

    /// Raises the tag as a bot does, and leaves any old digest beside it.
    pub(super) fn deploy_new_tag(&mut self, app: &str, repository: &str) {
        let tag = self.new_name("v");
        self.repo.publish(repository, &tag);
        let old = self.apps().remove(app).unwrap_or_default();
        let digest = old.find('@').map_or("", |at| &old[at..]);
        self.repo
            .deploy(app, &format!("r.test/{repository}:{tag}{digest}"));
    }

    pub(super) fn git(&self, arguments: &str) -> String {
        self.repo.git(arguments).exits(0).stdout.trim().into()
    }

    pub(super) fn log(&mut self, step: String) {
        self.steps.push(step);
    }

    pub(super) fn recent_steps(&self) -> String {
        self.steps[self.steps.len().saturating_sub(15)..].join("\n")
    }

    pub(super) fn summary(&self) -> String {
        let mut counts = BTreeMap::<_, usize>::new();
        for step in &self.steps {
            *counts.entry(step.split(' ').next().unwrap()).or_default() += 1;
        }
        format!(
            "{} merges, {} records left: {counts:?}",
            self.merges,
            self.repo.records().len()
        )
    }
}
