//! `sync` on a Flux repository of 100 HelmReleases, beside rendering each of them once.

mod chart;

use std::path::{Path, PathBuf};

use preclear_testkit::evidence::Format;
use preclear_testkit::process::Run;
use preclear_testkit::registry::{Registry, Response};
use preclear_testkit::tools::{Set, tool};

use self::chart::{Chart, Shape};
use crate::measure::{Usage, row};
use crate::site::{HOST, Site};

const RELEASES: usize = 100;
/// So many have a Flux Kustomization each. The others share one overlay.
const ON_THEIR_OWN: usize = 50;
const ROUNDS: usize = 3;
/// Their charts have a second version.
const UPGRADED: [usize; ROUNDS] = [1, 2, 55];
const RETAGGED: [usize; ROUNDS] = [3, 6, 54];

const TARGET: &str = "---\napiVersion: preclear.dev/v1\nkind: Target\nmetadata: {name: prod}
spec: {sources: [cluster], output: out, kubernetes: 1.34.3}\n";

struct Repository {
    site: Site,
    registry: Registry,
    tools: PathBuf,
}

pub fn run(binary: &Path) {
    let repository = Repository::new(binary);
    let renders = repository.site.path(".cache/preclear/renders");
    let forget = || std::fs::remove_dir_all(&renders).unwrap();
    // It fetches the charts, which no row counts.
    repository.preclear("sync --check", 1);

    let baseline = repository.render_each();
    let report = |work: &str, (usage, renders): (Usage, usize)| {
        let ours = format!(
            "{:.2} s ({:.3}×), {:.2} s of processor time ({:.3}×), {:.0} MB; {renders} renders",
            usage.seconds,
            usage.seconds / baseline.seconds,
            usage.processor_seconds,
            usage.processor_seconds / baseline.processor_seconds,
            usage.megabytes,
        );
        let theirs = format!(
            "rendering each once: {:.1} s, {:.1} s of processor time",
            baseline.seconds, baseline.processor_seconds
        );
        row(work, ours, theirs);
    };
    let sync = || repository.preclear("sync --signing-key key.key", 0);
    let check = || repository.preclear("sync --check", 0);

    forget();
    report("The first `sync`, which pins 100 HelmReleases", sync());
    forget();
    report("`sync --check` with an empty cache", check());
    report(
        "`sync --check` with nothing changed",
        typical([(); ROUNDS].map(|()| check())),
    );
    // As a bot would, it leaves each digest where it stands.
    let raise = |number, old: &str, new: &str| {
        let file = release_file(Chart(number));
        let text = std::fs::read_to_string(repository.site.path(&file)).unwrap();
        assert!(text.contains(old), "{text}");
        repository.site.write(&file, &text.replacen(old, new, 1));
        sync()
    };
    report(
        "`sync` of one raised tag",
        typical(RETAGGED.map(|it| raise(it, "tag: v1", "tag: v2"))),
    );
    report(
        "`sync` of one raised chart version, with its download",
        typical(UPGRADED.map(|it| raise(it, "1.0.0", "2.0.0"))),
    );
}

/// The run with the median time, and the most renders of any.
fn typical(mut runs: [(Usage, usize); ROUNDS]) -> (Usage, usize) {
    runs.sort_by(|one, other| one.0.seconds.total_cmp(&other.0.seconds));
    let most_renders = runs.iter().map(|(_, renders)| *renders).max().unwrap();
    (runs[ROUNDS / 2].0, most_renders)
}

fn folder(chart: Chart) -> String {
    if chart.0 < ON_THEIR_OWN {
        format!("apps/{}", chart.name())
    } else {
        "platform".into()
    }
}

fn release_file(chart: Chart) -> String {
    format!("{}/{}.yaml", folder(chart), chart.name())
}

fn values(chart: Chart) -> String {
    let mut values = "object0: {enabled: true}\n".to_owned();
    if chart.shape() == Shape::OwnTags {
        for part in 0..chart.repositories().len() {
            values += &format!("part{part}:\n  image:\n    tag: v1\n");
        }
    }
    values
}

fn flux_kustomization(folder: &str) -> String {
    format!(
        "---\napiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization
metadata: {{name: {}, namespace: default}}
spec: {{path: ./{folder}, sourceRef: {{kind: GitRepository, name: flux-system}}}}\n",
        folder.replace('/', "-")
    )
}

impl Repository {
    fn new(binary: &Path) -> Self {
        let repository = Self {
            site: Site::new(binary, "default", 50, 0),
            registry: Registry::start(),
            tools: tool(Set::Current, "helm").unwrap().parent().unwrap().into(),
        };
        let site = &repository.site;
        let policy = std::fs::read_to_string(site.path("preclear.yaml")).unwrap();
        site.write("preclear.yaml", &(policy + TARGET));

        let mut cluster = format!(
            "apiVersion: source.toolkit.fluxcd.io/v1\nkind: HelmRepository
metadata: {{name: charts, namespace: default}}\nspec: {{url: 'http://{}/packed'}}\n",
            repository.registry.host()
        );
        cluster += &flux_kustomization("platform");
        let mut platform = "resources:\n".to_owned();
        for chart in (0..RELEASES).map(Chart) {
            repository.publish(chart, 1);
            repository.write_release(chart);
            let resource = format!("- {}.yaml\n", chart.name());
            if chart.0 < ON_THEIR_OWN {
                cluster += &flux_kustomization(&folder(chart));
                site.write(
                    &format!("{}/kustomization.yaml", folder(chart)),
                    &format!("resources:\n{resource}"),
                );
            } else {
                platform += &resource;
            }
        }
        site.write("platform/kustomization.yaml", &platform);
        site.write("cluster/flux.yaml", &cluster);
        site.write("cluster/kustomization.yaml", "resources: [flux.yaml]\n");
        for number in UPGRADED.into_iter().chain(RETAGGED) {
            repository.publish(Chart(number), 2);
        }
        repository.serve_charts();
        repository
    }

    /// Writes one version of a chart, and signs its images.
    fn publish(&self, chart: Chart, version: usize) {
        for (name, text) in chart.files(version) {
            self.site
                .write(&format!("charts/{version}/{}/{name}", chart.name()), &text);
        }
        for repository in chart.repositories() {
            self.registry.push_signed(
                &repository,
                &format!("v{version}"),
                &self.site.key,
                Format::Bundle,
            );
        }
    }

    fn serve_charts(&self) {
        self.site.write(
            "pack.sh",
            "helm package --destination packed charts/*/* && helm repo index packed",
        );
        Run::of(&mut self.shell("pack.sh")).exits(0);
        let root = self.site.root().to_owned();
        self.registry.intercept(move |request, response| {
            match request.target.strip_prefix("/packed/") {
                Some(name) => {
                    Response::new(200, std::fs::read(root.join("packed").join(name)).unwrap())
                }
                None => response,
            }
        });
    }

    fn write_release(&self, chart: Chart) {
        let name = chart.name();
        let release = format!(
            "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease
metadata: {{name: {name}, namespace: default}}
spec:
  chart:
    spec: {{chart: {name}, version: 1.0.0, sourceRef: {{kind: HelmRepository, name: charts}}}}
  values:
    {}\n",
            values(chart).trim_end().replace('\n', "\n    ")
        );
        self.site.write(&release_file(chart), &release);
    }

    fn shell(&self, script: &str) -> std::process::Command {
        let mut shell = self
            .site
            .command(Path::new("/bin/sh"), &format!("-e {script}"));
        shell.env("PATH", &self.tools);
        shell
    }

    /// Builds each overlay and renders each release, in turn and from charts that are unpacked.
    fn render_each(&self) -> Usage {
        let mut script =
            "for folder in cluster platform apps/*; do kustomize build $folder >/dev/null; done\n"
                .to_owned();
        for chart in (0..RELEASES).map(Chart) {
            let name = chart.name();
            self.site
                .write(&format!("values/{name}.yaml"), &values(chart));
            script += &format!(
                "helm template {name} charts/1/{name} --values values/{name}.yaml >/dev/null\n"
            );
        }
        self.site.write("render.sh", &script);
        Usage::of(&self.shell("render.sh"), 0)
    }

    /// What a run takes, and how often it has helm or kustomize render.
    fn preclear(&self, arguments: &str, code: i32) -> (Usage, usize) {
        let mut command = self.site.preclear(&format!(
            "{arguments} --verbose --mirror {HOST}={}",
            self.registry.host()
        ));
        let (usage, run) = Usage::with_output(command.env("PATH", &self.tools), code);
        let starts = [r#"running helm "template""#, r#"running kustomize "build""#];
        (
            usage,
            starts.iter().map(|it| run.stderr.matches(it).count()).sum(),
        )
    }
}
