//! The names and the folders that a revocation reaches.

use preclear_testkit::api::pod;
use preclear_testkit::process::Run;
use serde_json::json;

use super::revoking::{codes, revoke, revoked};
use super::{POLICY, break_the_records, compiled};
use crate::approved::{Approved, OURS, at, digest};
use crate::common::git::Repository;

fn check(project: &Approved, image: &str) -> Run {
    project.write("pod.json", pod("default", &[image]).to_string());
    project.run("check pod.json")
}

/// The index 1 holds 2 and 3, which were approved through it. The index 4 holds 2, and 5 is plain.
fn with_indexes(spec: &str) -> Approved {
    let project = compiled(spec, "");
    let tags = ["v1", "amd", "arm", "v4", "v5"];
    let images: Vec<_> = (1..)
        .zip(tags)
        .map(|(n, tag)| at(&format!("r.test/web:{tag}"), n))
        .collect();
    let mut entries = project.entries_for(&images);
    for entry in &mut entries {
        match entry.tags.first().unwrap().as_str() {
            "v1" => entry.children = Some([digest(2), digest(3)].into()),
            "v4" => entry.children = Some([digest(2)].into()),
            "amd" | "arm" => entry.via = [digest(1)].into(),
            _ => {}
        }
    }
    project.approve(&entries);
    project.run("compile -o out").exits(0);
    project
}

#[test]
fn one_platform_takes_every_index_that_holds_it_and_no_other_platform() {
    let project = with_indexes(&format!(
        "{OURS}exceptions: [{{images: [r.test/web], reason: r}}]"
    ));
    let run = revoke(&project, 2).exits(0);
    assert_eq!(
        (
            run.json()["affected"].as_array().unwrap().len(),
            codes(&run).len()
        ),
        (3, 0)
    );
    let mut indexes = [digest(1), digest(4)];
    indexes.sort();
    assert_eq!(revoked(&project, POLICY)[0]["indexes"], json!(indexes));
    project.run("compile -o out --check").exits(0);

    for image in [
        at("r.test/web", 1),
        at("r.test/web", 4),
        "r.test/web:v1".into(),
        "r.test/web:amd".into(),
    ] {
        check(&project, &image).exits(1).says("is revoked (CVE-1)");
    }
    for image in [at("r.test/web", 3), "r.test/web:v5".into()] {
        check(&project, &image).exits(0);
    }
}

#[test]
fn an_index_takes_its_children_and_tags_with_it_however_little_is_left_of_the_records() {
    let breakages: [fn(&Approved); 2] = [
        |project| break_the_records(project),
        |project| project.remove_folder("approvals"),
    ];
    for breakage in breakages {
        let project = with_indexes(&OURS.replace("}]", ", admit: approved-tag}]"));
        breakage(&project);
        project.run("revoke r.test/web:v1 --reason r").exits(0);
        let entry = &revoked(&project, POLICY)[0];
        assert_eq!(
            (
                &entry["digest"],
                entry["children"].as_array().unwrap().len()
            ),
            (&json!(digest(1)), 2)
        );
        for tag in ["amd", "arm", "v1"] {
            assert!(
                entry["tags"]
                    .as_array()
                    .unwrap()
                    .contains(&json!(format!("r.test/web:{tag}")))
            );
        }
        assert_eq!(
            revoke(&project, 1).exits(0).json()["policies"][0]["changed"],
            false
        );
    }
}

#[test]
fn a_tag_beside_a_digest_is_refused_even_if_it_has_no_record() {
    let project = compiled("rules: [{name: any, images: ['**'], admit: any}]", "");
    project
        .run(&format!("revoke {} --reason r", at("nginx:1.25", 9)))
        .exits(0)
        .says("no approval has");
    check(&project, "docker.io/library/nginx:1.25")
        .exits(1)
        .says("is revoked");
    check(&project, "nginx:1.26").exits(0);
}

#[test]
fn a_record_that_lists_no_children_is_named_as_a_gap() {
    let project = compiled(OURS, "");
    let mut entries = project.entries();
    entries.iter_mut().for_each(|entry| entry.children = None);
    project.approve(&entries);
    let run = revoke(&project, 1)
        .exits(0)
        .says("children of 2 approved digests");
    assert_eq!(codes(&run), ["revocation-incomplete"]);
}

#[test]
fn revoking_again_after_a_lift_adds_an_entry_and_the_lift_is_a_loosening() {
    let entry = format!("digest: '{}', reason: CVE-1", digest(1));
    let project = compiled(&format!("{OURS}revoked: [{{{entry}}}]"), "");
    project.write("before.yaml", project.read(POLICY));
    project.spec(&format!("{OURS}revoked: [{{{entry}, lifted: Mistaken.}}]"));
    project
        .run("diff before.yaml preclear.yaml")
        .says("Loosens")
        .says("is lifted");
    project.run("compile -o out").exits(0);
    check(&project, &at("r.test/web", 1)).exits(0);

    revoke(&project, 1).exits(0);
    assert_eq!(revoked(&project, POLICY).as_array().unwrap().len(), 2);
    check(&project, &at("r.test/web", 1))
        .exits(1)
        .says("is revoked");
    project.run("compile -o out --check").exits(0);
}

#[test]
fn exit_0_needs_a_compiled_folder_and_every_one_of_the_checkout_is_found() {
    let project = Approved::new(OURS, &[at("r.test/web", 1)]);
    let command = format!("revoke {} --reason r", digest(1));
    project
        .run(&command)
        .exits(2)
        .says("no compiled folder was found");

    project.spec(OURS);
    for folder in ["clusters/eu", "./-x"] {
        project.run(&format!("compile -o {folder}")).exits(0);
    }
    project
        .run(&command)
        .exits(0)
        .says("preclear apply ./-x")
        .says("preclear apply clusters/eu");
    for folder in ["clusters/eu", "./-x"] {
        project
            .run(&format!("compile -o {folder} --check"))
            .exits(0);
    }
}

#[test]
fn commit_all_takes_the_whole_of_a_first_revocation() {
    let Some(repository) = Repository::new() else {
        return;
    };
    repository.0.set(OURS, &[at("r.test/web", 1)]);
    repository.0.run("compile -o out").exits(0);
    repository.commit();
    revoke(&repository.0, 1).exits(0);
    repository.git("commit --all --message Revoke").exits(0);
    assert_eq!(repository.git("status --porcelain out").exits(0).stdout, "");
}

#[test]
fn hundreds_of_digests_go_into_a_list_in_either_style() {
    let digests: Vec<_> = (10..310).map(|n| digest(n).to_string()).collect();
    for list in ["", "revoked: [{digest: D}]", "revoked:\n- digest: D"] {
        let project = compiled(
            &format!("{OURS}{}", list.replace('D', digest(1).as_str())),
            "",
        );
        project
            .run(&format!("revoke {} --reason r", digests.join(" ")))
            .exits(0);
        assert_eq!(
            revoked(&project, POLICY).as_array().unwrap().len(),
            300 + usize::from(!list.is_empty())
        );
        project.run("compile -o out --check").exits(0);
    }
}
