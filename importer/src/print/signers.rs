//! Writes a policy's signers, each once, and its approver.

use base64::prelude::*;
use preclear_model::policy::Admit;

use super::lines::{Lines, scalar};
use super::mapping;
use crate::draft::{Draft, Names, Rule};
use crate::evidence::Evidence;
use crate::keys::Key;
use crate::signer::{Log, Root, Signer, Text, Who};

const APPROVER: &str = "gate";
const PEM_LINE_BYTES: usize = 48;

pub(super) struct Signers<'a>(Vec<Named<'a>>);

struct Named<'a> {
    name: String,
    signer: &'a Signer,
    /// False if only rules that need editing use it. It is then a comment, as they are.
    is_live: bool,
}

impl<'a> Signers<'a> {
    pub(super) fn of(draft: &'a Draft) -> Self {
        let mut named: Vec<Named<'a>> = Vec::new();
        let mut names = Names::default();
        names.unique(APPROVER);
        for rule in &draft.rules {
            for signer in rule.evidence.iter().flat_map(Evidence::signers) {
                let is_live = !rule.needs_editing;
                match named.iter_mut().find(|known| known.signer == signer) {
                    Some(known) => known.is_live |= is_live,
                    None => named.push(Named {
                        name: names.unique(&signer.name),
                        signer,
                        is_live,
                    }),
                }
            }
        }
        Self(named)
    }

    pub(super) fn names(&self, signers: &[Signer]) -> impl Iterator<Item = &String> {
        let find = |signer| self.0.iter().find(|known| known.signer == signer);
        signers.iter().filter_map(find).map(|known| &known.name)
    }

    pub(super) fn lines(&self, draft: &Draft, approver: &str) -> Lines {
        let mut lines = Lines::default();
        let needs_approval = |rule: &&Rule| rule.admit == Admit::Approved;
        let approved: Vec<_> = draft.rules.iter().filter(needs_approval).collect();
        if approved.is_empty() {
            return lines;
        }
        let mut signers = Lines::default();
        for named in &self.0 {
            signers.append(entry(&named.name, signer(named), named.is_live));
        }

        let is_live = approved.iter().any(|rule| !rule.needs_editing);
        let mut gate = Lines::default();
        gate.comment("Signs approvals off. `preclear init --key-only` makes such a key.");
        gate.text("key", approver);
        signers.append(entry(APPROVER, gate, is_live));
        lines.block("signers", signers);
        lines.raw(format!("{}approvers: [{APPROVER}]", mark(is_live)));
        lines
    }
}

fn mark(is_live: bool) -> &'static str {
    if is_live { "" } else { "# " }
}

fn entry(name: &str, fields: Lines, is_live: bool) -> Lines {
    let mut entry = Lines::default();
    entry.raw(format!("{}:", scalar(name)));
    entry.append(fields.prefixed("  "));
    entry.prefixed(mark(is_live))
}

fn signer(Named { name, signer, .. }: &Named<'_>) -> Lines {
    let mut lines = Lines::default();
    let mut fields = Lines::default();
    match &signer.who {
        Who::Key(Key::Der(der), _) => lines.literal("key", pem("PUBLIC KEY", der)),
        Who::Key(Key::Missing(_), _) => lines.text("key", format!("keys/{name}.pub")),
        Who::Keyless {
            issuer,
            subject,
            claims,
        } => {
            for (field, text) in [("issuer", issuer), ("subject", subject)] {
                match text {
                    Text::Exact(exact) => fields.text(field, exact),
                    Text::Regex(regex) => fields.text(&format!("{field}Regex"), regex),
                }
            }
            fields.block("claims", mapping(claims));
            lines.block("keyless", fields);
        }
        Who::Certificate(roots, _) => {
            fields.literal("roots", certificates(roots));
            fields.text("subjectRegex", ".*");
            lines.block("certificate", fields);
        }
        Who::Notation {
            roots,
            timestamp_roots,
        } => {
            fields.literal("roots", certificates(roots));
            if !timestamp_roots.is_empty() {
                fields.literal("timestampRoots", certificates(timestamp_roots));
            }
            lines.block("notation", fields);
        }
    }
    // A trust root matters only to a signer that needs a log or Fulcio.
    match signer.who {
        Who::Keyless { .. } => {}
        Who::Key(_, Log::Required) | Who::Certificate(_, Log::Required) => {
            lines.raw("requireLog: true");
        }
        _ => return lines,
    }
    match &signer.root {
        Root::PublicGood => {}
        Root::GitHub => lines.raw("trustRoot: github"),
        Root::Inline(root) => lines.text("trustRoot", root),
        Root::Missing => lines.raw("trustRoot: trusted_root.json"),
    }
    lines
}

fn certificates(all: &[Vec<u8>]) -> impl Iterator<Item = String> {
    all.iter().flat_map(|der| pem("CERTIFICATE", der))
}

fn pem(label: &str, der: &[u8]) -> Vec<String> {
    let mut lines = vec![format!("-----BEGIN {label}-----")];
    for line in der.chunks(PEM_LINE_BYTES) {
        lines.push(BASE64_STANDARD.encode(line));
    }
    lines.push(format!("-----END {label}-----"));
    lines
}
