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
    let cluster = match &used.context {
        Some(name) => format!("{name:?}"),
        None => "the cluster".into(),
    };
    let workload = format!("{} {}/{}", used.kind, used.namespace, used.name);
    let containers = count(used.containers, "container");
    format!("Live in {cluster} as {workload}, with {containers}")
}
