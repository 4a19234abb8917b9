//! The list of current images follows what a Target's sources use.

use preclear_testkit::api::pod;
use serde_json::json;

use super::{deployment, target};
use crate::approved::{Approved, at};
use crate::common::git::Repository;
use crate::project::{Project, documents};

const GATE: &str = "preclear-test.1-of-1.yaml";
const SPEC: &str = "rules: [{name: ours, images: ['r.test/**'], tags: {deny: [latest]}}]\n";

fn image(app: usize, version: usize) -> String {
    let name = format!("r.test/commerce-platform/service-{app:03}:v1.{version}");
    at(&name, 100 * app + version)
}

/// Each app has so many versions, of which the later are the newer approvals.
fn approve(project: &Approved, apps: usize, versions: usize) {
    let images = (0..apps).flat_map(|app| (0..versions).map(move |it| image(app, it)));
    project.spec(SPEC);
    let mut entries = project.entries_for(&images.collect::<Vec<_>>());
    for entry in &mut entries {
        let version = entry.tags.first().unwrap().as_str()["v1.".len()..].parse();
        entry.verified = jiff::Timestamp::from_second(version.unwrap()).unwrap();
    }
    project.approve(&entries);
    let targets = target("prod", "sources: [apps], output: out");
    project.write("preclear.yaml", project.read("preclear.yaml") + &targets);
}

fn release(project: &Project, apps: impl IntoIterator<Item = usize>, version: usize) {
    for app in apps {
        let name = format!("app-{app}");
        project.write(
            &format!("apps/{name}.yaml"),
            deployment(&name, &image(app, version)),
        );
    }
    project.run("sync").exits(0);
}

fn listed(project: &Project, folder: &str) -> Vec<String> {
    let gate = project.read(&format!("{folder}/{GATE}"));
    let texts = gate
        .lines()
        .filter_map(|line| line.trim().strip_prefix('\'')?.strip_suffix("',"));
    texts
        .filter(|text| text.contains('@'))
        .map(Into::into)
        .collect()
}

/// One app that uses its second version of twelve, and used its first.
fn behind_its_approvals() -> Approved {
    let project = Approved::empty();
    approve(&project, 1, 12);
    release(&project, [0], 0);
    release(&project, [0], 1);
    project
}

#[test]
fn what_a_source_uses_and_used_is_listed_however_many_approvals_are_newer() {
    let project = behind_its_approvals();
    assert_eq!(listed(&project, "out"), [11, 1, 0].map(|it| image(0, it)));

    project.run("compile -o out --check").exits(0);
    project.run("compile -o elsewhere").exits(0);
    assert_eq!(
        listed(&project, "elsewhere"),
        [11, 10, 9].map(|it| image(0, it))
    );
}

#[test]
fn revoke_and_except_leave_the_bytes_that_sync_would_write() {
    let project = behind_its_approvals();
    for change in [
        format!("revoke {} --reason CVE-1", image(0, 0)),
        "except r.test/other --reason Urgent --until 2099-01-01".into(),
    ] {
        project.run(&change).exits(0).never_says("Only the");
        project.run("sync --check").exits(0);
        assert_eq!(listed(&project, "out"), [11, 10, 1].map(|it| image(0, it)));
    }
}

#[test]
fn audit_takes_a_targets_list_and_no_list_that_was_edited() {
    let project = behind_its_approvals();
    let audit = |gate: String| {
        let mut items = documents(&project.read("out/preclear-test.revoked.yaml"));
        items.extend(documents(&gate));
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        project.write("dump.json", list.to_string());
        project.run("audit dump.json")
    };
    let gate = project.read(&format!("out/{GATE}"));
    audit(gate.clone())
        .exits(0)
        .says("is what `compile` would write");
    audit(gate.replace(&image(0, 0), &image(7, 7)))
        .exits(1)
        .says("differs in spec.matchConditions");
}

#[test]
fn an_edited_state_lists_nothing_that_the_policy_refuses() {
    let project = behind_its_approvals();
    let refused = [
        (image(0, 50), "is not approved"),
        (image(0, 1).replace("v1.1@", "latest@"), "uses the tag"),
        (
            image(0, 1).replace("service-000", "other"),
            "is not approved",
        ),
    ];
    let claims: Vec<_> = refused.iter().map(|(image, _)| image.as_str()).collect();
    let claim = format!(
        "r.test/a in apps\n  now {0} replacing {0}\n",
        claims.join(" ")
    );
    project.write("out/pins.txt", project.read("out/pins.txt") + &claim);
    project.run("compile -o out").exits(0);
    assert_eq!(listed(&project, "out"), [11, 1, 0].map(|it| image(0, it)));
    for (image, reason) in refused {
        project.write("pod.json", pod("shop", &[image]).to_string());
        project.run("check pod.json").exits(1).says(reason);
    }
}

#[test]
fn previous_images_give_way_to_current_ones_and_unused_repositories_to_both() {
    let project = Approved::empty();
    approve(&project, 560, 2);
    let count = |apps: std::ops::Range<usize>, version| {
        let listed = listed(&project, "out");
        apps.filter(|app| listed.contains(&image(*app, version)))
            .count()
    };
    release(&project, 0..300, 1);
    release(&project, 0..300, 0);
    assert_eq!([count(0..300, 0), count(0..300, 1)], [300, 300]);
    assert!((1..260).contains(&count(300..560, 1)));

    release(&project, 300..560, 0);
    assert_eq!(count(0..560, 0), 560);
    assert!((1..300).contains(&count(0..300, 1)));
}

#[test]
fn releases_and_rollbacks_of_neighbouring_repositories_merge_to_what_sync_gives() {
    let Some(repository) = Repository::new() else {
        return;
    };
    let (project, git) = (&repository.0, |arguments: &str| {
        repository.git(arguments).exits(0)
    });
    let commit = || [git("add --all"), git("commit --quiet --message release")];
    approve(project, 6, 6);
    release(project, 0..5, 1);
    release(project, 2..5, 2);
    commit();
    // A first release, a rollback, a later release, and a repository that no source had.
    let changes = [(0, 2), (2, 1), (4, 3), (1, 4), (3, 0), (5, 0)];
    for (app, version) in changes {
        git(&format!("checkout -b app-{app} main"));
        release(project, [app], version);
        commit();
    }
    git("checkout main");
    for (app, _) in changes {
        git(&format!("merge --no-edit app-{app}"));
    }
    project.run("sync --check").exits(0);
    let listed = listed(project, "out");
    assert!(
        changes
            .iter()
            .all(|(app, it)| listed.contains(&image(*app, *it)))
    );
}
