//! Divides images among a policy's objects.
//!
//! The API server demands that every object admits, so each image is judged by exactly one and
//! passed by the rest. Which one depends only on the image and the count: while an update is being
//! applied, each image has either its old verdict or its new one.

use preclear_model::image::{Digest, Repository, Tag};
use preclear_model::lock::Approvals;
use preclear_model::workload::POD;

use super::pod;
use crate::cel::{Expr, all};

/// An image belongs where the text from its last colon on sorts. For a digest that is evenly spread.
/// Another division would need other object names: during the update, an image could go unjudged.
const ENDING: &str = ":[^:]*$";
/// From this many shards on, asking each whether a Pod concerns it is cheaper than running them all.
const WORTH_ASKING: u32 = 3;
/// Boundaries have this many hex digits.
const DIGITS: usize = 3;
const ENDINGS: u32 = 16 * 16 * 16;
/// Every character that a repository or a tag can have.
const ALPHABET: &str = "-./0123456789:ABCDEFGHIJKLMNOPQRSTUVWXYZ[]_abcdefghijklmnopqrstuvwxyz";

#[derive(Debug, Clone, Copy)]
pub(super) struct Shard {
    index: u32,
    count: u32,
}

pub(super) type Approved<'a> = Vec<(&'a Repository, &'a str)>;
pub(super) type Pins<'a> = Vec<(&'a Repository, &'a Tag, &'a str)>;

impl Shard {
    pub(super) fn all(count: u32) -> impl Iterator<Item = Self> {
        (0..count).map(move |index| Self { index, count })
    }

    /// Counted from 1.
    pub(super) fn number(self) -> u32 {
        self.index + 1
    }

    fn first_ending(self, index: u32) -> String {
        format!(":{:0DIGITS$x}", (index * ENDINGS).div_ceil(self.count))
    }

    /// Whether this shard judges an image, which may be any text.
    pub(super) fn judges(self, image: &Expr) -> Expr {
        let ending = &image.find(ENDING);
        let from =
            (self.index > 0).then(|| Expr::from(self.first_ending(self.index)).at_most(ending));
        let next = self.index + 1;
        let to = (next < self.count).then(|| ending.below(self.first_ending(next)));
        all(from.into_iter().chain(to))
    }

    /// A match condition that spares this shard the Pods of which it judges no image.
    ///
    /// The API server converts a request once for the conditions of a policy, and three times more if
    /// they hold. Conditions cannot read variables, so they cannot do more of the work than this.
    pub(super) fn concerns_request(self) -> Option<Expr> {
        let containers = pod::containers(&pod::object().field("spec"));
        let has_image = containers.exists("c", |c| self.judges(&c.field("image")));
        (self.count >= WORTH_ASKING).then(|| (!pod::kind_is(POD)).or(has_image))
    }

    pub(super) fn judges_digest(self, digest: &Digest) -> bool {
        digest_index(digest, self.count) == self.index as usize
    }

    /// Whether this shard pins a tag. Tags end alike, so it goes by a sum over all the characters.
    pub(super) fn pins(self, repository: &Expr, tag: &Expr) -> Expr {
        if self.count == 1 {
            return true.into();
        }
        let weights = Expr::Map(ALPHABET.chars().map(|c| (c.into(), weight(c).into())).collect());
        let each = (repository.clone() + tag).split("").map("x", |x| weights.at(x));
        each.call::<Expr>("sum", []).modulo(self.count as usize).is(self.index as usize)
    }
}

fn digest_index(digest: &Digest, count: u32) -> usize {
    let start = digest.as_str().split_once(':').and_then(|(_, hex)| hex.get(..DIGITS));
    (u32::from_str_radix(start.unwrap_or_default(), 16).unwrap_or_default() * count / ENDINGS)
        as usize
}

/// Scattered values, so that different sets of characters seldom have the same sum.
fn weight(c: char) -> usize {
    (c as usize).pow(4) % 9973
}

/// Each shard's approvals in order, with digests as hex.
pub(super) fn split_approvals(approvals: &Approvals, count: u32) -> Vec<Approved<'_>> {
    let mut shards = vec![Vec::new(); count as usize];
    for (repository, digest) in approvals.approved() {
        shards[digest_index(digest, count)]
            .extend(digest.sha256_hex().map(|hex| (repository, hex)));
    }
    shards
}

/// Each shard's pins in order, with digests as hex.
pub(super) fn split_pins(approvals: &Approvals, count: u32) -> Vec<Pins<'_>> {
    let mut shards = vec![Vec::new(); count as usize];
    for (repository, tag, digest) in approvals.pins() {
        let sum: usize = repository.as_str().chars().chain(tag.as_str().chars()).map(weight).sum();
        shards[sum % count as usize].extend(digest.sha256_hex().map(|hex| (repository, tag, hex)));
    }
    shards
}
