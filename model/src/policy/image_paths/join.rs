//! An image that is written as several fields, such as `repository` and `tag`.

use std::str::FromStr;

use crate::Finding;
use crate::yaml::Found;

/// A template such as `{registry}/{repository}:{tag}`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Join {
    pub written: String,
    fields: Vec<Field>,
    /// The text after the last field.
    pub suffix: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
struct Field {
    /// The text between the previous field and this one.
    before: String,
    key: String,
}

/// What a `join` makes of one mapping.
#[derive(Debug, Clone)]
pub struct Joined {
    pub text: String,
    /// The last field that went into the text. A digest would be added there.
    pub last_field: Found,
}

impl Join {
    /// A field that is absent or empty is left out, with the separator that led to it. Without the
    /// last field of the image's name, the mapping holds no image.
    pub(super) fn apply(&self, mapping: &Found) -> Option<Joined> {
        let value_of = |field: &Field| {
            let mut keys = field.key.split('.');
            let found = keys.try_fold(mapping.clone(), |at, key| at.get(key));
            found.filter(|found| found.node.text().is_some_and(|text| !text.is_empty()))
        };
        let is_of_name = |field: &&Field| !field.before.ends_with([':', '@']);
        if let Some(name) = self.fields.iter().take_while(is_of_name).last() {
            value_of(name)?;
        }

        let mut text = String::new();
        let mut last_field = None;
        for field in &self.fields {
            let found = value_of(field);
            let value = found.as_ref().and_then(|found| found.node.text());
            match value {
                None => text += field.before.trim_end_matches(['/', ':', '@']),
                // Operators that have one field for the version take a digest there too.
                Some(digest) if digest.starts_with("sha256:") => {
                    text.extend([field.before.trim_end_matches([':', '@']), "@", digest]);
                }
                Some(value) if text.is_empty() => {
                    text.extend([field.before.trim_start_matches('/'), value]);
                }
                Some(value) => text.extend([&field.before, value]),
            }
            last_field = found.or(last_field);
        }
        Some(Joined {
            text: text + &self.suffix,
            last_field: last_field?,
        })
    }
}

impl FromStr for Join {
    type Err = Finding;

    fn from_str(template: &str) -> Result<Self, Finding> {
        let malformed = || {
            Finding::invalid(format!("cannot read the template {template:?}"))
                .help("put each field's name in braces, as in \"{repository}:{tag}\"")
        };
        let mut fields = Vec::new();
        let mut rest = template;
        while let Some((before, opened)) = rest.split_once('{') {
            let (key, after) = opened.split_once('}').ok_or_else(malformed)?;
            if key.is_empty() || key.contains(['{', ' ']) || before.contains('}') {
                return Err(malformed());
            }
            fields.push(Field {
                before: before.into(),
                key: key.into(),
            });
            rest = after;
        }
        if fields.is_empty() || rest.contains('}') {
            return Err(malformed());
        }
        Ok(Self {
            written: template.into(),
            fields,
            suffix: rest.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Source, yaml};

    #[test]
    fn absent_fields_are_left_out_with_their_separators() {
        const FULL: &str = "{registry}/{repository}:{tag}@{digest}";
        for (template, mapping, expected) in [
            (
                FULL,
                "{registry: r.example, repository: a, tag: 1.10}",
                Some("r.example/a:1.10"),
            ),
            (FULL, "{registry: '', repository: a, tag: v1}", Some("a:v1")),
            (
                FULL,
                "{repository: a, tag: v1, digest: 'sha256:0'}",
                Some("a:v1@sha256:0"),
            ),
            (FULL, "{repository: a, tag: 'sha256:0'}", Some("a@sha256:0")),
            (FULL, "{repository: a}", Some("a")),
            (FULL, "{registry: r.example, tag: v1}", None),
            ("r.example/{org}/{name}", "{name: a}", Some("r.example/a")),
            (
                "r.example/a:{os.version}-slim",
                "{os: {version: v1}}",
                Some("r.example/a:v1-slim"),
            ),
            ("r.example/a:{version}", "{other: v1}", None),
        ] {
            let source = Source::new("f", mapping);
            let root = Found::root(yaml::documents(&source).next().unwrap().unwrap());
            let joined = template.parse::<Join>().unwrap().apply(&root);
            assert_eq!(
                joined.map(|joined| joined.text).as_deref(),
                expected,
                "{mapping}"
            );
        }
    }
}
