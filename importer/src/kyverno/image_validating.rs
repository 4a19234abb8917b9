//! ImageValidatingPolicy, whose CEL counts an image's signatures and reads its attestations.

use preclear_model::image::Pattern;
use preclear_model::policy::Admit;

use super::{attestations, cel_blank, exceptions, image_attestors};
use crate::check::{self, Part, pod, regions};
use crate::demand::Demand;
use crate::draft::{Draft, Rule, every_image};
use crate::evidence::Attestation;
use crate::expression::cel::Cel;
use crate::expression::request;
use crate::expression::text::Subject;
use crate::expression::value::Value;
use crate::formula::{Atom, Document, Formula, Read, each};
use crate::input::Field;
use crate::note::Notes;
use crate::{lists, signer};

const SPEC: &str = "matchConstraints matchConditions matchImageReferences attestors attestations \
    validations validationActions validationConfigurations variables credentials evaluation \
    webhookConfiguration failurePolicy auditAnnotations autogen";
const UNMATCHED: &str = "an image that these do not match is refused, as by Kyverno 1.17, which counts no signature for it: Kyverno 1.18 admits it, so delete the rule `unmatched` if you run that";

pub(super) fn read(document: Field<'_>) -> Vec<Draft> {
    let spec = document.get("spec");
    let mut notes = Notes::default();
    let mut blanks = vec![cel_blank(document, &mut notes)];
    notes.only(spec, SPEC);
    signer::note_credentials(spec.get("credentials"), &mut notes);
    notes.stricter(spec.get("validationConfigurations"), lists::NEEDS_DIGEST);
    exceptions::of_cel_policy(document, &mut blanks, &mut notes);

    let cel = variables(spec);
    let conditions = spec.get("matchConditions");
    match cel.all(conditions) {
        Ok(applies) => blanks = check::narrowed(&blanks, &applies, conditions, &mut notes),
        Err(why) => drop(notes.unreadable_condition(conditions, &why)),
    }
    let matched = matched(spec.get("matchImageReferences"), &mut notes);
    let policy = Policy {
        name: document.name().text(),
        spec,
        cel,
        matched,
    };

    let validations = spec.required("validations");
    let read = policy.refusal(validations, &mut notes).and_then(|refusal| {
        let by_name = policy.by_name(&refusal, &blanks, validations)?;
        let rules = policy.by_evidence(&refusal, validations, &mut notes)?;
        Ok((by_name, rules))
    });
    let (by_name, rules) = read.unwrap_or_else(|why| {
        if !notes.any_unsupported() {
            report(&why, validations, &mut notes);
        }
        let refusing = Rule::new(policy.name, policy.widest_match(), Admit::Never);
        (Vec::new(), vec![refusing])
    });
    for draft in &mut blanks {
        draft.add(rules.clone(), notes.clone());
    }
    [blanks, by_name].concat()
}

fn report(why: &str, at: Field<'_>, notes: &mut Notes) {
    let help = "say it with `signedBy`, `threshold`, `attestations` and `where`";
    let message = format!("this expression cannot become a rule: {why}");
    notes.unsupported(at, message, help);
}

fn variables(spec: Field<'_>) -> Cel<'_> {
    let by_name = |list: &str, value: fn(Value) -> Value| {
        let names = spec.get(list).items().map(|item| item.get("name").text());
        let entries = names.map(|name| (name.into(), value(Value::Text(name.into()))));
        Ok(Value::Map(entries.collect()))
    };
    let attestors = by_name("attestors", |name| Value::Object(vec![("name", name)]));
    let mut cel = Cel::new(spec.input());
    cel.set("images", Ok(request::image_lists()));
    cel.set("attestors", attestors);
    cel.set("attestations", by_name("attestations", |name| name));
    cel.declare(spec.get("variables"));
    cel
}

/// The images whose signatures Kyverno looks for.
fn matched(references: Field<'_>, notes: &mut Notes) -> Formula {
    let mut cel = Cel::new(references.input());
    cel.set("ref", Ok(Value::Subject(Subject::Image)));
    // The first version had this in place of `ref`.
    cel.set("image", Ok(request::image_data("config")));
    let each = references.items().map(|reference| {
        notes.only(reference, "glob expression");
        let read = match reference.get("glob").text() {
            "" => cel
                .value(reference.required("expression").text())
                .and_then(|value| Ok(value.truth()?.holds)),
            glob if glob.contains(['{', '[', '\\']) => {
                Err("its glob has more than `*` and `?`".into())
            }
            glob => Subject::Image.matches(glob),
        };
        read.unwrap_or_else(|why| {
            notes.unreadable_check(reference, &why);
            Formula::TRUE
        })
    });
    Formula::any(each).or(!references.is_set())
}

struct Policy<'a> {
    name: &'a str,
    spec: Field<'a>,
    cel: Cel<'a>,
    matched: Formula,
}

impl Policy<'_> {
    /// When the expressions refuse one image.
    fn refusal(&self, validations: Field<'_>, notes: &mut Notes) -> Read<Formula> {
        let mut reasons = Vec::new();
        for validation in validations.items() {
            let at = validation.required("expression");
            let reason = match self.cel.value(at.text()).and_then(Value::truth) {
                Ok(truth) if truth.holds == Formula::TRUE => Err("it refuses nothing".into()),
                other => other.map(|truth| !truth.holds),
            };
            reasons.push(reason.inspect_err(|why: &String| report(why, at, notes)));
        }
        let refusal = Formula::any(reasons.into_iter().collect::<Read<Vec<_>>>()?);
        pod::each_image(&refusal, validations, notes)
    }

    /// The drafts that refuse what fails even with all the evidence.
    fn by_name(&self, refusal: &Formula, blanks: &[Draft], at: Field<'_>) -> Read<Vec<Draft>> {
        let with_evidence = |is_counted: &Formula| {
            refusal.replace(&mut |atom, refuses| match atom {
                Atom::Signed(..) => Some(is_counted.clone()),
                _ => attestation_read(atom).map(|_| (!refuses).into()),
            })
        };
        let whatever_matches = with_evidence(&Formula::TRUE);
        let unmatched = with_evidence(&self.matched).disjuncts().into_iter();
        let own = whatever_matches.clone().disjuncts();
        let unmatched = Formula::any(unmatched.filter(|reason| !own.contains(reason)));

        let mut drafts = Vec::new();
        for (name, refusal) in [(self.name, whatever_matches), ("unmatched", unmatched)] {
            let mut notes = Notes::default();
            let parts = check::parts(&refusal, at, &mut notes)?;
            if parts.iter().all(Part::is_empty) {
                continue;
            }
            if name != self.name {
                notes.stricter(self.spec.get("matchImageReferences"), UNMATCHED);
            }
            drafts.extend(check::fill(blanks, name, parts, &notes));
        }
        Ok(drafts)
    }

    fn by_evidence(&self, refusal: &Formula, at: Field<'_>, notes: &mut Notes) -> Read<Vec<Rule>> {
        let is_evidence =
            |atom: &Atom| matches!(atom, Atom::Signed(..)) || attestation_read(atom).is_some();
        let mut reasons = refusal.clone().disjuncts();
        reasons.retain(|reason| reason.mentions(is_evidence));
        let mut rules = Vec::new();
        for region in regions::of(&pod::approximate(&Formula::any(reasons), at, notes))? {
            let (signatures, conditions): (Vec<_>, Vec<_>) = (!region.formula)
                .conjuncts()
                .into_iter()
                .partition(|demand| demand.mentions(|atom| matches!(atom, Atom::Signed(..))));
            let signatures = Formula::all(signatures);
            let is_verified = |name| {
                let verifies = |part: &Formula| match part {
                    Formula::Is(Atom::Signed(of, _), true) => {
                        of.attestation.as_deref() == Some(name)
                    }
                    _ => false,
                };
                signatures.clone().conjuncts().iter().any(verifies)
            };
            let mut read = conditions.iter().map(sole_attestation);
            if !read.all(|name| name.is_some_and(is_verified)) {
                return Err("it reads an attestation that no expression verifies, or mixes that with another condition".into());
            }
            let is_everything = every_image().contains(&region.images);
            let images = if is_everything {
                self.widest_match()
            } else {
                vec![region.images]
            };
            let demand = self.demand(&signatures, &conditions, at, notes)?;
            for mut rule in demand.rules(self.name, images, Admit::Never) {
                rule.exclude.clone_from(&region.exclude);
                rules.push(rule);
            }
        }
        Ok(rules)
    }

    fn demand(
        &self,
        signatures: &Formula,
        conditions: &[Formula],
        at: Field<'_>,
        notes: &mut Notes,
    ) -> Read<Demand> {
        let mut of_all = |parts| each(parts, |part| self.demand(part, conditions, at, notes));
        match signatures {
Formula::All(parts) => Ok(Demand::all(of_all(parts)?)),
Formula::Any(parts) => Ok(Demand::at_least(1, of_all(parts)?, at, notes)),
Formula::Is(Atom::Signed(of, count), true) => {
let attestation = match &of.attestation {
Some(name) => Some(self.attestation(name, conditions, at, notes)?),
None => None,
};
let demands = of.attestors.iter().map(|name| {
let attestor = self.named("attestors", name);
image_attestors::demand(&self.cel, attestor, attestation.as_ref(), notes)
});
Ok(Demand::at_least(*count, demands.collect(), at, notes))
}
Formula::Is(..) => Err("it refuses a signature, or lets something other than a repository stand in for one".into()),
        }
    }

    fn attestation(
        &self,
        name: &str,
        conditions: &[Formula],
        at: Field<'_>,
        notes: &mut Notes,
    ) -> Read<Attestation> {
        let predicate_type = in_toto_type(self.named("attestations", name), notes);
        let mut attestation = Attestation {
            predicate_type,
            ..Attestation::default()
        };
        let is_about_it = |condition: &&Formula| sole_attestation(condition) == Some(name);
        for condition in conditions.iter().filter(is_about_it) {
            notes.looser(at, "of several attestations of one type, the newest now decides, and not the last in the registry's list");
            attestations::require(condition, &mut attestation, at, notes)?;
        }
        Ok(attestation)
    }

    fn named(&self, list: &str, name: &str) -> Field<'_> {
        let list = self.spec.get(list);
        let found = list.items().find(|item| item.get("name").text() == name);
        found.unwrap_or(list.absent())
    }

    /// Patterns for at least the repositories that are matched.
    fn widest_match(&self) -> Vec<Pattern> {
        let mut patterns = Vec::new();
        let elsewhere = self.matched.replace(&mut |atom, wanted| {
            match atom {
                Atom::Repository(pattern) if wanted => patterns.push(pattern.clone()),
                Atom::SomeRepositories(widest) if wanted => patterns.extend(widest.iter().cloned()),
                Atom::Lost(_) => {}
                _ => return None,
            }
            Some(Formula::FALSE)
        });
        if elsewhere == Formula::FALSE {
            patterns
        } else {
            every_image()
        }
    }
}

fn attestation_read(atom: &Atom) -> Option<&str> {
    match atom.document()? {
        Document::Attestation(name) => Some(name),
        Document::Config => None,
    }
}

/// The one attestation that is all that a condition reads.
fn sole_attestation(condition: &Formula) -> Option<&str> {
    let mut read = condition.atoms().map(attestation_read);
    let first = read.next()??;
    read.all(|name| name == Some(first)).then_some(first)
}

fn in_toto_type(attestation: Field<'_>, notes: &mut Notes) -> String {
    if let Some(referrer) = attestation.get("referrer").if_set() {
        let help = "attach it with `cosign attest`, and give its predicate type";
        notes.unsupported(
            referrer,
            "this is an OCI referrer, not an in-toto attestation",
            help,
        );
        return referrer.get("type").text().into();
    }
    let in_toto = attestation.required("intoto");
    in_toto.required("type").predicate_type()
}
