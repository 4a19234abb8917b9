//! Drafts exceptions for what would be refused, as narrow as the admission object has room for.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use preclear_model::approval::Approvals;
use preclear_model::image::Reference;
use preclear_model::policy::{Policy, Verdict};
use preclear_model::{Severity, Source, yaml};
use preclear_workloads::live::Id;
use serde_json::{Value, json};

use super::remedies::HEADER;
use super::report::Remedy;
use super::{ClusterReport, Options};
use crate::{Code, Coded, Context, Finding, Result, TrustedApprovals};

const MOST_OWNERS_NAMED: usize = 3;

/// Each refused image, with the workloads that use it.
type Refused<'a> = BTreeMap<Reference, BTreeSet<&'a Id>>;

/// How exceptions are written, from the narrowest and longest to the widest and shortest.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// One for each image, in the namespaces that use it.
    EachImage,
    /// The same, with one exception for all the images that have the same namespaces.
    ByNamespaces,
    /// One, for all the images in all their namespaces.
    AllImages,
    /// One, for all their repositories in all their namespaces.
    AllRepositories,
}

impl Form {
    const ALL: [Self; 4] = [
        Self::EachImage,
        Self::ByNamespaces,
        Self::AllImages,
        Self::AllRepositories,
    ];

    /// What it admits beyond what is in use.
    fn widening(self) -> Option<&'static str> {
        match self {
            Self::EachImage | Self::ByNamespaces => None,
            Self::AllImages => Some("each image in every namespace that uses any of them"),
            Self::AllRepositories => Some(
                "every tag and digest of these repositories, in every namespace that uses any of them",
            ),
        }
    }
}

pub(super) struct Drafter<'a> {
    pub options: &'a Options,
    pub until: Timestamp,
    pub context: &'a Context<'a>,
}

impl Drafter<'_> {
    /// The text of the file, and how many exceptions it has.
    pub(super) fn file(
        &self,
        clusters: &[ClusterReport],
        trusted: &TrustedApprovals<'_>,
    ) -> Result<(String, usize)> {
        let mut documents = Vec::new();
        let mut total = 0;
        for (policy, approvals) in trusted.iter() {
            let refused = self.refused(clusters, policy);
            if refused.is_empty() {
                continue;
            }
            let (form, exceptions) = self.narrowest_that_fits(&refused, policy, approvals)?;
            let mut text = format!("  # For the policy {}.\n", policy.name);
            if let Some(widening) = form.widening() {
                text += &format!("  # To fit, this admits {widening}.\n");
                let message = format!(
                    "exact exceptions would not fit in policy {:?}, so these admit {widening}",
                    policy.name
                );
                let help =
                    "for narrower ones, approve some of the images or add rules for them first";
                self.context
                    .remark(Finding::warning(Code::OutputLimit, message).help(help));
            }
            let list = yaml::to_string(&json!({"exceptions": exceptions})).coded(Code::Internal)?;
            text.extend(list.lines().map(|line| format!("  {line}\n")));
            documents.push(text);
            total += exceptions.len();
        }
        let heading = format!("{HEADER}. Review these, then paste them under `spec`.\n");
        Ok((heading + &documents.join("---\n"), total))
    }

    /// If an image list is written too, what an approval and a pin would let in is left out.
    fn refused<'a>(&self, clusters: &'a [ClusterReport], policy: &Policy) -> Refused<'a> {
        let mut refused = Refused::new();
        for owner in clusters.iter().flat_map(|cluster| &cluster.owners) {
            for objection in &owner.objections {
                let is_needed = match objection.remedy {
                    Remedy::Exception => true,
                    Remedy::Approval | Remedy::Pin => self.options.image_list.is_none(),
                    Remedy::AnotherImage => false,
                };
                if is_needed
                    && objection.verdict == Verdict::Deny
                    && objection.policy == policy.name
                    && let Ok(image) = objection.image.parse::<Reference>()
                {
                    refused.entry(image.normal()).or_default().insert(&owner.id);
                }
            }
        }
        refused
    }

    fn narrowest_that_fits(
        &self,
        refused: &Refused<'_>,
        policy: &Policy,
        approvals: &Approvals,
    ) -> Result<(Form, Vec<Value>)> {
        let target = self.options.compile.for_compiler()?;
        let compile =
            |policy: &Policy| preclear_compiler::compile(policy, approvals, &target).map(drop);
        let mut limit = Ok(());
        for form in Form::ALL {
            let exceptions = self.exceptions(refused, form);
            limit = compile(&with_exceptions(policy, &exceptions).coded(Code::Internal)?);
            if limit.is_ok() {
                return Ok((form, exceptions));
            }
        }
        // No form would help a policy that is too large by itself, and `compile` says what will.
        if let Err(limit) = compile(policy) {
            let warning = limit.with_severity(Severity::Warning);
            self.context.remark(warning.with_code(Code::OutputLimit));
            return Ok((Form::EachImage, self.exceptions(refused, Form::EachImage)));
        }
        let why = limit.err().map(|limit| limit.message).unwrap_or_default();
        let message = format!(
            "policy {:?} has no room for exceptions for {} images: {why}",
            policy.name,
            refused.len()
        );
        let help = "add rules for their registries, or pass --image-list and approve what you can";
        Err(Finding::error(Code::OutputLimit, message).help(help).into())
    }

    fn exceptions(&self, refused: &Refused<'_>, form: Form) -> Vec<Value> {
        let mut groups = BTreeMap::<_, (BTreeSet<String>, BTreeSet<&Id>)>::new();
        for (image, owners) in refused {
            let key = match form {
                Form::EachImage => (Some(image), BTreeSet::new()),
                Form::ByNamespaces => (None, namespaces(owners)),
                Form::AllImages | Form::AllRepositories => (None, BTreeSet::new()),
            };
            let (images, all_owners) = groups.entry(key).or_default();
            images.insert(match form {
                Form::AllRepositories => image.repository().to_string(),
                _ => image.to_string(),
            });
            all_owners.extend(owners);
        }
        let mut exceptions = Vec::new();
        for (images, owners) in groups.values() {
            exceptions.push(json!({
                "images": images,
                "namespaces": namespaces(owners),
                "until": self.until,
                "reason": reason(owners),
            }));
        }
        exceptions
    }
}

fn reason(owners: &BTreeSet<&Id>) -> String {
    let names: BTreeSet<_> = owners.iter().map(ToString::to_string).collect();
    let named: Vec<_> = names.iter().take(MOST_OWNERS_NAMED).cloned().collect();
    let mut users = named.join(", ");
    if names.len() > named.len() {
        users += " and others";
    }
    format!("Already in use by {users}.")
}

fn namespaces<'a>(owners: &BTreeSet<&'a Id>) -> BTreeSet<&'a str> {
    owners.iter().map(|id| id.namespace.as_str()).collect()
}

/// The policy as it will be once these have been pasted into it.
fn with_exceptions(policy: &Policy, exceptions: &[Value]) -> Result<Policy, Finding> {
    let holder = json!({
        "apiVersion": "preclear.dev/v1",
        "kind": "ImagePolicy",
        "metadata": {"name": policy.name},
        "spec": {"exceptions": exceptions},
    });
    let source = Source::new("the drafted exceptions", holder.to_string());
    let read = Policy::parse(&source, &|path| Err(path.into()));
    let read = read.map_err(|mut errors| errors.swap_remove(0))?;
    let mut extended = policy.clone();
    extended.exceptions.extend(read.exceptions);
    Ok(extended)
}
