//! Reads a YAML document into a type, checking it against that type's JSON Schema.
//!
//! Serde stops at the first error and knows no positions. This reports every error with its place,
//! and puts a blank in the stead of each bad value so that checks of meaning can still run.

use std::cell::RefCell;
use std::sync::Arc;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::{Finding, Location, Node, Source, nearest};

pub fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|it| it.inline_subschemas = true);
    settings
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

// The `apiVersion` of each of our documents. A doc comment here would join their schemas.
#[derive(serde::Deserialize, JsonSchema)]
pub enum ApiVersion {
    #[serde(rename = "preclear.dev/v1")]
    V1,
}

/// Collects what is wrong with one document.
pub struct Reader<'a> {
    source: &'a Arc<Source>,
    root: &'a Node,
    findings: RefCell<Vec<Finding>>,
    /// Paths that already have an error, and so get no second one.
    blanked: RefCell<Vec<String>>,
}

/// A value's path in the document, and its node or the nearest one that exists.
#[derive(Clone)]
pub struct Place<'a> {
    reader: &'a Reader<'a>,
    node: &'a Node,
    /// Where errors point: for a list or map, at its key.
    mark: &'a Node,
    path: String,
}

impl<'a> Reader<'a> {
    pub fn new(source: &'a Arc<Source>, root: &'a Node) -> Self {
        Self {
            source,
            root,
            findings: RefCell::default(),
            blanked: RefCell::default(),
        }
    }

    pub fn root(&'a self) -> Place<'a> {
        Place {
            reader: self,
            node: self.root,
            mark: self.root,
            path: String::new(),
        }
    }

    /// Reads the document and passes it to `validate`. Any finding makes the result an error.
    pub fn read<Raw: JsonSchema + DeserializeOwned, T>(
        &'a self,
        validate: impl FnOnce(Raw, &Place<'a>) -> T,
    ) -> Result<T, Vec<Finding>> {
        let root = self.root();
        let raw = serde_json::from_value(root.conform(&schema::<Raw>()));
        let value = raw.map(|raw| validate(raw, &root));
        let value = value.map_err(|error| root.error(Finding::invalid(error.to_string())));
        let mut findings = self.findings.take();
        findings.sort_by_key(|finding| finding.location.as_ref().map(|at| at.span().start));
        value.ok().filter(|_| findings.is_empty()).ok_or(findings)
    }
}

impl<'a> Place<'a> {
    #[must_use]
    pub fn field(&self, name: &str) -> Self {
        let entries = self.node.entries().unwrap_or_default();
        match entries.iter().find(|(key, _)| key.text() == Some(name)) {
            Some((key, value)) => self.entry(name, key, value),
            None => Self {
                path: format!("{}/{name}", self.path),
                ..self.clone()
            },
        }
    }

    fn entry(&self, name: &str, key: &'a Node, node: &'a Node) -> Self {
        let mark = if node.text().is_some() { node } else { key };
        Self {
            reader: self.reader,
            node,
            mark,
            path: format!("{}/{name}", self.path),
        }
    }

    #[must_use]
    pub fn item(&self, index: usize) -> Self {
        let path = format!("{}/{index}", self.path);
        match self.node.items().and_then(|items| items.get(index)) {
            Some(node) => Self {
                reader: self.reader,
                node,
                mark: node,
                path,
            },
            None => Self {
                path,
                ..self.clone()
            },
        }
    }

    /// Pairs each element of a list with its place.
    pub fn items<T>(&self, list: impl IntoIterator<Item = T>) -> impl Iterator<Item = (T, Self)> {
        list.into_iter()
            .enumerate()
            .map(|(index, item)| (item, self.item(index)))
    }

    pub fn node(&self) -> &'a Node {
        self.node
    }

    pub fn location(&self) -> Location {
        let first = self.mark.entries().and_then(<[_]>::first);
        let mark = first.map_or(self.mark, |(key, _)| key);
        self.reader.source.at(mark.span())
    }

    /// Whether its value could not be read, so that what was read in its place means nothing.
    pub fn has_error(&self) -> bool {
        let within = |blank: &String| {
            self.path
                .strip_prefix(blank)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        self.reader.blanked.borrow().iter().any(within)
    }

    pub fn error(&self, finding: Finding) {
        if !self.has_error() {
            self.placed_error(finding.at(self.location()));
        }
    }

    /// Records an error that has a location of its own.
    pub fn placed_error(&self, finding: Finding) {
        self.reader.findings.borrow_mut().push(finding);
    }

    /// The value, or nothing once its error is recorded here.
    pub fn check<T>(&self, result: Result<T, Finding>) -> Option<T> {
        result.map_err(|finding| self.error(finding)).ok()
    }

    fn blank(&self, schema: &Value, finding: Finding) -> Value {
        self.error(finding);
        self.reader.blanked.borrow_mut().push(self.path.clone());
        blank(schema)
    }

    fn conform(&self, schema: &Value) -> Value {
        let node = self.node;
        let words = words(schema);
        if !words.is_empty() {
            return match node.text() {
                Some(word) if words.contains(&word) => word.into(),
                word => self.blank(
                    schema,
                    not_one_of("value", word.unwrap_or_default(), &words),
                ),
            };
        }
        if let Some(forms) = schema["anyOf"].as_array() {
            let mut alike = forms.iter().filter(|form| {
                (type_of(form) == "object") == node.entries().is_some()
                    && (type_of(form) == "array") == node.items().is_some()
            });
            // Of several maps, the one whose required fields are there.
            let is_meant = |form: &&Value| required(form).all(|name| node.get(name).is_some());
            let form = alike.clone().find(is_meant).or(alike.next());
            let form = form
                .filter(|form| type_of(form) != "null")
                .or(forms.first());
            return self.conform(form.unwrap_or(&Value::Null));
        }
        let (value, wanted) = match type_of(schema) {
            "object" if node.is_null() || node.entries().is_some() => return self.object(schema),
            "array" if node.is_null() || node.items().is_some() => {
                let items = self.items(node.items().unwrap_or_default());
                return items
                    .map(|(_, item)| item.conform(&schema["items"]))
                    .collect();
            }
            "object" => (None, "a map"),
            "array" => (None, "a list"),
            "string" => (node.text().map(Value::from), "text"),
            "boolean" => (node.as_bool().map(Value::from), "true or false"),
            "integer" => {
                let number = node.as_i64().and_then(|number| u32::try_from(number).ok());
                (number.map(Value::from), "a whole number")
            }
            _ => return node.to_json(),
        };
        value.unwrap_or_else(|| {
            let finding = Finding::invalid(format!("expected {wanted} here"));
            let finding = match node.text() {
                Some(text) if wanted == "a list" => finding.help(format!("write [{text:?}]")),
                _ if node.is_null() => finding.help("give it a value, or remove it"),
                _ => finding,
            };
            self.blank(schema, finding)
        })
    }

    fn object(&self, schema: &Value) -> Value {
        let fields = schema["properties"].as_object();
        let known: Vec<&str> = fields
            .into_iter()
            .flat_map(Map::keys)
            .map(String::as_str)
            .collect();
        let mut object = Map::new();
        for (key, node) in self.node.entries().unwrap_or_default() {
            let mut name = key.text().unwrap_or_default();
            if schema["additionalProperties"] == false && !known.contains(&name) {
                self.entry(name, key, key)
                    .error(not_one_of("field", name, &known));
                // Reading it as what was probably meant avoids errors that only follow from this.
                match nearest(name, known.iter().copied()) {
                    Some(meant) if self.node.get(meant).is_none() => name = meant,
                    _ => continue,
                }
            }
            let form = fields.and_then(|fields| fields.get(name));
            let form = form.unwrap_or(&schema["additionalProperties"]);
            object.insert(name.into(), self.entry(name, key, node).conform(form));
        }
        for name in required(schema) {
            if !object.contains_key(name) {
                let missing = Finding::invalid(format!("the field `{name}` is missing"));
                let value = self.field(name).blank(&schema["properties"][name], missing);
                object.insert(name.into(), value);
            }
        }
        object.into()
    }
}

/// An error for a name that is not among those known, with the nearest of them.
pub fn not_one_of(what: &str, typed: &str, known: &[&str]) -> Finding {
    let finding = Finding::invalid(format!("unknown {what} {typed:?}"));
    match nearest(typed, known.iter().copied()) {
        Some(meant) => finding.help(format!("did you mean `{meant}`?")),
        None if known.is_empty() => finding.help(format!("no {what} is defined")),
        None => finding.help(format!("expected one of: {}", known.join(", "))),
    }
}

fn type_of(schema: &Value) -> &str {
    // An optional field's type is a list, with "null" last.
    schema["type"]
        .as_str()
        .or(schema["type"][0].as_str())
        .unwrap_or_default()
}

fn required(schema: &Value) -> impl Iterator<Item = &str> {
    elements(&schema["required"]).filter_map(Value::as_str)
}

/// The items of a list. Anything else has none.
fn elements(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The values of an enum.
fn words(schema: &Value) -> Vec<&str> {
    let listed = elements(&schema["enum"]).chain(schema.get("const"));
    let described = elements(&schema["oneOf"]).flat_map(words);
    listed.filter_map(Value::as_str).chain(described).collect()
}

fn blank(schema: &Value) -> Value {
    if let Some(word) = schema["default"]
        .as_str()
        .or(words(schema).first().copied())
    {
        return word.into();
    }
    match type_of(schema) {
        "object" => required(schema)
            .map(|name| (name, blank(&schema["properties"][name])))
            .collect(),
        "array" => json!([]),
        "string" => json!(""),
        "boolean" => json!(false),
        "integer" => json!(1),
        _ => Value::Null,
    }
}
