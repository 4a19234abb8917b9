//! Replacing images changes their bytes and no others.

use std::sync::Arc;

use preclear_model::Source;
use preclear_model::image::Digest;
use preclear_model::policy::ImagePath;
use preclear_workloads::{Splice, objects};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::{declared, pod};

/// Gives each image a digest, except those of containers named `keep`.
fn pin(text: &str, declared: &[ImagePath]) -> Result<String, String> {
    let source = Source::new("f", text);
    let mut splice = Splice::new(&source);
    for object in objects(&source).map(Result::unwrap) {
        for image in object.images(declared).unwrap() {
            let reference = image.reference().unwrap();
            if reference.digest().is_none() && image.name() != "keep" {
                let pinned = reference.pinned(Digest::of(""));
                splice
                    .replace(&object, &image, &pinned)
                    .map_err(|error| error.to_string())?;
            }
        }
    }
    let result = splice.finish().map_err(|errors| errors[0].to_string())?;
    Ok(result.unwrap_or_else(|| Arc::clone(&source)).text().into())
}

/// `§` marks where a digest belongs.
fn before_and_after(marked: &str) -> (String, String) {
    (
        marked.replace('§', ""),
        marked.replace('§', &format!("@{}", Digest::of(""))),
    )
}

#[test]
fn an_anchor_shared_only_by_images_is_pinned_once() {
    let (before, after) = before_and_after(&pod(
        "{containers: [&c {image: &i 'a:1§'}, {image: *i}], initContainers: [*c, {<<: *c}]}",
    ));
    assert_eq!(pin(&before, &[]), Ok(after));
}

#[test]
fn an_anchor_shared_with_anything_else_is_refused() {
    for (spec, other) in [
        (
            "{containers: [{image: &i a, args: [*i]}]}",
            "/spec/containers/0/args/0",
        ),
        (
            "{hostname: &i a, containers: [{image: *i}]}",
            "/spec/hostname",
        ),
        ("{containers: [&c {image: a}], x: *c}", "/spec/x/image"),
        (
            "{containers: [{image: &i a}, {name: keep, image: *i}]}",
            "/spec/containers/1/image",
        ),
        ("{containers: [{image: &i a}], x: {*i : 1}}", "/spec/x"),
    ] {
        let error = pin(&pod(spec), &[]).unwrap_err();
        assert!(
            error.starts_with("f:4:") && error.contains(&format!("changing {other} (")),
            "{error}"
        );
    }
}

#[test]
fn an_escaped_image_is_replaced_whole_or_refused() {
    let pinned = pin(&pod(r#"{containers: [{image: "a\/b:1"}]}"#), &[]).unwrap();
    assert_eq!(
        pinned,
        before_and_after(&pod(r#"{containers: [{image: "a/b:1§"}]}"#)).1
    );
    let paths = declared("{kind: Pod, path: spec.x, argument: -i}");
    assert!(
        pin(&pod(r#"{x: "-i=a\/b"}"#), &paths)
            .unwrap_err()
            .contains("with an escape")
    );
}

#[test]
fn of_two_equal_keys_the_one_that_kubectl_sends_is_pinned() {
    let (before, after) = before_and_after(&pod("{containers: [{image: a:1, image: b:1§}]}"));
    assert_eq!(pin(&before, &[]), Ok(after));
}

/// Ways to write a container. `IMG` is its image, and `img` the same text where it is no image.
const CONTAINERS: [&str; 14] = [
    "  - image: IMG",
    "  - image:   'IMG'   # img é 🦀",
    "  - name: img\n    \"image\": \"IMG\"",
    "  - {name: \"img\", image: IMG}",
    "  - image:\n      # img\n      IMG\n",
    "  - image: >- # img\n      IMG",
    "  - image: |-\n      IMG\n",
    "  - image: !!str IMG",
    "  - image: &image IMG\n  - image: *image",
    "  - &base {image: IMG}\n  - <<: *base\n    name: other",
    "  - ? image\n    : IMG",
    "  - args: [img, --helper=IMG, --helper, 'IMG', \"\\t--helper IMG img\"]",
    "  - args:\n    - |\n      echo img\n      run --helper=IMG --helper=IMG\n      echo img",
    "  - name: keep\n    image: img",
];
const BETWEEN: [&str; 5] = [
    "---\n",
    "--- # img\n",
    "---\n---\n\n",
    "...\n---\n",
    "---\nimage: img\n---\n",
];

fn document() -> impl Strategy<Value = String> {
    let image = select(
        &[
            "a:1",
            "r.example:5000/a/b:v1.2",
            "docker.io/library/redis:7",
        ][..],
    );
    let container = (select(&CONTAINERS[..]), image.clone()).prop_map(|(form, image)| {
        form.replace("img", image)
            .replace("IMG", &format!("{image}§"))
    });
    let yaml = prop::collection::vec(container, 1..5)
        .prop_map(|containers| pod(&format!("\n  containers:\n{}", containers.join("\n"))));
    let json = image.prop_map(|image| {
        let item = format!("{{\"spec\":{{\"containers\":[\n\t{{\"image\":\"{image}§\"}}]}}}}");
        format!("{{\"apiVersion\":\"v1\",\"kind\":\"PodList\",\"items\":[{item},{item}]}}\n")
    });
    prop_oneof![4 => yaml, 1 => json]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 400,
        ..ProptestConfig::default()
    })]

    #[test]
    fn only_image_bytes_change_and_twice_equals_once(
        first in document(),
        rest in prop::collection::vec((select(&BETWEEN[..]), document()), 0..3),
        line_end in select(&["\n", "\r\n", "\r"][..]),
        ends_in_line_end: bool,
    ) {
        let text = rest.iter().fold(first, |text, (between, next)| text + between + next);
        let text = if ends_in_line_end { &text } else { text.trim_end() };
        let (before, after) = before_and_after(&text.replace('\n', line_end));
        let paths = declared("{kind: Pod, path: 'spec.containers[*].args', argument: --helper}");
        prop_assert_eq!(pin(&before, &paths), Ok(after.clone()));
        prop_assert_eq!(pin(&after, &paths), Ok(after));
    }
}
