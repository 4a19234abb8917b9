//! The parts of an admission request that a policy of ours can see too.

use super::data::Data;
use super::reference::has_tag;
use super::text::Subject::{
    ContainerName, Digest, Image, Kind, Name, Namespace, Operation, Path, Reference,
    ReferenceWithTag, Registry, Tag,
};
use super::value::Value::{Object, Subject};
use super::value::{Each, Value};
use crate::formula::{Atom, Document, Formula, Lists, Owner};

const LISTS: [(&str, Lists); 3] = [
    ("containers", Lists::CONTAINERS),
    ("initContainers", Lists::INIT),
    ("ephemeralContainers", Lists::EPHEMERAL),
];

/// The three lists of containers, each with this item, and each absent if the Pod has none.
fn lists(item: &Value, shape: fn(Each) -> Value) -> Vec<(&'static str, Value)> {
    let each = LISTS.map(|(name, lists)| {
        let list = shape(Each {
            lists,
            filter: Formula::TRUE,
            item: Box::new(item.clone()),
        });
        let is_there = Formula::from(Atom::HasList(lists)).or(lists == Lists::CONTAINERS);
        (name, list.only_if(is_there))
    });
    each.into()
}

/// A Pod, or a workload with a pod template.
pub(crate) fn object() -> Value {
    let container = Object(vec![
        ("image", Subject(Image)),
        ("name", Subject(ContainerName)),
    ]);
    let with_spec = |fields| Object(vec![("spec", Object(fields))]);
    let mut spec = lists(&container, Value::Each);
    let template = ("template", with_spec(spec.clone()));
    spec.push(("jobTemplate", with_spec(vec![template.clone()])));
    spec.push(template);

    let metadata = vec![
        ("namespace", Subject(Namespace)),
        ("labels", Value::Labels(Owner::Pod)),
    ];
    Object(vec![
        ("kind", Subject(Kind)),
        ("metadata", Object(metadata)),
        ("spec", Object(spec)),
    ])
}

pub(crate) fn request() -> Value {
    Object(vec![
        ("object", object()),
        ("kind", Object(vec![("kind", Subject(Kind))])),
        ("namespace", Subject(Namespace)),
        ("operation", Subject(Operation)),
    ])
}

pub(crate) fn namespace_object() -> Value {
    let metadata = vec![
        ("name", Subject(Namespace)),
        ("labels", Value::Labels(Owner::Namespace)),
    ];
    Object(vec![("metadata", Object(metadata))])
}

/// Kyverno's `images` in JMESPath: each image in parts, under its container's name.
pub(crate) fn parsed_images() -> Value {
    let has_digest = Formula::from(Atom::HasDigest);
    let shows_tag = has_tag().or(!has_digest.clone());
    let parts = Object(vec![
        ("registry", Subject(Registry)),
        ("path", Subject(Path)),
        ("name", Subject(Name)),
        ("tag", Subject(Tag).only_if(shows_tag)),
        ("digest", Subject(Digest).only_if(has_digest)),
        ("reference", Subject(Reference)),
        ("referenceWithTag", Subject(ReferenceWithTag)),
    ]);
    let lists = lists(&parts, Value::ByName).into_iter();
    Value::Map(lists.map(|(name, list)| (name.into(), list)).collect())
}

/// An ImageValidatingPolicy's `images`: three lists of text, which are never absent.
pub(crate) fn image_lists() -> Value {
    let each = lists(&Subject(Image), Value::Each).into_iter();
    let fields = each.map(|(name, list)| (name, list.or(&Value::EMPTY)));
    Object(fields.collect())
}

/// The digest if there is one, and the tag if not.
pub(crate) fn identifier() -> Value {
    let digest = Subject(Digest);
    Value::choice(Atom::HasDigest.into(), digest, Subject(Tag))
}

/// What Kyverno fetches from the registry. The config's name differs between its two languages.
pub(crate) fn image_data(config: &'static str) -> Value {
    let document = |name| Value::Data(Data::new(Document::Config, name));
    Object(vec![
        (config, document("config")),
        ("manifest", document("manifest")),
        ("registry", Subject(Registry)),
        ("repository", Subject(Path)),
        ("identifier", identifier()),
    ])
}
