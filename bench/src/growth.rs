//! How `compile`, `find` and `revoke` grow with ten times the input.

use std::path::Path;

use preclear_model::image::Digest;
use preclear_testkit::evidence::{Evidence, Format};
use preclear_testkit::records;
use preclear_testkit::registry::Registry;
use serde_json::json;

use crate::measure::{Usage, beside_a_tenth};
use crate::site::{HOST, REPOSITORIES, Site, image};

const ROUNDS: usize = 5;
const SPDX: &str = "https://spdx.dev/Document";

pub fn compile(binary: &Path) {
    let approving = |rules, count, name: fn(usize) -> String| {
        let at = |n: usize| format!("{HOST}/{}@{}", name(n), Digest::of(n.to_string()));
        let site = Site::new(binary, "default", rules, 0);
        site.approve(&(0..count).map(at).collect::<Vec<_>>());
        site
    };
    let work = "`compile` 50,000 approvals in 4 shards";
    compiling(work, "", 50_000, |count| {
        let site = Site::new(binary, "default", 50, count);
        site.add_to_spec("shards: 4");
        site
    });
    let work = "`compile` 10,000 approvals with a sign-off each";
    compiling(work, "", 10_000, |count| {
        let site = Site::new(binary, "default", 50, 0);
        let folder = site.path("approvals/default");
        for entry in site.entries(&(0..count).map(image).collect::<Vec<_>>()) {
            let record = records::add_unsigned(&folder, &entry, "key");
            records::sign_off(&folder, &[record], &site.key, records::SIGN_OFF);
        }
        site
    });
    let work = "`compile` 5,000 rules over 5,000 repositories";
    compiling(work, "", 5_000, |count| {
        approving(count, count, |n| format!("team-{n}/app:v1"))
    });
    let work = "`compile --mutate` 10,000 tags of one repository";
    compiling(work, "--mutate --kubernetes 1.34", 10_000, |count| {
        approving(1, count, |n| format!("team-0/app:v{n}"))
    });
}

/// Compiles a site of this size, and one of a tenth of it.
fn compiling(work: &str, flags: &str, size: usize, site: impl Fn(usize) -> Site) {
    let sites = [size / 10, size].map(site);
    let [tenth, whole] = sites.each_ref().map(|site| {
        move || {
            let usage = Usage::of(&site.preclear(&format!("compile -o out {flags}")), 0);
            std::fs::remove_dir_all(site.path("out")).unwrap();
            usage
        }
    });
    beside_a_tenth(work, ROUNDS, [&tenth, &whole]);
}

pub fn incident(binary: &Path) {
    let [tenth, whole] = [500, 5_000].map(|records| finding(binary, records));
    let work = "`find` a package in the SBOMs of 5,000 approved images";
    beside_a_tenth(work, 1, [&tenth, &whole]);
    let [tenth, whole] = [50, 500].map(|digests| revoking(binary, digests));
    let work = "`revoke` 500 digests of 5,000 approvals";
    beside_a_tenth(work, ROUNDS, [&tenth, &whole]);
}

/// Every tenth image has the package.
fn finding(binary: &Path, records: usize) -> impl Fn() -> Usage {
    let site = Site::new(binary, "default", 1, 0);
    let registry = Registry::with_referrers(1000);
    let publish = |n: usize| {
        let repository = format!("team-0/service-{}", n % REPOSITORIES);
        let digest = registry.push_image(&repository, &format!("v{n}"));
        let name = if n.is_multiple_of(10) { "xz" } else { "zlib" };
        let sbom =
            json!({"spdxVersion": "SPDX-2.3", "packages": [{"name": name, "versionInfo": "1.0"}]});
        let sbom = Evidence::attestation(&site.key, &digest, SPDX, sbom);
        registry.attach(&repository, &digest, &sbom, Format::Bundle);
        format!("{HOST}/{repository}:v{n}@{digest}")
    };
    site.approve(&(0..records).map(publish).collect::<Vec<_>>());
    move || {
        registry.take_requests();
        let find = format!("find --package xz --mirror {HOST}={}", registry.host());
        Usage::of(&site.preclear(&find), 1)
    }
}

/// They are a tenth of the approvals.
fn revoking(binary: &Path, digests: usize) -> impl Fn() -> Usage {
    let site = Site::new(binary, "default", 50, 10 * digests);
    let policy = site.read("preclear.yaml");
    let images: Vec<_> = (0..digests).map(image).collect();
    move || {
        site.write("preclear.yaml", &policy);
        site.run("compile -o out");
        let revoke = format!("revoke -o out --reason CVE-2026-1 {}", images.join(" "));
        let usage = Usage::of(&site.preclear(&revoke), 0);
        std::fs::remove_dir_all(site.path("out")).unwrap();
        usage
    }
}
