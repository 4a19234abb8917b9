//! Writes a draft as an ImagePolicy, with no field that only repeats a default.

mod lines;
mod signers;

use std::collections::BTreeSet;

use preclear_model::policy::{Admit, KUBE_SYSTEM, Mode, Selector, Unmatched};

use self::lines::Lines;
use self::signers::Signers;
use crate::draft::{Draft, Rule};
use crate::evidence::{Attestation, Denied, Evidence};
use crate::note::{NoteKind, Notes};
use crate::scope::Scope;

pub(crate) fn preamble(general: &Notes) -> String {
    notes(general).into_text()
}

pub(crate) fn policy(draft: &Draft, approver: &str) -> String {
    let mut spec = Lines::default();
    if draft.mode != Mode::Enforce {
        spec.text("mode", draft.mode);
    }
    spec.append(scope(&draft.scope));
    spec.text("unmatched", draft.unmatched);
    if draft.unmatched == Unmatched::Deny && draft.rules.is_empty() && draft.exceptions.is_empty() {
        spec.comment("With no rule, every image is refused.");
    }
    let signers = Signers::of(draft);
    spec.append(signers.lines(draft, approver));
    let mut rules = Lines::default();
    for each in &draft.rules {
        rules.append(notes(&each.notes));
        rules.item(rule(each, &signers));
    }
    spec.block("rules", rules);

    spec.append(exceptions_and_revocations(draft));

    let mut all = notes(&draft.notes);

    all.raw("apiVersion: preclear.dev/v1");
    all.raw("kind: ImagePolicy");
    all.block("metadata", mapping([(&"name", &draft.name)]));
    all.block("spec", spec);
    all.into_text()
}

fn exceptions_and_revocations(draft: &Draft) -> Lines {
    let reason = format!("Imported from {}.", draft.name);
    let mut exceptions = Lines::default();
    for exception in &draft.exceptions {
        let mut item = Lines::default();
        item.list("images", &exception.images);
        item.list("namespaces", &exception.namespaces);
        item.text("reason", exception.reason.as_ref().unwrap_or(&reason));
        exceptions.item(item);
    }
    let mut revoked = Lines::default();
    for digest in draft.revoked.iter().collect::<BTreeSet<_>>() {
        let mut item = Lines::default();
        item.text("digest", digest);
        item.text("reason", &reason);
        revoked.item(item);
    }
    let mut lines = Lines::default();
    lines.block("exceptions", exceptions);
    lines.block("revoked", revoked);
    lines
}

fn notes(notes: &Notes) -> Lines {
    let mut lines = Lines::default();
    for note in notes.iter() {
        let label = match note.kind {
            NoteKind::Unsupported => "NOT IMPORTED",
            NoteKind::Looser => "Looser",
            NoteKind::Stricter => "Stricter",
            NoteKind::Skipped => "Skipped",
            NoteKind::Info => "Note",
        };
        let (file, line) = (note.location.file(), note.location.line());
        let file = file.rsplit(['/', '\\']).next().unwrap_or_default();
        let mut text = format!("{label} ({file}:{line}): {}.", note.message);
        if let Some(help) = &note.help {
            text.push_str(&format!(" To do: {help}."));
        }
        lines.comment(&text);
    }
    lines
}

fn scope(scope: &Scope) -> Lines {
    let mut namespaces = Lines::default();
    namespaces.block("selector", selector(&scope.namespaces));
    let excluded = scope.exclude.iter().filter(|name| *name != KUBE_SYSTEM);
    namespaces.list("exclude", excluded);
    if scope.may_cover_kube_system() {
        namespaces.raw("includeKubeSystem: true");
    }
    let mut pods = Lines::default();
    pods.block("selector", selector(&scope.pods));

    let mut lines = Lines::default();
    lines.block("namespaces", namespaces);
    lines.block("pods", pods);
    lines
}

fn selector(selector: &Selector) -> Lines {
    let mut expressions = Lines::default();
    for requirement in &selector.match_expressions {
        let mut item = Lines::default();
        item.text("key", &requirement.key);
        item.text("operator", requirement.operator);
        item.list("values", &requirement.values);
        expressions.item(item);
    }
    let mut lines = Lines::default();
    lines.block("matchLabels", mapping(&selector.match_labels));
    lines.block("matchExpressions", expressions);
    lines
}

fn mapping<'a, K: ToString + 'a>(entries: impl IntoIterator<Item = (&'a K, &'a String)>) -> Lines {
    let mut lines = Lines::default();
    for (key, value) in entries {
        lines.text(&key.to_string(), value);
    }
    lines
}

fn rule(rule: &Rule, signers: &Signers<'_>) -> Lines {
    let mut lines = Lines::default();
    lines.text("name", &rule.name);
    lines.list("images", &rule.images);
    lines.list("exclude", &rule.exclude);

    let mut demands = Lines::default();
    if rule.admit != Admit::Approved {
        demands.text("admit", rule.admit);
    }
    demands.list("onlyIn", &rule.only_in);
    let mut tags = Lines::default();
    tags.list("allow", &rule.allow_tags);
    tags.list("deny", &rule.deny_tags);
    demands.block("tags", tags);
    if let Some(config) = &rule.image_config {
        let mut fields = Lines::default();
        fields.optional("where", config.condition.as_ref());
        fields.optional("maxAge", config.max_age.as_ref());
        demands.block("imageConfig", fields);
    }
    match rule.evidence.as_slice() {
        [only] => demands.append(evidence(only, signers)),
        several => demands.items("anyOf", several.iter().map(|it| evidence(it, signers))),
    }
    if !rule.needs_editing {
        lines.append(demands);
        return lines;
    }
    lines.raw("admit: never  # until what was NOT IMPORTED is settled");
    if rule.admit != Admit::Never {
        lines.comment("The rest of the rule, to take the place of that line:");
        lines.append(demands.prefixed("# "));
    }
    lines
}

fn evidence(evidence: &Evidence, signers: &Signers<'_>) -> Lines {
    let mut lines = Lines::default();
    lines.list("signedBy", signers.names(&evidence.signed_by));
    if let Some(threshold) = evidence.threshold {
        lines.raw(format!("threshold: {threshold}"));
    }
    lines.block("annotations", mapping(&evidence.annotations));
    let attestations = evidence
        .attestations
        .iter()
        .filter(|it| !it.is_only_a_scan());
    lines.items(
        "attestations",
        attestations.map(|it| attestation(it, signers)),
    );
    if let Some((scan, denied)) = evidence.scan() {
        lines.block("vulnerabilities", vulnerabilities(scan, denied, signers));
    }
    lines.optional("signatureRepository", evidence.repository.as_ref());
    lines
}

fn attestation(attestation: &Attestation, signers: &Signers<'_>) -> Lines {
    let mut lines = Lines::default();
    lines.text("type", &attestation.predicate_type);
    lines.list("signedBy", signers.names(&attestation.signed_by));
    if let Some((age, field)) = &attestation.max_age {
        lines.text("maxAge", age);
        lines.text("timeFrom", field);
    }
    if !attestation.conditions.is_empty() {
        lines.text("where", attestation.conditions.join(" && "));
    }
    lines
}

fn vulnerabilities(scan: &Attestation, denied: Denied, signers: &Signers<'_>) -> Lines {
    let mut lines = Lines::default();
    lines.list("signedBy", signers.names(&scan.signed_by));
    lines.text("deny", denied.rating);
    if denied.only_fixable {
        lines.raw("onlyFixable: true");
    }
    if scan.is_only_a_scan() {
        lines.optional("maxAge", scan.max_age.as_ref().map(|(age, _)| age));
    }
    lines
}
