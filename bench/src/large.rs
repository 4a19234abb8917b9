//! `sync` of sources that are large: in bytes, and in the tags of one repository.

use std::path::Path;

use preclear_model::image::Digest;
use preclear_testkit::evidence::Format;
use preclear_testkit::process::Run;
use preclear_testkit::registry::Registry;

use crate::manifests::{deployments, tagged};
use crate::measure::{Usage, row};
use crate::site::{HOST, REPOSITORIES, Site};

const BYTES: usize = 20_000_000;

pub fn run(binary: &Path) {
    memory(binary);
    let [few, many] = [20, 200].map(|tags| state_after_a_release(binary, tags));
    row(
        "`pins.txt` after 200 tags of one repository in one source are all raised",
        format!("{:.1} KB ({:.1}×)", many / 1e3, many / few),
        format!("20 tags: {:.1} KB", few / 1e3),
    );
}

fn memory(binary: &Path) {
    let (site, registry) = (Site::new(binary, "default", 50, 0), Registry::start());
    for n in 0..REPOSITORIES {
        let image = tagged(n);
        let (repository, tag) = image[HOST.len() + 1..].split_once(':').unwrap();
        registry.push_signed(repository, tag, &site.key, Format::Bundle);
    }
    site.add_target("sources: [all.yaml]");
    let count = BYTES / (deployments(1_000, tagged).len() / 1_000);
    let sync = |count| {
        site.write("all.yaml", &deployments(count, tagged));
        ["", "--check"].map(|flags| Usage::of(&site.sync(&registry, flags), 0))
    };
    // The first run approves the images, so that the others only pin them.
    sync(REPOSITORIES);
    let (tenth, whole) = (sync(count / 10), sync(count));
    let work = [
        "`sync` of 20 MB of Deployments in one file, which pins each",
        "`sync --check` of the result",
    ];
    for ((work, whole), tenth) in work.into_iter().zip(whole).zip(tenth) {
        let growth = whole.seconds / tenth.seconds;
        row(
            work,
            format!("{whole} ({growth:.1}×)"),
            format!("a tenth: {tenth}"),
        );
    }
}

/// In bytes.
fn state_after_a_release(binary: &Path, tags: usize) -> f64 {
    let image = |n: usize| format!("{HOST}/team-0/app:v{n}@{}", Digest::of(n.to_string()));
    let site = Site::new(binary, "default", 1, 0);
    site.approve(&(0..2 * tags).map(image).collect::<Vec<_>>());
    site.add_target("sources: [all.yaml]");
    for first in [0, tags] {
        site.write("all.yaml", &deployments(tags, |n| image(first + n)));
        Run::of(&mut site.sync(&Registry::start(), "")).exits(0);
    }
    site.read("out/pins.txt").len() as f64
}
