//! Writes a draft as an ImagePolicy, with no field that only repeats a default.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use preclear_model::policy::{Admit, KUBE_SYSTEM, Mode, Selector, Unmatched};

use super::demand::{Attestation, Evidence};
use super::draft::{Draft, Names, Rule};
use super::note::{NoteKind, Notes};
use super::scope::Scope;
use super::signer::{Key, Root, Signer, Text, Who};
use super::yaml_text::{Lines, scalar};

const APPROVER: &str = "gate";
const PEM_LINE_BYTES: usize = 48;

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

    let reason = format!("Imported from {}.", draft.name);
    let with_reason = |mut item: Lines| {
        item.text("reason", &reason);
        item
    };
    let (mut exceptions, mut revoked) = (Lines::default(), Lines::default());
    if !draft.exceptions.is_empty() {
        let mut item = Lines::default();
        item.list("images", &draft.exceptions);
        exceptions.item(with_reason(item));
    }
    for digest in &draft.revoked {
        let mut item = Lines::default();
        item.text("digest", digest);
        revoked.item(with_reason(item));
    }
    spec.block("exceptions", exceptions);
    spec.block("revoked", revoked);

    let (mut all, mut metadata) = (notes(&draft.notes), Lines::default());
    metadata.text("name", &draft.name);
    all.raw("apiVersion: preclear.dev/v1");
    all.raw("kind: ImagePolicy");
    all.block("metadata", metadata);
    all.block("spec", spec);
    all.into_text()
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
        let file = note.location.file().rsplit(['/', '\\']).next().unwrap_or_default();
        let help = note.help.as_ref().map(|help| format!(" To do: {help}.")).unwrap_or_default();
        lines.comment(&format!(
            "{label} ({file}:{}): {}.{help}",
            note.location.line(),
            note.message
        ));
    }
    lines
}

fn scope(scope: &Scope) -> Lines {
    let (mut namespaces, mut pods, mut lines) =
        (Lines::default(), Lines::default(), Lines::default());
    namespaces.block("selector", selector(&scope.namespaces));
    namespaces.list("exclude", scope.exclude.iter().filter(|name| *name != KUBE_SYSTEM));
    if scope.may_cover_kube_system() {
        namespaces.raw("includeKubeSystem: true");
    }
    pods.block("selector", selector(&scope.pods));
    lines.block("namespaces", namespaces);
    lines.block("pods", pods);
    lines
}

fn selector(selector: &Selector) -> Lines {
    let (mut expressions, mut lines) = (Lines::default(), Lines::default());
    for requirement in &selector.match_expressions {
        let mut item = Lines::default();
        item.text("key", &requirement.key);
        item.text("operator", requirement.operator);
        item.list("values", &requirement.values);
        expressions.item(item);
    }
    lines.block("matchLabels", mapping(&selector.match_labels));
    lines.block("matchExpressions", expressions);
    lines
}

fn mapping<'a, K: ToString + 'a>(entries: impl IntoIterator<Item = (&'a K, &'a String)>) -> Lines {
    let mut lines = Lines::default();
    entries.into_iter().for_each(|(key, value)| lines.text(&key.to_string(), value));
    lines
}

fn rule(rule: &Rule, signers: &Signers<'_>) -> Lines {
    let (mut lines, mut demands, mut tags) = (Lines::default(), Lines::default(), Lines::default());
    lines.text("name", &rule.name);
    lines.list("images", &rule.images);
    lines.list("exclude", &rule.exclude);
    if rule.admit != Admit::Approved {
        demands.text("admit", rule.admit);
    }
    tags.list("allow", &rule.allow_tags);
    tags.list("deny", &rule.deny_tags);
    demands.block("tags", tags);
    if let [only] = rule.evidence.as_slice() {
        demands.append(evidence(only, signers));
    } else {
        let mut any_of = Lines::default();
        rule.evidence.iter().for_each(|each| any_of.item(evidence(each, signers)));
        demands.block("anyOf", any_of);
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
    let (mut lines, mut attestations) = (Lines::default(), Lines::default());
    lines.list("signedBy", signers.names(&evidence.signed_by));
    if let Some(threshold) = evidence.threshold {
        lines.raw(format!("threshold: {threshold}"));
    }
    lines.block("annotations", mapping(&evidence.annotations));
    evidence.attestations.iter().for_each(|each| attestations.item(attestation(each, signers)));
    lines.block("attestations", attestations);
    if let Some(repository) = &evidence.repository {
        lines.text("signatureRepository", repository);
    }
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

/// A policy's signers, each once.
struct Signers<'a>(Vec<Named<'a>>);

struct Named<'a> {
    name: String,
    signer: &'a Signer,
    /// False if only rules that need editing use it. It is then a comment, as they are.
    is_live: bool,
}

impl<'a> Signers<'a> {
    fn of(draft: &'a Draft) -> Self {
        let (mut named, mut names) = (Vec::<Named<'a>>::new(), Names::default());
        names.unique(APPROVER);
        for rule in &draft.rules {
            let used = rule.evidence.iter().flat_map(|evidence| {
                let attesting = evidence.attestations.iter().flat_map(|it| &it.signed_by);
                evidence.signed_by.iter().chain(attesting)
            });
            for signer in used {
                let is_live = !rule.needs_editing;
                match named.iter_mut().find(|it| it.signer == signer) {
                    Some(known) => known.is_live |= is_live,
                    None => named.push(Named { name: names.unique(&signer.name), signer, is_live }),
                }
            }
        }
        Self(named)
    }

    fn names(&self, signers: &[Signer]) -> impl Iterator<Item = &String> {
        signers
            .iter()
            .filter_map(|signer| Some(&self.0.iter().find(|it| it.signer == signer)?.name))
    }

    fn lines(&self, draft: &Draft, approver: &str) -> Lines {
        let (mut signers, mut lines) = (Lines::default(), Lines::default());
        if !draft.rules.iter().any(|rule| rule.admit == Admit::Approved) {
            return lines;
        }
        let mark = |is_live: bool| if is_live { "" } else { "# " };
        let mut add = |name: &str, fields: Lines, is_live: bool| {
            let mut entry = Lines::default();
            entry.raw(format!("{}:", scalar(name)));
            entry.append(fields.prefixed("  "));
            signers.append(entry.prefixed(mark(is_live)));
        };
        self.0.iter().for_each(|it| add(&it.name, signer(it), it.is_live));
        let is_live = self.0.iter().any(|it| it.is_live);
        let mut gate = Lines::default();
        gate.comment("Signs off the lock. `preclear init --key-only` makes such a key.");
        gate.text("key", approver);
        add(APPROVER, gate, is_live);
        lines.block("signers", signers);
        lines.raw(format!("{}approvers: [{APPROVER}]", mark(is_live)));
        lines
    }
}

fn signer(Named { name, signer, .. }: &Named<'_>) -> Lines {
    let mut lines = Lines::default();
    match &signer.who {
        Who::Key { key, require_log } => {
            match key {
                Key::Der(der) => lines.literal("key", pem(der)),
                Key::Missing(_) => lines.text("key", format!("keys/{name}.pub")),
            }
            if !require_log {
                return lines;
            }
            lines.raw("requireLog: true");
        }
        Who::Keyless { issuer, subject, claims } => {
            let mut keyless = Lines::default();
            for (field, text) in [("issuer", issuer), ("subject", subject)] {
                match text {
                    Text::Exact(exact) => keyless.text(field, exact),
                    Text::Regex(regex) => keyless.text(&format!("{field}Regex"), regex),
                }
            }
            keyless.block("claims", mapping(claims));
            lines.block("keyless", keyless);
        }
    }
    match &signer.root {
        Root::PublicGood => {}
        Root::GitHub => lines.raw("trustRoot: github"),
        Root::Inline(root) => lines.text("trustRoot", root),
        Root::Missing => lines.raw("trustRoot: trusted_root.json"),
    }
    lines
}

fn pem(der: &[u8]) -> impl Iterator<Item = String> {
    let edge = |word: &str| std::iter::once(format!("-----{word} PUBLIC KEY-----"));
    edge("BEGIN")
        .chain(der.chunks(PEM_LINE_BYTES).map(|line| STANDARD.encode(line)))
        .chain(edge("END"))
}
