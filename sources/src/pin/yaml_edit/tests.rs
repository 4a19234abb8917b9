use preclear_model::Source;

use super::*;
use crate::pin::entries::path;

fn root(text: &str) -> Option<Node> {
    yaml::manifests(&Source::new("", text))
        .next()
        .map(Result::unwrap)
}

#[test]
fn a_value_is_set_in_the_style_of_what_is_around_it() {
    for (before, after) in [
        ("", "a:\n  b: x\n"),
        ("z: 1", "z: 1\na:\n  b: x"),
        (
            "a:\n    c: 1\n\n# next\nz: 1\n",
            "a:\n    c: 1\n    b: x\n\n# next\nz: 1\n",
        ),
        (
            "a:\r\n  c: |\r\n    # text\r\n---\r\nz: 1",
            "a:\r\n  c: |\r\n    # text\r\n  b: x\r\n---\r\nz: 1",
        ),
        ("a:\n  c:\n  - 1\nz: 1", "a:\n  c:\n  - 1\n  b: x\nz: 1"),
        ("a: # none\nz: 1", "a: # none\n  b: x\nz: 1"),
        ("a: {} # none\n", "a: # none\n  b: x\n"),
        ("a: ~\n", "a:\n  b: x\n"),
        ("a:\n  b:\n  c: 1", "a:\n  b: x\n  c: 1"),
        ("a: {b: '', c: 1}", "a: {b: 'x', c: 1}"),
        ("{\"a\": {}}", "{\"a\": {\"b\": \"x\"}}"),
        ("a: &anchor\n  c: 1", "a: &anchor\n  c: 1\n  b: x"),
        (
            "z: &z {c: 1}\na:\n  <<: *z\n",
            "z: &z {c: 1}\na:\n  <<: *z\n  b: x\n",
        ),
    ] {
        assert_eq!(
            set(before, root(before).as_ref(), &path("a.b"), "x").as_deref(),
            Some(after)
        );
    }
}

#[test]
fn a_value_of_another_shape_is_not_overwritten() {
    for before in ["a: text", "a: [1]", "a: {b: {c: 1}}"] {
        assert_eq!(set(before, root(before).as_ref(), &path("a.b"), "x"), None);
    }
}

#[test]
fn an_item_goes_to_either_end_of_a_list() {
    for (before, first, last) in [
        (
            "a:\n# one\n- b: 1\n  c: 2\nz: 1",
            "a:\n- x\n# one\n- b: 1\n  c: 2\nz: 1",
            "a:\n# one\n- b: 1\n  c: 2\n- x\nz: 1",
        ),
        (
            "a:\n    - b",
            "a:\n    - x\n    - b",
            "a:\n    - b\n    - x",
        ),
        ("a: [b]", "a: [\"x\", b]", "a: [b, \"x\"]"),
        ("a: []\n", "a:\n  - x\n", "a:\n  - x\n"),
    ] {
        let pushed = |end| {
            push(
                before,
                &root(before).unwrap(),
                &path("a"),
                &json!("x"),
                end,
                None,
            )
        };
        assert_eq!(
            [pushed(End::First).unwrap(), pushed(End::Last).unwrap()],
            [first, last]
        );
    }
}
