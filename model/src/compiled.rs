//! Tells the files of a compiled folder from other people's. Only ours are replaced or removed.

use std::path::Path;

use crate::Source;
use crate::yaml::{self, Node};

pub const KUSTOMIZATION: &str = "kustomization.yaml";

/// The policy that a file named `preclear-POLICY.PART.yaml` was compiled from.
pub fn policy_of_file(name: &str) -> Option<&str> {
    let stem = name.strip_prefix("preclear-")?.strip_suffix(".yaml")?;
    let (policy, part) = stem.split_once('.')?;
    let is_part = part.contains("-of-") || ["unmatched", "revoked"].contains(&part);
    is_part.then_some(policy)
}

/// An admission policy is known by its name, so that one which is damaged is still replaced. A
/// kustomization is ours if it does nothing but list such files.
pub fn is_compiled(path: &Path, text: &str) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name != KUSTOMIZATION {
        return policy_of_file(&name).is_some();
    }
    if !text.contains("preclear-") {
        return false;
    }
    let source = Source::new(name, Side::Head.of(text));
    let mut documents = yaml::documents(&source).flatten();
    documents
        .next()
        .is_some_and(|document| lists_only_ours(&document))
}

fn lists_only_ours(kustomization: &Node) -> bool {
    const FIELDS: [&str; 4] = ["apiVersion", "kind", "sortOptions", "resources"];
    let fields = kustomization.entries().unwrap_or_default();
    let resources = kustomization
        .get("resources")
        .and_then(Node::items)
        .unwrap_or_default();
    !resources.is_empty()
        && resources
            .iter()
            .all(|name| name.text().and_then(policy_of_file).is_some())
        && fields
            .iter()
            .all(|(key, _)| FIELDS.contains(&key.text().unwrap_or_default()))
}

/// A side of Git's conflict markers. The first is what was checked out, so it is what a cluster has.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Head,
    Incoming,
}

impl Side {
    /// A text as this side of the merge had it.
    pub fn of(self, text: &str) -> String {
        let mut side = String::new();
        let mut is_wanted = true;
        for line in text.split_inclusive('\n') {
            match line.get(..7) {
                Some("<<<<<<<") => is_wanted = self == Self::Head,
                Some("|||||||") => is_wanted = false,
                Some("=======") => is_wanted = self == Self::Incoming,
                Some(">>>>>>>") => is_wanted = true,
                _ if is_wanted => side.push_str(line),
                _ => {}
            }
        }
        side
    }
}
