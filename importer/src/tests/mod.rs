//! Imports policies, and asks the result for its verdicts.

mod admission;
mod checks;
mod gatekeeper;
mod globs;
mod input;
mod keys;
mod kubewarden;
mod kyverno;
mod kyverno_conditions;
mod kyverno_scans;
mod kyverno_validating;
mod policy_controller;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use preclear_model::Source;
use preclear_model::approval::Approvals;
use preclear_model::image::Reference;
use preclear_model::policy::{
    Admit, Coverage, Decision, Evidence, Labels, Policy, Refusal, Rule, Setting, Signer,
    SignerKind, UsedIn, Verdict,
};

use super::{Import, NoteKind, import};

const DIGEST: &str = "@sha256:1111111111111111111111111111111111111111111111111111111111111111";
const OTHER_DIGEST: &str =
    "@sha256:2222222222222222222222222222222222222222222222222222222222222222";

/// Spells out `@D` and `@E`, two digests, and `KEY_A` to `KEY_D`, keys that hold just that letter.
fn expand(text: &str) -> String {
    let text = text.replace("@D", DIGEST).replace("@E", OTHER_DIGEST);
    ["A", "B", "C", "D"].iter().fold(text, |text, letter| {
        let body = STANDARD.encode(letter);
        let pem = format!(r"-----BEGIN PUBLIC KEY-----\n{body}\n-----END PUBLIC KEY-----\n");
        text.replace(&format!("KEY_{letter}"), &pem)
    })
}

#[track_caller]
fn imported(text: &str) -> Import {
    import(
        &[Source::new("in.yaml", expand(text))],
        "keys/gate.pub",
        &Default::default(),
    )
    .unwrap()
}

#[track_caller]
fn error(text: &str) -> String {
    let errors = import(
        &[Source::new("in.yaml", expand(text))],
        "keys/gate.pub",
        &Default::default(),
    )
    .unwrap_err();
    errors.iter().map(|error| format!("{error}\n")).collect()
}

/// A Pod, and the evidence that its image has.
#[derive(Clone, Copy, Default)]
struct Pod<'a> {
    namespace: Option<&'a str>,
    /// `key=value`, split at spaces.
    namespace_labels: &'a str,
    labels: &'a str,
    /// Split at spaces. A signer is a key's letter or `issuer|subject`, and `TYPE=` in front makes
    /// the signature an attestation.
    evidence: &'a str,
}

impl<'a> Pod<'a> {
    fn inside(self, namespace: &'a str) -> Self {
        Self {
            namespace: Some(namespace),
            ..self
        }
    }

    fn with(self, evidence: &'a str) -> Self {
        Self { evidence, ..self }
    }

    fn labelled(self, labels: &'a str) -> Self {
        Self { labels, ..self }
    }

    fn has(self, signer: &Signer, predicate_type: Option<&str>) -> bool {
        let all = self.evidence.split_whitespace().map(|word| {
            word.split_once('=')
                .map_or((None, word), |(kind, who)| (Some(kind), who))
        });
        all.filter(|(kind, _)| *kind == predicate_type)
            .any(|(_, who)| match &signer.kind {
                SignerKind::Certificate(_) | SignerKind::Notation(_) => false,
                SignerKind::Key { pem, .. } => pem.lines().nth(1) == Some(&STANDARD.encode(who)),
                SignerKind::Keyless(identity) => {
                    who.split_once('|').is_some_and(|(issuer, subject)| {
                        identity.issuer.matches(issuer) && identity.subject.matches(subject)
                    })
                }
            })
    }

    fn meets(self, evidence: &Evidence) -> bool {
        evidence
            .signed_by
            .iter()
            .filter(|signer| self.has(signer, None))
            .count()
            >= evidence.threshold
            && evidence.attestations.iter().all(|wanted| {
                wanted
                    .signed_by
                    .iter()
                    .any(|signer| self.has(signer, Some(&wanted.predicate_type)))
            })
    }

    /// As if `approve` had been run on the image.
    fn verdict(self, policy: &Policy, image: &str) -> Verdict {
        let labels = |text: &str| -> Labels {
            let pairs = text
                .split_whitespace()
                .filter_map(|pair| pair.split_once('='));
            pairs
                .map(|(key, value)| (key.into(), value.into()))
                .collect()
        };
        let namespace = self.namespace.unwrap_or("shop");
        let coverage = policy
            .namespaces
            .covers(namespace, Some(&labels(self.namespace_labels)));
        if coverage == Coverage::NotCovered || !policy.pods.selects(&labels(self.labels)) {
            return Verdict::Admit;
        }
        let setting = Setting {
            namespace,
            used_in: UsedIn::Pod,
            now: jiff::Timestamp::UNIX_EPOCH,
        };
        let approvals = Approvals::new(policy, []);
        let decision = policy.decide(image, setting, &approvals);
        if let Decision::Refused(_, Refusal::NotApproved) = decision {
            let rules = policy.rules_for(image.parse::<Reference>().unwrap().repository());
            let is_met = |rule: &&Rule| {
                rule.admit != Admit::Never
                    && (rule.evidence.is_empty()
                        || rule.evidence.iter().any(|evidence| self.meets(evidence)))
            };
            if rules.iter().all(is_met) {
                return Verdict::Admit;
            }
        }
        policy.verdict(&decision)
    }
}

const POD: Pod<'static> = Pod {
    namespace: None,
    namespace_labels: "",
    labels: "",
    evidence: "",
};

impl Import {
    fn verdict(&self, pod: Pod<'_>, image: &str) -> Verdict {
        self.policies
            .iter()
            .map(|policy| pod.verdict(policy, &expand(image)))
            .max()
            .unwrap()
    }

    #[track_caller]
    fn gives(&self, wanted: Verdict, pod: Pod<'_>, images: &str) -> &Self {
        for image in images.split_whitespace() {
            assert_eq!(
                self.verdict(pod, image),
                wanted,
                "{image} under\n{}",
                self.yaml
            );
        }
        self
    }

    #[track_caller]
    fn admits(&self, pod: Pod<'_>, images: &str) -> &Self {
        self.gives(Verdict::Admit, pod, images)
    }

    #[track_caller]
    fn denies(&self, pod: Pod<'_>, images: &str) -> &Self {
        self.gives(Verdict::Deny, pod, images)
    }

    #[track_caller]
    fn notes(&self, kind: NoteKind, text: &str) -> &Self {
        let is_wanted =
            |note: &super::Note| note.kind == kind && note.finding().to_string().contains(text);
        assert!(
            self.notes.iter().any(is_wanted),
            "no {kind:?} note with {text:?} in\n{}",
            self.yaml
        );
        self
    }

    #[track_caller]
    fn is_complete(&self) -> &Self {
        assert!(!self.needs_editing(), "{}", self.yaml);
        self
    }
}
