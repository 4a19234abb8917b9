//! Each shape that a list or a mapping can have, and the exact text after the edit.

use super::*;

fn edit(
    text: &str,
    position: usize,
    change: impl Fn(Editor<'_>) -> Option<Arc<Source>>,
) -> Option<String> {
    let source = Source::new("f", text);
    let document = manifests(&source).nth(position).map(Result::unwrap);
    Some(
        change(Editor::new(&source, document.as_ref()))?
            .text()
            .into(),
    )
}

fn set(text: &str) -> Option<String> {
    edit(text, 0, |editor| editor.set(&path("a.b"), &json!("x")))
}

fn edited(text: &str, position: usize) -> Option<String> {
    let item = json!({"new": "a: b"});
    edit(text, position, |editor| {
        editor.push(&path("spec.list"), &item, End::Last, None)
    })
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
        ("a:\n  b: >-\n    old\nz: 1", "a:\n  b: >-\n    x\nz: 1"),
        ("a:\r  c: 1\rz: 1", "a:\r  c: 1\r  b: x\rz: 1"),
        ("a: &anchor\n  c: 1", "a: &anchor\n  c: 1\n  b: x"),
        (
            "z: &z {c: 1}\na:\n  <<: *z\n",
            "z: &z {c: 1}\na:\n  <<: *z\n  b: x\n",
        ),
    ] {
        assert_eq!(set(before).as_deref(), Some(after));
    }
}

#[test]
fn a_value_of_another_shape_or_behind_an_alias_is_not_overwritten() {
    for before in [
        "a: text",
        "a: [1]",
        "a: {b: {c: 1}}",
        "z: &z old\na: {b: *z}",
    ] {
        assert_eq!(set(before), None);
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
            edit(before, 0, |editor| {
                editor.push(&path("a"), &json!("x"), end, None)
            })
        };
        assert_eq!(
            [pushed(End::First).unwrap(), pushed(End::Last).unwrap()],
            [first, last]
        );
    }
}

/// What is added is written `«so»`, and what is removed `‹so›`.
#[track_caller]
fn assert_edit(marked: &str) {
    let without = |open: char, close: char| {
        let parts = marked.split([open, close]).step_by(2);
        parts.collect::<String>().replace(['«', '»', '‹', '›'], "")
    };
    for line_end in ["\n", "\r\n"] {
        let before = without('«', '»').replace('\n', line_end);
        assert_eq!(
            edited(&before, 0).unwrap(),
            without('‹', '›').replace('\n', line_end)
        );
    }
}

#[test]
fn a_block_list_gains_lines_at_its_own_column_before_the_next_fields_comment() {
    assert_edit(
        "spec:\n  list:\n    - a: 1 # one\n      # more\n«    - new: \"a: b\"\n»\n  # next\n  b: 2\n",
    );
    assert_edit(
        "spec:\n  list: # why\n  - a: 1\n  # two\n  - {a: 2}\n«  - new: \"a: b\"\n»  b: 2\n",
    );
    assert_edit("spec:\n  list:\n  - a: |\n      # text\n«  - new: \"a: b\"\n»---\nb: 2\n");
    assert_edit("spec:\n  list:\n    - a: 1«\n    - new: \"a: b\"»");
}

#[test]
fn an_absent_list_is_started_at_the_end_of_the_spec_as_the_file_indents_lists() {
    assert_edit("spec:\n  a:\n  - 1\n«  list:\n  - new: \"a: b\"\n»\n# last\nkind: x\n");
    assert_edit("spec:\n    a: [1]\n«    list:\n      - new: \"a: b\"\n»...\n");
}

#[test]
fn an_empty_list_becomes_a_block_and_keeps_its_comment() {
    for empty in [" []", " [ ]", " ~", " null", ""] {
        assert_edit(&format!(
            "spec:\n  list:‹{empty}› # none\n«    - new: \"a: b\"\n»  b: 2\n"
        ));
        assert_edit(&format!("spec:\n  list:‹{empty}›\n«    - new: \"a: b\"\n»"));
    }
}

#[test]
fn a_flow_list_stays_one() {
    assert_edit("spec:\n  list: [{a: 1}«, {\"new\": \"a: b\"}»] # one\n");
    assert_edit("spec: {a: 1«, \"list\": [{\"new\": \"a: b\"}]»}\n");
    assert_edit("spec: {list: [«{\"new\": \"a: b\"}»]}\n");
    assert_edit("{spec: {«\"list\": [{\"new\": \"a: b\"}]»}}\n");
    assert_edit(
        "spec:\n  list: [\n    {a: 1}«,» # one«\n    {\n      \"new\": \"a: b\"\n    }»\n  ]\n",
    );
    assert_edit("spec:\n  list: [\n    {a: 1},«\n    {\n      \"new\": \"a: b\"\n    }»\n  ]\n");
}

#[test]
fn a_flow_list_becomes_a_block_for_text_of_several_lines_unless_the_file_is_json() {
    let pushed = |text: &str| {
        let source = Source::new("", text);
        let document = manifests(&source).next().unwrap().unwrap();
        let editor = Editor::new(&source, Some(&document));
        let edited = editor.push(&path("list"), &json!("a\nb\n"), End::Last, None);
        edited.unwrap().text().to_owned()
    };
    assert_eq!(
        pushed("list: [{a: 1}, b] # why\nc: 2\n"),
        "list: # why\n  - {a: 1}\n  - b\n  - |\n    a\n    b\nc: 2\n"
    );
    assert_eq!(pushed(r#"{"list": [1]}"#), r#"{"list": [1, "a\nb\n"]}"#);
}

#[test]
fn json_stays_json_with_its_own_indentation() {
    assert_edit(
        "{\n\t\"spec\": {\n\t\t\"a\": 1«,\n\t\t\"list\": [\n\t\t\t{\n\t\t\t\t\"new\": \"a: b\"\n\t\t\t}\n\t\t]»\n\t}\n}\n",
    );
    assert_edit(r#"{"spec":{"list":‹null›«[{"new": "a: b"}]»}}"#);
}

#[test]
fn the_item_goes_first_where_the_end_of_the_list_would_change_the_last_value() {
    assert_edit("spec:\n  list:\n«  - new: \"a: b\"\n»  - a: |+\n      kept\n\n");
    assert_edit("spec:\n  a: &a {b: 1}\n  list: [«{\"new\": \"a: b\"}, »*a]\n");
}

#[test]
fn only_the_chosen_document_changes() {
    let text = edited("spec: {list: []}\n---\n---\nspec: {list: []}\n", 1).unwrap();
    assert_eq!(
        text,
        "spec: {list: []}\n---\n---\nspec: {list: [{\"new\": \"a: b\"}]}\n"
    );
}

#[test]
fn a_list_that_another_field_shares_is_refused() {
    for text in [
        "spec:\n  list: &l [1]\n  b: *l\n",
        "spec:\n  b: &l []\n  list: *l\n",
    ] {
        assert_eq!(edited(text, 0), None);
    }
}
