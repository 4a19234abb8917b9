//! Turns other admission tools' image policies into Preclear's.
//!
//! Each tool's folder reads its documents into drafts, which one printer writes out. Whatever a
//! draft does not say exactly as its source did is a [`Note`].

mod demand;
mod draft;
mod field;
mod gatekeeper;
mod glob;
mod kubewarden;
mod kyverno;
mod lists;
mod note;
mod policy_controller;
mod print;
mod scope;
mod signer;
#[cfg(test)]
mod tests;
mod yaml_text;

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;

use preclear_model::policy::Policy;
use preclear_model::yaml::{self, Node};
use preclear_model::{Finding, Source};

use self::draft::Draft;
use self::field::Field;
use self::note::Notes;
pub use self::note::{Note, NoteKind};

#[derive(Debug)]
#[non_exhaustive]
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
        self.notes.iter().any(|note| note.kind == NoteKind::Unsupported)
    }
}

/// Imports every policy in these files. `approver` is the path of the public key that may sign off
/// a lock. It is only written down, and only where a rule needs approvals.
pub fn import(sources: &[Arc<Source>], approver: &str) -> Result<Import, Vec<Finding>> {
    let errors = RefCell::new(Vec::new());
    let parsed = sources.iter().flat_map(yaml::manifests);
    let roots: Vec<Node> =
        parsed.filter_map(|root| root.map_err(|it| errors.borrow_mut().push(it)).ok()).collect();
    let documents = roots.iter().flat_map(|root| unwrap_lists(Field::root(root, &errors)));
    let mut general = Notes::default();
    let drafts = draft::finish(drafts(documents, &mut general));

    let mut errors = errors.take();
    if errors.is_empty() && drafts.is_empty() {
        errors.extend(general.iter().map(Note::finding));
        errors.push(Finding::error("the input holds no image policy that can be imported").help(
            "give it policies of policy-controller, Kyverno, Gatekeeper or Kubewarden, as YAML or JSON",
        ));
    }
    if !errors.is_empty() {
        let mut seen = HashSet::new();
        errors.retain(|error| seen.insert(error.to_string()));
        return Err(errors);
    }

    let texts: Vec<_> = drafts.iter().map(|draft| print::policy(draft, approver)).collect();
    let policies = drafts.iter().zip(&texts).map(|(draft, text)| read_back(draft, text));
    let notes = general.iter().chain(drafts.iter().flat_map(Draft::all_notes));
    Ok(Import {
        policies: policies.collect::<Result<_, _>>()?,
        yaml: print::preamble(&general) + &texts.join("---\n"),
        notes: in_input_order(notes, sources),
    })
}

/// `kubectl get -o yaml` wraps what it finds in a `List`.
fn unwrap_lists(document: Field<'_>) -> Vec<Field<'_>> {
    // A constraint's kind can end in the same word.
    let is_list =
        |it: Field<'_>| it.get("kind").text().ends_with("List") && !it.get("spec").is_set();
    if document.is_mapping() && is_list(document) {
        document.get("items").items().flat_map(unwrap_lists).collect()
    } else {
        vec![document]
    }
}

fn drafts<'a>(documents: impl Iterator<Item = Field<'a>>, general: &mut Notes) -> Vec<Draft> {
    let mut cluster = policy_controller::Cluster::default();
    let mut drafts = Vec::new();
    for document in documents {
        if !document.is_mapping() {
            general.skipped(document, "this is no Kubernetes object");
            continue;
        }
        let kind = document.get("kind");
        match document.get("apiVersion").text().split('/').next().unwrap_or_default() {
            _ if cluster.take(document) => {}
            "kyverno.io" | "policies.kyverno.io" => drafts.extend(kyverno::read(document, general)),
            "constraints.gatekeeper.sh" => drafts.extend(gatekeeper::read(document, general)),
            "policies.kubewarden.io" => drafts.extend(kubewarden::read(document, general)),
            "" if !kind.is_set() => drafts.extend(kubewarden::read_settings(document, general)),
            _ => general.no_image_policy(kind),
        }
    }
    drafts.extend(cluster.drafts(general));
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
        let file = sources.iter().position(|source| Arc::ptr_eq(source, note.location.source()));
        (file, note.location.span().start)
    };
    let mut seen = HashSet::new();
    let mut notes: Vec<_> =
        notes.filter(|note| seen.insert((place(note), &note.message))).cloned().collect();
    notes.sort_by_cached_key(place);
    notes
}
