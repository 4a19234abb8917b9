//! Pins an image in a list of kustomize `images`: an overlay's, a Flux Kustomization's, that of a
//! HelmRelease's `postRenderers`, or an Application's.

use preclear_model::Location;
use preclear_model::image::Digest;
use preclear_model::yaml::edit::{End, path};
use preclear_model::yaml::{self, Node};
use regex::regex;
use serde_json::{Value, json};

use super::draft::{Candidate, Edit};
use super::goal::Change;
use super::patches::{self, comment};
use super::places::{File, Places, home};
use crate::compare::words;

/// A list of entries, which may be yet to be written.
struct List<'a> {
    file: &'a File,
    document: usize,
    keys: Vec<String>,
}

impl List<'_> {
    fn entries(&self) -> &[Node] {
        let list = self.file.get(self.document, &self.keys);
        list.and_then(Node::items).unwrap_or_default()
    }
}

/// Gives its digest to an entry that sets the image's tag. Renovate follows only the form
/// `newTag: tag@digest`, so `digest` is used only where the entry has one.
pub(super) fn existing(places: &Places<'_>, change: &Change) -> Vec<Candidate> {
    if places.follows(change) {
        return Vec::new();
    }

    let mut candidates = Vec::new();
    for (list, index) in setting_the_tag(&lists(places), change) {
        let entry = &list.entries()[index];
        let (key, value) = match spelled(entry, "digest") {
            Some(key) => (key, change.digest().into()),
            None => (
                spelled(entry, "newTag").unwrap_or("newTag"),
                change.pinned_tag(),
            ),
        };
        let keys = [list.keys.clone(), vec![index.to_string(), key.into()]].concat();
        candidates.push(
            list.file
                .with(Edit::Set((list.document, keys), value.into())),
        );
    }
    candidates
}

pub(super) fn locate(places: &Places<'_>, change: &Change) -> Option<Location> {
    let lists = lists(places);
    let (list, index) = *setting_the_tag(&lists, change).first()?;
    let entry = &list.entries()[index];
    Some(entry.get(spelled(entry, "newTag")?)?.location())
}

/// Rewrites an entry that we added for a tag that the unit no longer runs. This goes by text,
/// since the entry may be inside a patch, which is a string.
pub(super) fn outdated(places: &Places<'_>, change: &Change) -> Vec<Candidate> {
    let entry = regex!(
        r#"(?x) name [\\"']* :\s* [\\"']* (?<image>[\w./:-]+:(?<tag>[\w.-]+))
           (?<between> [\\"']* ,?\s* [\\"']* newTag [\\"']* :\s* (?<quote>[\\"']*)) [\w.-]+
           (?: @ | [\\"']* ,?\s* [\\"']* digest [\\"']* :\s* [\\"']* ) sha\d+:[0-9a-f]+ [\\"']*"#
    );
    let runs = |image: &str| {
        let mut words = places
            .unit
            .inputs()
            .iter()
            .flat_map(|input| words(input.source.text()));
        words.any(|word| word.split('@').next() == Some(image))
    };
    let mut candidates = Vec::new();
    for file in &places.files {
        for found in entry.captures_iter(file.text()) {
            if let Some(tag) = found.name("tag")
                && found["image"] == format!("{}:{}", change.name(), tag.as_str())
                && file.concerns_the_unit(tag.start())
                && !runs(&found["image"])
            {
                let new = [
                    change.tag(),
                    &found["between"],
                    &change.pinned_tag(),
                    &found["quote"],
                ];
                let span = tag.start()..found.get_match().end();
                candidates.push(file.with(Edit::Text(span, new.concat())));
            }
        }
    }
    candidates
}

/// Adds an entry that matches this one tag, to the unit's overlay or to its own object.
///
/// An entry for a name with no tag would also rewrite every tag that the name is given later.
pub(super) fn added(places: &Places<'_>, change: &Change) -> Vec<Candidate> {
    let Some(entry) = entry(change) else {
        return Vec::new();
    };
    let home = home(places.unit);
    let mut lists = lists(places);
    lists.retain(|list| !list.file.is_kustomization() || Some(&list.file.path) == home.as_ref());

    let mut candidates = Vec::new();
    for list in lists {
        // Git merges edits only if a line stands between them. The comment is that line, and the
        // top of the list is next to no line that a release changes. But entries apply in order,
        // so one that renames the image must come first.
        let renames = |entry: &Node| field(entry, "newName") == change.name();
        let end = if list.entries().iter().any(renames) {
            End::Last
        } else {
            End::First
        };
        let address = (list.document, list.keys);
        let edit = Edit::Push(address, entry.clone(), end, comment(change));
        candidates.push(list.file.with(edit));
    }
    if candidates.is_empty() {
        candidates.extend(patches::with_post_renderer(places, &entry, change));
    }
    candidates
}

/// The same where that is all that the image needs. Otherwise one value may pin it everywhere.
pub(super) fn added_if_enough(places: &Places<'_>, change: &Change) -> Vec<Candidate> {
    if places.beyond_containers.contains(&change.old) {
        return Vec::new();
    }
    added(places, change)
}

/// The same in the overlay alone, which is tried before the object that deploys it.
pub(super) fn added_to_overlay(places: &Places<'_>, change: &Change) -> Vec<Candidate> {
    let mut candidates = added(places, change);
    candidates.retain(|it| places.at(&it.path).is_some_and(File::is_kustomization));
    candidates
}

/// Argo CD sorts the overlay's list by name, which may put our entry before the one that renames
/// the image. A transformer runs after them all.
pub(super) fn added_as_transformer(places: &Places<'_>, change: &Change) -> Vec<Candidate> {
    let as_transformer = || {
        // kustomize refuses two with one name.
        let hash = Digest::of(change.tagged());
        let transformer = json!({
            "apiVersion": "builtin",
            "kind": "ImageTagTransformer",
            "metadata": {"name": format!("pin-{:.8}", hash.sha256_hex()?)},
            "imageTag": entry(change)?,
        });
        let item = yaml::to_string(&transformer).ok()?.into();
        let edit = Edit::Push((0, path("transformers")), item, End::Last, comment(change));
        Some(places.at(&home(places.unit)?)?.with(edit))
    };
    as_transformer().into_iter().collect()
}

fn entry(change: &Change) -> Option<Value> {
    let name = format!("{}:{}", change.name(), change.old.tag()?);
    Some(json!({"name": name, "newTag": change.pinned_tag()}))
}

/// Argo CD writes the same list as strings.
pub(super) fn added_to_application(places: &Places<'_>, change: &Change) -> Vec<Candidate> {
    let Some(old_tag) = change.old.tag() else {
        return Vec::new();
    };
    let entry = json!(format!("{}:{old_tag}={}", change.name(), change.new));
    let mut candidates = Vec::new();
    for (file, at) in places.declaring() {
        for source in application_sources(&file.documents[at]) {
            let keys = path(&format!("{source}.kustomize.images"));
            candidates.push(file.with(Edit::Push((at, keys), entry.clone(), End::Last, None)));
        }
    }
    candidates
}

/// The path to each source of an Application. Any other object has none.
pub(super) fn application_sources(document: &Node) -> Vec<String> {
    match document.at("spec.sources").and_then(Node::items) {
        _ if field(document, "kind") != "Application" => Vec::new(),
        Some(sources) => (0..sources.len())
            .map(|index| format!("spec.sources.{index}"))
            .collect(),
        None => vec!["spec.source".into()],
    }
}

fn lists<'a>(places: &'a Places<'_>) -> Vec<List<'a>> {
    let mut lists = Vec::new();
    for file in &places.files {
        let mut add = |document, keys: &str| {
            lists.push(List {
                file,
                document,
                keys: path(keys),
            })
        };
        if file.is_kustomization() {
            let spelled = |name| spelled(file.documents.first()?, name);
            let older = spelled("imageTags");
            if let Some(name) = older {
                add(0, name);
            }
            if let Some(name) = spelled("images").or(Some("images").filter(|_| older.is_none())) {
                add(0, name);
            }
        }
        for &at in &file.declaring {
            let object = &file.documents[at];
            if field(object, "kind") == "Kustomization" {
                add(at, "spec.images");
            } else if field(object, "kind") == "HelmRelease" {
                let renderers = object.at("spec.postRenderers").and_then(Node::items);
                // A list in a patch would take the place of any that the base has, now or later.
                let is_original = places
                    .original
                    .as_ref()
                    .is_some_and(|(it, _)| *it == file.path);
                let count = renderers.map_or(0, <[_]>::len).max(is_original.into());
                for index in (0..count).rev() {
                    add(at, &format!("spec.postRenderers.{index}.kustomize.images"));
                }
            }
        }
    }
    lists
}

/// The entries whose `newTag` is the image's. One may be renamed by a later entry, so those with
/// another name count too, after the rest.
fn setting_the_tag<'a>(lists: &'a [List<'a>], change: &Change) -> Vec<(&'a List<'a>, usize)> {
    let name = change.name();
    let all = lists.iter().flat_map(List::entries);
    let renaming = all.filter(|entry| field(entry, "newName") == name);
    let earlier_names: Vec<_> = renaming.map(|entry| field(entry, "name")).collect();

    let (mut named, mut renamed) = (Vec::new(), Vec::new());
    for list in lists {
        for (index, entry) in list.entries().iter().enumerate().rev() {
            if field(entry, "newTag").split('@').next() != change.old.tag().map(|tag| tag.as_str())
            {
                continue;
            }
            let result = match field(entry, "newName") {
                "" => field(entry, "name"),
                name => name,
            };
            if result == name || result.starts_with(&format!("{name}:")) {
                named.push((list, index));
            } else if earlier_names.contains(&result) {
                renamed.push((list, index));
            }
        }
    }
    [named, renamed].concat()
}

pub(super) fn field<'a>(node: &'a Node, name: &str) -> &'a str {
    let value = spelled(node, name).and_then(|key| node.get(key));
    value.and_then(Node::text).unwrap_or_default()
}

/// A key as a mapping has it. kustomize ignores case.
fn spelled<'a>(node: &'a Node, name: &str) -> Option<&'a str> {
    let mut keys = node.entries()?.iter().filter_map(|(key, _)| key.text());
    keys.find(|key| key.eq_ignore_ascii_case(name))
}
