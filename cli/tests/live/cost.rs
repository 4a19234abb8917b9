//! Large policies and large Pods against the API server's cost limit. These are cases of one test.

use preclear_testkit::api::{pod, pod_spec, workload};
use preclear_testkit::cluster::Cluster;
use serde_json::{Value, json};

use super::install;
use crate::approved::{Approved, OURS, at};

/// A repository of 100 characters, which is as long as the estimate allows for.
fn long(start: &str) -> String {
    format!("{start:a<100}")
}

fn each(count: usize, item: impl Fn(usize) -> Value) -> Value {
    (0..count).map(item).collect()
}

/// Adds a policy that covers a new namespace of the same name.
fn add(cluster: &Cluster, project: &Approved, name: &str, spec: &str, images: &[String]) {
    cluster.api.namespace(name, json!({"site": name}));
    project.add_policy(
        name,
        &format!("namespaces: {{selector: {{matchLabels: {{site: {name}}}}}}}\n{spec}"),
        images,
    );
}

pub(super) fn large_policies_judge_100_containers(cluster: &Cluster) {
    let hosts = each(
        135,
        |n| json!({"name": format!("r{n}"), "images": [format!("*.dkr.ecr.*.amazonaws.com/team-{n}/**")], "admit": "pinned"}),
    );
    let excludes = each(320, |n| {
        format!("r.test/retired/service-{n}{}", ["", "/**", "-*"][n % 3]).into()
    });
    let globs = each(850, |n| {
        [format!("v{n}.*"), format!("*-rc{n}"), format!("v?.{n}")][n % 3]
            .as_str()
            .into()
    });
    let dated = each(625, |n| {
        let namespace = if n == 0 {
            "dated".into()
        } else {
            format!("team-namespace-{n}")
        };
        json!({"images": ["r.test/old/**"], "namespaces": [namespace], "until": format!("{}-01-01", 2100 + n), "reason": "r"})
    });
    let namespaces = each(2_600, |n| {
        if n == 0 {
            "wide".into()
        } else {
            format!("team-namespace-{n}").into()
        }
    });
    // As `sync --live` prints them: one for each image.
    let adopted = each(
        1_500,
        |n| json!({"images": [format!("{}:v{n}", long("r.test/"))], "namespaces": ["adopted"], "until": "2099-01-01", "reason": "r"}),
    );

    let rule = |fields: &str| {
        format!("rules: [{{name: r, images: ['r.test/**'], admit: pinned, {fields}}}]\n")
    };
    let (ecr, name) = (
        long("123456789012.dkr.ecr.eu-west-1.amazonaws.com/team-134/"),
        long("r.test/"),
    );
    let tagged = |end: &str| at(&format!("{name}:{end:x>128}"), 1);
    let cases = [
        (
            "hosts",
            format!("rules: {hosts}"),
            at(&ecr, 1),
            ecr.clone(),
            "has no digest",
        ),
        (
            "excludes",
            rule(&format!("exclude: {excludes}")),
            at(&name, 1),
            long("r.test/retired/service-2-"),
            "matches no rule",
        ),
        (
            "globs",
            rule(&format!("tags: {{allow: {globs}}}")),
            tagged("-rc1"),
            tagged("-rc2"),
            "uses the tag",
        ),
        (
            "dated",
            format!("{}exceptions: {dated}", rule("")),
            long("r.test/old/"),
            name.clone(),
            "has no digest",
        ),
        (
            "wide",
            format!("exceptions: [{{images: ['r.test/**'], namespaces: {namespaces}, reason: r}}]"),
            name.clone(),
            ecr.clone(),
            "matches no rule",
        ),
        (
            "adopted",
            format!("exceptions: {adopted}"),
            format!("{name}:v1499"),
            format!("{name}:v1500"),
            "matches no rule",
        ),
    ];
    let project = Approved::empty();
    cases
        .iter()
        .for_each(|(name, spec, ..)| add(cluster, &project, name, spec, &[]));
    install(cluster, &project, "-p . --server-side");
    for (namespace, _, good, bad, reason) in &cases {
        cluster
            .api
            .dry_run(&pod(namespace, &vec![good; 100]))
            .admitted();
        cluster
            .api
            .dry_run(&pod(namespace, &vec![bad; 100]))
            .refused(reason)
            .refused("And 95 more");
    }
}

/// Each shape is grown until the estimate refuses it, and the last that it took is installed.
pub(super) fn the_costliest_policies_that_compile_judge_100_containers(cluster: &Cluster) {
    let rules = |count, rule: &dyn Fn(usize) -> Value| {
        let named = |n| {
            let mut rule = rule(n);
            rule["name"] = format!("r{n}").into();
            rule
        };
        format!("rules: {}\n", each(count, named))
    };
    let shapes: [&dyn Fn(usize) -> String; 5] = [
        &|count| {
            rules(
                count,
                &|n| json!({"images": ["r.test/**"], "tags": {"deny": [format!("{n}")]}}),
            )
        },
        &|count| {
            rules(
                count,
                &|n| json!({"images": ["r.test/**"], "onlyIn": ["shape-1", format!("n{n}")]}),
            )
        },
        &|count| {
            rules(
                count,
                &|n| json!({"images": [format!("r.test/{}*", "a".repeat(n % 93))], "exclude": [format!("x{n}")]}),
            )
        },
        &|count| {
            rules(
                count,
                &|n| json!({"images": [format!("**/app-{n}"), "r.test/**"]}),
            )
        },
        &|count| {
            let namespaces = |n| {
                each(17, |other| {
                    if other == 0 {
                        "shape-4".into()
                    } else {
                        format!("n{n}-{other}").into()
                    }
                })
            };
            let expired = |n| json!({"images": ["r.test/**"], "namespaces": namespaces(n), "until": "2001-01-01", "reason": "r"});
            format!("{OURS}exceptions: {}", each(count, expired))
        },
    ];
    // As many digests as one string can have, in a spelling that gets the full judgement.
    let name = long("r.test/");
    let approved: Vec<_> = (0..400).map(|number| at(&name, number)).collect();
    let tagged = format!("{}:{}", name.replacen('r', "R", 1), "t".repeat(128));

    let project = Approved::empty();
    for (n, shape) in shapes.iter().enumerate() {
        let trial = Approved::empty();
        let is_taken = |count: &usize| {
            let policy = trial.add_policy("trial", &shape(*count), &approved[..1]);
            let approvals = preclear_model::approval::Approvals::new(&policy, []);
            preclear_compiler::compile(&policy, &approvals, &Default::default()).is_ok()
        };
        let most = Vec::from_iter(1..=256).partition_point(is_taken);
        assert!((20..256).contains(&most), "shape {n}: {most}");
        add(
            cluster,
            &project,
            &format!("shape-{n}"),
            &shape(most),
            &approved,
        );
    }
    install(cluster, &project, "-p .");
    for n in 0..shapes.len() {
        let send = |image: String| {
            cluster
                .api
                .dry_run(&pod(&format!("shape-{n}"), &vec![image; 100]))
        };
        send(at(&tagged, 399)).admitted();
        send(at(&tagged, 400))
            .refused("is not approved")
            .refused("And 95 more");
    }
}

/// An error in the condition would refuse an edit that changes no image.
pub(super) fn no_pod_makes_the_match_condition_fail(cluster: &Cluster) {
    let (api, good) = (&cluster.api, at("r.test/a:v1", 1));
    let mut many_volumes = pod_spec(&[&good]);
    many_volumes["volumes"] = each(3_000, |n| json!({"name": format!("v{n}"), "emptyDir": {}}));
    let specs = [
        pod_spec(&["a:".repeat(300_000)]),
        pod_spec(&vec![&good; 1_000]),
        many_volumes,
        pod_spec(&["x"]),
    ];
    let stored = specs.into_iter().enumerate().map(|(n, spec)| {
        api.create(&workload("Pod", "default", &format!("odd-{n}"), spec))
            .admitted()
    });
    let stored: Vec<_> = stored.into_iter().collect();

    let revoked = each(1_000, |n| json!({"digest": crate::approved::digest(n + 2)}));
    install(
        cluster,
        &Approved::new(&format!("{OURS}shards: 3\nrevoked: {revoked}"), &[&good]),
        "",
    );
    api.dry_run(&pod("default", &[&good; 64])).admitted();
    api.dry_run(&pod("default", &[at("r.test/a:v1", 2)]))
        .refused(&at("r.test/a:v1", 2));
    for pod in &stored {
        api.patch(
            pod,
            "?dryRun=All",
            &json!({"metadata": {"labels": {"team": "a"}}}),
        )
        .admitted();
    }
}
