//! Input of any tool: lists, errors and hostile text.

use preclear_model::policy::{SignerKind, TextMatch};
use serde_json::json;

use super::NoteKind::{Skipped, Unsupported};
use super::{POD, error, imported, kyverno};

fn digests(name: &str, spec: &str) -> String {
    format!(
        "{{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: K8sImageDigests, metadata: {{name: {name}}}, spec: {{{spec}}}}}"
    )
}

#[test]
fn a_list_is_unwrapped_and_other_objects_are_named_as_skipped() {
    let long = "x".repeat(80);
    let items = [
        digests("A.b", ""),
        digests("a-b", ""),
        digests(&long, ""),
        "{apiVersion: v1, kind: Secret}".into(),
    ];
    let import = imported(&format!(
        "{{apiVersion: v1, kind: List, items: [{}]}}\n---\n[1]",
        items.join(", ")
    ));
    import
        .is_complete()
        .denies(POD, "nginx")
        .notes(Skipped, "`Secret`");
    let names: Vec<_> = import
        .policies
        .iter()
        .map(|policy| policy.name.as_str())
        .collect();
    assert_eq!(names, ["a-b", "a-b-2", &long[..57]]);
}

#[test]
fn bad_input_is_an_error_with_its_place() {
    for (text, said) in [
        (String::new(), "holds no image policy"),
        (
            "{apiVersion: v1, kind: Pod}".into(),
            "`Pod` is no image policy",
        ),
        ("a: [".into(), "in.yaml:"),
        (
            digests("a", "\n parameters: {exemptImages: nginx}"),
            "in.yaml:2:15: expected a list, not a string",
        ),
        (
            digests("a", "enforcementAction: dney"),
            "did you mean `deny`?",
        ),
        (digests("''", ""), "`name` is missing"),
        (
            digests("a", "match: {namespaces: ['a b']}"),
            "cannot become a valid policy",
        ),
        (
            kyverno::entry("{attestors: []}"),
            "`imageReferences` is missing",
        ),
    ] {
        assert!(error(&text).contains(said), "{}", error(&text));
    }
}

#[test]
fn a_misspelt_field_is_not_passed_over() {
    imported(&digests("a", "match: {namespace: [a]}"))
        .notes(Unsupported, "did you mean `namespaces`?")
        .denies(POD, "nginx@D");
}

#[test]
fn user_text_stays_text_in_values_and_comments() {
    for text in [
        "a\nkind: x",
        "a\r  admit: any",
        "x\u{2028}y\u{85}",
        "' \" \\ #: [,",
        "yes",
        "1.10",
        "null",
        "a:",
        "é\u{1b}🦀\u{feff}",
    ] {
        let quoted = json!(text)
            .to_string()
            .replace('\u{2028}', "\\u2028")
            .replace('\u{85}', "\\u0085");
        let signer = format!(
            "{{keyless: {{issuer: i, subject: {quoted}}}, annotations: {{{quoted}: {quoted}}}}}"
        );
        let entry = |images: &str| {
            kyverno::entry(&format!(
                "{{imageReferences: [{images}], attestors: [{{entries: [{signer}]}}]}}"
            ))
        };
        let import = imported(&entry("'*'"));
        let evidence = &import.is_complete().policies[0].rules[0].evidence[0];
        let SignerKind::Keyless(identity) = &evidence.signed_by[0].kind else {
            panic!()
        };
        assert!(
            matches!(&identity.subject, TextMatch::Exact(subject) if subject == text),
            "{}",
            import.yaml
        );
        assert_eq!(evidence.annotations[text], text);
        // The pattern is quoted in a note, and the signer is commented out.
        imported(&entry(&format!("'{{{{ a }}}}', {quoted}"))).denies(POD, "nginx@D");
    }
}

#[test]
fn a_private_key_is_never_printed() {
    let key = r"-----BEGIN PRIVATE KEY-----\naHVudGVyMg==\n-----END PRIVATE KEY-----";
    let import = imported(&format!(
        "signatures: [{{image: '*', pubKeys: [\"KEY_A{key}\"]}}]"
    ));
    import.notes(Unsupported, "not a public key");
    assert!(!format!("{} {:?}", import.yaml, import.notes).contains("aHVudGVyMg"));
}

#[test]
fn a_choice_too_large_to_spell_out_is_refused_quickly() {
    let entries: Vec<_> = (0..40)
        .map(|n| format!("{{keyless: {{issuer: i, subject: 's{n}*'}}}}"))
        .collect();
    let entry = format!(
        "{{imageReferences: ['*'], attestors: [{{count: 20, entries: [{}]}}]}}",
        entries.join(", ")
    );
    imported(&kyverno::entry(&entry)).notes(Unsupported, "more than 64 rules");
}
