//! Walks an object for what looks like an image, and works out the entry that would declare it.

use std::ops::Range;

use preclear_model::image::Reference;
use preclear_model::policy::ImagePath;
use preclear_model::yaml::{Found, Node};
use serde_json::{Value, json};

use super::text::{self, announces_image};
use super::{Reason, Sighting};
use crate::{Image, Object, Role, declared};

/// These hold schemas and rules about images, which no Pod is made from.
const GROUPS_WITHOUT_PODS: [&str; 2] = ["admissionregistration.k8s.io", "apiextensions.k8s.io"];
/// In Kubernetes' own workloads, the only fields whose text is handed to a program.
const FREE_TEXT: [&str; 4] = ["args", "command", "env", "annotations"];

/// The fields of a split image, as charts and operators name them.
const NAME_FIELDS: [&str; 4] = ["registry", "repository", "image", "name"];
const TAG_FIELDS: [&str; 3] = ["tag", "imageTag", "version"];

pub(super) fn sightings(object: &Object) -> Vec<Sighting> {
    let position = object.found.position.clone();
    let mut scan = Scan {
        object,
        position,
        trail: Vec::new(),
        sightings: Vec::new(),
    };
    if !GROUPS_WITHOUT_PODS.contains(&object.group()) && !is_secret(object.kind()) {
        scan.value(object.node(), None, !object.is_built_in_workload());
    }
    scan.sightings
}

/// A SealedSecret, a SopsSecret and the like count too.
fn is_secret(kind: &str) -> bool {
    kind.ends_with("Secret")
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Key(&'a str),
    Item(&'a Node),
}

struct Scan<'a> {
    object: &'a Object,
    position: Vec<usize>,
    /// The way from the object to the value that is being looked at.
    trail: Vec<Step<'a>>,
    sightings: Vec<Sighting>,
}

impl<'a> Scan<'a> {
    /// `previous` is the item before it in a list. Text is looked at only if `reads_text`.
    fn value(&mut self, node: &'a Node, previous: Option<&'a Node>, reads_text: bool) {
        if let Some(entries) = node.entries() {
            if reads_text && node.get("kind").and_then(Node::text).is_some_and(is_secret) {
                return;
            }
            let mut joined = Vec::new();
            if reads_text {
                joined = self.split_image(node);
            }
            for (index, (key, value)) in entries.iter().enumerate() {
                let key = key.text().unwrap_or_default();
                let is_about_itself = self.trail.is_empty() && matches!(key, "metadata" | "status");
                if !is_about_itself && !joined.contains(&key) {
                    self.enter(index, Step::Key(key));
                    self.value(value, None, reads_text || FREE_TEXT.contains(&key));
                    self.leave();
                }
            }
        } else if let Some(items) = node.items() {
            for (index, item) in items.iter().enumerate() {
                self.enter(index, Step::Item(item));
                self.value(item, items[..index].last(), reads_text);
                self.leave();
            }
        } else if reads_text && let Some(text) = node.as_str() {
            self.string(node, text, previous.and_then(Node::as_str));
        }
    }

    fn enter(&mut self, index: usize, step: Step<'a>) {
        self.position.push(index);
        self.trail.push(step);
    }

    fn leave(&mut self) {
        self.position.pop();
        self.trail.pop();
    }

    fn string(&mut self, node: &Node, text: &str, previous: Option<&str>) {
        // It chooses the image that an entry rewrites, as each pin in a Flux Kustomization does.
        if let [Step::Key("spec"), Step::Key("images"), _, Step::Key("name")] = self.trail[..]
            && self.object.group() == "kustomize.toolkit.fluxcd.io"
        {
            return;
        }
        let whole = declared::trimmed(text);
        if let [above @ .., Step::Key("image")] = &self.trail[..]
            && is_container(above)
            && text.parse::<Reference>().is_ok()
        {
            return self.add(Reason::PodTemplate, node, whole, json!({}));
        }
        let flag_before =
            previous.filter(|word| word.starts_with('-') && !word.contains(['=', ' ']));
        let is_announced = flag_before.or(self.name()).is_some_and(announces_image);
        for mention in text::mentions(text, is_announced) {
            let is_whole = mention.range == whole;
            let label = mention.label.map(|(_, word)| word);
            // `-c` or `-i` may well have other values too, so a flag counts only if it is specific.
            let is_specific = |flag: &&str| {
                flag.starts_with("--") || flag.starts_with('-') && announces_image(flag)
            };
            let flag = if is_whole { flag_before } else { label };
            let within = match flag.filter(is_specific) {
                Some(flag) => json!({"argument": flag}),
                None if is_whole && (is_announced || self.is_only_value()) => json!({}),
                None => json!({"regex": text::regex_for(text, &mention)}),
            };
            self.add(Reason::ImageText, node, mention.range, within);
        }
    }

    /// Looks for an image that is spread over the fields of a mapping, and gives those fields.
    fn split_image(&mut self, mapping: &Node) -> Vec<&'static str> {
        let has = |key: &&str| !matches!(mapping.get(key).and_then(Node::text), None | Some(""));
        let Some(tag) = TAG_FIELDS.into_iter().find(has) else {
            return Vec::new();
        };
        let is_announced = self.name().is_some_and(announces_image);
        let mut fields: Vec<_> = NAME_FIELDS.into_iter().filter(has).collect();
        fields.retain(|field| *field != "name" || is_announced && !has(&"image"));
        let says_image = is_announced || fields.contains(&"image") || tag != "version";
        if !says_image || fields.iter().all(|field| *field == "registry") {
            return Vec::new();
        }

        let name = format!("{{{}}}", fields.join("}/{"));
        let digest = if has(&"digest") { "@{digest}" } else { "" };
        let entry = self.entry(json!({"join": format!("{name}:{{{tag}}}{digest}")}));
        let joined = entry
            .as_ref()
            .and_then(|it| it.joined(&self.found(mapping)));
        let (Some(entry), Some(image)) = (entry, joined.and_then(|it| Image::joined(it, "")))
        else {
            return Vec::new();
        };
        // `{image: ubuntu, version: 24.04}` may as well be a virtual machine's.
        let is_announced = is_announced || fields.contains(&"image") && image.text().contains('/');
        if is_container(&self.trail) || !text::is_image(image.text(), is_announced) {
            return Vec::new();
        }
        self.sightings.push(Sighting {
            reason: Reason::ImageText,
            image,
            entry,
        });
        fields
    }

    fn add(&mut self, reason: Reason, node: &Node, range: Range<usize>, within: Value) {
        let image = Image::part(self.found(node), range, Role::Declared, "");
        if let (Some(image), Some(entry)) = (image, self.entry(within)) {
            self.sightings.push(Sighting {
                reason,
                image,
                entry,
            });
        }
    }

    fn found(&self, node: &Node) -> Found {
        Found {
            node: node.clone(),
            position: self.position.clone(),
        }
    }

    /// What the present value is called: its key, its list's key, or its variable's name.
    fn name(&self) -> Option<&'a str> {
        match self.trail[..] {
            [.., Step::Item(variable), Step::Key("value")] => variable.get("name")?.text(),
            [.., Step::Key(key)] | [.., Step::Key(key), Step::Item(_)] => Some(key),
            _ => None,
        }
    }

    /// Whether the path leads to no other kind of value, as it would among the items of a list.
    fn is_only_value(&self) -> bool {
        self.variable().is_some() || self.trail.iter().all(|step| matches!(step, Step::Key(_)))
    }

    /// The name of the variable whose value this is, if a path can spell it.
    fn variable(&self) -> Option<&'a str> {
        let is_value = matches!(self.trail[..], [.., Step::Item(_), Step::Key("value")]);
        self.name().filter(|name| is_value && is_bare(name))
    }

    fn entry(&self, mut fields: Value) -> Option<ImagePath> {
        fields["path"] = self.path().into();
        // Objects of a custom kind are alike, and ConfigMaps or Deployments are not.
        if !self.object.group().contains('.') {
            fields["name"] = self.object.name().into();
        }
        self.object.entry(fields)
    }

    fn path(&self) -> String {
        let mut path = String::new();
        for (index, step) in self.trail.iter().enumerate() {
            let steps_left = self.trail.len() - index - 1;
            path += &match (step, self.variable()) {
                (Step::Key(key), _) if is_bare(key) => format!(".{key}"),
                // A path has no way to write `]`.
                (Step::Key(key), _) => format!("[\"{}\"]", key.replace(']', "*")),
                (Step::Item(_), Some(name)) if steps_left == 1 => format!("[name={name}]"),
                // A path that ends at the list sees each item beside the one before it.
                (Step::Item(_), _) if steps_left == 0 => String::new(),
                (Step::Item(_), _) => "[*]".into(),
            };
        }
        path.trim_start_matches('.').into()
    }
}

/// A container's `image` is whole, even beside a `version`.
fn is_container(trail: &[Step<'_>]) -> bool {
    matches!(
        trail,
        [
            ..,
            Step::Key("containers" | "initContainers"),
            Step::Item(_)
        ]
    )
}

fn is_bare(key: &str) -> bool {
    !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
}
