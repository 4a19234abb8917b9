//! The two files with which a cluster's present images can be let in.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use preclear_model::image::Reference;
use preclear_model::policy::Verdict;
use preclear_model::{Finding, yaml};
use preclear_workloads::live::Id;
use serde_json::json;

use super::impact::{Impact, Remedy};

/// The first words of both files. Only a file that has them is replaced.
pub(super) const HEADER: &str = "# Written by `preclear audit`";
const MOST_OWNERS_NAMED: usize = 3;

/// A tag may have moved since it was pulled, so one whose digest is unknown is only a comment.
pub(super) fn image_list(impact: &Impact) -> String {
    let lines = impact.in_use.iter().map(|image| match image.digest() {
        Some(_) => format!("{image}\n"),
        None => format!("# No Pod reports a digest for {image}\n"),
    });
    format!("{HEADER}, for `preclear approve --image-list`.\n{}", String::from_iter(lines))
}

/// One for each exact image, in the namespaces that use it, and how many there are. With
/// `approving`, what an approval and a pin would let in is left out.
pub(super) fn exceptions(
    impact: &Impact,
    until: Timestamp,
    approving: bool,
) -> Result<(String, usize), Finding> {
    let mut policies = BTreeMap::<_, BTreeMap<_, BTreeSet<&Id>>>::new();
    for (id, owner) in &impact.owners {
        for objection in owner.objections.iter().filter(|it| it.verdict == Verdict::Deny) {
            let is_needed = objection.remedy == Remedy::Exception
                || (objection.remedy == Remedy::Approval && !approving);
            if let Some(image) = objection.image.parse::<Reference>().ok().filter(|_| is_needed) {
                let images = policies.entry(&objection.policy).or_default();
                images.entry(image.normal()).or_default().insert(id);
            }
        }
    }
    let mut documents = Vec::new();
    for (policy, images) in &policies {
        let each = images.iter().map(|(image, owners)| {
            let namespaces = BTreeSet::from_iter(owners.iter().map(|id| &id.namespace));
            let owners = BTreeSet::from_iter(owners.iter().map(ToString::to_string));
            let named = Vec::from_iter(owners.iter().take(MOST_OWNERS_NAMED).cloned()).join(", ");
            let more = if owners.len() > MOST_OWNERS_NAMED { " and others" } else { "" };
            let reason = format!("Already in use by {named}{more}.");
            json!({"images": [image.to_string()], "namespaces": namespaces, "until": until, "reason": reason})
        });
        let list = yaml::to_string(&json!({"exceptions": Vec::from_iter(each)}))?;
        let indented = String::from_iter(list.lines().map(|line| format!("  {line}\n")));
        documents.push(format!("  # For the policy {policy}.\n{indented}"));
    }
    let text = format!(
        "{HEADER}. Review these, then paste them under `spec`.\n{}",
        documents.join("---\n")
    );
    Ok((text, policies.values().map(BTreeMap::len).sum()))
}
