//! Where an image is used, as lines of text.

use preclear_engine::query::explain::{LiveUse, SourceUse};
use preclear_engine::words::count;

pub(crate) fn in_source(used: &SourceUse) -> String {
    let SourceUse {
        target,
        source,
        namespace,
        kind,
        name,
        file,
        line,
        ..
    } = used;
    format!("Used by {kind} {namespace}/{name}, from {source} of Target {target:?} ({file}:{line})")
}

pub(crate) fn in_cluster(used: &LiveUse) -> String {
    let LiveUse {
        namespace,
        kind,
        name,
        ..
    } = used;
    let cluster = used
        .context
        .as_ref()
        .map_or("the cluster".into(), |name| format!("{name:?}"));
    format!(
        "Live in {cluster} as {kind} {namespace}/{name}, with {}",
        count(used.containers, "container")
    )
}
