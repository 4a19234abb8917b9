//! Guesses which of a chart's values may carry a digest, and writes one where the release reads it.

use preclear_model::yaml::Node;
use serde_json::{Map, Value, json};

use super::entries::{application_sources, path};
use super::places::{Candidate, File};
use super::proof::Change;
use super::yaml_edit::{self, End};
use crate::helm::{Chart, Release, Values, marker};
use crate::json::text;

/// A value to try.
pub(super) struct Setting {
    pub path: Vec<String>,
    pub value: String,
}

/// A mapping among the values, and the keys that lead to it.
type Table<'a> = (Vec<String>, &'a Map<String, Value>);

/// Values that take a digest by itself. Some want it without `sha256:`.
pub(super) fn digests(values: &Value, change: &Change) -> Vec<Setting> {
    let hex = change.digest().rsplit(':').next().unwrap_or_default();
    let mut settings = Vec::new();
    for (path, table) in likely_tables(values, change) {
        let is_digest = |key: &&String| {
            ["digest", "sha", "sha256"]
                .iter()
                .any(|end| key.to_lowercase().ends_with(end))
        };
        let mut keys: Vec<_> = table.keys().filter(is_digest).map(String::as_str).collect();
        // A chart may read a `digest` that its defaults only mention in a comment.
        if keys.is_empty() && names(table, change) {
            keys.push("digest");
        }
        for key in keys {
            settings.push(Setting::new(&path, key, change.digest()));
            settings.extend(
                table
                    .contains_key(key)
                    .then(|| Setting::new(&path, key, hex)),
            );
        }
    }
    settings
}

/// Values that hold the tag, or all of the image, to which a digest can be added.
pub(super) fn tags(values: &Value, change: &Change) -> Vec<Setting> {
    let old = change.old.to_string();
    let pinned_tag = format!("{}@{}", change.tag(), change.digest());
    let mut settings = Vec::new();
    for (path, table) in likely_tables(values, change) {
        for (key, value) in table {
            let written = text(value);
            let is_tag = key.to_lowercase().ends_with("tag") || key == "version";
            if is_end_of(&old, written) && (change.old.tag().is_none() || written.contains(':')) {
                let start = old.len() - written.len();
                settings.push(Setting::new(
                    &path,
                    key,
                    change.new.to_string().get(start..).unwrap_or_default(),
                ));
            } else if is_tag && (written.is_empty() || change.tag().contains(written)) {
                settings.push(Setting::new(&path, key, &pinned_tag));
                // Some charts put a `v` before the tag themselves.
                settings.extend(
                    pinned_tag
                        .strip_prefix('v')
                        .map(|bare| Setting::new(&path, key, bare)),
                );
            }
        }
        if names(table, change) && !table.contains_key("tag") {
            settings.push(Setting::new(&path, "tag", &pinned_tag));
        }
    }
    settings
}

/// Writes a value in the strongest layer that is the release's own. Two objects may look alike in
/// their files, so each gives a candidate.
pub(super) fn set(
    files: &[File],
    release: &Release,
    setting: &Setting,
    change: &Change,
) -> Vec<Candidate> {
    let carries_tag = setting.value.contains('@');
    // The tag is then in a base. To repeat it in a patch would hide the base's next release.
    let is_inline = |values: &Values| matches!(values, Values::Inline(json) if !text(setting.within(json)).is_empty());
    if carries_tag && release.values.last().is_some_and(is_inline) {
        return Vec::new();
    }
    let documents = files
        .iter()
        .flat_map(|file| file.declaring.iter().map(move |document| (file, document)));
    let mut edited: Vec<_> = documents
        .filter_map(|(file, document)| in_object(file, document, files, release, setting))
        .collect();
    if edited.is_empty() {
        edited.extend(in_file(files, release, setting));
    }
    let candidate = |(file, text): (&File, String)| {
        let takes_comments = file
            .path
            .extension()
            .is_none_or(|extension| extension != "json");
        let text = if carries_tag && takes_comments {
            marked(file.text(), text, setting, change)?
        } else {
            text
        };
        Some(file.with(text))
    };
    edited.into_iter().filter_map(candidate).collect()
}

/// Ends the line that was written with the comment that says whose tag it has.
fn marked(old: &str, mut text: String, setting: &Setting, change: &Change) -> Option<String> {
    let same = text
        .bytes()
        .zip(old.bytes())
        .take_while(|(new, old)| new == old)
        .count();
    let line = text[..text.floor_char_boundary(same)]
        .rfind('\n')
        .map_or(0, |end| end + 1);
    let value = line + text[line..].find(&setting.value)?;
    let end = text[value..]
        .find(['\r', '\n'])
        .map_or(text.len(), |end| value + end);
    let tag = setting
        .value
        .split('@')
        .next()
        .and_then(|image| image.rsplit(':').next());
    text.insert_str(end, &format!(" {}", marker(tag.unwrap_or(change.tag()))));
    Some(text)
}

/// In a HelmRelease, or in an Application that has inline values or no file of its own.
fn in_object<'a>(
    file: &'a File,
    document: &Node,
    files: &[File],
    release: &Release,
    setting: &Setting,
) -> Option<(&'a File, String)> {
    let put = |start: Vec<String>| {
        yaml_edit::set(
            file.text(),
            Some(document),
            &[start, setting.path.clone()].concat(),
            &setting.value,
        )
    };
    let sources = application_sources(document);
    if sources.is_empty() {
        return Some((file, put(path("spec.values"))?));
    }

    let is_this_chart = |source: &&Vec<String>| {
        let field = |name| {
            yaml_edit::get(document, source)?
                .get(name)
                .and_then(Node::text)
        };
        match &release.chart {
            Chart::Remote(remote) => field("chart") == Some(&remote.name),
            Chart::Local(folder) => {
                field("path").is_some_and(|path| folder.ends_with(path.trim_start_matches("./")))
            }
        }
    };
    let helm = [
        sources
            .iter()
            .find(is_this_chart)
            .or(sources.first())?
            .clone(),
        path("helm"),
    ]
    .concat();
    let has =
        |name: &str| yaml_edit::get(document, &helm).is_some_and(|helm| helm.get(name).is_some());
    let has_own_file = files
        .iter()
        .any(|file| release.value_files().any(|path| *path == file.path));
    let edited = if has("valuesObject") {
        put([helm, path("valuesObject")].concat())
    } else if has("values") || !has_own_file {
        let keys: Vec<_> = setting
            .path
            .iter()
            .map(|key| key.replace('.', "\\."))
            .collect();
        let parameter = json!({"name": keys.join("."), "value": setting.value});
        let list = [helm, path("parameters")].concat();
        yaml_edit::push(file.text(), document, &list, &parameter, End::Last, None)
    } else {
        None
    };
    Some((file, edited?))
}

/// In the last file of values that the release does not share, or else in the chart's own.
fn in_file<'a>(
    files: &'a [File],
    release: &Release,
    setting: &Setting,
) -> Option<(&'a File, String)> {
    let defaults = match &release.chart {
        Chart::Local(folder) => Some(folder.join("values.yaml")),
        Chart::Remote(_) => None,
    };
    let mut paths = release.value_files().rev().chain(&defaults);
    let file = paths.find_map(|path| files.iter().find(|file| file.path == *path))?;
    let edited = yaml_edit::set(
        file.text(),
        file.first_document().as_ref(),
        &setting.path,
        &setting.value,
    );
    Some((file, edited?))
}

impl Setting {
    fn within<'a>(&self, values: &'a Value) -> &'a Value {
        self.path.iter().fold(values, |table, key| &table[key])
    }

    fn new(table: &[String], key: &str, value: &str) -> Self {
        Self {
            path: [table, &[key.into()]].concat(),
            value: value.into(),
        }
    }
}

/// The mappings that name the image. If none does, a template has its name, and any may serve.
fn likely_tables<'a>(values: &'a Value, change: &Change) -> Vec<Table<'a>> {
    let mut all = Vec::new();
    tables(Vec::new(), values, &mut all);
    let naming: Vec<_> = all
        .iter()
        .filter(|(_, table)| names(table, change))
        .cloned()
        .collect();
    let others = all.into_iter().filter(|(_, table)| {
        !names(table, change)
            && !["repository", "image"]
                .iter()
                .any(|key| table.get(*key).is_some_and(|name| !text(name).is_empty()))
    });
    let is_elsewhere = naming.is_empty();
    let others = others.filter(|(path, _)| is_elsewhere || path.len() <= 2);
    naming.into_iter().chain(others).collect()
}

/// Lists are left out, since setting one item would replace all the others.
fn tables<'a>(path: Vec<String>, value: &'a Value, found: &mut Vec<Table<'a>>) {
    let Value::Object(table) = value else { return };
    found.push((path.clone(), table));
    for (key, inner) in table {
        // A subchart's `global` is a copy of the chart's.
        if key != "global" || path.is_empty() {
            tables(
                [path.as_slice(), std::slice::from_ref(key)].concat(),
                inner,
                found,
            );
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
    !value.is_empty()
        && image
            .strip_suffix(value)
            .is_some_and(|start| start.is_empty() || start.ends_with('/'))
}
