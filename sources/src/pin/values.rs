//! Guesses which of a chart's values may carry a digest, and writes one where the release reads it.

use preclear_model::yaml::Node;
use preclear_model::yaml::edit::{End, path};
use serde_json::{Map, Value, json};

use super::draft::{Candidate, Edit};
use super::entries::{application_sources, field};
use super::goal::Change;
use super::patches;
use super::places::{File, Places};
use crate::json::text;
use crate::release::{Chart, Release, Values, pinned_tag};

/// A mapping among the values, and the keys that lead to it.
type Table<'a> = (Vec<String>, &'a Map<String, Value>);

/// Values that take a digest by itself. Some want it without `sha256:`.
pub(super) fn digests(places: &Places<'_>, change: &Change) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    for (keys, table) in likely_tables(places.all_values(), change) {
        let mut try_value = |key: &str, value: &str| {
            candidates.extend(set(places, below(&keys, key), value, change))
        };
        let is_digest = |key: &&String| ends_with_any(key, &["digest", "sha", "sha256"]);
        for key in table.keys().filter(is_digest) {
            try_value(key, change.digest());
            try_value(key, change.hex());
        }
        // A chart may read a `digest` that its defaults only mention in a comment.
        if names(table, change) && !table.keys().any(|key| is_digest(&key)) {
            try_value("digest", change.digest());
        }
    }
    candidates
}

/// Values that hold the tag, or all of the image, to which a digest can be added.
pub(super) fn tags(places: &Places<'_>, change: &Change) -> Vec<Candidate> {
    let [old, new] = [&change.old, &change.new].map(ToString::to_string);
    let pinned = change.pinned_tag();
    let mut candidates = Vec::new();
    for (keys, table) in likely_tables(places.all_values(), change) {
        let mut try_value = |key: &str, value: &str| {
            candidates.extend(set(places, below(&keys, key), value, change))
        };
        for (key, value) in table {
            let written = text(value);
            let is_tag = ends_with_any(key, &["tag"]) || key == "version";
            if is_end_of(&old, written) && (change.old.tag().is_none() || written.contains(':')) {
                try_value(
                    key,
                    new.get(old.len() - written.len()..).unwrap_or_default(),
                );
            } else if is_tag && change.tag().contains(written) {
                try_value(key, &pinned);
                // Some charts put a `v` before the tag themselves.
                if let Some(bare) = pinned.strip_prefix('v') {
                    try_value(key, bare);
                }
            }
        }
        if names(table, change) && !table.contains_key("tag") {
            try_value("tag", &pinned);
        }
    }
    candidates
}

/// Writes a value in the strongest layer that is the release's own. Two objects may look alike in
/// their files, so each gives a candidate.
fn set(places: &Places<'_>, keys: Vec<String>, value: &str, change: &Change) -> Vec<Candidate> {
    let Some(release) = places.release() else {
        return Vec::new();
    };
    let follows = pinned_tag(value);
    // The tag is then in a base. To repeat it in a patch would hide the base's next release.
    if let (Some(_), Some(Values::Inline(inline))) = (follows, release.values.last())
        && !text(keys.iter().fold(inline, |table, key| &table[key])).is_empty()
    {
        return Vec::new();
    }

    let own_file = own_file(places, release);
    let mut candidates = Vec::new();
    for (file, at) in places.declaring() {
        let inside = |start: &str| {
            let keys = [path(start), keys.clone()].concat();
            file.with(Edit::Set((at, keys), value.into()))
        };
        let Some(source) = source_of(file, at, release) else {
            candidates.push(inside("spec.values"));
            continue;
        };
        let has = |name| {
            file.get(at, &path(&format!("{source}.helm.{name}")))
                .is_some()
        };
        if has("valuesObject") {
            candidates.push(inside(&format!("{source}.helm.valuesObject")));
        } else if has("values") || own_file.is_none() {
            let escaped: Vec<_> = keys.iter().map(|key| key.replace('.', "\\.")).collect();
            let parameter = json!({"name": escaped.join("."), "value": value});
            let list = path(&format!("{source}.helm.parameters"));
            candidates.push(file.with(Edit::Push((at, list), parameter, End::Last, None)));
        }
    }
    if candidates.is_empty() {
        let defaults = || match &release.chart {
            Chart::Local(folder) => places.at(&folder.join("values.yaml")),
            Chart::Remote(_) => None,
        };
        match own_file.or_else(defaults) {
            Some(file) => candidates.push(file.with(Edit::Set((0, keys), value.into()))),
            None => candidates.extend(patches::with_value(places, &keys, value, change)),
        }
    }
    for candidate in &mut candidates {
        candidate.follows = follows.map(Into::into);
    }
    candidates
}

/// The last file of values that the release does not share.
fn own_file<'a>(places: &'a Places<'_>, release: &Release) -> Option<&'a File> {
    release.value_files().rev().find_map(|path| places.at(path))
}

/// The path to the source that installs a release, if this document is an Application.
fn source_of(file: &File, at: usize, release: &Release) -> Option<String> {
    let is_this_chart = |source: &Node| match &release.chart {
        Chart::Remote(remote) => field(source, "chart") == remote.name,
        Chart::Local(folder) => {
            source.get("path").is_some()
                && folder.ends_with(field(source, "path").trim_start_matches("./"))
        }
    };
    let sources = application_sources(&file.documents[at]);
    let mut matching = sources
        .iter()
        .filter(|it| file.get(at, &path(it)).is_some_and(is_this_chart));
    matching.next().or(sources.first()).cloned()
}

/// The mappings that name the image, and then those that name none. If no mapping names it, a
/// template does, and one at any depth may serve.
fn likely_tables<'a>(values: &'a Value, change: &Change) -> Vec<Table<'a>> {
    let mut all = Vec::new();
    tables(Vec::new(), values, &mut all);
    let (naming, mut others): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|(_, table)| names(table, change));
    others.retain(|(keys, table)| {
        let has = |key| table.get(key).is_some_and(|name| !text(name).is_empty());
        !has("repository") && !has("image") && (naming.is_empty() || keys.len() <= 2)
    });
    [naming, others].concat()
}

/// Lists are left out, since setting one item would replace all the others.
fn tables<'a>(keys: Vec<String>, value: &'a Value, found: &mut Vec<Table<'a>>) {
    let Value::Object(table) = value else { return };
    found.push((keys.clone(), table));
    for (key, inner) in table {
        // A subchart's `global` is a copy of the chart's.
        if key != "global" || keys.is_empty() {
            tables(below(&keys, key), inner, found);
        }
    }
}

fn names(table: &Map<String, Value>, change: &Change) -> bool {
    let [name, image] = [change.name(), change.old.to_string()];
    table.iter().any(|(key, value)| {
        let is_about_images = ["repo", "image", "name"]
            .iter()
            .any(|word| key.to_lowercase().contains(word));
        is_end_of(&image, text(value)) || (is_about_images && is_end_of(&name, text(value)))
    })
}

/// Whether a value is an image's name without some of its first parts, such as the registry.
fn is_end_of(image: &str, value: &str) -> bool {
    let start = image.strip_suffix(value).filter(|_| !value.is_empty());
    start.is_some_and(|start| start.is_empty() || start.ends_with('/'))
}

fn ends_with_any(key: &str, ends: &[&str]) -> bool {
    ends.iter().any(|end| key.to_lowercase().ends_with(end))
}

fn below(keys: &[String], key: &str) -> Vec<String> {
    [keys, &[key.into()]].concat()
}
