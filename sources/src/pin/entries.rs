//! Pins an image in a list of kustomize `images`: an overlay's, a Flux Kustomization's, or that of
//! a HelmRelease's `postRenderers`.

use std::path::Path;

use preclear_model::Location;
use preclear_model::yaml::Node;
use serde_json::json;

use super::places::{Candidate, File};
use super::proof::Change;
use super::yaml_edit::{self, End};
use crate::Unit;
use crate::recipe::Recipe;

/// A list of entries, which may be yet to be written.
struct List<'a> {
    file: &'a File,
    document: Node,
    path: Vec<String>,
}

impl List<'_> {
    fn entries(&self) -> &[Node] {
        yaml_edit::get(&self.document, &self.path)
            .and_then(Node::items)
            .unwrap_or_default()
    }
}

/// Gives its digest to an entry that sets the image's tag, in the form that the entry has.
pub(super) fn existing(files: &[File], change: &Change) -> Vec<Candidate> {
    let lists = lists(files);
    let pinned = |(list, entry): (&List<'_>, &Node)| {
        let text = list.file.text();
        let has_it_in_the_tag = |entry: &Node| field(entry, "newTag").contains('@');
        // An entry of the team's that a bot has just stripped should look like its neighbours.
        let is_in_tag = has_it_in_the_tag(entry) || list.entries().iter().any(has_it_in_the_tag);
        let edited = match entry.get("digest").and_then(Node::text) {
            None if is_in_tag => yaml_edit::replace(
                text,
                entry.get("newTag")?,
                &format!("{}@{}", change.tag(), change.digest()),
            ),
            None => yaml_edit::add_after(text, entry, "newTag", "digest", change.digest())?,
            Some(_) => yaml_edit::replace(text, entry.get("digest")?, change.digest()),
        };
        Some(list.file.with(edited))
    };
    setting_the_tag(&lists, change)
        .into_iter()
        .filter_map(pinned)
        .collect()
}

pub(super) fn locate(files: &[File], change: &Change) -> Option<Location> {
    let lists = lists(files);
    let (_, entry) = setting_the_tag(&lists, change)
        .into_iter()
        .find(|(_, entry)| names(entry, change))?;
    Some(entry.get("newTag")?.location())
}

/// Adds an entry that matches this one tag, to the overlay at `home` or to the unit's own object.
///
/// An entry for a name with no tag would also rewrite every tag that the name is given later.
pub(super) fn added(
    files: &[File],
    home: Option<&Path>,
    change: &Change,
    unit: &Unit,
) -> Vec<Candidate> {
    let Some(old_tag) = change.old.tag() else {
        return Vec::new();
    };
    let name = format!("{}:{old_tag}", change.name());
    let mut lists = lists(files);
    lists.retain(|list| !list.file.is_kustomization || Some(list.file.path.as_path()) == home);
    lists.sort_by_key(|list| !list.file.is_kustomization);

    let mut candidates = Vec::new();
    for list in lists {
        let text = list.file.text();
        let entries = list.entries();
        let edited = if let Some(outdated) = entries
            .iter()
            .find(|entry| is_outdated(entry, change, unit))
        {
            let values = [
                ("name", name.as_str()),
                ("newTag", change.tag()),
                ("digest", change.digest()),
            ];
            yaml_edit::replace_fields(text, outdated, &values)
        } else {
            // Git merges edits only if a line stands between them. The comment is that line, and
            // the top of the list is next to no line that a release changes. But entries apply in
            // order, so one that renames the image must come first.
            let end = if entries
                .iter()
                .any(|entry| field(entry, "newName") == change.name())
            {
                End::Last
            } else {
                End::First
            };
            let entry = json!({"name": name, "newTag": change.tag(), "digest": change.digest()});
            let comment = comment(change);
            yaml_edit::push(
                text,
                &list.document,
                &list.path,
                &entry,
                end,
                Some(&comment),
            )
        };
        candidates.extend(edited.map(|text| list.file.with(text)));
    }
    if matches!(*unit.recipe, Recipe::Build(_)) {
        candidates.extend(added_to_application(
            files,
            &format!("{name}={}", change.new),
        ));
    }
    candidates
}

/// The line above an item that we add.
pub(super) fn comment(change: &Change) -> String {
    format!("# preclear: the pin of {}", change.name())
}

/// Argo CD writes the same list as strings.
fn added_to_application(files: &[File], entry: &str) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    for file in files {
        for document in &file.declaring {
            for mut path in application_sources(document) {
                path.extend(["kustomize".into(), "images".into()]);
                let edited =
                    yaml_edit::push(file.text(), document, &path, &json!(entry), End::Last, None);
                candidates.extend(edited.map(|text| file.with(text)));
            }
        }
    }
    candidates
}

/// The path to each source of an Application. Any other object has none.
pub(super) fn application_sources(document: &Node) -> Vec<Vec<String>> {
    match document.at("spec.sources").and_then(Node::items) {
        _ if field(document, "kind") != "Application" => Vec::new(),
        Some(sources) => (0..sources.len())
            .map(|index| path(&format!("spec.sources.{index}")))
            .collect(),
        None => vec![path("spec.source")],
    }
}

fn lists(files: &[File]) -> Vec<List<'_>> {
    let mut lists = Vec::new();
    for file in files {
        let kustomization = file
            .is_kustomization
            .then(|| file.first_document())
            .flatten();
        lists.extend(kustomization.map(|document| List {
            file,
            document,
            path: path("images"),
        }));
        for document in &file.declaring {
            let list = |keys: &str| List {
                file,
                document: document.clone(),
                path: path(keys),
            };
            match field(document, "kind") {
                "Kustomization" => lists.push(list("spec.images")),
                "HelmRelease" => {
                    let renderers = document.at("spec.postRenderers").and_then(Node::items);
                    // A list in a patch would take the place of any that the base has, now or later.
                    let fewest = usize::from(!file.is_patch);
                    let indexes = (0..renderers.map_or(0, <[_]>::len).max(fewest)).rev();
                    lists.extend(indexes.map(|index| {
                        list(&format!("spec.postRenderers.{index}.kustomize.images"))
                    }));
                }
                _ => {}
            }
        }
    }
    lists
}

/// The entries whose `newTag` is the image's. One may be renamed by a later entry, so those with
/// another name count too, after the rest.
fn setting_the_tag<'a>(lists: &'a [List<'a>], change: &Change) -> Vec<(&'a List<'a>, &'a Node)> {
    let Some(tag) = change.old.tag() else {
        return Vec::new();
    };
    let all = lists
        .iter()
        .flat_map(|list| list.entries().iter().rev().map(move |entry| (list, entry)));
    let is_renamed = |entry: &Node| {
        let name = entry
            .get("newName")
            .map_or(field(entry, "name"), |name| name.text().unwrap_or_default());
        all.clone().any(|(_, other)| {
            field(other, "name") == name && field(other, "newName") == change.name()
        })
    };
    let mut found: Vec<_> = all
        .clone()
        .filter(|(_, entry)| field(entry, "newTag").split('@').next() == Some(tag.as_str()))
        .collect();
    found.retain(|(_, entry)| names(entry, change) || is_renamed(entry));
    found.sort_by_key(|(_, entry)| !names(entry, change));
    found
}

/// Whether what comes out of an entry has the image's name.
fn names(entry: &Node, change: &Change) -> bool {
    let written = entry
        .get("newName")
        .and_then(Node::text)
        .unwrap_or(field(entry, "name"));
    written
        .strip_prefix(&change.name())
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
}

/// Whether this is an entry that we added for a tag that the unit no longer runs.
fn is_outdated(entry: &Node, change: &Change, unit: &Unit) -> bool {
    let name = field(entry, "name");
    name == format!("{}:{}", change.name(), field(entry, "newTag"))
        && entry.get("digest").is_some()
        && entry.get("newName").is_none()
        && !runs(unit, name)
}

/// Whether a unit has an image of this name and tag.
pub(super) fn runs(unit: &Unit, image: &str) -> bool {
    let goes_on = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    unit.inputs()
        .iter()
        .map(|input| input.source.text())
        .any(|text| {
            text.match_indices(image)
                .any(|(at, _)| !text[at + image.len()..].starts_with(goes_on))
        })
}

fn field<'a>(node: &'a Node, name: &str) -> &'a str {
    node.get(name).and_then(Node::text).unwrap_or_default()
}

pub(super) fn path(keys: &str) -> Vec<String> {
    keys.split('.').map(Into::into).collect()
}
