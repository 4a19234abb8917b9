//! What releasing costs: `sync` over a month and over many overlays, and `compile` from records.

use std::path::Path;

use preclear_model::approval::Entry;
use preclear_testkit::api::{pod_spec, workload};
use preclear_testkit::evidence::Format;
use preclear_testkit::keys::Key;
use preclear_testkit::process::Run;
use preclear_testkit::registry::Registry;
use preclear_testkit::tools::{Set, tool};
use preclear_testkit::{lock, records};

use crate::measure::{Usage, median, row, seconds};
use crate::site::{HOST, Site, image};

const DAYS: usize = 30;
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
        let target = "apiVersion: preclear.dev/v1\nkind: Target\nmetadata: {name: prod}\nspec: {sources: ['apps/*'], output: out}\n";
        site.write(
            "preclear.yaml",
            &format!(
                "{}  retention: {{keep: 3, days: 0}}\n---\n{target}",
                read(&site, "preclear.yaml")
            ),
        );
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
        let mut sync = self.site.preclear(&format!(
            "sync --signing-key key.key --mirror {HOST}={}",
            self.registry.host()
        ));
        sync.env(
            "PATH",
            tool(Set::Current, "kustomize").unwrap().parent().unwrap(),
        );
        Usage::of(&sync, 0)
    }
}

fn read(site: &Site, name: &str) -> String {
    std::fs::read_to_string(site.path(name)).unwrap()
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

pub fn month(binary: &Path) {
    let release = |project: &Project, app: usize, tag: &str| {
        let image = format!("{}:{tag}", project.publish(app, tag));
        project.site.write(
            &format!("apps/app-{app}/app.json"),
            &deployment(app, &image),
        );
    };
    let mut largest = 0;
    let projects = [0, DAYS_TO_FILL, DAYS].map(|days| {
        let project = Project::new(binary);
        (0..REPOSITORIES).for_each(|app| release(&project, app, "v0"));
        project.sync();
        let mut apps = fastrand::Rng::with_seed(1);
        for batch in 0..days * RELEASES_A_DAY / RELEASES_A_SYNC {
            for app in apps.choose_multiple(0..REPOSITORIES, RELEASES_A_SYNC) {
                release(&project, app, &format!("v1.{batch}"));
            }
            // It fails if the output does not fit one client-side object.
            project.sync();
            project.registry.take_requests();
            largest = largest.max(read(&project.site, "out/preclear-default.1-of-1.yaml").len());
        }
        project
    });

    // The machine's speed drifts over a month of syncs, so earlier days are measured beside the last.
    let mut times = [Vec::new(), Vec::new(), Vec::new()];
    for app in 0..45 {
        for (project, times) in projects.iter().zip(&mut times) {
            release(project, app, "v2");
            times.push(project.sync().seconds);
        }
    }
    let [early, filled, late] = times.map(median);
    row(
        "`sync` of one release after 30 days of 300, over 400 repositories",
        format!(
            "{late:.2} s ({:.2}×); one object, at most {} KB",
            late / early,
            largest / 1000
        ),
        format!("on the first day {early:.2} s; after {DAYS_TO_FILL} days {filled:.2} s"),
        Some(("one object, at most 1.2×", late / early <= 1.2)),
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
        Some((
            "at most 1.5×, and no such request",
            ours / theirs <= 1.5 && stray_requests == 0,
        )),
    );
}

pub fn records(binary: &Path) {
    let site = |approvals| {
        let site = Site::new(binary, "default", 50, approvals);
        site.compile("");
        site
    };
    let sites = [10_000, 10_000, 50_000, 10_000].map(site);
    let entries = take_entries(&sites[0], 10_000);
    lock::write(&sites[0].path("preclear.lock"), &entries, &sites[0].key);
    // As when each was a release of its own.
    for entry in take_entries(&sites[3], 10_000) {
        let folder = sites[3].path("approvals/default");
        let record = records::add_unsigned(&folder, &entry, "key");
        records::sign_off(&folder, &[record], &sites[3].key, records::SIGN_OFF);
    }
    let [lock, small, large, separate] = sites.each_ref().map(|site| {
        move || {
            std::fs::remove_dir_all(site.path("out")).unwrap();
            Usage::of(&site.preclear("compile -o out"), 0)
        }
    });
    let [lock, small, large, separate] = Usage::compare(5, [&lock, &small, &large, &separate]);
    for (work, usage) in [
        ("under one sign-off", small),
        ("with a sign-off each", separate),
    ] {
        let ratio = usage.seconds / lock.seconds;
        let work = format!("`compile` from 10,000 records {work}");
        row(
            &work,
            format!("{usage} ({ratio:.1}×)"),
            format!("from one lock: {lock}"),
            Some(("at most 5×", ratio <= 5.0)),
        );
    }
    let ratio = large.seconds / small.seconds;
    row(
        "`compile` from 50,000 records",
        format!("{large} ({ratio:.1}×)"),
        format!("from 10,000: {small}"),
        Some(("in proportion: at most 6×", ratio <= 6.0)),
    );
}

/// Deletes a site's records, of which it has so many, and gives their entries.
fn take_entries(site: &Site, count: usize) -> Vec<Entry> {
    std::fs::remove_dir_all(site.path("approvals")).unwrap();
    site.entries(&(0..count).map(image).collect::<Vec<_>>())
}

/// Each lock has an approver of its own, and every lock is checked against the policy's approvers.
pub fn locks(binary: &Path) {
    let sites = [50, 500].map(|count| {
        let site = Site::new(binary, "default", 50, count);
        let mut signers = String::new();
        let mut approvers = String::new();
        for (number, entry) in take_entries(&site, count).iter().enumerate() {
            let key = Key::generate();
            site.write(&format!("keys/{number}.pub"), &key.public_pem());
            lock::write(
                &site.path(&format!("locks/{number}.lock")),
                std::slice::from_ref(entry),
                &key,
            );
            signers += &format!("a{number}: {{key: keys/{number}.pub}}, ");
            approvers += &format!("a{number}, ");
        }
        let policy = read(&site, "preclear.yaml")
            .replace(
                "signers: {",
                &format!("locks: [locks/]\n  signers: {{{signers}"),
            )
            .replace("approvers: [", &format!("approvers: [{approvers}"));
        site.write("preclear.yaml", &policy);
        site
    });
    let [small, large] = sites
        .each_ref()
        .map(|site| move || Usage::of(&site.preclear("compile -o out"), 0));
    let [small, large] = Usage::compare(5, [&small, &large]);
    let ratio = large.seconds / small.seconds;
    row(
        "`compile` from 500 locks with an approver each",
        format!("{large} ({ratio:.1}×)"),
        format!("from 50: {small}"),
        Some(("at most 12×", ratio <= 12.0)),
    );
}
