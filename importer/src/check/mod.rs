//! Turns a check on a Pod's images into rules.
//!
//! A reader of patterns, conditions or CEL says when the check refuses a Pod, as a [`Formula`]. That
//! is brought down to one image ([`pod`]), divided by namespace and label ([`places`]) and by
//! repository ([`regions`]), and what is left is about the tag and digest, or the config.

pub(crate) mod config;
pub(crate) mod exempt;

mod overlap;
pub(crate) mod places;
pub(crate) mod pod;
pub(crate) mod regions;
mod tags;

use preclear_model::image::Digest;
use preclear_model::policy::Admit;

use self::places::Place;
use self::regions::Region;
use crate::draft::{Draft, Rule, every_image};
use crate::expression::truth::Truth;
use crate::formula::{Atom, Document, Formula, Read};
use crate::input::Field;
use crate::note::Notes;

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
    fn at(place: Place) -> Self {
        Self {
            place,
            ..Self::default()
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rules.is_empty() && self.revoked.is_empty()
    }

    /// Rules that differ only in their images become one.
    fn add(&mut self, rule: Rule) {
        let mut earlier = self.rules.iter_mut();
        match earlier.find(|earlier| earlier.differs_only_in_images(&rule)) {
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
            Err(why) => notes.unreadable_check(at, &why),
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
    let places = places::of(&pod::approximate(&!applies.fails.clone(), at, notes));
    let errs = !applies.holds.clone().or(applies.fails.clone());
    if !applies.never_errs() && errs.can_hold() {
        notes.looser(
            at,
            "a Pod on which this condition ends in an error is now judged, and not refused",
        );
    }
    let places = match places {
        Ok(places) if !places.is_empty() && places.iter().all(|it| it.1 == Formula::TRUE) => places,
        other => {
            let otherwise = "it chooses Pods by more than their namespace and labels";
            let why = other.err().unwrap_or(otherwise.into());
            vec![(Place::default(), notes.unreadable_condition(at, &why))]
        }
    };
    let parts = places.into_iter().map(|(place, _)| Part::at(place));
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
            draft.exempt(&part.references);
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
        return Err("a rule cannot tell what it refuses from what it admits".into());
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
                let mut part = Part::at(place.clone());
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
    let mut globs = Vec::new();
    for part in refusal.clone().conjuncts() {
        let Formula::Is(Atom::Namespace(glob), false) = part else {
            return None;
        };
        globs.push(glob);
    }
    (!globs.is_empty()).then_some(globs)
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
    let (of_config, of_reference): (Vec<_>, Vec<_>) = reasons
        .partition(|reason| reason.mentions(|atom| atom.document() == Some(&Document::Config)));
    let of_reference = Formula::any(of_reference);
    if of_reference
        .mentions(|atom| !matches!(atom, Atom::Tag(_) | Atom::HasDigest | Atom::Digest(_)))
    {
        return Err("it asks for more than a name, tag, digest or config".into());
    }
    let listed_before = part.references.len();
    tags::refuse(region, &of_reference, part, at, notes)?;
    if !of_config.is_empty() {
        if part.references.len() > listed_before {
            return Err("it checks the config of images that it lists by tag".into());
        }
        part.add(config::rule(region, of_config, at, notes)?);
    }
    Ok(())
}
