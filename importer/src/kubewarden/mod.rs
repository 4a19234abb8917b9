//! Kubewarden: the settings of its trusted-repos, verify-image-signatures and cel-policy modules.

mod signatures;
mod trusted_repos;

use preclear_model::policy::Mode;

use super::draft::Draft;
use super::expression::cel::Cel;
use super::note::Notes;
use super::scope::{self, Scope};
use super::{admission, mentions};
use crate::input::Field;

const TRUSTED_REPOS: &str = "trusted-repos";
const SIGNATURES: &str = "verify-image-signatures";
const CEL: &str = "cel-policy";
const SPEC: &str = "module settings mode rules namespaceSelector objectSelector matchConditions \
    matchPolicy mutating policyServer failurePolicy sideEffects timeoutSeconds timeoutEvalSeconds \
    backgroundAudit contextAwareResources message policies expression allowInsideAdmissionControllerNamespace";

#[derive(Clone, Copy, PartialEq)]
enum Module {
    TrustedRepos,
    Signatures,
    Cel,
    /// It seems to be about images, but its meaning is in its code.
    Unknown,
}

impl Module {
    /// `None` if it has nothing to do with images. It goes by name only, because clusters often pull
    /// modules from a mirror.
    fn of(policy: Field<'_>) -> Option<Self> {
        let module = policy.get("module").text();
        let file = module.rsplit('/').next().unwrap_or_default();
        let name = file.split([':', '@']).next().unwrap_or_default();
        let reads_images = mentions::reads_images(policy.get("settings"));
        if name.starts_with(TRUSTED_REPOS) {
            Some(Self::TrustedRepos)
        } else if name.starts_with(SIGNATURES) {
            Some(Self::Signatures)
        } else if name.starts_with(CEL) {
            (reads_images || mentions::reads_images(policy.get("matchConditions")))
                .then_some(Self::Cel)
        } else {
            (reads_images || mentions::name_suggests_images(name)).then_some(Self::Unknown)
        }
    }
}

pub(crate) fn read(document: Field<'_>, general: &mut Notes) -> Vec<Draft> {
    let kind = document.get("kind");
    let spec = document.get("spec");
    let module = Module::of(spec);
    let mut members = spec.get("policies").entries();
    let has_image_member = members.any(|(_, member)| Module::of(member).is_some());
    if module.is_none() && !has_image_member {
        general.no_image_policy(spec.get("module").or(kind));
        return Vec::new();
    }

    let mut notes = Notes::default();
    notes.only(spec, SPEC);
    let mut scope = Scope::of_webhook(spec, spec.get("rules"), &mut notes);
    if !kind.text().starts_with("Cluster") {
        scope.only_beside(document, &mut notes);
    }
    let modes = [("protect", Mode::Enforce), ("monitor", Mode::Audit)];
    let mode = spec.get("mode").word(&modes);
    let name = document.name();
    let mut draft = Draft::new(name.text(), name, mode.unwrap_or_default(), scope)
        .noting_kube_system(name, "Kubewarden");

    let settings = spec.get("settings");
    let conditions = spec.get("matchConditions");
    if module != Some(Module::Cel) {
        scope::live_object(conditions, &mut notes);
    }
    match module {
        Some(Module::TrustedRepos) => return trusted_repos::read(settings, &draft, notes),
        Some(Module::Signatures) => return vec![signatures::read(settings, draft, notes)],
        Some(Module::Cel) => {
            notes.only(settings, "variables validations paramKind paramRef failurePolicy");
            let cel = admission::with_parameters(settings.get("paramKind"), settings.get("paramRef"));
            return admission::checked(&[draft], name.text(), cel, conditions, settings, notes);
        }
        Some(Module::Unknown) => notes.unsupported(
            spec.get("module"),
            "this module seems to be about images, but its meaning is in its code",
            "write it as a rule, with a signed scan under `attestations` for vulnerabilities, or delete this policy if it stays in Kubewarden",
        ),
        None => notes.unsupported(
            spec.get("expression"),
            "a policy group joins its members with an expression of its own",
            "import each member's settings alone: every Preclear policy must be met",
        ),
    }
    draft.add(Vec::new(), notes);
    vec![draft]
}

/// A file of settings, as `kwctl run --settings-path` takes it.
pub(crate) fn read_settings(settings: Field<'_>, general: &mut Notes) -> Vec<Draft> {
    let draft = |name| {
        Draft::new(name, settings, Mode::Enforce, Scope::default())
            .noting_kube_system(settings, "Kubewarden")
    };
    let has_filter = |(name, filter): (&str, Field<'_>)| {
        matches!(name, "registries" | "tags" | "images")
            && filter.is_mapping()
            && filter.get("allow").or(filter.get("reject")).is_set()
    };
    let notes = Notes::default();
    if settings.get("signatures").is_set() {
        vec![signatures::read(settings, draft(SIGNATURES), notes)]
    } else if settings.entries().any(has_filter) {
        trusted_repos::read(settings, &draft(TRUSTED_REPOS), notes)
    } else if mentions::reads_images(settings.get("validations"))
        || mentions::reads_images(settings.get("variables"))
    {
        let cel = Cel::new(settings.input());
        admission::checked(&[draft(CEL)], CEL, cel, settings.absent(), settings, notes)
    } else {
        general.skipped(settings, "this is no Kubernetes object");
        Vec::new()
    }
}
