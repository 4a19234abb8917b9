//! Turns a policy as written into a validated one, reporting every error at once.

mod evidence;
mod rules;
mod scope;
mod signers;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

pub use self::evidence::predicate_type;
pub use self::scope::check_namespace;
use self::signers::Signers;
use super::{Admit, Exception, MAX_SHARDS, Policy, Selector, raw};
use crate::image::Digest;
use crate::shape::{self, Place, Reader};
use crate::time::parse_time;
use crate::yaml::{self, Node};
use crate::{Finding, Source};

/// Reads a file that a policy names, by its path relative to the policy. The error is the cause.
pub type ReadFile<'a> = &'a dyn Fn(&str) -> Result<String, String>;

/// The JSON Schema of a policy.
pub fn json_schema() -> serde_json::Value {
    shape::schema::<raw::Policy>()
}

impl Policy {
    /// Reads the first document of a text.
    pub fn parse(source: &Arc<Source>, read_file: ReadFile<'_>) -> Result<Self, Vec<Finding>> {
        let empty = || Err(Finding::error("there is no policy here"));
        let document =
            yaml::documents(source).next().unwrap_or_else(empty).map_err(|it| vec![it])?;
        Self::read(source, &document, read_file, |_| Ok(())).map(|(policy, ())| policy)
    }

    /// A policy, and what `prepare` makes of it. That sees as much as could be read, so that its
    /// errors come with the rest.
    pub fn read<T>(
        source: &Arc<Source>,
        document: &Node,
        read_file: ReadFile<'_>,
        prepare: impl FnOnce(&Self) -> Result<T, Vec<Finding>>,
    ) -> Result<(Self, T), Vec<Finding>> {
        Reader::new(source, document).read(|raw, at| {
            let policy = policy(raw, at, read_file);
            let report =
                |errors: &Vec<Finding>| errors.iter().cloned().for_each(|it| at.placed_error(it));
            prepare(&policy).inspect_err(report).map(|prepared| (policy, prepared))
        })?
    }
}

fn policy(raw: raw::Policy, at: &Place<'_>, read_file: ReadFile<'_>) -> Policy {
    let (name, name_at) = (raw.metadata.name, at.field("metadata").field("name"));
    name_at.check(scope::dns_label("a policy's name", &name));
    let (spec, at) = (raw.spec, at.field("spec"));

    let shards = spec.shards.unwrap_or(1);
    if !(1..=MAX_SHARDS).contains(&shards) {
        at.field("shards").error(Finding::error(format!("`shards` must be 1 to {MAX_SHARDS}")));
    }
    let locks = not_empty(spec.locks, &at.field("locks"));
    let signers = Signers::read(spec.signers, &at.field("signers"), read_file);
    let names_approvers = !spec.approvers.is_empty();
    let image_paths = at.field("imagePaths");
    let image_paths = image_paths.items(spec.image_paths).filter_map(|(path, at)| {
        let report = |(field, finding)| at.field(field).error(finding);
        path.validate().map_err(|errors| errors.into_iter().for_each(report)).ok()
    });
    let policy = Policy {
        name,
        location: name_at.location(),
        mode: spec.mode,
        namespaces: scope::namespaces(spec.namespaces, &at.field("namespaces")),
        pods: spec.pods.map_or_else(Selector::default, |pods| {
            scope::selector(pods.selector, &at.field("pods").field("selector"))
        }),
        unmatched: spec.unmatched,
        locks: locks.unwrap_or_else(|| vec!["preclear.lock".into()]),
        shards,
        approvers: signers.approvers(spec.approvers, &at.field("approvers")),
        rules: rules::read(spec.rules, &at.field("rules"), &signers),
        exceptions: at.field("exceptions").items(spec.exceptions).map(exception).collect(),
        revoked: revoked(spec.revoked, &at.field("revoked")),
        image_paths: image_paths.collect(),
        signers: signers.into_valid(),
    };
    // A misspelt `admit` reads as the default, and has its own error.
    let is_meant = |index| !at.field("rules").item(index).field("admit").has_error();
    let mut rules = policy.rules.iter().enumerate();
    if !names_approvers && rules.any(|(n, rule)| rule.admit == Admit::Approved && is_meant(n)) {
        at.field("approvers").error(
            Finding::error("a rule admits only approved images, but nobody may sign off a lock")
                .help("name a signer in `approvers`, or give each rule `admit: pinned` or `any`"),
        );
    }
    policy
}

fn exception((raw, at): (raw::Exception, Place<'_>)) -> Exception {
    let namespaces = not_empty(raw.namespaces, &at.field("namespaces")).unwrap_or_default();
    if raw.reason.trim().is_empty() {
        at.field("reason").error(Finding::error("an exception needs a reason"));
    }
    Exception {
        location: at.location(),
        images: parse_some(raw.images, &at.field("images")),
        namespaces: scope::namespace_names(namespaces, &at.field("namespaces")),
        until: raw.until.and_then(|until| at.field("until").check(parse_time(&until))),
        templates_only: raw.templates_only,
        reason: raw.reason,
    }
}

fn revoked(raw: Vec<raw::Revocation>, at: &Place<'_>) -> BTreeMap<Digest, String> {
    let each = at.items(raw).filter_map(|(revocation, at)| {
        let text = &revocation.digest;
        let digest = text.parse().map_err(|why| {
            let finding = Finding::error(format!("{text:?} is not a digest"));
            match text.split_once('@') {
                Some((_, digest)) => finding.help(format!("write `{digest}`")),
                None => finding.help(format!("{why}")),
            }
        });
        Some((at.field("digest").check(digest)?, revocation.reason))
    });
    each.collect()
}

/// An empty list would silently mean the same as no limit at all.
fn not_empty<T>(list: Option<Vec<T>>, at: &Place<'_>) -> Option<Vec<T>> {
    if list.as_ref().is_some_and(Vec::is_empty) {
        at.error(Finding::error("this list is empty").help("add to it, or remove the field"));
    }
    list
}

fn parse_each<T: FromStr<Err = Finding>>(texts: Vec<String>, at: &Place<'_>) -> Vec<T> {
    at.items(texts).filter_map(|(text, at)| at.check(text.parse())).collect()
}

fn parse_some<T: FromStr<Err = Finding>>(texts: Vec<String>, at: &Place<'_>) -> Vec<T> {
    if texts.is_empty() {
        at.error(Finding::error("no image is listed").help("`**` is every image"));
    }
    parse_each(texts, at)
}
