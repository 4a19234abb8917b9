//! The first judge: what a policy promises for a whole request, in plain Rust and with no CEL.

use jiff::Timestamp;
use preclear_compiler::offline::images;
use preclear_model::approval::Approvals;
use preclear_model::image::Reference;
use preclear_model::policy::{
    Coverage, Excepted, Labels, Lookup, Policy, Setting, UsedIn, Verdict,
};
use preclear_model::workload::Place;
use preclear_testkit::api::template_pointer;
use serde_json::Value;

pub(super) struct Write<'a> {
    pub namespace: &'a str,
    pub labels: &'a Labels,
    pub new: &'a Value,
    pub old: Option<&'a Value>,
}

impl Write<'_> {
    fn is_pod(&self) -> bool {
        self.new["kind"] == "Pod"
    }

    fn is_covered(&self, policy: &Policy) -> bool {
        let selects = |object| {
            let labels = serde_json::from_value(pod(object)["metadata"]["labels"].clone());
            policy.pods.selects(&labels.unwrap_or_default())
        };
        policy.namespaces.covers(self.namespace, Some(self.labels)) == Coverage::Covered
            && (selects(self.new) || (self.is_pod() && self.old.is_some_and(selects)))
    }

    fn keeps_template(&self) -> bool {
        !self.is_pod() && self.old.is_some_and(|old| pod(old) == pod(self.new))
    }

    /// Each place with its image, once the policy's mutation has run.
    pub(super) fn mutated(&self, policy: &Policy, approvals: &Approvals) -> Vec<(Place, String)> {
        let kind = self.new["kind"].as_str().unwrap();
        let is_top_level = !["Pod", "ReplicaSet", "ReplicationController"].contains(&kind)
            && self.new["metadata"]["ownerReferences"][0]["controller"] != true;
        let old = self.old.map(images).unwrap_or_default();
        let pin = |place: &Place, image: &str| {
            let image = image
                .parse::<Reference>()
                .ok()
                .filter(|it| it.digest().is_none())?;
            if matches!(
                policy.lookup(&image, self.namespace, UsedIn::Template),
                Lookup::Skip
            ) {
                return None;
            }
            let tag = image.effective_tag()?;
            let rules = policy.rules_for(image.repository());
            let pinned = approvals
                .resolve(image.repository(), &tag)
                .filter(|_| rules.iter().all(|rule| rule.permits_tag(&tag)))
                .map(|it| image.pinned(it.clone()).to_string());
            let before = old
                .iter()
                .find(|(it, _)| it == place)
                .map_or(String::new(), |it| it.1.clone());
            let was_pinned = [format!("{image}@"), format!("{image}:{tag}@")]
                .iter()
                .any(|it| before.starts_with(it));
            let is_excepted_by_tag = policy.exceptions.iter().any(|exception| {
                let names_it =
                    |it: &Excepted| matches!(it, Excepted::Tag(..)) && it.matches(&image);
                exception.covers(&image, self.namespace, UsedIn::Template)
                    && exception.images.iter().any(names_it)
            });
            pinned.or((was_pinned && !is_excepted_by_tag).then_some(before))
        };
        let mutates = is_top_level && self.is_covered(policy) && !self.keeps_template();
        let each = images(self.new).into_iter().map(|(place, image)| {
            let image = pin(&place, &image).filter(|_| mutates).unwrap_or(image);
            (place, image)
        });
        each.collect()
    }

    pub(super) fn verdict(
        &self,
        policy: &Policy,
        approvals: &Approvals,
        places: &[(Place, String)],
    ) -> Verdict {
        if !self.is_covered(policy) || self.keeps_template() {
            return Verdict::Admit;
        }
        let unchanged = self
            .old
            .filter(|_| self.is_pod())
            .map(images)
            .unwrap_or_default();
        let setting = Setting {
            namespace: self.namespace,
            used_in: if self.is_pod() {
                UsedIn::Pod
            } else {
                UsedIn::Template
            },
            now: Timestamp::now(),
        };
        let judged = places.iter().filter(|place| !unchanged.contains(place));
        let decisions = judged.map(|(place, image)| match place {
            Place::Container(name) if name == "debugger" => {
                let used_in = UsedIn::EphemeralContainer;
                policy.decide(image, Setting { used_in, ..setting }, approvals)
            }
            _ => policy.decide(image, setting, approvals),
        });
        decisions
            .map(|decision| policy.verdict(&decision))
            .max()
            .unwrap_or(Verdict::Admit)
    }
}

fn pod(object: &Value) -> &Value {
    object.pointer(template_pointer(object)).unwrap()
}
