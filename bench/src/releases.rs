//! What releasing costs: `sync` after a busy week, and over many overlays.

use std::path::Path;

use preclear_testkit::api::{pod_spec, workload};
use preclear_testkit::evidence::Format;

use preclear_testkit::process::Run;
use preclear_testkit::registry::Registry;
use preclear_testkit::tools::{Set, tool};

use crate::measure::{Usage, median, row, seconds};
use crate::site::{HOST, Site};

/// By then nearly every repository has as many approvals as retention keeps.
const DAYS_TO_FILL: usize = 7;
const RELEASES_A_DAY: usize = 300;
const REPOSITORIES: usize = 400;
const OVERLAYS: usize = 200;
/// A day's releases are synced this many at a time, as a merge queue would batch them.
const RELEASES_A_SYNC: usize = 25;

/// A site with a Target and a registry.
struct Project {
    site: Site,
    registry: Registry,
}

impl Project {
    fn new(binary: &Path) -> Self {
        let site = Site::new(binary, "default", 50, 0);
        site.add_to_spec("retention: {keep: 3, days: 0}");
        site.add_target("sources: ['apps/*']");
        Self {
            site,
            registry: Registry::start(),
        }
    }

    /// Signs a new tag of an app, and gives the image's name.
    fn publish(&self, app: usize, tag: &str) -> String {
        let repository = format!("team-{}/service-{app}", app % 50);
        self.registry
            .push_signed(&repository, tag, &self.site.key, Format::Bundle);
        format!("{HOST}/{repository}")
    }

    fn sync(&self) -> Usage {
        let mut sync = self.site.sync(&self.registry, "");
        sync.env(
            "PATH",
            tool(Set::Current, "kustomize").unwrap().parent().unwrap(),
        );
        Usage::of(&sync, 0)
    }
}

fn deployment(app: usize, image: &str) -> String {
    format!(
        "{:#}\n",
        workload(
            "Deployment",
            "default",
            &format!("app-{app}"),
            pod_spec(&[image])
        )
    )
}

pub fn week(binary: &Path) {
    let release = |project: &Project, app: usize, tag: &str| {
        let image = format!("{}:{tag}", project.publish(app, tag));
        project.site.write(
            &format!("apps/app-{app}/app.json"),
            &deployment(app, &image),
        );
    };
    let mut largest = 0;
    let projects = [0, DAYS_TO_FILL].map(|days| {
        let project = Project::new(binary);
        (0..REPOSITORIES).for_each(|app| release(&project, app, "v0"));
        project.sync();
        let mut apps = fastrand::Rng::with_seed(1);
        for batch in 0..days * RELEASES_A_DAY / RELEASES_A_SYNC {
            for app in apps.choose_multiple(0..REPOSITORIES, RELEASES_A_SYNC) {
                release(&project, app, &format!("v1.{batch}"));
            }

            project.sync();
            project.registry.take_requests();
            largest = largest.max(project.site.read("out/preclear-default.1-of-1.yaml").len());
        }
        project
    });

    // The machine's speed drifts meanwhile, so the first day is measured beside the last.
    let mut times = [Vec::new(), Vec::new()];
    for app in 0..15 {
        for (project, times) in projects.iter().zip(&mut times) {
            release(project, app, "v2");
            times.push(project.sync().seconds);
        }
    }
    let [early, late] = times.map(median);
    row(
        "`sync` of one release after a week of 300 a day, over 400 repositories",
        format!(
            "{late:.2} s ({:.2}×); one object, at most {} KB of YAML",
            late / early,
            largest / 1000
        ),
        format!("on the first day {early:.2} s"),
    );
}

pub fn overlays(binary: &Path) {
    let project = Project::new(binary);
    let site = &project.site;
    let release = |app: usize, tag: &str| {
        let name = project.publish(app, tag);
        site.write(&format!("base/app-{app}/app.json"), &deployment(app, &name));
        site.write(
            &format!("base/app-{app}/kustomization.yaml"),
            "resources: [app.json]\n",
        );
        let overlay = format!(
            "resources: [../../base/app-{app}]\nimages:\n  - name: {name}\n    newTag: {tag}\n"
        );
        site.write(&format!("apps/app-{app}/kustomization.yaml"), &overlay);
    };
    (0..OVERLAYS).for_each(|app| release(app, "v1"));
    project.sync();

    let kustomize = tool(Set::Current, "kustomize").unwrap();
    let build =
        |app| Run::of(&mut site.command(&kustomize, &format!("build apps/app-{app}"))).exits(0);
    let mut ours = Vec::new();
    let mut theirs = Vec::new();
    let mut stray_requests = 0;
    for app in 0..3 {
        release(app, "v2");
        project.registry.take_requests();
        ours.push(project.sync().seconds);
        let requests = project.registry.take_requests().into_iter();
        stray_requests += requests
            .filter(|request| {
                request.target.contains("/service-")
                    && !request.target.contains(&format!("/service-{app}/"))
            })
            .count();
        theirs.push(seconds(|| (0..OVERLAYS).map(build).for_each(drop)));
    }
    let (ours, theirs) = (median(ours), median(theirs));
    row(
        "`sync` of one changed tag among 200 overlays",
        format!(
            "{ours:.2} s ({:.2}×); {stray_requests} requests about the other 199",
            ours / theirs
        ),
        format!("kustomize on each in turn: {theirs:.2} s"),
    );
}
