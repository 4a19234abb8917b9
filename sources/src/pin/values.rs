//! Guesses which of a chart's values may carry a digest, and writes one where the release reads it.

use preclear_model::yaml::Node;
use preclear_model::yaml::edit::{End, path};
use serde_json::{Value, json};

use super::draft::{Candidate, Edit};
use super::entries::{application_sources, field};
use super::generated::{self, Form};
use super::goal::{Change, last_part};
use super::patches;
use super::places::{File, Places};
use super::tables::{self, Table, all_values, below, ends_with_any, is_digest_key};
use crate::json::text;
use crate::release::{Chart, Release, Values, pinned_tag};

/// Values that take a digest by itself.
pub(super) fn digests(places: &Places<'_>, change: &Change) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    for table in likely_tables(places, change) {
        for (key, value) in table.1 {
            if is_digest_key(key) && is_blank_or_text(value) {
                candidates.extend(digest_in(places, &table, key, change));
            }
        }
    }
    candidates
}

/// The same where only a template shows the key. A schema may refuse it, so these are tried apart.
pub(super) fn unlisted_digests(places: &Places<'_>, change: &Change) -> Vec<Candidate> {
    let Some(all) = all_values(places.sources, places.unit) else {
        return Vec::new();
    };
    let mut candidates = Vec::new();
    for table in tables::likely(&all.json, change) {
        let unlisted = all
            .digest_keys
            .iter()
            .filter(|key| !table.1.contains_key(*key));
        for key in unlisted.filter(|_| is_about_one_image(&table, change)) {
            candidates.extend(digest_in(places, &table, key, change));
        }
    }
    candidates
}

/// Some charts want a digest without `sha256:`, and some have a switch for it.
fn digest_in(
    places: &Places<'_>,
    (keys, table): &Table<'_>,
    key: &str,
    change: &Change,
) -> Vec<Candidate> {
    let set = |key: &str, value: Value| set(places, below(keys, key), value, change);
    let switch = table
        .iter()
        .find(|(key, value)| is_digest_key(key) && *value == false);
    let mut candidates = Vec::new();
    let mut forms = [change.digest(), change.hex()];
    if !ends_with_any(key, &["digest"]) {
        forms.reverse();
    }
    for digest in forms {
        let alone = set(key, digest.into());
        candidates.extend(match switch {
            Some((switch, _)) => both(alone, set(switch, true.into())),
            None => alone,
        });
    }
    candidates
}

/// Values that hold the tag, or all of the image, to which a digest can be added.
pub(super) fn tags(places: &Places<'_>, change: &Change) -> Vec<Candidate> {
    let pinned = change.pinned_tag();
    let mut candidates = Vec::new();
    for found @ (keys, table) in &likely_tables(places, change) {
        let mut try_value = |key: &str, value: &str| {
            candidates.extend(set(places, below(keys, key), value.into(), change))
        };
        for (key, value) in table.iter().filter(|(_, value)| is_blank_or_text(value)) {
            let written = text(value);
            let is_tag = ends_with_any(key, &["tag", "imageversion"]) || key == "version";
            if tables::is_image(written, change) {
                let start = written.strip_suffix(last_part(written)).unwrap_or_default();
                try_value(key, &[start, last_part(&change.new.to_string())].concat());
            } else if is_tag && change.tag().contains(written) {
                try_value(key, &pinned);
                // Some charts put a `v` before the tag themselves.
                if let Some(bare) = pinned.strip_prefix('v') {
                    try_value(key, bare);
                }
            }
        }
        if is_about_one_image(found, change) && !table.contains_key("tag") {
            try_value("tag", &pinned);
        }
    }
    candidates
}

/// Values that take over from the chart's own way of putting an image together: one for all of it,
/// or a `repository` and a `tag` that count only together.
pub(super) fn overrides(places: &Places<'_>, change: &Change) -> Vec<Candidate> {
    let image = change.new.to_string();
    let name = image.trim_end_matches(&format!(":{}", change.pinned_tag()));
    let mut candidates = Vec::new();
    for (keys, table) in likely_tables(places, change) {
        let set = |key: &str, value: &str| set(places, below(&keys, key), value.into(), change);
        for (key, value) in table {
            let is_open = value == "" || tables::is_name(text(value), change);
            if is_open && (key == "override" || ends_with_any(key, &["image", "imageoverride"])) {
                candidates.extend(set(key, &image));
            }
        }
    }
    let all = all_values(places.sources, places.unit).map(|all| tables::all(&all.json));
    for (keys, table) in all.unwrap_or_default() {
        let set = |key: &str, value: &str| set(places, below(&keys, key), value.into(), change);
        let is_blank = |key| table.get(key).is_none_or(|it| text(it).is_empty());
        if keys.last().is_some_and(|key| key == "image")
            && is_blank("repository")
            && is_blank("tag")
        {
            for mut pair in both(set("repository", name), set("tag", &change.pinned_tag())) {
                pair.follows = Some(image.clone());
                candidates.push(pair);
            }
        }
    }
    candidates
}

fn likely_tables<'a>(places: &Places<'a>, change: &Change) -> Vec<Table<'a>> {
    let all = all_values(places.sources, places.unit);
    all.map_or_else(Vec::new, |all| tables::likely(&all.json, change))
}

/// Whether a mapping is an `image`, or names this one as a chart's templates would.
fn is_about_one_image((keys, table): &Table<'_>, change: &Change) -> bool {
    let names_it = |key| {
        table
            .get(key)
            .is_some_and(|name| tables::is_name(text(name), change))
    };
    keys.last()
        .is_some_and(|key| ends_with_any(key, &["image"]))
        || names_it("repository")
        || names_it("image")
        || (names_it("name") && table.contains_key("tag"))
}

fn is_blank_or_text(value: &Value) -> bool {
    value.is_null() || value.is_string() || value.is_number()
}

/// Joins two values that each have a candidate in the same places.
fn both(first: Vec<Candidate>, second: Vec<Candidate>) -> Vec<Candidate> {
    let mut joined = Vec::new();
    for (mut first, second) in first.into_iter().zip(second) {
        if first.path == second.path {
            first.edits.extend(second.edits);
            joined.push(first);
        }
    }
    joined
}

/// Writes a value in the strongest layer that is the release's own. Two objects may look alike in
/// their files, so each gives a candidate.
fn set(places: &Places<'_>, keys: Vec<String>, value: Value, change: &Change) -> Vec<Candidate> {
    let Some(release) = places.release() else {
        return Vec::new();
    };
    let follows = pinned_tag(text(&value));
    // A pin that repeats a tag must leave the team's value to be read behind it, or that value's
    // next release would go unseen. So it replaces none, whether written, aliased or patched in.
    let would_hide = |written: &str| {
        let mut ours = places
            .unit
            .followed
            .iter()
            .filter_map(|pin| pinned_tag(pin));
        let is_ours = ours.any(|pin| written.ends_with(pin));
        follows.is_some() && !written.is_empty() && !is_ours
    };
    let set_in = |file: &File, at: usize, keys: Vec<String>| {
        let written = file.get(at, &keys).and_then(Node::text).unwrap_or_default();
        if would_hide(written) {
            return None;
        }
        Some(file.with(Edit::Set((at, keys), value.clone())))
    };
    let inline = match release.values.last() {
        Some(Values::Inline(inline)) => text(keys.iter().fold(inline, |table, key| &table[key])),
        _ => "",
    };
    if would_hide(inline) {
        return Vec::new();
    }

    let own_file = own_file(places, release);
    let mut attempts = Vec::new();
    for (file, at) in places.declaring() {
        let inside = |start: &str| set_in(file, at, [path(start), keys.clone()].concat());
        let Some(source) = source_of(file, at, release) else {
            attempts.push(inside("spec.values"));
            continue;
        };
        let has = |name| {
            file.get(at, &path(&format!("{source}.helm.{name}")))
                .is_some()
        };
        if has("valuesObject") {
            attempts.push(inside(&format!("{source}.helm.valuesObject")));
        } else if has("values") || own_file.is_none() {
            let list = path(&format!("{source}.helm.parameters"));
            attempts.push(Some(file.with(parameter(file, at, list, &keys, &value))));
        }
    }
    if attempts.is_empty() {
        let defaults = || match &release.chart {
            Chart::Local(folder) => places.at(&folder.join("values.yaml")),
            Chart::Remote(_) => None,
        };
        // No file overrides what the object itself says.
        let file = own_file.or_else(defaults).filter(|_| inline.is_empty());
        match file.filter(|file| !generated::has_a_better_place(places, file)) {
            Some(file) => attempts.push(set_in(file, 0, keys.clone())),
            None => attempts.push(patches::with_value(places, &keys, &value, change)),
        }
        if attempts.iter().all(Option::is_none) {
            for (file, at, form) in generated::places_for_values(places, inline.is_empty()) {
                attempts.push(match form {
                    Form::Values(start) => set_in(file, at, [start, keys.clone()].concat()),
                    Form::Parameters(list) => {
                        Some(file.with(parameter(file, at, list, &keys, &value)))
                    }
                });
            }
        }
    }
    let mut candidates: Vec<_> = attempts.into_iter().flatten().collect();
    for candidate in &mut candidates {
        candidate.follows = follows.map(Into::into);
    }
    candidates
}

/// Sets one of an Application's `parameters`. One that holds a pin already is used again.
fn parameter(file: &File, at: usize, list: Vec<String>, keys: &[String], value: &Value) -> Edit {
    let escaped: Vec<_> = keys.iter().map(|key| key.replace('.', "\\.")).collect();
    let name = escaped.join(".");
    let value = value.as_str().map_or(value.to_string(), String::from);
    let items = file
        .get(at, &list)
        .and_then(Node::items)
        .unwrap_or_default();
    let is_pin =
        |item: &Node| field(item, "name") == name && field(item, "value").contains("sha256:");
    match items.iter().rposition(is_pin) {
        Some(index) => Edit::Set(
            (at, [list, path(&format!("{index}.value"))].concat()),
            value.into(),
        ),
        None => Edit::Push(
            (at, list),
            json!({"name": name, "value": value}),
            End::Last,
            None,
        ),
    }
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
