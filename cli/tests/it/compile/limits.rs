//! Sharding, and the API server's limits of size and cost.

use preclear_testkit::api::{pod, pod_spec, workload};

use crate::approved::{Approved, NO_IMAGES, OURS, at, many};

#[test]
fn a_large_object_is_marked_for_server_side_apply_and_one_past_that_gets_a_shard_count() {
    // Long names fill an object with few approvals, which keeps this quick.
    let images: Vec<_> = (0..5_400)
        .map(|n| at(&format!("r.test/{n:0200}"), n))
        .collect();
    let project = Approved::new(OURS, &images);
    project
        .run("compile -o out")
        .exits(2)
        .says("the limit is 1400000")
        .says("set `shards: 2`");
    assert!(!project.path("out").exists());
    project.spec(&format!("shards: 2\n{OURS}"));
    project.run("compile -o out").exits(0).never_says("full");
    assert!(
        project
            .read("out/preclear-test.1-of-2.yaml")
            .contains("ServerSideApply=true")
    );

    project.set(OURS, &images[..4_500]);
    project
        .run("compile -o out")
        .exits(0)
        .says("% full")
        .says("set `shards: 2`");
}

#[test]
fn adding_an_approval_changes_a_few_lines() {
    for repositories in [1, 200] {
        let mut images = many(6_000, repositories);
        let project = Approved::new(&format!("shards: 3\n{OURS}"), &images);
        project.run("compile -o before").exits(0);
        for (n, name) in ["r.test/app-0", "r.test/aaa", "r.test/zzz"]
            .into_iter()
            .enumerate()
        {
            images.truncate(6_000);
            images.push(at(name, 10_000 + n));
            project.set(&format!("shards: 3\n{OURS}"), &images);
            project.run("compile -o after").exits(0);
            let (before, after) = (project.tree("before"), project.tree("after"));
            let changed = before.values().zip(after.values()).map(|(old, new)| {
                let diff = similar::TextDiff::from_lines(old, new);
                diff.iter_all_changes()
                    .filter(|it| it.tag() != similar::ChangeTag::Equal)
                    .count()
            });
            // A new repository gets a place in every shard, so that its releases merge.
            let most = if name == "r.test/app-0" { 4 } else { 13 };
            assert!((1..=most).contains(&changed.sum::<usize>()), "{name}");
        }
    }
}

#[test]
fn every_approval_and_pin_of_a_table_that_is_split_is_found() {
    let images = many(4_000, 3);
    let project = Approved::new(OURS, &images);
    let pods = images.chunks(100).map(|chunk| {
        let tags: Vec<_> = chunk
            .iter()
            .map(|image| image.split('@').next().unwrap())
            .collect();
        workload("Deployment", "default", "d", pod_spec(&tags)).to_string()
    });
    project.write("all.json", pods.collect::<String>());
    project
        .run("check all.json --mutate")
        .exits(0)
        .says("40 admitted");
    project.write(
        "other.json",
        pod("default", &[at("r.test/app-1", 0)]).to_string(),
    );
    project
        .run("check other.json --mutate")
        .exits(1)
        .says("is not approved");
}

#[test]
fn thousands_of_rules_and_exceptions_compile_unless_every_image_would_meet_them_all() {
    let rules = |pattern: fn(usize) -> String| {
        let each = (0..2_000).map(|n| {
            format!(
                "  - {{name: r{n}, images: ['{}'], admit: pinned}}\n",
                pattern(n)
            )
        });
        format!("rules:\n{}", String::from_iter(each))
    };
    let exceptions: Vec<_> = (0..1_000).map(|n| at("r.test/old", n)).collect();
    let exceptions = format!("exceptions: [{{images: {exceptions:?}, reason: r}}]\n");
    let project = Approved::new(
        &(rules(|n| format!("r.test/app-{n}-*")) + &exceptions),
        NO_IMAGES,
    );
    project.run("compile -o out").exits(0);
    project.write(
        "pod.json",
        pod(
            "default",
            &[at("r.test/app-1999-x", 1), at("r.test/old", 999)],
        )
        .to_string(),
    );
    project.run("check pod.json").exits(0);
    project.write(
        "pod.json",
        pod("default", &[at("r.test/old", 1_000)]).to_string(),
    );
    project
        .run("check pod.json")
        .exits(1)
        .says("matches no rule");

    project.spec(&rules(|n| format!("**/app-{n}")));
    project
        .run("compile -o out --server-side")
        .exits(2)
        .says("cost limit")
        .says("more literal text");
    project.run("check pod.json").exits(2).says("cost limit");
}
