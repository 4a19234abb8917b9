//! Estimates what the API server charges to judge one image.
//!
//! cel-go charges about 1 for a step, a tenth of the text for a search, and for a regex a tenth of
//! the text times a quarter of the regex. The live tests grow policies until this estimate refuses
//! them, and run the last of each on the API server.

use preclear_model::image::grammar::MAX_TAG;
use preclear_model::policy::Policy;

use super::globs::GlobLists;
use super::index::{Entry, Index};
use super::keys::{self, Key, Shapes};
use super::mirrors;
use super::table::MOST_DIGESTS;

/// The estimate holds for repositories up to this long.
const REPOSITORY_LENGTH: usize = 100;
const NAMESPACE_LENGTH: usize = 63;

/// What every image costs, whatever the policy.
const STEPS_FOR_AN_IMAGE: usize = 300;
const STEPS_FOR_A_KEY: usize = 60;
/// What a key that the table has costs, apart from its entries.
const STEPS_FOR_A_GROUP: usize = 70;
const STEPS_TO_MATCH_AN_ENTRY: usize = 30;
const STEPS_TO_JUDGE_AN_ENTRY: usize = 65;
const LOOKING_FOR_AN_APPROVAL: usize = MOST_DIGESTS * 65 / 10;

/// The most that one image can cost in any one expression, and the key to blame.
pub(crate) fn costliest_image(policy: &Policy) -> Option<(usize, String)> {
    let mut indexes = vec![
        Index::of_rules(policy),
        Index::of_exceptions(&policy.exceptions),
    ];
    // The exceptions are looked for under both names of an image.
    if mirrors::are_in_use(policy) {
        indexes.push(Index::of_exceptions(&policy.exceptions));
    }
    let approval = if policy.needs_approvals() {
        LOOKING_FOR_AN_APPROVAL
    } else {
        0
    };
    let keys: usize = indexes
        .iter()
        .map(|index| STEPS_FOR_A_KEY * key_count(index))
        .sum();

    let stages = [(approval + keys, matching as fn(&_, &_) -> _), (0, judging)];
    let stages = stages.into_iter().filter_map(|(fixed, cost)| {
        let each = indexes
            .iter()
            .filter_map(|index| costliest(index, cost))
            .collect::<Vec<_>>();
        let entries: usize = each.iter().map(|(cost, _)| cost).sum();
        Some((
            STEPS_FOR_AN_IMAGE + fixed + entries,
            each.iter().max()?.1.to_string(),
        ))
    });
    stages.max()
}

fn key_count(index: &Index) -> usize {
    let keys = Shapes::of(index.entries.keys()).count() + usize::from(index.has_references);
    if index.is_filed_by_namespace() {
        2 * keys
    } else {
        keys
    }
}

fn costliest(index: &Index, cost: fn(&Index, &Entry) -> usize) -> Option<(usize, &Key)> {
    let costs = index.entries.iter().map(|(key, by_namespace)| {
        let total = |entries: &Vec<Entry>| {
            let each = entries.iter().map(|entry| cost(index, entry));
            STEPS_FOR_A_GROUP + each.sum::<usize>()
        };
        let everywhere = by_namespace.get(&None).map_or(0, total);
        let in_one = by_namespace
            .iter()
            .filter(|(name, _)| name.is_some())
            .map(|(_, entries)| total(entries));
        (key, everywhere + in_one.max().unwrap_or_default())
    });
    keys::costliest(&costs.collect())
}

/// Finding out whether an entry applies, in the variable `matched`.
fn matching(index: &Index, entry: &Entry) -> usize {
    let fields = entry.iter().map(|(field, text)| match *field {
        "images" | "exclude" => regex(text, REPOSITORY_LENGTH),
        "excludeList" => glob_list(&index.exclusions, text, REPOSITORY_LENGTH),
        "namespaces" | "ephemeralOnly" => 15 + text.len() / 10,
        _ => 0,
    });
    STEPS_TO_MATCH_AN_ENTRY + fields.sum::<usize>()
}

/// Holding an image to an entry, in the variable `verdicts`.
fn judging(index: &Index, entry: &Entry) -> usize {
    let fields = entry.iter().map(|(field, text)| match *field {
        "allowTags" | "denyTags" => 5 + regex(text, MAX_TAG),
        "allowList" | "denyList" => glob_list(&index.tag_lists, text, MAX_TAG),
        "rule" => text.len() / 10,
        "onlyIn" => 15 + text.len() / 10,
        "onlyInGlobs" => 5 + regex(text, NAMESPACE_LENGTH),
        _ => 0,
    });
    STEPS_TO_JUDGE_AN_ENTRY + fields.sum::<usize>()
}

fn regex(regex: &str, text_length: usize) -> usize {
    (text_length + 1).div_ceil(10) * regex.len().div_ceil(4)
}

fn glob_list(lists: &GlobLists, number: &str, text_length: usize) -> usize {
    let list = number
        .parse()
        .ok()
        .and_then(|number: usize| lists.lists.get(number));
    let costs = list
        .into_iter()
        .flatten()
        .map(|(key, pattern)| (key, regex(pattern, text_length)));
    STEPS_FOR_A_KEY * lists.shapes().count()
        + keys::costliest(&costs.collect()).map_or(0, |(cost, _)| cost)
}
