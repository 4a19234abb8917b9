//! Which scans can replace one another. A clean scan of one platform says nothing of another.

use crate::images::Image;
use crate::report::Scanned;

/// How many images the statements on one digest may be about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Platforms {
    One,
    Several,
}

impl Platforms {
    pub(super) fn of(image: &Image) -> Self {
        match image.runnable_children() {
            Ok(children) if children.len() <= 1 && !image.holds_an_index() => Self::One,
            _ => Self::Several,
        }
    }

    /// Whether two statements are about the same image, so that the newer replaces the older.
    pub(super) fn are_same(self, one: &Scanned, other: &Scanned) -> bool {
        let same_platform = match (&one.platform, &other.platform) {
            (Some(one), Some(other)) => Some(one.is_same_as(other)),
            _ => None,
        };
        let same_id = match (&one.image_id, &other.image_id) {
            (Some(one), Some(other)) => Some(one == other),
            _ => None,
        };
        let says_nothing = |it: &Scanned| it.platform.is_none() && it.image_id.is_none();
        match (self, same_platform, same_id) {
            (_, Some(false), _) => false,
            (Self::One, ..) => true,
            // The config files of arm/v6 and arm/v7 often state no variant.
            (Self::Several, _, Some(same_id)) => same_id,
            (Self::Several, Some(true), None) => true,
            (Self::Several, None, None) => says_nothing(one) && says_nothing(other),
        }
    }
}
