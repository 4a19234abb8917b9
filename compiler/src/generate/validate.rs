//! The CEL that judges images, and words each refusal.

use preclear_model::lock::Approvals;
use preclear_model::policy::{Admit, Mode, Policy, Unmatched};

use super::index::Index;
use super::shard::{Approved, Shard};
use super::shortcut::Shortcut;
use super::table::Table;
use super::{Body, action, pod, quotable, reference};
use crate::cel::{Expr, Variables, cases, function, list, record};
use crate::objects::{Action, Effect};

/// The variable that lists each refused image, as its `place` and a `message`.
pub(crate) const REFUSALS: &str = "refusals";

/// So many of the longest refusals fit in the 5 KiB that a message may have.
const MOST_REFUSALS_SHOWN: usize = 5;
/// The start of a malformed image, up to anything that could break the message's line.
const PRINTABLE: &str = r"^[^\x00-\x1f\x7f-\x9f]{0,100}";

const MALFORMED: &str =
    "is malformed: it is not a valid image reference. Write [host/]path[:tag][@sha256:digest].";
const UNMATCHED: &str = "matches no rule. Use another image, or add a rule or an exception.";

/// The object that refuses, for one shard of the images.
pub(super) fn gate(
    policy: &Policy,
    approvals: &Approvals,
    approved: &Approved<'_>,
    shard: Shard,
) -> Body {
    let mut variables = Variables::default();
    let rows = approved.iter().map(|(repository, hex)| (repository.as_str(), *hex, 1.into()));
    let has_ports = approved.iter().any(|(repository, _)| repository.as_str().contains(':'));
    let approved = Table::nested(&mut variables, "approved", rows);
    let revoked = approvals.revoked().iter().filter(|(digest, _)| shard.judges_digest(digest));
    let revoked = revoked.map(|(digest, reason)| (digest.to_string(), revocation(reason).into()));
    let revoked = Table::flat(&mut variables, "revoked", revoked.collect());

    let (containers, changed) = pod::define_containers(&mut variables, &policy.pods);
    let shortcut = Shortcut { policy, approved: &approved, has_ports };
    let passes = |c: &Expr| {
        let image = c.field("image");
        (!shard.judges(&image)).or(shortcut.passes(&image))
    };
    // Written twice, because asking about all the images is quicker than listing some.
    let all_pass = match approved {
        Table::Empty => false.into(),
        _ => variables.define("plainlyApproved", pod::all_containers(&containers).all("c", passes)),
    };
    let pending = changed.filter("c", |c| !passes(c));
    let pending = if pending == changed { changed } else { variables.define("pending", pending) };

    let judge = Judge::new(policy);
    let unmatched = match (policy.mode, policy.unmatched) {
        (_, Unmatched::Allow) | (Mode::Enforce, Unmatched::Warn) => "",
        _ => UNMATCHED,
    };
    let mut body =
        judge.body(variables, &all_pass, &pending, action(policy.mode), |found, excepted| {
            let image = found.field("reference");
            let (repository, digest) = (image.field("repository"), image.field("digest"));
            let is_approved =
                approved.holds(&[&repository, &digest.call("replace", ["sha256:", ""])]);
            let rules = found.field("rules");
            let first_broken = rules.map("g", |group| {
                let each = group.map("e", |rule| judge.broken(rule, &image, &is_approved));
                each.filter("p", |problem| problem.is_not("")).first_text()
            });
            cases(
                [
                    (reference::is_malformed(&image), MALFORMED.into()),
                    (revoked.holds(&[&digest]), revoked.get(&[&digest], "")),
                    (excepted, "".into()),
                    (rules.size().is(0).or(judge.rules.is_empty()), unmatched.into()),
                ],
                first_broken.filter("p", |problem| problem.is_not("")).first_text(),
            )
        });
    body.conditions.extend(
        shard.concerns_request().map(|it| ("has-an-image-of-this-shard".into(), it.print())),
    );
    body
}

/// The object that warns about images that no rule matches, beside one that denies the rest.
pub(super) fn unmatched_warning(policy: &Policy) -> Body {
    let mut variables = Variables::default();
    let (_, changed) = pod::define_containers(&mut variables, &policy.pods);
    Judge::new(policy).body(variables, &false.into(), &changed, Action::Warn, |found, excepted| {
        let is_matched = found.field("rules").size().is_not(0);
        reference::is_malformed(&found.field("reference"))
            .or(excepted)
            .or(is_matched)
            .then("", UNMATCHED)
    })
}

fn revocation(reason: &str) -> String {
    match quotable(reason).as_str() {
        "" => "is revoked. Use another digest.".into(),
        reason => format!("is revoked ({reason}). Use another digest."),
    }
}

struct Judge<'a> {
    policy: &'a Policy,
    rules: Index,
    exceptions: Index,
}

impl<'a> Judge<'a> {
    fn new(policy: &'a Policy) -> Self {
        let exceptions = Index::of_exceptions(&policy.exceptions);
        Self { policy, rules: Index::of_rules(policy), exceptions }
    }

    /// `problem` gets an image with its rules, and whether it is excepted. It gives the rest of the
    /// sentence that refuses the image, or the empty string.
    fn body(
        &self,
        mut variables: Variables,
        all_pass: &Expr,
        pending: &Expr,
        action: Action,
        problem: impl FnOnce(&Expr, Expr) -> Expr,
    ) -> Body {
        let rules_for = self.rules.define(&mut variables, "rules");
        let exceptions_for = self.exceptions.define(&mut variables, "exceptions");
        let expire = self.exceptions.uses("until");
        let times =
            if expire { variables.define("times", pod::server_times()) } else { false.into() };

        let references = reference::parse(&mut variables, pending, |c| {
            let place = c.has("volume").then("volume \"", "container \"") + c.field("name") + "\"";
            vec![("place", place)]
        });
        let matched = references.map("r", |r| {
            let exceptions =
                (!self.exceptions.is_empty()).then(|| ("exceptions", exceptions_for(r)));
            let fields =
                [("reference", r.clone()), ("rules", rules_for(r))].into_iter().chain(exceptions);
            record(fields.map(|(key, value)| (key, function("dyn", value))))
        });
        let verdicts = variables.define("matched", matched).map("m", |m| {
            let covered =
                Expr::from(!self.exceptions.is_empty()).and(m.field("exceptions").size().is_not(0));
            let lasts = |e: &Expr| {
                !self.exceptions.when(e, "until", |until| !times.all("t", |t| t.below(until)))
            };
            let in_force = m.field("exceptions").exists("g", |group| group.exists("e", lasts));
            let excepted = if expire { in_force.clone() } else { covered.clone() };
            let image = m.path("reference.image");
            let quoted = Expr::from("\"") + image.find(PRINTABLE) + "\"";
            let note = covered.and(!in_force).then(" Its exception has expired.", "");
            let fields = [
                ("place", function("string", m.path("reference.place"))),
                (
                    "image",
                    reference::is_malformed(&m.field("reference"))
                        .then(quoted, function("string", image)),
                ),
                ("problem", problem(m, excepted)),
            ];
            record(fields.into_iter().chain(expire.then_some(("note", note))))
        });
        let refused =
            variables.define("verdicts", verdicts).filter("v", |v| v.field("problem").is_not(""));
        let refusals = refused.map("v", |v| {
            let message = v.field("place") + ": " + v.field("image") + " " + v.field("problem");
            let message = if expire { message + v.field("note") } else { message };
            record([("place", v.field("place")), ("message", message)])
        });
        let refusals = variables.define(REFUSALS, refusals);
        let message = variables.define("message", summary(&refusals));

        // Variables are lazy, so a request with nothing pending runs none of the above.
        let nothing_pending = all_pass.or(pending.size().is(0));
        let effect = Effect::Validate {
            expression: nothing_pending.or(refusals.size().is(0)).print(),
            message: nothing_pending.then("", message).print(),
            action,
        };
        Body { conditions: Vec::new(), variables, effect }
    }

    /// How an image breaks one rule, or the empty string.
    fn broken(&self, rule: &Expr, image: &Expr, is_approved: &Expr) -> Expr {
        let (tag, admit) = (image.field("tag"), rule.field("admit"));
        let admits = |level: Admit| {
            let used = self.policy.rules.iter().any(|rule| rule.admit == level);
            Expr::from(used).and(admit.is(level.to_string()))
        };
        let say = |what: &str, remedy: &str| {
            Expr::from(format!("{what} (rule \"")) + rule.field("rule") + format!("\"). {remedy}")
        };
        let bad_tag = self.rules.when(rule, "denyTags", |denied| tag.matches(denied));
        let bad_tag =
            bad_tag.or(self.rules.when(rule, "allowTags", |allowed| !tag.matches(allowed)));
        let wrong_tag = Expr::from("uses the tag \"")
            + &tag
            + say("\", which is not allowed", "Use another tag.");
        let needs_digest = admits(Admit::Approved).or(admits(Admit::Pinned));
        cases(
            [
                (admits(Admit::Never), say("is not allowed", "Use another image.")),
                (tag.is_not("").and(bad_tag), wrong_tag),
                (
                    needs_digest.and(image.field("digest").is("")),
                    say("has no digest", "Run `preclear approve`, then `preclear pin`."),
                ),
                (
                    admits(Admit::Approved).and(!is_approved.clone()),
                    say(
                        "is not approved",
                        "Run `preclear approve`, then compile and apply the policy.",
                    ),
                ),
            ],
            "",
        )
    }
}

/// The first few refusals on one line, and how many more there are.
fn summary(refusals: &Expr) -> Expr {
    let shown = list(0..MOST_REFUSALS_SHOWN).filter("n", |n| n.below(refusals.size()));
    let more = function("string", refusals.size().minus(MOST_REFUSALS_SHOWN));
    let more = Expr::from(" And ") + more + " more: `preclear check` lists them all.";
    shown.map("n", |n| refusals.at(n).field("message")).call("join", [" "])
        + refusals.size().at_most(MOST_REFUSALS_SHOWN).then("", more)
}
