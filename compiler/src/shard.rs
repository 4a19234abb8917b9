//! Divides images among a policy's objects.
//!
//! The API server demands that every object admits, so each image is judged by exactly one and
//! passed by the rest. Which one depends only on the image and the count: while an update is being
//! applied, each image has either its old verdict or its new one.

use preclear_model::image::grammar::MAX_REFERENCE;
use preclear_model::image::{Digest, Repository, Tag};
use preclear_model::policy::MAX_SHARDS;

use crate::cel::{Expr, all};

/// An image belongs where the text from its last colon on sorts. For a digest that is evenly spread.
/// Another division would need other object names: during the update, an image could go unjudged.
const ENDING: &str = ":[^:]*$";
/// Boundaries have this many hex digits.
const DIGITS: usize = 3;
const ENDINGS: u32 = 16 * 16 * 16;
/// Every character that a repository or a tag can have.
const ALPHABET: &str = "-./0123456789:ABCDEFGHIJKLMNOPQRSTUVWXYZ[]_abcdefghijklmnopqrstuvwxyz";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shard {
    index: u32,
    count: u32,
}

impl Shard {
    pub(crate) fn all(count: u32) -> impl Iterator<Item = Self> {
        (0..count).map(move |index| Self { index, count })
    }

    pub(crate) fn numbered(number: u32, count: u32) -> Option<Self> {
        let index = number.checked_sub(1)?;
        (index < count && count <= MAX_SHARDS).then_some(Self { index, count })
    }

    /// Counted from 1.
    pub(crate) fn number(self) -> u32 {
        self.index + 1
    }

    pub(crate) fn count(self) -> u32 {
        self.count
    }

    fn first_ending(self, index: u32) -> String {
        format!(":{:0DIGITS$x}", (index * ENDINGS).div_ceil(self.count))
    }

    /// Whether this shard judges an image, which may be any text.
    pub(crate) fn judges(self, image: &Expr) -> Expr {
        let ending = &image.find(ENDING);
        let from =
            (self.index > 0).then(|| Expr::from(self.first_ending(self.index)).at_most(ending));
        let next = self.index + 1;
        let to = (next < self.count).then(|| ending.below(self.first_ending(next)));
        all(from.into_iter().chain(to))
    }

    /// The same in Rust: the number of the shard that judges an image, among so many.
    pub(crate) fn number_judging(image: &str, count: u32) -> u32 {
        let ending = image.rfind(':').map_or("", |colon| &image[colon..]);
        let later: Vec<_> = Self::all(count).skip(1).collect();
        let passed =
            later.partition_point(|shard| shard.first_ending(shard.index).as_str() <= ending);
        passed as u32 + 1
    }

    /// Whether another shard judges an image, at a bounded cost. For a huge one it says no.
    pub(crate) fn leaves_to_another(self, image: &Expr) -> Expr {
        image.size().at_most(MAX_REFERENCE).and(!self.judges(image))
    }

    pub(crate) fn judges_digest(self, digest: &Digest) -> bool {
        Self::index_judging(digest, self.count) == self.index as usize
    }

    /// The position of the shard that judges a digest, among so many.
    pub(crate) fn index_judging(digest: &Digest, count: u32) -> usize {
        let (_, hex) = digest.as_str().split_once(':').unwrap_or_default();
        let start = hex.get(..DIGITS).unwrap_or_default();
        let start = u32::from_str_radix(start, 16).unwrap_or_default();
        (start * count / ENDINGS) as usize
    }

    /// The position of the shard that [`Self::pins`] a tag, among so many.
    pub(crate) fn index_pinning(repository: &Repository, tag: &Tag, count: u32) -> usize {
        let sum: usize = format!("{repository}{tag}").chars().map(weight).sum();
        sum % count as usize
    }

    /// Whether this shard pins a tag. Tags end alike, so it goes by a sum over all the characters.
    pub(crate) fn pins(self, repository: &Expr, tag: &Expr) -> Expr {
        if self.count == 1 {
            return true.into();
        }
        let weights = Expr::Map(
            ALPHABET
                .chars()
                .map(|c| (c.into(), weight(c).into()))
                .collect(),
        );
        let each = (repository.clone() + tag)
            .split("")
            .map("x", |x| weights.at(x));
        each.call::<Expr>("sum", [])
            .modulo(self.count as usize)
            .is(self.index as usize)
    }
}

/// Scattered values, so that different sets of characters seldom have the same sum.
fn weight(c: char) -> usize {
    (c as usize).pow(4) % 9973
}
