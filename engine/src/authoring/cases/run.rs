//! Runs cases through the generated CEL, and notes which rules they reach.

use std::collections::BTreeSet;

use jiff::Timestamp;
use preclear_compiler::Options;
use preclear_compiler::offline::{self, Cluster, Request};
use preclear_model::Location;
use preclear_model::approval::Approvals;
use preclear_model::policy::{Coverage, Decision, Policy, Setting, UsedIn, Verdict};
use preclear_model::workload::POD;
use serde::Serialize;

use super::suite::{Case, Suite};
use crate::{Code, Coded, Finding};

/// What one case gave.
#[derive(Serialize)]
pub struct Outcome {
    pub file: String,
    pub line: usize,
    /// Its name, or else its images.
    pub name: String,
    /// Whether it got the verdict and the message that it expects.
    pub passed: bool,
    pub expect: Verdict,
    pub verdict: Verdict,
    /// What the API server would say.
    pub messages: Vec<String>,
    #[serde(skip)]
    wanted_message: Option<String>,
    #[serde(skip)]
    location: Location,
}

#[derive(Default)]
pub(super) struct Run<'a> {
    pub outcomes: Vec<Outcome>,
    /// The name of a policy, and of one of its rules.
    pub reached: BTreeSet<(&'a str, String)>,
}

impl<'a> Run<'a> {
    pub(super) fn suite(
        &mut self,
        suite: Suite,
        policies: &[&'a Policy],
        now: Timestamp,
    ) -> Result<(), Finding> {
        let assume = |policy: &&'a Policy| (*policy, Approvals::assuming(policy, &suite.approved));
        let policies: Vec<_> = policies.iter().map(assume).collect();
        let in_mode = |(policy, _): &(&Policy, _)| Policy {
            mode: suite.mode.unwrap_or(policy.mode),
            ..(*policy).clone()
        };
        let compiled: Vec<_> = policies.iter().map(in_mode).collect();
        let each = compiled.iter().zip(policies.iter().map(|it| &it.1));
        let cluster = Cluster::new(each, &Options::default()).coded(Code::OutputLimit)?;
        for case in suite.cases {
            policies
                .iter()
                .for_each(|(policy, approvals)| self.reach(&case, policy, approvals, now));
            let response = cluster.admit(Request {
                namespace: &case.namespace,
                namespace_labels: Some(&case.namespace_labels),
                object: case.object,
                old_object: case.old_object,
                now: case.time.unwrap_or(now),
            });
            let verdict = response.verdict();
            let objections = response.objections.into_iter();
            let messages: Vec<_> = objections.map(|objection| objection.message).collect();
            let is_said = |text: &String| messages.iter().any(|message| message.contains(text));
            self.outcomes.push(Outcome {
                file: case.location.file().into(),
                line: case.location.line(),
                name: case.name,
                passed: verdict == case.expect && case.message.iter().all(is_said),
                expect: case.expect,
                verdict,
                messages,
                wanted_message: case.message,
                location: case.location,
            });
        }
        Ok(())
    }

    /// A rule is reached when it refuses a new image, or is among those that admit one.
    fn reach(&mut self, case: &Case, policy: &'a Policy, approvals: &Approvals, now: Timestamp) {
        let namespace = policy
            .namespaces
            .covers(&case.namespace, Some(&case.namespace_labels));
        let labels = offline::pod_labels(&case.object).unwrap_or_default();
        if namespace == Coverage::NotCovered || !policy.pods.selects(&labels) {
            return;
        }
        let used_in = if case.object["kind"] == POD {
            UsedIn::Pod
        } else {
            UsedIn::Template
        };
        let setting = Setting {
            namespace: &case.namespace,
            used_in,
            now: case.time.unwrap_or(now),
        };
        let mut images = offline::images(&case.object);
        if let Some(old) = case.old_object.as_ref().map(offline::images) {
            images.retain(|image| !old.contains(image));
        }
        for (_, image) in &images {
            let rules = match policy.decide(image, setting, approvals) {
                Decision::Refused(rule, _) => vec![rule],
                Decision::Met(rules) => rules,
                _ => continue,
            };
            for rule in rules {
                self.reached.insert((&policy.name, rule.name.clone()));
            }
        }
    }
}

impl Outcome {
    /// What went wrong, for a case that has not passed.
    pub fn failure(&self) -> Finding {
        let Self {
            name,
            expect,
            verdict,
            ..
        } = self;
        let message = match &self.wanted_message {
            Some(text) if expect == verdict => format!("{name}: no message holds {text:?}"),
            _ => format!("{name}: expected {expect}, got {verdict}"),
        };
        let said = if self.messages.is_empty() {
            "nothing".into()
        } else {
            self.messages.join(" ")
        };
        Finding::error(Code::CaseFailed, message)
            .at(self.location.clone())
            .help(format!("the cluster says: {said}"))
    }
}
