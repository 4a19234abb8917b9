//! Gatekeeper: the image constraints of its library. They compare the image as it is written.

use preclear_model::policy::{Admit, Mode};
use regex::regex;

use super::draft::{Draft, Rule, every_image};
use super::glob::Glob;
use super::note::Notes;
use super::scope::{self, Kinds, Scope};
use super::{lists, mentions};
use crate::input::Field;

const ACTIONS: [(&str, Mode); 3] = [
    ("deny", Mode::Enforce),
    ("warn", Mode::Warn),
    ("dryrun", Mode::Audit),
];
const ADMISSION_POINTS: [&str; 3] = ["*", "validation.gatekeeper.sh", "vap.k8s.io"];
/// Parameters that show a constraint to be about images. `exemptImages` is none: most of the
/// library has it.
const IMAGE_PARAMETERS: [&str; 5] = [
    "repos",
    "repositories",
    "registries",
    "images",
    "allowedImages",
];

pub(crate) fn read(document: Field<'_>, general: &mut Notes) -> Option<Draft> {
    let kind = document.get("kind");
    let spec = document.get("spec");
    let parameters = spec.get("parameters");
    let is_given = |name| parameters.get(name).is_set();
    let lists_images = IMAGE_PARAMETERS.into_iter().any(is_given);
    if !lists_images && !mentions::name_suggests_images(kind.text()) && !template_reads_images(kind)
    {
        general.no_image_policy(kind);
        return None;
    }
    let mut notes = Notes::default();
    notes.only(
        spec,
        "match parameters enforcementAction scopedEnforcementActions",
    );
    let scope = scope(spec.get("match"), &mut notes);
    let name = document.name();
    let mut draft =
        Draft::new(name.text(), name, mode(spec), scope).noting_kube_system(name, "Gatekeeper");

    let repos = || prefixes(parameters.get("repos"));
    match kind.text() {
        "K8sAllowedRepos" => {
            notes.only(parameters, "repos");
            lists::allow_only(&mut draft, "allowed-repos", &repos(), notes);
        }
        "K8sAllowedReposv2" => {
            notes.only(parameters, "allowedImages");
            let images = starred(parameters.get("allowedImages"));
            lists::allow_only(&mut draft, "allowed-images", &images, notes);
        }
        "K8sDisallowedRepos" => {
            notes.only(parameters, "repos");
            lists::refuse(&mut draft, "disallowed-repos", &repos(), notes);
        }
        "K8sDisallowedTags" => {
            notes.only(parameters, "tags exemptImages");
            let rule = disallowed_tags(parameters.get("tags"), &mut notes);
            add_with_exemptions(&mut draft, rule, parameters, notes);
        }
        "K8sImageDigests" => {
            notes.only(parameters, "exemptImages");
            let rule = Rule::new("image-digests", every_image(), Admit::Pinned);
            add_with_exemptions(&mut draft, rule, parameters, notes);
        }
        other => {
            let message = format!(
                "`{other}` seems to be about images, but its meaning is in its template's Rego"
            );
            notes.unsupported(
                kind,
                message,
                "write it as a rule, or delete this policy if it stays in Gatekeeper",
            );
            draft.add(Vec::new(), notes);
        }
    }
    Some(draft)
}

/// Whether the input has the constraint's template, and its own Rego reads an image. The library of
/// `exemptImages` is not part of that.
fn template_reads_images(kind: Field<'_>) -> bool {
    let reads_image = |rego: Field<'_>| regex!(r#"\.image\b|"image""#).is_match(rego.text());
    let templates = kind.input().of_kind("ConstraintTemplate");
    let own = templates.filter(|it| it.at("spec.crd.spec.names.kind").text() == kind.text());
    own.flat_map(|it| it.at("spec.targets").items())
        .any(|target| {
            let mut engines = target.get("code").items();
            engines.any(|code| reads_image(code.at("source.rego")))
                || reads_image(target.get("rego"))
        })
}

fn mode(spec: Field<'_>) -> Mode {
    let action = spec.get("enforcementAction");
    if action.text() != "scoped" {
        return action.word(&ACTIONS).unwrap_or_default();
    }
    let mut mode = Mode::Audit;
    for scoped in spec.required("scopedEnforcementActions").items() {
        let mut points = scoped.get("enforcementPoints").items();
        if points.any(|point| ADMISSION_POINTS.contains(&point.get("name").text())) {
            mode = mode.max(scoped.required("action").word(&ACTIONS).unwrap_or(mode));
        }
    }
    mode
}

fn scope(matcher: Field<'_>, notes: &mut Notes) -> Scope {
    notes.only(
        matcher,
        "kinds scope source namespaces excludedNamespaces namespaceSelector labelSelector name",
    );
    let mut scope = Scope::default();
    scope.include(matcher.get("namespaces"), notes);
    scope.leave_out(matcher.get("excludedNamespaces"), notes);
    scope.select_namespaces(matcher, notes);
    scope::live_object(matcher.get("name"), notes);

    let has = |list: Field<'_>, wanted| {
        !list.is_set() || list.texts().any(|name| name == wanted || name == "*")
    };
    let kinds = matcher.get("kinds");
    let has_pod = |item: Field<'_>| has(item.get("kinds"), "Pod") && has(item.get("apiGroups"), "");
    let has_pods = (!kinds.is_set() || kinds.items().any(has_pod))
        && matcher.get("scope").text() != "Cluster"
        && matcher.get("source").text() != "Generated";
    let mut named = kinds.items().flat_map(|item| item.get("kinds").texts());
    let judged = Kinds::new(has_pods, named.any(|kind| kind != "Pod"));
    scope.select(matcher.get("labelSelector"), kinds, judged, notes);
    scope
}

fn prefixes(list: Field<'_>) -> Vec<Glob<'_>> {
    list.items()
        .flat_map(|item| Glob::prefix(item, item.text()))
        .collect()
}

/// Exact references, and prefixes that end in `*`.
fn starred(list: Field<'_>) -> Vec<Glob<'_>> {
    let each = list
        .items()
        .flat_map(|item| match item.text().strip_suffix('*') {
            Some(prefix) => Glob::prefix(item, prefix),
            None => Glob::exact(item, item.text()),
        });
    each.collect()
}

fn disallowed_tags(list: Field<'_>, notes: &mut Notes) -> Rule {
    let mut deny_tags = lists::tags(list, lists::Tags::Exact, notes);
    notes.stricter(list, lists::TAG_BESIDE_DIGEST);
    if !deny_tags.iter().any(|tag| tag == "latest") {
        notes.stricter(list, "an image with no tag was refused, and that means `latest`, so the written tag is refused too");
        deny_tags.push("latest".into());
    }
    Rule {
        deny_tags,
        ..Rule::new("disallowed-tags", every_image(), Admit::Any)
    }
}

fn add_with_exemptions(draft: &mut Draft, mut rule: Rule, parameters: Field<'_>, mut notes: Notes) {
    let exempt = lists::exempt(&starred(parameters.get("exemptImages")), &mut notes);
    draft.exempt(&exempt.references);
    rule.exclude = exempt.repositories;
    draft.add(vec![rule], notes);
}
