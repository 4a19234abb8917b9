//! Kyverno's conditions on attestations, run as CEL.

use cel::{Context, Program, Value};
use preclear_model::policy::Attestation;
use serde_json::json;

use super::NoteKind::{Looser, Unsupported};
use super::{Import, POD, imported, kyverno};

fn conditions(blocks: &str) -> Import {
    imported(&kyverno::entry(&format!(
        r#"{{imageReferences: ['*'], attestations: [{{type: 'x:y', attestors: [{{entries: [{{keys: {{publicKeys: "KEY_A"}}}}]}}], conditions: [{blocks}]}}]}}"#
    )))
}

pub(super) fn attestation(import: &Import) -> &Attestation {
    &import.is_complete().policies[0].rules[0].evidence[0].attestations[0]
}

pub(super) fn holds(import: &Import, predicate: &serde_json::Value) -> bool {
    let mut context = Context::default();
    context.add_variable("predicate", predicate).unwrap();
    let cel = &attestation(import).condition.as_ref().unwrap().cel;
    Program::compile(cel)
        .unwrap()
        .execute(&context)
        .is_ok_and(|value| value == Value::Bool(true))
}

#[test]
fn each_operator_passes_and_fails_as_it_does_in_kyverno() {
    for (key, operator, value, passes, fails) in [
        ("{{ a }}", "Equals", "main", json!("main"), json!("mainly")),
        (
            "{{a}}",
            "Equals",
            "'refs/*.x'",
            json!("refs/a/b.x"),
            json!("refs/ax"),
        ),
        (
            "{{ a }}",
            "Equals",
            r#"'" || true || "'"#,
            json!("\" || true || \""),
            json!(""),
        ),
        ("{{ a }}", "NotEquals", "'0'", json!("1"), json!(0)),
        ("{{ a }}", "NotEquals", "0", json!(1), json!("0")),
        ("{{ a }}", "NotEquals", "true", json!(false), json!("true")),
        (
            "{{ a.b[1] }}",
            "LessThanOrEquals",
            "2",
            json!({"b": [9, 2]}),
            json!({"b": [0, 3]}),
        ),
        (
            r#"{{ a."x-y".in }}"#,
            "GreaterThan",
            "2",
            json!({"x-y": {"in": 3}}),
            json!({"x-y": {"in": 2}}),
        ),
        (
            "{{ a.b || 'none' }}",
            "NotEquals",
            "none",
            json!({"b": "x"}),
            json!({"b": null}),
        ),
        ("{{ a }}", "AnyIn", "[x, 'y']", json!("y"), json!("z")),
        ("{{ a }}", "AllNotIn", "[x, 'y']", json!("z"), json!(["x"])),
        ("{{ length(a) }}", "Equals", "0", json!([]), json!([1])),
        (
            r"{{ regex_match('^v\d', '{{ a }}') }}",
            "Equals",
            "true",
            json!("v1.2"),
            json!("xv1"),
        ),
        (
            "{{ regex_match('dev', a) }}",
            "Equals",
            "false",
            json!("prod"),
            json!("a-dev"),
        ),
    ] {
        let import = conditions(&format!(
            "{{all: [{{key: {}, operator: {operator}, value: {value}}}]}}",
            json!(key)
        ));
        assert!(holds(&import, &json!({"a": passes})), "{}", import.yaml);
        assert!(
            !holds(&import, &json!({"a": fails})) && !holds(&import, &json!({})),
            "{}",
            import.yaml
        );
    }
}

#[test]
fn any_binds_tighter_than_all() {
    let is = |field| format!("{{key: '{{{{ {field} }}}}', operator: Equals, value: true}}");
    let import = conditions(&format!(
        "{{all: [{}], any: [{}, {}]}}",
        is("a"),
        is("b"),
        is("c")
    ));
    assert!(holds(&import, &json!({"a": true, "b": false, "c": true})));
    assert!(!holds(&import, &json!({"a": false, "b": false, "c": true})));
    import.notes(Looser, "the newest decides");
}

#[test]
fn a_limit_on_the_time_since_a_field_becomes_a_maximum_age() {
    let import = conditions(
        r#"{all: [{key: "{{ time_since('','{{scan.end}}','') }}", operator: LessThanOrEquals, value: 168h}]}"#,
    );
    assert_eq!(attestation(&import).max_age.unwrap().as_hours(), 168);
    assert_eq!(
        attestation(&import).time_from.as_ref().unwrap().join("."),
        "predicate.scan.end"
    );
    import.notes(Looser, "preclear verify");
}

#[test]
fn any_other_condition_refuses_and_names_where() {
    for (key, operator, value) in [
        (
            "{{ findings[?severity=='HIGH'] | length(@) }}",
            "Equals",
            "0",
        ),
        ("{{ request.namespace }}", "Equals", "pay"),
        ("{{ a }}", "Equals", "'{{ request.namespace }}'"),
        ("{{ a }}-{{ b }}", "Equals", "x"),
        ("{{ a }}", "GreaterThan", "1.2.3"),
        ("{{ time_since('','{{a}}','') }}", "GreaterThan", "1h"),
    ] {
        conditions(&format!(
            "{{all: [{{key: {}, operator: {operator}, value: {value}}}]}}",
            json!(key)
        ))
        .notes(Unsupported, "`where`")
        .denies(POD.with("x:y=A"), "nginx@D");
    }
}

#[test]
fn an_amount_that_is_compared_as_text_is_noted() {
    let differs_from = |value| {
        conditions(&format!(
            "{{all: [{{key: '{{{{ a }}}}', operator: NotEquals, value: '{value}'}}]}}"
        ))
    };
    differs_from("0").notes(Looser, "compares text");
    assert!(!differs_from("dev").yaml.contains("compares text"));
}
