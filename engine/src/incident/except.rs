//! Admits images for a while, whatever the rules say.

use std::collections::BTreeSet;
use std::str::FromStr;

use jiff::{SignedDuration, Timestamp};
use preclear_model::image::Reference;
use preclear_model::policy::{self, Policy, Rule};
use preclear_model::time::{parse_age, parse_time};
use serde::Serialize;
use serde_json::{Value, json};

use super::output::Change;
use super::standing::Standing;
use super::{Files, Report};
use crate::words::one_line;
use crate::{Code, Context, Error, Finding, Project, Result};

/// When an exception ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Until {
    /// At this time.
    Time(Timestamp),
    /// So long from now.
    After(SignedDuration),
}

impl FromStr for Until {
    type Err = Finding;

    fn from_str(text: &str) -> Result<Self, Finding> {
        parse_time(text).map(Self::Time).or_else(|_| parse_age(text).map(Self::After)).map_err(|_| {
            Finding::invalid(format!("{text:?} is neither a time nor a length of time"))
                .help("write a length such as 4h, or a time with its zone such as 2027-03-01T00:00:00Z")
        })
    }
}

/// What to admit, where, and for how long.
#[derive(Debug, Clone)]
pub struct Exception {
    /// A reference with a tag or a digest, or a pattern of repositories.
    pub image: policy::Excepted,
    /// For whoever reads the policy.
    pub reason: String,
    /// When it ends.
    pub until: Until,
    /// With none, every namespace.
    pub namespaces: BTreeSet<String>,
    /// Only for the containers that `kubectl debug` adds.
    pub ephemeral_only: bool,
}

/// What an exception did.
#[derive(Debug, Serialize)]
pub struct Excepted {
    /// The image, as the policies now name it.
    pub image: String,
    /// When the API server ends it.
    pub until: Timestamp,
    /// The files that changed.
    #[serde(flatten)]
    pub report: Report,
}

/// Adds the exception to every policy, and to the compiled folders. Doing it again changes nothing.
pub fn except(exception: &Exception, files: &Files, context: &Context<'_>) -> Result<Excepted> {
    let (mut until, leeway) = exception.end(context.now)?;
    if exception.reason.is_empty() {
        return Err(Finding::error(Code::InvalidUsage, "an exception needs a reason").into());
    }
    let with_keys = Project::load(&files.policies);
    let mut standing = Standing::read(files, &with_keys, context)?;
    for draft in &standing.files.policies {
        exception.check(&draft.before, &standing)?;
    }

    let is_this = |known: &policy::Exception| {
        exception.is_like(known)
            && known.until.is_some_and(|end| {
                (SignedDuration::ZERO..=leeway).contains(&end.duration_until(until))
            })
    };
    let entry = exception.entry(until);
    let mut ends = Vec::new();
    for index in 0..standing.files.policies.len() {
        match standing.files.policies[index]
            .before
            .exceptions
            .iter()
            .find(|known| is_this(known))
        {
            Some(known) => ends.extend(known.until),
            None => standing.files.add(index, "exceptions", &entry)?,
        }
    }
    let report = standing.write(Change::Exception(&is_this))?;
    until = ends.into_iter().fold(until, Timestamp::min);
    Ok(Excepted {
        image: exception.image.to_string(),
        until,
        report,
    })
}

impl Exception {
    /// This image in every namespace and container.
    pub fn new(image: policy::Excepted, reason: &str, until: Until) -> Self {
        Self {
            image,
            reason: one_line(reason),
            until,
            namespaces: BTreeSet::new(),
            ephemeral_only: false,
        }
    }

    /// When it ends, and how much earlier one may end and still count as the same. A command that
    /// is repeated a little later so adds nothing, and one that is meant to extend it does.
    fn end(&self, now: Timestamp) -> Result<(Timestamp, SignedDuration), Finding> {
        let invalid = |message: String| Finding::error(Code::InvalidUsage, message);
        match self.until {
            Until::Time(time) if time > now => Ok((time, SignedDuration::ZERO)),
            Until::Time(time) => Err(invalid(format!("{time} has passed: it is now {now:.0}"))),
            Until::After(length) => {
                let end = now
                    .checked_add(length)
                    .ok()
                    .and_then(|end| parse_time(&end.to_string()).ok());
                Ok((
                    end.ok_or_else(|| invalid("that end is too far off".into()))?,
                    length / 10,
                ))
            }
        }
    }

    fn check(&self, policy: &Policy, standing: &Standing<'_>) -> Result<()> {
        let exact = self.image.to_string().parse::<Reference>().ok();
        let exact = exact.filter(|_| !matches!(self.image, policy::Excepted::Repositories(_)));
        let revocation = exact.and_then(|image| {
            let written = preclear_model::approval::Approvals::new(policy, []);
            let mut accounts = standing.approvals_of(policy).into_iter().chain([&written]);
            accounts
                .find_map(|approvals| approvals.revocation_of(&image))
                .map(String::from)
        });
        if let Some(reason) = revocation {
            let message = format!(
                "policy {:?} revokes {} ({reason:?}), and no exception beats a revocation",
                policy.name, self.image
            );
            let help = "use another image, or delete the revocation and compile again";
            return Err(Error::refused([
                Finding::error(Code::ImagePolicy, message).help(help)
            ]));
        }

        let confining = policy
            .rules
            .iter()
            .find(|rule| rule.only_in.is_some() && self.may_meet(rule));
        match confining.filter(|_| self.namespaces.is_empty()) {
            None => Ok(()),
            Some(rule) => {
                let message = format!(
                    "rule {:?} keeps {} to some namespaces, and this exception would admit it in all",
                    rule.name, self.image
                );
                let error = Finding::error(Code::InvalidUsage, message).at(rule.location.clone());
                Err(error
                    .help("say where it is needed, with --namespace")
                    .into())
            }
        }
    }

    fn may_meet(&self, rule: &Rule) -> bool {
        match &self.image {
            policy::Excepted::Repositories(pattern) => {
                rule.images.iter().any(|images| images.may_overlap(pattern))
                    && !pattern.is_within(&rule.exclude)
            }
            policy::Excepted::Tag(repository, _) | policy::Excepted::Digest(repository, _) => {
                rule.matches(repository)
            }
            policy::Excepted::Blank => false,
        }
    }

    /// Whether one in a policy admits the same, leaving its reason and its end aside.
    fn is_like(&self, known: &policy::Exception) -> bool {
        known.images == [self.image.clone()]
            && known.namespaces == self.namespaces
            && known.ephemeral_only == self.ephemeral_only
            && !known.templates_only
    }

    fn entry(&self, until: Timestamp) -> Value {
        let mut entry = json!({"images": [self.image.to_string()]});
        if !self.namespaces.is_empty() {
            entry["namespaces"] = json!(self.namespaces);
        }
        if self.ephemeral_only {
            entry["ephemeralOnly"] = true.into();
        }
        entry["until"] = json!(until);
        entry["reason"] = json!(self.reason);
        entry
    }
}
