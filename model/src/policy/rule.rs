//! A rule: which repositories it matches, and what it asks of their images.

use jiff::SignedDuration;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Attestation, Evidence, EvidenceFrom, ImageConfig, NamespaceList, Promotion};
use crate::image::{Pattern, Repository, Tag};
use crate::{Finding, Location};

#[derive(Debug, Clone)]
pub struct Rule {
    pub name: String,
    pub location: Location,
    pub images: Vec<Pattern>,
    pub exclude: Vec<Pattern>,
    pub admit: Admit,

    /// The namespaces outside which its images are refused.
    pub only_in: Option<NamespaceList>,
    pub allow_tags: Option<TagGlobs>,
    pub deny_tags: Option<TagGlobs>,
    /// Alternatives, of which one must be met. Empty when the rule asks for no evidence.
    pub evidence: Vec<Evidence>,
    pub evidence_from: EvidenceFrom,
    pub image_config: Option<ImageConfig>,
    /// How long ago a log or a timestamp authority must first have seen the evidence.
    pub min_age: Option<SignedDuration>,
    pub promoted_from: Option<Promotion>,
}

impl Rule {
    pub fn matches(&self, repository: &Repository) -> bool {
        let any = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(repository));
        any(&self.images) && !any(&self.exclude)
    }

    /// Whether an image that met it once may fail it later, as time passes or evidence is added.
    pub fn can_lapse(&self) -> bool {
        let can_lapse =
            |wanted: &Attestation| wanted.max_age.is_some() || wanted.condition.is_some();
        self.evidence
            .iter()
            .any(|it| it.vulnerabilities.is_some() || it.attestations.iter().any(can_lapse))
            || self
                .image_config
                .as_ref()
                .is_some_and(|it| it.max_age.is_some())
    }

    pub fn permits_namespace(&self, namespace: &str) -> bool {
        self.only_in
            .as_ref()
            .is_none_or(|only_in| only_in.contains(namespace))
    }

    pub fn permits_tag(&self, tag: &Tag) -> bool {
        self.allow_tags
            .as_ref()
            .is_none_or(|allowed| allowed.matches(tag))
            && !self
                .deny_tags
                .as_ref()
                .is_some_and(|denied| denied.matches(tag))
    }
}

/// In order, from the loosest to the strictest.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Admit {
    /// Tags too. Nothing is looked up.
    Any,
    /// Any digest.
    Pinned,
    /// As `approved`, and also a bare tag while the digest that it had is approved.
    ApprovedTag,
    /// A digest that is approved for this repository.
    #[default]
    Approved,
    /// Nothing.
    Never,
}

impl Admit {
    pub fn needs_approval(self) -> bool {
        matches!(self, Self::Approved | Self::ApprovedTag)
    }
}

/// One or more globs over tags, where `*` is any text and `?` is any one character.
#[derive(Debug, Clone)]
pub struct TagGlobs {
    globs: Vec<String>,
    regex: Regex,
}

impl TagGlobs {
    /// Fails for a glob that no tag can match.
    pub fn check(glob: &str) -> Result<(), Finding> {
        glob.replace(['*', '?'], "a")
            .parse::<Tag>()
            .map(drop)
            .map_err(|why| {
                Finding::invalid(format!("{glob:?} can match no tag"))
                    .help(format!("{why}; the only wildcards are `*` and `?`"))
            })
    }

    /// Takes globs that passed [`Self::check`].
    pub(super) fn new(globs: Vec<String>) -> Result<Self, Finding> {
        let regex = Regex::new(&format!("^{}$", group(&globs, ".")))
            .map_err(|_| Finding::invalid("there are too many tag globs here"))?;
        Ok(Self { globs, regex })
    }

    pub fn matches(&self, tag: &Tag) -> bool {
        self.regex.is_match(tag.as_str())
    }

    pub fn globs(&self) -> &[String] {
        &self.globs
    }

    /// A regex group for the matching tags, in which a wildcard stands for characters of a class.
    pub fn group(&self, class: &str) -> String {
        group(&self.globs, class)
    }

    /// An anchored regex, which Go and Rust read alike, for exactly the matching tags.
    pub fn as_regex(&self) -> &str {
        self.regex.as_str()
    }
}

fn group(globs: &[String], class: &str) -> String {
    let regex = |glob: &String| {
        glob.replace('.', "[.]")
            .replace('*', "?*")
            .replace('?', class)
    };
    format!(
        "({})",
        globs.iter().map(regex).collect::<Vec<_>>().join("|")
    )
}
