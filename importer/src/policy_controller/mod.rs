//! Sigstore's policy-controller. Its policies mean something only together, because one setting
//! for the whole cluster decides about an image that none of them matches.

mod authority;
mod combine;
mod trust_root;

use preclear_model::image::Pattern;
use preclear_model::policy::{Admit, Mode, Selector, Unmatched};

use super::demand::Demand;
use super::draft::{Draft, Rule};
use super::glob::{Against, Glob, Part};
use super::lists;
use super::note::Notes;
use super::scope::{self, Kinds, Scope};
use crate::input::Field;

const WEBHOOK: &str = "policy.sigstore.dev";
const CONFIG: &str = "config-policy-controller";
const OPT_IN_LABEL: &str = "policy.sigstore.dev/include";
const DOCKER_HUB: &str = "index.docker.io/";

/// The documents that describe one installation.
#[derive(Default)]
pub(super) struct Cluster<'a> {
    policies: Vec<Field<'a>>,
    trust_roots: Vec<Field<'a>>,
    config: Option<Field<'a>>,
    webhook: Option<Field<'a>>,
}

/// One ClusterImagePolicy.
struct Imported<'a> {
    name: Field<'a>,
    mode: Mode,
    /// The Pods that it covers: those that any of these selects. Empty for all.
    selectors: Vec<Selector>,
    /// The repositories in which it surely matches every image of those Pods.
    certain: Vec<Pattern>,
    /// The places that made its rules wider than that.
    widened: Vec<(Field<'a>, Vec<Pattern>)>,
    rules: Vec<Rule>,
    notes: Notes,
}

impl<'a> Cluster<'a> {
    /// Whether the document is one of policy-controller's.
    pub(super) fn take(&mut self, document: Field<'a>) -> bool {
        let version = document.get("apiVersion").text();
        let is_ours = version.starts_with("policy.sigstore.dev/");
        let is_named = |name| document.at("metadata.name").text() == name;
        match document.get("kind").text() {
            "ClusterImagePolicy" if is_ours => self.policies.push(document),
            "TrustRoot" if is_ours => self.trust_roots.push(document),
            "ConfigMap" if is_named(CONFIG) => self.config = Some(document),
            "ValidatingWebhookConfiguration" if is_named(WEBHOOK) => {
                self.webhook = document.get("webhooks").items().next();
            }
            _ => return false,
        }
        true
    }

    pub(super) fn drafts(&self, general: &mut Notes) -> Vec<Draft> {
        let Some(first) = self.policies.first().map(|policy| policy.name()) else {
            let settings = self.config.iter().chain(&self.webhook);
            for document in self.trust_roots.iter().chain(settings) {
                general.skipped(*document, "this means nothing without a ClusterImagePolicy");
            }
            return Vec::new();
        };
        let mut base = Draft::new("policy-controller", first, Mode::Enforce, Scope::default());
        if let Some(webhook) = self.webhook {
            base.scope = Scope::of_webhook(webhook, webhook.get("rules"), &mut base.notes);
            if let Some(conditions) = webhook.get("matchConditions").if_set() {
                let message = "the webhook's conditions no longer leave any request out";
                base.notes.stricter(conditions, message);
            }
        } else {
            let labels = &mut base.scope.namespaces.match_labels;
            labels.insert(OPT_IN_LABEL.into(), "true".into());
        }
        if self.config.is_none() || self.webhook.is_none() {
            base.notes.info(first, "where the ConfigMap `config-policy-controller` or the ValidatingWebhookConfiguration `policy.sigstore.dev` is not given, its default is assumed: `no-match-policy: deny`, in namespaces with the opt-in label");
        }
        base.notes.stricter(first, lists::NEEDS_DIGEST);
        let meanings = [
            ("deny", Unmatched::Deny),
            ("warn", Unmatched::Warn),
            ("allow", Unmatched::Allow),
        ];
        let config = self.config.unwrap_or(first.absent());
        let no_match = config.at("data.no-match-policy").word(&meanings);
        base.unmatched = no_match.unwrap_or_default();
        let policies = self.policies.iter();
        let policies = policies.map(|policy| self.policy(*policy, base.unmatched));
        combine::drafts(base.clone(), policies.collect())
    }

    fn policy(&self, document: Field<'a>, no_match: Unmatched) -> Imported<'a> {
        let name = document.name();
        let spec = document.required("spec");
        let mut notes = Notes::default();
        notes.only(spec, "images authorities mode match policy");
        let listed = spec.required("images").items();
        let globs: Vec<_> = listed.flat_map(|image| glob(image, &mut notes)).collect();
        let images = lists::demanded(&globs, &mut notes);

        let mut certain = Vec::new();
        let mut widened = Vec::new();
        for glob in &globs {
            if glob.possible.is_empty() && matches!(glob.part, Part::Whole | Part::AnyTag) {
                certain.extend(glob.certain.iter().cloned());
                if no_match != Unmatched::Allow {
                    lists::note_spellings(glob, &mut notes);
                }
            } else {
                widened.push((glob.at, glob.widest().collect()));
            }
        }
        let selectors = selectors(spec.get("match"), &mut notes).unwrap_or_else(|| {
            widened.push((spec.get("match"), std::mem::take(&mut certain)));
            Vec::new()
        });

        if let Some(policy) = spec.get("policy").if_set() {
            notes.unsupported(
                policy,
                format!("this {} judges the live object or several authorities together", authority::language(policy)),
                "demand several signers with `threshold` or a second rule, and check objects in a ValidatingAdmissionPolicy of your own",
            );
        }
        let authorities = spec.get("authorities");
        let each = authorities
            .items()
            .map(|item| authority::read(item, name.text(), &self.trust_roots, &mut notes));
        let each: Vec<_> = each.collect();
        if each.is_empty() {
            let help = "write `admit: pinned` if any image with a digest will do";
            notes.unsupported(authorities, "this policy has no authority", help);
        }
        let demand = Demand::at_least(1, each, authorities, &mut notes);
        let modes = [("enforce", Mode::Enforce), ("warn", Mode::Warn)];
        let mode = spec.get("mode").word(&modes);
        let rules = demand.rules(name.text(), images, Admit::Pinned);
        Imported {
            name,
            mode: mode.unwrap_or_default(),
            selectors,
            certain,
            widened,
            rules,
            notes,
        }
    }
}

/// A glob is tried on the name with its registry and digest, and then on the text as written.
fn glob<'a>(image: Field<'a>, notes: &mut Notes) -> Vec<Glob<'a>> {
    notes.only(image, "glob");
    let at = image.required("glob");
    let text = match at.text() {
        "*" => format!("{DOCKER_HUB}library/*"),
        "*/*" => format!("{DOCKER_HUB}*/*"),
        other => other.into(),
    };
    if at.text() == "*" {
        notes.info(
            at,
            "a bare `*` means Docker Hub's library, as it did before: `**` is every image",
        );
    }
    let mut globs = Glob::read(at, &text, Against::Written);
    for glob in &mut globs {
        glob.any_spelling = text.starts_with(DOCKER_HUB);
        // Every image has a digest here.
        if glob.part == Part::AnyDigest {
            glob.part = Part::Whole;
        }
    }
    globs
}

/// `None` if the policy was for workloads that the labels of Pods cannot tell apart.
fn selectors(matches: Field<'_>, notes: &mut Notes) -> Option<Vec<Selector>> {
    let mut of_pods = Vec::new();
    let mut of_workloads = Vec::new();
    for item in matches.items() {
        notes.only(item, "resource version group selector");
        let mut selector = Selector::default();
        scope::narrow(&mut selector, item.get("selector"), notes);
        let version = item.get("version").text();
        let group = item.get("group").text();
        if item.get("resource").text() == "pods"
            && group.is_empty()
            && matches!(version, "v1" | "*" | "")
        {
            if version.is_empty() {
                notes.looser(item, "with no `version` this may have matched nothing and left its images to the no-match setting, but it is read as `v1`");
            }
            of_pods.push(selector);
        } else {
            of_workloads.push((item, selector));
        }
    }
    if of_pods.contains(&Selector::default()) {
        return Some(Vec::new());
    }
    let mut workloads = of_workloads.iter();
    if let Some((item, _)) = workloads.find(|(_, selector)| !of_pods.contains(selector)) {
        Scope::default().select(item.get("selector"), *item, Kinds::Others, notes);
        return None;
    }
    if let Some((item, _)) = of_workloads.first() {
        notes.looser(item.get("selector"), scope::TEMPLATE_LABELS);
    }
    Some(of_pods)
}
