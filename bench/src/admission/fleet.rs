//! The policies of ours that are measured, each as `sync` writes it for a Target.

use std::path::Path;

use preclear_testkit::api::{pod, pod_spec, workload};
use preclear_testkit::cluster::Cluster;
use preclear_testkit::process::Run;
use preclear_testkit::registry::Registry;
use serde_json::json;

use crate::site::{Site, image, image_among};

/// Repositories that each have as many approvals, under 50 rules.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Fleet {
    /// The policy covers the namespace of this name.
    pub name: &'static str,
    pub repositories: usize,
    approvals: usize,
    /// How many approvals each repository has that are newer than the image in use.
    newer: usize,
    revocations: usize,
    /// As many as `sync` advises.
    pub shards: usize,
}

pub(super) const USUAL: Fleet = Fleet {
    name: "usual",
    repositories: 500,
    approvals: 10_000,
    newer: 10,
    revocations: 0,
    shards: 1,
};
pub(super) const REVOKING: Fleet = Fleet {
    name: "revoking",
    revocations: 100,
    ..USUAL
};
pub(super) const LARGER: Fleet = Fleet {
    name: "larger",
    approvals: 20_000,
    shards: 2,
    ..USUAL
};
pub(super) const LARGEST: Fleet = Fleet {
    name: "largest",
    approvals: 50_000,
    shards: 4,
    ..USUAL
};
pub(super) const SMALLER: Fleet = Fleet {
    name: "smaller",
    repositories: 300,
    approvals: 6_000,
    ..USUAL
};

/// A folder that has been compiled.
pub(super) struct Output {
    pub name: &'static str,
    site: Site,
}

impl Fleet {
    /// A repository's image, so many releases before the one in use.
    pub(super) fn image(self, repository: usize, releases_ago: usize) -> String {
        let later = (self.newer + releases_ago + 1) * self.repositories;
        image_among(self.repositories, self.approvals - later + repository)
    }

    /// Its source has a Deployment for each repository, and has released each once.
    pub(super) fn sync(self, binary: &Path) -> Output {
        let site = Site::new(binary, self.name, 50, 0);
        let approved = (0..self.approvals).map(|n| image_among(self.repositories, n));
        let approved: Vec<_> = approved.collect();
        site.approve(&approved);
        let digests = approved.iter().filter_map(|image| image.split('@').nth(1));
        let revoked: Vec<_> = digests
            .take(self.revocations)
            .map(|digest| json!({"digest": digest, "reason": "CVE-2026-1"}))
            .collect();
        site.add_to_spec(&format!("revoked: {}", json!(revoked)));
        site.add_to_spec(&format!("shards: {}", self.shards));
        site.add_target("sources: [apps.json]");
        for releases_ago in [1, 0] {
            let deployment = |n| {
                let spec = pod_spec(&[self.image(n, releases_ago)]);
                workload("Deployment", self.name, &format!("app-{n}"), spec).to_string() + "\n"
            };
            let apps: String = (0..self.repositories).map(deployment).collect();
            site.write("apps.json", &apps);
            let sync = Run::of(&mut site.sync(&Registry::start(), ""));
            sync.exits(0).never_says("full");
        }
        Output {
            name: self.name,
            site,
        }
    }
}

impl Output {
    /// A policy with one rule on names, and no approvals.
    pub(super) fn by_name(binary: &Path, name: &'static str) -> Self {
        let site = Site::new(binary, name, 1, 0);
        site.admit_by_name(name);
        site.run("compile -o out");
        Self { name, site }
    }

    pub(super) fn apply(&self, cluster: &Cluster) {
        cluster
            .kubectl(self.site.root(), "apply --server-side -k out")
            .exits(0);
    }

    /// Until a shard is in force, any image in its range is admitted.
    pub(super) fn wait_in_force(&self, cluster: &Cluster) {
        for n in 0..50 {
            let stranger = pod(self.name, &[format!("other.{}", image(1_000_000 + n))]);
            cluster.api.until_refused(&stranger, "matches no rule");
        }
    }
}
