//! What the reader and the writer make of awkward text.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value as Json, json};

use super::*;

fn read(text: &str) -> Vec<Json> {
    manifests(&Source::new("f", text))
        .map(|document| document.unwrap().to_json())
        .collect()
}

fn refusal(text: &str) -> String {
    documents(&Source::new("f", text))
        .find_map(Result::err)
        .expect(text)
        .to_string()
}

#[test]
fn plain_scalars_have_their_yaml_1_1_types() {
    assert_eq!(
        read("[on, No, y, oN, ~, 010, 0x1F, 1_000, -3, 1e3, 1.5, 09, 1.2.3, 1:30, 2024-01-02]"),
        [json!([
            true,
            false,
            true,
            "oN",
            null,
            8,
            31,
            1000,
            -3,
            1000,
            1.5,
            9,
            "1.2.3",
            "1:30",
            "2024-01-02"
        ])]
    );
    assert_eq!(
        read("a:\nb: 'on'\nc: !!str 1\nd: !!int '1'\ne: !Ref 1\nf: ''\non: x"),
        [json!({"a": null, "b": "on", "c": "1", "d": 1, "e": "1", "f": "", "true": "x"})]
    );
}

#[test]
fn a_number_keeps_its_text_and_is_no_string() {
    let source = Source::new("f", "tag: 1.10");
    let document = documents(&source).next().unwrap().unwrap();
    let tag = document.get("tag").unwrap();
    assert_eq!(
        (tag.text(), tag.as_str(), tag.as_i64()),
        (Some("1.10"), None, None)
    );
}

#[test]
fn spans_cover_the_value_as_written() {
    let text =
        "# é\r\na: &x !!str \"é\\n\" # c\r\nb: *x\r\nc:\r\n  - [1]\r\n# d\r\nd: >-\r\n  e\r\n";
    let source = Source::new("f", text);
    let document = documents(&source).next().unwrap().unwrap();
    let written = |key| text[document.get(key).unwrap().span()].trim();
    assert_eq!(
        [written("a"), written("b"), written("c")],
        ["\"é\\n\"", "\"é\\n\"", "- [1]"]
    );
    assert!(written("d").ends_with('e'));
    assert_eq!(document.location().to_string(), "f:2:1");
}

#[test]
fn empty_documents_are_skipped() {
    assert_eq!(
        read("---\n# only a comment\n---\na: 1\n---\n---\nnull\n"),
        [json!({"a": 1})]
    );
    assert!(read("").is_empty());
}

#[test]
fn json_objects_may_follow_each_other_and_be_followed_by_yaml() {
    assert_eq!(
        read("\n{\"a\":\t1}{\n\t\"b\":\"\\ud83e\\udd80\\/\u{2028}\"}\n---\n{c: 3}"),
        [
            json!({"a": 1}),
            json!({"b": "🦀/\u{2028}"}),
            json!({"c": 3})
        ]
    );
}

#[test]
fn merges_and_repeated_keys_apply_in_order_as_in_kubectl() {
    let last = |text: &str| read(&format!("[&a {{i: a}}, &b {{i: b}}, {text}]"))[0][2].clone();
    assert_eq!(last("{<<: *b, i: z}"), json!({"i": "z"}));
    assert_eq!(last("{i: z, <<: *b}"), json!({"i": "b"}));
    assert_eq!(last("{<<: [*a, *b]}"), json!({"i": "a"}));
    assert_eq!(last("{!!merge '<<': *a}"), json!({"i": "a"}));
    assert_eq!(last("{! '<<': *a}"), json!({"i": "a"}));
    assert_eq!(
        last("{'<<': *a, j: <<}"),
        json!({"<<": {"i": "a"}, "j": "<<"})
    );
    assert_eq!(last("{i: x, i: z}"), json!({"i": "z"}));
}

#[test]
fn what_readers_disagree_on_is_refused_by_name() {
    let many: String = (0..40).map(|n| format!("k{n}: 1\n")).collect();
    for (text, expected) in [
        (
            "a: 1\nb: 2\n'a': 3",
            "f:3:1: duplicate key \"a\", first on line 1",
        ),
        (&format!("{many}k7: 2"), "f:41:1: duplicate key \"k7\""),
        ("{\"a\": 1, \"a\": 2}", "f:1:10: duplicate key"),
        (
            "- &b {i: b}\n- {i: z, <<: *b}",
            "f:2:10: this merge repeats the key \"i\"",
        ),
        (
            "a: 1 # x\u{85}b: 2",
            "f:1:9: the invisible character U+0085",
        ),
        ("a: 1 # x\u{2028}b: 2", "U+2028"),
        ("a: 1 # x\u{2029}b: 2", "U+2029"),
        ("a: !!binary eA==", "`!!binary`"),
        ("!<tag:yaml.org,2002:binary> eA==: a", "`!!binary`"),
        ("{a: 1, ?a: 2}", "text that starts with `?`"),
        ("{a: 1, a:}", "a `:` with no space after it"),
        (
            "a: 1\n---#: x\nb: 2",
            "f:2:1: kubectl starts a new document here",
        ),
        ("[!t,a]", "a tag with no value"),
        ("a: 1\r\r\n", "converted twice"),
        ("a: &x:y z", "anchor name"),
        ("a: {{ b }}", "a key cannot be a mapping"),
        ("<<: 1", "`<<` merges mappings"),
        ("&a [*a]", "inside the value that it names"),
        ("a: &x 1\n---\nb: *x", "f:3:4: not valid YAML"),
        ("```yaml\na: 1\n```", "Markdown fence"),
        ("a:\u{a0}1\nb: 2", "no-break space"),
        ("// c\n{\n  \"a\": 1\n}", "`//` comment"),
        ("a: 1\n<<<<<<< HEAD\nb: 2", "merge conflict"),
        ("a: 1\n\tb: 2", "not valid YAML"),
    ] {
        let found = refusal(text);
        assert!(found.contains(expected), "{found}");
    }
}

#[test]
fn nesting_and_alias_expansion_are_limited() {
    assert_eq!(
        read(&format!("{}{}", "[".repeat(200), "]".repeat(200))).len(),
        1
    );
    assert!(refusal(&"- ".repeat(201)).contains("nested more than 200"));
    assert!(refusal(&"[".repeat(100_000)).starts_with("f:1:"));
    let chain = |item: fn(usize) -> String| {
        (1..300).fold("- &a0 x\n".to_owned(), |text, n| {
            text + &format!("- &a{n} [{}]\n", item(n - 1))
        })
    };
    assert!(refusal(&chain(|n| format!("*a{n}"))).contains("nested more than 200"));
    assert!(refusal(&chain(|n| format!("*a{n}, *a{n}"))).contains("aliases expand"));
}

#[test]
fn documents_before_an_error_are_read_and_none_after_it() {
    let source = Source::new("f", "a: 1\n---\nb: *x\n---\nc: 1");
    assert_eq!(
        documents(&source)
            .map(|read| read.is_ok())
            .collect::<Vec<_>>(),
        [true, false]
    );
}

#[test]
fn strings_that_yaml_1_1_would_misread_are_quoted_and_long_lines_stay_whole() {
    for text in [
        "on",
        "no",
        "y",
        "1e3",
        "010",
        "1_0",
        "2024-01-02",
        "<<",
        "~",
        "a\u{85}b",
    ] {
        let written = to_string(&json!({text: text})).unwrap();
        assert_eq!(written.matches(['"', '\'']).count(), 4, "{written}");
    }
    let long = "word ".repeat(100) + "end";
    assert_eq!(
        to_string(&json!({"a": long})).unwrap(),
        format!("a: {long}\n")
    );
    assert_eq!(
        to_string(&[Literal("a\n  b".into())]).unwrap(),
        "- |-\n  a\n    b\n"
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 2000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn written_text_reads_back_the_same(text in "[-a01eyn.:#'\"\\\\<?&*{| \t\r\n\u{85}\u{2028}é]{0,8}") {
        let value = json!({&text: [&text, {"a": &text}]});
        prop_assert_eq!(read(&to_string(&value).unwrap()), [value]);
        prop_assert_eq!(read(&to_string(&[Literal(text.clone())]).unwrap()), [json!([text])]);
    }

    #[test]
    fn json_gives_the_same_values_and_places_as_when_it_is_read_as_yaml(text in "[a1:,\"\\\\{\\] \t\né]{0,8}", pretty: bool) {
        let value = json!({&text: [&text, -1.5e3, true, null, {}, [], {"a": &text, "<<": 1}]});
        let written = if pretty { format!("{value:#}") } else { value.to_string() };
        // After a comment, the text is not taken for JSON.
        let [as_json, as_yaml] = [" \n", "#\n"].map(|start| {
            let source = Source::new("f", format!("{start}{written}"));
            let root = manifests(&source).next().unwrap().unwrap();
            let items = root.get(&text).unwrap().items().unwrap();
            (root.to_json(), root.span(), items.iter().map(|item| item.span()).collect::<Vec<_>>())
        });
        prop_assert_eq!(as_json, as_yaml);
    }

    #[test]
    fn any_text_is_read_or_refused_with_a_place(text in "[-a1:#'\"<?&*!{}\\[\\],|> \t\r\né]{0,16}") {
        for document in manifests(&Source::new("f", text)) {
            match document {
                Ok(node) => drop(node.to_json()),
                Err(finding) => prop_assert!(finding.location.is_some()),
            }
        }
    }
}
