//! Each shape that a list can have, and the exact text after the edit.

use preclear_model::Source;
use serde_json::json;

use super::append;

fn edited(text: &str, position: usize) -> Result<String, String> {
    let result = append(
        &Source::new("f", text),
        position,
        "list",
        &json!({"new": "a: b"}),
    );
    result
        .map(|source| source.text().to_owned())
        .map_err(|error| error.to_string())
}

/// What is added is written `«so»`, and what is removed `‹so›`.
#[track_caller]
fn assert_edit(marked: &str) {
    let without = |open: char, close: char| {
        let parts = marked.split([open, close]).step_by(2);
        String::from_iter(parts).replace(['«', '»', '‹', '›'], "")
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
    assert_edit("spec:\n  list: [{a: 1}«, { \"new\": \"a: b\" }»] # one\n");
    assert_edit("spec: {a: 1«, \"list\": [ { \"new\": \"a: b\" } ]»}\n");
    assert_edit("spec: {list: [«{ \"new\": \"a: b\" }»]}\n");
    assert_edit("spec: {«\"list\": [ { \"new\": \"a: b\" } ]»}\n");
    assert_edit(
        "spec:\n  list: [\n    {a: 1}«,» # one«\n    {\n      \"new\": \"a: b\"\n    }»\n  ]\n",
    );
    assert_edit("spec:\n  list: [\n    {a: 1},«\n    {\n      \"new\": \"a: b\"\n    }»\n  ]\n");
}

#[test]
fn json_stays_json_with_its_own_indentation() {
    assert_edit(
        "{\n\t\"spec\": {\n\t\t\"a\": 1«,\n\t\t\"list\": [\n\t\t\t{\n\t\t\t\t\"new\": \"a: b\"\n\t\t\t}\n\t\t]»\n\t}\n}\n",
    );
    assert_edit(r#"{"spec":{"list":‹null›«[ { "new": "a: b" } ]»}}"#);
}

#[test]
fn the_item_goes_first_where_the_end_of_the_list_would_change_the_last_value() {
    assert_edit("spec:\n  list:\n«  - new: \"a: b\"\n»  - a: |+\n      kept\n\n");
    assert_edit("spec:\n  a: &a {b: 1}\n  list: [«{ \"new\": \"a: b\" }, »*a]\n");
}

#[test]
fn only_the_chosen_document_changes() {
    let text = edited("spec: {list: []}\n---\n---\nspec: {list: []}\n", 1).unwrap();
    assert_eq!(
        text,
        "spec: {list: []}\n---\n---\nspec: {list: [{ \"new\": \"a: b\" }]}\n"
    );
}

#[test]
fn a_list_that_another_field_shares_is_refused_with_the_text_to_add() {
    for text in [
        "spec:\n  list: &l [1]\n  b: *l\n",
        "spec:\n  b: &l []\n  list: *l\n",
    ] {
        let error = edited(text, 0).unwrap_err();
        assert!(error.contains("without changing something else"), "{error}");
        assert!(error.contains(r#"{"new":"a: b"}"#), "{error}");
    }
}
