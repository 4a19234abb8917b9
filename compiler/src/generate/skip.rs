//! The match condition that lets most requests skip a policy.
//!
//! A false match condition is the cheapest way to admit: the API server converts the request once
//! for it, and three times more for a policy that runs. It may be false only for a request that the
//! policy would admit. An error in it refuses the request, so it has a bound on all that it does.

use super::pod;
use crate::cel::{Expr, Named, all};

pub(crate) const NEEDS_JUDGING: &str = "needs-judging";

/// A Pod with more of either gets the full judgement.
const MOST_CONTAINERS: usize = 64;
const MOST_VOLUMES: usize = 256;

/// False for a request of which every image `passes`.
pub(super) fn unless_all(comment: &'static str, passes: impl FnOnce(&Expr) -> Expr) -> Named {
    let is_passed = pod::spec().bind("s", |spec| {
        let volumes = spec.field("volumes");
        let has_plain_volumes = volumes
            .size()
            .at_most(MOST_VOLUMES)
            .and(!volumes.exists("v", |v| v.has("image")));
        let containers = spec.field("containers");
        let containers = spec.has("initContainers").then(
            containers.clone() + spec.field("initContainers"),
            containers,
        );
        all([
            !spec.has("ephemeralContainers"),
            (!spec.has("volumes")).or(has_plain_volumes),
            containers.bind("l", |list| {
                list.size()
                    .at_most(MOST_CONTAINERS)
                    .and(list.all("c", |c| passes(&c.field("image"))))
            }),
        ])
    });
    Named::new(NEEDS_JUDGING, comment, &!is_passed)
}
