//! Which parts of a file must not be quoted.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::{Arc, Weak};

use preclear_engine::model::Source;

/// Judged on the text of the document around a place, because that document may not parse.
pub(super) fn near_a_secret(source: &Arc<Source>, offset: usize) -> bool {
    type Scanned = (Weak<Source>, Vec<Range<usize>>);
    // Findings come file by file, and one file may have thousands.
    thread_local!(static LAST: RefCell<Scanned> = RefCell::default());
    LAST.with_borrow_mut(|(scanned, ranges)| {
        if !scanned.ptr_eq(&Arc::downgrade(source)) {
            (*scanned, *ranges) = (Arc::downgrade(source), secret_ranges(source.text()));
        }
        ranges.iter().any(|range| range.contains(&offset))
    })
}

fn secret_ranges(text: &str) -> Vec<Range<usize>> {
    // A Secret holds at most 1 MiB, which is more than that in base64.
    const REACH: usize = 2 << 20;
    let separators: Vec<_> = text.match_indices("\n---").map(|(at, _)| at).collect();
    let is_kind = |at: usize| {
        text[..at]
            .trim_end_matches([' ', '"', '\'', ':'])
            .ends_with("kind")
    };
    let kinds = text.match_indices("Secret").filter(|(at, _)| is_kind(*at));
    let around = |(at, _): (usize, &str)| {
        let (before, after) = separators.split_at(separators.partition_point(|it| *it < at));
        let start = *before.last().unwrap_or(&0);
        let end = *after.first().unwrap_or(&usize::MAX);
        start.max(at.saturating_sub(REACH))..end.min(at + REACH)
    };
    let keys = text.match_indices("PRIVATE KEY");
    kinds.chain(keys).map(around).collect()
}
