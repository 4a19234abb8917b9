//! What is said of an image that `sync` could not pin, and of the copies of those that it could.

use preclear_model::image::{Reference, Repository};
use preclear_model::policy::{Admit, Policy, Rule};
use preclear_model::yaml::{self, Node};
use preclear_model::{Location, Severity};
use serde_json::{Value, json};

use crate::release::survey::ImageUse;
use crate::release::targets::Surveyed;
use crate::{Code, Finding};

/// A finding if a chart is still given the digest of a tag other than the one that is asked for.
pub(super) fn outdated(used: &ImageUse<'_>) -> Option<Finding> {
    if !used.text.contains('@') || used.image.digest().is_some() {
        return None;
    }
    let severity = match used.demanding().next() {
        Some(_) => Severity::Error,
        None => Severity::Warning,
    };
    let message = format!(
        "{} is asked for, but the chart renders {}",
        used.image, used.text
    );
    let help = "that digest is another tag's, and is what runs. Remove it from the values, or set the right one";
    let finding = Finding::new(severity, Code::TagMismatch, message);
    Some(finding.help(help).at(used.location.clone()))
}

/// Whether a warning that no place takes a pin is about a tag that its source has had bare since an
/// earlier run. It was said then. If the tag is refused now, that is an error of its own.
pub(super) fn is_old_news(warning: &Finding, sources: &[&Surveyed<'_, '_>]) -> bool {
    sources.iter().any(
        |Surveyed {
             unit, target, uses, ..
         }| {
            let Some(cause) = warning.message.strip_prefix(&format!("{}: ", unit.name)) else {
                return false;
            };
            uses.iter().any(|used| {
                cause.ends_with(&format!(" {}", used.text))
                    && used.image.digest().is_none()
                    && target.earlier(unit, used).has_now(&used.identity())
            })
        },
    )
}

/// Gives the refusal of an image that has no place for its pin the rules that would admit it.
/// Its message, which is the cluster's, only says to pin it.
pub(super) fn advise(refusal: &mut Finding, source: &Surveyed<'_, '_>) {
    let is_unplaced = |used: &&ImageUse<'_>| {
        let mut unplaced = source.unit.unplaced().iter();
        unplaced.any(|image| image.digest().is_none() && image.to_string() == used.text)
            && refusal
                .location
                .as_ref()
                .is_some_and(|at| written(at) == used.text)
    };
    if matches!(refusal.code, Code::ImagePolicy | Code::LaterPodRefused)
        && let Some(used) = source.uses.iter().find(is_unplaced)
    {
        let repository = used.image.repository();
        let mut steps = Vec::new();
        for policy in &used.policies {
            let mut rules = policy.rules_for(repository);
            rules.retain(|rule| matches!(rule.admit, Admit::Approved | Admit::Pinned));
            steps.extend(
                rules
                    .iter()
                    .map(|rule| admitting_the_tag(policy, rule, repository)),
            );
        }
        if !steps.is_empty() {
            let (refused, _) = refusal
                .message
                .split_once(". ")
                .unwrap_or((&refusal.message, ""));
            refusal.message = format!("{refused}, and no place takes one");
            refusal.help = Some(format!("to admit its tag, {}", steps.join("; and ")));
        }
    }
}

/// The edit that makes one rule admit a repository's tags, and ask for all else as before.
fn admitting_the_tag(policy: &Policy, rule: &Rule, repository: &Repository) -> String {
    // With no approver, nothing could record what a tag pointed to.
    let admit = if policy.approvers.is_empty() {
        Admit::Any
    } else {
        Admit::ApprovedTag
    };
    let place = format!("rule {:?} at {}", rule.name, rule.location);
    let is_only_one = matches!(&rule.images[..], [pattern] if pattern.is_exact());
    let Some(mut copy) = as_written(rule).filter(|_| !is_only_one) else {
        return format!("give {place} `admit: {admit}`");
    };
    let last_part = repository.path().rsplit('/').next().unwrap_or_default();
    copy["name"] = format!("{}-{}", rule.name, last_part.replace(['.', '_'], "-")).into();
    copy["images"] = json!([repository.as_str()]);
    copy["admit"] = admit.to_string().into();
    if let Some(fields) = copy.as_object_mut() {
        fields.remove("exclude");
    }
    format!("add \"{repository}\" to the `exclude` of {place}, and add this to `rules`: {copy}")
}

fn as_written(rule: &Rule) -> Option<Value> {
    let is_it = |node: &&Node| {
        node.get("name")
            .is_some_and(|it| it.span() == rule.location.span())
    };
    let mut documents = yaml::documents(rule.location.source()).flatten();
    documents.find_map(|it| Some(it.at("spec.rules")?.items()?.iter().find(is_it)?.to_json()))
}

/// Whether a warning of a hidden image is about values that a release reads or a chart copies,
/// and there only about the pin or the name of an image that is checked.
/// `position` is that of the source which has the text.
pub(super) fn is_about_a_pin(
    warning: &Finding,
    position: usize,
    sources: &[Surveyed<'_, '_>],
) -> bool {
    let Some(location) = warning
        .location
        .as_ref()
        .filter(|_| warning.code == Code::HiddenImage)
    else {
        return false;
    };
    let Ok(image) = written(location).parse::<Reference>() else {
        return false;
    };
    let readers = sources
        .iter()
        .filter(|it| it.unit.needs().contains(&position));
    let mut uses = readers.chain([&sources[position]]).flat_map(|it| &it.uses);
    match (image.tag(), image.digest()) {
        (_, Some(digest)) => uses.any(|used| used.image.digest() == Some(digest)),
        (None, None) => uses.any(|used| used.image.repository() == image.repository()),
        (Some(_), None) => false,
    }
}

fn written(location: &Location) -> &str {
    &location.source().text()[location.span()]
}
