//! What `except` writes, and what it refuses to.

use jiff::{SignedDuration, Timestamp};
use preclear_testkit::api::pod;
use serde_json::json;

use super::{POLICY, break_the_records, compiled};
use crate::approved::{Approved, OURS, at, digest};
use crate::project::documents;

#[test]
fn an_exception_has_its_namespace_and_end_and_only_a_later_end_adds_another() {
    let project = compiled(OURS, "");
    let command = "except r.test/web:fix -n shop --reason down -o out --format json --until";
    let started = Timestamp::now();
    let first = project.run(&format!("{command} 4h")).exits(0).json();
    assert_eq!(first["findings"], json!([]));
    let until: Timestamp = first["until"].as_str().unwrap().parse().unwrap();
    assert!(started.duration_until(until) >= SignedDuration::from_hours(4));

    let exceptions = || documents(&project.read(POLICY))[0]["spec"]["exceptions"].clone();
    let written = json!({"images": ["r.test/web:fix"], "namespaces": ["shop"], "until": until, "reason": "down"});
    assert_eq!(exceptions(), json!([written]));
    project.run("compile -o out --check").exits(0);
    for (namespace, code) in [("shop", 0), ("default", 1)] {
        project.write("pod.json", pod(namespace, &["r.test/web:fix"]).to_string());
        project.run("check pod.json").exits(code);
    }

    for same in ["4h", &until.to_string()] {
        let again = project.run(&format!("{command} {same}")).exits(0).json();
        assert_eq!(
            (&again["until"], &again["findings"]),
            (&first["until"], &json!([]))
        );
        assert_eq!(exceptions(), json!([written]));
    }
    project.run(&format!("{command} 8h")).exits(0);
    assert_eq!(exceptions().as_array().unwrap().len(), 2);
}

#[test]
fn broken_records_give_the_same_folder_and_both_sets_of_a_shard_change_get_the_exception() {
    let command = "except busybox --ephemeral-only --until 2999-01-01 --reason debug -o out";
    let [sound, broken] = [(); 2].map(|()| {
        let project = compiled(OURS, "");
        project.spec(&format!("shards: 2\n{OURS}"));
        project.run("compile -o out --keep-old-files").exits(0);
        project
    });
    break_the_records(&broken);
    sound.run(command).exits(0).never_says("warning");
    broken.run(command).exits(0).says("cannot be trusted");

    let folder = broken.tree("out");
    assert_eq!(folder, sound.tree("out"));
    assert_eq!(
        folder
            .values()
            .filter(|text| text.contains("busybox"))
            .count(),
        3
    );
}

#[test]
fn an_exception_brings_no_uncompiled_rule_along() {
    let [edited, sound] = [(); 2].map(|()| compiled(OURS, ""));
    edited.spec(&format!("unmatched: allow\n{OURS}"));
    let command = "except busybox --until 2099-01-01 --reason r -o out";
    edited.run(command).exits(0).says("read `git diff`");
    sound.run(command).exits(0);
    assert_eq!(edited.tree("out"), sound.tree("out"));
}

#[test]
fn an_exception_goes_only_to_the_policies_that_are_chosen() {
    let project = Approved::empty();
    for name in ["staging", "production"] {
        project.add_policy(name, OURS, &[at("r.test/web", 1)]);
        let spec =
            json!({"sources": ["apps"], "output": format!("{name}-out"), "policies": [name]});
        let target = json!({"apiVersion": "preclear.dev/v1", "kind": "Target", "metadata": {"name": name}, "spec": spec});
        project.write(&format!("{name}-target.json"), target.to_string());
        project.run(&format!("compile -p . -o {name}-out")).exits(0);
    }
    let production = || {
        (
            project.read("production.yaml"),
            project.tree("production-out"),
        )
    };
    let before = production();
    let except =
        |arguments: &str| project.run(&format!("except -p . --until 1h --reason r {arguments}"));

    except("redis")
        .exits(2)
        .says("`--target production` or `--target staging`");
    except("redis --target stagin")
        .exits(2)
        .says("did you mean");
    except("redis --target staging").exits(0);
    except("busybox -o staging-out").exits(0);
    let gate = project.read("staging-out/preclear-staging.1-of-1.yaml");
    assert!(gate.contains("library/redis") && gate.contains("library/busybox"));
    assert_eq!(production(), before);
}

#[test]
fn a_check_passes_whether_or_not_an_ended_exception_for_debugging_has_left_the_folder() {
    let spec = |end: &str| {
        format!(
            "{OURS}exceptions: [{{images: [busybox], ephemeralOnly: true, until: {end}-01-01, reason: r}}]"
        )
    };
    let project = compiled(&spec("2099"), "");
    let gate = "out/preclear-test.1-of-1.yaml";
    project.write(gate, project.read(gate).replace("2099-01-01", "2020-01-01"));
    project.spec(&spec("2020"));
    project.run("compile -o out --check").exits(0);

    project.run("compile -o out").exits(0);
    assert!(!project.read(gate).contains("busybox"));
    project.run("compile -o out --check").exits(0);
}

#[test]
fn an_exception_that_would_be_too_wide_or_useless_is_refused() {
    let spec = OURS.replace("}]", ", onlyIn: [shop]}]")
        + &format!("revoked: [{{digest: '{}'}}]", digest(1));
    let project = compiled(&spec, "");
    let before = project.read(POLICY);
    let except = |arguments: &str| project.run(&format!("except --reason r -o out {arguments}"));

    for image in ["r.test/web:fix", "r.test/web", "**"] {
        except(&format!("{image} --until 1h"))
            .exits(2)
            .says("with --namespace");
    }
    except(&format!("{} -n shop --until 1h", at("r.test/web", 1)))
        .exits(1)
        .says("no exception beats a revocation");
    except("busybox --until 2020-01-01")
        .exits(2)
        .says("has passed");
    except("busybox --until soon")
        .exits(2)
        .says("neither a time nor a length");
    except("busybox --until 1000000w")
        .exits(2)
        .says("too far off");
    assert_eq!(project.read(POLICY), before);

    except("r.test/web:fix -n other --until 1h").exits(0);
    except("busybox --until 1h")
        .exits(0)
        .says("every image of docker.io/library/busybox");
}
