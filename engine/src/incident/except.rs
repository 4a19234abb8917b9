//! Admits images for a while, whatever the rules say.

use std::collections::BTreeSet;
use std::path::Path;
use std::str::FromStr;

use jiff::{SignedDuration, Timestamp};
use preclear_compiler::Revocations;
use preclear_model::policy::{self, Policy, Rule};
use preclear_model::shape::not_one_of;
use preclear_model::time::{parse_age, parse_time};
use serde::Serialize;
use serde_json::{Value, json};

use super::emergency::{Change, Emergency};
use super::folder::CompiledFolder;
use super::{Files, Report};
use crate::words::{one_line, shell_path, shell_word};
use crate::{Code, Context, Error, Finding, Result, files};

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

/// Adds the exception to the policies of one Target, or of the folders that `files` names. With
/// neither, every compiled folder must have the same policies. Doing it again changes nothing.
pub fn except(
    exception: &Exception,
    target: Option<&str>,
    files: &Files,
    context: &Context<'_>,
) -> Result<Excepted> {
    let (mut until, leeway) = exception.end(context.now)?;
    if exception.reason.is_empty() {
        return Err(Finding::error(Code::InvalidUsage, "an exception needs a reason").into());
    }
    let mut emergency = Emergency::read(files, context)?;
    let chosen = choose(&mut emergency, target, files)?;

    let is_this = |known: &&policy::Exception| {
        exception.is_like(known)
            && known.until.is_some_and(|end| {
                (SignedDuration::ZERO..=leeway).contains(&end.duration_until(until))
            })
    };
    let entry = [exception.entry(until)];
    let mut ends = Vec::new();
    for &index in &chosen {
        let policy = &emergency.files.policies[index].before;
        exception.check(policy, &emergency.folders)?;
        match policy.exceptions.iter().find(is_this) {
            Some(known) => ends.extend(known.until),
            None => emergency.files.add(index, "exceptions", &entry)?,
        }
    }
    let report = emergency.write(&chosen, Change::Exception)?;
    until = ends.into_iter().fold(until, Timestamp::min);
    Ok(Excepted {
        image: exception.image.to_string(),
        until,
        report,
    })
}

/// The indexes of the policies to change.
fn choose(
    emergency: &mut Emergency<'_>,
    target: Option<&str>,
    files: &Files,
) -> Result<Vec<usize>> {
    let mut named: Vec<_> = files
        .outputs
        .iter()
        .map(|path| files::identity(path))
        .collect();
    if let Some(name) = target {
        let targets = &emergency.files.targets;
        let known: Vec<_> = targets.iter().map(|(name, _)| name.as_str()).collect();
        let found = targets.iter().find(|(known, _)| known == name);
        let (_, output) = found
            .ok_or_else(|| not_one_of("Target", name, &known).with_code(Code::InvalidUsage))?;
        named.push(files::identity(output));
    }
    let is_chosen = |path: &Path| named.is_empty() || named.contains(&files::identity(path));
    emergency.damaged.retain(|(path, _)| is_chosen(path));
    // A damaged folder does not say which policies it has.
    Error::all(emergency.damaged.iter().map(|(_, error)| error.clone()))?;

    let policies_of = |folder: &CompiledFolder| -> BTreeSet<_> {
        let all = emergency.files.policies.iter().enumerate();
        all.filter(|(_, draft)| folder.holds(&draft.before.name))
            .map(|(index, _)| index)
            .collect()
    };
    let (folders, others): (Vec<_>, Vec<_>) =
        emergency.folders.iter().partition(|it| is_chosen(&it.path));
    let sets: BTreeSet<_> = folders.iter().map(|folder| policies_of(folder)).collect();
    if sets.is_empty() {
        let error = Finding::error(Code::InvalidUsage, "no compiled folder was found");
        return Err(error.help("name it with `-o DIR`").into());
    }
    if named.is_empty() && sets.len() > 1 {
        let choices: Vec<_> = folders
            .iter()
            .map(|folder| flag_for(&folder.path, emergency))
            .collect();
        let error = Finding::error(
            Code::InvalidUsage,
            "there are several clusters' policies, and an exception is for one",
        );
        return Err(error
            .help(format!("choose with {}", choices.join(" or ")))
            .into());
    }

    let chosen: BTreeSet<_> = sets.into_iter().flatten().collect();
    let sharing = others
        .into_iter()
        .filter(|folder| !policies_of(folder).is_disjoint(&chosen));
    let warnings: Vec<_> = sharing
        .map(|folder| {
            let message = format!(
                "{} is compiled from the same policy, so it gets the exception too",
                folder.path.display()
            );
            Finding::warning(Code::PolicyWarning, message)
                .help("to keep clusters apart, give each a policy of its own")
        })
        .collect();
    emergency.findings.extend(warnings);
    Ok(chosen.into_iter().collect())
}

fn flag_for(folder: &Path, emergency: &Emergency<'_>) -> String {
    let mut targets = emergency.files.targets.iter();
    match targets.find(|(_, output)| files::identity(output) == files::identity(folder)) {
        Some((name, _)) => format!("`--target {}`", shell_word(name)),
        None => format!("`-o {}`", shell_path(folder)),
    }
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

    /// Why the policy, or a folder that was compiled from it, revokes the very image.
    fn revocation(&self, policy: &Policy, folders: &[CompiledFolder]) -> Option<String> {
        let name = match &self.image {
            policy::Excepted::Digest(_, digest) => digest.to_string(),
            policy::Excepted::Tag(..) => self.image.to_string(),
            policy::Excepted::Repositories(_) | policy::Excepted::Blank => return None,
        };
        let compiled = folders
            .iter()
            .filter_map(|folder| folder.revocations(&policy.name).ok());
        let mut all = compiled.chain([Revocations::of(&policy.revocations)]);
        all.find_map(|revocations| revocations.refused().get(&name).map(ToString::to_string))
    }

    fn check(&self, policy: &Policy, folders: &[CompiledFolder]) -> Result<()> {
        if let Some(reason) = self.revocation(policy, folders) {
            let message = format!(
                "policy {:?} revokes {} ({reason:?}), and no exception beats a revocation",
                policy.name, self.image
            );
            let help =
                "use another image, or give the revocation `lifted: WHY` and run `preclear sync`";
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
