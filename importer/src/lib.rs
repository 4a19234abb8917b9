//! Turns other admission tools' image policies into Preclear's.
//!
//! Each tool's folder reads its documents into drafts, which one printer writes out. A check that is
//! written as a pattern or an expression goes through `expression`, which works out what it means,
//! and `check`, which makes rules of that. Whatever a draft does not say exactly as its source did
//! is a [`Note`].

mod admission;
mod check;
mod demand;
mod draft;
mod evidence;
mod expression;
mod formula;
mod gatekeeper;
mod glob;
mod input;
mod keys;
mod kubewarden;
mod kyverno;
mod lists;
mod mentions;
mod note;
mod policy_controller;
mod print;
mod scope;
mod signer;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};
use std::mem::discriminant;
use std::sync::Arc;

use preclear_model::policy::Policy;
use preclear_model::{Finding, Source};

use self::draft::Draft;
use self::input::Input;
use self::note::Notes;
pub use self::note::{Note, NoteKind};

/// The CEL parser copies a chain such as `a + b + c…` recursively. This is ample for the longest
/// expression that is read, whatever stack the caller has.
const STACK_BYTES: usize = 64 << 20;

#[derive(Debug)]
pub struct Import {
    /// ImagePolicy documents, with the notes as comments.
    pub yaml: String,
    /// The same policies, as read back from that text, with an empty stand-in for the approver's key.
    pub policies: Vec<Policy>,
    /// In the order of the input.
    pub notes: Vec<Note>,
}

impl Import {
    /// Whether some rule refuses until a person has edited it.
    pub fn needs_editing(&self) -> bool {
        self.notes
            .iter()
            .any(|note| note.kind == NoteKind::Unsupported)
    }
}

/// Imports every policy in these files. `approver` is the path of the public key that may sign
/// approvals off, which is only written down. `keys` are PEM files of the public keys that the
/// policies name only by a URI, such as `awskms:///k`.
pub fn import(
    sources: &[Arc<Source>],
    approver: &str,
    keys: &BTreeMap<String, Arc<Source>>,
) -> Result<Import, Vec<Finding>> {
    std::thread::scope(|scope| {
        let worker = std::thread::Builder::new().stack_size(STACK_BYTES);
        let running = worker.spawn_scoped(scope, || convert(sources, approver, keys));
        let running = running
            .map_err(|why| vec![Finding::invalid(format!("cannot start a thread: {why}"))])?;
        running
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn convert(
    sources: &[Arc<Source>],
    approver: &str,
    keys: &BTreeMap<String, Arc<Source>>,
) -> Result<Import, Vec<Finding>> {
    let input = Input::new(sources, keys);
    let mut general = Notes::default();
    let drafts = draft::finish(drafts(&input, &mut general));

    let mut errors = input.errors();
    if errors.is_empty() && drafts.is_empty() {
        errors.extend(general.iter().map(Note::finding));
        errors.push(Finding::invalid("the input holds no image policy that can be imported").help(
            "give it policies of policy-controller, Kyverno, Gatekeeper or Kubewarden, or a ValidatingAdmissionPolicy, as YAML or JSON",
        ));
    }
    if !errors.is_empty() {
        return Err(errors);
    }

    let mut texts = Vec::new();
    let mut policies = Vec::new();
    for draft in &drafts {
        let text = print::policy(draft, approver);
        policies.push(read_back(draft, &text)?);
        texts.push(text);
    }
    let of_drafts = drafts.iter().flat_map(Draft::all_notes);
    let notes = general.iter().chain(of_drafts);
    Ok(Import {
        policies,
        yaml: print::preamble(&general) + &texts.join("---\n"),
        notes: in_input_order(notes, sources),
    })
}

fn drafts(input: &Input, general: &mut Notes) -> Vec<Draft> {
    let mut cluster = policy_controller::Cluster::default();
    let mut drafts = Vec::new();
    // These are no policies, but a policy may read them.
    let mut others = Vec::new();
    for document in input.documents() {
        if !document.is_mapping() {
            general.skipped(document, "this is no Kubernetes object");
            continue;
        }
        let kind = document.get("kind");
        let version = document.get("apiVersion").text();
        let group = version.split('/').next().unwrap_or_default();
        match (group, kind.text()) {
            _ if cluster.take(document) => {}
            (_, "PolicyException" | "ValidatingAdmissionPolicyBinding") => others.push(document),
            ("kyverno.io" | "policies.kyverno.io", _) => {
                drafts.extend(kyverno::read(document, general))
            }
            ("admissionregistration.k8s.io", _) => {
                drafts.extend(admission::read(document, general))
            }
            ("constraints.gatekeeper.sh", _) => drafts.extend(gatekeeper::read(document, general)),
            ("policies.kubewarden.io", _) => drafts.extend(kubewarden::read(document, general)),
            ("", "") => drafts.extend(kubewarden::read_settings(document, general)),
            _ => others.push(document),
        }
    }
    drafts.extend(cluster.drafts(general));

    for document in others {
        let kind = document.get("kind");
        match (kind.text(), input.was_used(document)) {
            ("PolicyException" | "ValidatingAdmissionPolicyBinding", true) => {}
            (name @ ("PolicyException" | "ValidatingAdmissionPolicyBinding"), false) => {
                let subject = document.at("metadata.name").text();
                general.skipped(
                    kind,
                    format!("the {name} `{subject}` is for no image rule in the input"),
                );
            }
            (name, true) => {
                let subject = document.name().text();
                general.info(kind, format!("what a policy read from the {name} `{subject}` is now written into it, and no longer follows the cluster"));
            }
            (_, false) => general.no_image_policy(kind),
        }
    }
    drafts
}

/// The output is always a policy that every other command accepts.
fn read_back(draft: &Draft, text: &str) -> Result<Policy, Vec<Finding>> {
    let policy = Policy::parse(&Source::new("<imported>", text), &|_| Ok(String::new()));
    let at_source = |error: Finding| Finding {
        message: format!("this cannot become a valid policy: {}", error.message),
        ..error.at(draft.origin.clone())
    };
    policy.map_err(|errors| errors.into_iter().map(at_source).collect())
}

/// One source rule can be in several policies, but each of its notes is reported once.
fn in_input_order<'a>(notes: impl Iterator<Item = &'a Note>, sources: &[Arc<Source>]) -> Vec<Note> {
    let place = |note: &Note| {
        let is_its_file = |source| Arc::ptr_eq(source, note.location.source());
        let file = sources.iter().position(is_its_file);
        (file, note.location.span().start)
    };
    let mut seen = HashSet::new();
    let mut notes: Vec<_> = notes
        .filter(|note| seen.insert((place(note), discriminant(&note.kind), &note.message)))
        .cloned()
        .collect();
    notes.sort_by_cached_key(place);
    notes
}
