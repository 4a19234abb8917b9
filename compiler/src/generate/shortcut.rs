//! A cheap test for an image that is not in the list of current ones, as in a rollback. It passes
//! one that is normally spelt, pinned and approved.
//!
//! The API server runs this twice for every request, once for the verdict and once for the message.
//! It may pass only what the full judgement would admit. Whatever it does not pass gets that.
//! Each step counts, so it reads the image's text in place and builds no list or map from it.

use std::collections::BTreeMap;

use preclear_model::image::Pattern;
use preclear_model::image::grammar::{MAX_TAG, TAG_OF_ANY_LENGTH};
use preclear_model::policy::{Policy, TagGlobs};

use super::index::union;
use super::mirrors;
use super::reference::NAME;
use super::table::Table;
use crate::cel::{Expr, all};

/// With more kinds of tag limit than this, every image gets the full judgement.
const MOST_TAG_LIMITS: usize = 8;
/// Characters in all the regexes for tag limits. Each costs up to 5.25 an image, so 100 containers
/// stay well under the API server's limit of 1,000,000.
const REGEX_BUDGET: usize = 1_000;
/// A repository that has no port. It is quicker to find than [`NAME`].
const PORTLESS_NAME: &str = "^[^:@]*";
const BEFORE_HEX: &str = "@sha256:";
const HEX_LENGTH: usize = 64;
/// An image up to this long has no tag that is too long. Before 1.34 the API server compiles a
/// regex on every evaluation, and one that counts to 128 costs as much as all the rest.
const LONGEST_IMAGE: usize = ":".len() + MAX_TAG + BEFORE_HEX.len() + HEX_LENGTH;

#[derive(Clone, Copy)]
pub(super) struct Shortcut<'a> {
    pub policy: &'a Policy,
    /// It holds nothing for a repository that a rule refuses outright.
    pub approved: &'a Table,

    /// Whether some approved repository has a colon of its own.
    pub has_ports: bool,
}

impl Shortcut<'_> {
    pub(super) fn passes(&self, image: &Expr) -> Expr {
        let name = if self.has_ports { NAME } else { PORTLESS_NAME };
        let repository = image.find(name);
        let hex = image
            .call("split", [Expr::from(BEFORE_HEX), 2.into()])
            .at(1);

        all([
            image.size().at_most(LONGEST_IMAGE),
            // The table vouches for the name. It would also find a part of a digest.
            image.matches(format!(
                "{name}(:{TAG_OF_ANY_LENGTH})?{BEFORE_HEX}[0-9a-f]*$"
            )),
            hex.size().is(HEX_LENGTH),
            meets_limits(self.policy, image, &repository),
            self.approved.has_digest(image, &repository, &hex),
        ])
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Limit {
    Deny,
    Allow,
}

/// Whether an image plainly meets every rule's `tags`, and no mirror or `onlyIn` concerns it.
fn meets_limits(policy: &Policy, image: &Expr, repository: &Expr) -> Expr {
    let mut limits = BTreeMap::<(Limit, &str), (&TagGlobs, Vec<&Pattern>)>::new();
    for rule in &policy.rules {
        for (limit, globs) in [
            (Limit::Allow, &rule.allow_tags),
            (Limit::Deny, &rule.deny_tags),
        ] {
            if let Some(globs) = globs {
                let (_, patterns) = limits
                    .entry((limit, globs.as_regex()))
                    .or_insert((globs, Vec::new()));
                patterns.extend(&rule.images);
            }
        }
    }
    let confining = policy.rules.iter().filter(|rule| rule.only_in.is_some());
    // A digest that is approved under a mirror's name may have to meet its original's rules.
    let mut placed = vec![
        union(confining.flat_map(|rule| &rule.images)),
        mirrors::to_regex(&policy.mirrors),
    ];
    placed.retain(|regex| !regex.is_empty());
    let placed = placed.join("|");
    let tag_regexes = limits.values().map(|(globs, _)| tag_regex(globs).len());
    let size = placed.len() + tag_regexes.sum::<usize>();
    if limits.len() > MOST_TAG_LIMITS || size > REGEX_BUDGET {
        return false.into();
    }
    let mut budget = REGEX_BUDGET - size;
    let mut meets_all = Expr::from(placed.is_empty()).or(!repository.matches(placed));
    for ((limit, _), (globs, patterns)) in limits {
        let mut passes = match limit {
            Limit::Deny => !has_tag(image, globs),
            // A digest alone meets every limit.
            Limit::Allow => has_tag(image, globs).or(!image.matches(":[^/]*@")),
        };
        // Where there is no room to say which repositories it is for, it holds for all.
        let limited = union(patterns);
        if limited.len() <= budget {
            budget -= limited.len();
            passes = passes.or(!repository.matches(limited));
        }
        meets_all = meets_all.and(passes);
    }
    meets_all
}

/// Exact for a well-formed image with a tag. Without one, a port and a path may be taken for it.
fn has_tag(image: &Expr, globs: &TagGlobs) -> Expr {
    match globs.globs() {
        [tag] if !tag.contains(['*', '?']) => image.call("contains", [format!(":{tag}@")]),
        _ => image.matches(tag_regex(globs)),
    }
}

fn tag_regex(globs: &TagGlobs) -> String {
    format!(":{}@", globs.group("[^:]"))
}
