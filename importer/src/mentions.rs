//! Whether a policy has to do with images at all. In doubt it has, since one that is skipped is
//! no longer enforced once its tool is gone.

use regex::regex;
use serde_json::Value;

use crate::input::Field;

/// Fields that are for people to read, or only give something a name.
const PROSE: [&str; 5] = [
    "message",
    "messageExpression",
    "auditAnnotations",
    "description",
    "name",
];
/// Words in the name of a constraint or a module that show it to be about images.
const IMAGE_WORDS: [&str; 10] = [
    "image", "repo", "registr", "tag", "digest", "cosign", "sign", "verif", "ratify", "cve",
];

/// Whether a pattern or expression reads an image. `imagePullPolicy` is another word.
pub(crate) fn reads_images(at: Field<'_>) -> bool {
    any_text(&at.to_json(), &|text| {
        regex!(r"\b(images?|imageRegistry)\b").is_match(text)
    })
}

/// Whether a mutation sets a container's image: as a key, in CEL, or in a JSON patch's path.
pub(crate) fn writes_images(at: Field<'_>) -> bool {
    let sets_image =
        regex!(r#"^(\+\(image\)|image)$|(^|[\s{,"'])image["']?\s*:|/image([^\w/.:-]|$)"#);
    any_text(&at.to_json(), &|text| sets_image.is_match(text))
}

/// Whether a name such as `K8sAllowedRepos` or `image-cve-policy` speaks of images.
pub(crate) fn name_suggests_images(name: &str) -> bool {
    let name = regex!(r"(?i)image[-_]?pull[-_]?(polic(y|ies)|secrets?)").replace_all(name, "");
    let mut words = regex!(r"[A-Z]+[a-z]*|[a-z]+")
        .find_iter(&name)
        .map(|word| word.as_str().to_lowercase());
    words.any(|word| IMAGE_WORDS.iter().any(|start| word.starts_with(start)))
}

fn any_text(json: &Value, is_wanted: &dyn Fn(&str) -> bool) -> bool {
    match json {
        Value::String(text) => is_wanted(text),
        Value::Array(items) => items.iter().any(|item| any_text(item, is_wanted)),
        Value::Object(entries) => entries.iter().any(|(key, value)| {
            !PROSE.contains(&key.as_str()) && (is_wanted(key) || any_text(value, is_wanted))
        }),
        _ => false,
    }
}
