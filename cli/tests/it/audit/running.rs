//! What Pods report that they run.

use preclear_model::image::Digest;
use serde_json::{Value, json};

use super::{audit, object, project, with};

fn pod(name: &str, image: &str, image_id: &str) -> Value {
    with(
        object("Pod", name, &[image]),
        "status",
        "containerStatuses",
        json!([{"name": "c0", "imageID": image_id}]),
    )
}

#[test]
fn each_spelling_of_an_image_id_is_read_and_doubt_is_told_from_fault() {
    let [good, other, bad] = ["good", "other", "bad"].map(Digest::of);
    let pinned = format!("r.test/web:1@{good}");
    let project = project(
        &format!("revoked: [{{digest: '{bad}'}}]\nunmatched: allow"),
        &[&pinned],
    );
    for (image, image_id, state) in [
        ("r.test/web:1", format!("r.test/web@{good}"), None),
        (
            "r.test/web:1",
            format!("docker-pullable://r.test/web@{good}"),
            None,
        ),
        ("r.test/web:1", format!("mirror.test/copy@{good}"), None),
        ("r.test/web:1", String::new(), None),
        (
            "r.test/web:1",
            format!("r.test/web@{other}"),
            Some("unapproved"),
        ),
        (
            "r.test/cart:1",
            format!("r.test/web@{good}"),
            Some("unapproved"),
        ),
        ("r.test/web:1", good.to_string(), Some("unconfirmed")),
        (
            "r.test/web:1",
            format!("docker://{other}"),
            Some("unconfirmed"),
        ),
        (&pinned, other.to_string(), None),
        (&pinned, format!("r.test/web@{other}"), Some("unconfirmed")),
        (&pinned, format!("r.test/web@{bad}"), Some("revoked")),
        ("nginx", format!("nginx@{other}"), None),
        ("nginx", format!("nginx@{bad}"), Some("revoked")),
    ] {
        let report = audit(&project, &[pod("a", image, &image_id)], "--format json").json();
        assert_eq!(
            report["results"][0]["running"][0]["state"].as_str(),
            state,
            "{image} as {image_id}"
        );
    }
    let moved = [pod("a", "r.test/web:1", &format!("r.test/web@{other}"))];
    audit(&project, &moved, "")
        .says(&format!("runs {other}, not the {good}"))
        .says("(Pod a)")
        .says("1 Pod may not be running");
}
