//! Turns a policy as written into a validated one, reporting every error at once.

mod evidence;
mod exceptions;
mod mirrors;
pub(super) mod rules;
pub(super) mod scope;
mod signers;
#[cfg(test)]
mod tests;
mod vulnerabilities;

use std::str::FromStr;
use std::sync::Arc;

pub use self::scope::check_namespace;
use self::signers::Signers;
use super::{MAX_HELP, MAX_SHARDS, Policy, Selector, raw};
use crate::shape::{self, Place, Reader};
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
        let empty = || Err(Finding::invalid("there is no policy here"));
        let document = yaml::documents(source)
            .next()
            .unwrap_or_else(empty)
            .map_err(|it| vec![it])?;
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
            prepare(&policy)
                .inspect_err(report)
                .map(|prepared| (policy, prepared))
        })?
    }
}

fn policy(raw: raw::Policy, at: &Place<'_>, read_file: ReadFile<'_>) -> Policy {
    let (name, name_at) = (raw.metadata.name, at.field("metadata").field("name"));
    name_at.check(scope::dns_label("a policy's name", &name));
    let (spec, at) = (raw.spec, at.field("spec"));

    let shards = spec.shards.unwrap_or(1);
    if !(1..=MAX_SHARDS).contains(&shards) {
        at.field("shards").error(Finding::invalid(format!(
            "`shards` must be 1 to {MAX_SHARDS}"
        )));
    }
    let locks = not_empty(spec.locks, &at.field("locks"));
    if spec
        .approvals
        .as_deref()
        .is_some_and(|folder| folder.trim_matches(['.', '/', ' ']).is_empty())
    {
        let finding = Finding::invalid("records need a folder of their own");
        at.field("approvals")
            .error(finding.help(format!("write `approvals/{name}/`")));
    }
    let mut signers = spec.signers;
    signers.retain(|name, signer| !signers::awaits_its_key(name, signer, &at, read_file));
    let signers = Signers::read(signers, &at.field("signers"), read_file);
    let names_approvers = !spec.approvers.is_empty();
    let image_paths = at.field("imagePaths");
    let image_paths = image_paths
        .items(spec.image_paths)
        .filter_map(|(path, at)| {
            let report = |(field, finding)| at.field(field).error(finding);
            path.validate()
                .map_err(|errors| errors.into_iter().for_each(report))
                .ok()
        });
    let revoked_at = at.field("revoked");
    let revocations: Vec<_> = revoked_at
        .items(spec.revoked)
        .filter_map(exceptions::revocation)
        .collect();
    let revoked = super::Revoked::by(&revocations);
    let policy = Policy {
        approvals: spec
            .approvals
            .unwrap_or_else(|| format!("approvals/{name}/")),
        name,
        location: name_at.location(),
        mode: spec.mode,
        help: spec.help.and_then(|text| help(&text, &at.field("help"))),
        namespaces: scope::namespaces(spec.namespaces, &at.field("namespaces")),
        pods: spec.pods.map_or_else(Selector::default, |pods| {
            scope::selector(pods.selector, &at.field("pods").field("selector"))
        }),
        unmatched: spec.unmatched,
        mirrors: mirrors::read(spec.mirrors, &at.field("mirrors")),
        locks: locks.unwrap_or_default(),
        retention: spec
            .retention
            .map(|retention| retention.validate(&at.field("retention"))),
        shards,
        approvers: signers.approvers(spec.approvers, &at.field("approvers")),
        rules: rules::read(spec.rules, &at.field("rules"), &signers),
        exceptions: at
            .field("exceptions")
            .items(spec.exceptions)
            .map(exceptions::exception)
            .collect(),
        revocations,
        revoked: revoked.digests,
        revoked_tags: revoked.tags,
        image_paths: image_paths.collect(),
        signers: signers.into_valid(),
    };
    // A misspelt `admit` reads as the default, and has its own error.
    let is_meant = |index| !at.field("rules").item(index).field("admit").has_error();
    let mut rules = policy.rules.iter().enumerate();
    if !names_approvers && rules.any(|(n, rule)| rule.admit.needs_approval() && is_meant(n)) {
        at.field("approvers").error(
            Finding::invalid(
                "a rule admits only approved images, but nobody may sign approvals off",
            )
            .help("name a signer in `approvers`, or give each rule `admit: pinned` or `any`"),
        );
    }
    policy
}

/// On one line, because the API server drops a message that has a line break.
fn help(text: &str, at: &Place<'_>) -> Option<String> {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let line = words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ");
    if line.len() > MAX_HELP {
        let finding = Finding::invalid(format!("`help` is longer than {MAX_HELP} bytes"));
        at.error(finding.help("shorten it, and link to a page for the rest"));
    }
    // YAML has no place for these two, so kubectl could not read the output.
    if let Some(stray) = line.chars().find(|c| matches!(c, '\u{fffe}' | '\u{ffff}')) {
        let message = format!(
            "`help` has U+{:04X}, which is not a character",
            u32::from(stray)
        );
        at.error(Finding::invalid(message).help("remove it"));
    }
    (!line.is_empty()).then_some(line)
}

/// An empty list would silently mean the same as no limit at all.
fn not_empty<T>(list: Option<Vec<T>>, at: &Place<'_>) -> Option<Vec<T>> {
    if list.as_ref().is_some_and(Vec::is_empty) {
        at.error(Finding::invalid("this list is empty").help("add to it, or remove the field"));
    }
    list
}

fn parse_each<T: FromStr<Err = Finding>>(texts: Vec<String>, at: &Place<'_>) -> Vec<T> {
    at.items(texts)
        .filter_map(|(text, at)| at.check(text.parse()))
        .collect()
}

fn parse_some<T: FromStr<Err = Finding>>(texts: Vec<String>, at: &Place<'_>) -> Vec<T> {
    if texts.is_empty() {
        at.error(Finding::invalid("no image is listed").help("`**` is every image"));
    }
    parse_each(texts, at)
}
