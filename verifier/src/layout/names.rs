//! What the entries of a layout's index are called, which each tool writes in its own way.

use preclear_model::image::{Reference, Repository, Tag};

use super::REF_NAME;
use crate::oci::Descriptor;

/// `docker save` and containerd put the whole reference here, and only the tag in [`REF_NAME`].
const CONTAINERD_NAME: &str = "io.containerd.image.name";
/// `cosign save` names nothing, and says here what each entry is.
const COSIGN_KIND: &str = "kind";

/// The repository and the tag of an entry, as far as the layout states them.
pub(super) fn of(entry: &Descriptor, index: &[Descriptor]) -> (Option<Repository>, Option<Tag>) {
    let whole = entry.annotation(CONTAINERD_NAME);
    if let Some(name) = whole.or(entry.annotation(REF_NAME)) {
        // oras and skopeo write a bare tag. crane, and we, write a reference.
        if let Ok(tag) = name.parse() {
            return (None, Some(tag));
        }
        if let Ok(reference) = name.parse::<Reference>() {
            let tag = reference.effective_tag();
            return (Some(reference.repository().clone()), tag);
        }
    }
    (None, cosign_tag(entry, index))
}

/// The tag that signatures or attestations had before `cosign save` took them.
fn cosign_tag(entry: &Descriptor, index: &[Descriptor]) -> Option<Tag> {
    let suffix = match cosign_kind(entry)? {
        "sigs" => "sig",
        "atts" => "att",
        _ => return None,
    };
    let image = index
        .iter()
        .find(|other| matches!(cosign_kind(other), Some("image" | "imageIndex")))?;
    format!("{}.{suffix}", image.digest.replace(':', "-"))
        .parse()
        .ok()
}

pub(super) fn cosign_kind(entry: &Descriptor) -> Option<&str> {
    entry
        .annotation(COSIGN_KIND)?
        .strip_prefix("dev.cosignproject.cosign/")
}
