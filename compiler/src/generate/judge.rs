//! The CEL that holds images to rules.

use preclear_model::policy::{Admit, Policy};
use preclear_model::workload::POD;

use super::body::Body;
use super::index::{Index, lists_namespace};

use super::message::Remedy;
use super::table::{Table, Title};
use super::{exceptions, message, mirrors, pod, reference};
use crate::cel::{Expr, Variables, cases, dynamic, list, name, texts};
use crate::objects::Action;

pub(super) const RULES: Title = Title(
    "rules",
    "The rules, by a repository or by the literal text of a pattern.",
);

const TAG_LISTS: Title = Title(
    "tagLists",
    "The rules' long lists of tags, by number and glob.",
);

/// What is known of one image, each as CEL.
pub(super) struct Facts {
    pub reference: Expr,

    pub is_unmatched: Expr,
    /// What to say of it if it is.
    pub unmatched: Expr,
    /// How it breaks the first rule that it breaks, or the empty string.
    pub broken_rule: Expr,
}

/// One way to break a rule.
struct Breach {
    word: &'static str,
    when: Expr,
    what: Expr,
    remedy: Remedy,
}

/// What to hold images to.
pub(super) struct Judge<'a> {
    policy: &'a Policy,
    rules: Index,
    /// The approvals by which a copy under a mirror counts as its original, if the policy has mirrors.
    originals: Option<&'a Table>,
    action: Action,
}

impl<'a> Judge<'a> {
    pub(super) fn new(policy: &'a Policy, approved: Option<&'a Table>, action: Action) -> Self {
        Self {
            policy,
            rules: Index::of_rules(policy),
            originals: approved.filter(|_| mirrors::are_in_use(policy)),
            action,
        }
    }

    /// Judges each container in `pending`. `is_approved` gets a parsed reference. `problem` gives
    /// the rest of the sentence that refuses an image, or the empty string.
    pub(super) fn body(
        &self,
        mut variables: Variables,
        pending: &Expr,
        is_approved: impl FnOnce(&Expr) -> Expr,
        problem: impl FnOnce(Facts) -> Expr,
    ) -> Body {
        let rules_for = self.rules.define(&mut variables, RULES);
        let is_in_list = self.rules.tag_lists.define(&mut variables, TAG_LISTS);

        let (judged, references) = self.define_references(&mut variables, pending);
        let matched = judged.map("r", |r| {
            let mut fields = vec![("reference", r.clone()), ("rules", rules_for(r))];
            if self.policy.needs_approvals() {
                fields.push(("approved", is_approved(r)));
            }
            dynamic(fields)
        });
        let matched = variables.define(
            "matched",
            "Each image, with what the tables say of it.",
            matched,
        );

        let is_generated = self.define_is_generated(&mut variables);
        let verdicts = matched.map("m", |m| {
            let reference = m.field("reference");
            let facts = Facts {
                reference: reference.clone(),
                is_unmatched: m.field("rules").size().is(0).or(self.rules.is_empty()),
                unmatched: self.unmatched(&reference),
                broken_rule: self.broken_rule(m, &is_in_list, &is_generated),
            };

            texts([
                ("place", reference.field("place")),
                ("image", reference::shown(&reference)),
                ("problem", problem(facts)),
            ])
        });
        let verdicts = variables.define(
            "verdicts",
            "Each image's problem, which is empty if it has none.",
            verdicts,
        );

        let refusals = exceptions::define_refusals(
            &mut variables,
            &self.policy.exceptions,
            &references,
            &verdicts,
        );
        let help = self.policy.help.as_deref();
        let effect = message::validation(&mut variables, pending, &refusals, help, self.action);
        Body {
            conditions: Vec::new(),
            variables,
            effect,
        }
    }

    /// The parsed references that the rules see, and those that the exceptions see. An exception
    /// holds under either name of an image, and its CEL does not depend on the mirrors.
    fn define_references(&self, variables: &mut Variables, pending: &Expr) -> (Expr, Expr) {
        let place = |container: &Expr| vec![("place", pod::place(container))];
        let Some(approved) = self.originals else {
            let references = reference::parse(variables, pending, place);
            return (references.clone(), references);
        };
        let written = reference::parse_as("written", variables, pending, place);
        let judged = mirrors::define_judged(variables, &self.policy.mirrors, &written, approved);
        let both = variables.define(
            reference::REFERENCES,
            "Each image under both of those names.",
            written + &judged,
        );
        (judged, both)
    }

    /// The API server cannot see the sources. But `sync` pins workloads that people write, and a
    /// Pod, or a workload that has a controller, is nearly always made in the cluster.
    fn define_is_generated(&self, variables: &mut Variables) -> Expr {
        let mut levels = self.policy.rules.iter().map(|rule| rule.admit);
        if !levels.any(|admit| admit == Admit::Pinned || admit.needs_approval()) {
            return false.into();
        }
        variables.define(
            "isGenerated",
            "Whether this is a Pod or has a controller, so that `sync` is not the remedy.",
            pod::kind_is(POD).or(pod::has_controller()),
        )
    }

    fn unmatched(&self, reference: &Expr) -> Expr {
        Expr::from(self.originals.is_some())
            .and(reference.field("original").is_not(""))
            .then(message::UNMATCHED_COPY, message::UNMATCHED)
    }

    /// How a matched image breaks the first rule that it breaks, or the empty string.
    ///
    /// The API server charges for joining text. So each rule gives only a word and its name, and
    /// the sentence is made once.
    fn broken_rule(
        &self,
        matched: &Expr,
        is_in_list: &dyn Fn(&Expr, &Expr) -> Expr,
        is_generated: &Expr,
    ) -> Expr {
        let rule = name("e");
        let mut breaches = self.breaches(&rule, matched, is_in_list);
        breaches.retain(|breach| breach.when != false.into());
        if breaches.is_empty() {
            return "".into();
        }

        let marks = breaches.iter().map(|breach| {
            let mark = Expr::from(breach.word) + rule.field("rule");
            (breach.when.clone(), mark)
        });
        let first = |marks: Expr| marks.filter("p", |mark| mark.is_not("")).first_text();
        let in_group = |group: &Expr| first(group.map("e", |_| cases(marks, "")));
        let mark = first(matched.field("rules").map("g", in_group));

        let sentence = |mark: &Expr| {
            let sentences = breaches.iter().map(|breach| {
                let rule = mark.call("substring", [breach.word.len()]);
                let remedy = breach.remedy.after_rule(is_generated);
                let sentence = breach.what.clone() + " (rule \"" + rule + remedy;
                (mark.call("startsWith", [breach.word]), sentence)
            });
            cases(sentences, "")
        };
        list([mark]).map("b", sentence).at(0)
    }

    /// The ways to break a rule, in the order in which they are told.
    fn breaches(
        &self,
        rule: &Expr,
        matched: &Expr,
        is_in_list: &dyn Fn(&Expr, &Expr) -> Expr,
    ) -> Vec<Breach> {
        let (tag, digest) = (
            matched.path("reference.tag"),
            matched.path("reference.digest"),
        );
        let namespace = name("request").field("namespace");
        let admits = |level: &str| {
            let is_used = self
                .policy
                .rules
                .iter()
                .any(|rule| rule.admit.to_string() == level);
            Expr::from(is_used).and(rule.field("admit").is(level))
        };

        let matches_glob = self
            .rules
            .when(rule, "onlyInGlobs", |regex| namespace.matches(regex));
        let is_misplaced = self.rules.when(rule, "onlyIn", |names| {
            !lists_namespace(names).or(matches_glob)
        });
        let rules = &self.rules;
        let is_bad_tag = rules
            .when(rule, "denyTags", |denied| tag.matches(denied))
            .or(rules.when(rule, "denyList", |denied| is_in_list(denied, &tag)))
            .or(rules.when(rule, "allowTags", |allowed| !tag.matches(allowed)))
            .or(rules.when(rule, "allowList", |allowed| !is_in_list(allowed, &tag)));

        let needs_approval = admits("approved").or(admits("approved-tag"));

        let breach = |word, when, what: Expr, remedy| Breach {
            word,
            when,
            what,
            remedy,
        };
        let wrong_place = Expr::from("is not allowed in the namespace \"") + &namespace + "\"";
        let wrong_tag = Expr::from("uses the tag \"") + &tag + "\", which is not allowed";
        vec![
            breach(
                "never ",
                admits("never"),
                "is not allowed".into(),
                Remedy::Always("Use another image."),
            ),
            breach(
                "place ",
                is_misplaced,
                wrong_place,
                Remedy::Always("Use a namespace that the rule's `onlyIn` lists."),
            ),
            breach(
                "tag ",
                tag.is_not("").and(is_bad_tag),
                wrong_tag,
                Remedy::Always("Use another tag."),
            ),
            breach(
                "pin ",
                admits("pinned").and(digest.is("")),
                "has no digest".into(),
                message::ADD_A_DIGEST,
            ),
            breach(
                "digest ",
                admits("approved").and(digest.is("")),
                "has no digest".into(),
                message::PIN_IT,
            ),
            breach(
                "approval ",
                needs_approval.and(!matched.field("approved")),
                "is not approved".into(),
                message::APPROVE_IT,
            ),
        ]
    }
}
