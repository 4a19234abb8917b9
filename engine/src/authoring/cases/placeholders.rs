//! Moves a suite's made-up images to wherever its rules now point, so that a policy's cases stay
//! true when its registry is changed.

use std::collections::BTreeMap;

use preclear_model::Location;
use preclear_model::image::{Reference, Repository};
use preclear_model::policy::{Policy, Rule};
use preclear_model::shape::not_one_of;
use serde_json::Value;

use super::suite::Suite;
use crate::{Code, Coded, Context, Finding};

/// The start of some made-up repositories, and the rule whose images they stand for.
pub(super) struct Placeholder {
    pub prefix: String,
    pub rule: String,
    pub location: Location,
}

struct Mover<'a> {
    rules: Vec<(String, &'a Rule)>,
    moved: BTreeMap<Repository, Repository>,
}

/// A rule matches fewer repositories than the cases need to tell apart.
struct NoRoom;

pub(super) fn fill(
    suite: &mut Suite,
    policies: &[&Policy],
    context: &Context<'_>,
) -> Result<(), Finding> {
    let rules: Vec<_> = policies.iter().flat_map(|policy| &policy.rules).collect();
    let mut mover = Mover {
        rules: Vec::new(),
        moved: BTreeMap::new(),
    };
    for placeholder in &suite.placeholders {
        let Some(rule) = rules.iter().find(|rule| rule.name == placeholder.rule) else {
            let names: Vec<_> = rules.iter().map(|rule| rule.name.as_str()).collect();
            let error = not_one_of("rule", &placeholder.rule, &names);
            return Err(error.at(placeholder.location.clone())).coded(Code::InvalidCases);
        };
        let prefix = placeholder.prefix.trim_end_matches('/');
        mover.rules.push((format!("{prefix}/"), rule));
    }

    for image in &mut suite.approved {
        if let Ok(Some(moved)) = mover.image(image) {
            *image = moved;
        }
    }
    suite.cases.retain_mut(|case| {
        let mut objects = std::iter::once(&mut case.object).chain(&mut case.old_object);
        let has_room = objects.all(|object| mover.images_in(object).is_ok());
        if !has_room {
            let message = format!(
                "{}: this case did not run, since its rule has no other repository for it",
                case.name
            );
            context.remark(Finding::note(Code::NotTested, message).at(case.location.clone()));
        }
        has_room
    });
    Ok(())
}

impl Mover<'_> {
    fn images_in(&mut self, value: &mut Value) -> Result<(), NoRoom> {
        match value {
            Value::Array(items) => items.iter_mut().try_for_each(|it| self.images_in(it)),
            Value::Object(fields) => fields.values_mut().try_for_each(|it| self.images_in(it)),
            Value::String(text) => {
                if let Ok(image) = text.parse()
                    && let Some(moved) = self.image(&image)?
                {
                    *text = moved.to_string();
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// An image's new name, if it is made up and its rule does not match it.
    fn image(&mut self, image: &Reference) -> Result<Option<Reference>, NoRoom> {
        let old = image.repository();
        let mut rules = self.rules.iter();
        let found = rules.find(|(prefix, _)| old.as_str().starts_with(prefix));
        let Some((_, rule)) = found.filter(|(_, rule)| !rule.matches(old)) else {
            return Ok(None);
        };
        let new = match self.moved.get(old) {
            Some(new) => new.clone(),
            None => self.unused(rule, old).ok_or(NoRoom)?,
        };
        self.moved.insert(old.clone(), new.clone());
        let (tag, digest) = (image.tag().cloned(), image.digest().cloned());
        Ok(Some(Reference::new(new, tag, digest)))
    }

    /// A repository that the rule matches, with the old one's last name for each wildcard.
    fn unused(&self, rule: &Rule, old: &Repository) -> Option<Repository> {
        let name = old.as_str().rsplit('/').next()?;
        let patterns = rule.images.iter().map(ToString::to_string);
        patterns
            .filter_map(|it| it.replace("**", name).replace('*', name).parse().ok())
            .find(|new| rule.matches(new) && !self.moved.values().any(|used| used == new))
    }
}
