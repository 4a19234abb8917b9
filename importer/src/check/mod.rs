//! Turns a check on a Pod's images into rules.
//!
//! A reader of patterns, conditions or CEL says when the check refuses a Pod, as a [`Formula`]. That
//! is brought down to one image ([`pod`]), divided by namespace and label ([`places`]) and by
//! repository ([`regions`]), and what is left is about the tag and digest, or the config.

pub(crate) mod config;
pub(crate) mod exempt;
pub(crate) mod formula;
mod overlap;
pub(crate) mod places;
pub(crate) mod pod;
pub(crate) mod regions;
mod tags;

use preclear_model::image::Digest;
use preclear_model::policy::Admit;

use self::formula::{Atom, Formula};
use self::places::Place;
use self::regions::Region;
use crate::draft::{Draft, Exception, Rule, every_image};
use crate::expression::truth::Truth;
use crate::field::Field;
use crate::note::Notes;

/// Why a check cannot be carried over.
#[derive(Clone)]
pub(crate) struct Unreadable(pub String);

pub(crate) type Read<T> = Result<T, Unreadable>;

impl Unreadable {
    pub(crate) fn because(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }

    /// Reports a condition on when a rule applies. The rule then applies always, and refuses.
    pub(crate) fn report_condition(&self, at: Field<'_>, notes: &mut Notes) -> Formula {
        notes.unsupported(
            at,
            format!(
                "this is a check on the live object or request that a policy cannot make: {}",
                self.0
            ),
            "say where the rule applies with `namespaces`, `pods.selector` and `images`",
        );
        Formula::TRUE
    }

    pub(crate) fn report(&self, at: Field<'_>, notes: &mut Notes) {
        notes.unsupported(
            at,
            format!("this check on images cannot become a rule: {}", self.0),
            "write it as a rule with `images`, `tags` and `admit`, or delete this rule if the check stays where it is",
        );
    }
}

/// What one policy has to hold of a check.
#[derive(Default)]
pub(crate) struct Part {
    place: Place,
    rules: Vec<Rule>,
    /// Exact references that pass in spite of these rules.
    references: Vec<String>,
    revoked: Vec<Digest>,
}

impl Part {
    pub(crate) fn is_empty(&self) -> bool {
        self.rules.is_empty() && self.revoked.is_empty()
    }

    /// Rules that differ only in their images become one.
    fn add(&mut self, rule: Rule) {
        match self
            .rules
            .iter_mut()
            .find(|earlier| earlier.differs_only_in_images(&rule))
        {
            Some(earlier) => earlier.images.extend(rule.images),
            None => self.rules.push(rule),
        }
    }
}

impl Region {
    fn rule(&self, admit: Admit) -> Rule {
        Rule {
            exclude: self.exclude.clone(),
            ..Rule::new("", vec![self.images.clone()], admit)
        }
    }
}

/// Fills a copy of each blank draft with rules that refuse the Pods for which `refusal` holds. If
/// something is unsupported, they refuse every image instead.
pub(crate) fn drafts(
    blanks: &[Draft],
    name: &str,
    refusal: &Formula,
    at: Field<'_>,
    mut notes: Notes,
) -> Vec<Draft> {
    let mut found = Vec::new();
    if !notes.any_unsupported() {
        let mut differences = Notes::default();
        let image = pod::each_image(refusal, at, &mut differences);
        match image.and_then(|image| parts(&image, at, &mut differences)) {
            Ok(parts) => {
                found = parts;
                notes.extend(differences);
            }
            Err(why) => why.report(at, &mut notes),
        }
    }
    fill(blanks, name, found, &notes)
}

/// Limits drafts to where a condition holds, which may only be about namespaces and labels.
pub(crate) fn narrowed(
    blanks: &[Draft],
    applies: &Truth,
    at: Field<'_>,
    notes: &mut Notes,
) -> Vec<Draft> {
    let places =
        places::of(&pod::approximate(&!applies.fails.clone(), at, notes)).and_then(|places| {
            let is_scope =
                !places.is_empty() && places.iter().all(|(_, rest)| *rest == Formula::TRUE);
            let other =
                || Unreadable::because("it chooses Pods by more than their namespace and labels");
            is_scope.then_some(places).ok_or_else(other)
        });
    let errs = !applies.holds.clone().or(applies.fails.clone());
    if !applies.never_errs() && errs.can_hold() {
        notes.looser(
            at,
            "a Pod on which this condition ends in an error is now judged, and not refused",
        );
    }
    let places =
        places.unwrap_or_else(|why| vec![(Place::default(), why.report_condition(at, notes))]);
    let parts = places.into_iter().map(|(place, _)| Part {
        place,
        ..Part::default()
    });
    fill(blanks, "", parts.collect(), &Notes::default())
}

pub(crate) fn fill(
    blanks: &[Draft],
    name: &str,
    mut parts: Vec<Part>,
    notes: &Notes,
) -> Vec<Draft> {
    if parts.is_empty() {
        parts.push(Part::default());
    }
    let mut drafts = Vec::new();
    for blank in blanks {
        for part in &parts {
            let mut draft = blank.clone();
            part.place.narrow(&mut draft.scope);
            draft
                .exceptions
                .extend(Exception::everywhere(part.references.clone()));
            draft.revoked.clone_from(&part.revoked);
            let named = part.rules.iter().map(|rule| Rule {
                name: name.into(),
                ..rule.clone()
            });
            draft.add(named.collect(), notes.clone());
            drafts.push(draft);
        }
    }
    drafts
}

/// What it takes to refuse each image for which a formula holds.
pub(crate) fn parts(refusal: &Formula, at: Field<'_>, notes: &mut Notes) -> Read<Vec<Part>> {
    let exact = pod::approximate(refusal, at, notes);
    if exact == Formula::FALSE && refusal.can_hold() {
        return Err(Unreadable::because(
            "a rule cannot tell what it refuses from what it admits",
        ));
    }
    let mut parts: Vec<Part> = Vec::new();
    for reason in reasons(exact) {
        let placed = if fits_only_in(&reason)? {
            vec![(Place::default(), reason)]
        } else {
            places::of(&reason)?
        };
        for (place, formula) in placed {
            for reason in reasons(formula) {
                let mut part = Part {
                    place: place.clone(),
                    ..Part::default()
                };
                for region in regions::of(&reason)? {
                    refuse(&region, &mut part, at, notes)?;
                }
                join(&mut parts, part);
            }
        }
    }
    Ok(parts)
}

/// The separate reasons to refuse. Those that hold whatever the repository stay together, because
/// "no tag" and "the tag `latest`" are one rule.
fn reasons(refusal: Formula) -> Vec<Formula> {
    let is_particular = |atom: &Atom| atom.is_scope() || matches!(atom, Atom::Repository(_));
    let (mut reasons, general): (Vec<_>, Vec<_>) = refusal
        .disjuncts()
        .into_iter()
        .partition(|reason| reason.mentions(is_particular));
    if !general.is_empty() {
        reasons.push(Formula::any(general));
    }
    reasons
}

/// An exception beats every rule of its policy, so a part that has one stays apart.
fn join(parts: &mut Vec<Part>, new: Part) {
    let fits = |part: &&mut Part| {
        part.place == new.place && part.references.is_empty() && new.references.is_empty()
    };
    let Some(part) = parts.iter_mut().find(fits) else {
        return parts.push(new);
    };
    new.rules.into_iter().for_each(|rule| part.add(rule));
    part.revoked.extend(new.revoked);
}

/// Whether all that it says of namespaces is to keep some repositories inside some of them.
fn fits_only_in(refusal: &Formula) -> Read<bool> {
    if !refusal.mentions(Atom::is_scope) {
        return Ok(true);
    }
    let fits = |region: Region| {
        let is_particular = !every_image().contains(&region.images);
        let is_plain = !region.formula.mentions(Atom::is_scope);
        is_plain || (is_particular && only_in(&region.formula).is_some())
    };
    Ok(regions::of(refusal)?.into_iter().all(fits))
}

/// The namespaces of a formula that says "in none of these".
fn only_in(refusal: &Formula) -> Option<Vec<String>> {
    let each = refusal
        .clone()
        .conjuncts()
        .into_iter()
        .map(|part| match part {
            Formula::Is(Atom::Namespace(glob), false) => Some(glob),
            _ => None,
        });
    each.collect::<Option<Vec<_>>>()
        .filter(|globs| !globs.is_empty())
}

fn refuse(region: &Region, part: &mut Part, at: Field<'_>, notes: &mut Notes) -> Read<()> {
    if let Some(only_in) = only_in(&region.formula) {
        part.add(Rule {
            only_in,
            ..region.rule(Admit::Any)
        });
        return Ok(());
    }
    let reasons = region.formula.clone().disjuncts().into_iter();
    let (of_config, of_reference): (Vec<_>, Vec<_>) =
        reasons.partition(|reason| reason.mentions(config::is_about_config));
    let of_reference = Formula::any(of_reference);
    if of_reference
        .mentions(|atom| !matches!(atom, Atom::Tag(_) | Atom::HasDigest | Atom::Digest(_)))
    {
        return Err(Unreadable::because(
            "it asks for more than a name, tag, digest or config",
        ));
    }
    let listed_before = part.references.len();
    tags::refuse(region, &of_reference, part, at, notes)?;
    if !of_config.is_empty() {
        if part.references.len() > listed_before {
            return Err(Unreadable::because(
                "it checks the config of images that it lists by tag",
            ));
        }
        part.add(config::rule(region, of_config, at, notes)?);
    }
    Ok(())
}
