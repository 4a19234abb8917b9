//! Validates exceptions and revocations.

use std::collections::BTreeMap;

use super::{not_empty, parse_some, scope};
use crate::Finding;
use crate::image::{Digest, Reference, Repository, Tag};
use crate::policy::{BLANK_IMAGE, Excepted, Exception, raw};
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

/// What a policy's revocations refuse, each with its reason.
#[derive(Default)]
pub(super) struct Revoked {
    pub digests: BTreeMap<Digest, String>,
    pub tags: BTreeMap<(Repository, Tag), String>,
}

pub(super) fn revoked(raw: Vec<raw::Revocation>, at: &Place<'_>) -> Revoked {
    let mut revoked = Revoked::default();
    for (revocation, at) in at.items(raw) {
        let reason = revocation.reason;
        if let Some(digest) = at.field("digest").check(digest(&revocation.digest)) {
            revoked.digests.insert(digest, reason.clone());
        }
        for (child, at) in at.field("children").items(&revocation.children) {
            // A child that is also revoked in its own right keeps its own reason.
            if let Some(child) = at.check(digest(child)) {
                revoked
                    .digests
                    .entry(child)
                    .or_insert_with(|| reason.clone());
            }
        }
        for (image, at) in at.field("tags").items(&revocation.tags) {
            revoked
                .tags
                .extend(at.check(bare_tag(image)).map(|tag| (tag, reason.clone())));
        }
    }
    revoked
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
