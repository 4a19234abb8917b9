//! Validates exceptions and revocations.

use std::collections::BTreeSet;

use super::{not_empty, parse_some, scope};
use crate::Finding;
use crate::image::{Digest, Reference, Repository, Tag};
use crate::policy::{BLANK_IMAGE, Excepted, Exception, Revocation, raw};
use crate::shape::Place;
use crate::time::parse_time;

pub(super) fn exception((raw, at): (raw::Exception, Place<'_>)) -> Exception {
    let namespaces = not_empty(raw.namespaces, &at.field("namespaces")).unwrap_or_default();
    if raw.reason.trim().is_empty() {
        at.field("reason")
            .error(Finding::invalid("an exception needs a reason"));
    }
    if raw.templates_only && raw.ephemeral_only {
        let finding = Finding::invalid("a pod template has no ephemeral containers");
        at.field("ephemeralOnly")
            .error(finding.help("remove `templatesOnly` or `ephemeralOnly`"));
    }

    let images_at = at.field("images");
    let images = if raw.images.iter().any(|image| image == BLANK_IMAGE) {
        if !raw.templates_only {
            let finding = Finding::invalid("only a pod template can have a blank image");
            images_at.error(finding.help("add `templatesOnly: true`"));
        }
        let parse = |(image, at): (String, Place<'_>)| match image.as_str() {
            BLANK_IMAGE => Some(Excepted::Blank),
            _ => at.check(image.parse()),
        };
        images_at.items(raw.images).filter_map(parse).collect()
    } else {
        parse_some(raw.images, &images_at)
    };

    Exception {
        location: at.location(),
        images,

        namespaces: scope::namespace_names(namespaces, &at.field("namespaces")),
        until: raw
            .until
            .and_then(|until| at.field("until").check(parse_time(&until))),
        templates_only: raw.templates_only,
        ephemeral_only: raw.ephemeral_only,
        reason: raw.reason,
    }
}

pub(super) fn revocation((raw, at): (raw::Revocation, Place<'_>)) -> Option<Revocation> {
    if raw.lifted.as_ref().is_some_and(|why| why.trim().is_empty()) {
        let finding = Finding::invalid("a lift needs a reason");
        at.field("lifted")
            .error(finding.help("say why the image may run again, or remove the field"));
    }
    let children = each(&raw.children, &at.field("children"), digest);
    let indexes = each(&raw.indexes, &at.field("indexes"), digest);
    let tags = each(&raw.tags, &at.field("tags"), bare_tag);
    Some(Revocation {
        digest: at.field("digest").check(digest(&raw.digest))?,
        reason: raw.reason,
        lifted: raw.lifted,
        children,
        indexes,
        tags,
    })
}

fn each<T: Ord>(
    texts: &[String],
    at: &Place<'_>,
    parse: fn(&str) -> Result<T, Finding>,
) -> BTreeSet<T> {
    at.items(texts)
        .filter_map(|(text, at)| at.check(parse(text)))
        .collect()
}

fn digest(text: &str) -> Result<Digest, Finding> {
    text.parse().map_err(|why| {
        let finding = Finding::invalid(format!("{text:?} is not a digest"));
        match text.split_once('@') {
            Some((_, digest)) => finding.help(format!("write `{digest}`")),
            None => finding.help(format!("{why}")),
        }
    })
}

fn bare_tag(text: &str) -> Result<(Repository, Tag), Finding> {
    let image = text
        .parse::<Reference>()
        .ok()
        .filter(|image| image.digest().is_none());
    image
        .and_then(|image| Some((image.repository().clone(), image.tag()?.clone())))
        .ok_or_else(|| {
            Finding::invalid(format!("{text:?} is not a repository with a tag"))
                .help("write `repository:tag`, with no digest")
        })
}
