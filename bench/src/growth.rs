//! How `compile` and `check` grow with ten times the rules, tags or shards.

use std::path::Path;

use preclear_model::image::Digest;
use preclear_testkit::api::{pod_spec, workload};

use crate::measure::{Usage, row};
use crate::site::{HOST, Site, image};

pub fn run(binary: &Path) {
    let at = |name: String, n: usize| format!("{HOST}/{name}@{}", Digest::of(n.to_string()));

    compare(
        "`compile` 5,000 rules over 5,000 repositories",
        "compile -o out --server-side",
        5_000,
        |count| {
            let site = Site::new(binary, "default", count, 0);
            site.approve(
                &(0..count)
                    .map(|n| at(format!("team-{n}/app:v1"), n))
                    .collect::<Vec<_>>(),
            );
            site
        },
    );

    let mutating = "compile -o out --server-side --mutate --kubernetes 1.34";
    compare(
        "`compile --mutate` 10,000 tags of one repository",
        mutating,
        10_000,
        |count| {
            let site = Site::new(binary, "default", 1, 0);
            site.approve(
                &(0..count)
                    .map(|n| at(format!("team-0/app:v{n}"), n))
                    .collect::<Vec<_>>(),
            );
            site
        },
    );

    compare(
        "`check` 10,000 Deployments under 10,000 approvals in 100 shards",
        "check all.json",
        10_000,
        |count| {
            let site = Site::new(binary, "default", 50, count);
            let policy = std::fs::read_to_string(site.path("preclear.yaml")).unwrap();
            site.write(
                "preclear.yaml",
                &policy.replace("shards: 1\n", &format!("shards: {}\n", count / 100)),
            );
            let deployment = |n| {
                workload(
                    "Deployment",
                    "default",
                    &format!("app-{n}"),
                    pod_spec(&[image(n)]),
                )
            };
            site.write(
                "all.json",
                &String::from_iter((0..count).map(|n| format!("{}\n", deployment(n)))),
            );
            site
        },
    );
}

/// Runs a command on a site of this size, and on one of a tenth of it.
fn compare(work: &str, arguments: &str, size: usize, site: impl Fn(usize) -> Site) {
    let sites = [size / 10, size].map(site);
    let [small, large] = sites
        .each_ref()
        .map(|site| || Usage::of(&site.preclear(arguments), 0));
    let [small, large] = Usage::compare(15, [&small, &large]);
    let growth = large.seconds / small.seconds;
    row(
        work,
        format!("{large} ({growth:.1}×)"),
        format!("a tenth: {small}"),
        Some(("at most 12×", growth <= 12.0)),
    );
}
