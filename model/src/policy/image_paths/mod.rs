//! Places in manifests, beyond the known ones, that a policy says hold images.

mod join;

use std::fmt;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use self::join::Join;
pub use self::join::Joined;
use crate::Finding;
use crate::yaml::{self, Found, Path};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct RawImagePath {
    /// The kind of object that holds the image.
    kind: String,
    /// Its API group, such as `apps`, or `""` for the core group. Default: any group.
    group: Option<String>,
    /// Its name, in which `*` is any text. Default: every object of the kind.
    name: Option<String>,
    /// The way to a string, or to a list of strings: `spec.image`, `data["app.image"]`,
    /// `spec.containers[*].args`, `spec.containers[*].env[name=*_IMAGE].value`.
    path: String,
    /// The image is the value of this flag, written as `--flag=IMAGE` or as `--flag IMAGE`.
    argument: Option<String>,
    /// The image is the one group of this regular expression, wherever that matches.
    regex: Option<String>,
    /// The path leads to a mapping, and the image is these of its fields: `{repository}:{tag}`.
    join: Option<String>,
    /// Whether a digest may be written here. Default: true, and false with `join`.
    pin: Option<bool>,
    /// What is here, or below, is no image that will run: it is neither used nor warned of.
    #[serde(default)]
    ignore: bool,
}

/// One entry of `imagePaths`. It prints as that entry, on one line.
#[derive(Debug, Clone, PartialEq)]
pub struct ImagePath {
    kind: String,
    group: Option<String>,
    name: Option<String>,
    pub path: Path,
    pub within: Within,
    join: Option<Join>,
    pin: bool,
    ignore: bool,
}

/// Which part of a string is the image.
#[derive(Debug, Clone)]
pub enum Within {
    Whole,
    Argument(String),
    /// It has exactly one group.
    Regex(Regex),
}

impl PartialEq for Within {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Whole, Self::Whole) => true,
            (Self::Argument(a), Self::Argument(b)) => a == b,
            (Self::Regex(a), Self::Regex(b)) => a.as_str() == b.as_str(),
            _ => false,
        }
    }
}

impl ImagePath {
    pub fn applies_to(&self, group: &str, kind: &str, name: &str) -> bool {
        let fits_name = |glob: &String| yaml::glob_matches(glob, name);
        self.kind == kind
            && self.group.as_ref().is_none_or(|wanted| wanted == group)
            && self.name.as_ref().is_none_or(fits_name)
    }

    /// Whether whatever reads this place passes a digest on to the Pod.
    pub fn may_pin(&self) -> bool {
        self.pin
    }

    /// Whether the entry says that its place holds no image.
    pub fn ignores(&self) -> bool {
        self.ignore
    }

    /// Whether the path leads to mappings, whose fields make up an image.
    pub fn joins(&self) -> bool {
        self.join.is_some()
    }

    /// The image that a mapping's fields make up, if the entry has a `join` and they are there.
    pub fn joined(&self, mapping: &Found) -> Option<Joined> {
        self.join.as_ref()?.apply(mapping)
    }
}

/// Reads an entry that is not part of a policy.
impl TryFrom<&serde_json::Value> for ImagePath {
    type Error = Finding;

    fn try_from(entry: &serde_json::Value) -> Result<Self, Finding> {
        let raw =
            RawImagePath::deserialize(entry).map_err(|why| Finding::invalid(why.to_string()))?;
        raw.validate().map_err(|mut errors| errors.swap_remove(0).1)
    }
}

impl fmt::Display for ImagePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.to_string();
        let (argument, regex) = match &self.within {
            Within::Whole => (None, None),
            Within::Argument(flag) => (Some(flag.as_str()), None),
            Within::Regex(regex) => (None, Some(regex.as_str())),
        };
        write!(f, "{{kind: {}", self.kind)?;
        for (field, text) in [
            ("group", self.group.as_deref()),
            ("name", self.name.as_deref()),
            ("path", Some(path.as_str())),
            ("argument", argument),
            ("regex", regex),
            ("join", self.join.as_ref().map(|join| join.written.as_str())),
        ] {
            if let Some(text) = text {
                write!(f, ", {field}: {}", quoted(text))?;
            }
        }
        if self.pin == self.joins() {
            write!(f, ", pin: {}", self.pin)?;
        }
        f.write_str(if self.ignore { ", ignore: true}" } else { "}" })
    }
}

/// Single quotes keep a regex or a path readable, but have no way to write a control character.
fn quoted(text: &str) -> String {
    if text.contains(char::is_control) {
        serde_json::Value::from(text).to_string()
    } else {
        format!("'{}'", text.replace('\'', "''"))
    }
}

type FieldError = (&'static str, Finding);

impl RawImagePath {
    /// Each error comes with the field that it is about.
    pub(super) fn validate(self) -> Result<ImagePath, Vec<FieldError>> {
        let Self {
            kind,
            group,
            name,
            path,
            argument,
            regex,
            join,
            pin,
            ignore,
        } = self;
        let mut errors = Vec::new();
        if kind.is_empty() || !kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            let error = Finding::invalid(format!("{kind:?} is not a kind"));
            let help = "write it as manifests do, such as `ConfigMap`";
            errors.push(("kind", error.help(help)));
        }
        if group
            .as_ref()
            .is_some_and(|group| group.contains('/') || group == "v1")
        {
            let error = Finding::invalid("a group has no version");
            let help = "write `apps` for apps/v1, and \"\" for v1";
            errors.push(("group", error.help(help)));
        }
        let path = path.parse().map_err(|error| errors.push(("path", error)));
        if join.is_some() && (argument.is_some() || regex.is_some()) {
            let error = Finding::invalid("give `join` without `argument` and `regex`");
            errors.push(("join", error));
        }
        let join = join.and_then(|template| {
            let parsed = template.parse::<Join>();
            parsed.map_err(|error| errors.push(("join", error))).ok()
        });
        let pin = pin.unwrap_or(join.is_none());
        if pin && join.as_ref().is_some_and(|join| !join.suffix.is_empty()) {
            let error = Finding::invalid("a digest comes last, so `join` must end with a field");
            let help = "remove `pin`, and use `admit: approved-tag`";
            errors.push(("pin", error.help(help)));
        }
        let within = within(argument, regex).map_err(|error| errors.push(error));
        match (path, within) {
            (Ok(path), Ok(within)) if errors.is_empty() => Ok(ImagePath {
                kind,
                group,
                name,
                path,
                within,
                join,
                pin,
                ignore,
            }),
            _ => Err(errors),
        }
    }
}

fn within(argument: Option<String>, regex: Option<String>) -> Result<Within, FieldError> {
    match (argument, regex) {
        (None, None) => Ok(Within::Whole),
        (Some(_), Some(_)) => Err((
            "regex",
            Finding::invalid("give `argument` or `regex`, not both"),
        )),
        (Some(flag), None) => match flag.trim_end_matches(['=', ' ']) {
            "" => Err(("argument", Finding::invalid("the argument is empty"))),
            flag => Ok(Within::Argument(flag.into())),
        },
        (None, Some(regex)) => match Regex::new(&regex) {
            Ok(regex) if regex.captures_len() == 2 => Ok(Within::Regex(regex)),
            Ok(_) => Err(
                Finding::invalid("the regex needs exactly one group, around the image")
                    .help("write other groups as (?:…)"),
            ),
            Err(why) => Err(Finding::invalid(format!("not a regular expression: {why}"))),
        }
        .map_err(|error| ("regex", error)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_mistake_is_reported_on_its_own_field() {
        for (fields, expected) in [
            (
                json!({"kind": "A", "path": "a", "argument": "--x="}),
                &[][..],
            ),
            (
                json!({"kind": "apps/A", "group": "apps/v1", "path": "a["}),
                &["kind", "group", "path"],
            ),
            (
                json!({"kind": "A", "path": "a", "argument": "="}),
                &["argument"],
            ),
            (
                json!({"kind": "A", "path": "a", "argument": "-x", "regex": "(x)"}),
                &["regex"],
            ),
            (json!({"kind": "A", "path": "a", "regex": "x"}), &["regex"]),
            (json!({"kind": "A", "path": "a", "regex": "(x"}), &["regex"]),
            (
                json!({"kind": "A", "path": "a", "join": "{a}:{b}", "pin": true}),
                &[],
            ),
            (
                json!({"kind": "A", "path": "a", "join": "{a}:{b}-x", "pin": true}),
                &["pin"],
            ),
            (
                json!({"kind": "A", "path": "a", "join": "{a}", "regex": "(x)"}),
                &["join"],
            ),
            (json!({"kind": "A", "path": "a", "join": "a:b"}), &["join"]),
            (
                json!({"kind": "A", "path": "a", "join": "{a}:{b"}),
                &["join"],
            ),
        ] {
            let errors = RawImagePath::deserialize(&fields).unwrap().validate().err();
            let found: Vec<_> = errors.iter().flatten().map(|(field, _)| *field).collect();
            assert_eq!(found, expected, "{fields}");
        }
    }

    #[test]
    fn an_entry_prints_as_yaml_that_reads_back_the_same() {
        for fields in [
            json!({"kind": "A", "group": "", "name": "it's\n", "path": "a['b.c']", "regex": r"(\.)"}),
            json!({"kind": "A", "path": "a[*]", "argument": "--x", "pin": false}),
            json!({"kind": "A", "path": "a", "join": "{a}:{b}", "pin": true}),
            json!({"kind": "A", "path": "a", "join": "{a}:{b}", "ignore": true}),
        ] {
            let source = crate::Source::new("f", ImagePath::try_from(&fields).unwrap().to_string());
            assert_eq!(
                yaml::documents(&source).next().unwrap().unwrap().to_json(),
                fields
            );
        }
    }
}
