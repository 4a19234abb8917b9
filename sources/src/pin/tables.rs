//! The mappings among a chart's values that may be about an image.

use serde_json::{Map, Value};

use super::goal::{Change, last_part};
use crate::json::text;
use crate::release::{AllValues, Release};
use crate::{Sources, Unit};

/// A mapping among the values, and the keys that lead to it.
pub(super) type Table<'a> = (Vec<String>, &'a Map<String, Value>);

/// The values of a unit that is a release, as they are without the pins that follow the chart.
pub(super) fn all_values<'a>(sources: &Sources, unit: &'a Unit) -> Option<&'a AllValues> {
    let [installed] = &unit.rendered.charts[..] else {
        return None;
    };
    Some(installed.all_values.get_or_init(|| {
        let release = Release {
            left_out: installed.followed_values(&unit.followed),
            ..installed.release.clone()
        };
        release.all_values(&sources.renderer).unwrap_or_default()
    }))
}

/// The mappings that name the image, and then those that name none. If no mapping names it, a
/// template does, and one at any depth may serve.
pub(super) fn likely<'a>(values: &'a Value, change: &Change) -> Vec<Table<'a>> {
    let (naming, mut others): (Vec<_>, Vec<_>) = all(values)
        .into_iter()
        .partition(|(_, table)| names(table, change));
    others.retain(|(keys, table)| {
        let has = |key| table.get(key).is_some_and(|name| !text(name).is_empty());
        !has("repository") && !has("image") && (naming.is_empty() || keys.len() <= 2)
    });
    [naming, others].concat()
}

/// Lists are left out, since setting one item would replace all the others.
pub(super) fn all(values: &Value) -> Vec<Table<'_>> {
    fn collect<'a>(keys: Vec<String>, value: &'a Value, found: &mut Vec<Table<'a>>) {
        let Value::Object(table) = value else { return };
        found.push((keys.clone(), table));
        for (key, inner) in table {
            // A subchart's `global` is a copy of the chart's.
            if key != "global" || keys.is_empty() {
                collect(below(&keys, key), inner, found);
            }
        }
    }
    let mut found = Vec::new();
    collect(Vec::new(), values, &mut found);
    found
}

/// Only the last part of a name is compared, since a chart may swap the registry before it.
pub(super) fn names(table: &Map<String, Value>, change: &Change) -> bool {
    table.iter().any(|(key, value)| {
        let key = key.to_lowercase();
        let is_about_images = ["repo", "image", "name"].iter().any(|it| key.contains(it));
        is_image(text(value), change) || (is_about_images && is_name(text(value), change))
    })
}

pub(super) fn is_name(value: &str, change: &Change) -> bool {
    last_part(value) == last_part(&change.name())
}

/// Whether a value ends as the image does, with its tag if it has one.
pub(super) fn is_image(value: &str, change: &Change) -> bool {
    let spellings = [change.old.to_string(), change.tagged()];
    spellings.iter().any(|it| last_part(it) == last_part(value))
}

pub(super) fn ends_with_any(key: &str, ends: &[&str]) -> bool {
    ends.iter().any(|end| key.to_lowercase().ends_with(end))
}

pub(super) fn is_digest_key(key: &str) -> bool {
    ends_with_any(key, &["digest", "sha", "sha256"])
}

pub(super) fn below(keys: &[String], key: &str) -> Vec<String> {
    [keys, &[key.into()]].concat()
}
