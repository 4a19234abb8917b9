//! Kubewarden: the settings of its trusted-repos and verify-image-signatures policies, in a policy
//! object or on their own.

mod signatures;
mod trusted_repos;

use preclear_model::policy::Mode;

use super::draft::Draft;
use super::field::Field;
use super::note::Notes;
use super::scope::{self, Scope};

const TRUSTED_REPOS: &str = "trusted-repos";
const SIGNATURES: &str = "verify-image-signatures";
const SPEC: &str = "module settings mode rules namespaceSelector objectSelector matchConditions \
    matchPolicy mutating policyServer failurePolicy sideEffects timeoutSeconds timeoutEvalSeconds \
    backgroundAudit contextAwareResources message policies expression allowInsideAdmissionControllerNamespace";

pub(super) fn read(document: Field<'_>, general: &mut Notes) -> Vec<Draft> {
    let (kind, spec) = (document.get("kind"), document.get("spec"));
    let module = spec.get("module");
    let mut members = spec.get("policies").entries().map(|(_, member)| member.get("module"));
    let in_group = members.find(|module| known_module(module.text()).is_some());
    let known = known_module(module.text());
    if known.is_none() && in_group.is_none() {
        general.no_image_policy(module.or(kind));
        return Vec::new();
    }

    let mut notes = Notes::default();
    notes.only(spec, SPEC);
    let mut scope = Scope::of_webhook(spec, spec.get("rules"), &mut notes);
    scope::live_object(spec.get("matchConditions"), &mut notes);
    if !kind.text().starts_with("Cluster") {
        scope.only_beside(document, &mut notes);
    }
    let mode = spec.get("mode").word(&[("protect", Mode::Enforce), ("monitor", Mode::Audit)]);
    let name = document.name();
    let mut draft = Draft::new(name.text(), name, mode.unwrap_or_default(), scope);
    draft.scope.note_kube_system(name, "Kubewarden", &mut draft.notes);
    match known {
        Some(TRUSTED_REPOS) => trusted_repos::read(spec.get("settings"), &draft, notes),
        Some(_) => vec![signatures::read(spec.get("settings"), draft, notes)],
        None => {
            notes.unsupported(
                spec.get("expression"),
                "a policy group joins its members with an expression of its own",
                "import each member's settings alone: every Preclear policy must be met",
            );
            draft.add(Vec::new(), notes);
            vec![draft]
        }
    }
}

/// A file of settings, as `kwctl run --settings-path` takes it.
pub(super) fn read_settings(settings: Field<'_>, general: &mut Notes) -> Vec<Draft> {
    let draft = |name| {
        let mut draft = Draft::new(name, settings, Mode::Enforce, Scope::default());
        draft.scope.note_kube_system(settings, "Kubewarden", &mut draft.notes);
        draft
    };
    let has_filter = |(name, filter): (&str, Field<'_>)| {
        matches!(name, "registries" | "tags" | "images")
            && filter.is_mapping()
            && filter.get("allow").or(filter.get("reject")).is_set()
    };
    if settings.get("signatures").is_set() {
        vec![signatures::read(settings, draft(SIGNATURES), Notes::default())]
    } else if settings.entries().any(has_filter) {
        trusted_repos::read(settings, &draft(TRUSTED_REPOS), Notes::default())
    } else {
        general.skipped(settings, "this is no Kubernetes object");
        Vec::new()
    }
}

/// By name only, because clusters often pull modules from a mirror.
fn known_module(url: &str) -> Option<&'static str> {
    let name = url.rsplit('/').next().unwrap_or_default();
    [TRUSTED_REPOS, SIGNATURES].into_iter().find(|known| name.starts_with(known))
}
