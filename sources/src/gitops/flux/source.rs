//! The files of a GitRepository or an OCIRepository.

use serde_json::{Value, json};

use super::fields::{GIT_REPOSITORY, OCI_REPOSITORY};
use crate::artifact::{Artifact, Origin};
use crate::fetch::Remote;
use crate::gitops::planner::{Planner, described, missing, namespace_of};
use crate::json::{given, items, text};
use crate::oci::Layer;
use crate::repository::not_rendered;
use crate::tree::from_top;
use crate::{Finding, git};

/// Repositories may include each other in a ring, which Flux never finishes.
const MOST_INCLUDES: usize = 4;

/// Fails unless a reference is to this repository.
pub(super) fn repository(
    reference: &Value,
    namespace: &str,
    planner: &mut Planner<'_>,
) -> Result<Artifact, Finding> {
    with_includes(reference, namespace, MOST_INCLUDES, planner)
}

fn with_includes(
    reference: &Value,
    namespace: &str,
    depth: usize,
    planner: &mut Planner<'_>,
) -> Result<Artifact, Finding> {
    if reference["kind"] != "GitRepository" || depth == 0 {
        return Err(not_rendered(format!(
            "it deploys from the {}",
            described(reference)
        )));
    }
    let missed_one = planner.misses_an_object;
    let spec = match planner.find(reference, namespace) {
        Some(object) => &object["spec"],
        // Flux's own installer makes this one, for the repository that it was started from.
        None if reference["name"] == "flux-system" => {
            planner.misses_an_object = missed_one;
            &Value::Null
        }
        None => return Err(missing(reference)),
    };
    if !spec.is_null() {
        planner.check(&GIT_REPOSITORY, spec, "GitRepository spec.");
        planner
            .repository
            .require_checkout(text(&spec["url"]), fixed_at(&spec["ref"]))?;
    }
    let mut artifact = all_files(text(&spec["ignore"]), planner);
    for include in items(&spec["include"]) {
        let name = text(&include["repository"]["name"]);
        let other = json!({"kind": "GitRepository", "name": name});
        let included = with_includes(
            &other,
            namespace_of(reference, namespace),
            depth - 1,
            planner,
        );
        let included = included.unwrap_or_else(|why| unknown(&other, &why));
        let to = from_top(given(&include["toPath"]).unwrap_or(name));
        artifact.add(included.below(&from_top(text(&include["fromPath"]))), &to);
    }
    Ok(artifact)
}

/// `ignore` is the source's own.
pub(super) fn all_files(ignore: &str, planner: &Planner<'_>) -> Artifact {
    Artifact::of(Origin::Checkout {
        path: planner.repository.root.clone(),
        left_out: Vec::new(),
        ignore: ignore.into(),
    })
}

/// The artifact of an OCIRepository, and its `ignore`.
pub(super) fn oci_artifact<'a>(
    reference: &Value,
    namespace: &str,
    planner: &mut Planner<'a>,
) -> Result<(Remote, &'a str), Finding> {
    let spec = &planner.require(reference, namespace)?["spec"];
    // It is honoured here, and not for a chart.
    let mut others = spec.as_object().cloned().unwrap_or_default();
    others.remove("ignore");
    planner.check(&OCI_REPOSITORY, &others.into(), "OCIRepository spec.");

    let selector = &spec["layerSelector"];
    let artifact = Remote {
        layer: Some(Layer::First(given(&selector["mediaType"]).map(Into::into))),
        ..in_registry(spec)
    };
    // A layer that is copied keeps every file, whatever `ignore` or a `.sourceignore` says.
    let ignore = match text(&selector["operation"]) {
        "copy" => "!*",
        _ => text(&spec["ignore"]),
    };
    Ok((artifact, ignore))
}

/// What an OCIRepository names. A digest comes before a range, and a range before a tag.
pub(super) fn in_registry(spec: &Value) -> Remote {
    let url = text(&spec["url"]);
    let [digest, range, tag] = ["digest", "semver", "tag"].map(|it| given(&spec["ref"][it]));
    match (digest, range) {
        (None, Some(range)) => {
            let (address, name) = url
                .trim_end_matches('/')
                .rsplit_once('/')
                .unwrap_or_default();
            Remote::new(address, name, range)
        }
        _ => Remote::tagged(url, digest.or(tag).unwrap_or("latest")),
    }
}

/// A part that cannot be read is a finding only for what reads it.
pub(super) fn unknown(reference: &Value, why: &Finding) -> Artifact {
    let why = format!(
        "some of its files come from the {} ({})",
        described(reference),
        why.message
    );
    Artifact::of(Origin::Unknown(why))
}

/// The revision, unless it is a branch. The fields are in Flux's order of precedence.
fn fixed_at(reference: &Value) -> Option<&str> {
    match (given(&reference["commit"]), given(&reference["name"])) {
        (Some(commit), _) => Some(commit),
        (None, Some(name)) => Some(name).filter(|name| git::is_fixed(name)),
        (None, None) => given(&reference["semver"]).or(given(&reference["tag"])),
    }
}
