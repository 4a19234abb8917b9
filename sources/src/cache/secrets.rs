//! Takes the values of Secrets out of a rendering, before it is kept.

use preclear_model::policy::ImagePath;
use regex::{Regex, regex};
use serde_json::Value;

use super::outline;
use crate::guess::is_encrypted;
use crate::json::{entries, items};
use crate::stream;

/// What else the values of a rendering's Secrets may have a part in.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Secrets {
    StayInPlace,
    /// Flux fills variables in afterwards, and one in a Secret may decide what runs.
    MayHoldVariables,
    /// A kustomization copies fields from one object to another.
    MayBeCopied,
}

/// The text with no Secret's value, and with every other line where it was. It is absent where
/// that cannot be done, as for a Secret inside a patch.
pub(super) fn withhold(text: &str, secrets: Secrets, image_paths: &[ImagePath]) -> Option<String> {
    let mut kept = String::new();
    for part in stream::parts(text) {
        if !names_the_kind().is_match(part) {
            kept += part;
            continue;
        }
        let object = stream::document(part)?.to_json();
        if !has_plain_secret(&object) {
            kept += part;
            continue;
        }
        let is_needed = match secrets {
            Secrets::StayInPlace => false,
            Secrets::MayHoldVariables => part.contains("${"),
            Secrets::MayBeCopied => true,
        };
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let has_an_image = image_paths
            .iter()
            .any(|it| it.applies_to("", "Secret", name));
        if object["kind"] != "Secret" || is_needed || has_an_image {
            return None;
        }
        kept += &outline::in_place_of(part, &object);
    }
    Some(kept)
}

fn names_the_kind() -> &'static Regex {
    regex!(r#"kind[\\"']*\s*:[\s\\"']*Secret\b"#)
}

/// Whether a value is, holds or patches a Secret with data that SOPS has not encrypted.
fn has_plain_secret(value: &Value) -> bool {
    if let Some(text) = value.as_str() {
        let has_data = regex!(r#"\b(data|stringData)[\\"']*\s*:"#);
        return names_the_kind().is_match(text) && has_data.is_match(text);
    }
    let is_plain = |data: &Value| !data.is_null() && !data.as_str().is_some_and(is_encrypted);
    let has_plain_data = ["data", "stringData"]
        .iter()
        .any(|field| entries(&value[field]).any(|(_, data)| is_plain(data)));
    let mut inner = entries(value).map(|(_, it)| it).chain(items(value));
    (value["kind"] == "Secret" && has_plain_data)
        || (value["target"]["kind"] == "Secret" && value.get("patch").is_some())
        || inner.any(has_plain_secret)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\n";

    fn secret(value: &str) -> String {
        format!(
            "apiVersion: v1\nkind: Secret\nmetadata:\n  name: login\n  annotations: {{copy: '{value}'}}\nstringData:\n  password: '{value}'"
        )
    }

    #[test]
    fn a_secret_loses_its_values_and_other_objects_keep_their_lines() {
        let text = format!("---\n{}\n---\n{POD}", secret("hunter2"));
        let kept = withhold(&text, Secrets::StayInPlace, &[]).unwrap();
        assert!(
            !kept.contains("hunter2") && kept.contains("login"),
            "{kept}"
        );
        let line_of_pod = |text: &str| text.lines().position(|line| line == "kind: Pod");
        assert_eq!(line_of_pod(&kept), line_of_pod(&text));
    }

    #[test]
    fn an_encrypted_secret_and_a_reference_to_one_stay() {
        let reference = "kind: HelmRelease\nspec: {valuesFrom: [{kind: Secret, name: login}]}";
        for text in [secret("ENC[AES256_GCM,data:x]"), reference.into()] {
            assert_eq!(withhold(&text, Secrets::MayBeCopied, &[]), Some(text));
        }
    }

    #[test]
    fn nothing_is_kept_where_a_value_cannot_be_taken_out() {
        let in_patch = json!({"spec": {"patches": [{"patch": secret("hunter2")}]}});
        let patched = json!({"patches": [{"target": {"kind": "Secret"}, "patch": "hunter2"}]});
        let listed = "kind: List\nitems: [{kind: Secret, data: {password: aHVudGVyMg==}}]";
        for (text, secrets) in [
            (in_patch.to_string(), Secrets::StayInPlace),
            (patched.to_string(), Secrets::StayInPlace),
            (listed.into(), Secrets::StayInPlace),
            (secret("hunter2"), Secrets::MayBeCopied),
            (secret("${tag}"), Secrets::MayHoldVariables),
        ] {
            assert_eq!(withhold(&text, secrets, &[]), None, "{text}");
        }
    }
}
