//! A refusal's remedy is one that works for that kind of object.

use preclear_testkit::api::{pod_spec, workload};
use serde_json::json;

use crate::approved::{Approved, at};

const RULES: &str = "rules:\n\
    - {name: ours, images: [r.test/web]}\n\
    - {name: tags, images: [r.test/job], admit: approved-tag}\n\
    - {name: pins, images: [r.test/tool], admit: pinned}\n";

#[test]
fn only_a_workload_that_sync_can_pin_is_told_to_run_it() {
    let project = Approved::new(RULES, &[at("r.test/web:v1", 1)]);
    let check = |kind: &str, is_owned: bool, image: &str| {
        let mut object = workload(kind, "shop", "app", pod_spec(&[image]));
        let owner = json!({"apiVersion": "a.test/v1", "kind": "A", "name": "a", "uid": "1", "controller": is_owned});
        object["metadata"]["ownerReferences"] = json!([owner]);
        project.write("app.json", object.to_string());
        project
            .run("check app.json")
            .exits(1)
            .says(&format!("\": {image} "))
    };
    let list_it = "Use an approved image, or list this one in a Target's `images` source.";
    for (image, remedy) in [
        (
            "r.test/web:v1",
            "Use an approved digest, or list the image in a Target's `images` source and give its rule `admit: approved-tag`.",
        ),
        (
            "r.test/tool:v1",
            "has no digest (rule \"pins\"). Add its digest.",
        ),
        ("r.test/job:v1", list_it),
        (&at("r.test/web", 2), list_it),
    ] {
        for (kind, is_owned) in [("Pod", false), ("StatefulSet", true)] {
            check(kind, is_owned, image)
                .says(remedy)
                .never_says("preclear sync");
        }
        check("StatefulSet", false, image)
            .says("Run `preclear sync`")
            .never_says(remedy);
    }
}
